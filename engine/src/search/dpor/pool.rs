//! The states that several workers share, and the branches from them that nobody has yet.
//!
//! The branches of a state have a fixed order, and each has the earlier ones asleep. So no trace is run twice,
//! whoever gets there first.

use alloc::vec::Vec;

use super::shard::Share;
use super::sharing::{Findings, Order, Progress, Request, SharedFrame, Taken, Task, Work};
use crate::strategy::dpor::plan::{Action, Move};

/// A move from a shared state.
#[derive(Clone, Copy)]
struct Edge {
    state: usize,
    rank: usize,
}

enum Branch {
    Waiting(Work),
    /// A worker has it, and has yet to tell its first step.
    Starting(Work),
    Taken(Taken),
    /// There was no step to take; or the state is a choice, whose answers need not know each other.
    Void,
}

struct State {
    parent: Option<Edge>,
    /// As it was when it was frozen.
    shared_frame: SharedFrame,
    branches: Vec<Branch>,
    /// The latest branch that takes in all threads that are left.
    rest: usize,
}

impl Branch {
    fn name(&self) -> Option<u64> {
        match self {
            Branch::Taken(taken) => Some(taken.name),
            Branch::Waiting(work) | Branch::Starting(work) => first_name(work),
            Branch::Void => None,
        }
    }
}

fn first_name(work: &Work) -> Option<u64> {
    match work {
        Work::Sequence(actions) if let Some(&Action::Guide { name, .. }) = actions.first() => Some(name),
        _ => None,
    }
}

#[derive(Default)]
struct Worker {
    is_busy: bool,
    /// Its frozen frames.
    path: Vec<Edge>,
    runs_left: f64,
}

pub struct Pool {
    states: Vec<State>,
    /// Branches that wait for a worker.
    waiting: Vec<Edge>,
    /// Work that waits for no other, after the move that leads to it.
    independent: Vec<(Option<Edge>, Work)>,
    workers: Vec<Worker>,
    process: Option<u64>,
    /// A task's size, as a running average.
    typical_runs: f64,
    pub findings: Findings,
}

impl Pool {
    /// For part `shard` of a search in `shards` parts.
    pub fn new(workers: usize, shard: u32, shards: u32) -> Pool {
        Pool {
            states: Vec::new(),
            waiting: Vec::new(),
            independent: alloc::vec![(None, Work::Shard(Share { index: shard, count: shards, divided: 0 }))],
            workers: (0..workers).map(|_| Worker::default()).collect(),
            process: None,
            typical_runs: 1.0,
            findings: Findings::default(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.waiting.is_empty() && self.independent.is_empty() && !self.workers.iter().any(|worker| worker.is_busy)
    }

    pub fn is_busy(&self, worker: usize) -> bool {
        self.workers[worker].is_busy
    }

    /// A guess. It tends to be low, since DPOR finds its branches as it goes.
    pub fn runs_left(&self) -> f64 {
        let queued = (self.waiting.len() + self.independent.len()) as f64 * self.typical_runs;
        self.workers.iter().map(|worker| worker.runs_left).sum::<f64>() + queued
    }

    /// What to ask of a busy worker between two batches.
    pub fn poll(&self) -> Order {
        let idle = self.workers.iter().filter(|worker| !worker.is_busy).count();
        Order { task: None, share: idle > self.waiting.len() + self.independent.len() }
    }

    /// A task for an idle worker, if one is ready.
    pub fn assign(&mut self, worker: usize) -> Option<Order> {
        let (edge, work) = self.independent.pop().or_else(|| self.next_branch())?;
        let mut path: Vec<Edge> = core::iter::successors(edge, |edge| self.states[edge.state].parent).collect();
        path.reverse();
        let task =
            Task { process: self.process, path: path.iter().map(|&edge| self.shared_frame(edge)).collect(), work };
        self.workers[worker] = Worker { is_busy: true, path, runs_left: self.typical_runs };
        Some(Order { task: Some(task), share: false })
    }

    fn next_branch(&mut self) -> Option<(Option<Edge>, Work)> {
        let is_known = |branch: &Branch| matches!(branch, Branch::Taken(_) | Branch::Void);
        let is_ready = |edge: &Edge| self.states[edge.state].branches[..edge.rank].iter().all(is_known);
        let edge = self.waiting.remove(self.waiting.iter().position(is_ready)?);
        let (earlier, later) = self.states[edge.state].branches.split_at_mut(edge.rank);
        match core::mem::replace(&mut later[0], Branch::Void) {
            Branch::Waiting(work) if first_name(&work).is_none_or(|name| !has(earlier, name)) => {
                later[0] = Branch::Starting(work.clone());
                Some((Some(edge), work))
            }
            _ => self.next_branch(),
        }
    }

    fn shared_frame(&self, edge: Edge) -> SharedFrame {
        let State { shared_frame, branches, .. } = &self.states[edge.state];
        let mut shared_frame = shared_frame.clone();
        for (rank, branch) in branches.iter().enumerate() {
            match branch {
                Branch::Taken(taken) if rank < edge.rank => shared_frame.sleepers.push(taken.asleep),
                Branch::Taken(taken) if rank == edge.rank => {
                    shared_frame.latest = Move { parks: shared_frame.latest.parks, ..taken.latest }
                }
                _ => shared_frame.claimed.extend(branch.name()),
            }
        }
        shared_frame
    }

    pub fn absorb(&mut self, worker: usize, progress: Progress) {
        self.findings.add(progress.findings);
        self.process = self.process.or(progress.process);
        let mut path = core::mem::take(&mut self.workers[worker].path);
        if let (Some(started), Some(edge)) = (progress.started, path.last()) {
            self.states[edge.state].branches[edge.rank] = started.map_or(Branch::Void, Branch::Taken);
        }
        for (shared_frame, taken) in progress.frozen {
            let branches = alloc::vec![taken.map_or(Branch::Void, Branch::Taken)];
            self.states.push(State { parent: path.last().copied(), shared_frame, branches, rest: 0 });
            path.push(Edge { state: self.states.len() - 1, rank: 0 });
        }
        for Request { depth, work } in progress.requests {
            match work {
                Work::Answers(..) => self.independent.push((Some(path[depth - 1]), work)),
                _ => self.add_branch(path[depth], work),
            }
        }
        let runs = progress.runs as f64;
        let mut runs_left = runs / progress.fraction_done.max(f64::MIN_POSITIVE) - runs;
        if progress.is_idle {
            (self.typical_runs, runs_left) = (0.75 * self.typical_runs + 0.25 * runs, 0.0);
        }
        self.workers[worker] = Worker { is_busy: !progress.is_idle, path, runs_left };
    }

    /// Adds a branch that the runs of the branch `from` call for.
    fn add_branch(&mut self, from: Edge, work: Work) {
        let state = &mut self.states[from.state];
        let rank = state.branches.len();
        match first_name(&work) {
            Some(name) if has(&state.branches, name) => return,
            None if state.rest > from.rank => return,
            None => state.rest = rank,
            Some(_) => {}
        }
        state.branches.push(Branch::Waiting(work));
        self.waiting.push(Edge { state: from.state, rank });
    }
}

fn has(branches: &[Branch], name: u64) -> bool {
    branches.iter().any(|branch| branch.name() == Some(name))
}
