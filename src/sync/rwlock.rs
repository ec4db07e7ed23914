//! Read-write locks.

use unthread_engine::model::{Access, Illegal, OpKind, RwLockId, SyncError};

use super::{DESTROYED, Timeout};
use crate::cx::Cx;
use crate::race;
use crate::sched::{me, op, step};
use crate::sys::layout;
use crate::sys::user::User;

/// The only kind for which glibc prefers writers.
const PREFER_WRITER_NONRECURSIVE: i32 = 2;

pub type RwLock = User<libc::pthread_rwlock_t>;

fn flags(lock: RwLock) -> User<i32> {
    lock.field(layout::RWLOCK_KIND)
}

pub fn initialise(cx: &mut Cx, lock: RwLock, kind: i32) {
    lock.field(0).write([0u64; 7]);
    super::set_kind(cx, flags(lock), kind);
    race::object_made(cx, lock.key());
}

pub fn looks_shared(lock: RwLock) -> bool {
    lock.field::<i32>(layout::RWLOCK_SHARED).read() == 1
}

fn find(cx: &mut Cx, lock: RwLock) -> RwLockId {
    cx.model.rwlock(lock.key(), lock.field::<i32>(0).read() != 0)
}

fn identify(cx: &mut Cx, lock: RwLock) -> Result<RwLockId, SyncError> {
    race::object_used(cx, lock.key());
    if flags(lock).read() == DESTROYED {
        cx.model.tolerate(Illegal::UseAfterDestroy)?;
    }
    Ok(find(cx, lock))
}

fn mark(cx: &Cx, lock: RwLock, id: RwLockId) {
    lock.field(0).write(i32::from(cx.model.rwlock_is_held(id)));
}

/// Readers publish under a key of their own, since they do not order each other.
fn readers_key(lock: RwLock) -> u64 {
    lock.key() + 1
}

pub fn lock(cx: &mut Cx, lock: RwLock, access: Access, timeout: Timeout) -> Result<(), SyncError> {
    let (waiting, trying) = match access {
        Access::Read => (OpKind::ReadLock, OpKind::TryReadLock),
        Access::Write => (OpKind::WriteLock, OpKind::TryWriteLock),
    };
    let mut preferred = false;
    match timeout {
        Timeout::Until(deadline) => {
            let id = find(cx, lock);
            let wait_queue = cx.model.rwlock_wait_queue(id, access)?;
            preferred = access == Access::Write && flags(lock).read() == PREFER_WRITER_NONRECURSIVE;
            if preferred {
                step::point(cx, op(OpKind::WriterArrive, lock.key()));
                cx.model.set_writer_waiting(id, true);
            }
            step::wait(cx, op(waiting, lock.key()), wait_queue, deadline);
        }
        Timeout::Try => step::point(cx, op(trying, lock.key())),
        Timeout::Malformed => return Err(SyncError::Invalid),
    }
    let id = identify(cx, lock)?;
    let taken = cx.model.try_rwlock(id, access);
    if preferred {
        cx.model.set_writer_waiting(id, false);
    }
    taken.map_err(|_| timeout.gave_up(cx))?;
    mark(cx, lock, id);
    race::acquire(cx, lock.key());
    if access == Access::Write {
        race::acquire(cx, readers_key(lock));
    }
    Ok(())
}

pub fn unlock(cx: &mut Cx, lock: RwLock) -> Result<(), SyncError> {
    let id = find(cx, lock);
    let reading = cx.model.rwlock_access(id) == Access::Read && cx.model.holds_rwlock(id, me());
    step::point(cx, op(if reading { OpKind::ReadUnlock } else { OpKind::WriteUnlock }, lock.key()));
    let id = identify(cx, lock)?;
    cx.model.unlock_rwlock(id)?;
    mark(cx, lock, id);
    race::release(cx, if reading { readers_key(lock) } else { lock.key() });
    step::after_release(cx);
    Ok(())
}

pub fn destroy(cx: &mut Cx, lock: RwLock) -> Result<(), SyncError> {
    step::point(cx, op(OpKind::Destroy, lock.key()));
    let id = identify(cx, lock)?;
    cx.model.destroy_rwlock(id)?;
    super::set_kind(cx, flags(lock), DESTROYED);
    Ok(())
}
