//! The steps of the latest run and their happens-before order. A new run replaces only those after its branch.

use alloc::vec::Vec;
use core::ops::Range;

use super::clocks::Clocks;
use super::races::Race;
use crate::model::{OpKind, ThreadId};
use crate::strategy::dpor::access_set::{AccessSet, is_woken};
use crate::strategy::dpor::note::{Flags, Note, Operation, flag};
use crate::strategy::dpor::plan::{Answer, Check};

/// A step's index in the trace. The first step comes before all others and races with none, so 0 also means none.
pub(super) type Index = u32;

const BUCKETS: usize = 1 << 10;

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub thread: ThreadId,
    pub name: u64,
    pub kind: OpKind,
    pub check: Check,
    pub object: u64,
    pub flags: Flags,
    pub width: u32,
    pub access_set: AccessSet,
    /// It never ran: it was announced when the run ended, or when nothing but parked threads could go on.
    pub is_pending: bool,
    /// The thread's step before, or the one that created the thread.
    pub previous: Index,
    /// The step that woke the thread, or the end of the one it joins.
    pub enabler: Index,
    /// The latest step that is ordered after all earlier steps. No race crosses it.
    pub floor: Index,
    /// The previous step in the same hash bucket, or the previous broad step.
    pub link: Index,
    pub frame: u32,
    answers: Range<u32>,
}

impl Step {
    #[inline]
    pub fn has(&self, flag: Flags) -> bool {
        self.flags & flag != 0
    }
}

struct Thread {
    name: u64,
    origin: Index,
    last: Index,
}

pub(super) struct Trace {
    pub steps: Vec<Step>,
    pub races: Vec<Race>,
    /// Steps that may race, though we cannot tell; whoever handles them clears this.
    pub maybe_racing: Vec<Index>,
    /// Scratch space for `find_races`.
    pub changers: Vec<Index>,
    threads: Vec<Thread>,
    answers: Vec<Answer>,
    woken: Vec<(Index, ThreadId)>,
    timers_eligible: Vec<(Index, ThreadId)>,
    clocks: Clocks,
    /// Steps are chained by the word that they touch, so that finding conflicts needs no pass over all of them.
    buckets: Vec<Index>,
    pub latest_broad: Index,
    /// Whether addresses change from run to run, even where the steps are the same.
    pub addresses_move: bool,
}

impl Trace {
    pub fn new() -> Trace {
        Trace {
            steps: Vec::new(),
            races: Vec::new(),
            maybe_racing: Vec::new(),
            changers: Vec::new(),
            threads: alloc::vec![Thread { name: 0, origin: 0, last: 0 }],
            answers: Vec::new(),
            woken: Vec::new(),
            timers_eligible: Vec::new(),
            clocks: Clocks::new(),
            buckets: alloc::vec![0; BUCKETS],
            latest_broad: 0,
            addresses_move: false,
        }
    }

    #[inline]
    pub fn len(&self) -> Index {
        self.steps.len() as Index
    }

    #[inline]
    pub fn step(&self, index: Index) -> &Step {
        &self.steps[index as usize]
    }

    #[inline]
    pub fn answers(&self, step: &Step) -> &[Answer] {
        &self.answers[step.answers.start as usize..step.answers.end as usize]
    }

    /// Whether `earlier` happens before `later`, or is it.
    #[inline]
    pub fn precedes(&self, earlier: Index, later: Index) -> bool {
        self.clocks.get(later, self.step(earlier).thread) >= earlier
    }

    /// Makes the latest step follow `earlier`.
    #[inline]
    pub fn follow(&mut self, earlier: Index) {
        self.clocks.join(earlier);
    }

    #[inline]
    pub fn latest_near(&self, access_set: &AccessSet) -> Index {
        if access_set.start == access_set.end { 0 } else { self.buckets[bucket(access_set)] }
    }

    /// The step after which the timer of a pending operation could fire.
    pub fn timer_enabler(&self, step: &Step) -> Index {
        let mut recent = self.timers_eligible.iter().rev().take_while(|&&(at, _)| at >= step.previous);
        recent.find(|&&(_, thread)| thread == step.thread).map_or(0, |&(at, _)| at)
    }

    /// The bytes in each of the vectors that can grow large.
    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        let own = [size_of_val(&self.steps[..]), size_of_val(&self.races[..]), size_of_val(&self.maybe_racing[..])];
        own.into_iter().chain(self.clocks.sizes())
    }

    /// Forgets the steps from `length` on, and what was pending before them.
    pub fn truncate(&mut self, length: Index) {
        while self.steps.last().is_some_and(|step| self.len() > length || step.is_pending) {
            let Some(step) = self.steps.pop() else { break };
            if !step.is_pending {
                self.threads[step.thread.index()].last = step.previous;
                if let Some(head) = self.chain(&step.access_set) {
                    *head = step.link;
                }
            }
        }
        let length = self.len();
        self.clocks.truncate(self.steps.len());
        self.answers.truncate(self.steps.last().map_or(0, |step| step.answers.end as usize));
        while self.threads.len() > 1 && self.threads.last().is_some_and(|thread| thread.origin >= length) {
            self.threads.pop();
        }
        while self.races.pop_if(|race| race.second >= length).is_some() {}
        while self.woken.pop_if(|(at, _)| *at >= length).is_some() {}
        while self.timers_eligible.pop_if(|(at, _)| *at >= length).is_some() {}
    }

    #[inline]
    fn chain(&mut self, access_set: &AccessSet) -> Option<&mut Index> {
        if access_set.is_broad() {
            return Some(&mut self.latest_broad);
        }
        (access_set.start != access_set.end).then(|| &mut self.buckets[bucket(access_set)])
    }

    #[inline]
    pub fn add(&mut self, note: Note, finds_races: bool) {
        let at = self.len();
        match note {
            Note::Step(operation) => self.push(&operation, false, finds_races),
            Note::Pending(operation) => self.push(&operation, true, finds_races),
            Note::Answered(answer) => self.answers.push(answer),
            Note::Spawned { name } => self.threads.push(Thread { name, origin: at, last: at }),
            Note::Woke(thread) => self.woken.push((at, thread)),
            Note::TimerEligible(thread) => self.timers_eligible.push((at, thread)),
            Note::End { .. } => {}
        }
    }

    #[inline]
    fn push(&mut self, operation: &Operation, is_pending: bool, finds_races: bool) {
        let Operation { thread, op, flags, classes, width } = *operation;
        let index = self.len();
        let Thread { name, last: previous, .. } = self.threads[thread.index()];
        let access_set = AccessSet::new(op.kind, op.object, op.second, flags & flag::TIMED != 0, classes);
        let (floor, answered) = self.steps.last().map_or((0, 0), |step| (step.floor, step.answers.end));
        self.steps.push(Step {
            thread,
            name,
            kind: op.kind,
            check: operation.check(),
            object: op.object,
            flags,
            width,
            access_set,
            is_pending,
            previous,
            enabler: self.enabler(operation, previous),
            floor: if flags & flag::UNPARKS != 0 { index } else { floor },
            link: 0,
            frame: 0,
            answers: answered..self.answers.len() as u32,
        });
        if finds_races {
            self.clocks.push(index, thread, previous, self.threads.len());
            if !is_pending || flags & flag::BLOCKED != 0 {
                self.find_races(index);
            }
        }
        if !is_pending {
            self.threads[thread.index()].last = index;
            let link = self.chain(&access_set).map_or(0, |head| core::mem::replace(head, index));
            self.steps[index as usize].link = link;
        }
    }

    #[inline]
    fn enabler(&self, operation: &Operation, previous: Index) -> Index {
        if operation.op.kind == OpKind::Join {
            let last = self.threads.get(operation.op.object as usize).map_or(0, |target| target.last);
            let ended = |step: &Step| step.kind == OpKind::Finish && u64::from(step.thread.0) == operation.op.object;
            return if self.steps.get(last as usize).is_some_and(ended) { last } else { 0 };
        }
        if !is_woken(operation.op.kind) {
            return 0;
        }
        let recent = self.woken.iter().rev().take_while(|&&(at, _)| at > previous);
        recent.filter(|&&(_, thread)| thread == operation.thread).last().map_or(0, |&(at, _)| at)
    }
}

#[inline]
fn bucket(access_set: &AccessSet) -> usize {
    ((access_set.start >> 3).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BUCKETS.ilog2())) as usize
}
