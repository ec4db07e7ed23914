//! `alarm`, interval timers and POSIX timers, on the virtual clock.

use alloc::vec::Vec;
use core::ffi::c_int;

use libc::{EINVAL, itimerspec, itimerval};
use unthread_engine::model::{AlarmId, NEVER, OpKind, ThreadId, WaitQueue};

use super::{send_to_process, send_to_thread};
use crate::cx::Cx;
use crate::race;
use crate::sched::time::{self, Clock};
use crate::sched::{op, step, task, virtual_inputs};
use crate::sys::call::{Call, status};
use crate::sys::signal::{Info, LAST};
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
pub struct Timer {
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

fn timers(cx: &mut Cx) -> &mut Vec<Option<Timer>> {
    let timers = &mut *cx.timers;
    if timers.is_empty() {
        let new = |(clock, number)| Some(Timer::new(clock, Notify::Process(Info::new(number, SI_KERNEL))));
        timers.extend(INTERVAL_TIMERS.map(new));
    }
    timers
}

/// The signal that the timer with this alarm sends, if any, and whether the timer repeats.
pub fn effect(cx: &Cx, alarm: AlarmId) -> Option<(c_int, bool)> {
    let timer = cx.timers.get(alarm.0 as usize)?.as_ref()?;
    let number = if let Notify::Process(info) | Notify::Thread(_, info) = timer.notify { info.number } else { 0 };
    Some((number, timer.interval != 0))
}

impl Timer {
    fn new(clock: Clock, notify: Notify) -> Timer {
        Timer { clock, notify, expiry: NEVER, interval: 0, set_at: 0, overruns: 0, last_overruns: 0 }
    }

    /// The interval, and the time that is left.
    fn setting(&self, cx: &Cx) -> [u64; 2] {
        let left = match self.expiry.saturating_sub(self.clock.peek(cx)) {
            _ if self.expiry == NEVER => 0,
            // Such a timer has no alarm that would disarm it.
            0 if self.is_silent() => 0,
            left => left.max(1_000),
        };
        [self.interval, left]
    }

    fn is_silent(&self) -> bool {
        matches!(self.notify, Notify::Nobody) && self.interval == 0
    }
}

/// The index and the present state of a POSIX timer.
fn posix_timer(cx: &Cx, id: c_int) -> Result<(usize, Timer), c_int> {
    let index = usize::try_from(id).map_err(|_| EINVAL)? + INTERVAL_TIMERS.len();
    Ok((index, cx.timers.get(index).copied().flatten().ok_or(EINVAL)?))
}

/// Stores a timer, and sets its alarm.
fn arm(cx: &mut Cx, index: usize, timer: Timer) {
    let silent = timer.expiry == NEVER || timer.is_silent();
    let deadline = if silent { NEVER } else { timer.clock.deadline(cx, timer.expiry) };
    cx.timers[index] = Some(Timer { set_at: timer.clock.peek(cx), ..timer });
    cx.model.set_alarm(AlarmId(index as u32), deadline);
}

fn interval_timer(cx: &mut Cx, which: c_int) -> Result<(usize, Timer), c_int> {
    let index = usize::try_from(which).ok().filter(|&index| index < INTERVAL_TIMERS.len()).ok_or(EINVAL)?;
    Ok((index, timers(cx)[index].ok_or(EINVAL)?))
}

/// Sets a timer, and gives its old setting.
fn set(cx: &mut Cx, (index, mut timer): (usize, Timer), [interval, value]: [u64; 2], absolute: bool) -> [u64; 2] {
    let old = timer.setting(cx);
    let start = if absolute { 0 } else { timer.clock.peek(cx) };
    timer.expiry = if value == 0 { NEVER } else { start.saturating_add(value) };
    (timer.interval, timer.overruns) = (if value == 0 { 0 } else { interval }, 0);
    arm(cx, index, timer);
    match timer.notify {
        Notify::Process(info) | Notify::Thread(_, info) => race::release(cx, info.number as u64),
        _ => race::release(cx, race::timer_key(index)),
    }
    old
}

/// Makes a POSIX timer, and gives its id.
pub fn create(
    cx: &mut Cx,
    clock: libc::clockid_t,
    notify: impl FnOnce(&Cx, c_int) -> Result<Notify, c_int>,
) -> Result<c_int, c_int> {
    if matches!(clock, libc::CLOCK_MONOTONIC_RAW | libc::CLOCK_MONOTONIC_COARSE | libc::CLOCK_REALTIME_COARSE) {
        return Err(libc::EOPNOTSUPP);
    }
    let clock = Clock::from_id(cx, clock).ok_or(EINVAL)?;
    let id = (timers(cx).len() - INTERVAL_TIMERS.len()) as c_int;
    let mut notify = notify(cx, id)?;
    if let Notify::Process(info) | Notify::Thread(_, info) = &mut notify {
        info.origin[0] = id;
    }
    timers(cx).push(Some(Timer::new(clock, notify)));
    Ok(id)
}

/// For the thread that waits for a timer's expiries: orders the thread after the arming, unless the timer is deleted.
pub fn accept_expiry(cx: &mut Cx, id: c_int) -> bool {
    posix_timer(cx, id).map(|(index, _)| race::acquire(cx, race::timer_key(index))).is_ok()
}

fn decode_event(cx: &Cx, event: Option<libc::sigevent>, id: c_int) -> Result<Notify, c_int> {
    let Some(event) = event else {
        return Ok(Notify::Process(Info { value: id as usize, ..Info::new(libc::SIGALRM, SI_TIMER) }));
    };
    let info = Info { value: event.sigev_value.sival_ptr as usize, ..Info::new(event.sigev_signo, SI_TIMER) };
    match event.sigev_notify {
        libc::SIGEV_NONE => Ok(Notify::Nobody),
        _ if !(1..=LAST).contains(&info.number) => Err(EINVAL),
        libc::SIGEV_SIGNAL => Ok(Notify::Process(info)),
        libc::SIGEV_THREAD_ID => {
            Ok(Notify::Thread(virtual_inputs::thread_with_tid(cx, event.sigev_notify_thread_id).ok_or(EINVAL)?, info))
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

fn set_interval_timer(cx: &mut Cx, call: &Call) -> Result<(), c_int> {
    let new = call.pointer::<[libc::timeval; 2]>(1).read_if_given().unwrap_or([time::timeval(0); 2]);
    let new =
        decode(new.map(|time| libc::timespec { tv_sec: time.tv_sec, tv_nsec: time.tv_usec.saturating_mul(1_000) }))?;
    let timer = interval_timer(cx, call.int(0))?;
    call.pointer(2).write_if_given(as_itimerval(set(cx, timer, new, false)));
    Ok(())
}

fn set_posix_timer(cx: &mut Cx, call: &Call) -> Result<(), c_int> {
    let new = decode(call.pointer(2).read_if_given().ok_or(EINVAL)?)?;
    let old = set(cx, posix_timer(cx, call.int(0))?, new, call.int(1) & libc::TIMER_ABSTIME != 0);
    call.pointer(3).write_if_given(as_itimerspec(old));
    Ok(())
}

fn delete(cx: &mut Cx, index: usize) {
    if let Some(Timer { notify: Notify::WaitQueue(wait_queue), .. }) = timers(cx)[index].take() {
        cx.model.threads.set_open(wait_queue, true);
    }
    cx.model.set_alarm(AlarmId(index as u32), NEVER);
}

pub(super) fn handle(cx: &mut Cx, call: &Call) -> Option<isize> {
    let changes = [libc::SYS_alarm, libc::SYS_setitimer, libc::SYS_timer_settime, libc::SYS_timer_delete];
    if changes.contains(&call.number) && !call.is_trapped() && step::needs_point(cx) {
        step::point(cx, op(OpKind::SignalSetup, 0));
    }
    Some(match call.number {
        libc::SYS_alarm => {
            let timer = interval_timer(cx, 0).ok()?;
            let [_, left] = set(cx, timer, [0, u64::from(call.args[0] as u32) * SECOND], false);
            ((left + SECOND / 2) / SECOND).max((left > 0).into()) as isize
        }
        libc::SYS_setitimer => status(set_interval_timer(cx, call)),
        libc::SYS_getitimer => status(
            interval_timer(cx, call.int(0)).map(|(_, timer)| call.pointer(1).write(as_itimerval(timer.setting(cx)))),
        ),
        libc::SYS_timer_create => {
            let made = create(cx, call.int(0), |cx, id| decode_event(cx, call.pointer(1).read_if_given(), id));
            status(made.map(|id| call.pointer(2).write(id)))
        }
        libc::SYS_timer_settime => status(set_posix_timer(cx, call)),
        libc::SYS_timer_gettime => status(
            posix_timer(cx, call.int(0)).map(|(_, timer)| call.pointer(1).write(as_itimerspec(timer.setting(cx)))),
        ),
        libc::SYS_timer_getoverrun => {
            posix_timer(cx, call.int(0)).map_or_else(failure, |(_, timer)| timer.last_overruns as isize)
        }
        libc::SYS_timer_delete => status(posix_timer(cx, call.int(0)).map(|(index, _)| delete(cx, index))),
        _ => return None,
    })
}

/// The alarm of a timer has passed.
pub fn expire(cx: &mut Cx, alarm: AlarmId) {
    let index = alarm.0 as usize;
    let Some(mut timer) = timers(cx)[index] else { return };
    let now = timer.clock.peek(cx);
    if now < timer.expiry {
        // A processor clock stands still while nothing runs, and its timer waits for `resume_idle`.
        if now > timer.set_at {
            arm(cx, index, timer);
        }
        return;
    }
    let missed = (now - timer.expiry).checked_div(timer.interval);
    timer.expiry = missed.map_or(NEVER, |missed| timer.expiry.saturating_add((missed + 1) * timer.interval));
    timer.overruns = timer.overruns.saturating_add(missed.unwrap_or(0) as c_int);
    arm(cx, index, timer);
    let living = task::living(cx);
    let queued = |info: &Info| {
        let threads = living.iter().copied().flat_map(|id| &cx.tasks[id].signals.pending);
        threads
            .chain(cx.pending_signals.iter())
            .any(|pending| pending.code == SI_TIMER && pending.origin[0] == info.origin[0])
    };
    match timer.notify {
        Notify::Process(info) | Notify::Thread(_, info) if info.code == SI_TIMER && queued(&info) => {
            cx.timers[index].iter_mut().for_each(|timer| timer.overruns = timer.overruns.saturating_add(1));
        }
        Notify::Process(info) => drop(send_to_process(cx, info, false)),
        Notify::Thread(id, info) if !cx.model.threads[id].finished => drop(send_to_thread(cx, id, info)),
        Notify::WaitQueue(wait_queue) => {
            cx.model.threads.enqueue_current();
            cx.model.threads.set_open(wait_queue, true);
        }
        Notify::Nobody | Notify::Thread(..) => {}
    }
}

/// Sets the alarms of the timers on processor clocks again, as some thread is busy.
pub fn resume_idle(cx: &mut Cx) {
    for index in 0..cx.timers.len() {
        if let Some(timer) = cx.timers[index].filter(|timer| matches!(timer.clock, Clock::Process | Clock::Thread(_))) {
            arm(cx, index, timer);
        }
    }
}

/// A signal is being handled or accepted; if it is a timer's, it reports the overruns so far.
pub(super) fn taken(cx: &mut Cx, info: &mut Info) {
    if info.code == SI_TIMER
        && let Ok((index, timer)) = posix_timer(cx, info.origin[0])
    {
        cx.timers[index] = Some(Timer { last_overruns: timer.overruns, overruns: 0, ..timer });
        info.origin[1] = timer.overruns;
    }
}

/// The interval and the time left of each timer of `setitimer`, which a new program inherits.
pub fn before_exec(cx: &mut Cx) -> [[u64; 2]; 3] {
    [0, 1, 2].map(|which| interval_timer(cx, which).map_or([0; 2], |(_, timer)| timer.setting(cx)))
}

pub fn after_exec(cx: &mut Cx, settings: &[[u64; 2]]) {
    for (which, &setting) in (0..).zip(settings).filter(|&(_, &[_, left])| left > 0) {
        interval_timer(cx, which).into_iter().for_each(|timer| _ = set(cx, timer, setting, false));
    }
}

pub(super) fn delete_all(cx: &mut Cx) {
    (0..cx.timers.len()).for_each(|it| delete(cx, it));
}
