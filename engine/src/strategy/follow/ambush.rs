//! A run that is random only where no preemption is needed, and preempts only at a few given operations.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::Dice;
use crate::model::{Board, Op, OpKind, ThreadId};

/// The bits of a call site that do not depend on where its module is loaded.
const PAGE_OFFSET: u64 = 0xfff;

/// An operation at a call site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place(OpKind, u16);

impl Place {
    pub fn of(op: &Op) -> Place {
        Place(op.kind, (op.site & PAGE_OFFSET) as u16)
    }
}

/// Preempts the thread that comes to `place`, once `passes` others have gone by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trap {
    pub place: Place,
    pub passes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ambush {
    pub traps: Vec<Trap>,
    /// Whether timers may fire early.
    pub early: bool,
    pub dice: Dice,
    /// Whether a thread that was caught waits until no other can run.
    pub detains: bool,
}

pub(super) struct Lurking {
    ambush: Ambush,
    caught: Vec<ThreadId>,
}

impl Lurking {
    pub fn new(ambush: &Ambush) -> Lurking {
        Lurking { ambush: ambush.clone(), caught: Vec::new() }
    }

    /// `holds_on` says that the current thread runs on unless it is preempted.
    pub fn pick(&mut self, board: &Board, holds_on: bool) -> ThreadId {
        let current = board.current();
        if holds_on {
            if !self.springs(Place::of(&board[current].op)) {
                return current;
            }
            self.caught.extend(self.ambush.detains.then_some(current));
        }
        let Ambush { early, dice, .. } = &mut self.ambush;
        let others = || board.candidates().filter(|&id| id != current && (*early || !board.is_early(id)));
        let free = || others().filter(|id| !self.caught.contains(id));
        // A thread that yields may be waiting for one that was caught.
        let chosen = match free().count() as u64 {
            count if count == 0 || board.is_yielding() => {
                others().nth(dice.below(others().count().max(1) as u64) as usize)
            }
            count => free().nth(dice.below(count) as usize),
        };
        let chosen = chosen.unwrap_or_else(|| board.unpreempted());
        self.caught.retain(|&id| id != chosen);
        chosen
    }

    fn springs(&mut self, place: Place) -> bool {
        let set = self.ambush.traps.len();
        self.ambush.traps.retain_mut(|trap| {
            trap.place != place || trap.passes.checked_sub(1).map(|passes| trap.passes = passes).is_some()
        });
        self.ambush.traps.len() < set
    }

    pub fn waiter(&mut self, options: u32) -> u32 {
        self.ambush.dice.below(options.into()) as u32
    }
}
