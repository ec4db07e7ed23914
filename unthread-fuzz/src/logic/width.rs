//! Refuses a lattice that is too wide, where possible long before the sweep gets to its widest level.

use std::fmt;

use super::{Trace, probe};

pub const DEFAULT_MAX_WIDTH: usize = 1_000_000;

/// A cut larger than this counts as several, so that the limit bounds memory too.
const WORDS_PER_CUT: usize = 8;

/// Levels narrower than this share of the limit are not worth a forecast.
const FORECAST_SHARE: usize = 256;

#[derive(Debug)]
pub struct TooWide {
    /// The most cuts that a level of this lattice may have.
    pub limit: usize,
}

impl fmt::Display for TooWide {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the lattice is too wide: its width passes the limit of {} cuts in one level, as too many events are independent",
            self.limit
        )
    }
}

impl std::error::Error for TooWide {}

pub(super) struct WidthGuard {
    limit: usize,
    /// The width that next needs attention.
    threshold: usize,
    has_probed: bool,
}

impl WidthGuard {
    pub fn new(max_width: usize, row_words: usize) -> Self {
        let limit = (max_width.min(1 << 30) * WORDS_PER_CUT / row_words.max(WORDS_PER_CUT)).max(1);
        Self { limit, threshold: limit / FORECAST_SHARE, has_probed: false }
    }

    #[inline]
    pub fn admit(&mut self, width: usize, trace: &Trace) -> Result<(), TooWide> {
        if width > self.threshold {
            if width > self.limit || has_wide_runs(trace, self.limit) || has_wide_stretch(trace, self.limit) {
                return Err(TooWide { limit: self.limit });
            }
            self.threshold = self.limit;
        }
        Ok(())
    }

    /// Samples some levels from `next` on, once the sweep has taken as long as the sampling can.
    #[inline]
    pub fn look_ahead(&mut self, next: usize, cuts: u64, trace: &Trace) -> Result<(), TooWide> {
        let is_due = self.threshold == self.limit && cuts > self.limit as u64;
        if is_due && !std::mem::replace(&mut self.has_probed, true) && probe::finds_wide_level(trace, next, self.limit)
        {
            return Err(TooWide { limit: self.limit });
        }
        Ok(())
    }
}

/// At any point of the trace each process is in a run of events of its own, between two
/// shared ones, and all these runs are independent. Tries the point where they give the most cuts.
#[cold]
fn has_wide_runs(trace: &Trace, limit: usize) -> bool {
    // Each process's runs, the last one first.
    let mut runs = vec![vec![0usize]; trace.processes()];
    for &number in trace.order.iter().rev() {
        match trace.participants_of(number) {
            [only] => runs[only.process as usize].last_mut().into_iter().for_each(|run| *run += 1),
            several => several.iter().for_each(|participant| runs[participant.process as usize].push(0)),
        }
    }
    let shared = || trace.order.iter().map(|&number| trace.participants_of(number)).filter(|list| list.len() > 1);
    let first: Vec<_> = runs.iter().map(|runs| runs.len() - 1).collect();
    let mut current = first.clone();
    let (mut log_cuts, mut best) = (0.0, (0.0, 0));
    for (passed, participants) in (1..).zip(shared()) {
        for process in participants.iter().map(|participant| participant.process as usize) {
            let weight = |run: usize| (runs[process][run] as f64).ln_1p();
            log_cuts += weight(current[process] - 1) - weight(current[process]);
            current[process] -= 1;
        }
        if log_cuts > best.0 {
            best = (log_cuts, passed);
        }
    }
    current = first;
    shared().take(best.1).flatten().for_each(|participant| current[participant.process as usize] -= 1);
    let lengths = runs.iter().zip(current).map(|(runs, at)| runs[at]);
    product_is_wider(&lengths.filter(|&length| length > 0).collect::<Vec<_>>(), limit)
}

/// Looks for a stretch of the trace in which groups of processes never meet.
/// Any progress of one group goes with any of the others, which bounds the width from below.
#[cold]
fn has_wide_stretch(trace: &Trace, limit: usize) -> bool {
    // By Lamport time, so that what is concurrent is close together however it was listed.
    let mut times = vec![0u32; trace.processes()];
    let stamp = |&number: &u32| {
        let event = trace.event(number);
        let time = event.processes().map(|process| times[process]).max().unwrap_or(0);
        event.processes().for_each(|process| times[process] = time + 1);
        (time, number)
    };
    let mut events: Vec<_> = trace.order.iter().map(stamp).collect();
    events.sort_unstable();
    let mut groups = Groups { leader: (0..trace.processes()).collect(), events: vec![0; trace.processes()] };
    let duration = events.last().map_or(0, |&(time, _)| time);
    (0..=u32::BITS - duration.leading_zeros()).rev().any(|scale| {
        let mut stretches = events.chunk_by(|a, b| a.0.unbounded_shr(scale) == b.0.unbounded_shr(scale));
        stretches.any(|stretch| product_is_wider(&groups.sizes(trace, stretch), limit))
    })
}

/// Union-find over processes. Between calls of `sizes` every process is alone.
struct Groups {
    leader: Vec<usize>,
    events: Vec<usize>,
}

impl Groups {
    fn find(&mut self, mut process: usize) -> usize {
        while self.leader[process] != process {
            self.leader[process] = self.leader[self.leader[process]];
            process = self.leader[process];
        }
        process
    }

    /// The number of events of each group of processes that meet within the stretch.
    fn sizes(&mut self, trace: &Trace, stretch: &[(u32, u32)]) -> Vec<usize> {
        for &(_, number) in stretch {
            let first = self.find(trace.participants_of(number)[0].process as usize);
            self.events[first] += 1;
            for process in trace.event(number).processes() {
                let other = self.find(process);
                self.leader[other] = first;
                let joining = std::mem::take(&mut self.events[other]);
                self.events[first] += joining;
            }
        }
        let processes = stretch.iter().flat_map(|&(_, number)| trace.event(number).processes());
        let dissolve = |process: usize| {
            self.leader[process] = process;
            std::mem::take(&mut self.events[process])
        };
        processes.map(dissolve).filter(|&size| size > 0).collect()
    }
}

/// Whether independent chains of these lengths have more than `limit` cuts in some level.
fn product_is_wider(lengths: &[usize], limit: usize) -> bool {
    if lengths.iter().fold(1usize, |cuts, length| cuts.saturating_mul(length + 1)) <= limit {
        return false;
    }
    let mut widths = vec![1usize];
    lengths.iter().any(|&length| {
        let mut sum = 0;
        let window = |level: usize| {
            sum += widths.get(level).unwrap_or(&0);
            sum -= level.checked_sub(length + 1).map_or(0, |left| widths[left]);
            sum
        };
        widths = (0..widths.len() + length).map(window).collect();
        widths.iter().any(|&width| width > limit)
    })
}
