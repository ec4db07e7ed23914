//! A thread as the model sees it, and the rules for joining and detaching.

use alloc::vec::Vec;
use core::fmt;

use super::event::Event;
use super::{Illegal, Model, NEVER, Op, OpKind, SyncError, Threads, WaitQueue};

/// A thread's rank in this run's order of creation. It differs between schedules; [`Thread::name`] does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct ThreadId(pub u32);

impl ThreadId {
    pub const MAIN: ThreadId = ThreadId(0);

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A thread's place in the tree of creation: `main`, `2` for its second child, `2.1` for that one's first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct ThreadPath(pub Vec<u32>);

impl ThreadPath {
    /// The [`Thread::name`] of the thread with this path.
    pub fn name(&self) -> u64 {
        self.0.iter().fold(0, |parent, &ordinal| child_name(parent, ordinal))
    }
}

impl fmt::Display for ThreadPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, rest)) = self.0.split_first() else {
            return out.write_str("main");
        };
        write!(out, "{first}")?;
        rest.iter().try_for_each(|ordinal| write!(out, ".{ordinal}"))
    }
}

const fn child_name(parent: u64, ordinal: u32) -> u64 {
    crate::mix(parent, ordinal as u64)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Joinability {
    Joinable,
    Detached,
    BeingJoined,
    Joined,
}

/// The alignment makes the size a power of two, so that indexing is a shift.
#[derive(Clone, Debug)]
#[repr(align(64))]
pub struct Thread {
    /// The pending operation, or the latest while the thread runs.
    pub op: Op,
    /// Steps taken, without those of kind `Resume`, which come and go with the schedule.
    pub steps: u64,
    /// When the pending operation times out, or [`NEVER`].
    pub deadline: u64,
    /// A hash of the thread's path, the same in every schedule.
    pub name: u64,
    /// The start routine's address.
    pub routine: u64,
    pub parent: ThreadId,
    /// The rank among its parent's children, from 1.
    pub ordinal: u32,
    pub children: u32,
    /// Whether its latest step changed nothing: a failed try, or one more round of a spin.
    pub no_progress: bool,
    /// Whether the pending wait could time out as soon as it began.
    pub eligible_at_once: bool,
    pub finished: bool,
    /// Whether cancellation can end any wait, so that no cycle through this thread is final.
    pub cancellable_anywhere: bool,
    pub joinability: Joinability,
    /// Whether the next step is spent on a signal or a cancellation, and not on `op`.
    pub(super) interrupted: bool,
    pub(super) priority: u64,
    /// The wait queue that the pending operation waits at.
    pub(super) waits_on: WaitQueue,
    /// The wait queue that holds the thread: `waits_on`, unless a timer or an interruption lets it go on anyway.
    pub(super) queued_on: WaitQueue,
    pub(super) position: u32,
    /// The limit on the sum of the clock's jumps while the pending wait lasts.
    pub(super) jump_limit: u64,
    /// Opens when the thread has finished; made for the first thread that has to wait for that.
    pub(super) end: WaitQueue,
    pub locks_held: u32,
}

impl Thread {
    pub(super) fn new(parent: ThreadId, ordinal: u32, name: u64, routine: u64) -> Thread {
        Thread {
            op: Op::new(OpKind::Start, 0, routine),
            steps: 0,
            deadline: NEVER,
            name,
            routine,
            parent,
            ordinal,
            children: 0,
            no_progress: false,
            eligible_at_once: false,
            finished: false,
            cancellable_anywhere: false,
            joinability: Joinability::Joinable,
            interrupted: false,
            priority: 0,
            waits_on: WaitQueue::OPEN,
            queued_on: WaitQueue::NOWHERE,
            position: 0,
            jump_limit: 0,
            end: WaitQueue::CLOSED,
            locks_held: 0,
        }
    }

    #[inline]
    pub fn priority(&self) -> u64 {
        self.priority
    }
}

impl Threads {
    pub fn path(&self, mut id: ThreadId) -> ThreadPath {
        let mut ordinals = Vec::new();
        while id != ThreadId::MAIN {
            ordinals.push(self[id].ordinal);
            id = self[id].parent;
        }
        ordinals.reverse();
        ThreadPath(ordinals)
    }
}

impl Model {
    /// Adds a child of the current thread, ready to start.
    pub fn spawn(&mut self, routine: u64, detached: bool) -> ThreadId {
        let parent = self.threads.current();
        self.threads[parent].children += 1;
        let ordinal = self.threads[parent].children;
        let mut thread = Thread::new(parent, ordinal, child_name(self.threads[parent].name, ordinal), routine);
        if detached {
            thread.joinability = Joinability::Detached;
        }
        let child = self.threads.add(thread);
        self.threads.log.push(Event::spawn(parent, child, routine));
        self.begin_rounds();
        child
    }

    /// Ends the current thread.
    pub fn finish(&mut self) {
        let me = self.threads.current();
        self.threads.retire(me);
        if self.threads[me].end != WaitQueue::CLOSED {
            self.threads.set_open(self.threads[me].end, true);
        }
        if self.threads[me].locks_held > 0 {
            self.abandon_robust_mutexes(me);
        }
    }

    /// Claims the right to join `target`, and gives the wait queue to wait at.
    pub fn begin_join(&mut self, target: ThreadId) -> Result<WaitQueue, SyncError> {
        self.check_joinable(target)?;
        let me = self.threads.current();
        let joins_me = self.threads[me].joinability == Joinability::BeingJoined
            && self.threads[target].op.kind == OpKind::Join
            && self.threads[target].op.object == u64::from(me.0);
        if joins_me && !self.strict {
            return Err(SyncError::Deadlock);
        }
        self.threads[target].joinability = Joinability::BeingJoined;
        if self.threads[target].finished {
            return Ok(WaitQueue::OPEN);
        }
        if self.threads[target].end == WaitQueue::CLOSED {
            self.threads[target].end = self.threads.new_wait_queue(false);
        }
        Ok(self.threads[target].end)
    }

    /// Completes the join if `target` has finished, and otherwise gives up the claim.
    pub fn end_join(&mut self, target: ThreadId, completed: bool) {
        self.threads[target].joinability = if completed { Joinability::Joined } else { Joinability::Joinable };
        self.threads.joined += u32::from(completed);
    }

    fn check_joinable(&self, target: ThreadId) -> Result<(), SyncError> {
        match self.threads[target].joinability {
            Joinability::Detached => Err(self.illegal(Illegal::JoinDetached, SyncError::Invalid)),
            _ if target == self.threads.current() => Err(SyncError::Deadlock),
            Joinability::Joinable => Ok(()),
            Joinability::BeingJoined => Err(self.illegal(Illegal::JoinTwice, SyncError::Invalid)),
            Joinability::Joined => Err(self.illegal(Illegal::JoinTwice, SyncError::NoSuchThread)),
        }
    }

    pub fn detach(&mut self, target: ThreadId) -> Result<(), SyncError> {
        match self.threads[target].joinability {
            Joinability::Joinable => self.threads[target].joinability = Joinability::Detached,
            // As in glibc, the joiner keeps its claim.
            Joinability::BeingJoined => {}
            Joinability::Detached => return Err(self.illegal(Illegal::DetachTwice, SyncError::Invalid)),
            Joinability::Joined => return Err(self.illegal(Illegal::DetachJoined, SyncError::NoSuchThread)),
        }
        Ok(())
    }

    /// Removes every thread but the current one, as `fork` does. What they hold stays held.
    pub fn drop_other_threads(&mut self) {
        let me = self.threads.current();
        for id in self.threads.ids().filter(|&id| id != me) {
            if !self.threads[id].finished {
                self.cancel_timeout(id);
                self.threads.retire(id);
            }
        }
        self.forget_waiters();
    }
}
