//! Counts distinct schedules in bounded memory, by adaptive sampling (Flajolet, 1990).
//!
//! A sample holds every fingerprint that begins with `level` zero bits, and the level
//! rises when it is full. So the count is exact at first, and later within about 2%.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::Set;

const CAPACITY: usize = 7_000;

#[derive(Debug, Default)]
struct Sample {
    fingerprints: Set<u64>,
    level: u32,
}

impl Sample {
    /// Whether the fingerprint is in the sampled part and new.
    #[inline]
    fn insert(&mut self, fingerprint: u64) -> bool {
        let is_new = fingerprint.leading_zeros() >= self.level && self.fingerprints.insert(fingerprint);
        while is_new && self.fingerprints.len() > CAPACITY {
            self.raise(self.level + 1);
        }
        is_new
    }

    fn raise(&mut self, level: u32) {
        if level > self.level {
            self.level = level;
            let kept: Vec<u64> = self.fingerprints.drain().filter(|print| print.leading_zeros() >= level).collect();
            self.fingerprints.extend(kept);
        }
    }
}

/// What a worker has seen since it was last asked: the reply to any message to a search.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NewSchedules {
    level: u32,
    runs: u64,
    /// Each new fingerprint, with how many of `runs` it took.
    fresh: Vec<(u64, u64)>,
}

/// A worker's side of the count.
#[derive(Debug, Default)]
pub(super) struct DistinctSampler {
    sample: Sample,
    unreported: NewSchedules,
}

impl DistinctSampler {
    /// Counts a run, and says whether it was new. One that is known not to be needs no fingerprint.
    #[inline]
    pub fn see(&mut self, fingerprint: Option<u64>) -> bool {
        let DistinctSampler { sample, unreported } = self;
        unreported.runs += 1;
        let Some(fingerprint) = fingerprint.filter(|&print| sample.insert(print)) else { return false };
        unreported.fresh.push((fingerprint, unreported.runs));
        if unreported.fresh.len() > 2 * CAPACITY {
            unreported.fresh.retain(|(print, _)| print.leading_zeros() >= sample.level);
        }
        true
    }

    pub fn report(&mut self) -> NewSchedules {
        NewSchedules { level: self.sample.level, ..core::mem::take(&mut self.unreported) }
    }
}

/// The driver's side of the count, over all workers.
#[derive(Debug, Default)]
pub struct DistinctCounter {
    sample: Sample,
    runs: u64,
    last_new: u64,
}

impl DistinctCounter {
    /// Takes in a search's reply, and says whether it held a new schedule.
    pub fn absorb(&mut self, reply: &[u8]) -> bool {
        let Ok(new_schedules) = postcard::from_bytes::<NewSchedules>(reply) else {
            return false;
        };
        let before = self.last_new;
        self.sample.raise(new_schedules.level);
        for (fingerprint, run) in new_schedules.fresh {
            if self.sample.insert(fingerprint) {
                self.last_new = self.runs + run;
            }
        }
        self.runs += new_schedules.runs;
        self.last_new != before
    }

    /// How many schedules differed in more than the order of independent steps.
    pub fn distinct(&self) -> u64 {
        ((self.sample.fingerprints.len() as u64) << self.sample.level.min(48)).min(self.runs)
    }

    /// Whether [`DistinctCounter::distinct`] is a count rather than an estimate.
    pub fn is_exact(&self) -> bool {
        self.sample.level == 0
    }

    /// The number, from 1, of the latest schedule that was new.
    pub fn last_new(&self) -> u64 {
        self.last_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(workers: &[core::ops::Range<u64>]) -> DistinctCounter {
        let mut tally = DistinctCounter::default();
        for schedules in workers {
            let mut sampler = DistinctSampler::default();
            schedules.clone().for_each(|number| _ = sampler.see(Some(crate::mix(crate::mix(1, number), 2))));
            assert!(sampler.unreported.fresh.len() <= 2 * CAPACITY);
            tally.absorb(&postcard::to_allocvec(&sampler.report()).unwrap());
        }
        tally
    }

    #[test]
    fn what_two_workers_both_saw_counts_once() {
        let tally = tally(&[0..100, 50..120, 0..120]);
        assert_eq!((tally.distinct(), tally.last_new(), tally.is_exact()), (120, 170, true));
    }

    #[test]
    fn a_large_count_is_close() {
        let tally = tally(&[0..600_000, 400_000..1_000_000]);
        assert!(!tally.is_exact() && tally.distinct().abs_diff(1_000_000) < 50_000, "{}", tally.distinct());
    }
}
