//! Follows an outline as far as it applies, for shrinking and for searching near an old failure.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;

use super::preemption::Preempter;
use super::{Cast, Outline, ProcessOutline, Progress, Reply, SplitMix, Turn};
use crate::format::ending::Stop;
use crate::format::report::Report;
use crate::model::{ChoiceKind, ThreadId, Threads};
use crate::strategy::{Halt, OrHalt, Strategy};

const NO_TURN: usize = usize::MAX;
/// One in so many spurious wake-ups and weak failures happens, once a run has left its outline.
const SURPRISE_ODDS: u64 = 16;

pub struct Loose<'plan> {
    outline: &'plan Outline,
    process_outline: Option<&'plan ProcessOutline>,
    turns: Vec<Turn>,
    /// For each turn, its thread's following one.
    following: Vec<usize>,
    roles: Vec<Role<'plan>>,
    cast: Cast,
    steps: u64,
    stray: Option<Stray>,
    preempter: Option<Preempter>,
}

#[derive(Clone, Copy)]
struct Role<'plan> {
    progress: Progress,
    turn: usize,
    replies: &'plan [Reply],
}

/// The random part of a run near an outline.
struct Stray {
    rng: SplitMix,
    /// The step from which the outline is ignored.
    from: u64,
    /// One step in so many is a preemption from then on.
    odds: u64,
}

impl Stray {
    /// Shifts the ends of some turns, as a changed program would, and draws the step from which to walk at random.
    fn new(variation: u64, turns: &mut [Turn], length: u64) -> Stray {
        let mut rng = SplitMix(variation);
        let reach = 1 << rng.below(4);
        let shifted = rng.below(4);
        for _ in 0..shifted.min(turns.len() as u64) {
            // An added or removed operation moves every later turn of its thread too.
            let first = rng.below(turns.len() as u64) as usize;
            let (thread, shift) = (turns[first].thread, rng.below(2 * reach + 1) as i64 - reach as i64);
            let count = if rng.below(2) == 0 { 1 } else { usize::MAX };
            for turn in turns[first..].iter_mut().filter(|turn| turn.thread == thread).take(count) {
                turn.until = turn.until.plus(shift);
            }
        }
        let from = if shifted > 0 && rng.below(2) == 0 { length + reach } else { rng.below(length + 1) };
        Stray { from, odds: 1 << rng.below(6), rng }
    }

    fn pick(&mut self, threads: &Threads) -> ThreadId {
        if threads.candidate_count() == 1 || threads.would_preempt() && self.rng.below(self.odds) != 0 {
            return threads.unpreempted();
        }
        threads.candidate(self.rng.below(threads.candidate_count().into()) as u32)
    }

    fn choose(&mut self, threads: &Threads, choice: ChoiceKind, options: u32) -> u32 {
        match choice {
            ChoiceKind::Spurious if threads.candidate_count() == 0 => 0,
            ChoiceKind::Spurious | ChoiceKind::WeakFailure => u32::from(self.rng.below(SURPRISE_ODDS) == 0),
            _ => self.rng.below(options.into()) as u32,
        }
    }
}

impl<'plan> Loose<'plan> {
    pub fn new(outline: &'plan Outline, process: &[u32]) -> Loose<'plan> {
        let process_outline = outline.parts.iter().find(|process_outline| process_outline.process == process);
        let mut turns = process_outline.map_or_else(Vec::new, |process_outline| process_outline.turns.clone());
        let idle = Role { progress: Progress::default(), turn: NO_TURN, replies: &[] };
        let mut roles = vec![idle; process_outline.map_or(0, |process_outline| process_outline.threads.len())];
        let mut following = vec![NO_TURN; turns.len()];
        let mut length = 0u64;
        for (index, turn) in turns.iter().enumerate().rev() {
            following[index] = core::mem::replace(&mut roles[turn.thread as usize].turn, index);
            if following[index] == NO_TURN && turn.until != Progress::OPEN {
                length += turn.until.steps();
            }
        }
        for replies in process_outline
            .iter()
            .flat_map(|process_outline| process_outline.replies.chunk_by(|a, b| a.thread == b.thread))
        {
            roles[replies[0].thread as usize].replies = replies;
        }
        let variation = process.iter().fold(outline.variation, |state, &ordinal| crate::mix(state, ordinal.into()));
        let stray = (outline.variation != 0).then(|| Stray::new(variation, &mut turns, length));
        let preempter = outline.preemptions.as_ref().map(Preempter::new);
        Loose { outline, process_outline, turns, following, roles, cast: Cast::default(), steps: 0, stray, preempter }
    }

    /// The first turn of `id` that is not over, or [`NO_TURN`].
    fn turn_of(&mut self, threads: &Threads, id: ThreadId) -> usize {
        let Some(role) = self.cast.role(id).map(|role| &mut self.roles[role]) else {
            return NO_TURN;
        };
        while role.turn != NO_TURN && !role.progress.is_short_of(self.turns[role.turn].until, threads[id].op.kind) {
            role.turn = self.following[role.turn];
        }
        role.turn
    }

    fn follow(&mut self, threads: &Threads) -> ThreadId {
        let current = threads.current();
        let holds_on = if self.outline.unhurried { threads.could_go_on() } else { threads.would_preempt() };
        let mut gives_way = false;
        if let Some(role) = self.cast.role(current) {
            let held = self.roles[role].turn;
            if held != NO_TURN && self.turn_of(threads, current) == held && threads.is_runnable(current) {
                let open = self.turns[held].until == Progress::OPEN;
                gives_way = (open || self.outline.polite) && !holds_on;
                if !gives_way && self.steps > 0 {
                    return current;
                }
                if gives_way && open {
                    self.roles[role].turn = self.following[held];
                }
            }
        }
        let mut best = (NO_TURN, current);
        for id in threads.candidates().filter(|&id| !(gives_way && id == current)) {
            let turn = self.turn_of(threads, id);
            if turn < best.0 && (self.turns[turn].early || !threads.is_early(id)) {
                best = (turn, id);
            }
        }
        let Some(turn) = self.turns.get_mut(best.0) else {
            return match &mut self.preempter {
                Some(preempter) => preempter.pick(threads, holds_on),
                None if holds_on => current,
                None => threads.unpreempted(),
            };
        };
        turn.early = false;
        best.1
    }

    fn straying(&mut self) -> Option<&mut Stray> {
        self.stray.as_mut().filter(|stray| self.steps >= stray.from)
    }
}

impl Strategy for Loose<'_> {
    fn begin(&mut self, threads: &mut Threads) {
        self.cast = Cast::new(
            self.process_outline.iter().flat_map(|process_outline| &process_outline.threads).copied(),
            threads.current(),
        );
    }

    fn spawned(&mut self, threads: &mut Threads, child: ThreadId) {
        self.cast.spawned(threads, child);
    }

    fn pick(&mut self, threads: &mut Threads) -> OrHalt<ThreadId> {
        if self.steps + 1 == self.outline.step_limit {
            return Err(Box::new(Halt { stop: Stop::Redundant, report: Report::default() }));
        }
        let id = match self.straying() {
            Some(stray) => stray.pick(threads),
            None => self.follow(threads),
        };
        self.steps += 1;
        if let Some(role) = self.cast.role(id) {
            self.roles[role].progress = self.roles[role].progress.after(threads[id].op.kind);
        }
        Ok(id)
    }

    fn choose(&mut self, threads: &mut Threads, choice: ChoiceKind, options: u32) -> OrHalt<u32> {
        if let Some(stray) = self.straying() {
            return Ok(stray.choose(threads, choice, options));
        }
        if let Some(preempter) = self.preempter.as_mut().filter(|_| choice == ChoiceKind::Waiter) {
            return Ok(preempter.waiter(options));
        }
        let Some(role) = self.cast.role(threads.current()).map(|role| &mut self.roles[role]) else {
            return Ok(0);
        };
        let step = role.progress.steps();
        role.replies = &role.replies[role.replies.partition_point(|reply| reply.step < step)..];
        Ok(match role.replies.split_first() {
            Some((reply, rest)) if reply.step == step && reply.choice == choice => {
                role.replies = rest;
                reply.value.min(options - 1)
            }
            _ => 0,
        })
    }

    fn forked(&mut self, threads: &mut Threads, process: &[u32]) {
        *self = Loose::new(self.outline, process);
        self.begin(threads);
    }
}
