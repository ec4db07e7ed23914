//! One step: a thread announces, a strategy picks, and the pick is committed.

use super::clock::Clock;
use super::mutex::Mutex;
use super::once::Once;
use super::queue::Queue;
use super::rwlock::RwLock;
use super::semaphore::Semaphore;
use super::table::Table;
use super::{Board, Gate, Illegal, NEVER, Op, OpKind, Refusal, ThreadId};
use crate::format::event::{Event, flag};
use crate::format::settings::Settings;

/// What a step costs in virtual time: about as much as a contended lock does in real time.
const STEP_COST: u64 = 100;

/// Why a thread was picked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resumed {
    /// Its gate is open.
    Ready,
    TimedOut,
    /// By [`World::interrupt`]; the operation has to be announced again.
    Interrupted,
}

/// Why there can be no pick yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standstill {
    /// [`World::take_rung_alarm`] has something.
    Alarm,
    /// No thread can run before this time, which may be [`NEVER`].
    Until(u64),
}

#[derive(Clone, Debug)]
pub struct World {
    pub board: Board,
    pub(super) clock: Clock,
    pub(super) strict: bool,
    pub(super) mutexes: Table<Mutex>,
    pub(super) rwlocks: Table<RwLock>,
    pub(super) semaphores: Table<Semaphore>,
    pub(super) onces: Table<Once>,
    pub(super) queues: Table<Queue>,
    /// Whether the running step has enabled another thread.
    pub(super) woke: bool,
    /// The number of the latest step that changed nothing, and how many such came in a row.
    last_spin: u64,
    spins: u32,
}

impl World {
    /// A world whose main thread is running.
    pub fn new(settings: &Settings) -> World {
        World {
            board: Board::new(),
            clock: Clock::new(settings.slack),
            strict: settings.strict,
            mutexes: Table::with_room(),
            rwlocks: Table::default(),
            semaphores: Table::default(),
            onces: Table::default(),
            queues: Table::default(),
            woke: false,
            last_spin: 0,
            spins: 0,
        }
    }

    /// The current thread will do `op` once `gate` is open, or give up at `deadline`.
    #[inline(always)]
    pub fn announce(&mut self, op: Op, gate: Gate, deadline: u64) {
        let me = self.board.current();
        let thread = &mut self.board[me];
        (thread.op, thread.home) = (op, gate);
        if deadline == NEVER && (gate == Gate::OPEN || self.board.is_open(gate)) {
            self.board.set_aside();
        } else {
            self.begin_wait(gate, deadline);
        }
    }

    #[inline(never)]
    fn begin_wait(&mut self, gate: Gate, deadline: u64) {
        let me = self.board.current();
        self.board.seat(me, gate);
        if deadline != NEVER {
            self.start_timeout(me, deadline);
        }
    }

    /// Whether there is neither a cycle nor a standstill to look for.
    #[inline(always)]
    pub fn is_uneventful(&self) -> bool {
        self.board.is_aside() && self.clock.now < self.clock.next_change && self.clock.rung.is_empty()
    }

    /// Brings timers up to date, and says what has to happen before a strategy can pick.
    #[inline]
    pub fn standstill(&mut self) -> Option<Standstill> {
        if self.clock.now >= self.clock.next_change {
            self.update_timers();
        }
        if !self.clock.rung.is_empty() {
            return Some(Standstill::Alarm);
        }
        (self.board.runnable_count() == 0).then(|| Standstill::Until(self.next_deadline()))
    }

    /// Lets the candidate `id` take its step.
    #[inline(always)]
    pub fn commit(&mut self, id: ThreadId) -> Resumed {
        let thread = &self.board[id];
        let is_plain = thread.deadline == NEVER && !thread.interrupted && !self.board.log.is_on();
        let resumed = if is_plain { Resumed::Ready } else { self.end_wait(id) };
        self.board.hand_over(id);
        self.count_step(id);
        resumed
    }

    /// Commits the current thread's step, if it is leased and nothing else needs doing.
    #[inline(always)]
    pub fn commit_leased(&mut self) -> bool {
        let goes_on = self.is_uneventful() && !self.board.log.is_on() && !self.board.is_yielding();
        if goes_on {
            let me = self.board.current();
            self.board.hand_over(me);
            self.count_step(me);
        }
        goes_on
    }

    #[inline(always)]
    fn count_step(&mut self, id: ThreadId) {
        let thread = &mut self.board[id];
        thread.steps += u64::from(thread.op.kind != OpKind::Resume);
        thread.futile = false;
        self.board.steps += 1;
        self.clock.now = self.clock.now.max(self.clock.now.wrapping_add(STEP_COST));
        self.woke = false;
    }

    #[inline(never)]
    fn end_wait(&mut self, id: ThreadId) -> Resumed {
        if self.board.log.is_on() {
            self.log_step(id);
        }
        if self.board.is_early(id) {
            self.jump_to(self.board[id].deadline);
        }
        self.cancel_timeout(id);
        if core::mem::take(&mut self.board[id].interrupted) {
            Resumed::Interrupted
        } else if self.board.is_ready(id) {
            Resumed::Ready
        } else {
            Resumed::TimedOut
        }
    }

    fn log_step(&mut self, id: ThreadId) {
        let board = &mut self.board;
        let (thread, early) = (&board[id], board.is_early(id));
        let timed_out = !board.is_open(thread.home) && !thread.interrupted;
        let flags = [
            (flag::CHOSEN, board.candidate_count() > 1),
            (flag::PREEMPTS, id != board.current() && board.could_go_on()),
            (flag::DEVIATES, id != board.unpreempted()),
            (flag::TIMED, thread.deadline != NEVER),
            (flag::EARLY, early),
            (flag::TIMED_OUT, timed_out),
            (flag::INTERRUPTED, thread.interrupted),
        ];
        let flags = flags.iter().fold(0, |all, &(flag, set)| if set { all | flag } else { all });
        let event = Event::step(id, &thread.op, flags);
        board.log.push_step(event);
    }

    /// Logs what each unfinished thread was about to do when the run ended.
    pub fn log_pending(&mut self) {
        let board = &mut self.board;
        for id in board.ids() {
            let waiting = board[id].seat != Gate::NOWHERE || board.is_candidate(id);
            if waiting {
                let timed = if board[id].deadline == NEVER { 0 } else { flag::TIMED };
                let blocked = if board.is_candidate(id) { 0 } else { flag::BLOCKED };
                let event = Event::pending(id, &board[id].op, timed | blocked);
                board.log.push(event);
            }
        }
    }

    /// Lets a waiting thread run although its gate may be closed, for a signal or a cancellation.
    pub fn interrupt(&mut self, id: ThreadId) {
        self.board.seat_current();
        if self.board[id].seat != Gate::NOWHERE {
            self.board[id].interrupted = true;
            self.board.reseat(id, Gate::OPEN);
            self.note_wake(id);
        }
    }

    /// Records that the running step is what lets `id` go on.
    pub fn note_wake(&mut self, id: ThreadId) {
        self.woke = true;
        self.board.log.push(Event::wake(self.board.current(), id));
    }

    /// Whether the running step has enabled another thread, which may then run before the code that follows.
    #[inline]
    pub fn woke_another(&self) -> bool {
        self.woke
    }

    /// The running step changed nothing, so its thread should give way: a failed try, or a round of a spin.
    pub fn mark_futile(&mut self) {
        let me = self.board.current();
        self.board[me].futile = true;
        self.board.log.flag_step(flag::FUTILE);
        self.mark_spin();
    }

    /// The running step only waited, as a yield does, and time passes ever faster while that goes on.
    pub fn mark_spin(&mut self) {
        self.mark_waiting();
        self.spend_spinning(self.spins);
    }

    /// The running step only waited, and its caller accounts for the time.
    pub fn mark_waiting(&mut self) {
        let in_a_row = self.board.steps - self.last_spin <= 1;
        self.spins = if in_a_row { self.spins.saturating_add(1) } else { 1 };
        self.last_spin = self.board.steps;
    }

    /// How many steps in a row, of any thread, only waited.
    pub fn spins_in_a_row(&self) -> u32 {
        if self.board.steps - self.last_spin <= 1 { self.spins } else { 0 }
    }

    /// An illegal operation stops a strict run; otherwise it is refused as glibc refuses it.
    pub fn illegal(&self, what: Illegal, lenient: Refusal) -> Refusal {
        if self.strict { Refusal::Illegal(what) } else { lenient }
    }

    /// For an illegal operation that glibc carries out.
    pub fn tolerate(&self, what: Illegal) -> Result<(), Refusal> {
        if self.strict { Err(Refusal::Illegal(what)) } else { Ok(()) }
    }
}
