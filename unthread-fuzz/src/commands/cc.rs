//! `unthread cc` and `unthread c++`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, bail};

#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// The compiler's usual arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn run_c(_args: Args) -> Result<ExitCode> {
    bail!("this build has no `cc`")
}

pub fn run_cxx(_args: Args) -> Result<ExitCode> {
    bail!("this build has no `c++`")
}
