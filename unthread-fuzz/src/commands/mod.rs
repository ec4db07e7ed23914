//! The command line: a module for each subcommand of `unthread`, one for `unthread-fuzz`, and the shared options.

pub mod cc;
pub mod check;
pub mod classic;
pub mod debug;
pub mod explore;
pub mod fuzz;
pub mod manuals;
pub mod options;
pub mod report;
pub mod run;
pub mod shrink;
pub mod test;
pub mod trace;

use std::process::ExitCode;

use anyhow::Result;

use crate::launch::{cleanup, signals};
use crate::terminal;

/// The status of a command that could not do its job.
pub const CANNOT: u8 = 2;

/// Find, replay and explain thread bugs
#[derive(clap::Parser)]
#[command(name = "unthread", version)]
pub enum Command {
    /// Search all the tests of a project, a build folder or a binary
    Test(test::Args),
    /// Run a program once, under one schedule
    Run(run::Args),
    /// Search for a failing schedule at random
    Fuzz(fuzz::Args),
    /// Search every schedule
    Explore(explore::Args),
    /// Make a failing schedule as simple as it can be
    Shrink(shrink::Args),
    /// Show a run step by step
    Trace(trace::Args),
    /// Repeat a run under gdb
    Debug(debug::Args),
    /// Check a past-time CTL formula over a recorded trace
    Check(check::Args),
    /// Merge the results of shards
    Report(report::Args),
    /// Compile C with instrumentation
    Cc(cc::Args),
    /// Compile C++ with instrumentation
    #[command(name = "c++")]
    Cxx(cc::Args),
    /// Write man pages and shell completions
    Manuals(manuals::Args),
    /// Turn a file of suppressions into addresses, for the library
    #[command(hide = true)]
    Suppressed(cc::SuppressedArgs),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Test(args) => test::run(args),
            Command::Run(args) => run::run(args),
            Command::Fuzz(args) => fuzz::run(args),
            Command::Explore(args) => explore::run(args),
            Command::Shrink(args) => shrink::run(args),
            Command::Trace(args) => trace::run(args),
            Command::Debug(args) => debug::run(args),
            Command::Check(args) => check::run(args),
            Command::Report(args) => report::run(args),
            Command::Cc(args) => cc::run_c(args),
            Command::Cxx(args) => cc::run_cxx(args),
            Command::Manuals(args) => manuals::run(args),
            Command::Suppressed(args) => cc::run_suppressed(args),
        }
    }
}

/// Ends a command. An error is shown, and gives the status `on_error`.
pub fn conclude(result: Result<ExitCode>, on_error: u8) -> ExitCode {
    cleanup::finish();
    result.unwrap_or_else(|error| {
        terminal::say(format_args!("{error:#}"));
        ExitCode::from(signals::status().unwrap_or(on_error))
    })
}
