use std::process::ExitCode;

use clap::Parser;
use unthread_fuzz::commands;

/// Find, replay and explain thread bugs.
#[derive(Parser)]
#[command(name = "unthread", version)]
enum Command {
    /// Check a past-time CTL formula over a recorded trace
    Check(commands::check::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Check(args) => commands::check::run(args),
    };
    result.unwrap_or_else(|error| {
        eprintln!("unthread: {error:#}");
        ExitCode::from(2)
    })
}
