//! The search of one test: a first run that shows what kind of test it is, and then slices of a random search.

use std::fs;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use unthread_engine::format::channel::fact;
use unthread_engine::format::checks::without_colours;
use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::schedule::Schedule;
use unthread_engine::format::seed::Seed;
use unthread_engine::job::{Job, Plan, Record};
use unthread_engine::model::event::tag;
use unthread_engine::search::random::{DistinctCounter, StrategyName};
use unthread_engine::server::protocol::{Batch, Found};
use unthread_engine::strategy::follow::{self, Outline};

use super::expectation::Expectation;
use super::framework::Framework;
use super::{OUT_OF_BUDGET, Options, Test, describe, saved};
use crate::campaign::{self, Campaign, Inconclusive, Mode, Verdict};
use crate::explain;
use crate::files;
use crate::launch::signals::{self, Interrupted};
use crate::launch::{Recording, RunnerKind, Target};
use crate::search::random::{Sampling, random_seed};
use crate::summary::suite::{TestOutcome, TestResult};
use crate::summary::{Failure, Summary};
use crate::terminal::{number, printable};

/// When the first run fails, so many more tell whether every schedule does, as far as they fit in `PROBE_TIME`.
const PROBES: u64 = 16;
const PROBE_TIME: Duration = Duration::from_secs(2);
/// A test shows no new schedules once it has had so many, and `STALE_FACTOR` times as many as at the last new one.
const FEWEST_SCHEDULES: u64 = 1_000;
const STALE_FACTOR: u64 = 20;
/// A run may take so many times as long as the test does natively, since one processor runs all threads, with probes.
const SLOWDOWN: u32 = 10;
/// And so many times as long as the first run, which switches only at calls: a step costs that much more than an atomic.
const SLOWDOWN_OF_FINER_LEVELS: u32 = 40;

/// What a test needs next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    FirstRun,
    /// The first run timed out, perhaps only because the machine was overloaded or the test is long.
    RepeatTimeout,
    Search,
    Finished,
}

/// A share of the budget.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub time: Duration,
    pub workers: u32,
    /// The least time in all that a test is searched for, even if it shows no new schedules.
    pub least_total: Duration,
}

/// How a test does without Unthread.
#[derive(Clone)]
enum Natively {
    CannotRun,
    /// In this time.
    Passes(Duration),
    /// With its ending, as the end of a sentence.
    Fails(String),
}

pub struct TestSearch<'a> {
    pub test: &'a Test,
    options: &'a Options<'a>,
    expectation: Arc<Expectation>,
    pub stage: Stage,
    pub result: TestResult,
    warnings: Vec<String>,
    folder: PathBuf,
    /// The saved schedules that have not been searched near yet.
    saved: Vec<(PathBuf, Schedule)>,
    first_seed: Seed,
    /// The first run, if it timed out, and the file of the schedule that it followed.
    timed_out: Option<(Target, Recording, Option<PathBuf>)>,
    natively: Option<Natively>,
    /// Real time for one run.
    timeout: Duration,
    /// The runner that the next slice starts with.
    runner: RunnerKind,
    /// How long the first run took.
    pub run_time: Duration,
    counter: Mutex<DistinctCounter>,
    /// How many schedules `counter` has seen.
    counted_schedules: u64,
    spent: Duration,
}

impl<'a> TestSearch<'a> {
    /// Reads the test's saved schedules.
    pub fn new(test: &'a Test, options: &'a Options<'a>) -> Result<Self> {
        let folder = options.out.join(saved::folder_name(&test.name));
        let mut paths = saved::schedules(&folder)?;
        if let Some(name) = &test.other_name {
            paths.extend(saved::schedules(&options.out.join(saved::folder_name(name)))?);
        }
        let read = |path: PathBuf| files::read_schedule(&path).map(|schedule| (path, schedule));
        let mut search = TestSearch {
            test,
            options,
            expectation: test.expectation.clone(),
            stage: Stage::FirstRun,
            result: TestResult { group: test.group.clone(), ..TestResult::new(&test.name, TestOutcome::Skipped) },
            warnings: Vec::new(),
            saved: paths.into_iter().map(read).collect::<Result<_>>()?,
            folder,
            first_seed: random_seed(StrategyName::Auto),
            timed_out: None,
            natively: None,
            timeout: options.timeout_of(test),
            runner: options.runner,
            run_time: Duration::ZERO,
            counter: Mutex::default(),
            counted_schedules: 0,
            spent: Duration::ZERO,
        };
        test.disabled.iter().for_each(|reason| search.skip(reason.clone()));
        Ok(search)
    }

    pub fn is_finished(&self) -> bool {
        self.stage == Stage::Finished
    }

    pub fn has_saved_schedules(&self) -> bool {
        !self.saved.is_empty()
    }

    pub fn skip(&mut self, reason: String) {
        self.finish(TestOutcome::Skipped, Some(reason));
    }

    /// The test with the least gets the next slice. It is the time spent so far, multiplied by how long ago the last
    /// new schedule came.
    pub fn priority(&self) -> u64 {
        let staleness = self.counted_schedules / self.last_new().max(1);
        if self.has_saved_schedules() { 0 } else { (self.spent.as_micros() as u64).saturating_mul(staleness) }
    }

    pub fn spent(&self) -> Duration {
        self.spent
    }

    /// Does what the stage calls for.
    pub fn advance(&mut self, slice: Slice) {
        let started = Instant::now();
        let advanced = if self.stage == Stage::Search { self.search(slice) } else { self.run_first() };
        self.result.seconds += started.elapsed().as_secs_f64();
        match advanced {
            Err(error) if error.is::<Interrupted>() => {}
            Err(error) if error.is::<Inconclusive>() && self.result.result != TestOutcome::FailsNatively => {
                (self.result.inconclusive, self.result.failures) = (true, Vec::new());
                self.finish(TestOutcome::Unsupported, Some(format!("{error:#}")));
            }
            Err(error) if self.result.result.is_failure() => self.warnings.push(format!("{error:#}")),
            Err(error) => self.finish(TestOutcome::Unsupported, Some(format!("{error:#}"))),
            Ok(()) if self.stage == Stage::Search && self.schedules_left() == 0 => self.stage = Stage::Finished,
            Ok(()) => {}
        }
    }

    /// The result, and the warnings about this test.
    pub fn conclude(mut self) -> (TestResult, Vec<String>) {
        if matches!(self.stage, Stage::FirstRun | Stage::RepeatTimeout) {
            self.skip(if signals::received().is_some() { "interrupted" } else { OUT_OF_BUDGET }.into());
        }
        let name = printable(&self.test.name);
        (self.result, self.warnings.iter().map(|warning| format!("{name}: {warning}")).collect())
    }

    fn finish(&mut self, outcome: TestOutcome, reason: Option<String>) {
        (self.stage, self.result.result, self.result.reason) = (Stage::Finished, outcome, reason);
    }

    fn last_new(&self) -> u64 {
        self.counter.lock().unwrap_or_else(PoisonError::into_inner).last_new()
    }

    fn schedules_left(&self) -> u64 {
        self.options.schedules.map_or(u64::MAX, NonZeroU64::get).saturating_sub(self.result.schedules)
    }

    fn target(&self, schedule: Option<&Schedule>) -> Result<Target> {
        let mut target = (self.options.prepare)(self.test, schedule)?;
        if schedule.is_some() {
            // An earlier search without isolation must not let this one change the user's files.
            target.settings.isolation = (self.options.prepare)(self.test, None)?.settings.isolation;
        }
        if self.expectation.judges_runs() {
            target.property = Some(self.expectation.clone());
        }
        Ok(Target { environment: self.test.environment.clone(), timeout: self.timeout, ..target })
    }

    /// Replays the saved schedules and runs one new one, each in a fresh process.
    fn run_first(&mut self) -> Result<()> {
        if let Some((target, run, saved)) = self.timed_out.take() {
            match self.natively()? {
                // A repeat would only cost a third timeout.
                Natively::Fails(_) => return self.report_first_failure(&target, run, saved),
                Natively::Passes(time) if self.options.may_extend_timeout => {
                    self.timeout = self.timeout.max(time * SLOWDOWN);
                }
                _ => {}
            }
        }
        for (path, schedule) in self.saved.clone() {
            let target = self.target(Some(&schedule))?;
            let follow = |plan| target.record(&Job { plan: Plan::Follow(plan), record: Record::Report });
            let (mut run, mut file) = (follow(follow::Plan::Strict(schedule.clone()))?, Some(path));
            if run.facts.ending == Ending::Stopped(Stop::Diverged) {
                // The code has changed, so follow the schedule only as far as it still applies.
                (run, file) = (follow(follow::Plan::Loose(Outline::of(&schedule)))?, None);
            }
            if !self.skips(&run) && !self.passes(&target, run, file)? {
                return Ok(());
            }
        }
        let target = self.target(None)?;
        let mut run = match target.record_start(&Job { plan: Plan::Seed(self.first_seed), record: Record::Report }) {
            Err(error) if !error.is::<Interrupted>() => return self.explain_no_run(error),
            run => run?,
        };
        // A test may skip itself when a race has not gone the way that it needs.
        let started = Instant::now();
        for _ in 0..PROBES {
            if !self.skips(&run) || !self.has_choices(&run) || started.elapsed() + run.elapsed > PROBE_TIME {
                break;
            }
            run = target.record(&Job { plan: Plan::Seed(random_seed(StrategyName::Auto)), record: Record::Report })?;
        }
        let has_choices = self.has_choices(&run);
        if !self.passes(&target, run, None)? {
            return Ok(());
        }
        if self.stage == Stage::RepeatTimeout {
            let how = if self.timeout > self.options.timeout_of(self.test) {
                "with more time"
            } else {
                "without other tests"
            };
            self.warnings.push(format!("its first run timed out, and passed when it was repeated {how}"));
        }
        if self.options.may_extend_timeout {
            self.timeout = self.timeout.max(self.run_time * SLOWDOWN_OF_FINER_LEVELS);
        }
        match has_choices {
            true => (self.stage, self.result.result) = (Stage::Search, TestOutcome::Passed),
            false => self.finish(TestOutcome::SingleThreaded, None),
        }
        Ok(())
    }

    /// Passes on the error of a program that never came under control, unless the program is broken natively too, as
    /// when its folder or one of its libraries is missing.
    fn explain_no_run(&mut self, error: Error) -> Result<()> {
        let reason = match self.test.run_natively(self.options.timeout_of(self.test)) {
            Ok(native) if self.test.expectation.passes(&native) => return Err(error),
            Err(error) if error.is::<Interrupted>() => return Err(error),
            Ok(native) => format!("the test {}", describe(&native)),
            Err(error) => format!("{error:#}"),
        };
        self.finish(TestOutcome::FailsNatively, Some(reason));
        Ok(())
    }

    fn framework_says(&self, run: &Recording, says: fn(Framework, &str) -> bool) -> bool {
        let output = || without_colours(&[&run.stdout[..], &run.stderr].concat());
        self.test.binary.framework.is_some_and(|framework| says(framework, &output()))
    }

    fn skips(&self, run: &Recording) -> bool {
        (run.facts.ending == Ending::Exited(0) && self.framework_says(run, Framework::skipped_all))
            || self.expectation.is_skip(run.facts.ending, &run.stdout, &run.stderr)
    }

    /// Counts a run from a fresh process. Unless the run passed, this also settles what comes of the test.
    fn passes(&mut self, target: &Target, run: Recording, saved: Option<PathBuf>) -> Result<bool> {
        // Replays of saved schedules that pass are not counted, so that they do not use up -n.
        (self.result.schedules, self.result.distinct_schedules) = (1, 1);
        (self.result.runner, self.run_time) = (Some(RunnerKind::Exec), run.elapsed);
        self.result.instrumented = run.facts.flags & fact::INSTRUMENTED != 0;
        let ending = run.facts.ending;
        if self.test.is_selected && !self.has_choices(&run) && self.framework_says(&run, Framework::matched_none) {
            self.finish(
                TestOutcome::Unsupported,
                Some("its framework does not find it by the name that it lists".into()),
            );
        } else if self.skips(&run) {
            self.skip("it skips itself".into());
        } else if ending == Ending::Stopped(Stop::Unsupported) {
            self.finish(TestOutcome::Unsupported, Some(explain::headline(&run)));
        } else if run.facts.flags & fact::UNCONTROLLED_CHILD != 0 && !ending.is_failure() {
            let reason = "it starts a program that cannot be controlled, such as a static or setuid one";
            self.finish(TestOutcome::Unsupported, Some(reason.into()));
        } else if ending == Ending::TimedOut && self.stage == Stage::FirstRun {
            (self.stage, self.timed_out) = (Stage::RepeatTimeout, Some((target.clone(), run, saved)));
        } else if ending.is_failure() {
            self.report_first_failure(target, run, saved)?;
        } else {
            return Ok(true);
        }
        Ok(false)
    }

    fn report_first_failure(&mut self, target: &Target, run: Recording, saved: Option<PathBuf>) -> Result<()> {
        let seed = if let Plan::Seed(seed) = run.job.plan { Some(seed) } else { None };
        let as_found = || Failure::new(target, &run, seed, saved.clone());
        // Ctrl-C during the steps below must not lose the failure.
        self.fail(vec![as_found()]);

        let mut note = None;
        if let Some(tried) = self.fails_in_every_schedule(target, &run)? {
            let every = format!("the test failed in every schedule tried ({})", number(tried));
            note = Some(match self.natively()? {
                Natively::CannotRun => {
                    format!("{every}; it is linked with Unthread, so it cannot be run natively to compare")
                }
                Natively::Passes(_) => format!("{every}, but passed when it was run once natively"),
                Natively::Fails(ending) => {
                    self.add_note(&format!("{every}, and it fails natively too: without Unthread it {ending}"));
                    self.result.result = TestOutcome::FailsNatively;
                    return Ok(());
                }
            });
        }
        if run.facts.ending == Ending::TimedOut {
            // The timeout has been confirmed already, and the run has no end to shrink towards.
        } else if saved.is_some() && target.record(&run.job)?.facts.ending == run.facts.ending {
            let message = explain::investigate(target, &run, self.options.runner).message();
            self.fail(vec![Failure { message, ..as_found() }]);
        } else {
            let mut found = Found { job: run.job.clone(), facts: run.facts };
            // Like a forked run, this one could touch the outside world, so no runner is to blame if it does not repeat.
            found.facts.flags |= fact::FORKED;
            let batch = || Batch { failure: Some(found.clone()), ..Batch::default() };
            let summary = self.campaign(target.clone(), 1, None, 1, |campaign| {
                campaign.on_each_worker(|worker| worker.record_batch(batch()).map(drop)).map(|()| Verdict::default())
            })?;
            if !summary.failures.is_empty() {
                self.fail(summary.failures.into_iter().map(|failure| Failure { found_after: 1, ..failure }).collect());
            }
        }
        note.inspect(|note| self.add_note(note));
        Ok(())
    }

    /// Runs the test natively, at most once.
    fn natively(&mut self) -> Result<Natively> {
        let started = Instant::now();
        let natively = match self.natively.take() {
            Some(known) => known,
            None if self.test.binary.is_linked => Natively::CannotRun,
            None => match self.test.run_natively(self.options.timeout_of(self.test))? {
                run if self.test.expectation.passes(&run) => Natively::Passes(started.elapsed()),
                run => Natively::Fails(describe(&run).lines().next().unwrap_or_default().into()),
            },
        };
        Ok(self.natively.insert(natively).clone())
    }

    /// Whether another schedule could differ from this run.
    fn has_choices(&self, run: &Recording) -> bool {
        // Rust's harness runs a test on a second thread, while the main thread only waits for the result.
        let harness_threads = u32::from(self.test.binary.framework == Some(Framework::Rust));
        let mut events = run.processes.iter().filter(|process| !process.is_order()).flat_map(|process| &process.events);
        run.facts.threads > 1 + harness_threads
            || run.facts.flags & (fact::DESCENDANT_CHOSE | fact::PROCESS_CHOSEN | fact::LOG_OVERFLOWED) != 0
            || events.any(|event| matches!(event.tag, tag::SPAWN | tag::CHOICE) && event.thread >= harness_threads)
    }

    /// How many schedules were tried, if they all failed.
    fn fails_in_every_schedule(&self, target: &Target, failed: &Recording) -> Result<Option<u64>> {
        let (started, has_choices) = (Instant::now(), self.has_choices(failed));
        let mut tried = 1;
        while tried <= PROBES && has_choices && started.elapsed() + failed.elapsed < PROBE_TIME {
            let job = Job { plan: Plan::Seed(random_seed(StrategyName::Auto)), record: Record::Nothing };
            let run = target.record(&job)?;
            if !run.facts.ending.is_failure() || self.skips(&run) {
                return Ok(None);
            }
            tried += 1;
        }
        Ok(Some(tried))
    }

    fn add_note(&mut self, note: &str) {
        self.result.failures.iter_mut().for_each(|failure| failure.message += &format!("\n\nnote: {note}"));
    }

    fn fail(&mut self, failures: Vec<Failure>) {
        let repeats = failures.iter().any(|failure| failure.kind != campaign::NONDETERMINISTIC);
        self.finish(if repeats { TestOutcome::Failed } else { TestOutcome::Nondeterministic }, None);
        self.result.failures = failures;
    }

    /// Searches for one slice: near a saved schedule if one is left, and otherwise anywhere.
    fn search(&mut self, slice: Slice) -> Result<()> {
        let limit = self.schedules_left().div_ceil(self.saved.len().max(1) as u64);
        let near = self.saved.pop().map(|(_, schedule)| schedule);
        let target = self.target(near.as_ref())?;
        let strategy = StrategyName::Auto;
        let sampling = Sampling {
            listed: Vec::new(),
            seed: Some(random_seed(strategy)),
            strategy,
            seeds_only: false,
            near: near.as_ref().map(Outline::of),
        };
        let (started, spent, counted_schedules) = (Instant::now(), self.spent, self.counted_schedules);
        // A user who gives -n wants that many.
        let may_end_early = self.options.schedules.is_none() && near.is_none();
        let is_stale = |last_new: u64, schedules: u64| {
            may_end_early
                && counted_schedules + schedules >= FEWEST_SCHEDULES.max(last_new.saturating_mul(STALE_FACTOR))
                && spent + started.elapsed() * slice.workers >= slice.least_total
        };
        let counter = std::mem::take(&mut self.counter);
        let searched = self.campaign(target, limit, Some(slice.time), slice.workers, |campaign| {
            sampling.search_until(campaign, &counter, |counter| is_stale(counter.last_new(), campaign.schedules()))
        });
        self.counter = counter;
        let summary = searched?;

        let before = self.result.schedules;
        self.result.schedules += summary.schedules;
        self.result.runner = Some(summary.runner);
        self.result.runner_reason = summary.extra.get("runner_reason").and_then(|it| Some(it.as_str()?.into()));
        if summary.runner == RunnerKind::Exec && summary.schedules > 0 {
            // The faster runners have failed on this program, and would do so again.
            self.runner = RunnerKind::Exec;
        }
        let distinct = self.counter.get_mut().unwrap_or_else(PoisonError::into_inner).distinct();
        self.result.distinct_schedules = distinct.max(1);
        self.spent += started.elapsed() * slice.workers;
        self.counted_schedules += summary.schedules;
        let is_skip = |failure: &Failure| {
            let [stdout, stderr] = &failure.output;
            failure.kind == "exit" && self.expectation.is_skip(Ending::Exited(failure.status), stdout, stderr)
        };
        match summary.failures.first() {
            Some(failure) if failure.kind == Stop::Unsupported.kind() => {
                self.finish(TestOutcome::Unsupported, Some(failure.headline().into()));
            }
            Some(failure) if !self.expectation.passes_by_skipping && is_skip(failure) => {
                // Judging every run is slower, and so begins only now.
                Arc::make_mut(&mut self.expectation).passes_by_skipping = true;
                for schedule in failure.schedule.iter().map(PathBuf::from) {
                    _ = [schedule.with_extension("txt"), schedule].map(fs::remove_file);
                }
                _ = fs::remove_dir(&self.folder);
            }
            Some(_) => {
                let renumbered = |failure: Failure| Failure { found_after: before + failure.found_after, ..failure };
                self.fail(summary.failures.into_iter().map(renumbered).collect());
            }
            None if is_stale(self.last_new(), summary.schedules) => self.stage = Stage::Finished,
            None => {}
        }
        Ok(())
    }

    /// Runs a campaign that saves its failures in the test's folder, and keeps its warnings.
    fn campaign(
        &mut self,
        target: Target,
        schedules: u64,
        time: Option<Duration>,
        workers: u32,
        search: impl FnMut(&Campaign) -> Result<Verdict>,
    ) -> Result<Summary> {
        let options = campaign::Options {
            schedules: Some(schedules),
            time,
            jobs: Some(workers),
            keep_going: false,
            outcomes: false,
            shrink: self.options.shrink,
            runner: self.runner,
            out: self.folder.clone(),
            shard: None,
            json: false,
            junit: None,
        };
        let summary = Campaign::new(target, &options, Mode::Suite)?.run(search)?.summary;
        for warning in &summary.warnings {
            if !self.warnings.contains(warning) {
                self.warnings.push(warning.clone());
            }
        }
        Ok(summary)
    }
}
