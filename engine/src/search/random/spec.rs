//! What a search is asked to do.

use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::format::seed::Seed;
use crate::model::SwitchLevel;
use crate::strategy::seeded::{Family, at_level};

/// The values of `fuzz --strategy`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StrategyName {
    #[default]
    Auto,
    Random,
    Pct,
    Pos,
    Surw,
    ReadsFrom,
}

impl StrategyName {
    pub const ALL: [StrategyName; 6] = {
        use StrategyName::*;
        [Auto, Random, Pct, Pos, Surw, ReadsFrom]
    };

    pub const fn name(self) -> &'static str {
        match self {
            StrategyName::Auto => "auto",
            StrategyName::Random => "random",
            StrategyName::Pct => "pct",
            StrategyName::Pos => "pos",
            StrategyName::Surw => "surw",
            StrategyName::ReadsFrom => "reads-from",
        }
    }

    /// Makes a search's seed from random bits, so that its first schedule is of this strategy too.
    pub fn seed_from(self, bits: [u8; 16]) -> Seed {
        at_level(self.family().unwrap_or(Family::drawn(bits[0])).seed(None, Seed(bits)), SwitchLevel::Calls)
    }

    /// The seeds that this strategy is made of, if it is made of one family.
    pub(super) fn family(self) -> Option<Family> {
        match self {
            StrategyName::Random => Some(Family::Uniform),
            StrategyName::Pct => Some(Family::Pct),
            StrategyName::Pos => Some(Family::Pos),
            StrategyName::Auto | StrategyName::Surw | StrategyName::ReadsFrom => None,
        }
    }
}

impl fmt::Display for StrategyName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl FromStr for StrategyName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<StrategyName, &'static str> {
        let named = StrategyName::ALL.into_iter().find(|strategy| strategy.name().eq_ignore_ascii_case(text.trim()));
        named.ok_or("a strategy is auto, random, pct, pos, surw or reads-from")
    }
}

/// One of several disjoint parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// From 0.
    pub index: u32,
    pub count: u32,
}

impl Default for Part {
    fn default() -> Part {
        Part { index: 0, count: 1 }
    }
}

impl Part {
    fn share<T>(self, items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        items.skip(self.index as usize).step_by(self.count.max(1) as usize)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    pub strategy: StrategyName,
    /// The first schedule after `first`, and the source of all the others. With none, the search ends there.
    pub seed: Option<Seed>,
    /// Seeds to run before any other. Every worker gets the whole list and takes its share.
    pub first: Vec<Seed>,
    /// Makes only runs that a seed gives.
    pub seeds_only: bool,
    /// None mixes the levels.
    pub level: Option<SwitchLevel>,
    pub shard: Part,
    /// Within the shard.
    pub worker: Part,
}

impl Spec {
    /// The seeds that this worker runs before it draws any, in order.
    pub(super) fn opening(&self) -> Vec<Seed> {
        let mut seeds: Vec<Seed> = self.worker.share(self.shard.share(self.first.iter().copied())).collect();
        seeds.extend(self.seed.filter(|_| self.stream() == 0));
        seeds
    }

    /// Which of the seed's random streams is this worker's.
    pub(super) fn stream(&self) -> u64 {
        u64::from(self.shard.index) << 32 | u64::from(self.worker.index)
    }
}
