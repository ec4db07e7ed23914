//! Adds a worker's steps to the graph.

use alloc::vec::Vec;

use super::Checker;
use crate::job::Runner;
use crate::search::states::Limit;
use crate::search::states::frontier::Waiting;
use crate::search::states::graph::{Edge, MAX_EDGES, MAX_STATES, PREFETCHED_STEPS};
use crate::search::states::messages::{Ended, Reply, Step, step, visible_hash};
use crate::strategy::states::notes::flag;
use crate::strategy::states::{Kind, Rules};

/// For each state, what the analysis of loops allocates beside the graph.
const ANALYSIS_BYTES: u64 = 40;
/// The search stops while this much can still be allocated, so that it can report its result.
const SPARE_BYTES: usize = 40 << 20;

impl Checker {
    pub(super) fn merge(&mut self, index: usize, reply: Reply, runner: &mut dyn Runner) {
        let (worker, graph) = (&mut self.workers[index], &mut self.graph);
        worker.traits.extend(reply.new_traits.iter().map(|traits| graph.intern_traits(traits)));
        worker.moves.extend(reply.new_moves.iter().map(|turns| graph.intern_move(turns)));
        worker.image_bytes = reply.image_bytes;
        self.is_judged.resize(graph.all_traits().len(), false);
        self.counts.forked += reply.forked;
        self.counts.flags |= reply.flags;
        self.counts.threads = self.counts.threads.max(reply.threads);
        if !self.make_room(reply.steps.len()) {
            self.limit.get_or_insert(Limit::Memory);
            return self.end_search();
        }
        let max_runs = self.options.max_runs.unwrap_or(u64::MAX);
        let mut endings = reply.endings.iter();
        for steps in reply.steps.chunks(PREFETCHED_STEPS) {
            self.graph.prefetch(steps);
            for step in steps {
                if self.is_halted() || self.counts.runs >= max_runs {
                    return;
                }
                let ended = if step.has(step::ENDED) { endings.next() } else { None };
                self.merge_step(index, step, ended, runner);
            }
        }
        if !reply.has_images && !self.frontier.replays(index) {
            self.frontier.disown(index);
            (self.workers[index].edges, self.workers[index].is_ignored) = (Vec::new(), false);
        }
    }

    /// False if `more` states would pass a limit on memory. The first reply is always taken in.
    fn make_room(&mut self, more: usize) -> bool {
        let (states, edges) = (self.graph.nodes().len(), self.graph.edge_count() as usize);
        let images: u64 = self.workers.iter().map(|worker| worker.image_bytes).sum();
        let analysis = if self.looks_for_loops() { states as u64 * ANALYSIS_BYTES } else { 0 };
        let bytes = self.graph.bytes(more) + self.frontier.bytes() + images + analysis;
        let is_allowed = self.options.max_bytes.is_none_or(|limit| bytes <= limit) || states == 1;
        let has_numbers = states + more < MAX_STATES as usize && edges + more < MAX_EDGES as usize;
        let can_spare = || {
            let mut spare = Vec::<u8>::new();
            core::hint::black_box(&mut spare).try_reserve_exact(SPARE_BYTES + analysis as usize).is_ok()
        };
        // The graph allocates far less than the spare bytes between two of these checks.
        let is_due = (edges + more) >> 18 != edges >> 18;
        is_allowed && has_numbers && self.graph.reserve(more).is_ok() && (!is_due || can_spare())
    }

    fn looks_for_loops(&self) -> bool {
        let has_liveness = self.properties.iter().any(|property| property.kind != Kind::Always);
        has_liveness
            || self.options.termination
            || self.seen_flags & (flag::POLLING | flag::WITHHELD | flag::TIMER) != 0
    }

    #[inline]
    fn merge_step(&mut self, index: usize, step: &Step, ended: Option<&Ended>, runner: &mut dyn Runner) {
        let from = self.frontier.assigned(index).or_else(|| self.run_ahead(index));
        let is_new = from.is_some_and(|from| self.add_step(index, from, step, ended, runner));
        let worker = &mut self.workers[index];
        if step.has(step::KEPT) {
            worker.accepted.push_back(is_new);
        }
        worker.is_ignored = from.is_none() && !step.has(step::LAST);
        if let Some(from) = from.filter(|_| step.has(step::LAST)) {
            self.graph.set_edges(from, &worker.edges);
            worker.edges.clear();
            self.frontier.finish_state(index);
            self.has_pruned |= step.has(step::PRUNED);
            if self.has_pruned && !self.options.rules.reduction {
                self.restart.get_or_insert(self.options.rules);
            }
        }
    }

    /// The worker has gone past its task into an image that it kept. Gives the state, if its steps count.
    fn run_ahead(&mut self, index: usize) -> Option<u32> {
        if self.workers[index].is_ignored || !self.workers[index].accepted.pop_front()? {
            return None;
        }
        self.advance_level();
        self.frontier.claim_oldest(index);
        self.frontier.assigned(index)
    }

    /// Says whether the step found a new state.
    #[inline]
    fn add_step(
        &mut self,
        index: usize,
        from: u32,
        step: &Step,
        ended: Option<&Ended>,
        runner: &mut dyn Runner,
    ) -> bool {
        if step.has(step::ASTRAY) {
            self.graph.mark_partial(from);
            self.diverged(runner, &self.graph.path_to(from));
            return false;
        }
        self.counts.runs += 1;
        let worker = &mut self.workers[index];
        let by = worker.moves[step.by as usize];
        if !step.has(step::REACHED) {
            self.graph.mark_partial(from);
            match ended {
                Some(ended) => self.ended(runner, from, by, ended),
                None => self.counts.discarded += 1,
            }
            return false;
        }
        let position = match self.graph.find(step.key()) {
            Ok(to) => {
                worker.edges.push((Edge { by, to }, step.has(step::VISIBLE)));
                return false;
            }
            Err(position) => position,
        };
        let number = worker.traits[step.traits as usize];
        let traits = &self.graph.all_traits()[number as usize];
        if traits.flags & flag::BEYOND_LIMIT != 0 {
            self.limit.get_or_insert(match traits.flags {
                flags if flags & flag::ENDLESS_CHOICES != 0 => Limit::Choices,
                flags if flags & flag::ENDLESS_ATOMIC != 0 => Limit::Atomics,
                _ => Limit::Threads,
            });
            self.graph.mark_partial(from);
            return false;
        }
        let (visible, can_move, flags) = (visible_hash(step.observed, traits), traits.enabled != 0, traits.flags);
        let to = self.graph.add_state(position, step, from, by, number);
        worker.edges.push((Edge { by, to }, step.has(step::VISIBLE)));
        self.counts.depth = self.frontier.level();
        if can_move {
            self.frontier.push(Waiting { state: to, visible }, step.has(step::KEPT).then_some(index));
        }
        if !core::mem::replace(&mut self.is_judged[number as usize], true) {
            self.judge_traits(runner, to);
        }
        if !can_move && flags & flag::ENDED == 0 && self.options.rules.deadlocks {
            self.deadlocked(runner, to);
        }
        true
    }

    /// `state` is the first with its traits. They may violate an invariant, or rule out a shortcut.
    #[cold]
    fn judge_traits(&mut self, runner: &mut dyn Runner, state: u32) {
        let traits = self.graph.traits(state).clone();
        self.seen_flags |= traits.flags;
        if traits.rules_out_reduction() {
            self.give_up_reduction();
        }
        if self.options.rules.symmetry && traits.rules_out_symmetry() {
            self.restart = Some(Rules { symmetry: false, ..self.options.rules });
        }
        if self.restart.is_none() {
            self.judge_invariants(runner, &self.graph.path_to(state), &traits.readings);
        }
    }

    /// Goes on without the reduction, from the start if it has left out a step.
    pub(super) fn give_up_reduction(&mut self) {
        self.options.rules.reduction = false;
        if self.has_pruned {
            self.restart.get_or_insert(self.options.rules);
        }
    }
}
