//! `alarm`, interval timers and POSIX timers, on the virtual clock.

use alloc::vec::Vec;
use core::ffi::c_int;

use libc::{EINVAL, itimerspec, itimerval};
use unthread_engine::model::{AlarmId, NEVER, OpKind, ThreadId, WaitQueue};

use super::{Info, LAST, SIGNALS, send_to_process, send_to_thread};
use crate::runtime::syscall::{Call, status};
use crate::runtime::time::{self, Clock};
use crate::runtime::{memory, model, op, pinned, step, task};
use crate::sys::global::Global;
use crate::sys::syscall::{failure, timespec};

const SI_TIMER: c_int = -2;
const SI_KERNEL: c_int = 0x80;
const SECOND: u64 = 1_000_000_000;

/// The timers of `setitimer` come first, and POSIX timers after them.
const INTERVAL_TIMERS: [(Clock, c_int); 3] =
    [(Clock::Uptime, libc::SIGALRM), (Clock::Process, libc::SIGVTALRM), (Clock::Process, libc::SIGPROF)];

#[derive(Clone, Copy)]
pub enum Notify {
    Nobody,
    Process(Info),
    Thread(ThreadId, Info),
    /// Opens a wait queue, at which a thread waits to run the program's function.
    WaitQueue(WaitQueue),
}

#[derive(Clone, Copy)]
struct Timer {
    clock: Clock,
    notify: Notify,
    /// On its own clock; `NEVER` while it is not armed.
    expiry: u64,
    interval: u64,
    /// What its clock showed when its alarm was set.
    set_at: u64,
    overruns: c_int,
    last_overruns: c_int,
}

static TIMERS: Global<Vec<Option<Timer>>> = Global::new(Vec::new());

fn timers() -> &'static mut Vec<Option<Timer>> {
    let timers = TIMERS.get();
    if timers.is_empty() {
        let new = |(clock, number)| Some(Timer::new(clock, Notify::Process(Info::new(number, SI_KERNEL))));
        timers.extend(INTERVAL_TIMERS.map(new));
    }
    timers
}

impl Timer {
    fn new(clock: Clock, notify: Notify) -> Timer {
        Timer { clock, notify, expiry: NEVER, interval: 0, set_at: 0, overruns: 0, last_overruns: 0 }
    }

    /// The interval, and the time that is left.
    fn setting(&self) -> [u64; 2] {
        [self.interval, if self.expiry == NEVER { 0 } else { self.expiry.saturating_sub(self.clock.peek()).max(1_000) }]
    }

    fn set_alarm(&mut self, index: usize) {
        self.set_at = self.clock.peek();
        let silent = self.expiry == NEVER || (matches!(self.notify, Notify::Nobody) && self.interval == 0);
        model().set_alarm(AlarmId(index as u32), if silent { NEVER } else { self.clock.deadline(self.expiry) });
    }
}

fn posix_timer(id: c_int) -> Result<(usize, &'static mut Timer), c_int> {
    let index = usize::try_from(id).map_err(|_| EINVAL)? + INTERVAL_TIMERS.len();
    Ok((index, timers().get_mut(index).and_then(Option::as_mut).ok_or(EINVAL)?))
}

fn interval_timer(which: c_int) -> Result<(usize, &'static mut Timer), c_int> {
    let index = usize::try_from(which).ok().filter(|&index| index < INTERVAL_TIMERS.len()).ok_or(EINVAL)?;
    Ok((index, timers()[index].as_mut().ok_or(EINVAL)?))
}

/// Sets a timer, and gives its old setting.
fn set((index, timer): (usize, &mut Timer), [interval, value]: [u64; 2], absolute: bool) -> [u64; 2] {
    let old = timer.setting();
    let start = if absolute { 0 } else { timer.clock.peek() };
    timer.expiry = if value == 0 { NEVER } else { start.saturating_add(value) };
    timer.interval = interval;
    timer.set_alarm(index);
    if let Notify::Process(info) | Notify::Thread(_, info) = timer.notify {
        memory::release(info.number as u64);
    }
    old
}

/// Makes a POSIX timer, and gives its id.
pub fn create(clock: libc::clockid_t, notify: impl FnOnce(c_int) -> Result<Notify, c_int>) -> Result<c_int, c_int> {
    let clock = Clock::from_id(clock).ok_or(EINVAL)?;
    let id = (timers().len() - INTERVAL_TIMERS.len()) as c_int;
    let mut notify = notify(id)?;
    if let Notify::Process(info) | Notify::Thread(_, info) = &mut notify {
        info.origin[0] = id;
    }
    timers().push(Some(Timer::new(clock, notify)));
    Ok(id)
}

pub fn exists(id: c_int) -> bool {
    posix_timer(id).is_ok()
}

fn decode_event(event: Option<libc::sigevent>, id: c_int) -> Result<Notify, c_int> {
    let Some(event) = event else {
        return Ok(Notify::Process(Info { value: id as usize, ..Info::new(libc::SIGALRM, SI_TIMER) }));
    };
    let info = Info { value: event.sigev_value.sival_ptr as usize, ..Info::new(event.sigev_signo, SI_TIMER) };
    match event.sigev_notify {
        libc::SIGEV_NONE => Ok(Notify::Nobody),
        _ if !(1..=LAST).contains(&info.number) => Err(EINVAL),
        libc::SIGEV_SIGNAL => Ok(Notify::Process(info)),
        libc::SIGEV_THREAD_ID => {
            Ok(Notify::Thread(pinned::thread_with_tid(event.sigev_notify_thread_id).ok_or(EINVAL)?, info))
        }
        _ => Err(EINVAL),
    }
}

fn decode(times: [libc::timespec; 2]) -> Result<[u64; 2], c_int> {
    let [interval, value] = times.map(|time| time::nanoseconds(time).filter(|_| time.tv_sec >= 0).ok_or(EINVAL));
    Ok([interval?, value?])
}

fn as_itimerval([interval, value]: [u64; 2]) -> itimerval {
    itimerval { it_interval: time::timeval(interval), it_value: time::timeval(value) }
}

fn as_itimerspec([interval, value]: [u64; 2]) -> itimerspec {
    itimerspec { it_interval: timespec(interval), it_value: timespec(value) }
}

fn set_interval_timer(call: &Call) -> Result<(), c_int> {
    let new = call.pointer::<[libc::timeval; 2]>(1).read_if_given().unwrap_or([time::timeval(0); 2]);
    let new =
        decode(new.map(|time| libc::timespec { tv_sec: time.tv_sec, tv_nsec: time.tv_usec.saturating_mul(1_000) }))?;
    call.pointer(2).write_if_given(as_itimerval(set(interval_timer(call.int(0))?, new, false)));
    Ok(())
}

fn set_posix_timer(call: &Call) -> Result<(), c_int> {
    let new = decode(call.pointer(2).read_if_given().ok_or(EINVAL)?)?;
    let old = set(posix_timer(call.int(0))?, new, call.int(1) & libc::TIMER_ABSTIME != 0);
    call.pointer(3).write_if_given(as_itimerspec(old));
    Ok(())
}

fn delete(index: usize) {
    if let Some(Timer { notify: Notify::WaitQueue(wait_queue), .. }) = timers()[index].take() {
        model().threads.set_open(wait_queue, true);
    }
    model().set_alarm(AlarmId(index as u32), NEVER);
}

pub(super) fn handle(call: &Call) -> Option<isize> {
    let changes = [libc::SYS_alarm, libc::SYS_setitimer, libc::SYS_timer_settime, libc::SYS_timer_delete];
    if changes.contains(&call.number) && !call.is_trapped() && model().threads.alive() > 1 {
        step::point(op(OpKind::SignalSetup, 0));
    }
    Some(match call.number {
        libc::SYS_alarm => {
            let [_, left] = set(interval_timer(0).ok()?, [0, u64::from(call.args[0] as u32) * SECOND], false);
            ((left + SECOND / 2) / SECOND).max((left > 0).into()) as isize
        }
        libc::SYS_setitimer => status(set_interval_timer(call)),
        libc::SYS_getitimer => {
            status(interval_timer(call.int(0)).map(|(_, timer)| call.pointer(1).write(as_itimerval(timer.setting()))))
        }
        libc::SYS_timer_create => {
            let made = create(call.int(0), |id| decode_event(call.pointer(1).read_if_given(), id));
            status(made.map(|id| call.pointer(2).write(id)))
        }
        libc::SYS_timer_settime => status(set_posix_timer(call)),
        libc::SYS_timer_gettime => {
            status(posix_timer(call.int(0)).map(|(_, timer)| call.pointer(1).write(as_itimerspec(timer.setting()))))
        }
        libc::SYS_timer_getoverrun => {
            posix_timer(call.int(0)).map_or_else(failure, |(_, timer)| timer.last_overruns as isize)
        }
        libc::SYS_timer_delete => status(posix_timer(call.int(0)).map(|(index, _)| delete(index))),
        _ => return None,
    })
}

pub fn ring(alarm: AlarmId) {
    let index = alarm.0 as usize;
    let Some(timer) = timers()[index].as_mut() else { return };
    let now = timer.clock.peek();
    if now < timer.expiry {
        // A processor clock stands still while nothing runs, and its timer waits for `resume_idle`.
        if now > timer.set_at {
            timer.set_alarm(index);
        }
        return;
    }
    let missed = (now - timer.expiry).checked_div(timer.interval);
    timer.expiry = missed.map_or(NEVER, |missed| timer.expiry.saturating_add((missed + 1) * timer.interval));
    timer.overruns = timer.overruns.saturating_add(missed.unwrap_or(0) as c_int);
    timer.set_alarm(index);
    let queued = |info: &Info| {
        let threads = task::living().into_iter().flat_map(|id| &task::of(id).signals.pending);
        threads
            .chain(&SIGNALS.get().pending)
            .any(|pending| pending.code == SI_TIMER && pending.origin[0] == info.origin[0])
    };
    match timer.notify {
        Notify::Process(info) | Notify::Thread(_, info) if info.code == SI_TIMER && queued(&info) => {
            timer.overruns = timer.overruns.saturating_add(1);
        }
        Notify::Process(info) => drop(send_to_process(info, false)),
        Notify::Thread(id, info) if !model().threads[id].finished => drop(send_to_thread(id, info)),
        Notify::WaitQueue(wait_queue) => {
            model().threads.enqueue_current();
            model().threads.set_open(wait_queue, true);
        }
        Notify::Nobody | Notify::Thread(..) => {}
    }
}

/// Sets the alarms of the timers on processor clocks again, as some thread is busy.
pub fn resume_idle() {
    for (index, timer) in TIMERS.get().iter_mut().enumerate() {
        if let Some(timer) = timer.as_mut().filter(|timer| matches!(timer.clock, Clock::Process | Clock::Thread(_))) {
            timer.set_alarm(index);
        }
    }
}

/// A signal is being handled or accepted; if it is a timer's, it reports the overruns so far.
pub(super) fn taken(info: &mut Info) {
    if info.code == SI_TIMER
        && let Ok((_, timer)) = posix_timer(info.origin[0])
    {
        timer.last_overruns = core::mem::take(&mut timer.overruns);
        info.origin[1] = timer.last_overruns;
    }
}

pub(super) fn delete_all() {
    (0..TIMERS.get().len()).for_each(delete);
    TIMERS.get().clear();
}
