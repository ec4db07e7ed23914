//! `unthread debug`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result};
use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::Ending;
use unthread_engine::job::{Job, Record};
use unthread_engine::model::settings::Settings;

use super::options::{ProgramArgs, SourceArgs, duration};
use crate::explain;
use crate::explain::debugger::GdbSession;
use crate::launch::{Input, RunnerKind, Target, cleanup};
use crate::terminal;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Stop before this step, and not at the failure
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    step: Option<u64>,
    /// A gdb command to run once the program has stopped; may be repeated
    #[arg(long = "ex", value_name = "COMMAND")]
    commands: Vec<OsString>,
    /// Leave gdb after those commands
    #[arg(long)]
    batch: bool,
    /// The debugger: gdb 12 or later with Python, or a wrapper such as rust-gdb
    #[arg(long, value_name = "PATH", default_value = "gdb")]
    gdb: OsString,
    /// The program's input, which it reads afresh in each replay [default: empty]
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    /// Real time for the run that is made first, to list the steps
    #[arg(long, value_name = "D", default_value = "60s", value_parser = duration)]
    timeout: Duration,
    #[command(flatten)]
    program: ProgramArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (target, plan) = args.source.load(&args.program, Settings::default())?;
    let input = args.stdin.as_deref().map_or(Ok(target.input), Input::open)?;
    let target = Target { input, timeout: args.timeout, ..target };
    let recording = target.record(&Job { plan, record: Record::Stacks })?;
    explain::check_carried_out(&recording)?;
    if recording.facts.ending == Ending::TimedOut {
        terminal::say("this run does not end; press Ctrl-C in gdb to see where it is");
    }
    if recording.facts.flags & fact::PROCESS_CHOSEN != 0 {
        terminal::say("warning: under gdb the order of processes is not replayed; `unthread trace` shows that order");
    }
    let fails = recording.facts.ending.is_failure();
    let diagnostic = fails.then(|| explain::investigate(&target, &recording, RunnerKind::Auto));
    let session = GdbSession::prepare(&target, &args.source.source(), &recording, diagnostic.as_ref(), args.step)?;

    let mut gdb = Command::new(&args.gdb);
    gdb.args(args.batch.then_some("-batch"));
    session.configure(&mut gdb);
    for command in &args.commands {
        gdb.arg("-ex").arg(command);
    }
    let cannot = || format!("cannot run {}; install gdb, or name it with --gdb", args.gdb.display());
    let mut child = gdb.spawn().with_context(cannot)?;
    // SAFETY: ignoring a signal runs no code. Ctrl-C is meant for gdb, which shares our terminal.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
    let status = child.wait()?;
    cleanup::kill_descendants();
    Ok(Ending::from_wait_status(status.into_raw()).status(target.offset).into())
}
