//! The bound on how long runnable threads are held back.
//!
//! The clock can move in three ways while a thread that could run does not: it jumps for an early timeout, another
//! thread spends time on a busy wait, or the strategy starves the thread. All three draw on one token bucket, which
//! holds the slack and refills at a tenth of the clock's rate. When the bucket is empty, no timer fires early, busy
//! waits take next to no time, and the clock stands still until the starved threads have run.
//!
//! Starvation is measured in *rounds*. A round lasts until each thread that could run at its start has taken a step.
//! Its first part is free, since even a fair scheduler makes threads take turns.

use alloc::vec::Vec;

use super::event::Event;
use super::{Model, NEVER, ThreadId};

/// The bucket gains a nanosecond in this many.
pub(super) const REFILL_PERIOD: u64 = 10;
/// What busy waits and starvation may draw however small the slack is, so that the clock of a short run moves evenly.
const LEAST_CAPACITY: u64 = 1_000_000;

/// The free part of a round: a fixed time, and more for each thread.
const FREE_TIME: u64 = 500_000;
const FREE_TIME_PER_THREAD: u64 = 20_000;
/// While all threads only spin and a timer is pending, the free time doubles after this many rounds, so that the
/// clock soon reaches a distant deadline.
const ROUNDS_PER_DOUBLING: u32 = 16;
/// How often an overdue round is checked: after a fixed time, and more for each starved thread.
const CHECK_INTERVAL: u64 = 10_000;
const CHECK_INTERVAL_PER_THREAD: u64 = 1_000;

/// A thread is in a busy wait for this many of its own steps after it has spun.
const BUSY_WAIT_STEPS: u64 = 8;
/// Once the bucket is empty, a busy wait takes this many times less time.
const BUSY_WAIT_DISCOUNT: u64 = 64;
/// With more runnable threads than this, they are not looked at one by one for each spin.
const FEW_THREADS: u32 = 16;
/// Smaller delays are added up before they are logged.
const LEAST_LOGGED: u64 = 20_000;

#[derive(Clone, Debug, Default)]
pub(super) struct DelayBound {
    /// The capacity of the bucket, or `None` if delays are not bounded.
    slack: Option<u64>,
    /// When the bucket will be full again.
    full_at: u64,
    /// The clock shows no later time than this until the next check.
    pub ceiling: u64,
    pub next_check: u64,
    round: Round,
    /// For each thread that has spun, the count of its own steps up to which it is in a busy wait.
    busy_waits: Vec<u64>,
    unlogged: u64,
}

#[derive(Clone, Debug, Default)]
struct Round {
    /// The threads that have yet to take a step, each with its count of steps.
    waiting: Vec<(ThreadId, u64)>,
    /// The time up to which the round is free, or has been charged for.
    charged_until: u64,
    first_step: u64,
    /// How many rounds in a row have had nothing but spins.
    idle_rounds: u32,
}

impl DelayBound {
    pub fn new(slack: Option<u64>) -> DelayBound {
        DelayBound { slack, ceiling: NEVER, next_check: NEVER, ..DelayBound::default() }
    }

    /// What a bucket that is full again at `full_at` lacks now.
    pub fn debt(full_at: u64, now: u64) -> u64 {
        full_at.saturating_sub(now).div_ceil(REFILL_PERIOD)
    }

    /// When that bucket is full again, after a delay that begins at `start`.
    pub fn charged(full_at: u64, start: u64, delay: u64) -> u64 {
        full_at.max(start).saturating_add(delay.saturating_mul(REFILL_PERIOD))
    }

    /// How far the clock may jump for an early timeout.
    pub fn room_for_jump(&self, now: u64) -> u64 {
        self.slack.map_or(NEVER, |slack| slack.saturating_sub(DelayBound::debt(self.full_at, now)))
    }

    /// How much longer a busy wait or starvation may hold a thread back.
    fn room(&self, now: u64) -> u64 {
        self.slack.map_or(NEVER, |slack| slack.max(LEAST_CAPACITY).saturating_sub(DelayBound::debt(self.full_at, now)))
    }

    /// Takes a delay that begins at `start` out of the bucket. The round is not charged for the same time again.
    pub fn charge(&mut self, start: u64, delay: u64) {
        self.full_at = DelayBound::charged(self.full_at, start, delay);
        self.round.charged_until = self.round.charged_until.saturating_add(delay);
    }

    /// Ends the round, since no thread can run.
    pub fn end_round(&mut self) {
        self.round.waiting.clear();
        self.ceiling = NEVER;
    }

    /// Takes back the extra free time of threads that only spin, since some thread has work again.
    pub fn end_idle_rounds(&mut self, now: u64) {
        if core::mem::take(&mut self.round.idle_rounds) >= ROUNDS_PER_DOUBLING {
            self.round.charged_until = self.round.charged_until.min(now);
            self.next_check = self.next_check.min(now);
        }
    }
}

impl Model {
    /// Merges the bucket with the one that the run's processes share. Both are given as the time when they are full again.
    pub fn share_slack(&mut self, full_at: u64) -> u64 {
        if full_at > self.clock.bound.full_at {
            self.clock.bound.full_at = full_at;
            self.note_charge();
        }
        self.clock.bound.full_at
    }

    /// Called for each new thread. While a process has one thread, there are no rounds.
    #[inline]
    pub(super) fn begin_rounds(&mut self) {
        let clock = &mut self.clock;
        if clock.bound.next_check == NEVER && clock.bound.slack.is_some() {
            clock.bound.next_check = clock.elapsed.saturating_add(FREE_TIME);
            clock.bound.round.charged_until = clock.bound.next_check;
            clock.next_change = clock.next_change.min(clock.bound.next_check);
        }
    }

    /// Charges for starvation, begins the next round if this one is over, and sets the clock's ceiling.
    #[cold]
    pub(super) fn check_round(&mut self) {
        let now = self.now();
        self.clock.elapsed = now;
        let is_idle = u64::from(self.spins_in_a_row()) >= self.threads.steps - self.clock.bound.round.first_step
            && self.next_deadline() != NEVER;
        // A thread whose lock keeps being taken again is starved too, even if the lock is held just now.
        let contended = self.threads.take_last_contended();
        let Model { clock, threads, .. } = self;
        let bound = &mut clock.bound;
        if !is_idle {
            bound.end_idle_rounds(now);
        }
        bound.round.waiting.retain(|&(id, steps)| {
            threads[id].steps == steps && (threads.is_runnable(id) || threads.waits_untimed_at(id, contended))
        });
        let overdue = now.checked_sub(bound.round.charged_until);
        let starved = bound.round.waiting.iter().map(|&(id, _)| id).min();
        match (starved, overdue) {
            (Some(_), Some(overdue)) => bound.charge(bound.round.charged_until, overdue),
            (None, Some(_)) => {
                let round = &mut bound.round;
                let runnable = threads.candidates().filter(|&id| threads.is_runnable(id));
                let others = runnable.chain(threads.untimed_waiters(contended)).filter(|&id| id != threads.current());
                round.waiting.extend(others.map(|id| (id, threads[id].steps)));
                round.idle_rounds = round.idle_rounds.saturating_add(is_idle.into());
                let free = FREE_TIME + FREE_TIME_PER_THREAD * round.waiting.len() as u64;
                let doublings = (round.idle_rounds / ROUNDS_PER_DOUBLING).min(u64::BITS - 1);
                (round.charged_until, round.first_step) =
                    (now.saturating_add(free.saturating_mul(1 << doublings)), threads.steps);
            }
            (_, None) => {}
        }
        let Round { ref waiting, charged_until, .. } = bound.round;
        let interval = (charged_until - now).clamp(CHECK_INTERVAL, FREE_TIME);
        let next_check = now.saturating_add(interval + CHECK_INTERVAL_PER_THREAD * waiting.len() as u64);
        bound.next_check = if threads.alive() > 1 { next_check } else { NEVER };
        bound.ceiling = if waiting.is_empty() { NEVER } else { charged_until.saturating_add(bound.room(now)) };
        if let (Some(id), Some(overdue)) = (starved, overdue) {
            self.log_delay(id, overdue);
        }
    }

    /// What `nanoseconds` of the running thread's work add to the clock: less, if it only waits for others that have
    /// work and have been held back enough.
    #[inline]
    pub(super) fn bounded_cost(&mut self, nanoseconds: u64) -> u64 {
        if self.is_in_busy_wait(self.threads.current()) { self.cost_of_busy_wait(nanoseconds) } else { nanoseconds }
    }

    #[inline]
    fn is_in_busy_wait(&self, id: ThreadId) -> bool {
        self.clock.bound.busy_waits.get(id.index()).is_some_and(|&until| self.threads[id].steps < until)
    }

    /// The running step is a round of a busy wait. What a thread does while it is alone does not count, since that may
    /// depend on the program's surroundings.
    pub(super) fn note_spin(&mut self) {
        let (me, busy_waits) = (self.threads.current(), &mut self.clock.bound.busy_waits);
        if self.threads.alive() > 1 {
            busy_waits.resize(busy_waits.len().max(me.index() + 1), 0);
            busy_waits[me.index()] = self.threads[me].steps + BUSY_WAIT_STEPS;
        }
    }

    /// A thread that could run, and is not in a busy wait.
    fn thread_with_work(&self) -> Option<ThreadId> {
        let threads = &self.threads;
        match threads.runnable_count() {
            ..=FEW_THREADS => threads.candidates().find(|&id| threads.is_runnable(id) && !self.is_in_busy_wait(id)),
            count => (self.spins_in_a_row() < count).then(|| threads.candidate(0)),
        }
    }

    #[inline(never)]
    fn cost_of_busy_wait(&mut self, nanoseconds: u64) -> u64 {
        let Some(held) = self.clock.bound.slack.and_then(|_| self.thread_with_work()) else { return nanoseconds };
        let now = self.now();
        let delay = nanoseconds.min(self.clock.bound.room(now));
        self.clock.bound.charge(now, delay);
        self.note_charge();
        self.log_delay(held, delay);
        delay + (nanoseconds - delay) / BUSY_WAIT_DISCOUNT
    }

    fn log_delay(&mut self, held: ThreadId, delay: u64) {
        let unlogged = &mut self.clock.bound.unlogged;
        *unlogged = unlogged.saturating_add(delay);
        if *unlogged >= LEAST_LOGGED {
            self.threads.log.push(Event::delay(held, core::mem::take(unlogged), false));
        }
    }
}
