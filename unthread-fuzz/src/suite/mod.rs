//! `unthread test`: finds the tests of a project, and divides a budget of time between their searches.

mod binary;
mod cargo;
mod ctest;
mod expectation;
mod find;
mod fixtures;
mod framework;
mod meson;
mod progress;
mod saved;
mod scheduler;
mod search;
mod tap;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use unthread_engine::format::ending::Ending;
use unthread_engine::format::schedule::Schedule;
use unthread_engine::format::seed::Seed;

use self::binary::Binary;
use self::expectation::Expectation;
pub use self::find::FindOptions;
use self::fixtures::{Fixture, Role};
use self::search::TestSearch;
use crate::home::Home;
use crate::launch::{Environment, NativeRun, RunnerKind, SEED_VARIABLE, Target};
use crate::shard::Shard;
use crate::summary::suite::SuiteSummary;
use crate::terminal::{counted, printable};

/// The reason of a test that was skipped for lack of time.
pub const OUT_OF_BUDGET: &str = "the budget ran out first";
/// How many lines of a command's output a message quotes.
const QUOTED_LINES: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Test {
    pub name: String,
    /// The binary, or the build system's test, that this test was split from.
    pub group: Option<String>,
    /// The command; empty only if `is_unbuilt`.
    pub words: Vec<OsString>,
    pub environment: Environment,
    /// Why the test must not run, if it must not.
    pub disabled: Option<String>,
    /// Its name if another binary had a test of that name, or had none. Schedules may have been saved under that.
    other_name: Option<String>,
    /// Whether its arguments select it from its binary's listing.
    is_selected: bool,
    is_unbuilt: bool,
    binary: Binary,
    expectation: Arc<Expectation>,
    /// How long its build system lets it run.
    timeout: Option<Duration>,
    /// No other test may run at the same time.
    is_serial: bool,
    /// Names of resources that only one run may use at a time.
    locks: Vec<String>,
    /// Indices into [`Suite::fixtures`].
    needs: Vec<usize>,
    /// The index of the fixture that is this test's native run, if the order of tests calls for one.
    own_fixture: Option<usize>,
}

#[derive(Default)]
pub struct Suite {
    pub tests: Vec<Test>,
    fixtures: Vec<Fixture>,
    pub warnings: Vec<String>,
}

/// Makes the target for a test, with the user's settings or else those of a saved schedule.
pub type Prepare<'a> = &'a (dyn Fn(&Test, Option<&Schedule>) -> Result<Target> + Sync);

pub struct Options<'a> {
    /// The time for the whole suite.
    pub budget: Duration,
    /// The most schedules for each test.
    pub schedules: Option<NonZeroU64>,
    pub jobs: u32,
    /// Real time for one run.
    pub timeout: Duration,
    /// Whether a test that is long natively gets more. Not if the user has given the timeout.
    pub may_extend_timeout: bool,
    pub runner: RunnerKind,
    pub shrink: bool,
    /// Holds a folder of saved schedules for each test that has failed.
    pub out: PathBuf,
    pub prepare: Prepare<'a>,
}

impl Options<'_> {
    /// Real time for one run of a test. A build system may allow more than the default, but a run under Unthread is
    /// slower, so less does not count.
    fn timeout_of(&self, test: &Test) -> Duration {
        test.timeout.filter(|_| self.may_extend_timeout).map_or(self.timeout, |own| own.max(self.timeout))
    }
}

impl Suite {
    /// Keeps the tests whose name has a part from `filters`, if there are any, and no part from `skips`.
    pub fn choose(&mut self, filters: &[String], skips: &[String]) -> Result<()> {
        let has_any = |test: &Test, parts: &[String]| parts.iter().any(|part| test.name.contains(part));
        let is_chosen = |test: &Test| (filters.is_empty() || has_any(test, filters)) && !has_any(test, skips);
        // A binary that is not built cannot be listed, so a filter may have been meant for one of its tests.
        let chose_none = !self.tests.iter().any(is_chosen);
        let blocks = |test: &&Test| test.is_unbuilt && test.disabled.is_none() && (chose_none || is_chosen(test));
        if let Some(test) = self.tests.iter().find(blocks) {
            bail!(
                "the test {} is not built: its program is missing. Build the tests first, or leave it out with --skip",
                printable(&test.name)
            );
        }
        let all = counted(self.tests.len() as u64, "test");
        let is_unused = |filter: &&String| !self.tests.iter().any(|test| test.name.contains(*filter));
        let unused: Vec<_> =
            filters.iter().filter(is_unused).map(|filter| format!("--filter {filter:?} matches no test")).collect();
        if chose_none && !filters.is_empty() && unused.len() == filters.len() {
            bail!("{}; --list shows the {all} that there are", unused.join("; "));
        }
        ensure!(!chose_none, "no test is left after --skip; --list shows the {all} that there are");
        self.warnings.extend(unused);
        for fixture in self.fixtures.iter_mut().filter(|it| it.role == Role::Prerequisite && has_any(&it.test, skips)) {
            fixture.test.disabled = Some("--skip leaves it out".into());
        }
        self.tests.retain(is_chosen);
        Ok(())
    }

    /// A hash of the tests' names, by which the results of shards show that they divide the same suite.
    pub fn digest(&self) -> String {
        format!("{:016x}", self.sorted_names().into_iter().fold(0, saved::hash))
    }

    /// A hash of the tests' programs, by which the results of shards show that they are of the same build.
    pub fn build(&self, prepare: Prepare<'_>) -> Result<String> {
        let mut builds = BTreeMap::new();
        for test in self.tests.iter().filter(|test| test.disabled.is_none()) {
            // A program that is refused is reported by the shard that gets it.
            if let Ok(target) = prepare(test, None)
                && let Entry::Vacant(entry) = builds.entry(target.program.path.clone())
            {
                entry.insert(Target { environment: test.environment.clone(), ..target }.build()?);
            }
        }
        // Sorted by hash, since the paths may differ between machines.
        let builds = BTreeSet::from_iter(builds.values().map(String::as_str));
        Ok(format!("{:016x}", builds.into_iter().fold(0, saved::hash)))
    }

    /// Deals the tests out in the order of their names, which is the same on every machine.
    pub fn keep_shard(&mut self, shard: Shard) {
        let dealt = self.sorted_names().into_iter().skip(shard.index as usize).step_by(shard.count as usize);
        let kept: BTreeSet<String> = dealt.map(String::from).collect();
        self.tests.retain(|test| kept.contains(&test.name));
    }

    /// Searches the tests between their fixtures, and adds the results to `summary`.
    pub fn run(&self, options: &Options<'_>, summary: &mut SuiteSummary) -> Result<()> {
        let searches = self.tests.iter().map(|test| TestSearch::new(test, options));
        let mut searches = searches.collect::<Result<Vec<_>>>()?;
        let mut fixtures = fixtures::Runner::new(&self.fixtures, options);
        let searched = search_in_order(&mut searches, &mut fixtures, options);
        let failed_fixtures = fixtures.clean_up();
        searched?;
        for search in searches {
            let (result, warnings) = search.conclude();
            summary.tests.push(result);
            summary.warnings.extend(warnings);
        }
        summary.tests.extend(failed_fixtures);
        Ok(())
    }

    fn sorted_names(&self) -> BTreeSet<&str> {
        self.tests.iter().map(|test| test.name.as_str()).collect()
    }

    /// Puts the group before each name that several tests share, and numbers those that are still alike.
    fn make_names_unique(&mut self) {
        let mut counts = BTreeMap::<String, usize>::new();
        self.tests.iter().for_each(|test| *counts.entry(test.name.clone()).or_default() += 1);
        let mut taken = BTreeSet::new();
        for test in &mut self.tests {
            test.other_name = test.group.as_ref().map(|group| format!("{group}/{}", test.name.trim_start_matches('/')));
            if let Some(qualified) = test.other_name.as_mut().filter(|_| counts[&test.name] > 1) {
                std::mem::swap(&mut test.name, qualified);
            }
            let plain = test.name.clone();
            let mut number = 1;
            while !taken.insert(test.name.clone()) {
                number += 1;
                test.name = format!("{plain} #{number}");
            }
        }
    }
}

impl Test {
    /// Whether the test's program is one of Unthread's commands.
    pub fn runs_unthread(&self) -> bool {
        let name = self.words.first().and_then(|program| Path::new(program).file_name());
        name.is_some_and(|name| name == "unthread" || name == "unthread-fuzz")
    }

    /// The test's program with these arguments, in the test's environment and without Unthread if it can be.
    fn native_command(&self, arguments: &[OsString]) -> Result<Command> {
        let mut command = Command::new(&self.words[0]);
        self.environment.apply(command.args(arguments));
        // Without a seed, a linked program would take its choices from its empty input.
        command.env(SEED_VARIABLE, Seed::default().to_string());
        if self.binary.is_linked {
            // The library works only ahead of libc, and rustc links it after.
            command.env("LD_PRELOAD", self.environment.prepended("LD_PRELOAD", Home::find()?.library()));
        }
        Ok(command)
    }

    fn run_natively(&self, timeout: Duration) -> Result<NativeRun> {
        NativeRun::capture(&mut self.native_command(&self.words[1..])?, timeout)
    }
}

/// Searches the tests in rounds, each with its share of the budget. A test that others follow is searched before its
/// native run, whose files it would otherwise meet. Most suites have one round.
fn search_in_order<'a>(
    searches: &mut [TestSearch<'a>],
    fixtures: &mut fixtures::Runner<'_>,
    options: &'a Options<'a>,
) -> Result<()> {
    let mut waiting: Vec<_> = searches.iter_mut().filter(|search| !search.is_finished()).collect();
    let mut left = options.budget;
    while !waiting.is_empty() && !left.is_zero() {
        let all = waiting.len();
        let unsearched = waiting.iter().filter_map(|search| search.test.own_fixture).collect();
        let mut round;
        (waiting, round) = waiting.into_iter().partition(|search| fixtures.would_run(&search.test.needs, &unsearched));
        if round.is_empty() {
            // The tests follow each other in a circle.
            round = std::mem::take(&mut waiting);
        }
        for search in &mut round {
            if let Err(reason) = fixtures.set_up(&search.test.needs) {
                search.skip(reason);
            }
        }
        let (started, tests) = (Instant::now(), Vec::from_iter(round.iter().map(|search| search.test)));
        scheduler::run(round, options, left.mul_f64(tests.len() as f64 / all as f64))?;
        left = left.saturating_sub(started.elapsed());
        tests.into_iter().for_each(|test| fixtures.follow_up(test));
    }
    Ok(())
}

/// How a command ended, as the end of a sentence, and the last lines that it wrote.
fn describe(run: &NativeRun) -> String {
    let mut text = match run.ending {
        Ending::Exited(status) => format!("exited with status {status}"),
        Ending::Signalled(signal) => format!("crashed with signal {signal}"),
        _ => "timed out".into(),
    };
    let output = String::from_utf8_lossy(if run.stderr.trim_ascii().is_empty() { &run.stdout } else { &run.stderr });
    let last: Vec<&str> = output.trim_end().lines().rev().take(QUOTED_LINES).collect();
    let shortened = |line: &str| printable(&line.chars().take(400).collect::<String>());
    text.extend(last.into_iter().rev().map(|line| format!("\n  | {}", shortened(line))));
    text
}

/// The stdout of a build system's command, which must succeed.
fn output_of(command: &mut Command, timeout: Duration) -> Result<Vec<u8>> {
    let run = NativeRun::capture(command, timeout)?;
    ensure!(run.ending == Ending::Exited(0), "{} {}", command.get_program().display(), describe(&run));
    Ok(run.stdout)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_system_may_only_lengthen_the_default_timeout() {
        let timeout = |own, may_extend_timeout| {
            let options = Options {
                budget: Duration::MAX,
                schedules: None,
                jobs: 1,
                timeout: Duration::from_secs(60),
                may_extend_timeout,
                runner: RunnerKind::Exec,
                shrink: false,
                out: PathBuf::new(),
                prepare: &|_, _| unreachable!("no test runs"),
            };
            options.timeout_of(&Test { timeout: Some(Duration::from_secs(own)), ..Test::default() }).as_secs()
        };
        assert_eq!([timeout(300, true), timeout(5, true), timeout(300, false)], [300, 60, 60]);
    }
}
