//! Finds the simplest schedule that fails in the same way.
//!
//! A candidate is an edited [`Outline`]. It is kept if its run has the same ending and signature and
//! costs less, and is then recorded afresh. Ranges of turns are dropped as in delta debugging
//! (Zeller and Hildebrandt), then single turns are moved, and a short random walk leaves local minima.

use std::time::Instant;

use anyhow::Result;
use unthread_engine::format::event::{Event, flag, tag};
use unthread_engine::format::schedule::{Part, Schedule};
use unthread_engine::job::Facts;
use unthread_engine::strategy::Question;
use unthread_engine::strategy::follow::{Outline, Progress, Sketch};

use super::trial::{Sample, Trials, fails_alike};
use crate::launch::signals::Interrupted;

/// Bounds on the candidates tried. Between them, long runs get fewer.
const MOST_TRIALS: u64 = 4_000;
const FEWEST_TRIALS: u64 = 400;
const STEPS_IN_ALL_TRIALS: u64 = 20_000_000;
/// In a run with more turns than this, only those near a surprise are edited one by one.
const FEW_TURNS: usize = 48;
/// Random edits without a gain before the walk gives up, for each surprise that is left after the first.
const PATIENCE: usize = 150;

/// Less is simpler. The fields are in order of weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    /// Preemptions and oddities.
    surprises: usize,
    /// Early timers, spurious wake-ups and failures, and stale reads.
    oddities: usize,
    /// Switches, and yields that give way to nobody.
    switches: usize,
    steps: usize,
    /// Whatever else a run without preemption would have done differently.
    deviations: usize,
}

impl Cost {
    pub fn add(&mut self, events: &[Event]) {
        let mut running = None;
        for event in events {
            let has = |flag: u16| usize::from(event.flags & flag != 0);
            if event.tag == tag::STEP {
                let switched = running.replace(event.thread).is_some_and(|before| before != event.thread);
                self.surprises += has(flag::PREEMPTS) + has(flag::EARLY);
                self.oddities += has(flag::EARLY);
                self.switches += usize::from(switched) | has(flag::DEVIATES);
                self.steps += 1;
                self.deviations += has(flag::DEVIATES);
            } else if event.tag == tag::CHOICE && event.second != 0 {
                let odd = Question::ALL.get(usize::from(event.kind)).is_some_and(|&question| is_odd(question));
                self.surprises += usize::from(odd);
                self.oddities += usize::from(odd);
                self.deviations += 1;
            }
        }
    }
}

/// Whether a nonzero answer is something that few programmers expect.
fn is_odd(question: Question) -> bool {
    matches!(question, Question::Spurious | Question::WeakFailure | Question::Store)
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
    fn apply(self, sketch: &mut Sketch, at: usize) -> Option<()> {
        let turns = &mut sketch.turns;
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
pub fn shrink(trials: &mut Trials, original: Sample, deadline: Instant) -> Result<Sample> {
    let steps = original.cost.steps as u64;
    let mut shrinker = Shrinker {
        trials,
        failure: original.facts,
        outline: Outline::of(&original.schedule),
        best: original,
        step_limit: 2 * steps + 20_000,
        trials_left: (STEPS_IN_ALL_TRIALS / steps.max(1)).clamp(FEWEST_TRIALS, MOST_TRIALS),
        deadline,
        random: 0,
    };
    loop {
        let before = shrinker.best.cost;
        for part in 0..shrinker.outline.parts.len() {
            shrinker.drop_ranges(part)?;
            shrinker.clear_replies(part)?;
            shrinker.edit_turns(part)?;
        }
        shrinker.attempt(Outline { polite: true, ..shrinker.outline.clone() })?;
        if shrinker.best.cost == before && !shrinker.wander()? {
            return Ok(shrinker.best);
        }
    }
}

struct Shrinker<'trials> {
    trials: &'trials mut Trials,
    failure: Facts,
    best: Sample,
    /// Of the best run.
    outline: Outline,
    step_limit: u64,
    trials_left: u64,
    deadline: Instant,
    random: u64,
}

impl Shrinker<'_> {
    fn is_spent(&self) -> bool {
        self.trials_left == 0 || Instant::now() >= self.deadline
    }

    /// The candidate's run, if it fails in the same way.
    fn reproduce(&mut self, candidate: Outline) -> Result<Option<Sample>> {
        if self.is_spent() {
            return Ok(None);
        }
        self.trials_left -= 1;
        let failure = self.failure;
        let candidate = Outline { step_limit: self.step_limit, ..candidate };
        match self.trials.sample_if(candidate, |facts| fails_alike(facts, &failure)) {
            Err(error) if error.is::<Interrupted>() => {
                self.trials_left = 0;
                Ok(None)
            }
            sample => sample,
        }
    }

    fn keep(&mut self, sample: Sample) {
        self.outline = Outline::of(&sample.schedule);
        self.best = sample;
    }

    fn attempt(&mut self, candidate: Outline) -> Result<bool> {
        let simpler = self.reproduce(candidate)?.filter(|sample| sample.cost < self.best.cost);
        Ok(simpler.map(|sample| self.keep(sample)).is_some())
    }

    fn attempt_edit(&mut self, part: usize, edit: impl FnOnce(&mut Sketch) -> Option<()>) -> Result<bool> {
        if self.is_spent() {
            return Ok(false);
        }
        let mut candidate = self.outline.clone();
        Ok(candidate.parts.get_mut(part).and_then(edit).is_some() && self.attempt(candidate)?)
    }

    /// The turns that are worth editing one by one, in order.
    fn focus(&self, part: usize) -> Vec<usize> {
        match (self.outline.parts.get(part), self.best.schedule.parts.get(part)) {
            (Some(sketch), _) if sketch.turns.len() <= FEW_TURNS => (0..sketch.turns.len()).collect(),
            (_, Some(part)) => surprising_turns(part),
            _ => Vec::new(),
        }
    }

    fn turn_count(&self, part: usize) -> usize {
        self.outline.parts.get(part).map_or(0, |sketch| sketch.turns.len())
    }

    fn drop_ranges(&mut self, part: usize) -> Result<()> {
        let mut size = self.turn_count(part).next_power_of_two();
        while size > 1 && !self.is_spent() {
            let mut focus = self.focus(part);
            let mut end = self.turn_count(part).next_multiple_of(size);
            while end > 0 {
                let start = end - size;
                let surprising = focus.get(focus.partition_point(|&turn| turn < start)).is_some_and(|&turn| turn < end);
                let edit = |sketch: &mut Sketch| {
                    let range = start..end.min(sketch.turns.len());
                    (!range.is_empty()).then(|| drop(sketch.turns.drain(range)))
                };
                if (surprising || size * 4 >= self.turn_count(part)) && self.attempt_edit(part, edit)? {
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
            outline.parts.get(part).map_or(0, |sketch| sketch.replies.iter().filter(|reply| reply.value != 0).count())
        };
        let mut size = count(&self.outline);
        while size > 0 && !self.is_spent() {
            let mut start = 0;
            while start < count(&self.outline) && !self.is_spent() {
                let edit = |sketch: &mut Sketch| {
                    let unusual = sketch.replies.iter_mut().filter(|reply| reply.value != 0);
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

    fn edit_turns(&mut self, part: usize) -> Result<()> {
        let mut below = usize::MAX;
        while !self.is_spent()
            && let Some(at) = self.focus(part).into_iter().rfind(|&turn| turn < below)
        {
            for edit in Edit::ALL {
                self.attempt_edit(part, |sketch| edit.apply(sketch, at))?;
            }
            below = at;
        }
        Ok(())
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random += 1;
        (unthread_engine::mix(self.random, !self.random) % bound as u64) as usize
    }

    /// Walks among failing runs with no more surprises than the best, until one has fewer.
    fn wander(&mut self) -> Result<bool> {
        let mut here: Schedule = self.best.schedule.clone();
        let surprises = self.best.cost.surprises;
        for _ in 0..PATIENCE * surprises.saturating_sub(1) {
            let mut candidate = Outline::of(&here);
            if self.is_spent() || candidate.parts.is_empty() {
                break;
            }
            for _ in 0..=self.below(3) {
                let part = self.below(candidate.parts.len());
                let sketch = &mut candidate.parts[part];
                let at = self.below(sketch.turns.len().max(1));
                let _ = Edit::ALL[self.below(Edit::ALL.len())].apply(sketch, at);
            }
            match self.reproduce(candidate)? {
                Some(sample) if sample.cost < self.best.cost => {
                    self.keep(sample);
                    return Ok(true);
                }
                Some(sample) if sample.cost.surprises <= surprises => here = sample.schedule,
                _ => {}
            }
        }
        Ok(false)
    }
}

/// The turns on both sides of each preemption and early timer, as [`Sketch::of`] numbers them.
fn surprising_turns(part: &Part) -> Vec<usize> {
    let turns = part.steps.chunk_by(|before, step| before.thread == step.thread && !step.early);
    let surprising = turns.enumerate().filter(|(_, steps)| steps[0].preempts || steps[0].early);
    let mut found: Vec<usize> = surprising.flat_map(|(turn, _)| [turn.saturating_sub(1), turn]).collect();
    found.dedup();
    found
}
