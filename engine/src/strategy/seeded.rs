//! The strategy that a seed stands for.

use alloc::boxed::Box;

use super::{Choice, Question, Strategy};
use crate::format::seed::Seed;
use crate::model::{Board, ThreadId};

pub fn strategy(seed: Seed) -> Box<dyn Strategy> {
    let [high, low] = seed.words();
    Box::new(Walk(crate::mix(high, low)))
}

struct Walk(u64);

impl Walk {
    fn below(&mut self, bound: u32) -> u32 {
        self.0 = self.0.wrapping_add(0xa076_1d64_78bd_642f);
        (((crate::mix(self.0, self.0.rotate_left(23)) >> 32) * u64::from(bound)) >> 32) as u32
    }
}

impl Strategy for Walk {
    fn pick(&mut self, board: &mut Board) -> Choice<ThreadId> {
        let count = board.candidate_count();
        Ok(board.candidate(if count > 1 { self.below(count) } else { 0 }))
    }

    fn choose(&mut self, board: &mut Board, question: Question, options: u32) -> Choice<u32> {
        Ok(match question {
            Question::Spurious if board.candidate_count() == 0 => 0,
            Question::Spurious | Question::WeakFailure => u32::from(self.below(16) == 0),
            _ => self.below(options),
        })
    }
}
