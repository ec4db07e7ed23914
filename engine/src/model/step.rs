//! One step: a thread announces, a strategy picks, and the pick is committed.

use super::clock::Clock;
use super::event::{Event, flag};
use super::mutex::Mutex;
use super::once::Once;
use super::rwlock::RwLock;
use super::semaphore::Semaphore;
use super::settings::Settings;
use super::table::Table;
use super::waiter_list::WaiterList;
use super::{Illegal, NEVER, Op, OpKind, SyncError, ThreadId, Threads, WaitQueue};

/// What a step costs in virtual time: about as much as a contended lock does in real time.
const STEP_COST: u64 = 100;

/// Why a thread was picked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resumed {
    /// Its wait queue is open.
    Ready,
    TimedOut,
    /// By [`Model::interrupt`]; the operation has to be announced again.
    Interrupted,
}

/// Why there can be no pick yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idle {
    /// An alarm has expired; [`Model::take_rung_alarm`] returns it.
    Alarm,
    /// No thread can run before this time, which may be [`NEVER`].
    Until(u64),
}

#[derive(Clone, Debug)]
pub struct Model {
    pub threads: Threads,
    pub(super) clock: Clock,
    pub(super) strict: bool,
    pub(super) mutexes: Table<Mutex>,
    pub(super) rwlocks: Table<RwLock>,
    pub(super) semaphores: Table<Semaphore>,
    pub(super) onces: Table<Once>,
    pub(super) waiter_lists: Table<WaiterList>,
    /// Whether the running step has enabled another thread.
    pub(super) woke: bool,
    /// The number of the latest step that changed nothing, and how many such came in a row.
    last_spin: u64,
    spins: u32,
}

impl Model {
    /// A model whose main thread is running.
    pub fn new(settings: &Settings) -> Model {
        Model {
            threads: Threads::new(),
            clock: Clock::new(settings),
            strict: settings.strict,
            mutexes: Table::with_room(),
            rwlocks: Table::default(),
            semaphores: Table::default(),
            onces: Table::default(),
            waiter_lists: Table::default(),
            woke: false,
            last_spin: 0,
            spins: 0,
        }
    }

    /// The current thread will do `op` once `wait_queue` is open, or give up at `deadline`.
    #[inline(always)]
    pub fn announce(&mut self, op: Op, wait_queue: WaitQueue, deadline: u64) {
        let me = self.threads.current();
        let thread = &mut self.threads[me];
        (thread.op, thread.waits_on) = (op, wait_queue);
        if deadline == NEVER && (wait_queue == WaitQueue::OPEN || self.threads.is_open(wait_queue)) {
            self.threads.mark_current_enabled();
        } else {
            self.begin_wait(wait_queue, deadline);
        }
    }

    #[inline(never)]
    fn begin_wait(&mut self, wait_queue: WaitQueue, deadline: u64) {
        let me = self.threads.current();
        self.threads.enqueue(me, wait_queue);
        if deadline != NEVER {
            self.start_timeout(me, deadline);
        }
    }

    /// Whether the current thread is enabled and no timer is due, so that no deadlock or idle check is needed.
    #[inline(always)]
    pub fn is_uneventful(&self) -> bool {
        self.threads.is_current_enabled() && self.clock.elapsed < self.clock.next_change && self.clock.rung.is_empty()
    }

    /// Brings timers up to date, and says what has to happen before a strategy can pick.
    #[inline]
    pub fn idle(&mut self) -> Option<Idle> {
        if self.clock.elapsed >= self.clock.next_change {
            self.update_timers();
        }
        if !self.clock.rung.is_empty() {
            return Some(Idle::Alarm);
        }
        (self.threads.runnable_count() == 0).then(|| Idle::Until(self.next_deadline()))
    }

    /// Lets the candidate `id` take its step.
    #[inline(always)]
    pub fn commit(&mut self, id: ThreadId) -> Resumed {
        let thread = &self.threads[id];
        let is_plain = thread.deadline == NEVER && !thread.interrupted && !self.threads.log.is_on();
        let resumed = if is_plain { Resumed::Ready } else { self.end_wait(id) };
        self.threads.switch_to(id);
        self.count_step(id);
        resumed
    }

    /// Commits a step within the current thread's [`TimeSlice`](super::TimeSlice), unless the step needs the slow path.
    #[inline(always)]
    pub fn commit_in_time_slice(&mut self) -> bool {
        let goes_on = self.is_uneventful() && !self.threads.log.is_on() && !self.threads.is_yielding();
        if goes_on {
            let me = self.threads.current();
            self.threads.switch_to(me);
            self.count_step(me);
        }
        goes_on
    }

    #[inline(always)]
    fn count_step(&mut self, id: ThreadId) {
        let thread = &mut self.threads[id];
        thread.steps += u64::from(thread.op.kind != OpKind::Resume);
        thread.no_progress = false;
        self.threads.steps += 1;
        self.clock.elapsed = self.clock.elapsed.max(self.clock.elapsed.wrapping_add(STEP_COST));
        self.woke = false;
    }

    #[inline(never)]
    fn end_wait(&mut self, id: ThreadId) -> Resumed {
        if self.threads.log.is_on() {
            self.log_step(id);
        }
        if self.threads.is_early(id) {
            self.jump_to(self.threads[id].deadline);
        }
        self.cancel_timeout(id);
        if core::mem::take(&mut self.threads[id].interrupted) {
            Resumed::Interrupted
        } else if self.threads.is_ready(id) {
            Resumed::Ready
        } else {
            Resumed::TimedOut
        }
    }

    fn log_step(&mut self, id: ThreadId) {
        let threads = &mut self.threads;
        let (thread, early) = (&threads[id], threads.is_early(id));
        let timed_out = !threads.is_open(thread.waits_on) && !thread.interrupted;
        let flags = [
            (flag::CHOSEN, threads.candidate_count() > 1),
            (flag::PREEMPTS, id != threads.current() && threads.could_go_on()),
            (flag::DEVIATES, id != threads.unpreempted()),
            (flag::TIMED, thread.deadline != NEVER),
            (flag::EARLY, early),
            (flag::TIMED_OUT, timed_out),
            (flag::INTERRUPTED, thread.interrupted),
        ];
        let flags = flags.iter().fold(0, |all, &(flag, set)| if set { all | flag } else { all });
        let event = Event::step(id, &thread.op, flags);
        threads.log.push_step(event);
    }

    /// Logs what each unfinished thread was about to do when the run ended.
    pub fn log_pending(&mut self) {
        let threads = &mut self.threads;
        for id in threads.ids() {
            let waiting = threads[id].queued_on != WaitQueue::NOWHERE || threads.is_candidate(id);
            if waiting {
                let timed = if threads[id].deadline == NEVER { 0 } else { flag::TIMED };
                let blocked = if threads.is_candidate(id) { 0 } else { flag::BLOCKED };
                let event = Event::pending(id, &threads[id].op, timed | blocked);
                threads.log.push(event);
            }
        }
    }

    /// Lets a waiting thread run although its wait queue may be closed, for a signal or a cancellation.
    pub fn interrupt(&mut self, id: ThreadId) {
        self.threads.enqueue_current();
        if self.threads[id].queued_on != WaitQueue::NOWHERE {
            self.threads[id].interrupted = true;
            self.threads.move_to(id, WaitQueue::OPEN);
            self.note_wake(id);
        }
    }

    /// Records that the running step is what lets `id` go on.
    pub fn note_wake(&mut self, id: ThreadId) {
        self.woke = true;
        self.threads.log.push(Event::wake(self.threads.current(), id));
    }

    /// Whether the running step has enabled another thread, which may then run before the code that follows.
    #[inline]
    pub fn woke_another(&self) -> bool {
        self.woke
    }

    /// The running step changed nothing, so its thread should give way: a failed try, or a round of a spin.
    pub fn mark_no_progress(&mut self) {
        let me = self.threads.current();
        self.threads[me].no_progress = true;
        self.threads.log.flag_step(flag::NO_PROGRESS);
        self.mark_spin();
    }

    /// Marks the running step as part of a busy wait, and advances the clock.
    pub fn mark_spin(&mut self) {
        self.mark_waiting();
        self.spend_spinning(self.spins);
    }

    /// Marks the running step as part of a busy wait, without advancing the clock.
    pub fn mark_waiting(&mut self) {
        let in_a_row = self.threads.steps - self.last_spin <= 1;
        self.spins = if in_a_row { self.spins.saturating_add(1) } else { 1 };
        self.last_spin = self.threads.steps;
        self.note_spin();
    }

    /// How many steps in a row, of any thread, were part of a busy wait.
    pub fn spins_in_a_row(&self) -> u32 {
        if self.threads.steps - self.last_spin <= 1 { self.spins } else { 0 }
    }

    /// An illegal operation stops a strict run; otherwise it is refused as glibc refuses it.
    pub fn illegal(&self, what: Illegal, lenient: SyncError) -> SyncError {
        if self.strict { SyncError::Illegal(what) } else { lenient }
    }

    /// For an illegal operation that glibc carries out.
    pub fn tolerate(&self, what: Illegal) -> Result<(), SyncError> {
        if self.strict { Err(SyncError::Illegal(what)) } else { Ok(()) }
    }
}
