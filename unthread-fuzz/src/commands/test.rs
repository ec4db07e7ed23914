//! `unthread test`.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Parser;
use unthread_engine::format::schedule::Schedule;

use super::Command;
use super::options::{MAX_WORKERS, SettingsArgs, duration, search_settings, settings_from_environment};
use crate::launch::{DEFAULT_TIMEOUT, RunnerKind, Target, cleanup, offset_from_environment, signals};
use crate::shard::Shard;
use crate::suite::{self, FindOptions, Suite, Test};
use crate::summary::suite::{COMMAND, SuiteSummary, TestOutcome};
use crate::summary::{FORMAT, changed_settings, github};
use crate::terminal::{self, counted, printable};

const LISTING_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
#[command(
    after_help = "The exit status is 0 when no test failed, 1 when one did, and 2 when no test could be searched."
)]
pub struct Args {
    /// A test binary, a CMake or Meson build folder, or a Cargo project
    #[arg(value_name = "TARGET", default_value = ".")]
    targets: Vec<PathBuf>,
    /// The budget for the whole suite
    #[arg(long, value_name = "D", default_value = "60s", value_parser = duration)]
    time: Duration,
    /// At most N schedules for each test
    #[arg(short = 'n', long, value_name = "N")]
    schedules: Option<NonZeroU64>,
    /// Only the tests with this in their name; may be repeated
    #[arg(long, value_name = "PATTERN")]
    filter: Vec<String>,
    /// Leave out the tests with this in their name; may be repeated
    #[arg(long, value_name = "PATTERN")]
    skip: Vec<String>,
    /// Only print the tests
    #[arg(long)]
    list: bool,
    /// Build a Cargo project with instrumentation, to find data races and weak-memory bugs
    #[arg(long)]
    instrument: bool,
    /// More arguments for building a Cargo project's tests, such as '--workspace --features full'
    #[arg(long, value_name = "ARGUMENTS", allow_hyphen_values = true)]
    cargo: Option<String>,
    /// Workers [default: one per core]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_WORKERS)))]
    jobs: Option<u32>,
    /// Real time for one schedule [default: 60s], and for listing a binary's tests [default: 10s]
    #[arg(long, value_name = "D", value_parser = duration)]
    timeout: Option<Duration>,
    /// How runs are made
    #[arg(long, value_name = "RUNNER", default_value = "auto", ignore_case = true)]
    runner: RunnerKind,
    /// Keep failing schedules as found
    #[arg(long)]
    no_shrink: bool,
    /// Where each test's failing schedules are saved, to be tried first next time
    #[arg(long, value_name = "DIR", default_value = "unthread-out")]
    out: PathBuf,
    /// Take part I of N of the tests, counting from 0; `auto` reads it from a Slurm job array or a Kubernetes indexed job
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Print one JSON object on stdout, and nothing else there
    #[arg(long)]
    json: bool,
    /// Also write the result to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // A bad setting is the user's mistake, and must not pass for something that every test lacks.
    offset_from_environment()?;
    let (settings, _) = args.settings.apply(settings_from_environment(search_settings())?, None)?;
    cleanup::prepare()?;
    signals::catch_interruptions();

    let finding = FindOptions {
        listing_timeout: args.timeout.unwrap_or(LISTING_TIMEOUT),
        instrument: args.instrument,
        cargo_arguments: shlex::split(args.cargo.as_deref().unwrap_or("")).context("--cargo has an unclosed quote")?,
        skips: args.skip.clone(),
    };
    let mut suite = Suite::find(&args.targets, &finding)?;
    for test in suite.tests.iter_mut().filter(|test| matches!(own_command(test), Some(Command::Explore(_)))) {
        test.disabled.get_or_insert("it is an exhaustive search of its own; its build system runs it".into());
    }
    suite.choose(&args.filter, &args.skip)?;
    let prepare = |test: &Test, schedule: Option<&Schedule>| args.target(test, schedule);
    let digest = suite.digest();
    let build = (args.shard.is_some() && !args.list).then(|| suite.build(&prepare)).transpose()?;
    suite.keep_shard(args.shard.unwrap_or(Shard::WHOLE));
    if args.list {
        return list(&suite, args.json);
    }

    let options = suite::Options {
        budget: args.time,
        schedules: args.schedules,
        jobs: args.jobs.unwrap_or_else(|| thread::available_parallelism().map_or(1, |cores| cores.get() as u32)),
        timeout: args.timeout.unwrap_or(DEFAULT_TIMEOUT),
        may_extend_timeout: args.timeout.is_none(),
        runner: args.runner,
        shrink: !args.no_shrink,
        out: args.out.clone(),
        prepare: &prepare,
    };
    let mut summary = SuiteSummary {
        format: FORMAT,
        command: COMMAND.into(),
        settings: changed_settings(&settings),
        suite: digest,
        build,
        shard: args.shard,
        merged: None,
        seconds: 0.0,
        interrupted: false,
        warnings: suite.warnings.clone(),
        tests: Vec::new(),
    };
    let started = Instant::now();
    let searched = suite.run(&options, &mut summary);
    cleanup::kill_descendants();
    searched?;
    (summary.seconds, summary.interrupted) = (started.elapsed().as_secs_f64(), signals::received().is_some());
    add_warnings(&mut summary);
    let status = summary.publish(&[], args.json, args.junit.as_deref())?;
    Ok(signals::status().filter(|_| status != 1).unwrap_or(status).into())
}

impl Args {
    fn target(&self, test: &Test, schedule: Option<&Schedule>) -> Result<Target> {
        let Some(Command::Fuzz(fuzz)) = own_command(test) else {
            return self.settings.target(&test.words, search_settings(), schedule);
        };
        // The test is a search already, as from `unthread_add_test`. Its program is searched with its settings.
        let inner = fuzz.target_in(test.environment.directory.as_deref().unwrap_or(Path::new("")), schedule)?;
        let suppressions = inner.suppressions.as_ref().map(|file| file.path.clone());
        let (settings, suppressions) = self.settings.apply(inner.settings, suppressions)?;
        Ok(Target { settings, suppressions, ..inner })
    }
}

/// The test's command, if that is a subcommand of `unthread`.
fn own_command(test: &Test) -> Option<Command> {
    test.runs_unthread().then(|| Command::try_parse_from(&test.words).ok())?
}

fn list(suite: &Suite, json: bool) -> Result<ExitCode> {
    suite.warnings.iter().for_each(|warning| terminal::say(format_args!("warning: {warning}")));
    if json {
        let entry = |test: &Test| serde_json::json!({"name": test.name, "group": test.group, "reason": test.disabled});
        let tests: Vec<_> = suite.tests.iter().map(entry).collect();
        terminal::print(serde_json::json!({"format": FORMAT, "tests": tests}))?;
    } else if !suite.tests.is_empty() {
        let names: Vec<_> = suite.tests.iter().map(|test| printable(&test.name)).collect();
        terminal::print(github::as_text(&names.join("\n")))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Says what a status of 0 would hide.
fn add_warnings(summary: &mut SuiteSummary) {
    let SuiteSummary { tests, warnings, .. } = summary;
    for test in tests.iter().filter(|test| test.result == TestOutcome::Unsupported) {
        warnings.push(format!("{} is unsupported: {}", printable(&test.name), test.reason.as_deref().unwrap_or("")));
    }
    let unreached = tests.iter().filter(|test| test.reason.as_deref() == Some(suite::OUT_OF_BUDGET)).count();
    if unreached > 0 {
        warnings.push(format!("the budget ran out before {}; --time gives more", counted(unreached as u64, "test")));
    }
    let has = |wanted: fn(TestOutcome) -> bool| tests.iter().any(|test| wanted(test.result));
    if has(|result| result == TestOutcome::SingleThreaded) && !has(|result| result > TestOutcome::SingleThreaded) {
        warnings.push("no test had two threads, so there was no order of threads to vary".into());
    }
}
