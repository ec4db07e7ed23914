//! A run that is random only where no preemption is needed, and preempts only at a few given operations.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::SplitMix;
use crate::model::{Op, OpKind, ThreadId, Threads};

/// The bits of a call site that do not depend on where its module is loaded.
const PAGE_OFFSET: u64 = 0xfff;

/// An operation at a call site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OpSite(OpKind, u16);

impl OpSite {
    pub fn of(op: &Op) -> OpSite {
        OpSite(op.kind, (op.site & PAGE_OFFSET) as u16)
    }
}

/// Preempts the thread that comes to `op_site`, once `passes` others have gone by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreemptionPoint {
    pub op_site: OpSite,
    pub passes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreemptionPlan {
    pub points: Vec<PreemptionPoint>,
    /// Whether timers may fire early.
    pub early: bool,
    pub rng: SplitMix,
    /// Whether a preempted thread waits until no other can run.
    pub holds_back: bool,
}

pub(super) struct Preempter {
    preemptions: PreemptionPlan,
    held_back: Vec<ThreadId>,
}

impl Preempter {
    pub fn new(preemptions: &PreemptionPlan) -> Preempter {
        Preempter { preemptions: preemptions.clone(), held_back: Vec::new() }
    }

    /// `continues` says that the current thread runs on unless it is preempted.
    pub fn pick(&mut self, threads: &Threads, continues: bool) -> ThreadId {
        let current = threads.current();
        if continues {
            if !self.reaches_point(OpSite::of(&threads[current].op)) {
                return current;
            }
            self.held_back.extend(self.preemptions.holds_back.then_some(current));
        }
        let PreemptionPlan { early, rng, .. } = &mut self.preemptions;
        let others = || threads.candidates().filter(|&id| id != current && (*early || !threads.is_early(id)));
        let free = || others().filter(|id| !self.held_back.contains(id));
        // A thread that yields may be waiting for one that is held back.
        let chosen = match free().count() as u64 {
            count if count == 0 || threads.is_yielding() => {
                others().nth(rng.below(others().count().max(1) as u64) as usize)
            }
            count => free().nth(rng.below(count) as usize),
        };
        let chosen = chosen.unwrap_or_else(|| threads.unpreempted());
        self.held_back.retain(|&id| id != chosen);
        chosen
    }

    fn reaches_point(&mut self, op_site: OpSite) -> bool {
        let set = self.preemptions.points.len();
        self.preemptions.points.retain_mut(|point| {
            point.op_site != op_site || point.passes.checked_sub(1).map(|passes| point.passes = passes).is_some()
        });
        self.preemptions.points.len() < set
    }

    pub fn waiter(&mut self, options: u32) -> u32 {
        self.preemptions.rng.below(options.into()) as u32
    }
}
