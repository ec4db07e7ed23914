//! `unthread-fuzz`, the small front end that deals in seeds alone.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use unthread_engine::model::settings::Settings;
use unthread_engine::search::random::StrategyName;

use super::options::{MAX_WORKERS, ProgramArgs};
use crate::campaign::{self, Campaign, Mode};
use crate::launch::{RunnerKind, signals};
use crate::search::random::{Sampling, random_seed};
use crate::seed_file;
use crate::terminal;

/// The status of an error of our own.
pub const CANNOT: u8 = 255;

/// Try seeds until a command fails, and print that seed
#[derive(Debug, clap::Parser)]
#[command(name = "unthread-fuzz", version, args_override_self = true)]
pub struct Args {
    /// Run N at a time; without N, one per core [default: 1]
    #[arg(short, long, value_name = "N", require_equals = true)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_WORKERS)))]
    parallelism: Option<Option<u32>>,
    /// Try N random seeds; without N, as many as it takes
    #[arg(short, long, value_name = "N", require_equals = true)]
    fuzz: Option<Option<u64>>,
    /// Replay the seeds in this file; with -f, go on, and append a new failing seed
    #[arg(short, long, value_name = "PATH")]
    seeds: Option<PathBuf>,
    /// The command and its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

/// Spells `-f3` and `-f 3` as `-f=3`, so that clap can tell a number from the command after a bare `-f`.
pub fn normalise(words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let is_number = |word: &OsString| !word.is_empty() && word.as_encoded_bytes().iter().all(u8::is_ascii_digit);
    let mut words = words.into_iter().peekable();
    let mut normal = Vec::from_iter(words.next());
    while let Some(word) = words.next_if(|word| word.as_encoded_bytes().starts_with(b"-") && word != "--") {
        match word.to_str().unwrap_or_default() {
            option @ ("-f" | "-p" | "--fuzz" | "--parallelism") => match words.next_if(is_number) {
                Some(number) => normal.push(format!("{option}={}", number.display()).into()),
                None => normal.push(word),
            },
            "-s" | "--seeds" => normal.extend([word].into_iter().chain(words.next())),
            joined if joined.starts_with("-f") || joined.starts_with("-p") => {
                normal.push(format!("{}={}", &joined[..2], joined[2..].trim_start_matches('=')).into());
            }
            _ => normal.push(word),
        }
    }
    normal.extend(words);
    normal
}

pub fn run(Args { parallelism, fuzz, seeds, words }: Args) -> Result<ExitCode> {
    let target = ProgramArgs::plain(words).target(Settings::default())?;
    if let (Some(path), Some(_)) = (&seeds, fuzz) {
        seed_file::open(path)?;
    }
    let listed = seeds.as_deref().map_or(Ok(Vec::new()), seed_file::read)?;
    let random = fuzz.unwrap_or(seeds.as_ref().map(|_| 0));
    // A script may read UNTHREAD_SEED, which only a new process gets. It would gain little from a faster runner.
    let runner = if target.program.starts_threads { RunnerKind::Auto } else { RunnerKind::Exec };
    let options = campaign::Options {
        schedules: random.map(|random| random.saturating_add(listed.len() as u64)).filter(|&count| count > 0),
        time: None,
        jobs: parallelism.unwrap_or(Some(1)),
        keep_going: false,
        outcomes: false,
        shrink: false,
        runner,
        out: PathBuf::new(),
        shard: None,
        json: false,
        junit: None,
    };
    let strategy = StrategyName::Auto;
    let seed = (random != Some(0)).then(|| random_seed(strategy));
    let sampling = Sampling { listed, seed, strategy, seeds_only: true, near: None };
    let campaign = Campaign::new(target, &options, Mode::Classic { seeds: seeds.filter(|_| fuzz.is_some()) })?;
    if sampling.listed.is_empty() && seed.is_none() {
        campaign.warn("there are no seeds to try");
    }
    let summary = campaign.run(|campaign| sampling.search(campaign))?.summary;
    match summary.failures.first() {
        Some(failure) => terminal::print(failure.seed.as_deref().unwrap_or_default()).map(|()| ExitCode::FAILURE),
        None => Ok(signals::status().unwrap_or(0).into()),
    }
}
