//! Condition variables.

use core::ffi::c_int;

use unthread_engine::model::{ANY_WAITER, Acquired, Gate, Illegal, OpKind, QueueId, Refusal};
use unthread_engine::strategy::Question;

use super::mutex::{self, Lock, Mutex};
use super::{DESTROYED, Patience};
use crate::runtime::step::{self, Interruptions, Woken};
use crate::runtime::{cancel, config, memory, op, shared, world};
use crate::sys::user::User;

/// The last word is zero, this, or `DESTROYED`. Freeing a block leaves it alone.
const TAG_OFFSET: usize = 44;
const MONOTONIC: i32 = 0x756e_6d6f;

pub type Cond = User<libc::pthread_cond_t>;

fn tag(cond: Cond) -> User<i32> {
    cond.field(TAG_OFFSET)
}

pub fn initialise(cond: Cond, clock: libc::clockid_t) {
    cond.field(0).write([0u64; 6]);
    tag(cond).write(if clock == libc::CLOCK_MONOTONIC { MONOTONIC } else { 0 });
    world().reset_queue(cond.key());
    memory::object_made(cond.key());
}

/// Whether glibc's own `pthread_cond_init` may have made it. That sets a bit between these offsets for a shared one.
#[inline]
pub fn looks_foreign(cond: Cond) -> bool {
    cond.field::<[u64; 2]>(24).read() != [0, 0]
}

pub fn clock(cond: Cond) -> libc::clockid_t {
    if tag(cond).read() == MONOTONIC { libc::CLOCK_MONOTONIC } else { libc::CLOCK_REALTIME }
}

fn identify(cond: Cond) -> Result<QueueId, Refusal> {
    memory::object_used(cond.key());
    if tag(cond).read() == DESTROYED {
        // glibc leaves a destroyed one in working order.
        world().tolerate(Illegal::UseAfterDestroy)?;
    }
    Ok(world().queue(cond.key()))
}

pub fn wait(cond: Cond, mutex: Mutex, deadline: u64) -> Result<Acquired, Refusal> {
    step::cancellation_point(op(OpKind::CondWait, cond.key()).with(mutex.key()));
    let (queue, lock) = (identify(cond)?, mutex.identify()?);
    let ticket = world().begin_cond_wait(queue, lock)?;
    mutex::unlocked(mutex, lock);
    let (woken, signalled) = await_signal(cond, mutex, queue, ticket, deadline);
    let acquired = mutex::lock(mutex, Patience::ENDLESS);
    world().end_cond_wait(lock);
    match woken {
        // A waiter that has taken a signal returns, so that the signal is not lost to the others.
        Woken::Cancelled if !signalled => cancel::act(),
        Woken::TimedOut if acquired == Ok(Acquired::Consistent) => Err(Refusal::TimedOut),
        _ => acquired,
    }
}

/// As [`wait`], with a mutex that processes share, which is glibc's. Gives an error number.
pub fn wait_with_shared(cond: Cond, mutex: Mutex, deadline: u64) -> Result<c_int, Refusal> {
    step::cancellation_point(op(OpKind::CondWait, cond.key()).with(mutex.key()));
    let queue = identify(cond)?;
    let ticket = world().enqueue(queue, ANY_WAITER);
    let unlocked = shared::call(real!(pthread_mutex_unlock), [mutex.address()]);
    if unlocked != 0 {
        world().leave_queue(queue, ticket);
        return Ok(unlocked);
    }
    let (woken, signalled) = await_signal(cond, mutex, queue, ticket, deadline);
    Ok(match (woken, shared::call(real!(pthread_mutex_lock), [mutex.address()])) {
        (Woken::Cancelled, _) if !signalled => cancel::act(),
        (Woken::TimedOut, 0) => libc::ETIMEDOUT,
        (_, locked) => locked,
    })
}

/// Says why the wait ended, and whether it has taken a signal.
#[inline(always)]
fn await_signal(cond: Cond, mutex: Mutex, queue: QueueId, ticket: Gate, deadline: u64) -> (Woken, bool) {
    // Leaving at once covers every later spurious wake-up too, since the relock can be put off at will.
    let spurious = config::settings().spurious && step::choose(Question::Spurious, 2) == 1;
    let woken = if spurious {
        Woken::Ready
    } else {
        let wake = op(OpKind::CondWake, cond.key()).with(mutex.key());
        step::wait_interruptibly(wake, ticket, deadline, Interruptions::CANCELLATION)
    };
    (woken, world().leave_queue(queue, ticket))
}

pub fn signal(cond: Cond) -> Result<(), Refusal> {
    step::point(op(OpKind::Signal, cond.key()));
    let queue = identify(cond)?;
    let rank = step::choose(Question::Waiter, world().waiter_count(queue, ANY_WAITER));
    world().wake(queue, ANY_WAITER, rank);
    step::after_release();
    Ok(())
}

pub fn broadcast(cond: Cond) -> Result<(), Refusal> {
    step::point(op(OpKind::Broadcast, cond.key()));
    let queue = identify(cond)?;
    while world().wake(queue, ANY_WAITER, 0).is_some() {}
    step::after_release();
    Ok(())
}

pub fn destroy(cond: Cond) -> Result<(), Refusal> {
    step::point(op(OpKind::Destroy, cond.key()));
    let queue = identify(cond)?;
    world().destroy_queue(queue)?;
    tag(cond).write(DESTROYED);
    Ok(())
}
