//! A random search: which strategy makes each run, and what it learns from them.

use alloc::vec::{IntoIter, Vec};

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng as _, SeedableRng};

use super::corpus::Corpus;
use super::distinct::DistinctSampler;
use super::fault_sweep::FaultSweep;
use super::length_estimate::LengthEstimate;
use super::levels::LevelMix;
use super::portfolio::{Portfolio, StrategyKind};
use super::profile::Profiles;
use super::sweep::Sweep;
use super::{Spec, StrategyName};
use crate::format::channel::fact;
use crate::format::seed::Seed;
use crate::job::{Job, Plan, Run};
use crate::mix;
use crate::model::SwitchLevel;
use crate::search::Search;
use crate::strategy::guided::{self, Steering, Watch};
use crate::strategy::seeded::{Family, Rng, Summary, at_level};

/// How `auto` begins. They are all seeds, so that a shallow bug comes with one.
const PRELUDE: [Family; 12] = {
    use Family::*;
    [Stall, Classes, Stall, Uniform, Stall, Classes, Pos, Stall, Places, Classes, Pct, GroupedPct]
};

/// So much of each end of the output goes into a fingerprint.
const OUTPUT_SAMPLE: usize = 64;

pub struct RandomSearch {
    opening: IntoIter<Seed>,
    /// By level, so that a search of all levels makes the very runs at calls that `--switch calls` makes.
    random: Option<[ChaCha8Rng; 3]>,
    mix: LevelMix,
    /// The level of the latest run.
    level: SwitchLevel,
    /// By level, since the runs of each have their own steps.
    learners: [Learner; 3],
    sampler: DistinctSampler,
    faults: FaultSweep,
}

/// The search at one level.
struct Learner {
    strategy: StrategyName,
    seeds_only: bool,
    drawn: u64,
    /// Whether the portfolio chose the latest run.
    was_allotted: bool,
    /// The family of the latest run, if it was a drawn seed.
    family: Option<Family>,
    portfolio: Portfolio,
    length_estimate: LengthEstimate,
    sweep: Sweep,
    profiles: Profiles,
    corpus: Corpus,
}

impl RandomSearch {
    pub fn new(spec: Spec) -> RandomSearch {
        let mut random = spec.seed.map(|seed| {
            SwitchLevel::ALL.map(|level| {
                let mut key = [0; 32];
                key[..16].copy_from_slice(&seed.0);
                key[16] = level as u8;
                let mut random = ChaCha8Rng::from_seed(key);
                random.set_stream(spec.stream());
                random
            })
        });
        let phase = random.as_mut().map_or(0, |random| random[0].next_u32());
        RandomSearch {
            opening: spec.opening().into_iter(),
            random,
            mix: LevelMix::new(spec.level),
            level: SwitchLevel::Calls,
            learners: SwitchLevel::ALL.map(|_| Learner::new(&spec, phase)),
            sampler: DistinctSampler::default(),
            faults: FaultSweep::new(phase),
        }
    }
}

impl Learner {
    fn new(spec: &Spec, phase: u32) -> Learner {
        Learner {
            strategy: spec.strategy,
            seeds_only: spec.seeds_only,
            drawn: 0,
            was_allotted: false,
            family: None,
            portfolio: Portfolio::new(spec.strategy, spec.seeds_only, phase),
            length_estimate: LengthEstimate::default(),
            sweep: Sweep::default(),
            profiles: Profiles::default(),
            corpus: Corpus::default(),
        }
    }

    #[inline]
    fn kind(&mut self) -> StrategyKind {
        self.drawn += 1;
        let is_mixed = self.strategy == StrategyName::Auto;
        if is_mixed && let Some(&family) = PRELUDE.get(self.drawn as usize - 1) {
            return StrategyKind::Seeded(family);
        }
        // The estimate of the run's length needs a walk now and then.
        if !is_mixed && self.drawn.is_power_of_two() && self.drawn.ilog2() % 3 == 2 {
            return StrategyKind::Seeded(Family::Uniform);
        }
        self.was_allotted = true;
        self.portfolio.next()
    }

    #[inline]
    fn plan(&mut self, bits: Seed) -> Plan {
        let [high, low] = bits.words();
        let rng = &mut Rng::new(high ^ low.rotate_left(32));
        let scale = self.length_estimate.scale(rng);
        match self.kind() {
            StrategyKind::Seeded(family) => {
                self.family = Some(family);
                Plan::Seed(match family {
                    Family::Stall => self.sweep.target().seed(scale, bits),
                    _ => family.seed(scale, bits),
                })
            }
            StrategyKind::Surw(pace) => {
                let (steering, watch) = match self.profiles.select(pace, rng) {
                    Some(selection) => (Steering::Surw(selection), Watch::Nothing),
                    None => (Steering::Nothing, Watch::Profile),
                };
                // The selected steps are uniform on any base. PCT switches least elsewhere, and so costs least.
                let base = rng.among(&[Family::Pos, Family::Pct, Family::Pct, Family::Pct]);
                let seed = if watch == Watch::Profile { Family::Uniform } else { base }.seed(scale, bits);
                Plan::Guided(guided::Plan { seed, steering, branches: Vec::new(), watch })
            }
            StrategyKind::ReadsFrom => Plan::Guided(self.corpus.mutate(scale, rng)),
        }
    }

    /// Says whether the run showed anything new.
    #[inline]
    fn digest(&mut self, job: &Job, run: &Run<'_>, sampler: &mut DistinctSampler) -> bool {
        let summary = Summary::from(run.facts.feedback);
        self.length_estimate.measure(summary, run.facts.steps, self.family == Some(Family::Uniform));
        if self.family == Some(Family::Stall) {
            self.sweep.advance(summary.has_stalled);
        }
        let fingerprint = fingerprint(run, summary);
        let mut is_new = self.portfolio.is_fresh(fingerprint);
        if sampler.see(is_new.then_some(fingerprint)) {
            self.portfolio.note_discovery();
        }
        match &job.plan {
            Plan::Guided(plan) if plan.watch == Watch::Pairs => {
                is_new = self.corpus.digest(plan, run.events) || self.corpus.is_worthwhile(is_new);
            }
            Plan::Guided(plan) if plan.watch == Watch::Profile => self.profiles.digest(run.events),
            _ => {}
        }
        if self.was_allotted {
            self.portfolio.reward(is_new);
        }
        // A guided plan speaks of the first process alone.
        if run.facts.flags & fact::DESCENDANT_CHOSE != 0 && !self.seeds_only {
            self.seeds_only = true;
            self.portfolio = Portfolio::new(self.strategy, true, 0);
        }
        (self.was_allotted, self.family) = (false, None);
        is_new
    }
}

/// Code between two steps may race unseen, so runs that end differently count as different.
#[inline]
fn fingerprint(run: &Run<'_>, summary: Summary) -> u64 {
    let output = run.stdout;
    let (head, rest) = output.split_at(output.len().min(OUTPUT_SAMPLE));
    let sample = head.iter().chain(&rest[rest.len().saturating_sub(OUTPUT_SAMPLE)..]);
    let ending = (output.len() as u64) << 8 | u64::from(run.facts.ending.status(0));
    let outcome = sample.fold(ending, |state, &byte| (state ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    mix(mix(summary.fingerprint, outcome), 0)
}

impl Search for RandomSearch {
    fn next(&mut self, job: &mut Job) -> bool {
        if let Some(seed) = self.opening.next() {
            self.level = self.mix.level_of(seed);
            job.plan = Plan::Seed(seed);
        } else if let Some(random) = &mut self.random {
            self.level = self.mix.next();
            let random = &mut random[self.level as usize];
            let bits = Seed::from_words([random.next_u64(), random.next_u64()]);
            job.plan = self.learners[self.level as usize].plan(bits);
            if let Plan::Seed(seed) | Plan::Guided(guided::Plan { seed, .. }) = &mut job.plan {
                *seed = at_level(*seed, self.level);
            }
            // A mutation of an earlier run needs the seed of that run, and so has its faults.
            if let Plan::Seed(seed) | Plan::Guided(guided::Plan { seed, watch: Watch::Nothing | Watch::Profile, .. }) =
                &mut job.plan
            {
                self.faults.aim(seed);
            }
        } else {
            return false;
        }
        true
    }

    fn digest(&mut self, job: &Job, run: &Run<'_>) {
        let is_new = self.learners[self.level as usize].digest(job, run, &mut self.sampler);
        self.faults.digest(Summary::from(run.facts.feedback).faults);
        self.mix.set_saturated(self.level, self.learners[self.level as usize].portfolio.is_saturated());
        self.mix.charge(self.level, run.facts.steps, run.facts.busy_time);
        self.mix.reward(self.level, run.facts.flags, is_new);
    }

    /// Every message asks for the new schedules, which a [`super::DistinctCounter`] takes in.
    fn exchange(&mut self, _message: &[u8]) -> Vec<u8> {
        postcard::to_allocvec(&self.sampler.report()).unwrap_or_default()
    }
}
