//! Barriers.

use unthread_engine::model::{ANY_WAITER, NEVER, OpKind, QueueId, Refusal};

use super::destroyed;
use crate::runtime::{memory, op, step, world};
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
    world().reset_queue(barrier.key());
    memory::object_made(barrier.key());
}

pub fn looks_shared(barrier: Barrier) -> bool {
    barrier.field::<i32>(SHARED_OFFSET).read() == FUTEX_SHARED
}

fn identify(barrier: Barrier) -> Result<QueueId, Refusal> {
    memory::object_used(barrier.key());
    if parties(barrier).read() == 0 {
        return Err(destroyed());
    }
    Ok(world().queue(barrier.key()))
}

/// Says whether the caller is the serial thread, which is the last to arrive.
pub fn wait(barrier: Barrier) -> Result<bool, Refusal> {
    step::point(op(OpKind::BarrierArrive, barrier.key()));
    let (queue, parties) = (identify(barrier)?, parties(barrier).read());
    memory::release(barrier.key());
    // Everybody learns of this round now, before a quick thread can arrive for the next.
    if world().waiter_count(queue, ANY_WAITER) + 1 >= parties {
        memory::acquire(barrier.key());
        world().waiters(queue).for_each(|waiter| memory::hand_to(waiter.thread));
    }
    let Some(ticket) = world().arrive(queue, parties) else {
        step::after_release();
        return Ok(true);
    };
    step::wait(op(OpKind::BarrierLeave, barrier.key()), ticket, NEVER);
    world().leave_queue(queue, ticket);
    Ok(false)
}

pub fn destroy(barrier: Barrier) -> Result<(), Refusal> {
    step::point(op(OpKind::Destroy, barrier.key()));
    let queue = identify(barrier)?;
    world().destroy_queue(queue)?;
    parties(barrier).write(0);
    Ok(())
}
