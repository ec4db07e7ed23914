//! The coordinator of the search: it hands out tasks, builds the graph from the replies, and decides when to stop.

mod failures;
mod finish;
mod merge;

use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use super::frontier::{Frontier, TASK_STEPS};
use super::graph::{Edge, Graph, Move};
use super::messages::{Reply, Task, Walk, Work, digest};
use super::{Counts, Divergence, Finding, Limit, Outcome, audit, liveness};
use crate::format::checks::KnownFailures;
use crate::job::Runner;
use crate::model::settings::ANY_SLACK;
use crate::strategy::states::notes::flag;
use crate::strategy::states::{Kind, MAX_THREADS, Rules, Turn};

/// The number of states in a level from which more workers pay off.
pub const WIDE_LEVEL: usize = 256;
/// The walks in one task of the audit.
const AUDIT_TASK: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub rules: Rules,
    pub termination: bool,
    pub max_depth: Option<u64>,
    pub max_runs: Option<u64>,
    pub max_bytes: Option<u64>,
    pub workers: usize,
    /// [`WIDE_LEVEL`], unless a test wants a small graph to be shared.
    pub wide_level: usize,
}

struct Property {
    key: u64,
    kind: Kind,
    name: String,
    outcome: Outcome,
}

/// What the checker remembers of a worker between its replies.
#[derive(Default)]
struct Worker {
    /// The graph's numbers for the worker's numbers.
    traits: Vec<u32>,
    moves: Vec<Move>,
    /// For each image that the worker has kept in its latest task and not opened, whether its state was new.
    accepted: VecDeque<bool>,
    /// The edges so far of the state that it is expanding, each with whether it is visible.
    edges: Vec<(Edge, bool)>,
    /// Whether it is expanding a state that it ran ahead into, and whose steps do not count.
    is_ignored: bool,
    image_bytes: u64,
    /// The walks of its task, during the audit.
    walks: Vec<Vec<Edge>>,
}

enum Phase {
    Search,
    /// The walks that no worker has yet.
    Audit(VecDeque<Vec<Edge>>),
    Done,
}

pub struct Checker {
    options: Options,
    attempt: u32,
    phase: Phase,
    graph: Graph,
    frontier: Frontier,
    workers: Vec<Worker>,
    /// Those that the graph does not give.
    counts: Counts,
    limit: Option<Limit>,
    /// The rules with which to start again, because a shortcut has turned out to be unsound for this program.
    restart: Option<Rules>,
    /// Whether the reduction has left out any step.
    has_pruned: bool,
    /// For each of the graph's traits, whether a state has them.
    is_judged: Vec<bool>,
    /// The flags of all those traits together.
    seen_flags: u16,
    properties: Vec<Property>,
    findings: Vec<Finding>,
    /// A failure that the reduced search found, in case the search for a shorter one reaches a limit.
    longer_finding: Option<Finding>,
    /// The failures that are not properties.
    known_failures: KnownFailures,
    /// The first counterexample, for the drawing.
    shown: Vec<Edge>,
    divergence: Option<Divergence>,
}

impl Checker {
    pub fn new(mut options: Options) -> Checker {
        // Fairness belongs to one thread, which a loop through symmetric states loses track of.
        options.rules.symmetry &= !options.termination;
        // The reduction keeps neither fair loops nor the lengths of paths.
        options.rules.reduction &= !options.termination && options.max_depth.is_none();
        let mut graph = Graph::default();
        let picks: Vec<Move> = (0..MAX_THREADS as u8).map(|slot| graph.intern_move(&vec![Turn::Pick(slot)])).collect();
        Checker {
            options,
            attempt: 0,
            phase: Phase::Search,
            graph,
            frontier: Frontier::new(options.workers, options.wide_level),
            workers: (0..options.workers).map(|_| Worker { moves: picks.clone(), ..Worker::default() }).collect(),
            counts: Counts::default(),
            limit: None,
            restart: None,
            has_pruned: false,
            is_judged: Vec::new(),
            seen_flags: 0,
            properties: Vec::new(),
            findings: Vec::new(),
            longer_finding: None,
            known_failures: KnownFailures::default(),
            shown: Vec::new(),
            divergence: None,
        }
    }

    /// The counts since the search last started.
    pub fn counts(&self) -> Counts {
        Counts {
            attempt: self.attempt,
            states: u64::from(self.graph.nodes().end - 1),
            observed_states: self.graph.observed_count() as u64,
            transitions: self.graph.edge_count().into(),
            unexpanded: self.frontier.len() as u64,
            ..self.counts
        }
    }

    /// Whether no task is left, so that it is time for [`Checker::finish`].
    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    /// Whether workers other than the first are worth starting.
    pub fn wants_more_workers(&self) -> bool {
        self.frontier.has_been_wide && matches!(self.phase, Phase::Search)
    }

    /// Whether a new worker computes the same fingerprints as the first. They depend on the program's addresses.
    pub fn admits(&self, runner: &mut dyn Runner) -> bool {
        let path = self.graph.path_to(self.graph.nodes().end - 1);
        audit::agreement(&self.graph, &path, &self.survey(runner, &path)) == path.len()
    }

    /// The next task for a worker that has none. None means that it has to wait for the others, or that all is done.
    pub fn assign(&mut self, index: usize) -> Option<Task> {
        let worker = &mut self.workers[index];
        let work = match &mut self.phase {
            Phase::Search if self.frontier.assigned(index).is_some() || worker.is_ignored => Work::Continue,
            Phase::Search => {
                let mut expansion = self.frontier.assign(index, &self.graph)?;
                expansion.runs_ahead &= self.options.max_depth.is_none();
                Work::Expand(expansion)
            }
            Phase::Audit(walks) if !walks.is_empty() => {
                worker.walks = walks.drain(..walks.len().min(AUDIT_TASK)).collect();
                let describe = |walk: &Vec<Edge>| Walk {
                    script: self.graph.script(walk),
                    length: walk.len() as u32,
                    digest: digest(walk.iter().map(|edge| self.graph.check(edge.to))),
                };
                Work::Audit(worker.walks.iter().map(describe).collect())
            }
            Phase::Audit(_) | Phase::Done => return None,
        };
        let runs_left = self.options.max_runs.map_or(u64::MAX, |limit| limit.saturating_sub(self.counts.runs));
        Some(Task {
            attempt: self.attempt,
            rules: self.options.rules,
            accepted: core::mem::take(&mut worker.accepted).into(),
            max_steps: runs_left.min(2 * TASK_STEPS as u64) as u32,
            work,
        })
    }

    /// Takes in a worker's reply. `runner` makes runs on that worker, to name properties and to confirm failures.
    pub fn absorb(&mut self, index: usize, reply: Reply, runner: &mut dyn Runner) {
        if reply.attempt != self.attempt {
            return;
        }
        match self.phase {
            Phase::Search => {
                self.merge(index, reply, runner);
                if matches!(self.phase, Phase::Search) {
                    self.move_on();
                }
            }
            Phase::Audit(_) => self.absorb_audit(index, reply.failed_walk, runner),
            Phase::Done => {}
        }
        if let Some(rules) = self.restart {
            let longer_finding = self.longer_finding.take();
            let attempt = self.attempt + 1;
            *self = Checker { attempt, longer_finding, ..Checker::new(Options { rules, ..self.options }) };
        }
    }

    /// Ends the search early, for lack of time. That leaves none for the audit, which can take longer than the search did.
    pub fn stop(&mut self) {
        if !matches!(self.phase, Phase::Done) {
            self.limit.get_or_insert(Limit::Time);
        }
        if matches!(self.phase, Phase::Search) {
            self.end_search();
        }
        self.phase = Phase::Done;
    }

    /// Ends the search because a worker has died, and some states or walks with it.
    pub fn lose_worker(&mut self) {
        self.limit = self.limit.filter(|&limit| limit == Limit::Failure).or(Some(Limit::Worker));
        self.stop();
    }

    /// Whether no further step counts. A wide level is finished after a failure, so that the counts do not depend on
    /// which worker came first.
    #[inline]
    fn is_halted(&self) -> bool {
        self.restart.is_some()
            || self.limit.is_some_and(|limit| limit != Limit::Failure || !self.frontier.has_been_wide)
    }

    /// Begins the next level if the current one is done, and the search is to go on.
    fn advance_level(&mut self) {
        if self.limit.is_none() && self.frontier.is_level_done() && self.frontier.len() > 0 {
            self.frontier.advance();
            // The states after the root's edges are at depth 0.
            if self.options.max_depth.is_some_and(|limit| self.frontier.level() > limit) {
                self.limit = Some(Limit::Depth);
            }
        }
    }

    fn move_on(&mut self) {
        self.advance_level();
        let is_out_of_runs = self.options.max_runs.is_some_and(|limit| self.counts.runs >= limit);
        if is_out_of_runs && self.frontier.len() > 0 {
            self.limit.get_or_insert(Limit::Runs);
        }
        if self.restart.is_some() || !(self.is_halted() || is_out_of_runs || self.frontier.is_level_done()) {
            return;
        }
        let rules = self.options.rules;
        if rules.symmetry && !self.has_failed() && liveness::livelock(&self.graph).is_some() {
            self.restart = Some(Rules { symmetry: false, ..rules });
        } else if self.limit.is_none() && liveness::withholds_for_ever(&self.graph, flag::WITHHELD) {
            self.restart = Some(Rules { slack: ANY_SLACK, ..rules });
        } else {
            self.end_search();
        }
    }

    fn end_search(&mut self) {
        for (index, worker) in self.workers.iter().enumerate() {
            if let Some(state) = self.frontier.assigned(index) {
                self.graph.set_edges(state, &worker.edges);
                self.graph.mark_partial(state);
            }
        }
        let is_over = self.has_failed() || self.limit == Some(Limit::Time);
        let walks: VecDeque<_> = if is_over { VecDeque::new() } else { audit::walks(&self.graph).collect() };
        self.phase = if walks.is_empty() { Phase::Done } else { Phase::Audit(walks) };
    }

    fn absorb_audit(&mut self, index: usize, failed_walk: Option<u32>, runner: &mut dyn Runner) {
        let walks = core::mem::take(&mut self.workers[index].walks);
        if let Some(walk) = failed_walk.and_then(|failed| walks.get(failed as usize)) {
            if self.retrace(runner, walk).is_some() {
                // The same walk has gone two ways.
                self.diverged(runner, walk);
            }
            self.phase = Phase::Done;
            // What two visits to a state differed in may be how far a wait had come.
            if self.withholds_timeouts() && self.limit.is_none() && self.findings.is_empty() {
                self.restart = Some(Rules { slack: ANY_SLACK, ..self.options.rules });
            }
        }
        let is_idle = self.workers.iter().all(|worker| worker.walks.is_empty());
        if is_idle && matches!(&self.phase, Phase::Audit(walks) if walks.is_empty()) {
            self.phase = Phase::Done;
        }
    }

    fn has_failed(&self) -> bool {
        self.limit == Some(Limit::Failure)
    }

    fn withholds_timeouts(&self) -> bool {
        self.seen_flags & flag::WITHHELD != 0
    }
}
