//! Finds the simplest schedule that fails in the same way.
//!
//! A candidate is an edited [`Outline`]. It is kept if its run has the same ending and signature and
//! costs less, and is then recorded afresh. Ranges of turns are dropped as in delta debugging
//! (Zeller and Hildebrandt), and single turns are moved. Guesses with fewer preemptions leave local minima.

use std::time::{Duration, Instant};

use anyhow::Result;
use unthread_engine::format::facts::Facts;
use unthread_engine::format::schedule::Part;
use unthread_engine::model::event::{Event, flag, tag};
use unthread_engine::model::{ChoiceKind, SwitchLevel, Switching};
use unthread_engine::strategy::follow::{Outline, ProcessOutline, Progress, SplitMix};

use super::delay::round_up;
use super::faults;
use super::trial::{TrialRun, Trials, fails_alike};
use crate::launch::signals::Interrupted;

/// Bounds on the number of candidates. Within them, a longer run gets fewer.
const MOST_TRIALS: u64 = 20_000;
const FEWEST_TRIALS: u64 = 300;
const STEPS_IN_ALL_TRIALS: u64 = 20_000_000;
/// In a run with more turns than this, only those near a perturbation are edited one by one.
const FEW_TURNS: usize = 48;
/// How many guesses try to improve on a run with no, one, two, three or more perturbations.
const GUESSES: [u64; 5] = [0, 12, 150, 900, 12_000];
/// A run with so few perturbations is easy to follow, so guessing at a simpler one stops after `POLISH_TIME`.
const FEW_PERTURBATIONS: usize = 3;
const POLISH_TIME: Duration = Duration::from_secs(1);
/// Bounds on one search for the same failure at a lower level.
const LOWER_LEVEL_TRIALS: u64 = 400;
const LOWER_LEVEL_TIME: Duration = Duration::from_millis(500);
/// Bounds on one search for the same failure with a shorter delay.
const SHORTER_DELAY_TRIALS: u64 = 2_000;
const SHORTER_DELAY_TIME: Duration = Duration::from_millis(500);

/// How hard a run is to follow. The fields are compared in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    /// How long early timeouts hold threads back, in nanoseconds to one significant digit.
    delay: u64,
    /// A schedule that switches only at calls survives a rebuild.
    level: SwitchLevel,
    /// Preemptions and oddities.
    perturbations: usize,
    /// Early timers, spurious wake-ups and failures, stale reads and faults.
    oddities: usize,
    /// Context switches, and yields after which the same thread runs on.
    switches: usize,
    steps: usize,
    /// Other choices that differ from those of a run without preemption.
    deviations: usize,
}

impl Cost {
    pub fn add(&mut self, events: &[Event]) {
        self.level = self.level.max(Switching::of_log(events).level);
        let timeouts = events.iter().filter(|event| event.tag == tag::DELAY && event.kind != 0);
        self.delay = self.delay.max(round_up(timeouts.map(|event| event.object).fold(0, u64::saturating_add), 1));
        let mut running = None;
        for event in events {
            let has = |flag: u16| usize::from(event.flags & flag != 0);
            if event.tag == tag::STEP {
                let switched = running.replace(event.thread).is_some_and(|before| before != event.thread);
                self.perturbations += has(flag::PREEMPTS) + has(flag::EARLY);
                self.oddities += has(flag::EARLY);
                self.switches += usize::from(switched) | has(flag::DEVIATES);
                self.steps += 1;
                self.deviations += has(flag::DEVIATES);
            } else if event.tag == tag::CHOICE && event.second != 0 {
                let odd = ChoiceKind::from_repr(event.kind).is_some_and(|choice| is_odd(choice) || choice.is_fault());
                self.perturbations += usize::from(odd);
                self.oddities += usize::from(odd);
                self.deviations += 1;
            }
        }
    }
}

/// Whether a nonzero answer is something that few programmers expect.
fn is_odd(choice: ChoiceKind) -> bool {
    matches!(choice, ChoiceKind::Spurious | ChoiceKind::WeakFailure | ChoiceKind::Store)
}

#[derive(Clone, Copy)]
enum Edit {
    /// The turn's steps wait for the thread's next turn.
    Drop,
    /// The thread's next turn is taken now.
    Hoist,
    /// The thread runs for as long as it can.
    Open,
    /// The following turn comes first.
    Swap,
    /// No timer fires early for it.
    Wait,
    Stretch(i64),
}

impl Edit {
    const ALL: [Edit; 7] =
        [Edit::Drop, Edit::Hoist, Edit::Open, Edit::Swap, Edit::Wait, Edit::Stretch(1), Edit::Stretch(-1)];

    /// `None` if it does not apply there.
    fn apply(self, process_outline: &mut ProcessOutline, at: usize) -> Option<()> {
        let turns = &mut process_outline.turns;
        let turn = *turns.get(at)?;
        match self {
            Edit::Drop => drop(turns.remove(at)),
            Edit::Hoist => turns[at].until = turns[at + 1..].iter().find(|next| next.thread == turn.thread)?.until,
            Edit::Open => turns[at].until = Progress::OPEN,
            Edit::Swap => (at + 1 < turns.len()).then(|| turns.swap(at, at + 1))?,
            Edit::Wait => turn.early.then(|| turns[at].early = false)?,
            Edit::Stretch(steps) => turns[at].until = turn.until.plus(steps),
        }
        Some(())
    }
}

/// The simplest run found before `deadline` or an interruption, which may be `original` itself.
pub fn shrink(trials: &mut Trials, original: TrialRun, deadline: Instant) -> Result<TrialRun> {
    let steps = original.cost.steps as u64;
    let mut shrinker = Shrinker {
        trials,
        failure: original.facts,
        outline: Outline::of(&original.schedule),
        best: original,
        step_limit: 2 * steps + 20_000,
        trials_left: (STEPS_IN_ALL_TRIALS / steps.max(1)).clamp(FEWEST_TRIALS, MOST_TRIALS),
        deadline,
        reserve: 0,
        rng: SplitMix::default(),
    };
    match shrinker.descend() {
        Err(error) if !error.is::<Interrupted>() => Err(error),
        _ => Ok(shrinker.best),
    }
}

struct Shrinker<'trials> {
    trials: &'trials mut Trials,
    failure: Facts,
    best: TrialRun,
    /// The outline of the best run.
    outline: Outline,
    step_limit: u64,
    trials_left: u64,
    deadline: Instant,
    /// Trials that are kept back for guessing.
    reserve: u64,
    rng: SplitMix,
}

impl Shrinker<'_> {
    fn descend(&mut self) -> Result<()> {
        self.lower_level()?;
        loop {
            let before = self.best.cost;
            self.reserve = self.trials_left / 2;
            for part in 0..self.outline.parts.len() {
                self.drop_ranges(part)?;
                self.clear_replies(part)?;
                self.drop_faults(part)?;
                self.edit_turns(part)?;
            }
            self.attempt(Outline { polite: true, ..self.outline.clone() })?;
            // Switch to guessing when edits have gained nothing, or have used half of the trials.
            if self.best.cost == before || self.is_spent() {
                self.reserve = 0;
                if !self.guess()? && !self.shorten_delay()? && !self.lower_level()? {
                    return Ok(());
                }
            }
        }
    }

    /// Tries the same turns with fewer kinds of scheduling points, and then runs near those.
    fn lower_level(&mut self) -> Result<bool> {
        let present = self.best.cost.level;
        for level in SwitchLevel::ALL.into_iter().filter(|&level| level < present) {
            let (outline, started) = (Outline::of(&self.best.schedule.at_level(level)), Instant::now());
            for variation in 0..LOWER_LEVEL_TRIALS.min(self.trials_left / 8) {
                if self.attempt(Outline { variation, ..outline.clone() })? {
                    return Ok(true);
                }
                if started.elapsed() > LOWER_LEVEL_TIME {
                    break;
                }
            }
        }
        Ok(false)
    }

    /// Tries runs near the best one, half of them with no early timeout, until one fails with a shorter delay.
    fn shorten_delay(&mut self) -> Result<bool> {
        let (delay, started) = (self.best.cost.delay, Instant::now());
        for variation in 0..SHORTER_DELAY_TRIALS.min(self.trials_left / 2) {
            if delay == 0 || started.elapsed() > SHORTER_DELAY_TIME {
                break;
            }
            let found = self.reproduce(Outline { variation, punctual: variation % 2 == 0, ..self.outline.clone() })?;
            if let Some(trial) = found.filter(|trial| trial.cost.delay < delay) {
                self.keep(trial);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_spent(&self) -> bool {
        self.trials_left <= self.reserve || Instant::now() >= self.deadline
    }

    /// The candidate's run, if it fails in the same way.
    fn reproduce(&mut self, candidate: Outline) -> Result<Option<TrialRun>> {
        if self.is_spent() {
            return Ok(None);
        }
        self.trials_left -= 1;
        let failure = self.failure;
        let candidate = Outline { step_limit: self.step_limit, unhurried: true, ..candidate };
        self.trials.run_if(candidate, |facts| fails_alike(facts, &failure))
    }

    fn keep(&mut self, trial: TrialRun) {
        self.outline = Outline::of(&trial.schedule);
        self.best = trial;
    }

    fn attempt(&mut self, candidate: Outline) -> Result<bool> {
        let simpler = self.reproduce(candidate)?.filter(|trial| trial.cost < self.best.cost);
        Ok(simpler.map(|trial| self.keep(trial)).is_some())
    }

    fn attempt_edit(&mut self, part: usize, edit: impl FnOnce(&mut ProcessOutline) -> Option<()>) -> Result<bool> {
        if self.is_spent() {
            return Ok(false);
        }
        let mut candidate = self.outline.clone();
        Ok(candidate.parts.get_mut(part).and_then(edit).is_some() && self.attempt(candidate)?)
    }

    /// The turns that are worth editing one by one, in order.
    fn focus(&self, part: usize) -> Vec<usize> {
        match (self.outline.parts.get(part), self.best.schedule.parts.get(part)) {
            (Some(process_outline), _) if process_outline.turns.len() <= FEW_TURNS => {
                (0..process_outline.turns.len()).collect()
            }
            (_, Some(part)) => perturbed_turns(part),
            _ => Vec::new(),
        }
    }

    fn turn_count(&self, part: usize) -> usize {
        self.outline.parts.get(part).map_or(0, |process_outline| process_outline.turns.len())
    }

    fn drop_ranges(&mut self, part: usize) -> Result<()> {
        let mut size = self.turn_count(part).next_power_of_two();
        while size > 1 && !self.is_spent() {
            let mut focus = self.focus(part);
            let mut end = self.turn_count(part).next_multiple_of(size);
            while end > 0 {
                let start = end - size;
                let perturbed = focus.get(focus.partition_point(|&turn| turn < start)).is_some_and(|&turn| turn < end);
                let edit = |process_outline: &mut ProcessOutline| {
                    let range = start..end.min(process_outline.turns.len());
                    (!range.is_empty()).then(|| drop(process_outline.turns.drain(range)))
                };
                if (perturbed || size * 4 >= self.turn_count(part)) && self.attempt_edit(part, edit)? {
                    focus = self.focus(part);
                }
                end = start.min(self.turn_count(part).next_multiple_of(size));
            }
            size = (size / 2).min(self.turn_count(part).next_power_of_two());
        }
        Ok(())
    }

    fn clear_replies(&mut self, part: usize) -> Result<()> {
        let count = |outline: &Outline| {
            outline
                .parts
                .get(part)
                .map_or(0, |process_outline| process_outline.replies.iter().filter(|reply| reply.value != 0).count())
        };
        let mut size = count(&self.outline);
        while size > 0 && !self.is_spent() {
            let mut start = 0;
            while start < count(&self.outline) && !self.is_spent() {
                let edit = |process_outline: &mut ProcessOutline| {
                    let unusual = process_outline.replies.iter_mut().filter(|reply| reply.value != 0);
                    unusual.skip(start).take(size).for_each(|reply| reply.value = 0);
                    Some(())
                };
                if !self.attempt_edit(part, edit)? {
                    start += size;
                }
            }
            size = (size / 2).min(count(&self.outline));
        }
        Ok(())
    }

    fn drop_faults(&mut self, part: usize) -> Result<()> {
        for index in (0..self.outline.parts.get(part).map_or(0, |outline| outline.replies.len())).rev() {
            let candidates = self.outline.parts.get(part).map(|outline| faults::without_retry(outline, index));
            for candidate in candidates.into_iter().flatten() {
                if self.attempt_edit(part, |process_outline| Some(candidate).map(|edited| *process_outline = edited))? {
                    break;
                }
            }
        }
        Ok(())
    }

    fn edit_turns(&mut self, part: usize) -> Result<()> {
        let mut below = usize::MAX;
        while !self.is_spent()
            && let Some(at) = self.focus(part).into_iter().rfind(|&turn| turn < below)
        {
            for edit in Edit::ALL {
                self.attempt_edit(part, |process_outline| edit.apply(process_outline, at))?;
            }
            below = at;
        }
        Ok(())
    }

    /// Tries fresh runs with a few preemptions each, until one has fewer perturbations than the best.
    fn guess(&mut self) -> Result<bool> {
        let Cost { delay, perturbations, oddities, .. } = self.best.cost;
        if perturbations == 0 || self.is_spent() {
            return Ok(false);
        }
        let op_sites = self.trials.op_sites(self.outline.clone())?;
        let early = self.outline.parts.iter().flat_map(|process_outline| &process_outline.turns).any(|turn| turn.early);
        let mut odd = self.outline.clone();
        odd.parts.iter_mut().for_each(|process_outline| process_outline.turns.clear());
        let mut plain = odd.clone();
        plain
            .parts
            .iter_mut()
            .for_each(|process_outline| process_outline.replies.retain(|reply| !is_odd(reply.choice)));
        // A guess may replace an oddity with a preemption.
        let most = (perturbations - usize::from(oddities == 0)).min(FEW_PERTURBATIONS + perturbations / 8);
        let started = Instant::now();
        for round in 0..GUESSES[perturbations.min(GUESSES.len() - 1)] {
            if self.is_spent() || perturbations <= FEW_PERTURBATIONS && started.elapsed() > POLISH_TIME {
                break;
            }
            // There are fewer ways to place few preemptions, so those guesses come first and later become rare.
            let allowed = most.min(1 + (round / 24) as usize).min(FEW_PERTURBATIONS + 1);
            let preemptions = allowed.saturating_sub(self.rng.below(64).trailing_zeros() as usize / 2);
            let base = if self.rng.below(4) == 0 { &odd } else { &plain };
            let preemptions = Some(op_sites.preemptions(preemptions, early, &mut self.rng));
            let found = self.reproduce(Outline { preemptions, ..base.clone() })?;
            let is_simpler =
                |cost: Cost| (cost.delay, cost.perturbations, cost.oddities) < (delay, perturbations, oddities);
            if let Some(trial) = found.filter(|trial| is_simpler(trial.cost)) {
                self.keep(trial);
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The turns on both sides of each preemption and early timer, as [`ProcessOutline::of`] numbers them.
fn perturbed_turns(part: &Part) -> Vec<usize> {
    let turns = part.steps.chunk_by(|before, step| before.thread == step.thread && !step.early);
    let perturbed = turns.enumerate().filter(|(_, steps)| steps[0].preempts || steps[0].early);
    let mut found: Vec<usize> = perturbed.flat_map(|(turn, _)| [turn.saturating_sub(1), turn]).collect();
    found.dedup();
    found
}
