//! The arguments that several commands share.

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result};
use unthread_engine::format::schedule::Schedule;
use unthread_engine::format::seed::Seed;
use unthread_engine::job::Plan;
use unthread_engine::model::settings::{Settings, parse_duration};
use unthread_engine::strategy::follow;

use crate::campaign;
use crate::events::Property;
use crate::files;
use crate::launch::{Input, RunnerKind, SUPPRESSIONS_VARIABLE, Source, SuppressionFile, Target, variable};
use crate::shard::Shard;

pub const MAX_WORKERS: u32 = 4096;

/// The program, and the settings of its runs.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ProgramArgs {
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub words: Vec<OsString>,
    #[command(flatten)]
    pub settings: SettingsArgs,
}

/// The settings of a program's runs.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct SettingsArgs {
    /// How long runnable threads may be held back while time passes: 0, a duration, or `any` [default: 30ms]
    #[arg(long, value_name = "D", value_parser = setting("slack"), help_heading = "Settings")]
    slack: Option<String>,
    /// Never wake a condition wait, or fail a weak compare-exchange, for no reason
    #[arg(long, help_heading = "Settings")]
    no_spurious: bool,
    /// Do as glibc does on an illegal operation, rather than stop
    #[arg(long, help_heading = "Settings")]
    no_strict: bool,
    /// Do not stop at a data race
    #[arg(long, help_heading = "Settings")]
    no_races: bool,
    /// `c11`, or `sc` for sequential consistency [default: c11, and sc in `explore`]
    #[arg(long, value_name = "MODEL", value_parser = setting("memory-model"), help_heading = "Settings")]
    memory_model: Option<String>,
    /// Stop a run as a livelock after this many steps; 0 is no limit [default: 1000000000]
    #[arg(long, value_name = "N", value_parser = setting("max-steps"), help_heading = "Settings")]
    max_steps: Option<String>,
    /// The processor count that the program sees [default: 4]
    #[arg(long, value_name = "N", value_parser = setting("cpus"), help_heading = "Settings")]
    cpus: Option<String>,
    /// Keep each run's changes to files, and its ports, private to that run [default: in searches]
    #[arg(long, overrides_with = "no_isolation", help_heading = "Settings")]
    isolation: bool,
    /// Let runs change real files, and listen on real ports
    #[arg(long, overrides_with = "isolation", help_heading = "Settings")]
    no_isolation: bool,
    /// Where threads of an unmodified binary may switch: calls, atomics, accesses or auto [default: auto]
    #[arg(long, value_name = "LEVEL", value_parser = setting("switch"), help_heading = "Settings")]
    switch: Option<String>,
    /// Unusual results that calls may give: some of short-io, interrupt, event-order, resource and allocation, with
    /// commas between them, or all [default: none]
    #[arg(long, value_name = "LIST", value_parser = setting("faults"), help_heading = "Settings")]
    faults: Option<String>,
    /// Overlook the data races that this file names, in ThreadSanitizer's format
    #[arg(long, value_name = "FILE", help_heading = "Settings")]
    pub suppressions: Option<PathBuf>,
}

impl ProgramArgs {
    /// A program with no flags for its settings.
    pub fn plain(words: Vec<OsString>) -> ProgramArgs {
        ProgramArgs { words, ..ProgramArgs::default() }
    }

    /// The program, with `defaults` changed by the environment and then by the flags.
    pub fn target(&self, defaults: Settings) -> Result<Target> {
        self.settings.target(&self.words, defaults, None)
    }

    /// The program, with the settings of a schedule changed by the flags alone.
    pub fn target_of(&self, schedule: &Schedule) -> Result<Target> {
        self.settings.target(&self.words, Settings::default(), Some(schedule))
    }
}

impl SettingsArgs {
    /// A program whose settings are those of `schedule`, or else `defaults` and the environment's, changed by the flags.
    pub fn target(&self, words: &[OsString], defaults: Settings, schedule: Option<&Schedule>) -> Result<Target> {
        let (settings, suppressions) = match schedule {
            Some(schedule) => self.apply(schedule.settings, schedule.suppressions.clone().map(PathBuf::from))?,
            None => self.apply(settings_from_environment(defaults)?, None)?,
        };
        Ok(Target { suppressions, ..Target::new(words, settings)? })
    }

    /// Changes the settings and the file of suppressions as the flags say.
    pub fn apply(
        &self,
        mut settings: Settings,
        suppressions: Option<PathBuf>,
    ) -> Result<(Settings, Option<SuppressionFile>)> {
        let off = |given: bool| given.then_some("false");
        let flags = [
            ("slack", self.slack.as_deref()),
            ("spurious", off(self.no_spurious)),
            ("strict", off(self.no_strict)),
            ("races", off(self.no_races)),
            ("memory-model", self.memory_model.as_deref()),
            ("max-steps", self.max_steps.as_deref()),
            ("cpus", self.cpus.as_deref()),
            ("isolation", off(self.no_isolation).or(self.isolation.then_some("true"))),
            ("switch", self.switch.as_deref()),
            ("faults", self.faults.as_deref()),
        ];
        for (name, value) in flags {
            value.map_or(Ok(()), |value| settings.set(name, value)).map_err(Error::msg)?;
        }
        let inherited = suppressions.or_else(|| variable(SUPPRESSIONS_VARIABLE).map(PathBuf::from));
        let suppressions = self.suppressions.clone().or(inherited).map(SuppressionFile::load).transpose()?;
        Ok((settings, suppressions))
    }
}

/// What the searches start from, in place of the defaults of a single run.
pub fn search_settings() -> Settings {
    Settings { isolation: true, ..Settings::default() }
}

pub fn settings_from_environment(mut settings: Settings) -> Result<Settings> {
    settings.apply_environment(variable).map_err(Error::msg)?;
    Ok(settings)
}

/// Which run to repeat. One of the two is required.
#[derive(Clone, Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct SourceArgs {
    /// The run that this seed gives: 32 hexadecimal digits
    #[arg(long, value_name = "S")]
    seed: Option<Seed>,
    /// The run in this schedule file
    #[arg(long, value_name = "FILE")]
    schedule: Option<PathBuf>,
}

impl SourceArgs {
    pub fn source(&self) -> Source {
        self.schedule.clone().map_or_else(|| Source::Seed(self.seed.unwrap_or_default()), Source::Schedule)
    }

    /// The program with the settings of that run, and the plan that repeats it. A seed starts from `defaults`.
    pub fn load(&self, program: &ProgramArgs, defaults: Settings) -> Result<(Target, Plan)> {
        match self.source() {
            Source::Seed(seed) => Ok((program.target(defaults)?, Plan::Seed(seed))),
            Source::Schedule(path) => {
                let schedule = files::read_schedule(&path)?;
                Ok((program.target_of(&schedule)?, Plan::Follow(follow::Plan::Strict(schedule))))
            }
        }
    }
}

/// For the commands that run the program apart from the terminal.
#[derive(Clone, Debug, clap::Args)]
pub struct CaptureArgs {
    /// The input of every schedule; `-` is our own [default: empty]
    #[arg(long, value_name = "FILE")]
    pub stdin: Option<PathBuf>,
    /// Real time for one schedule
    #[arg(long, value_name = "D", default_value = "60s", value_parser = duration)]
    pub timeout: Duration,
    /// How runs are made
    #[arg(long, value_name = "RUNNER", default_value = "auto", ignore_case = true)]
    pub runner: RunnerKind,
}

impl CaptureArgs {
    pub fn apply(&self, target: Target) -> Result<Target> {
        let input = self.stdin.as_deref().map_or(Ok(target.input), Input::open)?;
        Ok(Target { input, timeout: self.timeout, ..target })
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct PropertyArgs {
    /// Fail a run unless this file's past-time formula holds for its `unthread_event`s, as `check` judges it
    #[arg(long, value_name = "FILE")]
    pub property: Option<PathBuf>,
}

impl PropertyArgs {
    pub fn apply(&self, mut target: Target) -> Result<Target> {
        if let Some(path) = &self.property {
            target.property = Some(Arc::new(Property::read(path)?));
        }
        Ok(target)
    }
}

/// The options of `fuzz` and `explore`.
#[derive(Clone, Debug, clap::Args)]
pub struct SearchArgs {
    /// Stop after N schedules
    #[arg(short = 'n', long, value_name = "N")]
    pub schedules: Option<NonZeroU64>,
    /// Stop after a duration, such as 30s or 5m
    #[arg(long, value_name = "D", value_parser = duration)]
    pub time: Option<Duration>,
    /// Workers [default: one per core]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_WORKERS)))]
    pub jobs: Option<u32>,
    /// Go on after a failure, and report each distinct failure once
    #[arg(long)]
    pub keep_going: bool,
    /// Go on after a failure, and list each distinct pair of stdout and status
    #[arg(long)]
    pub outcomes: bool,
    /// Keep failing schedules as found
    #[arg(long)]
    pub no_shrink: bool,
    #[command(flatten)]
    pub capture: CaptureArgs,
    /// Where schedules and reports are saved
    #[arg(long, value_name = "DIR", default_value = "unthread-out")]
    pub out: PathBuf,
    /// Do part I of N, counting from 0; `auto` reads it from a Slurm job array or a Kubernetes indexed job
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Print one JSON object on stdout, and nothing else there
    #[arg(long)]
    pub json: bool,
    /// Also write the result to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
}

impl SearchArgs {
    /// All but `--stdin` and `--timeout`, which [`CaptureArgs::apply`] puts into the target.
    pub fn options(&self) -> campaign::Options {
        campaign::Options {
            schedules: self.schedules.map(u64::from),
            time: self.time,
            jobs: self.jobs,
            keep_going: self.keep_going,
            outcomes: self.outcomes,
            shrink: !self.no_shrink,
            runner: self.capture.runner,
            out: self.out.clone(),
            shard: self.shard,
            json: self.json,
            junit: self.junit.clone(),
        }
    }
}

/// Reads a time above zero. A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let nanoseconds = parse_duration(text).or_else(|| parse_duration(&format!("{text}s"))).filter(|&time| time > 0);
    nanoseconds.map(Duration::from_nanos).ok_or("it takes a duration above zero, such as 500ms, 30s, 5m or 2h")
}

fn setting(name: &'static str) -> impl Fn(&str) -> Result<String, String> + Clone {
    move |value| {
        Settings::default().set(name, value).map(|()| value.into()).map_err(|takes| format!("it takes {takes}"))
    }
}
