use std::process::ExitCode;

use clap::Parser;
use unthread_fuzz::commands::{self, Command};

fn main() -> ExitCode {
    commands::conclude(Command::parse().run(), commands::CANNOT)
}
