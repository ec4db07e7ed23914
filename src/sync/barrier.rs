//! Barriers.

use unthread_engine::model::{ANY_WAITER, NEVER, OpKind, SyncError, WaiterListId};

use super::destroyed;
use crate::cx::Cx;
use crate::race;
use crate::sched::{op, step};
use crate::sys::layout;
use crate::sys::user::User;

pub type Barrier = User<libc::pthread_barrier_t>;

/// Zero once it has been destroyed.
fn parties(barrier: Barrier) -> User<u32> {
    barrier.field(layout::BARRIER_COUNT)
}

pub fn initialise(cx: &mut Cx, barrier: Barrier, count: u32) {
    barrier.field(0).write([0u64; 4]);
    super::set_kind(cx, parties(barrier).field(0), count as i32);
    cx.model.reset_waiter_list(barrier.key());
    race::object_made(cx, barrier.key());
}

pub fn looks_shared(barrier: Barrier) -> bool {
    barrier.field::<i32>(layout::BARRIER_SHARED).read() == layout::FUTEX_SHARED
}

fn identify(cx: &mut Cx, barrier: Barrier) -> Result<WaiterListId, SyncError> {
    race::object_used(cx, barrier.key());
    if parties(barrier).read() == 0 {
        return Err(destroyed(cx));
    }
    Ok(cx.model.waiter_list(barrier.key()))
}

/// Says whether the caller is the serial thread, which is the last to arrive.
pub fn wait(cx: &mut Cx, barrier: Barrier) -> Result<bool, SyncError> {
    step::point(cx, op(OpKind::BarrierArrive, barrier.key()));
    let (waiters, parties) = (identify(cx, barrier)?, parties(barrier).read());
    race::release(cx, barrier.key());
    // Everybody learns of this round now, before a quick thread can arrive for the next.
    if cx.model.waiter_count(waiters, ANY_WAITER) + 1 >= parties {
        race::acquire(cx, barrier.key());
        race::hand_to(&mut cx.race, cx.model.waiters(waiters).map(|waiter| waiter.thread));
    }
    let Some(private_queue) = cx.model.arrive(waiters, parties) else {
        step::after_release(cx);
        return Ok(true);
    };
    step::wait(cx, op(OpKind::BarrierLeave, barrier.key()), private_queue, NEVER);
    cx.model.remove_waiter(waiters, private_queue);
    Ok(false)
}

pub fn destroy(cx: &mut Cx, barrier: Barrier) -> Result<(), SyncError> {
    step::point(cx, op(OpKind::Destroy, barrier.key()));
    let waiters = identify(cx, barrier)?;
    cx.model.destroy_waiter_list(waiters)?;
    super::set_kind(cx, parties(barrier).field(0), 0);
    Ok(())
}
