//! `unthread fuzz`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use unthread_engine::format::schedule::Schedule;
use unthread_engine::format::seed::Seed;
use unthread_engine::search::random::StrategyName;
use unthread_engine::strategy::follow::Outline;

use super::options::{ProgramArgs, PropertyArgs, SearchArgs, search_settings};
use crate::campaign::{Campaign, Mode};
use crate::files;
use crate::launch::Target;
use crate::search::random::{Sampling, random_seed};
use crate::seed_file;

const DEFAULT_TIME: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
#[command(after_help = "With neither -n nor --time, the search takes 10 s.")]
pub struct Args {
    #[command(flatten)]
    search: SearchArgs,
    /// The first schedule, which gives the rest; with -j1 the whole search repeats exactly
    #[arg(long, value_name = "S")]
    seed: Option<Seed>,
    /// Run the seeds in this file first, and append a new failing one
    #[arg(long, value_name = "FILE")]
    seeds: Option<PathBuf>,
    /// Follow this old schedule as far as it still applies, then search near it
    #[arg(long, value_name = "FILE")]
    schedule: Option<PathBuf>,
    /// How schedules are drawn: auto, random, pct, pos, surw or reads-from
    #[arg(long, value_name = "NAME", default_value = "auto")]
    strategy: StrategyName,
    #[command(flatten)]
    property: PropertyArgs,
    #[command(flatten)]
    program: ProgramArgs,
}

impl Args {
    /// What this command would search if it were given in `directory`, with the settings of `schedule` if there is one.
    pub(super) fn target_in(mut self, directory: &Path, schedule: Option<&Schedule>) -> Result<Target> {
        let files =
            [&mut self.search.capture.stdin, &mut self.property.property, &mut self.program.settings.suppressions];
        files.into_iter().flatten().for_each(|path| *path = directory.join(&path));
        let ProgramArgs { mut words, settings } = self.program;
        if words[0].as_encoded_bytes().contains(&b'/') {
            words[0] = directory.join(&words[0]).into();
        }
        self.search.capture.apply(self.property.apply(settings.target(&words, search_settings(), schedule)?)?)
    }
}

pub fn run(Args { mut search, seed, seeds, schedule, strategy, property, program }: Args) -> Result<ExitCode> {
    if search.schedules.is_none() {
        search.time.get_or_insert(DEFAULT_TIME);
    }
    let schedule = schedule.as_deref().map(files::read_schedule).transpose()?;
    let target = match &schedule {
        Some(schedule) => program.target_of(schedule)?,
        None => program.target(search_settings())?,
    };
    let is_new = seeds.as_ref().is_some_and(|path| matches!(path.try_exists(), Ok(false)));
    let sampling = Sampling {
        listed: seeds.as_deref().filter(|_| !is_new).map_or(Ok(Vec::new()), seed_file::read)?,
        seed: Some(seed.unwrap_or_else(|| random_seed(strategy))),
        strategy,
        // Only a failure that a seed gives can be added to the file.
        seeds_only: seeds.is_some() && strategy == StrategyName::Auto,
        near: schedule.as_ref().map(Outline::of),
    };
    let target = search.capture.apply(property.apply(target)?)?;
    let campaign = Campaign::new(target, &search.options(), Mode::Sampling { seeds: seeds.clone() })?;
    if let Some(path) = seeds.filter(|_| is_new) {
        campaign.warn(format!("there is no {} yet; the first failing seed will start it", path.display()));
    }
    let search = |campaign: &Campaign| {
        let verdict = sampling.search(campaign)?;
        campaign.target().property.iter().flat_map(|property| property.warnings()).for_each(|text| campaign.warn(text));
        Ok(verdict)
    };
    campaign.run(search)?.finish()
}
