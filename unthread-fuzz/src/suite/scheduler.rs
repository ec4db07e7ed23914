//! Decides which tests run when.
//!
//! Every test first gets one run. Then the tests that have choices get slices of the remaining time, until the budget
//! is spent or none shows new schedules. A test that takes far longer than planned stops counting against `-j`, so
//! that a hang cannot starve the others.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::progress::Progress;
use super::search::{Slice, Stage, TestSearch};
use super::{Options, Test};
use crate::launch::signals;

const TICK: Duration = Duration::from_millis(20);
/// A shorter slice would be mostly the start of its worker.
const SHORTEST_SLICE: Duration = Duration::from_millis(40);
/// A slice is so many times as long as a fresh run of its test, if its share allows, since its worker must start too.
const SLICE_PER_START: u32 = 20;
/// A test is overdue once it is late by this part of the budget.
const OVERDUE_PART: u32 = 10;
/// At most so many overdue tests, or as many as `-j` if that is more, are left out of the count.
const MOST_OVERDUE: u32 = 4;

/// Orders the waiting tests: by stage, then by priority, then by index.
type Rank = (u8, u64, usize);

struct Running<'a> {
    test: &'a Test,
    workers: u32,
    started: Instant,
    /// `None` for a run whose timeout must not be blamed on an overloaded machine.
    overdue_after: Option<Duration>,
}

struct Scheduler<'s, 'a> {
    options: &'a Options<'a>,
    budget: Duration,
    started: Instant,
    /// Whether any test has started. However short the budget, one does.
    has_begun: bool,
    waiting: BTreeMap<Rank, &'s mut TestSearch<'a>>,
    running: BTreeMap<usize, Running<'a>>,
}

pub fn run<'a>(searches: Vec<&mut TestSearch<'a>>, options: &'a Options<'a>, budget: Duration) -> Result<()> {
    let mut progress = Progress::new(&searches, budget);
    let (waiting, running) = Default::default();
    let mut scheduler = Scheduler { options, budget, started: Instant::now(), has_begun: false, waiting, running };
    searches.into_iter().enumerate().for_each(|(index, search)| scheduler.enqueue(index, search));
    thread::scope(|scope| {
        let (sender, returned) = mpsc::channel();
        loop {
            while let Some((index, search, slice)) = scheduler.next() {
                let sender = sender.clone();
                let advance = move || {
                    let outcome = panic::catch_unwind(AssertUnwindSafe(|| search.advance(slice)));
                    _ = sender.send(outcome.map(|()| (index, search)));
                };
                thread::Builder::new().spawn_scoped(scope, advance).context("cannot start so many jobs; lower -j")?;
            }
            if scheduler.running.is_empty() {
                return Ok(());
            }
            if let Ok(outcome) = returned.recv_timeout(TICK) {
                let (index, search) = outcome.unwrap_or_else(|panic| panic::resume_unwind(panic));
                scheduler.running.remove(&index);
                progress.update(index, search);
                scheduler.enqueue(index, search);
            }
            progress.show(scheduler.running.values().map(|job| (job.test, job.started.elapsed())));
        }
    })
}

impl<'s, 'a> Scheduler<'s, 'a> {
    fn enqueue(&mut self, index: usize, search: &'s mut TestSearch<'a>) {
        let (stage, priority) = match search.stage {
            // A test that has failed before comes first, and one that holds up all others comes last.
            Stage::FirstRun if search.has_saved_schedules() => (0, 0),
            Stage::FirstRun => (0, 1 + u64::from(search.test.is_serial)),
            Stage::Search => (1, search.priority()),
            Stage::RepeatTimeout => (2, 0),
            Stage::Finished => return,
        };
        self.waiting.insert((stage, priority, index), search);
    }

    /// Takes the next test that may start now, and counts it as running.
    fn next(&mut self) -> Option<(usize, &'s mut TestSearch<'a>, Slice)> {
        let (budget, jobs) = (self.budget, self.options.jobs);
        let is_overdue = |job: &&Running<'_>| job.overdue_after.is_some_and(|after| job.started.elapsed() > after);
        let busy: u32 = self.running.values().map(|job| job.workers).sum();
        let overdue: u32 = self.running.values().filter(is_overdue).map(|job| job.workers).sum();
        let free = jobs.saturating_sub(busy - overdue.min(jobs.max(MOST_OVERDUE)));
        if free == 0 || signals::received().is_some() || self.running.values().any(|job| job.test.is_serial) {
            return None;
        }
        let left = budget.saturating_sub(self.started.elapsed());
        let rank = self.choose(left, busy < jobs, overdue > 0)?;
        let search = self.waiting.remove(&rank)?;
        self.has_begun = true;

        let sharing = (self.waiting.len() + self.running.len() + 1) as u32;
        let is_alone = search.test.is_serial || !search.test.locks.is_empty();
        let slice = match search.stage {
            Stage::Search => Slice {
                // Slices begin short, so that every test is searched early, and double to spare restarts.
                time: (left.saturating_mul(jobs) / sharing)
                    .min(search.spent().max(budget / 100).max(search.run_time * SLICE_PER_START))
                    .max(SHORTEST_SLICE)
                    .min(left),
                workers: if is_alone { 1 } else { (free / (self.waiting.len() as u32 + 1)).max(1) },
                least_total: budget / (5 * sharing).max(100),
            },
            _ => Slice { time: Duration::ZERO, workers: 1, least_total: Duration::ZERO },
        };
        let overdue_after = (search.stage != Stage::RepeatTimeout).then(|| slice.time + budget / OVERDUE_PART);
        let job = Running { test: search.test, workers: slice.workers, started: Instant::now(), overdue_after };
        self.running.insert(rank.2, job);
        Some((rank.2, search, slice))
    }

    /// The first waiting test that has time, and that clashes with none that is running.
    fn choose(&self, left: Duration, has_idle_core: bool, has_overdue: bool) -> Option<Rank> {
        let first_stage = if left.is_zero() && self.has_begun { 2 } else { 0 };
        for (&rank, search) in self.waiting.range((first_stage, 0, 0)..) {
            let can_start = match search.stage {
                Stage::Search => search.run_time < left,
                Stage::RepeatTimeout => has_idle_core,
                _ => true,
            };
            let is_locked = |lock| self.running.values().any(|job| job.test.locks.contains(lock));
            if !can_start || search.test.locks.iter().any(is_locked) {
                continue;
            }
            if !search.test.is_serial || self.running.is_empty() {
                return Some(rank);
            }
            // Start nothing until the machine is free for the serial test, unless that may take very long.
            if !has_overdue {
                return None;
            }
        }
        None
    }
}
