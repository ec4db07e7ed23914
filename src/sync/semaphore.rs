//! Unnamed semaphores. The value is where glibc keeps it.

use unthread_engine::model::{ChoiceKind, Illegal, NEVER, OpKind, SemaphoreId, SyncError};

use super::{DESTROYED, Timeout};
use crate::cx::Cx;
use crate::sched::step::{self, Interruptions, Woken};
use crate::sched::{cancel, faults, op};
use crate::sys::layout;
use crate::sys::user::User;
use crate::{race, signal};

pub type Semaphore = User<libc::sem_t>;

fn stored(semaphore: Semaphore) -> User<u32> {
    semaphore.field(0)
}

fn find(cx: &mut Cx, semaphore: Semaphore) -> SemaphoreId {
    cx.model.semaphore(semaphore.key(), stored(semaphore).read())
}

fn identify(cx: &mut Cx, semaphore: Semaphore) -> Result<SemaphoreId, SyncError> {
    race::object_used(cx, semaphore.key());
    if semaphore.field::<i32>(layout::SEMAPHORE_TAG).read() == DESTROYED {
        cx.model.tolerate(Illegal::UseAfterDestroy)?;
    }
    Ok(find(cx, semaphore))
}

pub fn initialise(cx: &mut Cx, semaphore: Semaphore, value: u32) {
    semaphore.field(0).write([u64::from(value), 0, 0, 0]);
    super::set_kind(cx, semaphore.field(layout::SEMAPHORE_TAG), 0);
    find(cx, semaphore);
    race::object_made(cx, semaphore.key());
}

#[inline]
pub fn looks_shared(semaphore: Semaphore) -> bool {
    semaphore.field::<i32>(layout::SEMAPHORE_SHARED).read() == layout::FUTEX_SHARED
}

/// Whether a fault ends the wait. The value is read in a step of its own, so that `explore` orders that with the posts.
#[cold]
fn is_interrupted(cx: &mut Cx, semaphore: Semaphore, deadline: u64) -> bool {
    if !signal::has_handlers(cx) {
        return false;
    }
    step::point(cx, op(OpKind::SemValue, semaphore.key()));
    let function = if deadline == NEVER { "sem_wait" } else { "sem_timedwait" };
    stored(semaphore).read() == 0 && deadline > cx.model.now() && faults::interrupts(cx, function, deadline == NEVER)
}

pub fn wait(cx: &mut Cx, semaphore: Semaphore, timeout: Timeout) -> Result<(), SyncError> {
    match timeout {
        Timeout::Until(deadline) if faults::is_on(ChoiceKind::Interrupt) && is_interrupted(cx, semaphore, deadline) => {
            return Err(SyncError::Interrupted);
        }
        Timeout::Until(deadline) => loop {
            let id = identify(cx, semaphore)?;
            let wait_queue = cx.model.semaphore_wait_queue(id);
            match step::wait_interruptibly(
                cx,
                op(OpKind::SemWait, semaphore.key()),
                wait_queue,
                deadline,
                Interruptions::ALL,
            ) {
                Woken::Ready | Woken::TimedOut => break,
                Woken::Handled { restart: true } if timeout == Timeout::ENDLESS => {}
                Woken::Handled { .. } => return Err(SyncError::Interrupted),
                Woken::Cancelled => cancel::act(cx),
            }
        },
        Timeout::Try => step::point(cx, op(OpKind::SemTryWait, semaphore.key())),
        Timeout::Malformed => return Err(SyncError::Invalid),
    }
    let id = identify(cx, semaphore)?;
    stored(semaphore).write(cx.model.take_semaphore(id).map_err(|_| timeout.gave_up(cx))?);
    race::acquire(cx, semaphore.key());
    Ok(())
}

pub fn post(cx: &mut Cx, semaphore: Semaphore) -> Result<(), SyncError> {
    step::point(cx, op(OpKind::SemPost, semaphore.key()));
    let id = identify(cx, semaphore)?;
    stored(semaphore).write(cx.model.post_semaphore(id)?);
    race::release(cx, semaphore.key());
    step::after_release(cx);
    Ok(())
}

pub fn value(cx: &mut Cx, semaphore: Semaphore) -> Result<u32, SyncError> {
    step::point(cx, op(OpKind::SemValue, semaphore.key()));
    identify(cx, semaphore)?;
    race::acquire(cx, semaphore.key());
    Ok(stored(semaphore).read())
}

pub fn destroy(cx: &mut Cx, semaphore: Semaphore) -> Result<(), SyncError> {
    step::point(cx, op(OpKind::Destroy, semaphore.key()));
    let id = identify(cx, semaphore)?;
    cx.model.destroy_semaphore(id)?;
    super::set_kind(cx, semaphore.field(layout::SEMAPHORE_TAG), DESTROYED);
    Ok(())
}
