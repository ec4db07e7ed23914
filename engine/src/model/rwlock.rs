//! Read-write locks that prefer readers, as glibc's do by default, or writers.

use alloc::vec::Vec;

use super::{Gate, Illegal, Refusal, RwLockId, ThreadId, World};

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
    read_gate: Gate,
    write_gate: Gate,
    /// One entry for each time it is held, whether for reading or writing.
    pub(super) holds: Vec<Hold>,
    pub(super) written: bool,
    /// Waiting writers that keep new readers out.
    pub(super) arrived: Vec<ThreadId>,
}

impl World {
    /// The lock at `address`. `looks_held` is what its memory says: a program may zero it in place of initialising it.
    pub fn rwlock(&mut self, address: u64, looks_held: bool) -> RwLockId {
        let id = self.rwlocks.find_or_add(address, || RwLock {
            read_gate: self.board.new_gate(true),
            write_gate: self.board.new_gate(true),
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

    /// Where the current thread has to wait; as in glibc, the writer is told that it would wait for itself.
    pub fn rwlock_gate(&self, id: RwLockId, access: Access) -> Result<Gate, Refusal> {
        let lock = &self.rwlocks[id];
        if lock.written && lock.holds[0].thread == self.board.current() {
            return Err(Refusal::Deadlock);
        }
        Ok(if access == Access::Read { lock.read_gate } else { lock.write_gate })
    }

    /// Starts or ends the current thread's wait as a preferred writer.
    pub fn set_writer_waiting(&mut self, id: RwLockId, waiting: bool) {
        let me = self.board.current();
        let arrived = &mut self.rwlocks[id].arrived;
        if waiting {
            arrived.push(me);
        } else {
            arrived.retain(|&writer| writer != me);
        }
        self.update_rwlock_gates(id);
    }

    pub fn try_rwlock(&mut self, id: RwLockId, access: Access) -> Result<(), Refusal> {
        let me = self.board.current();
        let lock = &mut self.rwlocks[id];
        if !self.board.is_open(if access == Access::Read { lock.read_gate } else { lock.write_gate }) {
            return Err(Refusal::Busy);
        }
        lock.holds.push(Hold { thread: me, taken_at: self.board[me].op.site });
        lock.written = access == Access::Write;
        self.board[me].locks_held += 1;
        self.update_rwlock_gates(id);
        Ok(())
    }

    pub fn unlock_rwlock(&mut self, id: RwLockId) -> Result<(), Refusal> {
        let me = self.board.current();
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

    pub fn destroy_rwlock(&self, id: RwLockId) -> Result<(), Refusal> {
        if self.rwlock_is_held(id) { self.tolerate(Illegal::DestroyInUse) } else { Ok(()) }
    }

    fn drop_hold(&mut self, id: RwLockId, position: usize) {
        let hold = self.rwlocks[id].holds.swap_remove(position);
        self.rwlocks[id].written = false;
        self.board[hold.thread].locks_held -= 1;
        self.update_rwlock_gates(id);
    }

    fn update_rwlock_gates(&mut self, id: RwLockId) {
        let lock = &self.rwlocks[id];
        let gates =
            [(lock.read_gate, !lock.written && lock.arrived.is_empty()), (lock.write_gate, lock.holds.is_empty())];
        for (gate, open) in gates {
            let opens = open && !self.board.is_open(gate);
            self.woke |= self.board.set_open(gate, open) && opens;
        }
    }
}
