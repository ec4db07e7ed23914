//! timerfd, on the virtual clock. As in the kernel, a periodic timer is set again only when it is read.

use core::ffi::c_int;

use libc::{EINVAL, clockid_t, itimerspec};
use unthread_engine::model::{AlarmId, NEVER};

use super::table::{self, Id, Kind};
use super::waiting::{self, Change};
use super::{eventfd_proxy, order};
use crate::cx::Cx;
use crate::sched::time::{self, FIRST_IO_ALARM};
use crate::sys::call::Call;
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
    fn progress(self, cx: &Cx) -> (u64, u64) {
        match cx.model.now().checked_sub(self.due) {
            None => (0, self.due),
            Some(_) if self.interval == 0 => (1, NEVER),
            Some(late) => {
                let count = late / self.interval + 1;
                (count, self.due.saturating_add(count.saturating_mul(self.interval)))
            }
        }
    }

    fn setting(self, cx: &Cx) -> itimerspec {
        let (_, next) = self.progress(cx);
        let left = if next == NEVER { 0 } else { next - cx.model.now() };
        itimerspec { it_interval: timespec(self.interval), it_value: timespec(left) }
    }
}

fn alarm(id: Id) -> AlarmId {
    AlarmId(FIRST_IO_ALARM + id.0)
}

fn find(cx: &mut Cx, fd: c_int) -> Result<(Id, Timer), c_int> {
    let id = table::find(cx, fd).ok_or(libc::EBADF)?;
    if let Kind::Timer(timer) = cx.descriptors[id].kind { Ok((id, timer)) } else { Err(EINVAL) }
}

fn restart(cx: &mut Cx, id: Id, timer: Timer) {
    let Some(description) = cx.descriptors.get_mut(id) else { return };
    description.kind = Kind::Timer(timer);
    let (fd, has_passed) = (description.descriptors[0], timer.due <= cx.model.now());
    eventfd_proxy::set(cx, fd, has_passed);
    cx.model.set_alarm(alarm(id), if has_passed { NEVER } else { timer.due });
}

pub fn create(cx: &mut Cx, call: &Call) -> isize {
    use libc::{CLOCK_BOOTTIME, CLOCK_BOOTTIME_ALARM, CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_REALTIME_ALARM};
    match call.int(0) {
        clock @ (CLOCK_REALTIME | CLOCK_MONOTONIC | CLOCK_BOOTTIME | CLOCK_REALTIME_ALARM | CLOCK_BOOTTIME_ALARM) => {
            eventfd_proxy::create(cx, call.int(1), Kind::Timer(Timer { clock, due: NEVER, interval: 0 }))
        }
        _ => failure(EINVAL),
    }
}

pub fn get(cx: &mut Cx, call: &Call) -> Result<(), c_int> {
    find(cx, call.int(0)).map(|(_, timer)| call.pointer(1).write(timer.setting(cx)))
}

pub fn set(cx: &mut Cx, call: &Call) -> Result<(), c_int> {
    let new: itimerspec = call.pointer(2).read_if_given().ok_or(libc::EFAULT)?;
    let length = |time: libc::timespec| time::nanoseconds(time).filter(|_| time.tv_sec >= 0).ok_or(EINVAL);
    let (value, interval) = (length(new.it_value)?, length(new.it_interval)?);
    if call.int(1) & !(libc::TFD_TIMER_ABSTIME | libc::TFD_TIMER_CANCEL_ON_SET) != 0 {
        return Err(EINVAL);
    }
    let (id, old) = find(cx, call.int(0))?;
    let due = match call.int(1) & libc::TFD_TIMER_ABSTIME {
        _ if value == 0 => Some(NEVER),
        0 => time::after(cx, new.it_value),
        _ => time::deadline(cx, old.clock, new.it_value),
    };
    call.pointer(3).write_if_given(old.setting(cx));
    order::publish(cx);
    restart(cx, id, Timer { due: due.ok_or(EINVAL)?, interval, ..old });
    waiting::changed(cx, Change::Channel(id));
    Ok(())
}

/// Puts the count of expiries in `buffer`, if there are any, and says how many bytes that is.
pub fn read(cx: &mut Cx, id: Id, buffer: &mut [u8]) -> usize {
    let Kind::Timer(timer) = cx.descriptors[id].kind else { return 0 };
    let (count, due) = timer.progress(cx);
    restart(cx, id, Timer { due, ..timer });
    if count == 0 {
        return 0;
    }
    buffer[..size_of::<u64>()].copy_from_slice(&count.to_ne_bytes());
    size_of::<u64>()
}

pub fn disarm(cx: &mut Cx, id: Id) {
    cx.model.set_alarm(alarm(id), NEVER);
}

/// An alarm from [`FIRST_IO_ALARM`] on has passed.
pub fn expire(cx: &mut Cx, alarm: AlarmId) {
    if let Some(description) = cx.descriptors.get(Id(alarm.0 - FIRST_IO_ALARM)) {
        eventfd_proxy::set(cx, description.descriptors[0], true);
        cx.model.threads.enqueue_current();
        waiting::recheck_all(cx);
    }
}
