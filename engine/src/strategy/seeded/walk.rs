//! Random walks. They are fair, so they also relieve the other policies.

use super::{Dice, Odds};
use crate::model::{Board, ThreadId};

/// Up to this many candidates are looked up by rank, which may pass a gate for each.
const FEW: u64 = 16;
const TRIES: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Walk {
    /// That the running thread goes on without a draw.
    pub stay: Odds,
    /// That a drawn timer fires early. It has a new chance at every step.
    pub early: Odds,
}

impl Walk {
    #[inline]
    pub fn pick(&self, board: &Board, dice: &mut Dice) -> ThreadId {
        let me = board.current();
        if self.stay != Odds::NEVER && dice.hits(self.stay) && board.is_runnable(me) && !board.is_yielding() {
            return me;
        }
        for _ in 0..TRIES {
            let id = any_candidate(board, dice);
            if !board.is_early(id) || dice.hits(self.early) {
                return id;
            }
        }
        board.candidates().find(|&id| !board.is_early(id)).unwrap_or(me)
    }
}

#[inline]
pub fn any_candidate(board: &Board, dice: &mut Dice) -> ThreadId {
    let (count, threads) = (u64::from(board.candidate_count()), board.ids().len() as u64);
    if count > FEW && count * FEW > threads {
        loop {
            let id = ThreadId(dice.below(threads) as u32);
            if board.is_candidate(id) {
                return id;
            }
        }
    }
    board.candidate(dice.below(count) as u32)
}
