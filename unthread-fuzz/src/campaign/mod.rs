//! What all searches share: workers, limits, progress, and the way from a failing run to its report.

mod confirm;
mod failure;
mod outcomes;
mod progress;
mod shared_state;
mod worker_handle;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail};
use serde_json::{Map, Value, json};
use unthread_engine::format::channel::fact;
use unthread_engine::format::facts::Coverage;
use unthread_engine::format::report::Report;
use unthread_engine::model::SwitchLevel;
use unthread_engine::model::settings::ANY_SLACK;
use unthread_engine::server::protocol::Rules;

pub use self::failure::{Inconclusive, NONDETERMINISTIC};
use self::progress::Progress;
use self::shared_state::{Counts, Restart, SharedState};
pub use self::worker_handle::{Status, WorkerHandle};
use crate::launch::signals::{self, Interrupted};
use crate::launch::{Cancel, RunnerKind, Target, cleanup};
use crate::shard::Shard;
pub use crate::summary::Failure;
use crate::summary::{ALL_DROPPED, Summary};
use crate::symbols::Symbols;
use crate::terminal::{counted, number};

/// The longest that a thread sleeps without checking the time limit and Ctrl-C.
const TICK: Duration = Duration::from_millis(50);

pub const PATCHING_FORBIDDEN: &str =
    "the system does not let the program's code be changed, so threads switch only at calls";

/// The limits of a search, and where its results go.
#[derive(Clone, Debug)]
pub struct Options {
    pub schedules: Option<u64>,
    pub time: Option<Duration>,
    /// How many workers; one per core if `None`.
    pub jobs: Option<u32>,
    pub keep_going: bool,
    /// Whether to list each distinct pair of stdout and status.
    pub outcomes: bool,
    pub shrink: bool,
    pub runner: RunnerKind,
    /// The folder for schedules and reports.
    pub out: PathBuf,
    pub shard: Option<Shard>,
    pub json: bool,
    pub junit: Option<PathBuf>,
}

/// Which command the search serves.
#[derive(Clone, Debug)]
pub enum Mode {
    /// `unthread fuzz`. A failing seed is added to the file.
    Sampling {
        seeds: Option<PathBuf>,
    },
    /// `unthread-fuzz`, which saves no schedules.
    Classic {
        seeds: Option<PathBuf>,
    },
    Exhaustive {
        allows_deadlocks: bool,
    },
    /// One of many searches in this process, for `unthread test`. It prints nothing, and leaves the others' processes alone.
    Suite,
}

/// The part of a result that depends on the kind of search.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// Whether an exhaustive search left nothing out.
    pub complete: bool,
    pub states: Option<u64>,
    pub observed_states: Option<u64>,
    /// Shown after the counts.
    pub lines: Vec<String>,
    /// More fields for the JSON object.
    pub extra: Map<String, Value>,
}

pub struct Campaign {
    target: Target,
    options: Options,
    mode: Mode,
    /// Which build of the program a shard searches.
    build: Option<String>,
    workers: u32,
    state: Mutex<SharedState>,
    /// Notified whenever the shared state changes.
    changed: Condvar,
    /// Ends the runs that are under way, once their results can no longer matter.
    cancel: Cancel,
    progress: Progress,
}

impl Campaign {
    /// Starts the clock of the time limit.
    pub fn new(target: Target, options: &Options, mode: Mode) -> Result<Campaign> {
        let cores = thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        cleanup::prepare()?;
        signals::catch_interruptions();
        Ok(Campaign {
            build: options.shard.map(|_| target.build()).transpose()?,
            target,
            workers: options.jobs.unwrap_or(cores),
            state: Mutex::new(SharedState::new(options)),
            options: options.clone(),
            progress: Progress::new(matches!(mode, Mode::Suite)),
            mode,
            changed: Condvar::new(),
            cancel: Cancel::default(),
        })
    }

    /// Runs a search. It restarts if a worker is lost, or if a slower runner must take over.
    pub fn run(self, mut search: impl FnMut(&Campaign) -> Result<Verdict>) -> Result<Concluded> {
        let verdict = loop {
            let verdict = search(&self);
            if !matches!(self.mode, Mode::Suite) {
                cleanup::kill_descendants();
            }
            match (self.take_restart(), verdict) {
                (Some(restart), _) => self.begin_again(restart),
                (None, Err(error)) if error.is::<Interrupted>() => break Verdict::default(),
                (None, verdict) => break verdict?,
            }
        };
        self.conclude(verdict)
    }

    /// Does `work` on one thread for each worker, and shows the progress until all have returned.
    pub fn on_each_worker(&self, work: impl Fn(&mut WorkerHandle<'_>) -> Result<()> + Sync) -> Result<()> {
        let results: Result<Vec<_>> = thread::scope(|scope| {
            let (sender, results) = mpsc::channel();
            for index in 0..self.workers {
                let (sender, work) = (sender.clone(), &work);
                let handle = move || sender.send(WorkerHandle::new(self, index).run(work));
                let started = thread::Builder::new().spawn_scoped(scope, handle);
                started.inspect_err(|_| self.halt()).context("cannot start so many workers; lower -j")?;
            }
            drop(sender);
            let mut all = Vec::new();
            loop {
                match results.recv_timeout(TICK) {
                    Ok(result) => all.push(result),
                    Err(RecvTimeoutError::Timeout) => self.progress.show(self.state().progress_line()),
                    Err(RecvTimeoutError::Disconnected) => return Ok(all),
                }
            }
        });
        let mut errors: Vec<Error> = results?.into_iter().filter_map(Result::err).collect();
        errors.sort_by_key(|error| error.is::<Interrupted>());
        match errors.into_iter().next() {
            Some(error) if !error.is::<Interrupted>() || self.state().restart.is_some() => Err(error),
            _ => Ok(()),
        }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn shard(&self) -> Shard {
        self.options.shard.unwrap_or(Shard::WHOLE)
    }

    pub fn workers(&self) -> u32 {
        self.workers
    }

    /// Whether a limit, a failure or Ctrl-C has ended the search.
    pub fn is_stopped(&self) -> bool {
        self.state().is_stopped()
    }

    /// For a second pass over the same runs: schedules and outcomes count from zero, and failures stay.
    pub fn reset_counts(&self) {
        self.state().counts = Counts::default();
    }

    /// Adds to the progress line.
    pub fn set_note(&self, note: String) {
        self.state().note = note;
    }

    /// The bits from [`fact`] of all runs together.
    pub fn flags(&self) -> u32 {
        self.state().flags
    }

    /// How many runs have gone to their end.
    pub fn schedules(&self) -> u64 {
        self.state().counts.schedules
    }

    /// How many distinct failures have been reported.
    pub fn failures(&self) -> usize {
        self.state().failures.len()
    }

    /// The most threads that a run had.
    pub fn threads(&self) -> u32 {
        self.state().threads
    }

    /// Shows a warning, unless it has been shown, and keeps it for the JSON object.
    pub fn warn(&self, warning: impl Into<String>) {
        let (warning, mut state) = (warning.into(), self.state());
        if !state.warnings.contains(&warning) {
            self.progress.print(format_args!("unthread: warning: {warning}"));
            state.warnings.push(warning);
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, SharedState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until `ready` returns a value.
    pub(crate) fn wait_until<T>(&self, mut ready: impl FnMut(&mut SharedState) -> Option<T>) -> T {
        let mut state = self.state();
        loop {
            if let Some(value) = ready(&mut state) {
                return value;
            }
            state = self.changed.wait_timeout(state, TICK).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn update<T>(&self, change: impl FnOnce(&mut SharedState) -> T) -> T {
        let value = change(&mut self.state());
        self.changed.notify_all();
        value
    }

    fn halt(&self) {
        self.update(|state| state.halted = true);
        self.cancel.set(true);
    }

    fn goes_on_after_failure(&self) -> bool {
        self.options.keep_going || self.options.outcomes
    }

    fn rules(&self) -> Rules {
        let allows_deadlocks = matches!(self.mode, Mode::Exhaustive { allows_deadlocks: true });
        Rules { lists_outcomes: self.options.outcomes, allows_deadlocks }
    }

    /// Asks for the search to begin again.
    fn restart(&self, restart: Restart) {
        self.state().restart.get_or_insert(restart);
        self.halt();
    }

    fn take_restart(&self) -> Option<Restart> {
        let mut state = self.state();
        let has_answer = !self.goes_on_after_failure() && !state.failures.is_empty();
        state.restart.take().filter(|_| !has_answer && signals::received().is_none())
    }

    fn begin_again(&self, Restart { reason, runner }: Restart) {
        let is_exhaustive = matches!(self.mode, Mode::Exhaustive { .. });
        match (reason, runner) {
            (Some(reason), Some(runner)) => {
                self.warn(format!("{reason}; the search starts again on the {runner} runner"))
            }
            (Some(reason), None) if is_exhaustive => self.warn(format!("{reason}; the search starts again")),
            (Some(reason), None) => self.warn(format!("{reason}; new workers take over")),
            (None, _) => {}
        }
        self.state().begin_again(runner, is_exhaustive);
        self.cancel.set(false);
    }

    fn conclude(self, mut verdict: Verdict) -> Result<Concluded> {
        let seconds = self.state().searching_time().as_secs_f64();
        let (flags, found_nothing) = (self.flags(), self.state().failures.is_empty());
        if flags & fact::UNCONTROLLED_CHILD != 0 {
            const WHY: &str = "the program started another that cannot be controlled, such as a static or setuid one";
            if found_nothing {
                bail!("{WHY}, so its runs prove nothing");
            }
            self.warn(WHY);
        }
        self.add_warnings();
        let outcomes = self.options.outcomes.then(|| self.list_outcomes()).transpose()?;
        self.progress.clear();

        let state = self.state.into_inner().unwrap_or_else(PoisonError::into_inner);
        if found_nothing && flags & fact::OUTLASTED_SLACK != 0 && self.target.settings.slack != ANY_SLACK {
            verdict.lines.push("some waits were too long to end early; `--slack any` tries that too".into());
        }
        if outcomes.is_some() && flags & fact::PROCESS_CHOSEN != 0 {
            let line =
                "stdio's output is a step of a process only at `fflush` and exit, so it may have other orders too";
            verdict.lines.push(line.into());
        }
        if flags & (fact::PROBED | fact::UNPROBED_CODE) != 0 {
            let Coverage { probed, left_alone } = state.coverage;
            let is_whole = flags & fact::UNPROBED_CODE == 0;
            let coverage = json!({ "functions": probed, "left_alone": left_alone, "whole": is_whole });
            verdict.extra.insert("probes".into(), coverage);
            verdict.lines.extend((!is_whole && found_nothing).then(|| coverage_line(state.coverage)));
        }
        let is_exhaustive = matches!(self.mode, Mode::Exhaustive { .. });
        // A shard's part of an exhaustive search may hold only dropped runs, so the merged result is judged instead.
        let is_whole = self.options.shard.is_none_or(|shard| shard.count == 1);
        if is_exhaustive && is_whole && state.counts.schedules == 0 && state.counts.discarded > 0 {
            verdict.complete = false;
            verdict.lines = vec!["not complete: no run went to its end".into()];
            if let Some(Value::Array(limits)) = verdict.extra.get_mut("limits") {
                limits.push("discarded".into());
            }
        }
        verdict.extra.extend(self.build.map(|build| ("build".into(), build.into())));
        let interrupted = signals::received().is_some();
        if let Some(report) = state.fork_reason.as_ref().filter(|_| state.main_runner() == RunnerKind::Fork) {
            let reason = fork_reason(report);
            verdict.lines.push(format!("most schedules needed a fork, which is slower, since {reason}"));
            verdict.extra.insert("runner_reason".into(), reason.into());
        }
        let summary = Summary {
            schedules: state.counts.schedules,
            discarded: state.counts.discarded,
            seconds,
            runner: state.main_runner(),
            complete: is_exhaustive.then_some(verdict.complete && !state.halted && !interrupted),
            states: verdict.states,
            observed_states: verdict.observed_states,
            shard: self.options.shard,
            interrupted,
            instrumented: flags & fact::INSTRUMENTED != 0,
            outside_input: flags & fact::OUTSIDE_INPUT != 0,
            is_single_threaded: state.threads < 2,
            warnings: state.warnings,
            failures: state.failures,
            outcomes,
            extra: verdict.extra,
            ..Summary::new(if is_exhaustive { "explore" } else { "fuzz" }, &self.target)
        };
        Ok(Concluded { summary, lines: verdict.lines, options: self.options })
    }

    fn add_warnings(&self) {
        let (schedules, discarded) = self.update(|state| (state.counts.schedules, state.counts.discarded));
        if schedules == 0 && discarded > 0 {
            self.warn(ALL_DROPPED);
        } else if self.state().discards_too_much() {
            self.warn("the search gave up, as unthread_assume drops nearly every run");
        }
        if self.flags() & fact::PATCHING_FORBIDDEN != 0 && self.target.settings.switch != Some(SwitchLevel::Calls) {
            self.warn(PATCHING_FORBIDDEN);
        }
        // A run that is killed never reports how many threads it had.
        let has_timeout = self.state().failures.iter().any(|failure| failure.kind == "timeout");
        let was_killed = has_timeout || signals::received().is_some();
        if schedules == 0 || was_killed || matches!(self.mode, Mode::Suite) || self.flags() & fact::COULD_FAULT != 0 {
            return;
        }
        if self.threads() < 2 && self.flags() & fact::PROCESS_CHOSEN == 0 {
            self.warn("the program never had two threads, so there was no order of threads to vary");
        }
        if self.target.settings.faults.any() {
            self.warn(format!("no call could have a fault with --faults {}", self.target.settings.faults));
        }
    }
}

fn coverage_line(Coverage { probed, left_alone }: Coverage) -> String {
    let share = match left_alone {
        0 => format!("{} got probes", counted(probed.into(), "function")),
        _ => format!("{} of {} got probes", number(probed.into()), counted((probed + left_alone).into(), "function")),
    };
    format!("{share}; in code that is generated, has no unwind tables or does not decode, threads switch only at calls")
}

/// A search that has ended.
pub struct Concluded {
    pub summary: Summary,
    lines: Vec<String>,
    options: Options,
}

impl Concluded {
    /// Shows and saves the result, and gives the exit status.
    pub fn finish(self) -> Result<ExitCode> {
        self.summary.publish(&self.lines, self.options.json, self.options.junit.as_deref())?;
        let status = self.summary.status();
        Ok(signals::status().filter(|_| status != 1).unwrap_or(status).into())
    }
}

/// Names the system call that a snapshot could not undo, and the program's line that led to it.
fn fork_reason(report: &Report) -> String {
    let stack = report.annotations.first().map_or(&[][..], |annotation| &annotation.stack);
    let frames = Symbols::new(&report.modules).users_stack(stack);
    let place = frames.first().map(|frame| format!(" at {}", frame.place())).unwrap_or_default();
    format!("the call of {}{place} cannot be undone", report.headline)
}
