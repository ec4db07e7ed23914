//! Finds two operations whose order decides whether a run fails.
//!
//! A turn is a sequence of steps that one thread takes without a switch. A turn is moved earlier until the run
//! passes. Bisection then finds the last step that the turn has to overtake, and the fewest of its own steps that
//! have to do so.

use std::time::Instant;

use anyhow::Result;
use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::schedule::{Part, Schedule};
use unthread_engine::model::OpKind;
use unthread_engine::strategy::follow::{Outline, ProcessOutline, Progress, Turn};

use super::trial::Trials;

/// How many turns are tried.
const MOST_MOVES: usize = 16;
/// Every place is tried this close to where the turn was; beyond, the distance doubles.
const NEAR: usize = 8;

pub struct Pair {
    pub process: Vec<u32>,
    /// The index of the step that comes first in the failing run.
    pub first: usize,
    /// The index, in the passing run, of the step that comes first there.
    pub second: usize,
    pub passing: Schedule,
}

/// A turn that could have been taken earlier.
struct Move {
    part: usize,
    thread: u32,
    from: Progress,
    /// The steps that it could have come before.
    gap: std::ops::Range<usize>,
    preempted: bool,
    /// The turn is the run's last and begins with a wake-up, which another thread may have stolen.
    woke_late: bool,
}

pub fn deciding_pair(trials: &mut Trials, failing: &Schedule, deadline: Instant) -> Result<Option<Pair>> {
    let mut moves: Vec<Move> = failing.parts.iter().enumerate().flat_map(|(index, part)| moves(index, part)).collect();
    moves.sort_by_key(|turn| std::cmp::Reverse((turn.woke_late, turn.preempted, turn.gap.end, turn.gap.start)));
    let mut search = PairSearch { trials, failing, deadline, unhurried: true };
    let mut trivial = None;
    for turn in moves.iter().take(MOST_MOVES) {
        match search.overtake(turn)? {
            // Keep as a last resort: that the process could have exited before the bug showed explains little.
            Some(pair)
                if pair
                    .passing
                    .part(&pair.process)
                    .is_some_and(|part| part.steps[pair.second].kind == OpKind::Exit) =>
            {
                trivial.get_or_insert(pair);
            }
            Some(pair) => return Ok(Some(pair)),
            None => {}
        }
    }
    Ok(trivial)
}

fn moves(index: usize, part: &Part) -> Vec<Move> {
    // For each thread: its progress, the index after its last step, and whether it has finished.
    let mut threads = vec![(Progress::default(), 0, false); part.threads.len()];
    let mut moves = Vec::new();
    let mut add = |thread: u32, (from, start, _): (Progress, usize, bool), end: usize| {
        let rest = &part.steps[end..];
        let woke_late = rest.first().is_some_and(|step| step.kind == OpKind::CondWake)
            && rest.iter().all(|step| step.thread == thread && step.kind != OpKind::CondWait);
        let preempted = start > 0 && part.steps.get(start).is_some_and(|step| step.preempts);
        if start < end {
            moves.push(Move { part: index, thread, from, gap: start..end, preempted, woke_late });
        }
    };
    let mut start = 0;
    for steps in part.steps.chunk_by(|before, step| before.thread == step.thread) {
        let thread = steps[0].thread;
        let state = &mut threads[thread as usize];
        let until = steps.iter().fold(state.0, |progress, step| progress.after(step.kind));
        add(thread, *state, start);
        start += steps.len();
        *state = (until, start, steps[steps.len() - 1].kind == OpKind::Finish);
    }
    for (thread, state) in (0..).zip(threads).filter(|(_, (.., finished))| !finished) {
        add(thread, state, part.steps.len());
    }
    moves
}

struct PairSearch<'a> {
    trials: &'a mut Trials,
    failing: &'a Schedule,
    deadline: Instant,
    /// Whether runs have no time slices, whose preemptions could cause another failure. Cleared once a thread is
    /// seen to spin.
    unhurried: bool,
}

impl PairSearch<'_> {
    /// The run in which the thread goes on to `until` just before the step `at`, if that passes.
    fn passing(&mut self, turn: &Move, at: usize, until: Progress) -> Result<Option<Schedule>> {
        if Instant::now() >= self.deadline {
            return Ok(None);
        }
        let part = &self.failing.parts[turn.part];
        let step_limit = 2 * self.failing.steps() as u64 + 40_000;
        let mut outline = Outline { step_limit, unhurried: self.unhurried, ..Outline::of(self.failing) };
        let mut turns = ProcessOutline::of(&Part { steps: part.steps[..at].into(), ..part.clone() }).turns;
        let whole = &mut outline.parts[turn.part].turns;
        // The turn that is cut in two keeps its second half.
        let rest = &whole[turns.len().saturating_sub(1)..];
        turns.push(Turn { thread: turn.thread, until, early: false });
        turns.extend_from_slice(rest);
        *whole = turns;
        let mut spins = false;
        let trial = self.trials.run_if(outline, |facts| {
            spins = facts.ending == Ending::Stopped(Stop::Redundant);
            facts.ending == Ending::Exited(0)
        })?;
        if spins && std::mem::take(&mut self.unhurried) {
            return self.passing(turn, at, until);
        }
        Ok(trial.map(|trial| trial.schedule))
    }

    fn overtake(&mut self, turn: &Move) -> Result<Option<Pair>> {
        let mut fails = turn.gap.end;
        let (mut passes, mut passing) = loop {
            if fails == turn.gap.start {
                return Ok(None);
            }
            let distance = turn.gap.end - fails;
            let at = fails.saturating_sub(if distance < NEAR { 1 } else { distance }).max(turn.gap.start);
            match self.passing(turn, at, Progress::OPEN)? {
                Some(passing) => break (at, passing),
                None => fails = at,
            }
        };
        while fails - passes > 1 {
            let at = passes.midpoint(fails);
            match self.passing(turn, at, Progress::OPEN)? {
                Some(found) => (passes, passing) = (at, found),
                None => fails = at,
            }
        }

        let failing = &self.failing.parts[turn.part];
        let path = &failing.threads[turn.thread as usize];
        let overtaking = |passing: &Schedule| -> Vec<Progress> {
            let Some(part) = passing.part(&failing.process) else { return Vec::new() };
            let steps = part.steps.iter().skip(passes).take_while(|step| part.threads[step.thread as usize] == *path);
            let advance = |progress: &mut Progress, kind| {
                *progress = progress.after(kind);
                Some(*progress)
            };
            steps.map(|step| step.kind).scan(turn.from, advance).collect()
        };
        let goals = overtaking(&passing);
        let (mut too_few, mut enough) = (0, goals.len());
        while enough - too_few > 1 {
            let count = too_few.midpoint(enough);
            match self.passing(turn, passes, goals[count - 1])? {
                Some(found) => (enough, passing) = (count, found),
                None => too_few = count,
            }
        }
        let process = failing.process.clone();
        Ok((enough > 0).then(|| Pair { process, first: passes, second: passes + enough - 1, passing }))
    }
}
