//! Random walks. They are fair, so they also serve as the fair phase of the other policies.

use super::{Probability, Rng};
use crate::model::{ThreadId, Threads};

/// Up to this many candidates, one is drawn by rank, which may visit a wait queue for each. Beyond that, thread ids are
/// drawn until one is a candidate.
const FEW: u64 = 16;
const TRIES: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Walk {
    /// The probability that the running thread continues without a draw.
    pub stay: Probability,
    /// The probability that a drawn timer fires early. It is drawn again at every step.
    pub early: Probability,
}

impl Walk {
    #[inline]
    pub fn pick(&self, threads: &Threads, rng: &mut Rng) -> ThreadId {
        let me = threads.current();
        if self.stay != Probability::NEVER && rng.hits(self.stay) && threads.is_runnable(me) && !threads.is_yielding() {
            return me;
        }
        for _ in 0..TRIES {
            let id = any_candidate(threads, rng);
            if !threads.is_early(id) || rng.hits(self.early) {
                return id;
            }
        }
        threads.candidates().find(|&id| !threads.is_early(id)).unwrap_or(me)
    }
}

#[inline]
pub fn any_candidate(threads: &Threads, rng: &mut Rng) -> ThreadId {
    let (count, total) = (u64::from(threads.candidate_count()), threads.ids().len() as u64);
    if count > FEW && count * FEW > total {
        loop {
            let id = ThreadId(rng.below(total) as u32);
            if threads.is_candidate(id) {
                return id;
            }
        }
    }
    threads.candidate(rng.below(count) as u32)
}
