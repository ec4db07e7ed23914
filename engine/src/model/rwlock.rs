//! Read-write locks that prefer readers, as glibc's do by default, or writers.

use alloc::vec::Vec;

use super::{Illegal, Model, RwLockId, SyncError, ThreadId, WaitQueue};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Hold {
    pub thread: ThreadId,
    pub taken_at: u64,
}

#[derive(Clone, Debug)]
pub struct RwLock {
    read_queue: WaitQueue,
    write_queue: WaitQueue,
    /// One entry for each time it is held, whether for reading or writing.
    pub(super) holds: Vec<Hold>,
    pub(super) written: bool,
    /// Waiting writers that keep new readers out.
    pub(super) arrived: Vec<ThreadId>,
}

impl Model {
    /// The lock at `address`. `looks_held` is what its memory says: a program may zero it in place of initialising it.
    pub fn rwlock(&mut self, address: u64, looks_held: bool) -> RwLockId {
        let id = self.rwlocks.find_or_add(address, || RwLock {
            read_queue: self.threads.new_wait_queue(true),
            write_queue: self.threads.new_wait_queue(true),
            holds: Vec::new(),
            written: false,
            arrived: Vec::new(),
        });
        while !looks_held && self.rwlock_is_held(id) {
            self.drop_hold(id, 0);
        }
        id
    }

    pub fn rwlock_is_held(&self, id: RwLockId) -> bool {
        !self.rwlocks[id].holds.is_empty()
    }

    pub fn holds_rwlock(&self, id: RwLockId, thread: ThreadId) -> bool {
        self.rwlocks[id].holds.iter().rev().any(|hold| hold.thread == thread)
    }

    /// Every hold on a read-write lock, by its address.
    pub fn held_rwlocks(&self) -> impl Iterator<Item = (u64, ThreadId, Access)> + '_ {
        self.rwlocks.ids().flat_map(move |id| {
            let held = move |hold: &Hold| (self.rwlocks.address(id), hold.thread, self.rwlock_access(id));
            self.rwlocks[id].holds.iter().map(held)
        })
    }

    /// How the lock is held, if it is.
    pub fn rwlock_access(&self, id: RwLockId) -> Access {
        if self.rwlocks[id].written { Access::Write } else { Access::Read }
    }

    /// The wait queue for this access. As in glibc, a thread that holds the write lock gets a deadlock error.
    pub fn rwlock_wait_queue(&self, id: RwLockId, access: Access) -> Result<WaitQueue, SyncError> {
        let lock = &self.rwlocks[id];
        if lock.written && lock.holds[0].thread == self.threads.current() {
            return Err(SyncError::Deadlock);
        }
        Ok(if access == Access::Read { lock.read_queue } else { lock.write_queue })
    }

    /// Starts or ends the current thread's wait as a preferred writer.
    pub fn set_writer_waiting(&mut self, id: RwLockId, waiting: bool) {
        let me = self.threads.current();
        let arrived = &mut self.rwlocks[id].arrived;
        if waiting {
            arrived.push(me);
        } else {
            arrived.retain(|&writer| writer != me);
        }
        self.update_rwlock_queues(id);
    }

    pub fn try_rwlock(&mut self, id: RwLockId, access: Access) -> Result<(), SyncError> {
        let me = self.threads.current();
        let lock = &mut self.rwlocks[id];
        if !self.threads.is_open(if access == Access::Read { lock.read_queue } else { lock.write_queue }) {
            return Err(SyncError::Busy);
        }
        lock.holds.push(Hold { thread: me, taken_at: self.threads[me].op.site });
        lock.written = access == Access::Write;
        self.threads[me].locks_held += 1;
        self.update_rwlock_queues(id);
        Ok(())
    }

    pub fn unlock_rwlock(&mut self, id: RwLockId) -> Result<(), SyncError> {
        let me = self.threads.current();
        match self.rwlocks[id].holds.iter().rposition(|hold| hold.thread == me) {
            Some(position) => self.drop_hold(id, position),
            None => {
                self.tolerate(Illegal::UnlockNotHeld)?;
                if self.rwlock_is_held(id) {
                    self.drop_hold(id, 0);
                }
            }
        }
        Ok(())
    }

    pub fn destroy_rwlock(&self, id: RwLockId) -> Result<(), SyncError> {
        if self.rwlock_is_held(id) { self.tolerate(Illegal::DestroyInUse) } else { Ok(()) }
    }

    fn drop_hold(&mut self, id: RwLockId, position: usize) {
        let hold = self.rwlocks[id].holds.swap_remove(position);
        self.rwlocks[id].written = false;
        self.threads[hold.thread].locks_held -= 1;
        self.update_rwlock_queues(id);
    }

    fn update_rwlock_queues(&mut self, id: RwLockId) {
        let lock = &self.rwlocks[id];
        let wait_queues =
            [(lock.read_queue, !lock.written && lock.arrived.is_empty()), (lock.write_queue, lock.holds.is_empty())];
        for (wait_queue, open) in wait_queues {
            let opens = open && !self.threads.is_open(wait_queue);
            self.woke |= self.threads.set_open(wait_queue, open) && opens;
        }
    }
}
