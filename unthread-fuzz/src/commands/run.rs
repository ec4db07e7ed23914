//! `unthread run`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, ensure};
use unthread_engine::format::channel::{fact, option};
use unthread_engine::format::ending::{DEFAULT_OFFSET, Ending, Stop};
use unthread_engine::format::facts::Facts;
use unthread_engine::format::schedule::{self, Schedule};
use unthread_engine::format::seed::Seed;
use unthread_engine::job::{Job, Plan, Record};
use unthread_engine::model::SwitchLevel;
use unthread_engine::model::settings::{Settings, bad_value};
use unthread_engine::search::random::StrategyName;
use unthread_engine::strategy::follow;
use unthread_engine::strategy::seeded::at_level;

use super::CANNOT;
use super::options::{ProgramArgs, PropertyArgs, duration, settings_from_environment};
use crate::campaign::PATCHING_FORBIDDEN;
use crate::explain;
use crate::files;
use crate::launch::{
    FILE_VARIABLE, Recording, SCHEDULE_VARIABLE, SEED_VARIABLE, Source, Target, aborts, cleanup,
    offset_from_environment, signals, variable,
};
use crate::search::random::random_seed;
use crate::terminal;

/// The signals by which a program fails. Any other comes from outside, and is no news to the user.
const CRASHES: [i32; 7] = {
    use libc::*;
    [SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS]
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The seed: 32 hexadecimal digits [default: a new one, which is printed]
    #[arg(long, value_name = "S")]
    seed: Option<Seed>,
    /// Follow this schedule file
    #[arg(long, value_name = "FILE", conflicts_with = "seed")]
    schedule: Option<PathBuf>,
    /// Kill the program after this much real time [default: no limit]
    #[arg(long, value_name = "D", value_parser = duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    property: PropertyArgs,
    #[command(flatten)]
    program: ProgramArgs,
}

/// Bad input that the library would have met, with the stop that it would have made.
struct SyncError(Stop, Error);

pub fn run(args: Args) -> Result<ExitCode> {
    let (source, schedule) = match args.inputs() {
        Ok(inputs) => inputs,
        Err(SyncError(stop, error)) => {
            terminal::say(format_args!("{error:#}"));
            return Ok(stop.status(offset_from_environment().unwrap_or(DEFAULT_OFFSET)).into());
        }
    };
    let mut target = match &schedule {
        Some(schedule) => args.program.target_of(schedule)?,
        None => args.program.target(Settings::default())?,
    };
    target.timeout = args.timeout.unwrap_or(target.timeout);
    let target = args.property.apply(target)?;
    let Some(source) = source.or_else(|| variable(FILE_VARIABLE).is_none().then(|| draw(target.settings.switch)))
    else {
        ensure!(target.property.is_none(), "--property needs a seed or a schedule, and not {FILE_VARIABLE}");
        // The library reads the entropy file, and explains a stop itself.
        let facts = target.run_attached(&target.channel(0, None)?, None, args.timeout)?;
        return Ok(status(&target, facts));
    };
    let plan = match (&source, schedule) {
        (&Source::Seed(seed), _) => Plan::Seed(seed),
        (_, schedule) => Plan::Follow(follow::Plan::Strict(schedule.unwrap_or_default())),
    };
    let job = Job { plan, record: Record::Report };
    let channel = target.channel(option::QUIET | option::SHORT_LOG, Some(&job))?;
    let started = Instant::now();
    let facts = target.run_attached(&channel, Some(&source), args.timeout)?;
    if !needs_report(facts.ending) && target.property.is_none() {
        return Ok(status(&target, facts));
    }
    let mut run = Recording::read(&channel, job, facts, started.elapsed())?;
    if let Some(property) = &target.property {
        property.judge(&mut run)?;
        property.warnings().iter().for_each(|warning| terminal::say(format_args!("warning: {warning}")));
    }
    if needs_report(run.facts.ending) {
        terminal::show(explain::report(&target, &run, terminal::colour()));
        terminal::say(format_args!("replay: {}", target.replay(&source, run.facts.ending)));
    }
    Ok(status(&target, run.facts))
}

fn needs_report(ending: Ending) -> bool {
    match ending {
        Ending::Exited(_) => false,
        Ending::Signalled(signal) => CRASHES.contains(&signal.into()),
        Ending::Stopped(_) | Ending::TimedOut => true,
    }
}

impl Args {
    /// The run that the flags, or else the environment, ask for.
    fn inputs(&self) -> Result<(Option<Source>, Option<Schedule>), SyncError> {
        let bad = |error| SyncError(Stop::Failure, error);
        offset_from_environment().and(settings_from_environment(Settings::default())).map_err(bad)?;
        if let Some(seed) = self.seed {
            return Ok((Some(Source::Seed(seed)), None));
        }
        if let Some(path) = self.schedule.clone().or_else(|| variable(SCHEDULE_VARIABLE).map(PathBuf::from)) {
            let bytes = files::read(&path, schedule::MAX_BYTES).map_err(|error| SyncError(Stop::Io, error))?;
            let schedule = files::parse_schedule(&bytes, &path).map_err(bad)?;
            return Ok((Some(Source::Schedule(path)), Some(schedule)));
        }
        let parse = |text: String| {
            text.parse().map_err(|_| bad(Error::msg(bad_value(SEED_VARIABLE, &text, "32 hexadecimal digits"))))
        };
        Ok((variable(SEED_VARIABLE).map(parse).transpose()?.map(Source::Seed), None))
    }
}

fn draw(level: Option<SwitchLevel>) -> Source {
    let seed = at_level(random_seed(StrategyName::Auto), level.unwrap_or_default());
    terminal::say(format_args!("seed: {seed}"));
    Source::Seed(seed)
}

fn status(target: &Target, Facts { ending, flags, .. }: Facts) -> ExitCode {
    if flags & fact::PATCHING_FORBIDDEN != 0 && target.settings.switch != Some(SwitchLevel::Calls) {
        terminal::say(format_args!("warning: {PATCHING_FORBIDDEN}"));
    }
    if flags & fact::UNCONTROLLED_CHILD != 0 {
        terminal::say("the program started another that cannot be controlled, such as a static or setuid one");
        if ending == Ending::Exited(0) {
            return CANNOT.into();
        }
    }
    match ending {
        Ending::Stopped(stop) if stop.is_bug() && aborts() => (128 + libc::SIGABRT as u8).into(),
        Ending::Signalled(signal) if !CRASHES.contains(&signal.into()) => {
            cleanup::finish();
            signals::die_of(signal.into());
            target.status(ending).into()
        }
        _ => target.status(ending).into(),
    }
}
