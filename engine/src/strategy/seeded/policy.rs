//! What the policies that rank threads have in common.

use super::Rng;
use super::rates::Rates;
use crate::Map;
use crate::model::ThreadId;

/// The top three bits of a priority. Each band outranks those before it.
pub mod band {
    /// A thread whose timer was drawn not to fire early.
    pub const DEFERRED_TIMER: u64 = 0;
    /// A thread that yielded; the latest is the lowest.
    pub const YIELDED: u64 = 1 << 61;
    /// Kept back by a guide.
    pub const HELD: u64 = 2 << 61;
    /// Past one of PCT's change points, or stalled.
    pub const LOWERED: u64 = 3 << 61;
    pub const NORMAL: u64 = 4 << 61;
    pub const EAGER: u64 = 5 << 61;

    /// The priority in `band` that these random bits give.
    #[inline]
    pub const fn within(band: u64, bits: u64) -> u64 {
        band | bits >> 3
    }
}

/// The state of a run that its policy draws on.
#[derive(Debug)]
pub struct Context {
    pub rng: Rng,
    pub rates: Rates,
    /// Steps so far that had more than one candidate.
    pub contested: u64,
}

/// How threads of one group rank among themselves.
#[derive(Clone, Copy, Debug)]
pub enum TieBreak {
    Random,
    FirstCome,
    LastCome,
    Oldest,
    Newest,
}

impl TieBreak {
    #[inline]
    pub fn rank(self, bits: u64, id: ThreadId, context: &Context) -> u32 {
        match self {
            TieBreak::Random => bits as u32,
            TieBreak::FirstCome => !context.contested as u32,
            TieBreak::LastCome => context.contested as u32,
            TieBreak::Oldest => !id.0,
            TieBreak::Newest => id.0,
        }
    }
}

/// A random rank for each group, drawn when the group first occurs. Keys hold addresses, so ranks must not depend on
/// them.
#[derive(Debug)]
pub struct Groups {
    ranks: Map<u64, u32>,
    tie_break: TieBreak,
}

impl Groups {
    /// Further groups get a new rank each time.
    const MAX: usize = 1 << 14;

    #[inline]
    pub fn new(tie_break: TieBreak, expected: usize) -> Groups {
        Groups { ranks: Map::with_capacity_and_hasher(expected, Default::default()), tie_break }
    }

    pub fn forget(&mut self) {
        self.ranks.clear();
    }

    #[inline]
    pub fn priority(&mut self, key: u64, id: ThreadId, context: &mut Context) -> u64 {
        let bits = context.rng.word();
        let fresh = (bits >> 32) as u32;
        let rank = if self.ranks.len() < Groups::MAX {
            *self.ranks.entry(key).or_insert(fresh)
        } else {
            self.ranks.get(&key).copied().unwrap_or(fresh)
        };
        band::NORMAL | u64::from(rank >> 3) << 32 | u64::from(self.tie_break.rank(bits, id, context))
    }
}
