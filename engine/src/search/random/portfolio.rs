//! Divides the runs of a random search among the strategies.
//!
//! Each strategy has a base share, which shrinks while its runs show nothing new. Shares depend on counts alone, never
//! on the clock, so a search repeats. The guided strategies cost more, and all but stop once the search is saturated.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::StrategyName;
use super::streak::Streaks;
use crate::strategy::guided::Pace;
use crate::strategy::seeded::Family;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StrategyKind {
    Seeded(Family),
    Surw(Pace),
    ReadsFrom,
}

const AUTO: [(StrategyKind, u32); 12] = [
    (StrategyKind::ReadsFrom, 17),
    (StrategyKind::Surw(Pace::Weighted), 11),
    (StrategyKind::Seeded(Family::Pct), 8),
    (StrategyKind::Seeded(Family::Places), 7),
    (StrategyKind::Seeded(Family::Classes), 6),
    (StrategyKind::Seeded(Family::Stall), 4),
    (StrategyKind::Seeded(Family::Pos), 3),
    (StrategyKind::Surw(Pace::Alternating), 3),
    (StrategyKind::Surw(Pace::Even), 2),
    (StrategyKind::Seeded(Family::GroupedPct), 1),
    (StrategyKind::Seeded(Family::Uniform), 1),
    (StrategyKind::Seeded(Family::Sticky), 1),
];

/// The rate of a strategy whose every run is new.
const FULL: u32 = 1 << 16;
/// A rate is a moving average over about a quarter of the strategy's runs so far, and at most two to this power.
const LONGEST_MEMORY: u32 = 7;
/// The least rate of a strategy. A guided strategy falls to `SATURATED_FLOOR` once the search is saturated.
const FLOOR: u32 = FULL / 8;
const SATURATED_FLOOR: u32 = FLOOR / 256;
/// A search is saturated when it has made this many times the runs that its last discovery took (at least `GRACE`).
const SATURATED_AFTER: u64 = 16;
const GRACE: u64 = 256;
/// A guided run takes about twice as long, and mostly finds its bugs early. After so many runs its share is quartered.
const REDUCE_GUIDED_AFTER: u64 = 1 << 15;
/// Shares are worked out again after this many runs, or a sixteenth of all so far.
const RUNS_BETWEEN_REVIEWS: core::ops::RangeInclusive<u64> = 16..=1024;
const RECENT: usize = 1 << 14;

pub fn is_saturated(runs: u64, last_discovery: u64) -> bool {
    runs / SATURATED_AFTER > last_discovery.max(GRACE)
}

#[derive(Debug)]
struct Arm {
    kind: StrategyKind,
    base: u32,
    rate: u32,
    runs: u64,
    /// The end of its part of `0..2^32`.
    bound: u32,
}

#[derive(Debug)]
pub struct Portfolio {
    arms: Vec<Arm>,
    streaks: Streaks,
    latest: usize,
    runs: u64,
    next_review: u64,
    last_discovery: u64,
    /// A direct-mapped cache of recent fingerprints.
    recent: Box<[u32]>,
}

impl Portfolio {
    pub fn new(strategy: StrategyName, seeds_only: bool, phase: u32) -> Portfolio {
        let single = match strategy {
            StrategyName::Surw if !seeds_only => Some(StrategyKind::Surw(Pace::Weighted)),
            StrategyName::ReadsFrom if !seeds_only => Some(StrategyKind::ReadsFrom),
            named => named.family().map(StrategyKind::Seeded),
        };
        let mixed = AUTO.into_iter().filter(|(kind, _)| !seeds_only || matches!(kind, StrategyKind::Seeded(_)));
        let kinds: Vec<_> = single.map_or_else(|| mixed.collect(), |kind| [(kind, 1)].into());
        let arms = kinds.into_iter().map(|(kind, base)| Arm { kind, base, rate: FULL, runs: 0, bound: 0 }).collect();
        let recent = alloc::vec![0; RECENT].into();
        let streaks = Streaks::new(phase);
        let mut portfolio = Portfolio { arms, streaks, latest: 0, runs: 0, next_review: 0, last_discovery: 0, recent };
        portfolio.review();
        portfolio
    }

    #[inline]
    pub fn next(&mut self) -> StrategyKind {
        if let Some(point) = self.streaks.draw() {
            self.latest = self.arms.iter().filter(|arm| arm.bound < point).count();
        }
        self.arms[self.latest].kind
    }

    /// Remembers a fingerprint, and says whether it is new lately.
    #[inline]
    pub fn is_fresh(&mut self, fingerprint: u64) -> bool {
        let part = (fingerprint >> 32) as u32 | 1;
        core::mem::replace(&mut self.recent[fingerprint as usize % RECENT], part) != part
    }

    /// Records the result of the strategy that `next` returned.
    #[inline]
    pub fn reward(&mut self, was_new: bool) {
        let Arm { rate, runs, .. } = &mut self.arms[self.latest];
        *runs += 1;
        let memory = (*runs / 4 + 4).ilog2().min(LONGEST_MEMORY);
        *rate = *rate - rate.div_ceil(1 << memory) + if was_new { FULL >> memory } else { 0 };
        self.runs += 1;
        if self.runs >= self.next_review {
            self.review();
        }
    }

    /// The latest run was unlike any before it.
    pub fn note_discovery(&mut self) {
        self.last_discovery = self.runs;
    }

    #[inline]
    pub fn is_saturated(&self) -> bool {
        is_saturated(self.runs, self.last_discovery)
    }

    #[cold]
    fn review(&mut self) {
        self.next_review =
            self.runs + (self.runs / 16).clamp(*RUNS_BETWEEN_REVIEWS.start(), *RUNS_BETWEEN_REVIEWS.end());
        let is_saturated = self.is_saturated();
        let weight = |arm: &Arm| {
            let is_guided = !matches!(arm.kind, StrategyKind::Seeded(_));
            let floor = if is_saturated && is_guided { SATURATED_FLOOR } else { FLOOR };
            let thrift = if is_guided && self.runs > REDUCE_GUIDED_AFTER { 4 } else { 1 };
            u64::from(arm.base) * u64::from(floor + arm.rate) / thrift
        };
        let total: u64 = self.arms.iter().map(weight).sum();
        let mut so_far = 0;
        for arm in &mut self.arms {
            so_far += weight(arm);
            arm.bound = (so_far * u64::from(u32::MAX) / total) as u32;
        }
    }
}
