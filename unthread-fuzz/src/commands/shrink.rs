//! `unthread shrink`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::Ending;
use unthread_engine::job::{Job, Record};

use super::options::{CaptureArgs, ProgramArgs, PropertyArgs, SourceArgs, duration, search_settings};
use crate::campaign::Failure;
use crate::explain;
use crate::files;
use crate::launch::{Source, signals};
use crate::terminal;
use crate::terminal::counted;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Where to save the shrunk schedule
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Print the failure as one JSON object on stdout, and nothing else there
    #[arg(long)]
    json: bool,
    /// Settle for the simplest schedule found in this time
    #[arg(long, value_name = "D", default_value = "60s", value_parser = duration)]
    time: Duration,
    #[command(flatten)]
    capture: CaptureArgs,
    #[command(flatten)]
    property: PropertyArgs,
    #[command(flatten)]
    program: ProgramArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (target, plan) = args.source.load(&args.program, search_settings())?;
    let target = args.property.apply(args.capture.apply(target)?)?;
    let directory = args.output.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    ensure!(directory.is_dir(), "cannot save {}: {} is no directory", args.output.display(), directory.display());
    signals::catch_interruptions();
    let found = target.record(&Job { plan, record: Record::Report })?;
    explain::check_carried_out(&found)?;
    match found.facts.ending {
        Ending::TimedOut => bail!("the run did not end within --timeout, so it has no schedule to shrink"),
        ending if !ending.is_failure() => bail!("the run does not fail, so there is nothing to shrink"),
        _ => ensure!(found.facts.flags & fact::LOG_OVERFLOWED == 0, "the run is too long for a schedule file"),
    }
    let before = Failure::new(&target, &found, None, None);
    let shrunk = explain::shrink_within(&target, found, args.capture.runner, args.time)?;
    files::save(&args.output, explain::schedule_of(&target, &shrunk).to_string())?;

    let seed = if let Source::Seed(seed) = args.source.source() { Some(seed) } else { None };
    let diagnostic = explain::investigate(&target, &shrunk, args.capture.runner);
    let failure = Failure { message: diagnostic.message(), ..Failure::new(&target, &shrunk, seed, Some(args.output)) };
    let [from, to] = [&before, &failure].map(|failure| {
        format!("{} and {}", counted(failure.steps, "step"), counted(failure.preemptions, "preemption"))
    });
    terminal::say(format_args!("shrunk from {from} to {to}\n"));
    terminal::show(failure.with_replay(diagnostic.render(terminal::colour())));
    if args.json {
        terminal::print(serde_json::to_string(&failure)?)?;
    }
    Ok(signals::status().unwrap_or(0).into())
}
