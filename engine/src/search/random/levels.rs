//! Shares the runs of a search among the levels at which threads switch.
//!
//! More scheduling points reach more bugs, and make each one less likely. So the calls keep more than half of the
//! runs, until theirs have long shown nothing new. A finer level loses most of its share while its runs show nothing
//! new, since they also cost more. And however much more they cost, each takes only a bounded part of the time.

use super::streak::Streaks;
use crate::format::channel::fact;
use crate::format::seed::Seed;
use crate::job::Plan;
use crate::model::SwitchLevel;

/// By level: the share of a level whose every run is new.
const SHARES: [u32; 3] = [13, 4, 8];
/// The rate of such a level.
const FULL: u32 = 1 << 16;
/// The part of its share that a finer level keeps in any case.
const FLOOR: u32 = FULL / 4;
/// The part that it keeps once its search is saturated.
const SATURATED_FLOOR: u32 = FLOOR / 16;
/// A rate is a moving average over about two to this power of the level's runs.
const MEMORY: u32 = 10;
/// The calls are exhausted after this many times the runs that their last new one took, or that `GRACE` runs took.
const EXHAUSTED_AFTER: u64 = 16;
const GRACE: u64 = 16;
/// The new runs of finer levels then count so many times, up to this many runs at calls. Later their cost matters more.
const BOOST: u32 = 4;
const BOOST_UNTIL: u64 = 1 << 13;
/// The runs of a finer level may cost so many times as much as those at calls, in all.
const MOST_COST: u64 = 2;
/// Estimates in nanoseconds, of a run and of a step with the probes before it. Real times would make a search unrepeatable.
const RUN_COST: u64 = 30_000;
const STEP_COST: u64 = 500;

#[derive(Debug)]
pub struct LevelMix {
    fixed: Option<SwitchLevel>,
    /// The facts of all runs so far.
    facts: u32,
    /// By level: how many of its runs are new.
    rates: [u32; 3],
    floors: [u32; 3],
    costs: [u64; 3],
    /// The runs at calls so far, and up to the last new one.
    call_runs: u64,
    last_new_call_run: u64,
    streaks: Streaks,
    latest: SwitchLevel,
}

impl LevelMix {
    pub fn new(fixed: Option<SwitchLevel>) -> LevelMix {
        LevelMix {
            fixed,
            facts: 0,
            rates: [FULL; 3],
            floors: [FLOOR; 3],
            costs: [0; 3],
            call_runs: 0,
            last_new_call_run: GRACE,
            streaks: Streaks::new(0),
            latest: SwitchLevel::Calls,
        }
    }

    /// The level at which a given seed will run.
    pub fn level_of(&self, seed: Seed) -> SwitchLevel {
        Plan::Seed(seed).switching(self.fixed).level
    }

    #[inline]
    pub fn next(&mut self) -> SwitchLevel {
        let has_finer_level = self.facts & (fact::PROBED | fact::ATOMICS_DIFFER) != 0;
        if self.fixed.is_some() || !has_finer_level || self.facts & fact::MARKS_STEPS != 0 {
            return self.fixed.unwrap_or_default();
        }
        let Some(point) = self.streaks.draw() else { return self.latest };
        let weight = |level: SwitchLevel| {
            let is_affordable = self.costs[level as usize] / MOST_COST <= self.costs[SwitchLevel::Calls as usize];
            let rate = (self.boost() * self.rates[level as usize]).max(self.floors[level as usize]);
            if is_affordable { SHARES[level as usize] * rate } else { 0 }
        };
        let calls = SHARES[SwitchLevel::Calls as usize] * FULL;
        // That level may only repeat the calls.
        let atomics = if self.facts & fact::ATOMICS_DIFFER != 0 { weight(SwitchLevel::Atomics) } else { 0 };
        // An instrumented program has only the locked instructions of its uninstrumented code.
        let total = calls + atomics + if self.facts & fact::PROBED != 0 { weight(SwitchLevel::Accesses) } else { 0 };
        self.latest = match ((u64::from(!point) * u64::from(total)) >> 32) as u32 {
            drawn if drawn < calls => SwitchLevel::Calls,
            drawn if drawn < calls + atomics => SwitchLevel::Atomics,
            _ => SwitchLevel::Accesses,
        };
        self.latest
    }

    #[inline]
    fn boost(&self) -> u32 {
        let are_calls_exhausted = self.call_runs / EXHAUSTED_AFTER > self.last_new_call_run;
        if are_calls_exhausted && self.call_runs < BOOST_UNTIL { BOOST } else { 1 }
    }

    /// Counts the cost of a run.
    #[inline]
    pub fn charge(&mut self, level: SwitchLevel, steps: u64, busy_time: u64) {
        let cost = steps.saturating_mul(STEP_COST).saturating_add(busy_time).saturating_add(RUN_COST);
        let cost = if level == SwitchLevel::Calls { cost.saturating_mul(self.boost().into()) } else { cost };
        self.costs[level as usize] = self.costs[level as usize].saturating_add(cost);
    }

    /// Says whether the runs at `level` have long stopped showing anything new.
    #[inline]
    pub fn set_saturated(&mut self, level: SwitchLevel, is_saturated: bool) {
        self.floors[level as usize] = if is_saturated { SATURATED_FLOOR } else { FLOOR };
    }

    #[inline]
    pub fn reward(&mut self, level: SwitchLevel, facts: u32, was_new: bool) {
        self.facts |= facts;
        if level == SwitchLevel::Calls {
            self.call_runs += 1;
            if was_new {
                self.last_new_call_run = self.call_runs.max(GRACE);
            }
        }
        let rate = &mut self.rates[level as usize];
        *rate = *rate - rate.div_ceil(1 << MEMORY) + if was_new { FULL >> MEMORY } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The percentage of each level in a search whose runs all have these facts.
    fn shares(fixed: Option<SwitchLevel>, facts: u32, are_new: [bool; 3]) -> [u32; 3] {
        let (mut mix, mut counts) = (LevelMix::new(fixed), [0; 3]);
        for _ in 0..100_000 {
            let level = mix.next();
            mix.reward(level, facts, are_new[level as usize]);
            counts[level as usize] += 1;
        }
        counts.map(|count| (count + 500) / 1_000)
    }

    #[test]
    fn calls_keep_more_than_half_and_finer_levels_get_what_they_can_use() {
        assert_eq!(shares(None, fact::PROBED | fact::ATOMICS_DIFFER, [true; 3]), [52, 16, 32]);
        assert_eq!(shares(None, fact::PROBED, [true; 3]), [62, 0, 38]);
        assert_eq!(shares(None, fact::INSTRUMENTED | fact::ATOMICS_DIFFER, [true; 3]), [76, 24, 0]);
        assert!(shares(None, fact::PROBED, [false; 3])[2] < 16);
    }

    #[test]
    fn calls_that_show_nothing_new_leave_most_runs_to_the_levels_that_do() {
        // They get 21% of the first 38,000 runs, and 52% of the rest.
        let [calls, ..] = shares(None, fact::PROBED | fact::ATOMICS_DIFFER, [false, true, true]);
        assert!((37..44).contains(&calls), "{calls}");
    }

    #[test]
    fn a_level_of_many_steps_takes_a_bounded_part_of_the_time_unless_computing_takes_more() {
        let runs_at_accesses = |busy_time| {
            let mut mix = LevelMix::new(None);
            let mut run = || {
                let level = mix.next();
                mix.charge(level, if level == SwitchLevel::Calls { 40 } else { 3_740 }, busy_time);
                mix.reward(level, fact::PROBED, true);
                level
            };
            (0..10_000).map(|_| run()).filter(|&level| level == SwitchLevel::Accesses).count()
        };
        // One of its runs costs as much as 38 at calls.
        assert!((450..550).contains(&runs_at_accesses(0)));
        assert!((3_700..3_900).contains(&runs_at_accesses(10_000_000)));
    }

    #[test]
    fn a_saturated_level_keeps_a_few_runs() {
        let mut mix = LevelMix::new(None);
        mix.set_saturated(SwitchLevel::Accesses, true);
        let mut run = || {
            let level = mix.next();
            mix.reward(level, fact::PROBED, false);
            level
        };
        let late = (0..200_000).map(|_| run()).skip(100_000).filter(|&level| level == SwitchLevel::Accesses).count();
        assert!((500..2_000).contains(&late), "{late}");
    }

    #[test]
    fn a_program_without_probes_or_with_its_own_steps_stays_at_calls_unless_told() {
        assert_eq!(shares(None, 0, [true; 3]), [100, 0, 0]);
        assert_eq!(shares(None, fact::PROBED | fact::MARKS_STEPS, [true; 3]), [100, 0, 0]);
        assert_eq!(shares(Some(SwitchLevel::Atomics), fact::MARKS_STEPS, [true; 3]), [0, 100, 0]);
    }
}
