//! Stalls each class of operations in turn.

use crate::strategy::seeded::Aim;

/// The coarsest grain has the fewest classes, and is enough for most programs.
const TURNS: [usize; 4] = [0, 0, 1, 2];

#[derive(Debug)]
pub struct Sweep {
    turn: usize,
    /// By grain: the rank of the next class.
    ranks: [u16; Aim::GRAINS],
}

impl Default for Sweep {
    /// A window opens after a thread has done something, so the very first class comes last.
    fn default() -> Sweep {
        Sweep { turn: 0, ranks: [1; Aim::GRAINS] }
    }
}

impl Sweep {
    #[inline]
    pub fn aim(&self) -> Aim {
        let grain = TURNS[self.turn];
        Aim::new(grain, self.ranks[grain])
    }

    /// Moves on from the latest aim. One that was not met was past the last class.
    #[inline]
    pub fn advance(&mut self, was_met: bool) {
        let rank = &mut self.ranks[TURNS[self.turn]];
        *rank = if was_met { (*rank + 1) % Aim::RANKS } else { 0 };
        self.turn = (self.turn + 1) % TURNS.len();
    }
}
