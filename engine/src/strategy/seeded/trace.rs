//! A fingerprint of a run that ignores the order of independent steps.
//!
//! Each step that can race adds a hash of itself and of the write that it follows on its object.
//! The sum is the same for all runs with the same reads-from relation and order of writes.

use super::FaultSummary;
use crate::Map;
use crate::format::facts::Feedback;
use crate::mix;
use crate::model::{Op, OpKind, Space, Thread};

/// Objects after this many count as one.
const MAX_OBJECTS: usize = 1 << 12;
const FIRST_OBJECTS: usize = 6;

/// What a run reports to the random search.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub fingerprint: u64,
    /// Steps that had more than one candidate.
    pub contested: u64,
    /// Places visited, if the policy counted them.
    pub places: u64,
    /// Whether a policy that stalls one class has met it.
    pub has_stalled: bool,
    pub faults: FaultSummary,
}

impl From<Feedback> for Summary {
    #[inline]
    fn from([fingerprint, contested, places, rest]: Feedback) -> Summary {
        Summary { fingerprint, contested, places, has_stalled: rest & 1 != 0, faults: FaultSummary::unpack(rest >> 1) }
    }
}

impl From<Summary> for Feedback {
    #[inline]
    fn from(summary: Summary) -> Feedback {
        [
            summary.fingerprint,
            summary.contested,
            summary.places,
            u64::from(summary.has_stalled) | summary.faults.pack() << 1,
        ]
    }
}

/// By kind: whether its object counts, and the top byte that keeps the spaces apart, or zero if it races for nothing.
const CONTESTS: [(bool, u8); OpKind::ALL.len()] = {
    use OpKind::*;
    let (mut table, mut index) = ([(false, 0); OpKind::ALL.len()], 0);
    while index < table.len() {
        table[index] = match (OpKind::ALL[index], OpKind::ALL[index].space()) {
            (Unlock | ReadUnlock | WriteUnlock | Finish | Join | BarrierLeave, _) | (_, Space::Local) => (false, 0),
            (_, Space::Global) => (false, 1),
            (_, Space::Thread) => (true, 2),
            (_, Space::Object | Space::Memory) => (true, 4),
        };
        index += 1;
    }
    table
};

/// What the operation races for, which is never zero. A release or a join only follows an order set elsewhere.
#[inline(always)]
pub fn contested_object(op: &Op) -> Option<u64> {
    // A table, since no processor can predict a jump on the kind of a step that was picked at random.
    let (has_object, space) = CONTESTS[op.kind as usize];
    (space != 0).then_some(if has_object { op.object } else { 0 } | u64::from(space) << 56)
}

#[derive(Debug, Default)]
pub struct Trace {
    pub fingerprint: u64,
    /// Object and latest write. Small programs never need the table.
    first: [(u64, u64); FIRST_OBJECTS],
    others: Map<u64, u64>,
    overflow: u64,
    /// The latest step that made a choice, and how many choices that step had made before.
    asked: (u64, u64),
}

impl Trace {
    #[inline(always)]
    pub fn step(&mut self, thread: &Thread) {
        let Some(object) = contested_object(&thread.op) else { return };
        let event = thread.name.wrapping_add(thread.steps).wrapping_add(1);
        let latest = self.latest_write(object);
        let follows = *latest;
        *latest = core::hint::select_unpredictable(thread.op.kind.only_reads(), follows, event);
        self.add(event, follows);
    }

    /// Hashes only which thread took the step. That is cheaper, and two long runs are hardly ever equivalent anyway.
    #[inline(always)]
    pub fn pick_in_long_run(&mut self, thread: &Thread, number: u64) {
        self.add(thread.name, number);
    }

    pub fn answer(&mut self, thread: &Thread, answer: u32) {
        // One step may make many choices, and their order matters.
        let event = thread.name.wrapping_add(thread.steps);
        let rank = if self.asked.0 == event { self.asked.1 + 1 } else { 0 };
        self.asked = (event, rank);
        if answer != 0 {
            self.add(!event, rank << 32 | u64::from(answer));
        }
    }

    #[inline]
    fn add(&mut self, event: u64, cause: u64) {
        self.fingerprint = self.fingerprint.wrapping_add(mix(event, cause));
    }

    #[inline(always)]
    fn latest_write(&mut self, object: u64) -> &mut u64 {
        match self.first.iter().position(|slot| slot.0 == object || slot.0 == 0) {
            Some(index) => {
                self.first[index].0 = object;
                &mut self.first[index].1
            }
            None => self.latest_write_of_another(object),
        }
    }

    #[inline(never)]
    fn latest_write_of_another(&mut self, object: u64) -> &mut u64 {
        if self.others.len() < MAX_OBJECTS {
            return self.others.entry(object).or_default();
        }
        self.others.get_mut(&object).unwrap_or(&mut self.overflow)
    }
}
