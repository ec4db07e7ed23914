//! Counts the cuts of one level of the lattice, without those below it.
//!
//! Fixing how many events of a process a cut has leaves an interval of the lattice, between two vector clocks. An
//! interval has a cut in every level between its ends, so a search over the processes never meets a dead end.

use super::Trace;

/// The most entries that each table of clocks may have.
const MAX_ENTRIES: usize = 8 << 20;
/// The search goes one call deeper for each process.
const MAX_PROCESSES: usize = 256;
/// How many levels are tried in each round. The next round looks between the neighbours of the widest.
const SAMPLES: usize = 12;
/// How far apart the levels of the survey are, which then costs a few percent of a sweep.
const SURVEY_STRIDE: usize = 32;

/// Whether a level from `first` on is found to have more than `limit` cuts.
#[cold]
pub(super) fn finds_wide_level(trace: &Trace, first: usize, limit: usize) -> bool {
    let Some(probe) = Probe::new(trace) else { return false };
    if probe.climbs_past(first, trace.len(), limit) {
        return true;
    }
    // A long trace has many peaks.
    let mut widths = [0; 3];
    (first..=trace.len()).step_by(SURVEY_STRIDE).any(|level| {
        widths = [widths[1], widths[2], probe.width(level, limit + 1)];
        let is_past_peak = widths[1] > limit / 2 && widths[1] >= widths[0].max(widths[2]);
        widths[2] > limit || (is_past_peak && probe.climbs_past(level.saturating_sub(2 * SURVEY_STRIDE), level, limit))
    })
}

/// What follows from each count of one process's events.
#[derive(Clone, Default)]
struct Column {
    /// For each count, the least and the greatest cut with that many of the process's events.
    least: Vec<u32>,
    greatest: Vec<u32>,
    /// For each count, how many of those events have this process as their first participant.
    led: Vec<u32>,
}

struct Probe {
    columns: Vec<Column>,
    lengths: Vec<u32>,
}

impl Probe {
    fn new(trace: &Trace) -> Option<Probe> {
        let count = trace.processes();
        if count > MAX_PROCESSES || (trace.participants.len() + count) * count > MAX_ENTRIES {
            return None;
        }
        let column = |&length: &u32| {
            let rows = length as usize + 1;
            Column { least: vec![0; rows * count], greatest: trace.lengths.repeat(rows), led: vec![0; rows] }
        };
        let mut columns: Vec<Column> = trace.lengths.iter().map(column).collect();
        let row = |rank: u32| rank as usize * count..(rank as usize + 1) * count;
        let mut clock = vec![0; count];
        for participants in trace.order.iter().map(|&number| trace.participants_of(number)) {
            clock.fill(0);
            for each in participants {
                combine(&mut clock, &columns[each.process as usize].least[row(each.rank)], u32::max);
                clock[each.process as usize] = each.rank + 1;
            }
            for (place, each) in participants.iter().enumerate() {
                let column = &mut columns[each.process as usize];
                column.least[row(each.rank + 1)].copy_from_slice(&clock);
                column.led[each.rank as usize + 1] = column.led[each.rank as usize] + u32::from(place == 0);
            }
        }
        for participants in trace.order.iter().rev().map(|&number| trace.participants_of(number)) {
            clock.fill(u32::MAX);
            for each in participants {
                combine(&mut clock, &columns[each.process as usize].greatest[row(each.rank + 1)], u32::min);
                clock[each.process as usize] = each.rank;
            }
            for each in participants {
                columns[each.process as usize].greatest[row(each.rank)].copy_from_slice(&clock);
            }
        }
        Some(Probe { columns, lengths: trace.lengths.clone() })
    }

    /// Whether the way to a peak between two levels meets one with more than `limit` cuts.
    fn climbs_past(&self, mut low: usize, mut high: usize, limit: usize) -> bool {
        loop {
            let stride = (high - low).div_ceil(SAMPLES).max(1);
            let mut widest = (0, low);
            for level in (low..=high).step_by(stride) {
                widest = widest.max((self.width(level, limit + 1), level));
                if widest.0 > limit {
                    return true;
                }
            }
            if stride == 1 {
                return false;
            }
            (low, high) = (widest.1.saturating_sub(stride - 1).max(low), (widest.1 + stride - 1).min(high));
        }
    }

    /// The number of cuts in a level, up to `most`.
    fn width(&self, level: usize, most: usize) -> usize {
        let count = self.columns.len();
        let mut bounds = vec![0; 2 * count * (count + 1)];
        bounds[count..2 * count].copy_from_slice(&self.lengths);
        self.count(0, &mut bounds, level as u32, most)
    }

    /// `bounds` starts with the two ends of an interval that reaches the level, and has room for those within it.
    fn count(&self, process: usize, bounds: &mut [u32], level: u32, most: usize) -> usize {
        let size = self.columns.len();
        let (ends, inner) = bounds.split_at_mut(2 * size);
        let (low, high) = ends.split_at(size);
        let Some(process) = (process..size).find(|&process| low[process] < high[process]) else { return 1 };
        let column = &self.columns[process];
        let row = |taken: u32| taken as usize * size..(taken as usize + 1) * size;
        let narrow = |end: &mut [u32], from: &[u32], to: &[u32], pick: fn(u32, u32) -> u32| -> u32 {
            end.copy_from_slice(from);
            combine(end, to, pick);
            self.columns.iter().zip(end).map(|(column, taken)| column.led[*taken as usize]).sum()
        };
        let (mut first, mut last) = (low[process], high[process]);
        while first < last {
            let middle = first.midpoint(last);
            if narrow(&mut inner[size..2 * size], high, &column.greatest[row(middle)], u32::min) < level {
                first = middle + 1;
            } else {
                last = middle;
            }
        }
        let mut cuts = 0;
        for taken in first..=high[process] {
            let bottom = narrow(&mut inner[..size], low, &column.least[row(taken)], u32::max);
            if bottom > level || cuts >= most {
                break;
            }
            let top = narrow(&mut inner[size..2 * size], high, &column.greatest[row(taken)], u32::min);
            let is_one = bottom == level || top == level || process + 2 >= size;
            cuts += if is_one { 1 } else { self.count(process + 1, inner, level, most - cuts) };
        }
        cuts
    }
}

#[inline]
fn combine(clock: &mut [u32], other: &[u32], pick: impl Fn(u32, u32) -> u32) {
    clock.iter_mut().zip(other).for_each(|(entry, &other)| *entry = pick(*entry, other));
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::{Probe, finds_wide_level};
    use crate::logic::{Formula, Sweep, Trace};

    #[test]
    fn a_short_bulge_in_a_long_trace_is_found() {
        let mut trace = Trace::default();
        (0..3).for_each(|_| drop(trace.add_process("p")));
        for length in [1; 500].into_iter().chain([40]).chain([5; 300]) {
            (0..3 * length).for_each(|event| trace.push("e", &[event % 3], None).unwrap());
            trace.push("meet", &[0, 1, 2], None).unwrap();
        }
        // The middle level of a cube with 41 points to a side.
        assert_eq!([1260, 1261].map(|limit| finds_wide_level(&trace, 0, limit)), [true, false]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_probe_counts_what_the_sweep_visits(events in vec(vec(0..5usize, 1..3), 0..24)) {
            let (mut trace, formula) = (Trace::default(), Formula::parse("TRUE").unwrap());
            (0..5).for_each(|_| drop(trace.add_process("p")));
            events.iter().for_each(|participants| trace.push("e", participants, None).unwrap());
            let (probe, mut sweep) = (Probe::new(&trace).unwrap(), Sweep::new(&trace, &formula, 1 << 20));
            for level in 0..=trace.len() {
                prop_assert_eq!(probe.width(level, usize::MAX), sweep.width());
                sweep.advance(|_, _, _| {}).unwrap();
            }
        }
    }
}
