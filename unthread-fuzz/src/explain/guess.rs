//! Guesses at runs with few preemptions, placed where a known failure suggests.
//!
//! Editing a schedule cannot remove a preemption that changes how often a thread goes round a loop,
//! since every later turn then ends in the wrong place. These guesses do not count steps.

use std::collections::BTreeMap;

use unthread_engine::Map;
use unthread_engine::model::event::{Event, flag, tag};
use unthread_engine::strategy::follow::{OpSite, PreemptionPlan, PreemptionPoint, SplitMix};

/// How many of the last preemptions, and of the last steps, are suspected.
const SUSPECTS: usize = 8;

#[derive(Default)]
pub struct OpSites {
    /// How often each place was reached.
    visits: BTreeMap<OpSite, u64>,
    /// Where threads were preempted, and where runnable threads stood when the run ended.
    suspects: Vec<OpSite>,
}

impl OpSites {
    pub fn add(&mut self, events: &[Event]) {
        // For each thread, how many of its coming operations are suspects.
        let mut suspected: Map<u32, usize> = Map::default();
        let (mut suspects, mut running) = (Vec::new(), 0);
        for (event, op) in events.iter().filter_map(|event| Some((event, event.op()?))) {
            let op_site = OpSite::of(&op);
            *self.visits.entry(op_site).or_default() += 1;
            match suspected.get_mut(&event.thread).filter(|left| **left > 0) {
                // The operation right after a preemption is listed twice, to be drawn more often.
                Some(left) => suspects.extend(std::iter::repeat_n(op_site, std::mem::replace(left, *left - 1))),
                None if event.tag == tag::PENDING && event.flags & flag::BLOCKED == 0 => suspects.push(op_site),
                None => {}
            }
            if event.flags & flag::PREEMPTS != 0 {
                suspected.insert(running, 2);
            }
            running = event.thread;
        }
        self.suspects.extend(&suspects[suspects.len().saturating_sub(3 * SUSPECTS)..]);
    }

    pub fn preemptions(&self, preemptions: usize, early: bool, rng: &mut SplitMix) -> PreemptionPlan {
        let points = (0..preemptions).filter_map(|_| self.point(rng)).collect();
        let (early, holds_back) = (early && rng.below(4) != 0, rng.below(2) == 0);
        PreemptionPlan { points, early, holds_back, rng: SplitMix(rng.below(u64::MAX)) }
    }

    fn point(&self, rng: &mut SplitMix) -> Option<PreemptionPoint> {
        let op_site = match rng.below(4) {
            1.. if !self.suspects.is_empty() => self.suspects[rng.below(self.suspects.len() as u64) as usize],
            _ => *self.visits.keys().nth(rng.below(self.visits.len().max(1) as u64) as usize)?,
        };
        let visits = self.visits[&op_site];
        // In a long loop the first and the last rounds are the likeliest to be special.
        let near = rng.below(visits.min(SUSPECTS as u64));
        let passes = [near, visits - 1 - near, rng.below(visits)][rng.below(3) as usize];
        Some(PreemptionPoint { op_site, passes })
    }
}
