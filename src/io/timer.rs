//! timerfd, on the virtual clock. As in the kernel, a periodic timer is set again only when it is read.

use alloc::vec::Vec;
use core::ffi::c_int;

use libc::{EINVAL, itimerspec};
use unthread_engine::model::{AlarmId, NEVER};

use super::table::{self, Id, Kind};
use super::waiting::{self, Change};
use super::{order, proxy};
use crate::cx::Cx;
use crate::sched::time::{self, Clock, FIRST_IO_ALARM};
use crate::sys::call::Call;
use crate::sys::syscall::{failure, timespec};

#[derive(Clone, Copy)]
pub struct Timer {
    clock: Clock,
    /// The first expiry that has not been read, on its own clock. That may be before the run began.
    due: u64,
    interval: u64,
}

impl Timer {
    /// How many expiries have passed unread, and when the next will be.
    fn progress(self, cx: &Cx) -> (u64, u64) {
        match self.clock.peek(cx).checked_sub(self.due) {
            None => (0, self.due),
            Some(_) if self.interval == 0 => (1, NEVER),
            Some(late) => {
                let count = late / self.interval + 1;
                (count, self.due.saturating_add(count.saturating_mul(self.interval)))
            }
        }
    }

    pub fn repeats(self) -> bool {
        self.interval != 0
    }

    /// For [`adopt`] in the next program.
    pub fn words(self) -> [u64; 3] {
        [(self.clock == Clock::Date).into(), self.due, self.interval]
    }

    fn setting(self, cx: &Cx) -> itimerspec {
        let (_, next) = self.progress(cx);
        let left = if next == NEVER { 0 } else { next - self.clock.peek(cx) };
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
    let (fd, left) = (description.descriptors[0], timer.due.saturating_sub(timer.clock.peek(cx)));
    proxy::set_readable(cx, fd, left == 0);
    let deadline = time::after(cx, timespec(left)).filter(|_| left > 0 && timer.due != NEVER);
    cx.model.set_alarm(alarm(id), deadline.unwrap_or(NEVER));
}

pub fn create(cx: &mut Cx, call: &Call) -> isize {
    let clock = match call.int(0) {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_ALARM => Clock::Date,
        libc::CLOCK_MONOTONIC | libc::CLOCK_BOOTTIME | libc::CLOCK_BOOTTIME_ALARM => Clock::Uptime,
        _ => return failure(EINVAL),
    };
    proxy::create(cx, call.int(1), Kind::Timer(Timer { clock, due: NEVER, interval: 0 }))
}

pub fn adopt(cx: &mut Cx, id: Id, [is_date, due, interval]: [u64; 3]) {
    restart(cx, id, Timer { clock: if is_date != 0 { Clock::Date } else { Clock::Uptime }, due, interval });
}

pub fn get(cx: &mut Cx, call: &Call) -> Result<(), c_int> {
    find(cx, call.int(0)).map(|(_, timer)| call.pointer(1).write(timer.setting(cx)))
}

pub fn set(cx: &mut Cx, call: &Call) -> Result<(), c_int> {
    let new: itimerspec = call.pointer(2).read();
    let length = |time: libc::timespec| time::nanoseconds(time).filter(|_| time.tv_sec >= 0).ok_or(EINVAL);
    let (value, interval) = (length(new.it_value)?, length(new.it_interval)?);
    if call.int(1) & !(libc::TFD_TIMER_ABSTIME | libc::TFD_TIMER_CANCEL_ON_SET) != 0 {
        return Err(EINVAL);
    }
    let (id, old) = find(cx, call.int(0))?;
    let due = match call.int(1) & libc::TFD_TIMER_ABSTIME {
        _ if value == 0 => NEVER,
        0 => old.clock.peek(cx).saturating_add(value),
        _ => value,
    };
    call.pointer(3).write_if_given(old.setting(cx));
    order::publish(cx);
    restart(cx, id, Timer { due, interval, ..old });
    waiting::changed(cx, Change::Channel(id));
    Ok(())
}

/// The count of unread expiries as a record, or nothing if there are none.
pub fn take_expiries(cx: &mut Cx, id: Id, _: usize) -> Vec<u8> {
    let Kind::Timer(timer) = cx.descriptors[id].kind else { return Vec::new() };
    let (count, due) = timer.progress(cx);
    restart(cx, id, Timer { due, ..timer });
    if count == 0 { Vec::new() } else { count.to_ne_bytes().into() }
}

pub fn disarm(cx: &mut Cx, id: Id) {
    cx.model.set_alarm(alarm(id), NEVER);
}

/// An alarm from [`FIRST_IO_ALARM`] on has passed.
pub fn expire(cx: &mut Cx, alarm: AlarmId) {
    if let Some(description) = cx.descriptors.get(Id(alarm.0 - FIRST_IO_ALARM)) {
        proxy::set_readable(cx, description.descriptors[0], true);
        cx.model.threads.enqueue_current();
        waiting::recheck_all(cx);
    }
}
