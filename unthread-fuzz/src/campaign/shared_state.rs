//! The state that the workers of a campaign share.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::Ending;
use unthread_engine::format::facts::Coverage;
use unthread_engine::format::report::Report;
use unthread_engine::model::CodeSite;
use unthread_engine::server::protocol::Batch;

use super::Failure;
use super::Options;
use super::outcomes::Outcomes;
use crate::launch::{RunnerKind, signals};
use crate::terminal::{counted, number};

/// A search with no time limit gives up when so many runs are discarded for each that completes.
const DISCARDS_PER_SCHEDULE: u64 = 10_000;

/// Why a search must begin again.
pub struct Restart {
    /// None if the user has no need to know.
    pub reason: Option<String>,
    /// The runner to drop to, if the one in use cannot be trusted with this program.
    pub runner: Option<RunnerKind>,
}

#[derive(Default)]
pub struct Counts {
    pub schedules: u64,
    pub discarded: u64,
    pub outcomes: Outcomes,
    /// How many runs each runner made, indexed by [`RunnerKind`].
    runs: [u64; 4],
}

pub struct SharedState {
    pub counts: Counts,
    pub flags: u32,
    pub threads: u32,
    pub coverage: Coverage,
    /// The accesses that an exhaustive search has found to need scheduling points.
    pub shared_sites: BTreeSet<CodeSite>,
    pub runner: RunnerKind,
    /// Where a run first needed a fork.
    pub fork_reason: Option<Report>,

    schedule_limit: Option<u64>,
    time_limit: Option<Duration>,
    started: Instant,
    /// Schedules that workers have reserved and not yet reported.
    pub reserved: u64,
    /// Something other than a limit has ended the search.
    pub halted: bool,
    /// Since when the search is paused to confirm and shrink a failure.
    pub paused_at: Option<Instant>,
    pub paused_time: Duration,

    pub restart: Option<Restart>,
    /// How often a worker was killed from outside, and replaced.
    pub replacements: u32,

    /// The ending and signature of each failure that has been handled.
    pub known: FxHashSet<(Ending, u64)>,
    /// The same of the other checks that failed in the runs that were reported.
    pub mentioned: FxHashSet<(Ending, u64)>,
    pub failures: Vec<Failure>,
    pub warnings: Vec<String>,
    pub note: String,
}

impl SharedState {
    pub fn new(options: &Options) -> SharedState {
        SharedState {
            counts: Counts::default(),
            flags: 0,
            threads: 0,
            coverage: Coverage::default(),
            shared_sites: BTreeSet::new(),
            runner: options.runner,
            fork_reason: None,
            schedule_limit: options.schedules,
            time_limit: options.time,
            started: Instant::now(),
            reserved: 0,
            halted: false,
            paused_at: None,
            paused_time: Duration::ZERO,
            restart: None,
            replacements: 0,
            known: FxHashSet::default(),
            mentioned: FxHashSet::default(),
            failures: Vec::new(),
            warnings: Vec::new(),
            note: String::new(),
        }
    }

    /// Prepares a restart. The counts are dropped if the runner was at fault, or if an exhaustive search will repeat
    /// its runs.
    pub fn begin_again(&mut self, runner: Option<RunnerKind>, is_exhaustive: bool) {
        self.halted = false;
        if runner.is_some() || is_exhaustive {
            (self.counts, self.started, self.paused_time) = (Counts::default(), Instant::now(), Duration::ZERO);
        }
        match runner {
            Some(runner) => self.runner = runner,
            None => self.replacements += 1,
        }
    }

    pub fn has_run(&self) -> bool {
        self.counts.runs != [0; 4]
    }

    /// Whether the search must end. The time limit never prevents the first run.
    pub fn is_stopped(&self) -> bool {
        self.halted
            || signals::received().is_some()
            || self.schedules_left() == 0
            || (self.time_left().is_zero() && self.has_run())
            || self.discards_too_much()
    }

    fn schedules_left(&self) -> u64 {
        self.schedule_limit.unwrap_or(u64::MAX).saturating_sub(self.counts.schedules)
    }

    pub fn time_left(&self) -> Duration {
        self.time_limit.unwrap_or(Duration::MAX).saturating_sub(self.started.elapsed())
    }

    pub fn discards_too_much(&self) -> bool {
        let Counts { schedules, discarded, .. } = self.counts;
        self.time_limit.is_none()
            && self.schedule_limit.is_some_and(|limit| discarded > limit)
            && discarded / DISCARDS_PER_SCHEDULE > schedules
    }

    /// Sets aside one worker's share of the schedules that are left, unless the others hold them all.
    pub fn reserve(&mut self, workers: u32) -> Option<u64> {
        let share = self.schedules_left().saturating_sub(self.reserved).div_ceil(workers.into());
        self.reserved += share;
        (share > 0).then_some(share)
    }

    pub fn count(&mut self, batch: &Batch, runner: RunnerKind) {
        self.counts.schedules += batch.schedules;
        self.counts.discarded += batch.discarded;
        self.fork_reason = self.fork_reason.take().or_else(|| batch.fork_reason.clone());
        let forked = if runner == RunnerKind::Snapshot { batch.forked.min(batch.runs) } else { 0 };
        self.counts.runs[RunnerKind::Fork as usize] += forked;
        self.counts.runs[runner as usize] += batch.runs - forked;
        self.flags |= batch.flags;
        self.threads = self.threads.max(batch.threads);
        self.coverage.include(batch.coverage);
        self.shared_sites.extend(&batch.shared_sites);
        self.halted |= self.flags & fact::UNCONTROLLED_CHILD != 0;
    }

    /// Counts the run in which a worker died, and gives that run's number.
    pub fn count_lost(&mut self, runner: RunnerKind) -> u64 {
        self.count(&Batch { schedules: 1, runs: 1, ..Batch::default() }, runner);
        self.counts.schedules
    }

    /// The runner that made the most runs.
    pub fn main_runner(&self) -> RunnerKind {
        let runners = [RunnerKind::Snapshot, RunnerKind::Fork, RunnerKind::Exec];
        runners.into_iter().max_by_key(|&runner| self.counts.runs[runner as usize]).unwrap_or(self.runner)
    }

    pub fn searching_time(&self) -> Duration {
        self.started.elapsed().saturating_sub(self.paused_time)
    }

    pub fn progress_line(&self) -> String {
        let schedules = counted(self.counts.schedules, "schedule");
        if self.paused_at.is_some() {
            return format!("a failure after {schedules}: confirming and shrinking it");
        }
        let rate = number((self.counts.schedules as f64 / self.searching_time().as_secs_f64()) as u64);
        let mut parts = vec![format!("{}s", self.started.elapsed().as_secs()), format!("{schedules} ({rate}/s)")];
        parts.extend((!self.failures.is_empty()).then(|| counted(self.failures.len() as u64, "failure")));
        parts.extend((!self.note.is_empty()).then(|| self.note.clone()));
        parts.join(", ")
    }
}
