//! Gives a fault to each call site in turn.

use alloc::vec::Vec;

use crate::format::seed::Seed;
use crate::strategy::seeded::{FaultSite, FaultSummary};

/// One run in so many draws its own target. Those runs reach the sites of other processes, and some have no fault.
const UNAIMED_ONE_IN: u64 = 5;

#[derive(Debug)]
pub struct FaultSweep {
    /// For each value of [`FaultSite::by_depth`] and each rank, the most visits that a run has made.
    visits: [Vec<u32>; 2],
    runs: u64,
    turn: usize,
    /// The target of the latest run, if the sweep chose it.
    target: Option<FaultSite>,
}

impl FaultSweep {
    /// Workers with different phases begin at different sites.
    pub fn new(phase: u32) -> FaultSweep {
        FaultSweep { visits: Default::default(), runs: 0, turn: phase as usize, target: None }
    }

    /// Names the next site in `seed`. Until a run has met a site, as none does without `--faults`, the seed stays.
    #[inline]
    pub fn aim(&mut self, seed: &mut Seed) {
        if self.visits.iter().all(Vec::is_empty) {
            return;
        }
        self.runs += 1;
        if !self.runs.is_multiple_of(UNAIMED_ONE_IN) {
            self.turn += 1;
            let visits = &self.visits[self.turn % 2];
            let rank = self.turn / 2 % visits.len().max(1);
            let target = FaultSite { by_depth: self.turn % 2 == 1, rank: rank as u16 };
            *seed = target.seed(visits.get(rank).copied().unwrap_or(1), *seed);
            self.target = Some(target);
        }
    }

    #[inline]
    pub fn digest(&mut self, summary: FaultSummary) {
        let (target, visits) = (self.target.take(), &mut self.visits[usize::from(summary.by_depth)]);
        if visits.len() < summary.sites.into() {
            visits.resize(summary.sites.into(), 1);
        }
        if let Some(most) = target.and_then(|target| visits.get_mut(usize::from(target.rank))) {
            *most = summary.visits.max(*most);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::strategy::seeded::Injector;
    use crate::{Set, mix};

    /// The calls that fail in each run of a program with 100 sites, of which the first is called 1,000 times.
    fn campaign(runs: u64) -> Vec<Vec<u64>> {
        let mut sweep = FaultSweep::new(7);
        let run = |number| {
            let mut seed = Seed::from_words([mix(number, 1), mix(number, 2)]);
            sweep.aim(&mut seed);
            let mut injector = Injector::new(seed);
            let fails = |call: &u64| injector.answer([call.saturating_sub(999), 0], 2) == 1;
            let failed = (0..1_099).filter(fails).collect();
            sweep.digest(injector.summary());
            failed
        };
        (0..runs).map(run).collect()
    }

    #[test]
    fn every_site_gets_its_turn_however_often_the_others_are_called() {
        let failed: Set<u64> = campaign(260).into_iter().flatten().map(|call| call.saturating_sub(999)).collect();
        assert_eq!(failed.len(), 100);
    }

    #[test]
    fn most_runs_have_one_or_two_faults_and_late_visits_get_some() {
        let runs = campaign(2_000);
        let with = |count| runs.iter().filter(|failed| failed.len() == count).count();
        assert!(with(0) > 20 && with(2) > 300 && with(1) + with(2) > 1_700, "{:?}", [0, 1, 2].map(with));
        assert!(runs.iter().any(|failed| failed.first().is_some_and(|call| (500..1_000).contains(call))));
    }

    #[test]
    fn without_faults_no_seed_changes() {
        let (mut sweep, mut seed) = (FaultSweep::new(7), Seed([3; 16]));
        for _ in 0..10 {
            sweep.aim(&mut seed);
            sweep.digest(FaultSummary::default());
        }
        assert_eq!(seed, Seed([3; 16]));
    }
}
