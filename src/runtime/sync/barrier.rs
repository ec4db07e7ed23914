//! Barriers.

use unthread_engine::model::{ANY_WAITER, NEVER, OpKind, SyncError, WaiterListId};

use super::destroyed;
use crate::runtime::{memory, model, op, step};
use crate::sys::user::User;

/// Where glibc keeps these.
const COUNT_OFFSET: usize = 8;
const SHARED_OFFSET: usize = 12;
const FUTEX_SHARED: i32 = 128;

pub type Barrier = User<libc::pthread_barrier_t>;

/// Zero once it has been destroyed.
fn parties(barrier: Barrier) -> User<u32> {
    barrier.field(COUNT_OFFSET)
}

pub fn initialise(barrier: Barrier, count: u32) {
    barrier.field(0).write([0u64; 4]);
    parties(barrier).write(count);
    model().reset_waiter_list(barrier.key());
    memory::object_made(barrier.key());
}

pub fn looks_shared(barrier: Barrier) -> bool {
    barrier.field::<i32>(SHARED_OFFSET).read() == FUTEX_SHARED
}

fn identify(barrier: Barrier) -> Result<WaiterListId, SyncError> {
    memory::object_used(barrier.key());
    if parties(barrier).read() == 0 {
        return Err(destroyed());
    }
    Ok(model().waiter_list(barrier.key()))
}

/// Says whether the caller is the serial thread, which is the last to arrive.
pub fn wait(barrier: Barrier) -> Result<bool, SyncError> {
    step::point(op(OpKind::BarrierArrive, barrier.key()));
    let (waiters, parties) = (identify(barrier)?, parties(barrier).read());
    memory::release(barrier.key());
    // Everybody learns of this round now, before a quick thread can arrive for the next.
    if model().waiter_count(waiters, ANY_WAITER) + 1 >= parties {
        memory::acquire(barrier.key());
        model().waiters(waiters).for_each(|waiter| memory::hand_to(waiter.thread));
    }
    let Some(private_queue) = model().arrive(waiters, parties) else {
        step::after_release();
        return Ok(true);
    };
    step::wait(op(OpKind::BarrierLeave, barrier.key()), private_queue, NEVER);
    model().remove_waiter(waiters, private_queue);
    Ok(false)
}

pub fn destroy(barrier: Barrier) -> Result<(), SyncError> {
    step::point(op(OpKind::Destroy, barrier.key()));
    let waiters = identify(barrier)?;
    model().destroy_waiter_list(waiters)?;
    parties(barrier).write(0);
    Ok(())
}
