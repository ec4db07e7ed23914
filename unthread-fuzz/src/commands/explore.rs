//! `unthread explore`.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use unthread_engine::model::settings::{MemoryModel, Settings};

use super::options::{ProgramArgs, SearchArgs, search_settings};
use crate::campaign::{Campaign, Mode};
use crate::search::{ExhaustiveOptions, dpor, states};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Reduction {
    /// One schedule for each order of conflicting steps
    Dpor,
    /// Every schedule
    None,
}

#[derive(Debug, clap::Args)]
#[command(
    after_help = "The exit status is 0 when every schedule passed, 1 when one failed, and 3 when a limit came first."
)]
pub struct Args {
    #[command(flatten)]
    pub search: SearchArgs,
    /// Which schedules to leave out as equivalent [default: dpor, and none with --preemptions]
    #[arg(long, value_name = "HOW", ignore_case = true)]
    pub reduction: Option<Reduction>,
    /// Try only the schedules with at most N preemptions, and all of those
    #[arg(long, value_name = "N")]
    pub preemptions: Option<u32>,
    /// Follow no run for more than N steps
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub max_depth: Option<u64>,
    /// Follow a loop that seems to wait for N rounds before the other threads must run
    #[arg(long, value_name = "N")]
    pub spins: Option<NonZeroU32>,
    /// Stop when the search needs more memory than this, such as 512M or 8G [default: half of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub max_memory: Option<u64>,
    /// Count a deadlock as a normal end
    #[arg(long)]
    pub no_deadlocks: bool,
    /// Require that every fair run ends
    #[arg(long, help_heading = "Programs that observe their state")]
    pub termination: bool,
    /// Treat threads with the same routine and argument as interchangeable
    #[arg(long, help_heading = "Programs that observe their state")]
    pub symmetry: bool,
    /// Draw the state graph, as SVG
    #[arg(long, value_name = "FILE", help_heading = "Programs that observe their state")]
    pub graph: Option<PathBuf>,
    #[command(flatten)]
    pub program: ProgramArgs,
}

fn size(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_ascii_uppercase();
    let (digits, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim_start() {
        "" | "B" => Some(0),
        "K" | "KB" | "KIB" => Some(10),
        "M" | "MB" | "MIB" => Some(20),
        "G" | "GB" | "GIB" => Some(30),
        "T" | "TB" | "TIB" => Some(40),
        _ => None,
    };
    let bytes = digits.parse::<u64>().ok().zip(shift).and_then(|(count, shift)| count.checked_mul(1 << shift));
    bytes.filter(|&bytes| bytes > 0).ok_or("it takes a size above zero, such as 512M or 8G")
}

pub fn run(args: Args) -> Result<ExitCode> {
    let target = args.program.target(Settings { memory_model: MemoryModel::Sc, ..search_settings() })?;
    let target = args.search.capture.apply(target)?;
    let options = ExhaustiveOptions {
        search: args.search.options(),
        reduce: args.reduction.map(|reduction| reduction == Reduction::Dpor),
        preemptions: args.preemptions,
        max_depth: args.max_depth,
        spins: args.spins.map(u32::from),
        max_memory: args.max_memory,
        no_deadlocks: args.no_deadlocks,
        termination: args.termination,
        symmetry: args.symmetry,
        graph: args.graph,
    };
    let mode = Mode::Exhaustive { allows_deadlocks: options.no_deadlocks };
    let campaign = Campaign::new(target.clone(), &options.search, mode)?;
    match campaign.run(|campaign| dpor::search(campaign, &options)) {
        Err(error) => states::explore(target, &options, error.downcast::<dpor::ObservesState>()?.in_first_run),
        Ok(concluded) => concluded.finish(),
    }
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn sizes_are_binary_and_above_zero() {
        assert_eq!(["100", "2k", "512 MiB", "8GB"].map(size), [Ok(100), Ok(2 << 10), Ok(512 << 20), Ok(8 << 30)]);
        assert!(["", "0", "-1", "1.5G", "G", "3X", "99999999999T"].into_iter().all(|text| size(text).is_err()));
    }
}
