//! Shares the runs of a campaign among the ways of making one.
//!
//! Each has a base share, which shrinks while its runs show nothing new. That depends on counts alone, never on
//! the clock, so a campaign repeats. The guided ways cost more, and shrink further.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::StrategyName;
use crate::strategy::guided::Pace;
use crate::strategy::seeded::Family;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Seeded(Family),
    Surw(Pace),
    ReadsFrom,
}

const AUTO: [(Way, u32); 11] = [
    (Way::Seeded(Family::Classes), 14),
    (Way::ReadsFrom, 14),
    (Way::Seeded(Family::Pct), 8),
    (Way::Surw(Pace::Weighted), 8),
    (Way::Seeded(Family::Pos), 5),
    (Way::Seeded(Family::Places), 5),
    (Way::Seeded(Family::Cohorts), 3),
    (Way::Surw(Pace::Alternating), 2),
    (Way::Surw(Pace::Even), 2),
    (Way::Seeded(Family::Uniform), 2),
    (Way::Seeded(Family::Sticky), 1),
];

/// The rate of a way whose every run is new.
const FULL: u32 = 1 << 16;
/// A rate is the mean over about this many runs.
const MEMORY: u32 = 64;
const RUNS_BETWEEN_REVIEWS: u32 = 64;
const RECENT: usize = 1 << 14;

#[derive(Debug)]
struct Arm {
    way: Way,
    base: u32,
    rate: u32,
    /// The end of its part of `0..2^32`.
    bound: u32,
}

#[derive(Debug)]
pub struct Portfolio {
    arms: Vec<Arm>,
    /// Goes round by the golden ratio, so that even a few runs are shared as the weights say.
    hand: u32,
    latest: usize,
    runs: u32,
    /// Parts of recent fingerprints, each at a place that the rest of it gives.
    recent: Box<[u32]>,
}

impl Portfolio {
    pub fn new(strategy: StrategyName, seeds_only: bool, hand: u32) -> Portfolio {
        let single = match strategy {
            StrategyName::Surw if !seeds_only => Some(Way::Surw(Pace::Weighted)),
            StrategyName::ReadsFrom if !seeds_only => Some(Way::ReadsFrom),
            named => named.family().map(Way::Seeded),
        };
        let mixed = AUTO.into_iter().filter(|(way, _)| !seeds_only || matches!(way, Way::Seeded(_)));
        let ways: Vec<_> = single.map_or_else(|| mixed.collect(), |way| [(way, 1)].into());
        let arms = ways.into_iter().map(|(way, base)| Arm { way, base, rate: FULL, bound: 0 }).collect();
        let mut portfolio = Portfolio { arms, hand, latest: 0, runs: 0, recent: alloc::vec![0; RECENT].into() };
        portfolio.review();
        portfolio
    }

    #[inline]
    pub fn next(&mut self) -> Way {
        self.hand = self.hand.wrapping_add(0x9e37_79b9);
        self.latest = self.arms.iter().filter(|arm| arm.bound < self.hand).count();
        self.arms[self.latest].way
    }

    /// Remembers a fingerprint, and says whether it is new lately.
    #[inline]
    pub fn is_fresh(&mut self, fingerprint: u64) -> bool {
        let part = (fingerprint >> 32) as u32 | 1;
        core::mem::replace(&mut self.recent[fingerprint as usize % RECENT], part) != part
    }

    /// Says how the way that `next` gave has done.
    #[inline]
    pub fn reward(&mut self, was_new: bool) {
        let rate = &mut self.arms[self.latest].rate;
        *rate = *rate - rate.div_ceil(MEMORY) + if was_new { FULL / MEMORY } else { 0 };
        self.runs = self.runs.wrapping_add(1);
        if self.runs.is_multiple_of(RUNS_BETWEEN_REVIEWS) {
            self.review();
        }
    }

    fn review(&mut self) {
        let weight = |arm: &Arm| {
            let floor = if matches!(arm.way, Way::Seeded(_)) { FULL / 4 } else { FULL / 128 };
            let boost = if matches!(arm.way, Way::Seeded(_)) { 3 } else { 4 };
            u64::from(arm.base) * u64::from(floor + arm.rate / 4 * boost)
        };
        let total: u64 = self.arms.iter().map(weight).sum();
        let mut so_far = 0;
        for arm in &mut self.arms {
            so_far += weight(arm);
            arm.bound = (so_far * u64::from(u32::MAX) / total) as u32;
        }
    }
}
