//! Stalls each class of operations in turn.

use crate::strategy::seeded::StallTarget;

/// The coarsest granularity has the fewest classes, and is enough for most programs.
const TURNS: [usize; 4] = [0, 0, 1, 2];

#[derive(Debug)]
pub struct Sweep {
    turn: usize,
    /// For each granularity, the rank of the next class.
    ranks: [u16; StallTarget::GRANULARITIES],
}

impl Default for Sweep {
    /// A window opens after a thread has done something, so the very first class comes last.
    fn default() -> Sweep {
        Sweep { turn: 0, ranks: [1; StallTarget::GRANULARITIES] }
    }
}

impl Sweep {
    #[inline]
    pub fn target(&self) -> StallTarget {
        let granularity = TURNS[self.turn];
        StallTarget::new(granularity, self.ranks[granularity])
    }

    /// Moves on from the latest target. A target that the run never reached lies past the last class.
    #[inline]
    pub fn advance(&mut self, was_met: bool) {
        let rank = &mut self.ranks[TURNS[self.turn]];
        *rank = if was_met { (*rank + 1) % StallTarget::RANKS } else { 0 };
        self.turn = (self.turn + 1) % TURNS.len();
    }
}
