use std::env;
use std::process::ExitCode;

use clap::Parser;
use unthread_fuzz::commands::{self, classic};

fn main() -> ExitCode {
    match classic::Args::try_parse_from(classic::normalise(env::args_os())) {
        Ok(args) => commands::conclude(classic::run(args), classic::CANNOT),
        Err(message) => {
            _ = message.print();
            ExitCode::from(if message.use_stderr() { classic::CANNOT } else { 0 })
        }
    }
}
