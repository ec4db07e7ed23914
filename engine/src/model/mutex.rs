//! Mutexes of every type; spin locks are normal mutexes.

use super::{Illegal, Model, MutexId, SyncError, ThreadId, WaitQueue};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MutexType {
    #[default]
    Normal,
    Recursive,
    ErrorChecking,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MutexKind {
    pub relocking: MutexType,
    pub robust: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acquired {
    Consistent,
    /// The last owner of this robust mutex ended while it held it.
    OwnerDied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Health {
    Consistent,
    OwnerDied,
    NotRecoverable,
}

#[derive(Clone, Debug)]
pub struct Mutex {
    pub(super) wait_queue: WaitQueue,
    kind: MutexKind,
    pub(super) owner: Option<ThreadId>,
    pub(super) depth: u32,
    /// Where the owner took it.
    pub(super) taken_at: u64,
    /// The number of threads in a condition wait that will lock this mutex again.
    pub(super) cond_waiters: u32,
    pub(super) health: Health,
}

impl Model {
    /// The mutex at `address`. `looks_held` is what its memory says: a program may zero it in place of initialising it.
    #[inline(always)]
    pub fn mutex(&mut self, address: u64, kind: MutexKind, looks_held: bool) -> MutexId {
        let id = self.mutexes.find_or_add(address, || Mutex {
            wait_queue: self.threads.new_wait_queue(true),
            kind,
            owner: None,
            depth: 0,
            taken_at: 0,
            cond_waiters: 0,
            health: Health::Consistent,
        });
        self.revisit_mutex(id, kind, looks_held)
    }

    /// Like [`Self::mutex`], for a mutex whose id the caller has cached.
    #[inline(always)]
    pub fn revisit_mutex(&mut self, id: MutexId, kind: MutexKind, looks_held: bool) -> MutexId {
        let mutex = &self.mutexes[id];
        if mutex.kind != kind || (!looks_held && mutex.owner.is_some()) {
            self.follow_memory(id, kind, looks_held);
        }
        id
    }

    #[cold]
    fn follow_memory(&mut self, id: MutexId, kind: MutexKind, looks_held: bool) {
        self.mutexes[id].kind = kind;
        if !looks_held && self.mutexes[id].owner.is_some() {
            self.forget_owner(id);
        }
    }

    #[cold]
    fn forget_owner(&mut self, id: MutexId) {
        self.release(id);
    }

    /// Forgets what happened to an earlier mutex at `address`.
    pub fn reset_mutex(&mut self, address: u64) {
        if let Some(id) = self.mutexes.find(address) {
            self.forget_owner(id);
            self.mutexes[id].health = Health::Consistent;
            self.mutexes[id].cond_waiters = 0;
        }
    }

    #[inline]
    pub fn mutex_owner(&self, id: MutexId) -> Option<ThreadId> {
        self.mutexes[id].owner
    }

    /// Every held mutex, by address, with its owner and depth.
    pub fn held_mutexes(&self) -> impl Iterator<Item = (u64, ThreadId, u32)> + '_ {
        let held = |id| Some((self.mutexes.address(id), self.mutexes[id].owner?, self.mutexes[id].depth));
        self.mutexes.ids().filter_map(held)
    }

    /// The wait queue on which the current thread waits for the mutex.
    #[inline]
    pub fn lock_wait_queue(&self, id: MutexId) -> WaitQueue {
        let mutex = &self.mutexes[id];
        let answers_at_once = mutex.owner == Some(self.threads.current()) && mutex.kind.relocking != MutexType::Normal;
        if answers_at_once { WaitQueue::OPEN } else { mutex.wait_queue }
    }

    /// Locks if that needs no wait. Relocking an error-checking mutex is a deadlock for a blocking call, and busy for a
    /// try.
    #[inline(always)]
    pub fn try_lock(&mut self, id: MutexId, is_blocking: bool) -> Result<Acquired, SyncError> {
        let me = self.threads.current();
        let mutex = &mut self.mutexes[id];
        match (mutex.owner, mutex.kind.relocking) {
            (None, _) if mutex.health == Health::NotRecoverable => Err(SyncError::NotRecoverable),
            (None, _) => {
                mutex.owner = Some(me);
                mutex.depth = 1;
                mutex.taken_at = self.threads[me].op.site;
                self.threads[me].locks_held += 1;
                self.threads.set_open(mutex.wait_queue, false);
                Ok(if mutex.health == Health::OwnerDied { Acquired::OwnerDied } else { Acquired::Consistent })
            }
            (Some(owner), MutexType::Recursive) if owner == me => {
                mutex.depth = mutex.depth.checked_add(1).ok_or(SyncError::TooMany)?;
                Ok(Acquired::Consistent)
            }
            (Some(owner), MutexType::ErrorChecking) if owner == me && is_blocking => Err(SyncError::Deadlock),
            _ => Err(SyncError::Busy),
        }
    }

    #[inline(always)]
    pub fn unlock(&mut self, id: MutexId) -> Result<(), SyncError> {
        self.check_owner(id, Illegal::UnlockNotHeld)?;
        let mutex = &mut self.mutexes[id];
        if mutex.depth > 1 {
            mutex.depth -= 1;
            return Ok(());
        }
        if mutex.health == Health::OwnerDied {
            mutex.health = Health::NotRecoverable;
        }
        self.release(id);
        Ok(())
    }

    /// POSIX defines an error for every mutex but a normal one.
    #[inline]
    pub(super) fn check_owner(&self, id: MutexId, otherwise: Illegal) -> Result<(), SyncError> {
        let mutex = &self.mutexes[id];
        if mutex.owner == Some(self.threads.current()) {
            Ok(())
        } else if mutex.kind != MutexKind::default() {
            Err(SyncError::NotOwner)
        } else {
            self.tolerate(otherwise)
        }
    }

    #[inline(always)]
    fn release(&mut self, id: MutexId) {
        let mutex = &mut self.mutexes[id];
        if let Some(owner) = mutex.owner.take() {
            self.threads[owner].locks_held -= 1;
        }
        mutex.depth = 0;
        self.woke |= self.threads.set_open(mutex.wait_queue, true);
    }

    pub fn make_consistent(&mut self, id: MutexId) -> Result<(), SyncError> {
        let mutex = &mut self.mutexes[id];
        if mutex.health != Health::OwnerDied || mutex.owner.is_none() {
            return Err(SyncError::Invalid);
        }
        mutex.health = Health::Consistent;
        Ok(())
    }

    pub fn destroy_mutex(&mut self, id: MutexId) -> Result<(), SyncError> {
        let mutex = &mut self.mutexes[id];
        if mutex.owner.is_some() || mutex.cond_waiters > 0 {
            return Err(self.illegal(Illegal::DestroyInUse, SyncError::Busy));
        }
        mutex.health = Health::Consistent;
        Ok(())
    }

    pub(super) fn abandon_robust_mutexes(&mut self, owner: ThreadId) {
        for id in self.mutexes.ids() {
            if self.mutexes[id].owner == Some(owner) && self.mutexes[id].kind.robust {
                self.mutexes[id].health = Health::OwnerDied;
                self.release(id);
            }
        }
    }
}
