//! How long a run holds back threads that could run, and whether its failure needs that.

use std::time::{Duration, Instant};

use anyhow::Result;
use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::model::ThreadId;
use unthread_engine::model::event::{Event, tag};
use unthread_engine::model::settings::Settings;
use unthread_engine::strategy::follow::Outline;

use super::trial::{TrialRun, Trials, fails_alike};
use crate::launch::{Recording, RunnerKind, Target};

/// A busy wait may hold a thread back for about a millisecond even with no slack, so less than this tells nothing.
const LEAST_BUSY_DELAY: u64 = 2_000_000;
/// Bounds on the search for the same failure without a delay.
const MOST_TRIALS: u64 = 200;
const TRIAL_TIME: Duration = Duration::from_millis(300);

pub struct Delay {
    /// The sum over the run.
    pub nanoseconds: u64,
    /// Whether it comes from early timeouts, and not from busy waits.
    pub is_early_timeout: bool,
    /// The longest part of it: the process, the index of the step, and a thread that was held back.
    pub process: Vec<u32>,
    pub step: usize,
    pub held: ThreadId,
    /// Whether runs without the delay have been tried, and none failed alike.
    pub is_needed: bool,
}

impl Delay {
    /// The run's early timeouts, or if it has none its busy waits. The log with the longest delay counts.
    pub fn of(recording: &Recording) -> Option<Delay> {
        let longest = |is_early_timeout: bool| {
            let delays = recording.processes.iter().map(|log| Delay::in_log(&log.path, &log.events, is_early_timeout));
            delays.flatten().max_by_key(|delay| delay.nanoseconds)
        };
        longest(true).or_else(|| longest(false).filter(|delay| delay.nanoseconds >= LEAST_BUSY_DELAY))
    }

    fn in_log(process: &[u32], events: &[Event], is_early_timeout: bool) -> Option<Delay> {
        let mut steps = 0usize;
        let mut parts = Vec::new();
        for event in events {
            steps += usize::from(event.tag == tag::STEP);
            if event.tag == tag::DELAY && (event.kind != 0) == is_early_timeout {
                parts.push((event.object, steps.saturating_sub(1), ThreadId(event.thread)));
            }
        }
        let nanoseconds = parts.iter().map(|&(part, ..)| part).fold(0, u64::saturating_add);
        let (_, step, held) = parts.into_iter().max()?;
        Some(Delay { nanoseconds, is_early_timeout, process: process.into(), step, held, is_needed: false })
    }

    /// The delay of a failing run, unless the same turns, or some near them, fail alike with no slack.
    pub fn needed_by(target: &Target, failure: &Recording, runner: RunnerKind) -> Option<Delay> {
        let delay = Delay::of(failure)?;
        match is_needed(target, failure, runner) {
            Ok(Some(is_needed)) => is_needed.then_some(Delay { is_needed, ..delay }),
            Ok(None) | Err(_) => delay.is_early_timeout.then_some(delay),
        }
    }

    /// As in "20 ms". A timeout's jump is a little shorter than its wait, so the figure is rounded up.
    pub fn length(&self) -> String {
        let rounded = round_up(self.nanoseconds, 2);
        let units = [("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1_000)];
        let (unit, scale) = units.into_iter().find(|&(_, scale)| rounded >= scale).unwrap_or(("ns", 1));
        format!("{} {unit}", rounded as f64 / scale as f64)
    }
}

/// `None` if the same turns do not come to an end without the delay.
fn is_needed(target: &Target, failure: &Recording, runner: RunnerKind) -> Result<Option<bool>> {
    let schedule = TrialRun::of(target.settings, failure).schedule;
    let outline = Outline { step_limit: 2 * failure.facts.steps + 40_000, ..Outline::of(&schedule) };
    let settings = Settings { slack: 0, slack_per_wait: false, ..target.settings };
    let mut trials = Trials::start(&Target { settings, ..target.clone() }, failure, runner)?;
    let (started, mut has_ended) = (Instant::now(), false);
    for variation in (0..MOST_TRIALS).take_while(|&variation| variation == 0 || started.elapsed() < TRIAL_TIME) {
        let alike = trials.run_if(Outline { variation, ..outline.clone() }, |facts| {
            has_ended |= variation == 0 && !matches!(facts.ending, Ending::TimedOut | Ending::Stopped(Stop::Redundant));
            fails_alike(facts, &failure.facts)
        })?;
        if alike.is_some() {
            return Ok(Some(false));
        }
    }
    Ok(has_ended.then_some(true))
}

/// Rounds up to so many significant digits.
pub fn round_up(number: u64, digits: u32) -> u64 {
    let scale = 10u64.pow((number.max(1).ilog10() + 1).saturating_sub(digits));
    number.div_ceil(scale).saturating_mul(scale)
}
