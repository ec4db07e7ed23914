//! Per-run probabilities of early timeouts, spurious wake-ups and stale reads.
//!
//! Each rate is drawn once a run (swarm testing). Many runs then have no early timeout or spurious wake-up, which could
//! mask a bug that needs none, and some runs have many.

use super::{Probability, Rng};
use crate::model::{ChoiceKind, OpKind, Threads};

const NEVER: Probability = Probability::NEVER;
const ALWAYS: Probability = Probability::ALWAYS;
const HALF: Probability = Probability::one_in(2);
const EIGHTH: Probability = Probability::one_in(8);

#[derive(Clone, Copy, Debug)]
pub struct Rates {
    /// The probability that a timer fires early when its thread is picked.
    pub early: Probability,
    /// The probability that a yield, a sleep or a failed try drops its thread's priority below all others.
    pub demote_on_yield: Probability,
    /// Whether steps that cannot race in a race-free program run at once. Hidden atomics make that lose schedules.
    pub eager: bool,
    spurious: Probability,
    stale: Probability,
}

impl Rates {
    #[inline]
    pub fn draw(rng: &mut Rng) -> Rates {
        let bits = rng.word() as usize;
        let rare = Probability::one_in(32);
        Rates {
            early: [NEVER, NEVER, NEVER, EIGHTH, HALF, ALWAYS, ALWAYS, ALWAYS][bits & 7],
            demote_on_yield: [NEVER, EIGHTH, HALF, ALWAYS][bits >> 3 & 3],
            eager: bits >> 5 & 1 == 0,
            spurious: [NEVER, NEVER, NEVER, NEVER, rare, EIGHTH, EIGHTH, HALF][bits >> 6 & 7],
            stale: [NEVER, NEVER, rare, EIGHTH, HALF, HALF, HALF, Probability::all_but_one_in(8)][bits >> 9 & 7],
        }
    }

    #[inline]
    pub fn is_eager(&self, kind: OpKind) -> bool {
        use OpKind::*;
        self.eager && matches!(kind, Start | Create | Resume | Finish | Join | Unlock | ReadUnlock | WriteUnlock)
    }

    pub fn answer(&self, threads: &Threads, rng: &mut Rng, choice: ChoiceKind, options: u32) -> u32 {
        let others = u64::from(options) - 1;
        match choice {
            ChoiceKind::Spurious if threads.candidate_count() == 0 => 0,
            ChoiceKind::Spurious | ChoiceKind::WeakFailure => u32::from(rng.hits(self.spurious)),
            ChoiceKind::Store if !rng.hits(self.stale) => 0,
            // Most bugs of ordering need the oldest store, however many came after it.
            ChoiceKind::Store if rng.one_in(2) => others as u32,
            ChoiceKind::Store => 1 + rng.below(others) as u32,
            _ => rng.below(others + 1) as u32,
        }
    }
}
