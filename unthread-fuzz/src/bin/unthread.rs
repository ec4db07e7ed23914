use std::process::ExitCode;

use clap::Parser;
use unthread_fuzz::commands::Command;

fn main() -> ExitCode {
    Command::parse().run().unwrap_or_else(|error| {
        eprintln!("unthread: {error:#}");
        ExitCode::from(2)
    })
}
