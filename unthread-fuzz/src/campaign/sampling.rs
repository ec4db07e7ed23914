//! The search of `unthread fuzz` and `unthread-fuzz`: given seeds first, then runs drawn at random.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use unthread_engine::format::seed::Seed;
use unthread_engine::search::random::{DistinctCounter, Part, Spec, StrategyName};
use unthread_engine::server::protocol::SearchSpec;
use unthread_engine::strategy::follow::Outline;

use super::{Campaign, Lane, Status, Verdict};
use crate::shard::Shard;
use crate::terminal::{counted, number};

/// Long enough that asking costs nothing, and short enough that stopping seems immediate.
const BATCH_TIME: Duration = Duration::from_millis(40);
/// How long the other workers let the first one run the campaign's own seed alone.
const HEAD_START: Duration = Duration::from_millis(500);

pub struct Sampling {
    /// Seeds to run before any other.
    pub listed: Vec<Seed>,
    /// The first drawn schedule, and the source of the rest. With none, only the listed seeds are run.
    pub seed: Option<Seed>,
    pub strategy: StrategyName,
    pub seeds_only: bool,
    /// An old schedule to search near.
    pub near: Option<Outline>,
}

/// A seed from the system's entropy.
pub fn random_seed(strategy: StrategyName) -> Seed {
    let source = RandomState::new();
    strategy.seed_from(Seed::from_words([source.hash_one(0), source.hash_one(1)]).0)
}

impl Sampling {
    pub fn search(&self, campaign: &Campaign) -> Result<Verdict> {
        let shard = campaign.args.shard.unwrap_or(Shard::WHOLE);
        self.run_listed(campaign, shard)?;
        let mut verdict = Verdict::default();
        let Some(seed) = self.seed else { return Ok(verdict) };
        let tally = Mutex::new(DistinctCounter::default());
        let before = campaign.ledger().counts.schedules;
        let started = Instant::now();
        campaign.lanes(|lane| {
            campaign.until(|ledger| {
                let is_due = lane.index() == 0 || ledger.counts.schedules > before || started.elapsed() > HEAD_START;
                (ledger.is_stopped() || (is_due && ledger.inquiry.is_none())).then_some(())
            });
            self.draw(campaign, lane, shard, &tally)
        })?;

        verdict.extra.insert("seed".into(), seed.to_string().into());
        verdict.extra.insert("strategy".into(), self.strategy.name().into());
        let tally = tally.into_inner().unwrap_or_else(PoisonError::into_inner);
        if tally.distinct() > 0 && self.near.is_none() {
            let last_new = before + tally.last_new();
            verdict.extra.insert("distinct_schedules".into(), tally.distinct().into());
            verdict.extra.insert("last_new_schedule".into(), last_new.into());
            verdict.lines.push(format!("{}; the last new one was number {}", distinct(&tally), number(last_new)));
        }
        Ok(verdict)
    }

    fn run_listed(&self, campaign: &Campaign, shard: Shard) -> Result<()> {
        let share = |seeds: &[Seed], index: u32, count: u32| -> Vec<Seed> {
            seeds.iter().copied().skip(index as usize).step_by(count as usize).collect()
        };
        let listed = share(&self.listed, shard.index, shard.count);
        if listed.is_empty() {
            return Ok(());
        }
        campaign.lanes(|lane| {
            let seeds = share(&listed, lane.index(), campaign.workers());
            if !seeds.is_empty() {
                lane.begin(SearchSpec::Seeds(seeds))?;
                while lane.batch(BATCH_TIME)? == Status::Going {}
            }
            Ok(())
        })?;
        let (made, halted) =
            campaign.update(|ledger| (ledger.counts.schedules + ledger.counts.discarded, ledger.halted));
        if made < listed.len() as u64 && !halted {
            campaign.warn(format!("the search ended after {made} of the {} seeds in the file", listed.len()));
        }
        Ok(())
    }

    fn draw(
        &self,
        campaign: &Campaign,
        lane: &mut Lane<'_>,
        shard: Shard,
        tally: &Mutex<DistinctCounter>,
    ) -> Result<()> {
        if campaign.is_stopped() {
            return Ok(());
        }
        // Workers that replace others must not draw the same runs again.
        let index = campaign.ledger().replacements * campaign.workers() + lane.index();
        let spec = Spec {
            strategy: self.strategy,
            seed: self.seed,
            seeds_only: self.seeds_only,
            shard: Part { index: shard.index, count: shard.count },
            worker: Part { index, count: campaign.workers() },
            ..Spec::default()
        };
        lane.begin(match &self.near {
            Some(outline) => SearchSpec::Near(outline.clone(), spec),
            None => SearchSpec::Sample(spec),
        })?;
        let mut time = Duration::ZERO;
        while let Some(schedules) = lane.allowance() {
            let time_left = campaign.ledger().time_left();
            let batch = lane.worker()?.batch(schedules, time.min(time_left))?;
            // Now, since looking into a failure may be the end of the worker's search.
            let sightings = lane.exchange(Vec::new())?;
            let mut tally = tally.lock().unwrap_or_else(PoisonError::into_inner);
            tally.absorb(&sightings);
            campaign.set_note(format!("{}, the last new at {}", distinct(&tally), number(tally.last_new())));
            drop(tally);
            if lane.account(batch)? != Status::Going {
                break;
            }
            time = BATCH_TIME;
        }
        Ok(())
    }
}

fn distinct(tally: &DistinctCounter) -> String {
    format!("{}{}", if tally.is_exact() { "" } else { "about " }, counted(tally.distinct(), "distinct schedule"))
}
