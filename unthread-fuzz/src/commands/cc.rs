//! `unthread cc` and `unthread c++`, and the hidden command that resolves suppressions for the library.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::compile::suppressions::Suppressions;
use crate::compile::{self, Language, is_suppressed_by_default, suppressed_ranges};

#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// The compiler's usual arguments. UNTHREAD_CC or UNTHREAD_CXX names the compiler
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn run_c(args: Args) -> Result<ExitCode> {
    match compile::become_compiler(Language::C, &args.arguments)? {}
}

pub fn run_cxx(args: Args) -> Result<ExitCode> {
    match compile::become_compiler(Language::Cxx, &args.arguments)? {}
}

#[derive(Debug, clap::Args)]
pub struct SuppressedArgs {
    #[arg(long)]
    file: Option<PathBuf>,
    /// What the program's `__tsan_default_suppressions` returns
    #[arg(long)]
    text: Option<OsString>,
    /// Ask only whether a default suppression names this address
    #[arg(long, conflicts_with_all = ["file", "text"])]
    default_at: Option<u64>,
    modules: Vec<PathBuf>,
}

/// Writes four native words for each suppressed range: the module's index, the start, the end, and
/// 1 if it counts only as the innermost frame.
pub fn run_suppressed(args: SuppressedArgs) -> Result<ExitCode> {
    let mut suppressions = args.file.as_deref().map(Suppressions::load).transpose()?.unwrap_or_default();
    if let Some(text) = &args.text {
        suppressions.extend(Suppressions::parse(text.as_encoded_bytes()).context("__tsan_default_suppressions")?);
    }
    let mut words = Vec::new();
    for (index, module) in args.modules.iter().enumerate() {
        let ranges = match args.default_at {
            Some(at) => Vec::from_iter(is_suppressed_by_default(module, at).then_some((at..at + 1, true))),
            None => suppressed_ranges(&suppressions, module),
        };
        for (range, top_only) in ranges {
            words.extend([index as u64, range.start, range.end, top_only.into()].map(u64::to_ne_bytes));
        }
    }
    io::stdout().write_all(words.as_flattened())?;
    Ok(ExitCode::SUCCESS)
}
