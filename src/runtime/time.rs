//! The clocks that the program sees, and sleeping.

use core::ffi::c_int;

use libc::{clockid_t, timespec};
use unthread_engine::model::{AlarmId, NEVER, OpKind, ThreadId, WaitQueue};

use super::step::{self, Interruptions, Woken};
use super::{cancel, io, me, model, op, pinned, signal, task};
use crate::sys::global::Global;
use crate::sys::user::User;

const SECOND: u64 = 1_000_000_000;
/// The first of January 2025, in UTC.
const START_DATE: u64 = 1_735_689_600 * SECOND;
const START_UPTIME: u64 = 1_000 * SECOND;
/// What a step counts for on a thread's processor clock.
const STEP_TIME: u64 = 100;

const READ_COST: u64 = 1_000;
/// A thread that does nothing but read the clock gives way this often,
const READS_PER_YIELD: u32 = 64;
/// and its reads grow dearer, up to this many doublings, so that a long busy wait ends soon.
const READS_PER_DOUBLING: u32 = 2_048;
const MAX_DOUBLINGS: u32 = 7;

/// Alarms from this number on are `io`'s, and the rest `signal`'s.
pub const FIRST_IO_ALARM: u32 = 1 << 31;

struct Clocks {
    /// Time in which no thread ran.
    idle: u64,
    reads_in_a_row: u32,
    last_read_at: u64,
}

#[unsafe(link_section = ".data.unthread_hot")]
static CLOCKS: Global<Clocks> = Global::new(Clocks { idle: 0, reads_in_a_row: 0, last_read_at: 0 });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Date,
    Uptime,
    Process,
    Thread(ThreadId),
}

impl Clock {
    pub fn from_id(id: clockid_t) -> Option<Clock> {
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
            ..0 => pinned::thread_with_tid(!(id >> 3)).map(Clock::Thread),
            _ => None,
        }
    }

    /// The id of a thread's processor clock.
    pub fn id_of(thread: ThreadId) -> clockid_t {
        (!pinned::tid(thread) << 3) | 6
    }

    /// The time now, at no cost.
    pub fn peek(self) -> u64 {
        let now = model().now();
        match self {
            Clock::Date => START_DATE.saturating_add(now),
            Clock::Uptime => START_UPTIME.saturating_add(now),
            Clock::Process => now - CLOCKS.get().idle,
            Clock::Thread(id) => task::of(id).busy_time + model().threads[id].steps * STEP_TIME,
        }
    }

    /// The time as the program reads it, which takes time.
    pub fn read(self) -> u64 {
        let clocks = CLOCKS.get();
        let steps_since = model().threads.steps - core::mem::replace(&mut clocks.last_read_at, model().threads.steps);
        let idle_since = steps_since <= u64::from(model().spins_in_a_row());
        clocks.reads_in_a_row = if idle_since { clocks.reads_in_a_row.wrapping_add(1) } else { 1 };
        let reads = clocks.reads_in_a_row;
        spend(READ_COST << (reads / READS_PER_DOUBLING).min(MAX_DOUBLINGS));
        if reads.is_multiple_of(READS_PER_YIELD) {
            step::point(op(OpKind::Yield, 0));
            model().mark_waiting();
            signal::timers::resume_idle();
        }
        self.peek()
    }

    /// The virtual time at which this clock will show `time`, if it runs all along.
    pub fn deadline(self, time: u64) -> u64 {
        model().now().saturating_add(time.saturating_sub(self.peek())).min(NEVER - 1)
    }
}

/// Lets time pass while the running thread works.
#[inline]
pub fn spend(nanoseconds: u64) {
    model().spend(nanoseconds);
    task::running().busy_time += nanoseconds;
}

/// Lets time pass while no thread runs.
pub fn skip_to(deadline: u64) {
    CLOCKS.get().idle += deadline.saturating_sub(model().now());
    model().skip_to(deadline);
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
fn within_reason(deadline: u64) -> u64 {
    if deadline - model().now() > 100 * 365 * 86_400 * SECOND { NEVER } else { deadline }
}

/// The virtual deadline of a wait until `time` on `clock`. None if either is malformed.
pub fn deadline(clock: clockid_t, time: timespec) -> Option<u64> {
    Some(within_reason(Clock::from_id(clock)?.deadline(nanoseconds(time)?)))
}

/// The virtual deadline of a wait for `duration`. None if that is malformed or negative.
pub fn after(duration: timespec) -> Option<u64> {
    let duration = nanoseconds(duration).filter(|_| duration.tv_sec >= 0)?;
    Some(within_reason(model().now().saturating_add(duration)))
}

/// Sleeps; an error means that a signal handler ended it. A cancellation point.
pub fn sleep_until(deadline: u64) -> Result<(), c_int> {
    if deadline <= model().now() {
        step::cancellation_point(op(OpKind::Yield, 0));
        model().mark_spin();
        return Ok(());
    }
    match step::wait_interruptibly(op(OpKind::Sleep, 0), WaitQueue::CLOSED, deadline, Interruptions::ALL) {
        Woken::Ready | Woken::TimedOut => Ok(()),
        Woken::Handled { .. } => Err(libc::EINTR),
        Woken::Cancelled => cancel::act(),
    }
}

/// `clock_nanosleep`, on which the other sleeps are built.
pub fn sleep(clock: clockid_t, flags: c_int, time: timespec, remaining: User<timespec>) -> Result<(), c_int> {
    let known = Clock::from_id(clock).filter(|clock| !matches!(clock, Clock::Thread(_)));
    let duration = nanoseconds(time).filter(|_| time.tv_sec >= 0 && known.is_some()).ok_or(libc::EINVAL)?;
    if flags & libc::TIMER_ABSTIME != 0 {
        return sleep_until(deadline(clock, time).ok_or(libc::EINVAL)?);
    }
    let end = model().now().saturating_add(duration);
    sleep_until(within_reason(end))
        .inspect_err(|_| remaining.write_if_given(crate::sys::syscall::timespec(end.saturating_sub(model().now()))))
}

pub fn ring(alarm: AlarmId) {
    if alarm.0 >= FIRST_IO_ALARM { io::ring(alarm) } else { signal::timers::ring(alarm) }
}

pub fn reset() {
    *CLOCKS.get() = Clocks { idle: 0, reads_in_a_row: 0, last_read_at: 0 };
}
