//! The threads and which of them can run: all that a strategy sees.
//!
//! The first few threads are bits in a mask at each gate, which is all that most tests need. For the
//! crowd beyond them a gate has a heap by priority, and the open gates with a crowd are in a heap by
//! their best. While the current thread is enabled it has no seat, so a step without a switch moves nothing.

use alloc::vec::Vec;
use core::ops::{Index, IndexMut};

use super::heap::{Entry, Heap};
use super::{OpKind, Thread, ThreadId};
use crate::format::event::Log;

/// A condition that threads wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gate(u32);

impl Gate {
    /// For an operation that cannot block.
    pub const OPEN: Gate = Gate(0);
    /// For a wait that only a timeout or an interruption ends.
    pub const CLOSED: Gate = Gate(1);
    /// Holds the threads whose timers may fire early.
    pub(super) const EARLY: Gate = Gate(2);
    /// The seat of the current thread, and of finished ones.
    pub(super) const NOWHERE: Gate = Gate(u32::MAX);
}

const UNLISTED: u32 = u32::MAX;

/// A set of the first few threads.
type Few = u16;
const FEW: usize = Few::BITS as usize;

#[inline(always)]
fn members(mut set: Few) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let lowest = core::num::NonZero::new(set)?.trailing_zeros();
        set &= set - 1;
        Some(lowest as usize)
    })
}

/// Steps in a row after which even a run without preemption moves on, so that polling loops end.
const QUANTUM: u64 = 10_000;

#[derive(Clone, Debug)]
struct GateState {
    few: Few,
    crowd: Heap,
    /// How many are seated here in all.
    seated: u32,
    open: bool,
    /// How many threads that wait here are seated at [`Gate::EARLY`].
    displaced: u32,
    /// The place in `Board::listed`.
    position: u32,
}

#[derive(Clone, Debug)]
pub struct Board {
    threads: Vec<Thread>,
    gates: Vec<GateState>,
    spare_gates: Vec<Gate>,
    /// Those of the first few that are seated at open gates, and the priority of each of them.
    few: Few,
    priorities: [u64; FEW],
    /// The open gates that have a crowd.
    listed: Heap,
    /// Threads seated at open gates.
    seated: u32,
    /// Threads at [`Gate::EARLY`] whose own gate is closed.
    early: u32,
    alive: u32,
    current: ThreadId,
    /// Whether the current thread has announced an enabled operation and has no seat.
    aside: bool,
    slice_start: u64,
    /// Steps taken by all threads.
    pub steps: u64,
    pub lease: Lease,
    pub log: Log,
    /// Whether some gate has closed (`[0]`) or opened (`[1]`) since a strategy last cleared this.
    pub toggled: [bool; 2],
    pub probes: Probes,
}

/// When the strategy would pick the current thread if that could go on, and so need not be asked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lease {
    /// Whenever there is no other candidate.
    pub while_alone: bool,
    /// Also before this step.
    pub until: u64,
}

/// What only the library can see of the program.
#[derive(Clone, Copy, Debug)]
pub struct Probes {
    /// Changes whenever the program prints to its standard output.
    pub output: fn() -> u64,
    /// A hash of the stack and the registers that the current thread has announced its operation with.
    pub locals: fn() -> u64,
    /// Whether what is at an address would be there in every schedule, as on no heap.
    pub is_fixed: fn(u64) -> bool,
}

impl Index<ThreadId> for Board {
    type Output = Thread;

    #[inline]
    fn index(&self, id: ThreadId) -> &Thread {
        &self.threads[id.index()]
    }
}

impl IndexMut<ThreadId> for Board {
    #[inline]
    fn index_mut(&mut self, id: ThreadId) -> &mut Thread {
        &mut self.threads[id.index()]
    }
}

/// What strategies ask. A candidate is a thread that may take the next step.
impl Board {
    /// The thread that took the last step, and has now announced its next or finished.
    #[inline]
    pub fn current(&self) -> ThreadId {
        self.current
    }

    /// Every thread so far, finished ones too.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = ThreadId> + ExactSizeIterator + use<> {
        (0..self.threads.len() as u32).map(ThreadId)
    }

    #[inline]
    pub fn alive(&self) -> u32 {
        self.alive
    }

    #[inline]
    pub fn candidate_count(&self) -> u32 {
        self.seated + u32::from(self.aside)
    }

    /// The candidates that need no early timer.
    #[inline]
    pub fn runnable_count(&self) -> u32 {
        self.candidate_count() - self.early
    }

    #[inline]
    pub fn is_candidate(&self, id: ThreadId) -> bool {
        match self[id].seat {
            Gate::NOWHERE => self.aside && id == self.current,
            seat => self.is_open(seat),
        }
    }

    /// Whether picking this candidate makes the clock jump to its deadline.
    #[inline]
    pub fn is_early(&self, id: ThreadId) -> bool {
        self[id].seat == Gate::EARLY && !self.is_open(self[id].home)
    }

    #[inline]
    pub fn is_runnable(&self, id: ThreadId) -> bool {
        self.is_candidate(id) && !self.is_early(id)
    }

    /// Whether the thread's pending operation could complete now.
    #[inline]
    pub fn is_ready(&self, id: ThreadId) -> bool {
        self.is_open(self[id].home)
    }

    /// Whether a timer or an interruption makes the thread a candidate, whatever its gate does.
    #[inline]
    pub fn is_loose(&self, id: ThreadId) -> bool {
        self[id].seat != Gate::NOWHERE && self[id].seat != self[id].home
    }

    /// Whether the thread has announced an operation and has a seat.
    #[inline]
    pub fn is_waiting(&self, id: ThreadId) -> bool {
        self[id].seat != Gate::NOWHERE
    }

    #[inline]
    pub fn is_interrupted(&self, id: ThreadId) -> bool {
        self[id].interrupted
    }

    #[inline]
    pub fn holds_locks(&self, id: ThreadId) -> bool {
        self[id].locks_held > 0
    }

    /// The candidates, in an order that depends on the run so far and on priorities, never on addresses.
    #[inline]
    pub fn candidates(&self) -> impl Iterator<Item = ThreadId> + '_ {
        let crowd = self.listed.entries().iter().flat_map(|gate| self.crowd_at(gate.id)).map(|entry| entry.id);
        let seated = members(self.few).map(|index| index as u32).chain(crowd);
        self.aside.then_some(self.current).into_iter().chain(seated.map(ThreadId))
    }

    /// `candidates().nth(rank)`, in time that grows with the open gates and not with their threads.
    #[inline]
    pub fn candidate(&self, rank: u32) -> ThreadId {
        let Some(mut rank) = (rank as usize).checked_sub(usize::from(self.aside)) else {
            return self.current;
        };
        for index in members(self.few) {
            let Some(next) = rank.checked_sub(1) else { return ThreadId(index as u32) };
            rank = next;
        }
        for gate in self.listed.entries() {
            let seated = self.crowd_at(gate.id);
            match seated.get(rank) {
                Some(entry) => return ThreadId(entry.id),
                None => rank -= seated.len(),
            }
        }
        self.current
    }

    /// The candidate of highest priority; the current thread wins a tie.
    #[inline(always)]
    pub fn top(&self) -> ThreadId {
        let mut best = (self.current, self[self.current].priority);
        let mut is_vacant = !self.aside;
        for index in members(self.few) {
            let wins = core::mem::take(&mut is_vacant) | (self.priorities[index] > best.1);
            best = core::hint::select_unpredictable(wins, (ThreadId(index as u32), self.priorities[index]), best);
        }
        match self.listed.entries().first() {
            Some(gate) if is_vacant || gate.key > best.1 => ThreadId(self.crowd_at(gate.id)[0].id),
            _ => best.0,
        }
    }

    #[inline(always)]
    pub fn set_priority(&mut self, id: ThreadId, priority: u64) {
        self[id].priority = priority;
        match self.priorities.get_mut(id.index()) {
            Some(copy) => *copy = priority,
            None => self.reorder(id),
        }
    }

    /// Whether the current thread gives way of its own accord, so that a switch is no preemption.
    #[inline]
    pub fn is_yielding(&self) -> bool {
        let thread = &self[self.current];
        thread.futile || matches!(thread.op.kind, OpKind::Yield | OpKind::Sleep)
    }

    /// Steps that the current thread has taken in a row.
    #[inline]
    pub fn slice(&self) -> u64 {
        self.steps - self.slice_start
    }

    /// Whether the current thread neither waits nor gives way.
    #[inline]
    pub fn could_go_on(&self) -> bool {
        self.is_runnable(self.current) && !self.is_yielding()
    }

    /// Whether the [`Lease`] covers this pick, provided that the current thread could go on.
    #[inline(always)]
    pub fn is_leased(&self) -> bool {
        self.lease.while_alone && (self.steps < self.lease.until || self.candidate_count() == 1)
    }

    /// Whether picking another thread than the current one would cut its time slice short.
    #[inline]
    pub fn would_preempt(&self) -> bool {
        self.could_go_on() && self.slice() < QUANTUM
    }

    /// The pick of a run without preemption: the current thread, or else the next runnable one in turn.
    #[inline]
    pub fn unpreempted(&self) -> ThreadId {
        if self.would_preempt() {
            return self.current;
        }
        let turn = |id: &ThreadId| id.0.wrapping_sub(self.current.0).wrapping_sub(1);
        // Among many, the next is near.
        let (count, threads) = (self.runnable_count() as usize, self.threads.len());
        if count * count > threads {
            let mut in_turn = (self.current.index() + 1..threads).chain(0..threads).map(|index| ThreadId(index as u32));
            return in_turn.find(|&id| self.is_runnable(id)).unwrap_or(self.current);
        }
        self.candidates().filter(|&id| !self.is_early(id)).min_by_key(turn).unwrap_or(self.current)
    }

    #[inline]
    fn crowd_at(&self, gate: u32) -> &[Entry] {
        self.gates[gate as usize].crowd.entries()
    }
}

/// Gates, for objects and for whatever else threads wait for.
impl Board {
    pub fn new_gate(&mut self, open: bool) -> Gate {
        if let Some(gate) = self.spare_gates.pop() {
            self.gates[gate.0 as usize].open = open;
            return gate;
        }
        self.gates.push(GateState {
            few: 0,
            crowd: Heap::default(),
            seated: 0,
            open,
            displaced: 0,
            position: UNLISTED,
        });
        Gate(self.gates.len() as u32 - 1)
    }

    /// Takes back a gate that no thread waits at.
    pub fn free_gate(&mut self, gate: Gate) {
        self.spare_gates.push(gate);
    }

    #[inline]
    pub fn is_open(&self, gate: Gate) -> bool {
        self.gates[gate.0 as usize].open
    }

    pub fn is_awaited(&self, gate: Gate) -> bool {
        self.gates[gate.0 as usize].seated + self.gates[gate.0 as usize].displaced > 0
    }

    /// Opens or closes a gate, and says whether any thread waits at it.
    #[inline(always)]
    pub fn set_open(&mut self, gate: Gate, open: bool) -> bool {
        let state = &mut self.gates[gate.0 as usize];
        let changed = core::mem::replace(&mut state.open, open) != open;
        self.toggled[usize::from(open)] |= changed;
        if state.seated == 0 && state.displaced == 0 {
            return false;
        }
        if changed {
            self.few ^= state.few;
            self.seated = if open { self.seated + state.seated } else { self.seated - state.seated };
            if state.displaced != 0 || !state.crowd.entries().is_empty() {
                self.follow_gate(gate);
            }
        }
        true
    }

    /// What a gate that has opened or closed means for early timers and for its crowd.
    #[inline(never)]
    fn follow_gate(&mut self, gate: Gate) {
        let GateState { open, displaced, .. } = self.gates[gate.0 as usize];
        self.early = if open { self.early - displaced } else { self.early + displaced };
        self.relist(gate);
    }

    /// Brings a gate's place among the open ones up to date.
    #[inline(never)]
    fn relist(&mut self, gate: Gate) {
        let state = &mut self.gates[gate.0 as usize];
        let best = state.crowd.entries().first().filter(|_| state.open);
        let entry = best.map(|best| Entry { key: best.key, id: gate.0 });
        let position = state.position;
        if entry.is_none() {
            state.position = UNLISTED;
        }
        let gates = &mut self.gates;
        let moved = |id: u32, at| gates[id as usize].position = at;
        match (entry, position) {
            (None, UNLISTED) => {}
            (None, _) => self.listed.remove(position, moved),
            (Some(entry), UNLISTED) => self.listed.push(entry, moved),
            (Some(entry), _) => self.listed.replace(position, entry, moved),
        }
    }

    #[inline(never)]
    fn reorder(&mut self, id: ThreadId) {
        let Thread { seat, position, priority, .. } = self[id];
        if seat == Gate::NOWHERE {
            return;
        }
        let threads = &mut self.threads;
        let moved = |id: u32, at| threads[id as usize].position = at;
        self.gates[seat.0 as usize].crowd.replace(position, Entry { key: priority, id: id.0 }, moved);
        self.relist(seat);
    }
}

/// Moving threads about, for the rest of the model.
impl Board {
    pub(super) fn new() -> Board {
        let mut board = Board {
            threads: Vec::with_capacity(8),
            gates: Vec::with_capacity(8),
            spare_gates: Vec::new(),
            few: 0,
            priorities: [0; FEW],
            listed: Heap::default(),
            seated: 0,
            early: 0,
            alive: 1,
            current: ThreadId::MAIN,
            aside: false,
            slice_start: 0,
            steps: 0,
            lease: Lease::default(),
            log: Log::default(),
            toggled: [false; 2],
            probes: Probes { output: || 0, locals: || 0, is_fixed: |_| false },
        };
        board.threads.push(Thread::new(ThreadId::MAIN, 0, 0, 0));
        for open in [true, false, true] {
            board.new_gate(open);
        }
        board
    }

    pub(super) fn add(&mut self, thread: Thread) -> ThreadId {
        let id = ThreadId(self.threads.len() as u32);
        self.threads.push(thread);
        self.alive += 1;
        self.seat(id, Gate::OPEN);
        id
    }

    pub(super) fn retire(&mut self, id: ThreadId) {
        self.unseat(id);
        self[id].finished = true;
        self.alive -= 1;
    }

    /// Marks the current thread, which has announced an enabled operation, as a candidate.
    #[inline]
    pub(super) fn set_aside(&mut self) {
        self.aside = true;
    }

    /// Moves a waiting thread to `gate`, from wherever it is.
    pub(super) fn reseat(&mut self, id: ThreadId, gate: Gate) {
        self.unseat(id);
        self.seat(id, gate);
    }

    #[inline(always)]
    pub(super) fn seat(&mut self, id: ThreadId, gate: Gate) {
        self[id].seat = gate;
        let state = &mut self.gates[gate.0 as usize];
        state.seated += 1;
        self.seated += u32::from(state.open);
        if id.index() < FEW {
            state.few |= 1 << id.0;
            self.few |= Few::from(state.open) << id.0;
        } else {
            self.join_crowd(id, gate);
        }
        if gate == Gate::EARLY {
            self.count_displaced(id, 1);
        }
    }

    #[inline(always)]
    fn unseat(&mut self, id: ThreadId) {
        let seat = core::mem::replace(&mut self[id].seat, Gate::NOWHERE);
        let Some(state) = self.gates.get_mut(seat.0 as usize) else {
            self.aside &= id != self.current;
            return;
        };
        state.seated -= 1;
        self.seated -= u32::from(state.open);
        if id.index() < FEW {
            state.few &= !(1 << id.0);
            self.few &= !(1 << id.0);
        } else {
            self.leave_crowd(id, seat);
        }
        if seat == Gate::EARLY {
            self.count_displaced(id, -1);
        }
    }

    #[inline(never)]
    fn join_crowd(&mut self, id: ThreadId, gate: Gate) {
        let (entry, threads) = (Entry { key: self[id].priority, id: id.0 }, &mut self.threads);
        self.gates[gate.0 as usize].crowd.push(entry, |id, at| threads[id as usize].position = at);
        if self.is_open(gate) && self[id].position == 0 {
            self.relist(gate);
        }
    }

    #[inline(never)]
    fn leave_crowd(&mut self, id: ThreadId, gate: Gate) {
        let (position, threads) = (self[id].position, &mut self.threads);
        self.gates[gate.0 as usize].crowd.remove(position, |id, at| threads[id as usize].position = at);
        if self.is_open(gate) && position == 0 {
            self.relist(gate);
        }
    }

    #[inline(never)]
    fn count_displaced(&mut self, id: ThreadId, change: i32) {
        let home = self[id].home;
        let state = &mut self.gates[home.0 as usize];
        state.displaced = state.displaced.wrapping_add_signed(change);
        self.early = self.early.wrapping_add_signed(if state.open { 0 } else { change });
    }

    /// Whether the current thread has announced an operation that needs no wait.
    #[inline(always)]
    pub(super) fn is_aside(&self) -> bool {
        self.aside
    }

    /// Gives the current thread its seat, so that gates may change before the pick.
    #[inline(always)]
    pub fn seat_current(&mut self) {
        if core::mem::take(&mut self.aside) {
            self.seat(self.current, self[self.current].home);
        }
    }

    /// Makes the candidate `id` the running thread.
    #[inline(always)]
    pub(super) fn hand_over(&mut self, id: ThreadId) {
        if id == self.current && core::mem::take(&mut self.aside) {
            return;
        }
        self.unseat(id);
        if id != self.current {
            self.seat_current();
            self.current = id;
            self.slice_start = self.steps;
        }
    }
}
