//! What all searches share: workers, limits, progress, and the way from a failing run to its report.

mod confirm;
mod failure;
mod lane;
mod ledger;
mod outcomes;
mod progress;
pub mod sampling;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail};
use serde_json::{Map, Value};
use unthread_engine::format::channel::fact;
use unthread_engine::model::settings::ANY_SLACK;
use unthread_engine::server::protocol::Rules;

pub use self::lane::{Lane, Status};
use self::ledger::{Counts, Ledger, Restart};
use self::progress::Progress;
use crate::launch::signals::{self, Interrupted};
use crate::launch::{Cancel, Target, cleanup};
use crate::options::SearchArgs;
pub use crate::summary::Failure;
use crate::summary::Summary;

/// The longest that a thread sleeps without a look at the clock and at Ctrl-C.
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub enum Style {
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
}

/// What only the search itself can say about its result.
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
    args: SearchArgs,
    style: Style,
    workers: u32,
    ledger: Mutex<Ledger>,
    /// Tells of every change to the ledger.
    changed: Condvar,
    /// Ends the runs that are under way, once their results can no longer matter.
    cancel: Cancel,
    progress: Progress,
}

impl Campaign {
    /// Applies `--stdin` and `--timeout` to the target, and starts the clock.
    pub fn new(target: Target, args: &SearchArgs, style: Style) -> Result<Campaign> {
        let target = args.capture.apply(target)?;
        let cores = thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        cleanup::prepare()?;
        signals::catch_interruptions();
        Ok(Campaign {
            target,
            workers: args.jobs.unwrap_or(cores),
            ledger: Mutex::new(Ledger::new(args)),
            args: args.clone(),
            style,
            changed: Condvar::new(),
            cancel: Cancel::default(),
            progress: Progress::new(),
        })
    }

    /// Carries out a search. It is begun again if a worker is lost, or a slower runner must take over.
    pub fn run(self, mut search: impl FnMut(&Campaign) -> Result<Verdict>) -> Result<Concluded> {
        let verdict = loop {
            let verdict = search(&self);
            cleanup::kill_descendants();
            match (self.take_restart(), verdict) {
                (Some(restart), _) => self.begin_again(restart),
                (None, Err(error)) if error.is::<Interrupted>() => break Verdict::default(),
                (None, verdict) => break verdict?,
            }
        };
        self.conclude(verdict)
    }

    /// Does `work` on one thread for each worker, and shows the progress until all have returned.
    pub fn lanes(&self, work: impl Fn(&mut Lane<'_>) -> Result<()> + Sync) -> Result<()> {
        let results: Result<Vec<_>> = thread::scope(|scope| {
            let (sender, results) = mpsc::channel();
            for index in 0..self.workers {
                let (sender, work) = (sender.clone(), &work);
                let lane = move || sender.send(Lane::new(self, index).carry_out(work));
                let started = thread::Builder::new().spawn_scoped(scope, lane);
                started.inspect_err(|_| self.halt()).context("cannot start so many workers; lower -j")?;
            }
            drop(sender);
            let mut all = Vec::new();
            loop {
                match results.recv_timeout(TICK) {
                    Ok(result) => all.push(result),
                    Err(RecvTimeoutError::Timeout) => self.progress.show(self.ledger().progress_line()),
                    Err(RecvTimeoutError::Disconnected) => return Ok(all),
                }
            }
        });
        let mut errors: Vec<Error> = results?.into_iter().filter_map(Result::err).collect();
        errors.sort_by_key(|error| error.is::<Interrupted>());
        match errors.into_iter().next() {
            Some(error) if !error.is::<Interrupted>() || self.ledger().restart.is_some() => Err(error),
            _ => Ok(()),
        }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn workers(&self) -> u32 {
        self.workers
    }

    /// Whether a limit, a failure or Ctrl-C has ended the search.
    pub fn is_stopped(&self) -> bool {
        self.ledger().is_stopped()
    }

    /// For a second pass over the same runs: schedules and outcomes count from zero, and failures stay.
    pub fn reset_counts(&self) {
        self.ledger().counts = Counts::default();
    }

    /// Adds to the progress line.
    pub fn set_note(&self, note: String) {
        self.ledger().note = note;
    }

    /// The bits from [`fact`] of all runs together.
    pub fn flags(&self) -> u32 {
        self.ledger().flags
    }

    /// How many distinct failures have been reported.
    pub fn failures(&self) -> usize {
        self.ledger().failures.len()
    }

    /// The most threads that a run had.
    pub fn threads(&self) -> u32 {
        self.ledger().threads
    }

    /// Shows a warning, unless it has been shown, and keeps it for the JSON object.
    pub fn warn(&self, warning: impl Into<String>) {
        let (warning, mut ledger) = (warning.into(), self.ledger());
        if !ledger.warnings.contains(&warning) {
            self.progress.print(format_args!("unthread: warning: {warning}"));
            ledger.warnings.push(warning);
        }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until `ready` gives something.
    fn until<T>(&self, mut ready: impl FnMut(&mut Ledger) -> Option<T>) -> T {
        let mut ledger = self.ledger();
        loop {
            if let Some(value) = ready(&mut ledger) {
                return value;
            }
            ledger = self.changed.wait_timeout(ledger, TICK).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn update<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let value = change(&mut self.ledger());
        self.changed.notify_all();
        value
    }

    fn halt(&self) {
        self.update(|ledger| ledger.halted = true);
        self.cancel.set(true);
    }

    fn goes_on_after_failure(&self) -> bool {
        self.args.keep_going || self.args.outcomes
    }

    fn rules(&self) -> Rules {
        let allows_deadlocks = matches!(self.style, Style::Exhaustive { allows_deadlocks: true });
        Rules { lists_outcomes: self.args.outcomes, allows_deadlocks }
    }

    /// Asks for the search to begin again.
    fn restart(&self, restart: Restart) {
        self.ledger().restart.get_or_insert(restart);
        self.halt();
    }

    fn take_restart(&self) -> Option<Restart> {
        let mut ledger = self.ledger();
        let has_answer = !self.goes_on_after_failure() && !ledger.failures.is_empty();
        ledger.restart.take().filter(|_| !has_answer && signals::received().is_none())
    }

    fn begin_again(&self, Restart { reason, runner }: Restart) {
        self.warn(match runner {
            Some(runner) => format!("{reason}; the search starts again on the {runner} runner"),
            None => format!("{reason}; new workers take over"),
        });
        self.ledger().begin_again(runner, matches!(self.style, Style::Exhaustive { .. }));
        self.cancel.set(false);
    }

    fn conclude(self, mut verdict: Verdict) -> Result<Concluded> {
        let seconds = self.ledger().searching_time().as_secs_f64();
        let (flags, found_nothing) = (self.flags(), self.ledger().failures.is_empty());
        if flags & fact::UNCONTROLLED_CHILD != 0 {
            const WHY: &str = "the program started another that cannot be controlled, such as a static or setuid one";
            if found_nothing {
                bail!("{WHY}, so its runs prove nothing");
            }
            self.warn(WHY);
        }
        self.add_warnings();
        let outcomes = self.args.outcomes.then(|| self.list_outcomes()).transpose()?;
        self.progress.clear();

        let ledger = self.ledger.into_inner().unwrap_or_else(PoisonError::into_inner);
        if found_nothing && flags & fact::OUTLASTED_SLACK != 0 && self.target.settings.slack != ANY_SLACK {
            verdict.lines.push("some waits were too long to end early; `--slack any` tries that too".into());
        }
        let is_exhaustive = matches!(self.style, Style::Exhaustive { .. });
        let interrupted = signals::received().is_some();
        let summary = Summary {
            schedules: ledger.counts.schedules,
            discarded: ledger.counts.discarded,
            seconds,
            runner: ledger.main_runner(),
            complete: is_exhaustive.then_some(verdict.complete && !ledger.halted && !interrupted),
            states: verdict.states,
            observed_states: verdict.observed_states,
            shard: self.args.shard,
            interrupted,
            instrumented: flags & fact::INSTRUMENTED != 0,
            outside_input: flags & fact::OUTSIDE_INPUT != 0,
            warnings: ledger.warnings,
            failures: ledger.failures,
            outcomes,
            extra: verdict.extra,
            ..Summary::new(if is_exhaustive { "explore" } else { "fuzz" }, &self.target)
        };
        Ok(Concluded { summary, lines: verdict.lines, args: self.args })
    }

    fn add_warnings(&self) {
        let (schedules, discarded) = self.update(|ledger| (ledger.counts.schedules, ledger.counts.discarded));
        if schedules == 0 && discarded > 0 {
            self.warn("unthread_assume dropped every run, so nothing was tested");
        } else if self.ledger().discards_too_much() {
            self.warn("the search gave up, as unthread_assume drops nearly every run");
        }
        // A run that is killed never tells how many it had.
        let was_killed = self.ledger().failures.iter().any(|failure| failure.kind == "timeout");
        if schedules > 0 && self.threads() < 2 && !was_killed {
            self.warn("the program never had two threads, so there was no order of threads to vary");
        }
    }
}

/// A search that has ended.
pub struct Concluded {
    pub summary: Summary,
    lines: Vec<String>,
    args: SearchArgs,
}

impl Concluded {
    /// Shows and saves the result, and gives the exit status.
    pub fn finish(self) -> Result<ExitCode> {
        self.summary.publish(&self.lines, self.args.json, self.args.junit.as_deref())?;
        let status = self.summary.status();
        Ok(signals::status().filter(|_| status != 1).unwrap_or(status).into())
    }
}
