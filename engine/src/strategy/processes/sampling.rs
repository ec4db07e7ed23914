//! The order of processes that a seed stands for. Every draw here is frozen: a change gives seeds other schedules.

use super::{Options, ProcessOrder};
use crate::format::seed::Seed;
use crate::mix;
use crate::model::processes::{Processes, Slot};
use crate::strategy::follow::SplitMix;

/// Priorities that are drawn lie between these. A demoted process goes below all of them, and an overdue one above.
const DEMOTED: u64 = 1 << 61;
pub(super) const PROMOTED: u64 = 1 << 62;
/// A switch between processes costs as much as several system calls, so beyond this many steps they get rarer.
const LONG_RUN: u64 = 1 << 12;
const LONG_RUN_STAY: u64 = 64;

#[derive(Clone, Copy)]
pub(super) struct Sampling {
    entropy: u64,
    /// Whether the process of highest priority runs, as in PCT. Otherwise it is a random walk.
    has_priorities: bool,
    /// The mean count of picks for which the running process stays, or keeps its priority.
    mean_stay: u64,
    /// Timers may fire early at one pick in so many; never for zero.
    early_one_in: u64,
}

impl Sampling {
    pub fn of(seed: Seed) -> Sampling {
        let [high, low] = seed.words();
        let entropy = mix(mix(mix(high, 3).wrapping_add(low), 4).wrapping_add(high), 5);
        let among = |options: [u64; 4], shift: u32| options[(entropy >> shift) as usize % options.len()];
        let has_priorities = entropy >> 63 == 1;
        let mean_stay = among(if has_priorities { [4, 32, 256, 1 << 16] } else { [1, 2, 4, 16] }, 61);
        Sampling { entropy, has_priorities, mean_stay, early_one_in: among([0, 1, 4, 32], 59) }
    }

    pub fn punctual(self) -> Sampling {
        Sampling { early_one_in: 0, ..self }
    }

    pub fn pick(self, order: &mut ProcessOrder, processes: &Processes, options: &Options) -> Slot {
        let mut rng = SplitMix(order.rng.0 ^ self.entropy);
        let mean_stay = if order.steps > LONG_RUN { self.mean_stay.max(LONG_RUN_STAY) } else { self.mean_stay };
        let stays = options.continues && rng.below(mean_stay) != 0;
        let has_early = self.early_one_in != 0 && !options.early.is_empty() && rng.below(self.early_one_in) == 0;
        let count = options.candidates.len() + if has_early { options.early.len() } else { 0 };
        let picked = if self.has_priorities {
            let last = order.last;
            if !stays && processes.is_candidate(last) {
                order.demotions += 1;
                order.record(processes, last).priority = DEMOTED - order.demotions;
            }
            options.all().take(count).max_by_key(|&slot| match order.record(processes, slot).priority {
                0 => DEMOTED + mix(self.entropy, processes[slot].name) % (PROMOTED - DEMOTED),
                changed => changed,
            })
        } else {
            options.all().nth(if stays { 0 } else { rng.below(count as u64) as usize })
        };
        order.rng.0 = rng.0 ^ self.entropy;
        picked.unwrap_or(options.candidates[0])
    }
}
