//! A fingerprint of a run that ignores the order of independent steps.
//!
//! Each step that can race adds a hash of itself and of the write that it follows on its object.
//! The sum is the same for all runs with the same reads-from relation and order of writes.

use crate::model::{Op, OpKind, Space, Thread};
use crate::strategy::Feedback;
use crate::{Map, mix};

/// Objects after this many count as one.
const MAX_OBJECTS: usize = 1 << 12;
/// Steps after this many add only which thread took them, which costs less and seldom splits a class.
const MAX_STEPS: u64 = 1 << 14;
const FIRST_OBJECTS: usize = 4;

/// What a sampler tells its campaign.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub fingerprint: u64,
    /// Steps that had more than one candidate.
    pub contested: u64,
    /// Places visited, if the policy counted them.
    pub places: u64,
}

impl From<Feedback> for Summary {
    #[inline]
    fn from([fingerprint, contested, places, _]: Feedback) -> Summary {
        Summary { fingerprint, contested, places }
    }
}

impl From<Summary> for Feedback {
    #[inline]
    fn from(summary: Summary) -> Feedback {
        [summary.fingerprint, summary.contested, summary.places, 0]
    }
}

/// What the operation races for, which is never zero. A release or a join only follows an order set elsewhere.
#[inline]
pub fn contested_object(op: &Op) -> Option<u64> {
    use OpKind::*;
    match (op.kind, op.kind.space()) {
        (Unlock | ReadUnlock | WriteUnlock | Finish | Join | BarrierLeave, _) | (_, Space::Local) => None,
        (_, Space::Global) => Some(u64::MAX),
        (_, Space::Thread) => Some(!op.object - 1),
        (_, Space::Object | Space::Memory) => Some(op.object.max(1)),
    }
}

#[derive(Debug, Default)]
pub struct Trace {
    pub fingerprint: u64,
    /// Object and latest write. Small programs never need the table.
    first: [(u64, u64); FIRST_OBJECTS],
    others: Map<u64, u64>,
    overflow: u64,
    /// The latest step that asked a question, and how many it had asked before.
    asked: (u64, u64),
}

impl Trace {
    #[inline]
    pub fn step(&mut self, thread: &Thread, number: u64) {
        let Some(object) = contested_object(&thread.op) else { return };
        let event = thread.name.wrapping_add(thread.steps).wrapping_add(1);
        if number > MAX_STEPS {
            return self.add(event, number);
        }
        let latest = self.latest_write(object);
        let follows = *latest;
        if !thread.op.kind.only_reads() {
            *latest = event;
        }
        self.add(event, follows);
    }

    pub fn answer(&mut self, thread: &Thread, answer: u32) {
        // One step may ask many questions, and their order matters.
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

    #[inline]
    fn latest_write(&mut self, object: u64) -> &mut u64 {
        if let Some(slot) = self.first.iter_mut().find(|slot| slot.0 == object || slot.0 == 0) {
            slot.0 = object;
            return &mut slot.1;
        }
        if self.others.len() < MAX_OBJECTS {
            return self.others.entry(object).or_default();
        }
        self.others.get_mut(&object).unwrap_or(&mut self.overflow)
    }
}
