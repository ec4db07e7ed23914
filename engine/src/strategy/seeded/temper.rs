//! How one run treats what is not a matter of rank.
//!
//! Each rate is drawn once a run. So many runs have no early timer or spurious wake-up at all
//! to spoil a bug that needs none, and some have plenty.

use super::{Dice, Odds};
use crate::model::{Board, OpKind};
use crate::strategy::Question;

const NEVER: Odds = Odds::NEVER;
const ALWAYS: Odds = Odds::ALWAYS;
const HALF: Odds = Odds::one_in(2);
const EIGHTH: Odds = Odds::one_in(8);

#[derive(Clone, Copy, Debug)]
pub struct Temper {
    /// That a timer fires early when its thread is chosen.
    pub early: Odds,
    /// That a yield, a sleep or a failed try sends its thread to the back.
    pub give_way: Odds,
    /// Whether steps that cannot race in a race-free program run at once. Hidden atomics make that lose schedules.
    pub hurried: bool,
    spurious: Odds,
    stale: Odds,
}

impl Temper {
    #[inline]
    pub fn draw(dice: &mut Dice) -> Temper {
        let bits = dice.word() as usize;
        let rare = Odds::one_in(32);
        Temper {
            early: [NEVER, NEVER, NEVER, EIGHTH, HALF, ALWAYS, ALWAYS, ALWAYS][bits & 7],
            give_way: [NEVER, EIGHTH, HALF, ALWAYS][bits >> 3 & 3],
            hurried: bits >> 5 & 1 == 0,
            spurious: [NEVER, NEVER, NEVER, NEVER, rare, EIGHTH, EIGHTH, HALF][bits >> 6 & 7],
            stale: [NEVER, NEVER, rare, EIGHTH, HALF, HALF, HALF, Odds::all_but_one_in(8)][bits >> 9 & 7],
        }
    }

    #[inline]
    pub fn hurries(&self, kind: OpKind) -> bool {
        use OpKind::*;
        self.hurried && matches!(kind, Start | Create | Resume | Finish | Join | Unlock | ReadUnlock | WriteUnlock)
    }

    pub fn answer(&self, board: &Board, dice: &mut Dice, question: Question, options: u32) -> u32 {
        let others = u64::from(options) - 1;
        match question {
            Question::Spurious if board.candidate_count() == 0 => 0,
            Question::Spurious | Question::WeakFailure => u32::from(dice.hits(self.spurious)),
            Question::Store if !dice.hits(self.stale) => 0,
            // Most bugs of ordering need the oldest store, however many came after it.
            Question::Store if dice.one_in(2) => others as u32,
            Question::Store => 1 + dice.below(others) as u32,
            Question::Waiter | Question::Value | Question::SignalTarget => dice.below(others + 1) as u32,
        }
    }
}
