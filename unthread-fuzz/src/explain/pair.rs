//! Finds two operations whose order decides whether a run fails.
//!
//! A turn is a sequence of steps that one thread takes without a switch. A turn is moved earlier until the run
//! passes. Bisection then finds the last step that the turn has to overtake, and the fewest of its own steps that
//! have to do so.
//!
//! That may be only the last moment at which the failure could be averted, and the two operations may have nothing
//! to do with each other. The search then goes back to the steps that conflict with the turn's own.

use std::time::Instant;

use anyhow::Result;
use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::schedule::{Part, Schedule};
use unthread_engine::model::{Op, OpKind, Space};
use unthread_engine::strategy::follow::{Outline, ProcessOutline, Progress, Turn};

use super::trial::Trials;

/// How many turns are tried.
const MOST_MOVES: usize = 16;
/// Every place is tried this close to where the turn was; beyond, the distance doubles.
const NEAR: usize = 8;
/// How many of a turn's operations are compared with the steps that it could overtake, and how many of those are tried.
const MOST_OWN_STEPS: usize = 64;
const MOST_CONFLICTS: usize = 8;

pub struct Pair {
    pub process: Vec<u32>,
    /// The index of the step that comes first in the failing run.
    pub first: usize,
    /// The index, in the passing run, of the step that comes first there.
    pub second: usize,
    pub passing: Schedule,
}

/// The schedule of a run that passes, and the operation of each step of the process in question.
type Passing = (Schedule, Vec<Op>);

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
    // Two operations that do not conflict may still be right, since each step has plain code after it.
    let (mut unrelated, mut trivial) = (None, None);
    for turn in moves.iter().take(MOST_MOVES) {
        let Some((at, passing)) = search.last_chance(turn)? else { continue };
        let own = search.own_steps(turn, at, &passing.0).map(|index| passing.1[index]).take(MOST_OWN_STEPS).collect();
        let (operations, last) = (search.failing_operations(turn)?, search.fewest_steps(turn, at, passing)?);
        match last {
            Some((pair, second)) if operations.get(at).is_some_and(|first| conflict(first, &second)) => {
                return Ok(Some(pair));
            }
            // Keep as a last resort: that the process could have exited before the bug showed explains little.
            Some((pair, second)) if second.kind == OpKind::Exit => _ = trivial.get_or_insert(pair),
            Some((pair, _)) => _ = unrelated.get_or_insert(pair),
            None => {}
        }
        if let Some(pair) = search.earlier_conflict(turn, &operations[..at.min(operations.len())], own)? {
            return Ok(Some(pair));
        }
    }
    Ok(unrelated.or(trivial))
}

/// Whether the order of two operations can matter by itself, whatever plain code follows them.
fn conflict(one: &Op, other: &Op) -> bool {
    let bytes = |op: &Op| op.object..op.object.saturating_add(op.second.max(1));
    let is_call = |op: &Op| !matches!(op.kind, OpKind::Yield | OpKind::Sleep | OpKind::Exit);
    let unlocks = |wait: &Op, op: &Op| wait.kind == OpKind::CondWait && wait.second == op.object;
    match (one.kind.space(), other.kind.space()) {
        _ if one.kind.only_reads() && other.kind.only_reads() => false,
        (Space::Local, _) | (_, Space::Local) => false,
        (Space::Global, Space::Global) => is_call(one) && is_call(other),
        (Space::Thread, Space::Thread) => one.object == other.object,
        (Space::Global | Space::Thread, _) | (_, Space::Global | Space::Thread) => false,
        (Space::Object, Space::Object) => one.object == other.object || unlocks(one, other) || unlocks(other, one),
        (Space::Memory, Space::Memory) => bytes(one).contains(&other.object) || bytes(other).contains(&one.object),
        (Space::Memory, Space::Object) => bytes(one).contains(&other.object),
        (Space::Object, Space::Memory) => bytes(other).contains(&one.object),
    }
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
    fn passing(&mut self, turn: &Move, at: usize, until: Progress) -> Result<Option<Passing>> {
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
        let trial = self.trials.operations_if(outline, &part.process, |facts| {
            spins = facts.ending == Ending::Stopped(Stop::Redundant);
            facts.ending == Ending::Exited(0)
        })?;
        if spins && std::mem::take(&mut self.unhurried) {
            return self.passing(turn, at, until);
        }
        Ok(trial)
    }

    /// The operations of the failing run, with the addresses that trials have.
    fn failing_operations(&mut self, turn: &Move) -> Result<Vec<Op>> {
        let process = &self.failing.parts[turn.part].process;
        let run = self.trials.operations_if(Outline::of(self.failing), process, |_| true)?;
        Ok(run.map(|(_, operations)| operations).unwrap_or_default())
    }

    /// The indices of the steps that the turn's thread takes in a passing run, from the index `at` on.
    fn own_steps<'run>(
        &self,
        turn: &Move,
        at: usize,
        passing: &'run Schedule,
    ) -> impl Iterator<Item = usize> + use<'run> {
        let failing = &self.failing.parts[turn.part];
        let path = &failing.threads[turn.thread as usize];
        let part = passing.part(&failing.process);
        let thread = part.and_then(|part| part.threads.iter().position(|other| other == path));
        let steps = part.into_iter().flat_map(|part| &part.steps).enumerate().skip(at);
        steps.filter(move |(_, step)| Some(step.thread as usize) == thread).map(|(index, _)| index)
    }

    /// The latest of the failing run's `operations` whose order with one of the turn's `own` decides the run.
    fn earlier_conflict(&mut self, turn: &Move, operations: &[Op], own: Vec<Op>) -> Result<Option<Pair>> {
        // A turn cannot overtake the release of a lock that it needs.
        let is_rival = |op: &Op| op.kind != OpKind::Unlock && own.iter().any(|own| conflict(op, own));
        let rivals = (turn.gap.start..operations.len()).rev().filter(|&at| is_rival(&operations[at]));
        let mut rivals: Vec<usize> = rivals.take(MOST_CONFLICTS).collect();
        // A thread that takes its mutex back after a wait only learns of what another thread did, so it comes last.
        let steps = &self.failing.parts[turn.part].steps;
        let follows =
            |at: usize| steps[..at].iter().rfind(|step| step.thread == steps[at].thread).map(|step| step.kind);
        rivals.sort_by_key(|&at| matches!(follows(at), Some(OpKind::CondWait | OpKind::CondWake)));
        for at in rivals {
            if let Some(passing) = self.passing(turn, at, Progress::OPEN)?
                && let Some((pair, second)) = self.fewest_steps(turn, at, passing)?
                && conflict(&operations[at], &second)
            {
                return Ok(Some(pair));
            }
        }
        Ok(None)
    }

    /// The last step that the turn can overtake for the run to pass, and that run.
    fn last_chance(&mut self, turn: &Move) -> Result<Option<(usize, Passing)>> {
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
        Ok(Some((passes, passing)))
    }

    /// Finds how few of the turn's steps have to come before the step `at`. Gives the last one's operation too.
    fn fewest_steps(&mut self, turn: &Move, at: usize, mut passing: Passing) -> Result<Option<(Pair, Op)>> {
        let in_a_row = self.own_steps(turn, at, &passing.0).zip(at..).take_while(|(own, index)| own == index);
        let advance = |progress: &mut Progress, (index, _): (usize, usize)| {
            *progress = progress.after(passing.1[index].kind);
            Some(*progress)
        };
        let goals: Vec<Progress> = in_a_row.scan(turn.from, advance).collect();
        let (mut too_few, mut enough) = (0, goals.len());
        while enough - too_few > 1 {
            let count = too_few.midpoint(enough);
            match self.passing(turn, at, goals[count - 1])? {
                Some(found) => (enough, passing) = (count, found),
                None => too_few = count,
            }
        }
        let (process, (passing, operations)) = (self.failing.parts[turn.part].process.clone(), passing);
        let second = enough.checked_sub(1).map(|before| at + before);
        Ok(second.and_then(|second| Some((Pair { process, first: at, second, passing }, *operations.get(second)?))))
    }
}
