//! Mutexes and spin locks.

use unthread_engine::model::{Acquired, MutexId, MutexKind, MutexType, NEVER, OpKind, SyncError, WaitQueue};

use super::{DESTROYED, Timeout};
use crate::cx::Cx;
use crate::race;
use crate::sched::{op, step};
use crate::sys::layout;
use crate::sys::user::User;

/// Bits of the kind, as glibc has them.
pub const TYPE_MASK: i32 = 3;
pub const ROBUST: i32 = 16;
pub const PRIORITY_INHERIT: i32 = 32;
pub const PRIORITY_PROTECT: i32 = 64;
pub const SHARED: i32 = 128;
const KNOWN_BITS: i32 = 0x3ff & !12;

/// The first word of a held lock; a spin lock is held, as in glibc, at zero and below.
const HELD: i32 = 1;
const SPIN_DESTROYED: i32 = i32::MIN;

/// How a lock is laid out in the program's memory.
pub trait Lock: Copy {
    fn key(self) -> u64;
    /// None if it has been destroyed.
    fn kind(self) -> Option<MutexKind>;
    fn looks_held(self) -> bool;
    fn mark(self, held: bool);
    /// The word that [`Lock::kind`] reads, and its value in a lock that has been destroyed.
    fn destruction(self) -> (User<i32>, i32);

    #[inline(always)]
    fn identify(self, cx: &mut Cx) -> Result<MutexId, SyncError> {
        let kind = self.kind().ok_or_else(|| super::destroyed(cx))?;
        Ok(cx.model.mutex(self.key(), kind, self.looks_held()))
    }
}

pub type Mutex = User<libc::pthread_mutex_t>;

pub fn kind_word(mutex: Mutex) -> User<i32> {
    mutex.field(layout::MUTEX_KIND)
}

pub fn ceiling(mutex: Mutex) -> User<i32> {
    mutex.field(layout::MUTEX_CEILING)
}

impl Lock for Mutex {
    #[inline]
    fn key(self) -> u64 {
        User::key(self)
    }

    #[inline]
    fn kind(self) -> Option<MutexKind> {
        let word = kind_word(self).read();
        if word == 0 {
            return Some(MutexKind::default());
        }
        core::hint::cold_path();
        let relocking = match word & TYPE_MASK {
            libc::PTHREAD_MUTEX_RECURSIVE => MutexType::Recursive,
            libc::PTHREAD_MUTEX_ERRORCHECK => MutexType::ErrorChecking,
            _ => MutexType::Normal,
        };
        (word & !KNOWN_BITS == 0).then_some(MutexKind { relocking, robust: word & ROBUST != 0 })
    }

    #[inline]
    fn looks_held(self) -> bool {
        self.field::<i32>(0).read() != 0
    }

    #[inline]
    fn mark(self, held: bool) {
        self.field(0).write(if held { HELD } else { 0 });
    }

    fn destruction(self) -> (User<i32>, i32) {
        (kind_word(self), DESTROYED)
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Spin(pub User<i32>);

impl Spin {
    /// Unlike zero, this is not found in memory by chance.
    pub const TAKEN: i32 = -0x5eed;
}

impl Lock for Spin {
    fn key(self) -> u64 {
        self.0.key()
    }

    fn kind(self) -> Option<MutexKind> {
        (self.0.read() != SPIN_DESTROYED).then(MutexKind::default)
    }

    fn looks_held(self) -> bool {
        self.0.read() <= 0
    }

    fn mark(self, held: bool) {
        self.0.write(if held { Spin::TAKEN } else { 1 });
    }

    fn destruction(self) -> (User<i32>, i32) {
        (self.0, SPIN_DESTROYED)
    }
}

/// Starts afresh with a lock whose memory has just been initialised.
pub fn initialised(cx: &mut Cx, lock: impl Lock) {
    lock.mark(false);
    step::note_write(cx, lock.destruction().0.address(), size_of::<i32>());
    cx.model.reset_mutex(lock.key());
    race::object_made(cx, lock.key());
}

#[inline(always)]
pub fn lock(cx: &mut Cx, lock: impl Lock, timeout: Timeout) -> Result<Acquired, SyncError> {
    let mut known = None;
    match timeout {
        Timeout::Until(deadline) => {
            known = lock.identify(cx).ok();
            let wait_queue = known.map_or(WaitQueue::OPEN, |id| cx.model.lock_wait_queue(id));
            step::wait(cx, op(OpKind::Lock, lock.key()), wait_queue, deadline)
        }
        _ => step::wait(cx, op(OpKind::TryLock, lock.key()), WaitQueue::OPEN, NEVER),
    };
    race::object_used(cx, lock.key());
    let id = match known {
        Some(id) => {
            let kind = lock.kind().ok_or_else(|| super::destroyed(cx))?;
            cx.model.revisit_mutex(id, kind, lock.looks_held())
        }
        None => lock.identify(cx)?,
    };
    match cx.model.try_lock(id, timeout != Timeout::Try) {
        Ok(acquired) => {
            lock.mark(true);
            race::locked(cx, lock.key(), acquired);
            Ok(acquired)
        }
        Err(SyncError::Busy) => Err(timeout.gave_up(cx)),
        Err(error) => Err(error),
    }
}

#[inline(always)]
pub fn unlock(cx: &mut Cx, lock: impl Lock) -> Result<(), SyncError> {
    step::point(cx, op(OpKind::Unlock, lock.key()));
    race::object_used(cx, lock.key());
    let id = lock.identify(cx)?;
    cx.model.unlock(id)?;
    unlocked(cx, lock, id);
    step::after_release(cx);
    Ok(())
}

#[inline]
pub(super) fn unlocked(cx: &mut Cx, lock: impl Lock, id: MutexId) {
    lock.mark(cx.model.mutex_owner(id).is_some());
    race::release(cx, lock.key());
}

pub fn make_consistent(cx: &mut Cx, mutex: Mutex) -> Result<(), SyncError> {
    let id = mutex.identify(cx)?;
    cx.model.make_consistent(id)
}

pub fn destroy(cx: &mut Cx, lock: impl Lock) -> Result<(), SyncError> {
    step::point(cx, op(OpKind::Destroy, lock.key()));
    race::object_used(cx, lock.key());
    let id = lock.identify(cx)?;
    cx.model.destroy_mutex(id)?;
    let (word, destroyed) = lock.destruction();
    super::set_kind(cx, word, destroyed);
    Ok(())
}
