//! The moves of the latest run, each with what is left to try in its place.

use alloc::vec::Vec;
use core::ops::Range;

use super::trace::{Index, Trace};
use super::wakeup::{Forest, Node, Trees};
use crate::model::ThreadId;
use crate::strategy::dpor::access_set::{AccessSet, Classes};
use crate::strategy::dpor::note::flag;
use crate::strategy::dpor::plan::{Action, Answer, Asleep, Check, Move, Plan};

#[derive(Clone, Copy, Debug)]
pub(super) struct Sleeper {
    pub thread: ThreadId,
    pub check: Check,
    pub access_set: AccessSet,
    /// Whether the runs that began with this step could not extend the wakeup trees here. See the parent module.
    pub foreign: bool,
}

impl Sleeper {
    pub fn asleep(&self) -> Asleep {
        Asleep { thread: self.thread, check: self.check, classes: self.access_set.classes }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Frame {
    pub latest: Move,
    /// The frame that picked the thread: this one, unless it answers a choice.
    pub owner: u32,
    pub step: Index,
    pub sleepers: Range<u32>,
    pub pending: Forest,
    pub branches_done: u32,
    pub width: u32,
    /// The latest step as a sleeper, over all its answers so far; none until it has run.
    pub explored: Option<Sleeper>,
    pub wants_rest: bool,
    /// Whether the other branches belong to other shards.
    pub sealed: bool,
    /// The answers that are left, as distances from `first_answer`.
    pub untried: Range<u32>,
    pub first_answer: u32,
}

impl Frame {
    pub fn new(latest: Move, owner: u32, sleepers: Range<u32>) -> Frame {
        Frame {
            latest,
            owner,
            step: 0,
            sleepers,
            pending: Forest::EMPTY,
            branches_done: 0,
            width: u32::MAX,
            explored: None,
            wants_rest: false,
            sealed: false,
            untried: 0..0,
            first_answer: 0,
        }
    }

    pub fn has_work(&self) -> bool {
        match self.latest.action {
            Action::Answer(_) => !self.untried.is_empty(),
            _ => !self.sealed && (!self.pending.is_empty() || (self.wants_rest && self.width > 1)),
        }
    }
}

#[derive(Default)]
pub(super) struct Stack {
    pub frames: Vec<Frame>,
    pub sleepers: Vec<Sleeper>,
    pub trees: Trees,
    /// The frames below this are shared with other workers, and their other branches are handed out by the pool.
    pub frozen: usize,
    /// The rest of the wakeup sequence that the next run follows.
    guide: Vec<Node>,
    /// How many of the plan's moves are still right.
    planned: usize,
}

impl Stack {
    #[inline]
    pub fn sleepers_of(&self, frame: usize) -> &[Sleeper] {
        let Range { start, end } = self.frames[frame].sleepers;
        &self.sleepers[start as usize..end as usize]
    }

    fn mark_foreign(&mut self, frame: usize) {
        let Range { start, end } = self.frames[frame].sleepers;
        self.sleepers[start as usize..end as usize].iter_mut().for_each(|sleeper| sleeper.foreign = true);
    }

    /// The frame of the first step that the next run takes anew.
    #[inline]
    pub fn branch(&self) -> usize {
        self.frames.last().map_or(0, |top| top.owner as usize)
    }

    /// The bytes in each of the vectors that can grow large. A plan holds a copy of every move.
    pub fn sizes(&self) -> [usize; 4] {
        let plan = self.frames.len() * size_of::<Move>();
        [size_of_val(&self.frames[..]), size_of_val(&self.sleepers[..]), self.trees.bytes(), plan]
    }

    pub fn truncate(&mut self, length: usize) {
        for frame in self.frames.drain(length..) {
            self.trees.discard(frame.pending);
        }
    }

    /// Backtracks to the deepest frame that has a branch left, if there is one.
    #[inline]
    pub fn backtrack(&mut self) -> bool {
        let Some(top) = self.frames[self.frozen..].iter().rposition(Frame::has_work) else {
            return false;
        };
        self.truncate(self.frozen + top + 1);
        self.advance();
        true
    }

    /// Moves the top frame on to its next branch.
    pub fn advance(&mut self) {
        let top = self.frames.len() - 1;
        self.sleepers.truncate(self.frames[self.branch()].sleepers.end as usize);
        let frame = &mut self.frames[top];
        frame.branches_done += 1;
        if let Action::Answer(known) = &mut frame.latest.action {
            let distance = frame.untried.next().unwrap_or_default();
            known.answer = ((u64::from(frame.first_answer) + u64::from(distance)) % u64::from(known.options)) as u32;
            let guide = self.trees.open_answer(&mut frame.pending, known.answer);
            return self.follow(guide);
        }
        self.sleepers.extend(frame.explored.take());
        frame.sleepers.end = self.sleepers.len() as u32;
        let Some(node) = self.trees.open(frame.pending) else {
            (frame.latest.action, frame.wants_rest) = (Action::Any, false);
            return self.mark_foreign(top);
        };
        (frame.latest.action, frame.pending) = (node.action, node.siblings);
        if node.incomplete {
            self.mark_foreign(top);
        }
        self.follow(node.children);
    }

    fn follow(&mut self, mut forest: Forest) {
        while let Some(node) = self.trees.open(forest) {
            self.guide.push(node);
            forest = node.children;
        }
    }

    /// Has the next run follow a sequence that is in no tree.
    pub fn guide_along(&mut self, actions: &[Action]) {
        self.guide.extend(actions.iter().map(|&action| Node::bare(action)));
    }

    pub fn write(&mut self, plan: &mut Plan) {
        plan.branch = self.branch();
        plan.moves.truncate(self.planned.min(plan.branch));
        plan.moves.extend(self.frames[plan.moves.len()..].iter().map(|frame| frame.latest));
        plan.moves.extend(self.guide.iter().map(|node| Move::from(node.action)));
        plan.sleepers.clear();
        if !self.frames.is_empty() {
            plan.sleepers.extend(self.sleepers_of(plan.branch).iter().map(Sleeper::asleep));
        }
        self.planned = if plan.notes_all { 0 } else { plan.branch };
    }

    /// Forgets the sequence that the latest run was to follow.
    pub fn drop_guide(&mut self) {
        for node in self.guide.drain(..) {
            self.trees.discard(node.siblings);
        }
    }

    /// Makes frames for the steps from `from` on, of a run that followed so many moves of its plan.
    pub fn absorb(&mut self, trace: &mut Trace, from: Index, followed: usize) {
        let (known, branch) = (self.frames.len(), self.branch());
        let mut at = if from == 0 { 0 } else { branch };
        if followed <= branch && known > 0 {
            self.mark_foreign(branch);
        }
        let mut before = 0;
        for index in from..trace.len() {
            if trace.step(index).is_pending {
                continue;
            }
            if at >= known {
                self.push_step(at - known, at < followed, &trace.step(before).access_set);
            } else if from == 0 {
                self.relocate(at, trace, index);
            }
            trace.steps[index as usize].frame = at as u32;
            let (step, frame, owner) = (trace.step(index), &mut self.frames[at], at);
            let action = Action::Repeat { thread: step.thread, check: step.check, object: step.object };
            frame.latest = Move { action, parks: step.has(flag::PARKS) };
            frame.step = index;
            let earlier = frame.explored.map_or((Classes::LOCAL, false), |old| (old.access_set.classes, old.foreign));
            let access_set = AccessSet { classes: step.access_set.classes | earlier.0, ..step.access_set };
            frame.explored = Some(Sleeper { thread: step.thread, check: step.check, access_set, foreign: earlier.1 });
            if at >= branch {
                frame.width = step.width;
            }
            for &answered in trace.answers(step) {
                at += 1;
                if at >= known {
                    self.push_answer(at - known, at < followed, owner, answered);
                }
            }
            (at, before) = (at + 1, index);
        }
        self.drop_guide();
    }

    #[inline]
    fn push_step(&mut self, rank: usize, is_guided: bool, before: &AccessSet) {
        let node = self.guide.get_mut(rank).filter(|_| is_guided);
        let is_foreign = node.as_ref().is_none_or(|node| node.incomplete);
        let pending = node.map_or(Forest::EMPTY, |node| core::mem::replace(&mut node.siblings, Forest::EMPTY));
        let start = self.sleepers.len() as u32;
        for inherited in self.frames.get(self.branch()).map_or(0..0, |parent| parent.sleepers.clone()) {
            let sleeper = self.sleepers[inherited as usize];
            if !sleeper.access_set.conflicts(before) {
                self.sleepers.push(Sleeper { foreign: sleeper.foreign || is_foreign, ..sleeper });
            }
        }
        let frame = Frame::new(Action::Any.into(), self.frames.len() as u32, start..self.sleepers.len() as u32);
        self.frames.push(Frame { pending, ..frame });
    }

    fn push_answer(&mut self, rank: usize, is_guided: bool, owner: usize, answered: Answer) {
        let node = self.guide.get_mut(rank).filter(|_| is_guided);
        self.frames.push(Frame {
            pending: node.map_or(Forest::EMPTY, |node| core::mem::replace(&mut node.siblings, Forest::EMPTY)),
            untried: 1..answered.options,
            first_answer: answered.answer,
            ..Frame::new(Action::Answer(answered).into(), owner as u32, 0..0)
        });
    }

    /// Gives the sleepers of a frame the addresses that their operations have in the latest run.
    fn relocate(&mut self, frame: usize, trace: &Trace, from: Index) {
        let Range { start, end } = self.frames[frame].sleepers;
        for sleeper in &mut self.sleepers[start as usize..end as usize] {
            if let Some(next) = trace.steps[from as usize..].iter().find(|step| step.thread == sleeper.thread) {
                sleeper.access_set = AccessSet { classes: sleeper.access_set.classes, ..next.access_set };
            }
        }
    }

    /// The share of the branches that are done, if each is as large as its siblings (Knuth, 1975).
    pub fn fraction_done(&self) -> f64 {
        self.frames[self.frozen..].iter().rev().fold(1.0, |below, frame| {
            let left = match frame.latest.action {
                Action::Answer(_) => frame.untried.len(),
                _ if frame.wants_rest && frame.has_work() => frame.width as usize - 1,
                _ => self.trees.count(frame.pending),
            };
            let done = f64::from(frame.branches_done);
            (done + below) / (done + 1.0 + left as f64)
        })
    }
}
