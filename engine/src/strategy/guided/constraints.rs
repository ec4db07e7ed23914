//! Steering a run towards reads-from constraints (Wolff et al., ASPLOS 2024).
//!
//! Departure: both kinds of constraint are written as an order. "r reads from w" is w, then r with no write
//! between; "r does not read from w" is r, then w. Each is met once and then lets go.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::Access;
use crate::model::{ThreadId, Threads};
use crate::strategy::seeded::{Guide, Parking, contested_object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constraint {
    pub first: Access,
    pub then: Access,
    /// Whether other writes to the object are held back between the two accesses.
    pub adjacent: bool,
}

/// The constraints that are not met yet, each with the object of its first access once that has run.
pub struct Unmet(Vec<(Constraint, Option<u64>)>);

impl Unmet {
    pub fn new(constraints: &[Constraint]) -> Unmet {
        Unmet(constraints.iter().map(|&constraint| (constraint, None)).collect())
    }
}

impl Guide for Unmet {
    fn holds(&mut self, threads: &Threads, id: ThreadId) -> bool {
        let Some(object) = contested_object(&threads[id].op) else { return false };
        let access = Access::of(&threads[id]);
        self.0.iter().any(|(constraint, begun)| match *begun {
            None => constraint.then.covers(access) && !constraint.first.covers(access),
            Some(guarded) => guarded == object && !access.only_reads() && !constraint.then.covers(access),
        })
    }

    fn picked(&mut self, threads: &mut Threads, id: ThreadId, held: &mut Parking) {
        let Some(object) = contested_object(&threads[id].op).filter(|_| !self.0.is_empty()) else { return };
        let access = Access::of(&threads[id]);
        let mut changed = false;
        self.0.retain_mut(|(constraint, begun)| {
            let awaited = if begun.is_none() { constraint.first } else { constraint.then };
            if !awaited.covers(access) {
                return true;
            }
            changed = true;
            begun.replace(object).is_none() && constraint.adjacent
        });
        if changed {
            held.release_all(threads);
        }
    }
}
