//! From a confirmed failure to its schedule file and its report.

use std::hash::BuildHasher;
use std::path::PathBuf;
use std::{fmt, io};

use anyhow::{Result, ensure};
use rustc_hash::FxBuildHasher;
use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::schedule::Schedule;
use unthread_engine::format::seed::Seed;
use unthread_engine::job::{Job, Plan, Record};
use unthread_engine::server::protocol::Found;
use unthread_engine::strategy::follow;

use super::confirm::Difference;
use super::worker_handle::Amend;
use super::{Campaign, Failure, Mode};
use crate::explain;
use crate::files;
use crate::launch::{Recording, Source, Target};
use crate::seed_file;
use crate::terminal;

pub const NONDETERMINISTIC: &str = "nondeterministic";
/// A run that was cut off after more steps than this is repeated by its seed alone.
const MAX_UNFINISHED_STEPS: u64 = 1 << 20;

/// A run has failed with this headline, perhaps only because of isolation.
#[derive(Debug)]
pub struct Inconclusive(String);

impl fmt::Display for Inconclusive {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "a run failed after it had changed files and talked to an outside process, which cannot see those \
             changes; use --no-isolation to tell whether the program is at fault\n  the failure: {}\n  \
             note: a System V object or message queue that was there already under the program's key counts as such a process",
            self.0
        )
    }
}

impl Campaign {
    pub(super) fn report(&self, confirmed: Recording, found_after: u64, amend: Option<Amend<'_>>) -> Result<()> {
        self.check_isolation(&confirmed)?;
        let facts = confirmed.facts;
        if !self.state().known.insert((facts.ending, facts.signature)) {
            return Ok(());
        }
        let seed = self.keep_seed(&confirmed.job.plan);
        // A divergence means that the program did not repeat steps that it had taken before, given the same choices.
        let is_nondeterministic = facts.ending == Ending::Stopped(Stop::Diverged);
        let can_repeat = !is_nondeterministic && facts.ending != Ending::TimedOut;
        let (mut run, runner) = (confirmed, self.state().runner);
        if can_repeat && amend.is_none() && self.options.shrink {
            match explain::shrink(&self.target, run.clone(), runner) {
                Ok(shrunk) => run = shrunk,
                Err(error) => self.warn(format!("the schedule was not shrunk: {error:#}")),
            }
        }
        self.state().mentioned.extend(run.check_signatures().into_iter().map(|signature| (facts.ending, signature)));
        let mut schedule = explain::schedule_of(&self.target, &run);
        amend.inspect(|amend| amend(&mut schedule));
        let is_whole =
            run.facts.flags & fact::LOG_OVERFLOWED == 0 && (can_repeat || facts.steps < MAX_UNFINISHED_STEPS);
        let wants_file = seed.is_none() || (is_whole && !matches!(self.mode, Mode::Classic { .. }));
        let path = wants_file.then(|| self.save_schedule(facts.ending.kind(), &schedule)).flatten();
        let prefers_seed = seed.is_some() && !(path.is_some() && can_repeat && self.replays(schedule, facts.ending));
        let diagnostic = can_repeat.then(|| explain::investigate(&self.target, &run, runner));

        let target = self.replay_target();
        let mut failure = Failure { found_after, ..Failure::new(&target, &run, seed, path) };
        diagnostic.as_ref().inspect(|diagnostic| failure.message = unprefixed(&diagnostic.render(false)));
        failure.signature = signature(facts.ending, facts.signature);
        if let Some(seed) = seed.filter(|_| prefers_seed) {
            failure.replay = Some(target.replay(&Source::Seed(seed), facts.ending));
        }
        if is_nondeterministic {
            failure.kind = NONDETERMINISTIC.into();
            failure.message = format!("{NONDETERMINISTIC}: the same choices gave another run\n{}", failure.message);
        }
        self.publish(failure, diagnostic.filter(|_| terminal::colour()).map(|diagnostic| diagnostic.render(true)));
        Ok(())
    }

    /// Refuses to blame the program for a failure that isolation may have caused.
    fn check_isolation(&self, run: &Recording) -> Result<()> {
        const HIDDEN_FROM_OUTSIDE: u32 = fact::CHANGED_FILES | fact::TALKED_OUTSIDE;
        ensure!(run.facts.flags & fact::ISOLATION_FAILED == 0, explain::headline(run));
        ensure!(run.facts.flags & HIDDEN_FROM_OUTSIDE != HIDDEN_FROM_OUTSIDE, Inconclusive(explain::headline(run)));
        Ok(())
    }

    pub(super) fn report_nondeterminism(&self, found: &Found, difference: Difference, found_after: u64) -> Result<()> {
        let Difference { run, description } = difference;
        self.check_isolation(&run)?;
        let ending = found.facts.ending;
        let seed = self.keep_seed(&found.job.plan);
        let wants_file = seed.is_none() || !matches!(self.mode, Mode::Classic { .. });
        let path = wants_file
            .then(|| self.save_schedule(NONDETERMINISTIC, &explain::schedule_of(&self.target, &run)))
            .flatten();
        let (kind, status) = (ending.kind(), self.target.status(ending));
        let mut lines = vec![
            format!(
                "{NONDETERMINISTIC}: a run failed ({kind}, status {status}), but the same choices do not always fail"
            ),
            description,
            "help: the program depends on something outside Unthread's control, such as a file or another process"
                .into(),
        ];
        if self.workers > 1 && !self.target.settings.isolation {
            lines.push("help: if its runs can disturb each other through a file or a port, use -j1".into());
        }
        let mut message = lines.join("\n  ");
        if run.facts.ending.is_failure() {
            message += &format!("\n{}", explain::report(&self.target, &run, false).trim_end());
        }
        let target = self.replay_target();
        let plain = Failure::new(&target, &run, seed, path);
        let failure = Failure {
            kind: NONDETERMINISTIC.into(),
            status,
            found_after,
            message,
            signature: signature(ending, !found.facts.signature),
            replay: seed.map(|seed| target.replay(&Source::Seed(seed), ending)).or(plain.replay),
            ..plain
        };
        self.publish(failure, None);
        Ok(())
    }

    /// Reports a failure that Ctrl-C kept a fresh process from repeating, unless the search has its answer.
    pub(super) fn report_unconfirmed(&self, Found { job, facts }: &Found, found_after: u64) {
        let ending = facts.ending;
        let is_wanted = self.goes_on_after_failure() || self.failures() == 0;
        if !is_wanted || !self.state().known.insert((ending, facts.signature)) {
            return;
        }
        let (kind, status, seed) = (ending.kind(), self.target.status(ending), self.keep_seed(&job.plan));
        let message = format!(
            "unconfirmed: a run failed ({kind}, status {status}), and the search was interrupted before a fresh process \
             had repeated it"
        );
        let failure = Failure {
            kind: kind.into(),
            status,
            found_after,
            message,
            seed: seed.map(|seed| seed.to_string()),
            schedule: None,
            replay: seed.map(|seed| self.replay_target().replay(&Source::Seed(seed), ending)),
            steps: facts.steps,
            preemptions: 0,
            signature: signature(ending, facts.signature),
            faults: Vec::new(),
            output: Default::default(),
        };
        self.publish(failure, None);
    }

    /// Gives the plan's seed, if it has one, and appends it to the user's seed file before anything else can go
    /// wrong.
    fn keep_seed(&self, plan: &Plan) -> Option<Seed> {
        let &Plan::Seed(seed) = plan else { return None };
        if let Mode::Sampling { seeds: Some(path) } | Mode::Classic { seeds: Some(path) } = &self.mode
            && let Err(error) = seed_file::append(path, seed)
        {
            self.warn(format!("the seed {seed} was not kept: {error:#}"));
        }
        Some(seed)
    }

    fn replays(&self, schedule: Schedule, ending: Ending) -> bool {
        let job = Job { plan: Plan::Follow(follow::Plan::Strict(schedule)), record: Record::Nothing };
        self.target.record(&job).is_ok_and(|run| run.facts.ending == ending)
    }

    /// A path under `--out`. Its name comes from `contents`, so searches that share the directory never clash.
    fn out_path(&self, what: &str, contents: &str, extension: &str) -> PathBuf {
        let is_plain = |character: &char| character.is_ascii_alphanumeric() || "_-".contains(*character);
        let program: String = self.target.program.name().chars().filter(is_plain).take(64).collect();
        let hash = unthread_engine::mix(FxBuildHasher.hash_one((contents, &self.target.program.words)), 0) >> 16;
        self.options.out.join(format!("{program}-{what}-{hash:012x}.{extension}"))
    }

    pub(super) fn save_schedule(&self, what: &str, schedule: &Schedule) -> Option<PathBuf> {
        let suppressions = self.target.suppressions.as_ref().map(|file| file.path.to_string_lossy().into_owned());
        let text = Schedule { suppressions, ..schedule.clone() }.to_string();
        let path = self.out_path(what, &text, "schedule");
        self.kept("a schedule", files::save(&path, text)).map(|()| path)
    }

    fn kept<T>(&self, what: &str, result: Result<T>) -> Option<T> {
        let out = self.options.out.display();
        result.inspect_err(|error| self.warn(format!("cannot save {what} in {out}: {}", error.root_cause()))).ok()
    }

    /// The target for replay commands. Input from a pipe is saved to a file, so that the command can name it.
    pub(super) fn replay_target(&self) -> Target {
        let mut target = self.target.clone();
        if target.input.is_stream() {
            let path = self.out_path("stdin", &target.input.digest(), "input");
            let copied = files::save_with(&path, |file| io::copy(&mut target.input.reader()?, file).map(drop));
            if self.kept("the input", copied).is_some() {
                target.input = target.input.saved_as(path);
            }
        }
        target
    }

    fn publish(&self, failure: Failure, coloured: Option<String>) {
        self.progress.print(coloured.map_or_else(|| failure.text(), |report| failure.with_replay(report)) + "\n");
        if let Some(schedule) = &failure.schedule {
            let path = PathBuf::from(schedule).with_extension("txt");
            self.kept("a report", files::save(&path, failure.text() + "\n"));
        }
        self.state().failures.push(failure);
    }
}

impl Failure {
    /// The failure of a recorded run. It is repeated by its saved schedule, or else by its seed.
    pub fn new(target: &Target, run: &Recording, seed: Option<Seed>, schedule: Option<PathBuf>) -> Failure {
        let ending = run.facts.ending;
        let source = schedule.clone().map(Source::Schedule).or(seed.map(Source::Seed));
        let steps = explain::schedule_of(target, run);
        Failure {
            kind: ending.kind().into(),
            status: target.status(ending),
            found_after: 1,
            message: unprefixed(&explain::report(target, run, false)),
            seed: seed.map(|seed| seed.to_string()),
            schedule: schedule.map(|path| path.to_string_lossy().into_owned()),
            replay: source.map(|source| target.replay(&source, ending)),
            steps: steps.steps() as u64,
            preemptions: steps.preemptions() as u64,
            signature: signature(ending, run.facts.signature),
            faults: explain::faults_of(run),
            output: [run.stdout.clone(), run.stderr.clone()],
        }
    }
}

fn unprefixed(report: &str) -> String {
    report.strip_prefix("unthread: ").unwrap_or(report).into()
}

fn signature(ending: Ending, place: u64) -> String {
    format!("{:016x}", unthread_engine::mix(place, ending.status(0).into()))
}
