//! The search of `unthread fuzz` and `unthread-fuzz`: given seeds first, then runs drawn at random.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use unthread_engine::format::seed::Seed;
use unthread_engine::search::random::{DistinctCounter, Part, Spec, StrategyName};
use unthread_engine::server::protocol::SearchSpec;
use unthread_engine::strategy::follow::Outline;

use crate::campaign::{Campaign, Status, Verdict, WorkerHandle};
use crate::shard::Shard;
use crate::terminal::{counted, number};

/// The length of a batch: long enough that the request costs little, and short enough that stopping seems immediate.
const BATCH_TIME: Duration = Duration::from_millis(40);
/// How long the first worker runs alone, so that a failure of the first seed is the one reported.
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
        self.search_until(campaign, &Mutex::default(), |_| false)
    }

    /// Adds to `counter`, which may hold the schedules of earlier searches, and ends early once that `is_enough`.
    pub fn search_until(
        &self,
        campaign: &Campaign,
        counter: &Mutex<DistinctCounter>,
        is_enough: impl Fn(&DistinctCounter) -> bool + Sync,
    ) -> Result<Verdict> {
        let shard = campaign.shard();
        self.run_listed(campaign, shard)?;
        let mut verdict = Verdict::default();
        let Some(seed) = self.seed else { return Ok(verdict) };
        let before = campaign.state().counts.schedules;
        let started = Instant::now();
        campaign.on_each_worker(|handle| {
            campaign.wait_until(|state| {
                let is_due = handle.index() == 0 || state.counts.schedules > before || started.elapsed() > HEAD_START;
                (state.is_stopped() || (is_due && state.paused_at.is_none())).then_some(())
            });
            self.draw(campaign, handle, counter, &is_enough)
        })?;

        verdict.extra.insert("seed".into(), seed.to_string().into());
        verdict.extra.insert("strategy".into(), self.strategy.name().into());
        let counter = counter.lock().unwrap_or_else(PoisonError::into_inner);
        if counter.distinct() > 0 && self.near.is_none() {
            let last_new = before + counter.last_new();
            verdict.extra.insert("distinct_schedules".into(), counter.distinct().into());
            verdict.extra.insert("last_new_schedule".into(), last_new.into());
            verdict.lines.push(format!("{}; the last new one was number {}", distinct(&counter), number(last_new)));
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
        campaign.on_each_worker(|handle| {
            let seeds = share(&listed, handle.index(), campaign.workers());
            if !seeds.is_empty() {
                handle.begin(SearchSpec::Seeds(seeds))?;
                while handle.batch(BATCH_TIME)? == Status::Going {}
            }
            Ok(())
        })?;
        let (made, halted) = {
            let state = campaign.state();
            (state.counts.schedules + state.counts.discarded, state.halted)
        };
        if made < listed.len() as u64 && !halted {
            campaign.warn(format!("the search ended after {made} of the {} seeds in the file", listed.len()));
        }
        Ok(())
    }

    fn draw(
        &self,
        campaign: &Campaign,
        handle: &mut WorkerHandle<'_>,
        counter: &Mutex<DistinctCounter>,
        is_enough: impl Fn(&DistinctCounter) -> bool,
    ) -> Result<()> {
        let shard = campaign.shard();
        if campaign.is_stopped() {
            return Ok(());
        }
        // Workers that replace others must not draw the same runs again.
        let index = campaign.state().replacements * campaign.workers() + handle.index();
        let spec = Spec {
            strategy: self.strategy,
            seed: self.seed,
            seeds_only: self.seeds_only,
            level: campaign.target().settings.switch,
            shard: Part { index: shard.index, count: shard.count },
            worker: Part { index, count: campaign.workers() },
            ..Spec::default()
        };
        handle.begin(match &self.near {
            Some(outline) => SearchSpec::Near(outline.clone(), spec),
            None => SearchSpec::Sample(spec),
        })?;
        let mut time = Duration::ZERO;
        while let Some(schedules) = handle.reserve_schedules() {
            let time_left = campaign.state().time_left();
            let batch = handle.worker()?.batch(schedules, time.min(time_left))?;
            // Fetched before the batch is recorded, since handling a failure may end the worker's search.
            let fingerprints = handle.exchange(Vec::new())?;
            let mut seen = counter.lock().unwrap_or_else(PoisonError::into_inner);
            seen.absorb(&fingerprints);
            campaign.set_note(format!("{}, the last new at {}", distinct(&seen), number(seen.last_new())));
            drop(seen);
            if handle.record_batch(batch)? != Status::Going
                || is_enough(&counter.lock().unwrap_or_else(PoisonError::into_inner))
            {
                break;
            }
            time = BATCH_TIME;
        }
        Ok(())
    }
}

fn distinct(counter: &DistinctCounter) -> String {
    format!("{}{}", if counter.is_exact() { "" } else { "about " }, counted(counter.distinct(), "distinct schedule"))
}
