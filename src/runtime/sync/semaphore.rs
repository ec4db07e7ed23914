//! Unnamed semaphores. The value is where glibc keeps it.

use unthread_engine::model::{Illegal, OpKind, Refusal, SemaphoreId};

use super::{DESTROYED, Patience};
use crate::runtime::step::{self, Interruptions, Woken};
use crate::runtime::{cancel, memory, op, world};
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
    world().semaphore(semaphore.key(), stored(semaphore).read())
}

fn identify(semaphore: Semaphore) -> Result<SemaphoreId, Refusal> {
    memory::object_used(semaphore.key());
    if semaphore.field::<i32>(TAG_OFFSET).read() == DESTROYED {
        world().tolerate(Illegal::UseAfterDestroy)?;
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

pub fn wait(semaphore: Semaphore, patience: Patience) -> Result<(), Refusal> {
    match patience {
        Patience::Until(deadline) => loop {
            let id = identify(semaphore)?;
            let gate = world().semaphore_gate(id);
            match step::wait_interruptibly(op(OpKind::SemWait, semaphore.key()), gate, deadline, Interruptions::ALL) {
                Woken::Ready | Woken::TimedOut => break,
                Woken::Handled { restart: true } if patience == Patience::ENDLESS => {}
                Woken::Handled { .. } => return Err(Refusal::Interrupted),
                Woken::Cancelled => cancel::act(),
            }
        },
        Patience::None => step::point(op(OpKind::SemTryWait, semaphore.key())),
        Patience::Malformed => return Err(Refusal::Invalid),
    }
    let id = identify(semaphore)?;
    stored(semaphore).write(world().take_semaphore(id).map_err(|_| patience.gave_up())?);
    memory::acquire(semaphore.key());
    Ok(())
}

pub fn post(semaphore: Semaphore) -> Result<(), Refusal> {
    step::point(op(OpKind::SemPost, semaphore.key()));
    let id = identify(semaphore)?;
    stored(semaphore).write(world().post_semaphore(id)?);
    memory::release(semaphore.key());
    step::after_release();
    Ok(())
}

pub fn value(semaphore: Semaphore) -> Result<u32, Refusal> {
    step::point(op(OpKind::SemValue, semaphore.key()));
    identify(semaphore)?;
    memory::acquire(semaphore.key());
    Ok(stored(semaphore).read())
}

pub fn destroy(semaphore: Semaphore) -> Result<(), Refusal> {
    step::point(op(OpKind::Destroy, semaphore.key()));
    let id = identify(semaphore)?;
    world().destroy_semaphore(id)?;
    semaphore.field(TAG_OFFSET).write(DESTROYED);
    Ok(())
}
