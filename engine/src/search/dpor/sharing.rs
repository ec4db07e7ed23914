//! A worker's side of sharing the search: the messages, taking a task, and giving work away.

use alloc::vec::Vec;
use core::ops::Range;

use serde::{Deserialize, Serialize};

use super::explorer::{Explorer, Phase};
use super::shard::Share;
use super::stack::{Frame, Sleeper, Stack};
use super::wakeup::Forest;
use crate::model::ChoiceKind;
use crate::strategy::dpor::access_set::{AccessSet, Classes};
use crate::strategy::dpor::plan::{Action, Answer, Asleep, Move};

/// What limits the meaning of a search, or calls for a finer one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    /// Runs that were given up because every thread was asleep.
    pub redundant: u64,
    /// Runs that reached the bound on depth.
    pub cut: u64,
    /// Runs that left no record of their steps, so that what branches off them is unknown.
    pub lost: u64,
    /// A thread that repeated itself had to let others run.
    pub parked: bool,
    /// A thread was parked although its variables were still changing.
    pub worn_out: bool,
    /// Threads backed off from each other's locks, in a way that some schedule could repeat for ever.
    pub retry_livelock: bool,
    /// Steps that should commute did not, so the threads share something unseen.
    pub surprised: bool,
    /// Output may depend on whether a released thread runs before its releaser goes on.
    pub output_follows_release: bool,
    /// A second process made choices.
    pub other_processes: bool,
    pub out_of_memory: bool,
    /// The most alternatives that a run has offered to its order of processes, after the last deviation.
    pub alternatives: u32,
}

impl Findings {
    pub fn add(&mut self, other: Findings) {
        self.redundant += other.redundant;
        self.cut += other.cut;
        self.lost += other.lost;
        self.alternatives = self.alternatives.max(other.alternatives);
        self.parked |= other.parked;
        self.worn_out |= other.worn_out;
        self.retry_livelock |= other.retry_livelock;
        self.surprised |= other.surprised;
        self.output_follows_release |= other.output_follows_release;
        self.other_processes |= other.other_processes;
        self.out_of_memory |= other.out_of_memory;
    }
}

/// A branch, or several, from a shared state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Work {
    /// From the start of the program.
    Shard(Share),
    Sequence(Vec<Action>),
    Rest,
    /// Answers by their distances from the one given.
    Answers(Answer, Range<u32>),
}

/// A move that other workers share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SharedFrame {
    pub latest: Move,
    pub sleepers: Vec<Asleep>,
    pub sealed: bool,
    /// The names of the threads that run from here in later branches.
    pub claimed: Vec<u64>,
}

/// The step of a branch, as later branches have to know it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Taken {
    pub latest: Move,
    pub name: u64,
    pub asleep: Asleep,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Task {
    pub process: Option<u64>,
    /// Unless the work is answers, it starts at the last of these.
    pub path: Vec<SharedFrame>,
    pub work: Work,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Request {
    pub depth: usize,
    pub work: Work,
}

/// From the pool to a worker, in postcard's encoding.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Order {
    pub(super) task: Option<Task>,
    /// Whether to give work away.
    pub(super) share: bool,
}

/// A worker's reply: what has happened since its last.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub(super) process: Option<u64>,
    /// The step that the task began with, or that it had none.
    pub(super) started: Option<Option<Taken>>,
    /// The frames that are shared from now on.
    pub(super) frozen: Vec<(SharedFrame, Option<Taken>)>,
    pub(super) requests: Vec<Request>,
    pub(super) findings: Findings,
    pub(super) is_idle: bool,
    pub(super) runs: u64,
    pub(super) fraction_done: f64,
}

impl Explorer {
    pub(super) fn apply(&mut self, order: Order) -> Progress {
        if let Some(task) = order.task {
            self.begin(task);
        } else if order.share && self.phase == Phase::Explored && !self.is_fresh {
            self.give_away();
        }
        let (process, runs, fraction_done) = (self.process, self.runs, self.stack.fraction_done());
        let is_idle = self.phase == Phase::Idle;
        Progress { process, is_idle, runs, fraction_done, ..core::mem::take(&mut self.progress) }
    }

    fn begin(&mut self, task: Task) {
        self.stack = Stack::default();
        self.claimed.clear();
        (self.phase, self.is_fresh, self.runs, self.process) = (Phase::Prepared, true, 0, task.process);
        let stack = &mut self.stack;
        for (depth, shared_frame) in task.path.into_iter().enumerate() {
            let start = stack.sleepers.len() as u32;
            stack.sleepers.extend(shared_frame.sleepers.iter().map(|&Asleep { thread, check, classes }| Sleeper {
                thread,
                check,
                access_set: AccessSet { classes, ..AccessSet::default() },
                foreign: true,
            }));
            let owner = if let Action::Answer(_) = shared_frame.latest.action { stack.branch() } else { depth };
            let frame = Frame::new(shared_frame.latest, owner as u32, start..stack.sleepers.len() as u32);
            stack.frames.push(Frame { sealed: shared_frame.sealed, ..frame });
            self.claimed.extend(shared_frame.claimed.into_iter().map(|name| (depth, name)));
        }
        stack.frozen = stack.frames.len();
        match task.work {
            Work::Shard(share) => self.share = share,
            Work::Rest => stack.frames[stack.frozen - 1].latest.action = Action::Any,
            Work::Sequence(actions) => {
                stack.frames[stack.frozen - 1].latest.action = actions[0];
                stack.guide_along(&actions[1..]);
            }
            Work::Answers(first, untried) => {
                let frame = Frame::new(Action::Answer(first).into(), stack.branch() as u32, 0..0);
                stack.frames.push(Frame { untried, first_answer: first.answer, ..frame });
                stack.advance();
                stack.frames[stack.frozen].branches_done = 0;
            }
        }
        self.owes_start = stack.frozen > 0 && stack.frames.len() == stack.frozen;
    }

    #[inline]
    pub(super) fn report_start(&mut self) {
        if core::mem::take(&mut self.owes_start) {
            self.progress.started = Some(self.taken(self.stack.frozen - 1));
        }
    }

    fn taken(&self, depth: usize) -> Option<Taken> {
        let frame = &self.stack.frames[depth];
        let mut asleep = frame.explored?.asleep();
        let step = self.trace.step(frame.step);
        // Later branches do not wait to see what the step does with its other answers.
        for answered in self.trace.answers(step) {
            asleep.classes |= Classes::SETS_TIMER | Classes::BEGINS_WAIT;
            if self.spec.rules.output && !matches!(answered.choice, ChoiceKind::Spurious | ChoiceKind::Waiter) {
                asleep.classes |= Classes::PRINTS;
            }
        }
        Some(Taken { latest: frame.latest, name: step.name, asleep })
    }

    /// Gives away the branches nearest to the root, which are likely the largest.
    fn give_away(&mut self) {
        let Some(depth) =
            (self.stack.frozen..self.stack.frames.len()).find(|&depth| self.stack.frames[depth].has_work())
        else {
            return;
        };
        let frame = &mut self.stack.frames[depth];
        if let Action::Answer(known) = frame.latest.action {
            let Range { start, end } = frame.untried;
            frame.untried.end = start + (end - start) / 2;
            let work = Work::Answers(Answer { answer: frame.first_answer, ..known }, frame.untried.end..end);
            self.progress.requests.push(Request { depth, work });
            return self.freeze(depth);
        }
        let mut pending = core::mem::replace(&mut frame.pending, Forest::EMPTY);
        let wants_rest = frame.wants_rest && frame.width > 1;
        while let Some(root) = self.stack.trees.open(pending) {
            // With foreign sleepers, any one sequence leads to the others.
            let (mut actions, mut below) = (alloc::vec![root.action], root.children);
            while let Some(node) = self.stack.trees.open(below) {
                actions.push(node.action);
                self.stack.trees.discard(node.siblings);
                below = node.children;
            }
            if let Action::Guide { name, .. } = root.action {
                self.claimed.insert((depth, name));
            }
            self.progress.requests.push(Request { depth, work: Work::Sequence(actions) });
            pending = root.siblings;
        }
        self.progress.requests.extend(wants_rest.then_some(Request { depth, work: Work::Rest }));
        self.freeze(depth + 1);
    }

    fn freeze(&mut self, length: usize) {
        for depth in self.stack.frozen..length {
            let Frame { latest, sealed, .. } = self.stack.frames[depth];
            let sleepers = self.stack.sleepers_of(depth).iter().map(Sleeper::asleep).collect();
            self.progress
                .frozen
                .push((SharedFrame { latest, sleepers, sealed, claimed: Vec::new() }, self.taken(depth)));
        }
        self.stack.frozen = length;
    }
}
