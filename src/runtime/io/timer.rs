//! timerfd, on the virtual clock. As in the kernel, a periodic timer is set again only when it is read.

use core::ffi::c_int;

use libc::{EINVAL, clockid_t, itimerspec};
use unthread_engine::model::{AlarmId, NEVER};

use super::table::{self, Description, Id, Kind};
use super::waiting::{self, Change};
use super::{beacon, order};
use crate::runtime::model;
use crate::runtime::syscall::Call;
use crate::runtime::time::{self, FIRST_IO_ALARM};
use crate::sys::syscall::{failure, timespec};

#[derive(Clone, Copy)]
pub struct Timer {
    clock: clockid_t,
    /// The first expiry that has not been read.
    due: u64,
    interval: u64,
}

impl Timer {
    /// How many expiries have passed unread, and when the next will be.
    fn progress(self) -> (u64, u64) {
        match model().now().checked_sub(self.due) {
            None => (0, self.due),
            Some(_) if self.interval == 0 => (1, NEVER),
            Some(late) => {
                let count = late / self.interval + 1;
                (count, self.due.saturating_add(count.saturating_mul(self.interval)))
            }
        }
    }

    fn setting(self) -> itimerspec {
        let (_, next) = self.progress();
        let left = if next == NEVER { 0 } else { next - model().now() };
        itimerspec { it_interval: timespec(self.interval), it_value: timespec(left) }
    }
}

fn alarm(id: Id) -> AlarmId {
    AlarmId(FIRST_IO_ALARM + id.0)
}

fn find(fd: c_int) -> Result<(&'static mut Description, Timer), c_int> {
    let description = table::find(fd).ok_or(libc::EBADF)?;
    if let Kind::Timer(timer) = description.kind { Ok((description, timer)) } else { Err(EINVAL) }
}

fn restart(description: &mut Description, timer: Timer) {
    description.kind = Kind::Timer(timer);
    let has_passed = timer.due <= model().now();
    beacon::set(description.descriptors[0], has_passed);
    model().set_alarm(alarm(description.id), if has_passed { NEVER } else { timer.due });
}

pub fn create(call: &Call) -> isize {
    use libc::{CLOCK_BOOTTIME, CLOCK_BOOTTIME_ALARM, CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_REALTIME_ALARM};
    match call.int(0) {
        clock @ (CLOCK_REALTIME | CLOCK_MONOTONIC | CLOCK_BOOTTIME | CLOCK_REALTIME_ALARM | CLOCK_BOOTTIME_ALARM) => {
            beacon::create(call.int(1), Kind::Timer(Timer { clock, due: NEVER, interval: 0 }))
        }
        _ => failure(EINVAL),
    }
}

pub fn get(call: &Call) -> Result<(), c_int> {
    find(call.int(0)).map(|(_, timer)| call.pointer(1).write(timer.setting()))
}

pub fn set(call: &Call) -> Result<(), c_int> {
    let new: itimerspec = call.pointer(2).read_if_given().ok_or(libc::EFAULT)?;
    let length = |time: libc::timespec| time::nanoseconds(time).filter(|_| time.tv_sec >= 0).ok_or(EINVAL);
    let (value, interval) = (length(new.it_value)?, length(new.it_interval)?);
    if call.int(1) & !(libc::TFD_TIMER_ABSTIME | libc::TFD_TIMER_CANCEL_ON_SET) != 0 {
        return Err(EINVAL);
    }
    let (description, old) = find(call.int(0))?;
    let due = match call.int(1) & libc::TFD_TIMER_ABSTIME {
        _ if value == 0 => Some(NEVER),
        0 => time::after(new.it_value),
        _ => time::deadline(old.clock, new.it_value),
    };
    call.pointer(3).write_if_given(old.setting());
    order::publish();
    restart(description, Timer { due: due.ok_or(EINVAL)?, interval, ..old });
    waiting::changed(Change::Channel(description.id));
    Ok(())
}

/// Puts the count of expiries in `buffer`, if there are any, and says how many bytes that is.
pub fn read(description: &mut Description, buffer: &mut [u8]) -> usize {
    let Kind::Timer(timer) = description.kind else { return 0 };
    let (count, due) = timer.progress();
    restart(description, Timer { due, ..timer });
    if count == 0 {
        return 0;
    }
    buffer[..size_of::<u64>()].copy_from_slice(&count.to_ne_bytes());
    size_of::<u64>()
}

pub fn disarm(id: Id) {
    model().set_alarm(alarm(id), NEVER);
}

/// An alarm from [`FIRST_IO_ALARM`] on has passed.
pub fn ring(alarm: AlarmId) {
    if let Some(description) = table::get(Id(alarm.0 - FIRST_IO_ALARM)) {
        beacon::set(description.descriptors[0], true);
        model().threads.enqueue_current();
        waiting::look_again();
    }
}
