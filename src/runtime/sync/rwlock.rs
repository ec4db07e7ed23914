//! Read-write locks.

use unthread_engine::model::{Access, Illegal, OpKind, RwLockId, SyncError};

use super::{DESTROYED, Patience};
use crate::runtime::{me, memory, model, op, step};
use crate::sys::user::User;

/// Where glibc keeps these.
const SHARED_OFFSET: usize = 28;
const FLAGS_OFFSET: usize = 48;
/// The only kind for which glibc prefers writers.
const PREFER_WRITER_NONRECURSIVE: i32 = 2;

pub type RwLock = User<libc::pthread_rwlock_t>;

fn flags(lock: RwLock) -> User<i32> {
    lock.field(FLAGS_OFFSET)
}

pub fn initialise(lock: RwLock, kind: i32) {
    lock.field(0).write([0u64; 7]);
    flags(lock).write(kind);
    memory::object_made(lock.key());
}

pub fn looks_shared(lock: RwLock) -> bool {
    lock.field::<i32>(SHARED_OFFSET).read() == 1
}

fn find(lock: RwLock) -> RwLockId {
    model().rwlock(lock.key(), lock.field::<i32>(0).read() != 0)
}

fn identify(lock: RwLock) -> Result<RwLockId, SyncError> {
    memory::object_used(lock.key());
    if flags(lock).read() == DESTROYED {
        model().tolerate(Illegal::UseAfterDestroy)?;
    }
    Ok(find(lock))
}

fn mark(lock: RwLock, id: RwLockId) {
    lock.field(0).write(i32::from(model().rwlock_is_held(id)));
}

/// Readers publish under a key of their own, since they do not order each other.
fn readers_key(lock: RwLock) -> u64 {
    lock.key() + 1
}

pub fn lock(lock: RwLock, access: Access, patience: Patience) -> Result<(), SyncError> {
    let (waiting, trying) = match access {
        Access::Read => (OpKind::ReadLock, OpKind::TryReadLock),
        Access::Write => (OpKind::WriteLock, OpKind::TryWriteLock),
    };
    let mut preferred = false;
    match patience {
        Patience::Until(deadline) => {
            let id = find(lock);
            let wait_queue = model().rwlock_wait_queue(id, access)?;
            preferred = access == Access::Write && flags(lock).read() == PREFER_WRITER_NONRECURSIVE;
            if preferred {
                step::point(op(OpKind::WriterArrive, lock.key()));
                model().set_writer_waiting(id, true);
            }
            step::wait(op(waiting, lock.key()), wait_queue, deadline);
        }
        Patience::None => step::point(op(trying, lock.key())),
        Patience::Malformed => return Err(SyncError::Invalid),
    }
    let id = identify(lock)?;
    let taken = model().try_rwlock(id, access);
    if preferred {
        model().set_writer_waiting(id, false);
    }
    taken.map_err(|_| patience.gave_up())?;
    mark(lock, id);
    memory::acquire(lock.key());
    if access == Access::Write {
        memory::acquire(readers_key(lock));
    }
    Ok(())
}

pub fn unlock(lock: RwLock) -> Result<(), SyncError> {
    let id = find(lock);
    let reading = model().rwlock_access(id) == Access::Read && model().holds_rwlock(id, me());
    step::point(op(if reading { OpKind::ReadUnlock } else { OpKind::WriteUnlock }, lock.key()));
    let id = identify(lock)?;
    model().unlock_rwlock(id)?;
    mark(lock, id);
    memory::release(if reading { readers_key(lock) } else { lock.key() });
    step::after_release();
    Ok(())
}

pub fn destroy(lock: RwLock) -> Result<(), SyncError> {
    step::point(op(OpKind::Destroy, lock.key()));
    let id = identify(lock)?;
    model().destroy_rwlock(id)?;
    flags(lock).write(DESTROYED);
    Ok(())
}
