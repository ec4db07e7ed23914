//! Unnamed semaphores. The value is where glibc keeps it.

use unthread_engine::model::{Illegal, OpKind, SemaphoreId, SyncError};

use super::{DESTROYED, Patience};
use crate::runtime::step::{self, Interruptions, Woken};
use crate::runtime::{cancel, memory, model, op};
use crate::sys::user::User;

/// glibc has `FUTEX_SHARED` here for one that processes share.
const PRIVATE_OFFSET: usize = 8;
const FUTEX_SHARED: i32 = 128;
const TAG_OFFSET: usize = 28;

pub type Semaphore = User<libc::sem_t>;

fn stored(semaphore: Semaphore) -> User<u32> {
    semaphore.field(0)
}

fn find(semaphore: Semaphore) -> SemaphoreId {
    model().semaphore(semaphore.key(), stored(semaphore).read())
}

fn identify(semaphore: Semaphore) -> Result<SemaphoreId, SyncError> {
    memory::object_used(semaphore.key());
    if semaphore.field::<i32>(TAG_OFFSET).read() == DESTROYED {
        model().tolerate(Illegal::UseAfterDestroy)?;
    }
    Ok(find(semaphore))
}

pub fn initialise(semaphore: Semaphore, value: u32) {
    semaphore.field(0).write([u64::from(value), 0, 0, 0]);
    find(semaphore);
    memory::object_made(semaphore.key());
}

#[inline]
pub fn looks_shared(semaphore: Semaphore) -> bool {
    semaphore.field::<i32>(PRIVATE_OFFSET).read() == FUTEX_SHARED
}

pub fn wait(semaphore: Semaphore, patience: Patience) -> Result<(), SyncError> {
    match patience {
        Patience::Until(deadline) => loop {
            let id = identify(semaphore)?;
            let wait_queue = model().semaphore_wait_queue(id);
            match step::wait_interruptibly(
                op(OpKind::SemWait, semaphore.key()),
                wait_queue,
                deadline,
                Interruptions::ALL,
            ) {
                Woken::Ready | Woken::TimedOut => break,
                Woken::Handled { restart: true } if patience == Patience::ENDLESS => {}
                Woken::Handled { .. } => return Err(SyncError::Interrupted),
                Woken::Cancelled => cancel::act(),
            }
        },
        Patience::None => step::point(op(OpKind::SemTryWait, semaphore.key())),
        Patience::Malformed => return Err(SyncError::Invalid),
    }
    let id = identify(semaphore)?;
    stored(semaphore).write(model().take_semaphore(id).map_err(|_| patience.gave_up())?);
    memory::acquire(semaphore.key());
    Ok(())
}

pub fn post(semaphore: Semaphore) -> Result<(), SyncError> {
    step::point(op(OpKind::SemPost, semaphore.key()));
    let id = identify(semaphore)?;
    stored(semaphore).write(model().post_semaphore(id)?);
    memory::release(semaphore.key());
    step::after_release();
    Ok(())
}

pub fn value(semaphore: Semaphore) -> Result<u32, SyncError> {
    step::point(op(OpKind::SemValue, semaphore.key()));
    identify(semaphore)?;
    memory::acquire(semaphore.key());
    Ok(stored(semaphore).read())
}

pub fn destroy(semaphore: Semaphore) -> Result<(), SyncError> {
    step::point(op(OpKind::Destroy, semaphore.key()));
    let id = identify(semaphore)?;
    model().destroy_semaphore(id)?;
    semaphore.field(TAG_OFFSET).write(DESTROYED);
    Ok(())
}
