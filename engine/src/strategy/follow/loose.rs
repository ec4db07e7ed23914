//! Follows an outline as far as it applies, for shrinking and for searching near an old failure.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;

use super::preemption::Preempter;
use super::{Outline, ProcessOutline, Progress, Reply, SplitMix, ThreadMap, Turn};
use crate::format::ending::Stop;
use crate::format::report::Report;
use crate::model::{ChoiceKind, ThreadId, Threads};
use crate::strategy::{Halt, OrHalt, Strategy};

const NO_TURN: usize = usize::MAX;
/// One in so many spurious wake-ups and weak failures happens, once a run has left its outline.
const SPURIOUS_ONE_IN: u64 = 16;

pub struct Loose<'plan> {
    outline: &'plan Outline,
    part: Option<&'plan ProcessOutline>,
    turns: Vec<Turn>,
    /// For each turn, its thread's following one.
    following: Vec<usize>,
    plan_threads: Vec<PlanThread<'plan>>,
    thread_map: ThreadMap,
    steps: u64,
    random: Option<Variation>,
    preempter: Option<Preempter>,
}

#[derive(Clone, Copy)]
struct PlanThread<'plan> {
    progress: Progress,
    turn: usize,
    replies: &'plan [Reply],
}

/// The random part of a run near an outline.
struct Variation {
    rng: SplitMix,
    /// The step from which the outline is ignored.
    from: u64,
    /// One step in so many is a preemption from then on.
    preempt_one_in: u64,
}

impl Variation {
    /// Shifts the ends of some turns, as a changed program would, and draws the step from which to walk at random.
    fn new(variation: u64, turns: &mut [Turn], length: u64) -> Variation {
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
        Variation { from, preempt_one_in: 1 << rng.below(6), rng }
    }

    fn pick(&mut self, threads: &Threads) -> ThreadId {
        if threads.candidate_count() == 1 || threads.would_preempt() && self.rng.below(self.preempt_one_in) != 0 {
            return threads.unpreempted();
        }
        threads.candidate(self.rng.below(threads.candidate_count().into()) as u32)
    }

    fn choose(&mut self, threads: &Threads, choice: ChoiceKind, options: u32) -> u32 {
        match choice {
            ChoiceKind::Spurious if threads.candidate_count() == 0 => 0,
            ChoiceKind::Spurious | ChoiceKind::WeakFailure => u32::from(self.rng.below(SPURIOUS_ONE_IN) == 0),
            _ => self.rng.below(options.into()) as u32,
        }
    }
}

impl<'plan> Loose<'plan> {
    pub fn new(outline: &'plan Outline, process: &[u32]) -> Loose<'plan> {
        let part = outline.parts.iter().find(|part| part.process == process);
        let mut turns = part.map_or_else(Vec::new, |part| part.turns.clone());
        let idle = PlanThread { progress: Progress::default(), turn: NO_TURN, replies: &[] };
        let mut plan_threads = vec![idle; part.map_or(0, |part| part.threads.len())];
        let mut following = vec![NO_TURN; turns.len()];
        let mut length = 0u64;
        for (index, turn) in turns.iter().enumerate().rev() {
            following[index] = core::mem::replace(&mut plan_threads[turn.thread as usize].turn, index);
            if following[index] == NO_TURN && turn.until != Progress::OPEN {
                length += turn.until.steps();
            }
        }
        for replies in part.iter().flat_map(|part| part.replies.chunk_by(|a, b| a.thread == b.thread)) {
            plan_threads[replies[0].thread as usize].replies = replies;
        }
        let variation = process.iter().fold(outline.variation, |state, &ordinal| crate::mix(state, ordinal.into()));
        let random = (outline.variation != 0).then(|| Variation::new(variation, &mut turns, length));
        let preempter = outline.preemptions.as_ref().map(Preempter::new);
        Loose {
            outline,
            part,
            turns,
            following,
            plan_threads,
            thread_map: ThreadMap::default(),
            steps: 0,
            random,
            preempter,
        }
    }

    /// The first turn of `id` that is not over, or [`NO_TURN`].
    fn turn_of(&mut self, threads: &Threads, id: ThreadId) -> usize {
        let Some(plan_thread) = self.thread_map.plan_thread(id).map(|plan_thread| &mut self.plan_threads[plan_thread])
        else {
            return NO_TURN;
        };
        while plan_thread.turn != NO_TURN
            && !plan_thread.progress.is_short_of(self.turns[plan_thread.turn].until, threads[id].op.kind)
        {
            plan_thread.turn = self.following[plan_thread.turn];
        }
        plan_thread.turn
    }

    fn follow(&mut self, threads: &Threads) -> ThreadId {
        let current = threads.current();
        let continues = if self.outline.unhurried { threads.could_go_on() } else { threads.would_preempt() };
        let mut yields = false;
        if let Some(plan_thread) = self.thread_map.plan_thread(current) {
            let held = self.plan_threads[plan_thread].turn;
            if held != NO_TURN && self.turn_of(threads, current) == held && threads.is_runnable(current) {
                let open = self.turns[held].until == Progress::OPEN;
                yields = (open || self.outline.polite) && !continues;
                if !yields && self.steps > 0 {
                    return current;
                }
                if yields && open {
                    self.plan_threads[plan_thread].turn = self.following[held];
                }
            }
        }
        let mut best = (NO_TURN, current);
        for id in threads.candidates().filter(|&id| !(yields && id == current)) {
            let turn = self.turn_of(threads, id);
            if turn < best.0 && (self.turns[turn].early || !threads.is_early(id)) {
                best = (turn, id);
            }
        }
        let Some(turn) = self.turns.get_mut(best.0) else {
            return match &mut self.preempter {
                Some(preempter) => preempter.pick(threads, continues),
                None if continues => current,
                None => threads.unpreempted(),
            };
        };
        turn.early = false;
        best.1
    }

    fn straying(&mut self) -> Option<&mut Variation> {
        self.random.as_mut().filter(|random| self.steps >= random.from)
    }
}

impl Strategy for Loose<'_> {
    fn begin(&mut self, threads: &mut Threads) {
        self.thread_map = ThreadMap::new(self.part.iter().flat_map(|part| &part.threads).copied(), threads.current());
    }

    fn spawned(&mut self, threads: &mut Threads, child: ThreadId) {
        self.thread_map.spawned(threads, child);
    }

    fn pick(&mut self, threads: &mut Threads) -> OrHalt<ThreadId> {
        if self.steps + 1 == self.outline.step_limit {
            return Err(Box::new(Halt { stop: Stop::Redundant, report: Report::default() }));
        }
        let id = match self.straying() {
            Some(random) => random.pick(threads),
            None => self.follow(threads),
        };
        let id = if self.outline.punctual && threads.is_early(id) { threads.unpreempted() } else { id };
        self.steps += 1;
        if let Some(plan_thread) = self.thread_map.plan_thread(id) {
            self.plan_threads[plan_thread].progress =
                self.plan_threads[plan_thread].progress.after(threads[id].op.kind);
        }
        Ok(id)
    }

    fn choose(&mut self, threads: &mut Threads, choice: ChoiceKind, options: u32) -> OrHalt<u32> {
        // A run near an outline keeps the faults of the outline, and gets no others.
        if let Some(random) = self.straying().filter(|_| !choice.is_fault()) {
            return Ok(random.choose(threads, choice, options));
        }
        if let Some(preempter) = self.preempter.as_mut().filter(|_| choice == ChoiceKind::Waiter) {
            return Ok(preempter.waiter(options));
        }
        let Some(plan_thread) =
            self.thread_map.plan_thread(threads.current()).map(|plan_thread| &mut self.plan_threads[plan_thread])
        else {
            return Ok(0);
        };
        let step = plan_thread.progress.steps();
        plan_thread.replies = &plan_thread.replies[plan_thread.replies.partition_point(|reply| reply.step < step)..];
        Ok(match plan_thread.replies.split_first() {
            Some((reply, rest)) if reply.step == step && reply.choice == choice => {
                plan_thread.replies = rest;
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
