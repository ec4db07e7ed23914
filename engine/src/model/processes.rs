//! The processes of a run: which can go on, and the clock that they share.
//!
//! Each process has a [`Model`](super::Model) of its own threads. This table is plain data in which zeros are valid, so
//! that it can lie in memory that all of them map.
//!
//! Only a process itself can ask the kernel whether its wait is over. So a blocked process counts as a candidate once a
//! step has *notified* it. If it is picked and finds that it still has to wait, that is no step.

use core::ops::{Index, IndexMut};

use super::delay::DelayBound;
use super::{NEVER, ThreadPath};

/// How many processes may be alive at once.
pub const MOST_PROCESSES: usize = 1024;
/// How many levels of a path are kept for messages.
const PATH_DEPTH: usize = 7;
/// A process may be held back for this long without drawing on the slack, since even a fair scheduler makes it wait.
pub const TIME_SLICE: u64 = 500_000;

/// A place in the table. It passes to another process once this one has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot(pub u16);

impl Slot {
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// Who can end a wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum WaitScope {
    /// Only this process. Time may be skipped, and the wait can deadlock.
    #[default]
    Inside,
    /// Only processes of the run. The same holds.
    Run,
    /// The run usually does, but others could. Time may be skipped, but the wait is never a deadlock.
    Open,
    /// Like `Open`, for a signal that a person or a service manager is expected to send.
    Attended,
    /// Processes outside the run. The wait takes real time.
    Outside,
}

/// Kinds of change: what a step may cause, and what a wait may be ended by.
pub mod change {
    /// A descriptor has more to read.
    pub const INPUT: u8 = 1;
    /// A descriptor has more room.
    pub const ROOM: u8 = 1 << 1;
    /// Anything else that a call does.
    pub const OTHER: u8 = 1 << 2;
    pub const BY_CALL: u8 = INPUT | ROOM | OTHER;
    /// Some process has ended.
    pub const END: u8 = 1 << 3;
    /// Any step, since the code that follows one may write to shared memory.
    pub const STEP: u8 = 1 << 4;
}

/// What a process in which no thread can run waits for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wait {
    pub deadline: u64,
    pub scope: WaitScope,
    /// Bits of [`change`].
    pub changes: u8,
    /// Whether some thread waits for a child, which says little about the cause of a deadlock.
    pub is_for_child: bool,
    /// The process id of the holder of a lock that some thread waits for, or zero.
    pub lock_holder: i32,
    /// Whether that is a lock of `fcntl` that belongs to the process, for which Linux detects cycles.
    pub is_record_lock: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum State {
    #[default]
    Vacant,
    Ready,
    /// Ready, but only to go on once no other process can.
    Deferring,
    Blocked,
    /// In `vfork`, until its child executes a program or ends.
    Suspended,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Process {
    pub state: State,
    /// By a signal. It keeps its state for when it is continued.
    pub is_stopped: bool,
    /// Whether the step that it has announced gives way to the others.
    pub yields: bool,
    /// When it was last seen to spin without changing anything: one more than the table's `progress`, and its next deadline.
    spinning: (u64, u64),
    /// Whether no other process can tell when that step is taken, so that there is nothing to choose.
    pub is_local: bool,
    /// Whether some of its threads wait for each other's locks.
    pub has_lock_cycle: bool,
    is_notified: bool,
    pub wait: Wait,
    pub pid: i32,
    /// Its rank in the order of creation, and that of its parent.
    pub id: u32,
    pub parent: u32,
    /// The [`ThreadPath::name`] of its place in the tree of creation.
    pub name: u64,
    /// A hash of the program that it runs, and which of the simultaneous instances of that program it belongs to.
    program: u64,
    instance: u64,
    path: [u32; PATH_DEPTH],
    children: u32,
    /// When it became a candidate, and when it last got a reason to be one. Only the second is the same in a replay,
    /// which leaves out the picks that came to nothing.
    candidate_since: u64,
    ready_since: u64,
}

impl Process {
    pub fn path(&self) -> ThreadPath {
        ThreadPath(self.path.iter().copied().take_while(|&ordinal| ordinal != 0).collect())
    }
}

#[derive(Debug)]
#[repr(C)]
pub struct Processes {
    /// Virtual time, in nanoseconds since the run began.
    pub now: u64,
    /// The token bucket of the bound on delays, which the threads of all processes draw on too: when it is full again.
    pub full_at: u64,
    /// Its capacity, or [`NEVER`].
    pub slack: u64,
    /// How many steps have done more than give way.
    pub progress: u64,
    born: u32,
    count: usize,
    /// The slots in use, oldest process first.
    living: [Slot; MOST_PROCESSES],
    all: [Process; MOST_PROCESSES],
}

impl Index<Slot> for Processes {
    type Output = Process;

    #[inline]
    fn index(&self, slot: Slot) -> &Process {
        &self.all[slot.index()]
    }
}

impl IndexMut<Slot> for Processes {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut Process {
        &mut self.all[slot.index()]
    }
}

impl Default for Processes {
    fn default() -> Processes {
        let (living, all) = ([Slot(0); MOST_PROCESSES], [Process::default(); MOST_PROCESSES]);
        Processes { now: 0, full_at: 0, slack: 0, progress: 0, born: 0, count: 0, living, all }
    }
}

impl Processes {
    #[inline]
    pub fn living(&self) -> &[Slot] {
        &self.living[..self.count]
    }

    pub fn find(&self, wanted: impl Fn(&Process) -> bool) -> Option<Slot> {
        self.living().iter().copied().find(|&slot| wanted(&self[slot]))
    }

    pub fn parent_of(&self, child: Slot) -> Option<Slot> {
        self.find(|process| process.id == self[child].parent).filter(|&parent| parent != child)
    }

    /// Adds a process that is ready to start. None if the table is full.
    ///
    /// Slots are used in rotation, since the ids of a process's threads come from its slot.
    pub fn add(&mut self, parent: Option<Slot>) -> Option<Slot> {
        let mut in_turn = (0..MOST_PROCESSES).map(|offset| (self.born as usize + offset) % MOST_PROCESSES);
        let slot = Slot(in_turn.find(|&index| self.all[index].state == State::Vacant)? as u16);
        let mut process = Process { id: self.born, ..Process::default() };
        if let Some(parent) = parent {
            let parent = &mut self[parent];
            parent.children += 1;
            (process.parent, process.path) = (parent.id, parent.path);
            (process.program, process.instance) = (parent.program, parent.instance);
            process.name = crate::mix(parent.name, parent.children.into());
            process.path.iter_mut().filter(|ordinal| **ordinal == 0).take(1).for_each(|last| *last = parent.children);
        }
        (self[slot], self.living[self.count]) = (process, slot);
        self.born += 1;
        self.count += 1;
        self.make_ready(slot);
        Some(slot)
    }

    /// The process begins to run `program`. Gives the lowest number that no other living instance of the program has.
    pub fn execute(&mut self, slot: Slot, program: u64) -> u64 {
        let others = || self.living().iter().filter(|&&other| other != slot).map(|&other| &self[other]);
        let mut instance = 0;
        while others().any(|other| (other.program, other.instance) == (program, instance)) {
            instance += 1;
        }
        (self[slot].program, self[slot].instance) = (program, instance);
        instance
    }

    /// Counts a child that has ended before there was this table, and gives its id.
    pub fn add_past_child(&mut self, parent: Slot) -> u32 {
        self[parent].children += 1;
        self.born += 1;
        self.born - 1
    }

    /// Takes out a process that has ended, or is no longer under control.
    pub fn remove(&mut self, slot: Slot) {
        self.notify_parent(slot);
        self.release_parent(slot);
        self.notify_all(!0);
        if let Some(position) = self.living().iter().position(|&other| other == slot) {
            self.living.copy_within(position + 1..self.count, position);
            self.count -= 1;
        }
        self[slot].state = State::Vacant;
    }

    /// `child` has ended, stopped or continued. An orphan may have been adopted by any process.
    pub fn notify_parent(&mut self, child: Slot) {
        match self.parent_of(child) {
            Some(parent) => self.notify(parent),
            None => self.notify_if(|process| process.wait.is_for_child),
        }
    }

    /// Ends the `vfork` that made `child`, if that is still under way.
    pub fn release_parent(&mut self, child: Slot) {
        let is_youngest = |parent: &Process| crate::mix(parent.name, parent.children.into()) == self[child].name;
        let parent = self.parent_of(child).filter(|&it| self[it].state == State::Suspended && is_youngest(&self[it]));
        parent.into_iter().for_each(|parent| self.make_ready(parent));
    }

    pub fn make_ready(&mut self, slot: Slot) {
        let now = self.now;
        let process = &mut self[slot];
        (process.state, process.candidate_since, process.ready_since) = (State::Ready, now, now);
    }

    pub fn block(&mut self, slot: Slot, wait: Wait) {
        self[slot] = Process { state: State::Blocked, wait, is_notified: false, ..self[slot] };
    }

    /// Makes a blocked process a candidate, so that it looks at its waits again.
    pub fn notify(&mut self, slot: Slot) {
        let now = self.now;
        let process = &mut self[slot];
        if process.state == State::Blocked {
            process.ready_since = now;
            if !core::mem::replace(&mut process.is_notified, true) {
                process.candidate_since = now;
            }
        }
    }

    pub fn notify_if(&mut self, wanted: impl Fn(&Process) -> bool) {
        for position in 0..self.count {
            if wanted(&self[self.living[position]]) {
                self.notify(self.living[position]);
            }
        }
    }

    /// Notifies those that any of these [`change`]s concerns.
    pub fn notify_all(&mut self, changes: u8) {
        self.notify_if(|process| process.wait.changes & changes != 0);
    }

    #[inline]
    pub fn is_candidate(&self, slot: Slot) -> bool {
        let process = &self[slot];
        !process.is_stopped
            && match process.state {
                State::Ready => true,
                State::Blocked => process.is_notified || process.wait.deadline <= self.now,
                State::Deferring | State::Suspended | State::Vacant => false,
            }
    }

    /// The blocked processes that are not stopped.
    pub fn blocked(&self) -> impl Iterator<Item = (Slot, &Wait)> {
        let is_blocked = |slot: &&Slot| self[**slot].state == State::Blocked && !self[**slot].is_stopped;
        self.living().iter().filter(is_blocked).map(|&slot| (slot, &self[slot].wait))
    }

    /// The earliest deadline of a blocked process.
    pub fn next_deadline(&self) -> u64 {
        self.blocked().map(|(_, wait)| wait.deadline).min().unwrap_or(NEVER)
    }

    /// Whether a process other than `running` can go on before that one ends or signals it.
    pub fn may_another_move(&self, running: Slot) -> bool {
        self.living().iter().any(|&slot| {
            let Process { state, is_stopped, wait, .. } = self[slot];
            let may_wake = state == State::Blocked && (wait.deadline != NEVER || wait.changes & !change::END != 0);
            slot != running && !is_stopped && (may_wake || state == State::Deferring || self.is_candidate(slot))
        })
    }

    /// Whether a process other than `running` has announced a step that does more than give way.
    pub fn has_another_work(&self, running: Slot) -> bool {
        let has_work = |process: &Process| process.state == State::Ready && !process.yields && !process.is_stopped;
        self.living().iter().any(|&slot| slot != running && has_work(&self[slot]))
    }

    /// Notes that a process only spins until `deadline`. If all others do or are blocked, gives the earliest deadline.
    ///
    /// It ignores which are notified, as that differs in a replay. Those have had a turn each time that it gave way.
    pub fn note_spinning(&mut self, spinner: Slot, deadline: u64) -> Option<u64> {
        self[spinner].spinning = (self.progress + 1, deadline);
        self.living().iter().try_fold(NEVER, |earliest, &slot| match self[slot] {
            Process { is_stopped: true, .. } | Process { state: State::Suspended, .. } => Some(earliest),
            Process { state: State::Blocked, wait, .. } => {
                (wait.scope < WaitScope::Outside).then(|| earliest.min(wait.deadline))
            }
            Process { spinning: (since, deadline), .. } => (since > self.progress).then(|| earliest.min(deadline)),
        })
    }

    /// For how much longer candidates may be held back.
    fn room(&self) -> u64 {
        if self.slack == NEVER { NEVER } else { self.slack.saturating_sub(DelayBound::debt(self.full_at, self.now)) }
    }

    /// Since when a process has waited for its turn, given when it was notified.
    fn waits_since(&self, slot: Slot, notified_at: u64) -> u64 {
        match self[slot] {
            Process { state: State::Blocked, is_notified: false, wait, .. } => wait.deadline,
            Process { state: State::Blocked, wait, .. } => wait.deadline.min(notified_at),
            _ => notified_at,
        }
    }

    /// The process that has waited longest for its turn, and since when.
    pub fn most_delayed(&self) -> Option<(u64, Slot)> {
        let waits =
            |&slot: &Slot| self.is_candidate(slot) || self[slot].state == State::Deferring && !self[slot].is_stopped;
        let since = |slot: Slot| (self.waits_since(slot, self[slot].candidate_since), slot);
        self.living().iter().copied().filter(waits).map(since).min_by_key(|&(since, _)| since)
    }

    /// A process that has been held back for as long as the slack allows.
    pub fn overdue(&self) -> Option<Slot> {
        let (since, slot) = self.most_delayed()?;
        let room =
            if self[slot].state == State::Deferring { self.slack.min(1 << 30) } else { self.room().min(1 << 30) };
        (self.now.saturating_sub(since) > TIME_SLICE + room).then_some(slot)
    }

    /// The latest deadline to which the clock may jump although there are candidates.
    pub fn jump_horizon(&self) -> u64 {
        self.most_delayed().map_or(0, |(since, _)| since.saturating_add(self.room()).min(NEVER - 1))
    }

    /// The process takes a step that may make these [`change`]s. Gives for how long it was held back, beyond what is free.
    pub fn step(&mut self, slot: Slot, changes: u8) -> u64 {
        let since = self.waits_since(slot, self[slot].ready_since);
        let is_held = self[slot].state != State::Deferring;
        let delay = if is_held { self.now.saturating_sub(since).saturating_sub(TIME_SLICE) } else { 0 };
        if delay > 0 {
            self.full_at = DelayBound::charged(self.full_at, since, delay);
        }
        self.make_ready(slot);
        self.notify_all(changes | change::STEP);
        delay
    }

    /// Whether the chain of lock holders that begins at `holder` leads to `waiter`, through waits that are `counted`.
    pub fn waits_for(&self, holder: i32, waiter: i32, counted: impl Fn(&Wait) -> bool) -> bool {
        let next = |&pid: &i32| {
            let (_, wait) = self.blocked().find(|&(slot, wait)| self[slot].pid == pid && counted(wait))?;
            Some(wait.lock_holder)
        };
        core::iter::successors(Some(holder), next).take(self.count + 1).any(|pid| pid == waiter)
    }

    /// Whether blocked threads wait for each other's locks, within a process or across several.
    pub fn has_lock_cycle(&self) -> bool {
        self.blocked().any(|(slot, wait)| {
            self[slot].has_lock_cycle || self.waits_for(wait.lock_holder, self[slot].pid, |wait| wait.deadline == NEVER)
        })
    }
}
