//! Condition variables.

use core::ffi::c_int;

use unthread_engine::model::{ANY_WAITER, Acquired, ChoiceKind, Illegal, OpKind, SyncError, WaitQueue, WaiterListId};

use super::mutex::{self, Lock, Mutex};
use super::{DESTROYED, Timeout, shared};
use crate::cx::Cx;
use crate::race;
use crate::sched::step::{self, Interruptions, Woken};
use crate::sched::{cancel, config, me, op};
use crate::sys::layout;
use crate::sys::user::User;

/// The tag is zero, this, or `DESTROYED`.
const MONOTONIC: i32 = 0x756e_6d6f;

pub type Cond = User<libc::pthread_cond_t>;

fn tag(cond: Cond) -> User<i32> {
    cond.field(layout::COND_TAG)
}

pub fn initialise(cx: &mut Cx, cond: Cond, clock: libc::clockid_t) {
    cond.field(0).write([0u64; 6]);
    super::set_kind(cx, tag(cond), if clock == libc::CLOCK_MONOTONIC { MONOTONIC } else { 0 });
    cx.model.reset_waiter_list(cond.key());
    race::object_made(cx, cond.key());
}

/// Whether glibc's own `pthread_cond_init` may have made it.
#[inline]
pub fn looks_foreign(cond: Cond) -> bool {
    cond.field::<[u64; 2]>(layout::COND_FLAGS).read() != [0, 0]
}

pub fn clock(cond: Cond) -> libc::clockid_t {
    if tag(cond).read() == MONOTONIC { libc::CLOCK_MONOTONIC } else { libc::CLOCK_REALTIME }
}

fn identify(cx: &mut Cx, cond: Cond) -> Result<WaiterListId, SyncError> {
    race::object_used(cx, cond.key());
    if tag(cond).read() == DESTROYED {
        // glibc leaves a destroyed one in working order.
        cx.model.tolerate(Illegal::UseAfterDestroy)?;
    }
    Ok(cx.model.waiter_list(cond.key()))
}

pub fn wait(cx: &mut Cx, cond: Cond, mutex: Mutex, deadline: u64) -> Result<Acquired, SyncError> {
    step::cancellation_point(cx, op(OpKind::CondWait, cond.key()).with(mutex.key()));
    let (waiters, lock) = (identify(cx, cond)?, mutex.identify(cx)?);
    let private_queue = cx.model.begin_cond_wait(waiters, lock)?;
    mutex::unlocked(cx, mutex, lock);
    let (woken, signalled) = await_signal(cx, cond, mutex, waiters, private_queue, deadline);
    let is_cancelled = woken == Woken::Cancelled && !signalled;
    cx.tasks[me()].call_state = u64::from(is_cancelled) << 1 | u64::from(woken == Woken::TimedOut);
    let acquired = mutex::lock(cx, mutex, Timeout::ENDLESS);
    cx.tasks[me()].call_state = 0;
    cx.model.end_cond_wait(lock);
    match woken {
        // A waiter that has taken a signal returns, so that the signal is not lost to the others.
        _ if is_cancelled => cancel::act(cx),
        Woken::TimedOut if acquired == Ok(Acquired::Consistent) => Err(SyncError::TimedOut),
        _ => acquired,
    }
}

/// As [`wait`], with a mutex that processes share, which is glibc's. Gives an error number.
pub fn wait_with_shared(cx: &mut Cx, cond: Cond, mutex: Mutex, deadline: u64) -> Result<c_int, SyncError> {
    step::cancellation_point(cx, op(OpKind::CondWait, cond.key()).with(mutex.key()));
    let waiters = identify(cx, cond)?;
    let private_queue = cx.model.add_waiter(waiters, ANY_WAITER);
    let unlocked = shared::call(cx, real!(pthread_mutex_unlock), [mutex.address()]);
    if unlocked != 0 {
        cx.model.remove_waiter(waiters, private_queue);
        return Ok(unlocked);
    }
    let (woken, signalled) = await_signal(cx, cond, mutex, waiters, private_queue, deadline);
    Ok(match (woken, shared::call(cx, real!(pthread_mutex_lock), [mutex.address()])) {
        (Woken::Cancelled, _) if !signalled => cancel::act(cx),
        (Woken::TimedOut, 0) => libc::ETIMEDOUT,
        (_, locked) => locked,
    })
}

/// Says why the wait ended, and whether it has taken a signal.
#[inline(always)]
fn await_signal(
    cx: &mut Cx,
    cond: Cond,
    mutex: Mutex,
    waiters: WaiterListId,
    private_queue: WaitQueue,
    deadline: u64,
) -> (Woken, bool) {
    // Leaving at once covers every later spurious wake-up too, since the relock can be put off at will.
    let spurious = config::settings().spurious && step::choose(cx, ChoiceKind::Spurious, 2) == 1;
    let woken = if spurious {
        Woken::Ready
    } else {
        let wake = op(OpKind::CondWake, cond.key()).with(mutex.key());
        step::wait_interruptibly(cx, wake, private_queue, deadline, Interruptions::CANCELLATION)
    };
    (woken, cx.model.remove_waiter(waiters, private_queue))
}

pub fn signal(cx: &mut Cx, cond: Cond) -> Result<(), SyncError> {
    step::point(cx, op(OpKind::Signal, cond.key()));
    let waiters = identify(cx, cond)?;
    let rank = step::choose(cx, ChoiceKind::Waiter, cx.model.waiter_count(waiters, ANY_WAITER));
    cx.model.wake(waiters, ANY_WAITER, rank);
    step::after_release(cx);
    Ok(())
}

pub fn broadcast(cx: &mut Cx, cond: Cond) -> Result<(), SyncError> {
    step::point(cx, op(OpKind::Broadcast, cond.key()));
    let waiters = identify(cx, cond)?;
    while cx.model.wake(waiters, ANY_WAITER, 0).is_some() {}
    step::after_release(cx);
    Ok(())
}

pub fn destroy(cx: &mut Cx, cond: Cond) -> Result<(), SyncError> {
    step::point(cx, op(OpKind::Destroy, cond.key()));
    let waiters = identify(cx, cond)?;
    cx.model.destroy_waiter_list(waiters)?;
    super::set_kind(cx, tag(cond), DESTROYED);
    Ok(())
}
