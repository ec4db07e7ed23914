//! Guesses at runs with few preemptions, placed where a known failure suggests.
//!
//! Editing a schedule cannot remove a preemption that changes how often a thread goes round a loop,
//! since every later turn then ends in the wrong place. These guesses do not count steps.

use std::collections::BTreeMap;

use unthread_engine::Map;
use unthread_engine::format::event::{Event, flag, tag};
use unthread_engine::strategy::follow::{Ambush, Dice, Place, Trap};

/// How many of the last preemptions, and of the last steps, are suspected.
const SUSPECTS: usize = 8;

#[derive(Default)]
pub struct Places {
    /// How often each was come to.
    visits: BTreeMap<Place, u64>,
    /// Where threads were preempted, or would have come to next.
    suspects: Vec<Place>,
}

impl Places {
    pub fn add(&mut self, events: &[Event]) {
        // For each thread, how many of its coming operations are suspects.
        let mut suspected: Map<u32, usize> = Map::default();
        let (mut suspects, mut running) = (Vec::new(), 0);
        for (event, op) in events.iter().filter_map(|event| Some((event, event.op()?))) {
            let place = Place::of(&op);
            *self.visits.entry(place).or_default() += 1;
            match suspected.get_mut(&event.thread).filter(|left| **left > 0) {
                // The very place counts double.
                Some(left) => suspects.extend(std::iter::repeat_n(place, std::mem::replace(left, *left - 1))),
                None if event.tag == tag::PENDING && event.flags & flag::BLOCKED == 0 => suspects.push(place),
                None => {}
            }
            if event.flags & flag::PREEMPTS != 0 {
                suspected.insert(running, 2);
            }
            running = event.thread;
        }
        self.suspects.extend(&suspects[suspects.len().saturating_sub(3 * SUSPECTS)..]);
    }

    pub fn ambush(&self, preemptions: usize, early: bool, dice: &mut Dice) -> Ambush {
        let traps = (0..preemptions).filter_map(|_| self.trap(dice)).collect();
        let (early, detains) = (early && dice.below(4) != 0, dice.below(2) == 0);
        Ambush { traps, early, detains, dice: Dice(dice.below(u64::MAX)) }
    }

    fn trap(&self, dice: &mut Dice) -> Option<Trap> {
        let place = match dice.below(4) {
            1.. if !self.suspects.is_empty() => self.suspects[dice.below(self.suspects.len() as u64) as usize],
            _ => *self.visits.keys().nth(dice.below(self.visits.len().max(1) as u64) as usize)?,
        };
        let visits = self.visits[&place];
        // In a long loop the first and the last rounds are the likeliest to be special.
        let near = dice.below(visits.min(SUSPECTS as u64));
        let passes = [near, visits - 1 - near, dice.below(visits)][dice.below(3) as usize];
        Some(Trap { place, passes })
    }
}
