//! The clocks that the program sees, and sleeping.

use core::ffi::c_int;

use libc::{clockid_t, timespec};
use unthread_engine::model::{NEVER, OpKind, ThreadId, WaitQueue};

use super::step::{self, Interruptions, Woken};
use super::{cancel, me, op, virtual_inputs};
use crate::cx::Cx;
use crate::sys::call::Call;
use crate::sys::user::User;

const SECOND: u64 = 1_000_000_000;
/// The first of January 2025, in UTC.
pub const START_DATE: u64 = 1_735_689_600 * SECOND;
const START_UPTIME: u64 = 1_000 * SECOND;
/// What a step counts for on a thread's processor clock.
const STEP_TIME: u64 = 100;

/// Alarms from this number on are `io`'s, and the rest `signal`'s.
pub const FIRST_IO_ALARM: u32 = 1 << 31;

pub struct Clocks {
    /// Time in which no thread ran.
    idle: u64,
    /// Time in which threads computed or made calls.
    pub busy: u64,
    /// Reads of a clock with no real step between them, and the count of steps at the latest.
    pub reads_in_a_row: u32,
    pub last_read_at: u64,
    /// How often the program has called `getrusage`.
    pub usage_reads: u32,
    /// The thread that has made this process by `fork`, and its steps before that.
    inherited_steps: (ThreadId, u64),
}

impl Clocks {
    pub const NEW: Clocks = Clocks {
        idle: 0,
        busy: 0,
        reads_in_a_row: 0,
        last_read_at: 0,
        usage_reads: 0,
        inherited_steps: (ThreadId::MAIN, 0),
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Date,
    Uptime,
    Process,
    Thread(ThreadId),
}

impl Clock {
    pub fn from_id(cx: &Cx, id: clockid_t) -> Option<Clock> {
        use libc::*;
        match id {
            CLOCK_REALTIME | CLOCK_REALTIME_COARSE | CLOCK_REALTIME_ALARM | CLOCK_TAI => Some(Clock::Date),
            CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE | CLOCK_BOOTTIME | CLOCK_BOOTTIME_ALARM => {
                Some(Clock::Uptime)
            }
            CLOCK_PROCESS_CPUTIME_ID => Some(Clock::Process),
            CLOCK_THREAD_CPUTIME_ID => Some(Clock::Thread(me())),
            // The kernel's encoding of a process's or a thread's clock.
            ..0 if id & 3 == 3 => None,
            ..0 if id & 4 == 0 => Some(Clock::Process),
            ..0 => virtual_inputs::thread_with_tid(cx, !(id >> 3)).map(Clock::Thread),
            _ => None,
        }
    }

    /// The id of a thread's processor clock.
    pub fn id_of(cx: &mut Cx, thread: ThreadId) -> clockid_t {
        (!virtual_inputs::tid(cx, thread) << 3) | 6
    }

    /// The time now, at no cost.
    pub fn peek(self, cx: &Cx) -> u64 {
        let now = cx.model.now();
        match self {
            Clock::Date => START_DATE.saturating_add(now),
            Clock::Uptime => START_UPTIME.saturating_add(now),
            Clock::Process => now - cx.clocks.idle,
            Clock::Thread(id) => {
                let (forker, inherited) = cx.clocks.inherited_steps;
                let steps = cx.model.threads[id].steps.saturating_sub(if id == forker { inherited } else { 0 });
                cx.tasks[id].busy_time + steps * STEP_TIME
            }
        }
    }

    /// The virtual time at which this clock will show `time`, if it runs all along.
    pub fn deadline(self, cx: &Cx, time: u64) -> u64 {
        cx.model.now().saturating_add(time.saturating_sub(self.peek(cx))).min(NEVER - 1)
    }
}

/// Lets time pass while the running thread works.
#[inline]
pub fn spend(cx: &mut Cx, nanoseconds: u64) {
    cx.model.spend(nanoseconds);
    cx.tasks[me()].busy_time += nanoseconds;
    cx.clocks.busy += nanoseconds;
}

/// Lets time pass while no thread runs.
pub fn skip_to(cx: &mut Cx, deadline: u64) {
    cx.clocks.idle += deadline.saturating_sub(cx.model.now());
    cx.model.skip_to(deadline);
}

/// The processor clocks of a new process start at zero.
pub fn after_fork(cx: &mut Cx) {
    (cx.clocks.idle, cx.clocks.inherited_steps) = (cx.model.now(), (me(), cx.model.threads[me()].steps));
    cx.tasks[me()].busy_time = 0;
}

/// The clocks that the next program goes on with.
pub fn before_exec(cx: &Cx) -> [u64; 3] {
    [cx.model.now(), Clock::Process.peek(cx), Clock::Thread(me()).peek(cx)]
}

pub fn after_exec(cx: &mut Cx, [now, process, thread]: [u64; 3]) {
    cx.model.skip_to(now);
    (cx.clocks.idle, cx.tasks[me()].busy_time) = (now.saturating_sub(process), thread);
}

/// A time in nanoseconds, with negative ones as zero. None if it is malformed.
pub fn nanoseconds(time: timespec) -> Option<u64> {
    let fraction = u64::try_from(time.tv_nsec).ok().filter(|&fraction| fraction < SECOND)?;
    Some(u64::try_from(time.tv_sec).map_or(0, |seconds| seconds.saturating_mul(SECOND).saturating_add(fraction)))
}

pub fn timeval(nanoseconds: u64) -> libc::timeval {
    libc::timeval { tv_sec: (nanoseconds / SECOND) as i64, tv_usec: (nanoseconds % SECOND / 1_000) as i64 }
}

/// A wait of a century is a way to say "for ever", and must not hide a deadlock.
fn within_reason(cx: &Cx, deadline: u64) -> u64 {
    if deadline - cx.model.now() > 100 * 365 * 86_400 * SECOND { NEVER } else { deadline }
}

/// The virtual deadline of a wait until `time` on `clock`. None if either is malformed.
pub fn deadline(cx: &Cx, clock: clockid_t, time: timespec) -> Option<u64> {
    Some(within_reason(cx, Clock::from_id(cx, clock)?.deadline(cx, nanoseconds(time)?)))
}

/// The virtual deadline of a wait for `duration`. None if that is malformed or negative.
pub fn after(cx: &Cx, duration: timespec) -> Option<u64> {
    let duration = nanoseconds(duration).filter(|_| duration.tv_sec >= 0)?;
    Some(within_reason(cx, cx.model.now().saturating_add(duration)))
}

/// Sleeps; an error means that a signal handler ended it. A cancellation point.
pub fn sleep_until(cx: &mut Cx, deadline: u64) -> Result<(), c_int> {
    if deadline <= cx.model.now() {
        step::cancellation_point(cx, op(OpKind::Yield, 0));
        cx.model.mark_spin();
        return Ok(());
    }
    if super::faults::interrupts(cx, "nanosleep", false) {
        return Err(libc::EINTR);
    }
    match step::wait_interruptibly(cx, op(OpKind::Sleep, 0), WaitQueue::CLOSED, deadline, Interruptions::ALL) {
        Woken::Ready | Woken::TimedOut => Ok(()),
        Woken::Handled { .. } => Err(libc::EINTR),
        Woken::Cancelled => cancel::act(cx),
    }
}

/// `clock_nanosleep`, on which the other sleeps are built.
pub fn sleep(
    cx: &mut Cx,
    clock: clockid_t,
    flags: c_int,
    time: timespec,
    remaining: User<timespec>,
) -> Result<(), c_int> {
    let known = Clock::from_id(cx, clock).filter(|clock| !matches!(clock, Clock::Thread(_)));
    let duration = nanoseconds(time).filter(|_| time.tv_sec >= 0 && known.is_some()).ok_or(libc::EINVAL)?;
    if flags & libc::TIMER_ABSTIME != 0 {
        return sleep_until(cx, deadline(cx, clock, time).ok_or(libc::EINVAL)?);
    }
    let end = cx.model.now().saturating_add(duration);
    sleep_until(cx, within_reason(cx, end))
        .inspect_err(|_| remaining.write_if_given(crate::sys::syscall::timespec(end.saturating_sub(cx.model.now()))))
}

/// The virtual deadline of a futex wait.
pub fn futex_deadline(cx: &Cx, call: &Call) -> Result<u64, c_int> {
    let operation = call.args[1] as c_int;
    let Some(timeout) = call.pointer::<libc::timespec>(3).read_if_given() else { return Ok(NEVER) };
    let clock = if operation & libc::FUTEX_CLOCK_REALTIME == 0 { libc::CLOCK_MONOTONIC } else { libc::CLOCK_REALTIME };
    let relative = operation & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT;
    let deadline = if relative { after(cx, timeout) } else { self::deadline(cx, clock, timeout) };
    deadline.filter(|_| timeout.tv_sec >= 0).ok_or(libc::EINVAL)
}
