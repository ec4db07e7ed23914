//! What a step touches, and so which steps commute.

use core::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

use super::note::{Flags, flag};
use super::plan::{Reduction, Rules};
use crate::model::{OpKind, Space};

/// Shared things that have no address: those that a step reads in the low byte, and those it writes in the high one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Classes(pub u16);

/// Every step reads this, so one that writes it conflicts with all.
const EVERYTHING: u16 = 1;
/// The order of yields and labelled steps.
const STEPS: u16 = 1 << 1;
const OUTPUT: u16 = 1 << 2;
const TIMERS: u16 = 1 << 3;
/// Who waits, which decides whether a release is followed by a step of kind `Resume`.
const WAITERS: u16 = 1 << 4;
const DESCRIPTORS: u16 = 1 << 5;
const FENCES: u16 = 1 << 6;

impl Classes {
    pub const LOCAL: Classes = Classes::read(EVERYTHING);
    pub const ALL: Classes = Classes::write(EVERYTHING);
    pub const PRINTS: Classes = Classes::write(OUTPUT);
    pub const SETS_TIMER: Classes = Classes::read(TIMERS);
    pub const BEGINS_WAIT: Classes = Classes::read(WAITERS);

    const fn read(class: u16) -> Classes {
        Classes(class | EVERYTHING)
    }

    const fn write(class: u16) -> Classes {
        Classes(class << 8 | class | EVERYTHING)
    }

    /// What is known of a step before it runs.
    #[inline]
    pub fn of(kind: OpKind, flags: Flags, rules: &Rules) -> Classes {
        use OpKind::*;
        let times_out = flags & (flag::TIMED | flag::READY) == flag::TIMED;
        if rules.reduction == Reduction::None || times_out || flags & (flag::GLOBAL_EFFECT | flag::UNPARKS) != 0 {
            return Classes::ALL;
        }
        let mut classes = match kind {
            Exit | Await | Sleep | Cancel | Kill | SignalSetup | SignalWait | Fork | WaitChild => Classes::ALL,
            Yield | Step => Classes::write(STEPS),
            Io | IoWait => Classes::write(DESCRIPTORS),
            Fence => Classes::write(FENCES),
            Load | Store | Update if rules.weak_memory => Classes::read(FENCES),
            _ if rules.resumes && releases(kind) => Classes::write(WAITERS),
            _ => Classes::LOCAL,
        };
        if flags & flag::TIMED != 0 {
            classes |= Classes::write(TIMERS);
        }
        if rules.all_shared && !matches!(kind.space(), Space::Local | Space::Thread) {
            classes |= Classes::write(STEPS);
        }
        classes
    }

    #[inline]
    pub fn includes(self, other: Classes) -> bool {
        self.0 & other.0 == other.0
    }

    #[inline]
    fn conflicts(self, other: Classes) -> bool {
        (self.0 >> 8 & other.0) | (other.0 >> 8 & self.0) != 0
    }
}

impl BitOr for Classes {
    type Output = Classes;

    #[inline]
    fn bitor(self, other: Classes) -> Classes {
        Classes(self.0 | other.0)
    }
}

impl BitOrAssign for Classes {
    #[inline]
    fn bitor_assign(&mut self, other: Classes) {
        self.0 |= other.0;
    }
}

/// Whether a step of this kind may let another thread go on.
pub(crate) fn releases(kind: OpKind) -> bool {
    use OpKind::*;
    matches!(kind, Unlock | ReadUnlock | WriteUnlock | OnceDone | SemPost) || wakes(kind)
}

#[inline]
pub(crate) fn wakes(kind: OpKind) -> bool {
    matches!(kind, OpKind::Signal | OpKind::Broadcast | OpKind::BarrierArrive | OpKind::FutexWake)
}

/// Whether the operation waits for a step that picks out its thread.
#[inline]
pub(crate) fn is_woken(kind: OpKind) -> bool {
    matches!(kind, OpKind::CondWake | OpKind::BarrierLeave | OpKind::FutexResume)
}

/// Whether the operation waits for its object to be free.
#[inline]
pub(crate) fn acquires(kind: OpKind) -> bool {
    matches!(kind, OpKind::Lock | OpKind::ReadLock | OpKind::WriteLock | OpKind::SemWait | OpKind::Once)
}

/// Threads get addresses above those of memory: one for the end of each, and one for the right to join it.
const THREADS: u64 = 1 << 63;
/// How much of a synchronisation object stands for it: the size of a futex.
const OBJECT_SIZE: u64 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct AccessSet {
    pub start: u64,
    pub end: u64,
    /// Another object that it changes, or 0.
    pub second: u64,
    pub writes: bool,
    pub classes: Classes,
}

impl AccessSet {
    #[inline]
    pub fn new(kind: OpKind, object: u64, second: u64, timed: bool, classes: Classes) -> AccessSet {
        use OpKind::*;
        let range = |start: u64, size: u64, writes| AccessSet {
            start,
            end: start.saturating_add(size),
            second: 0,
            writes,
            classes,
        };
        match (kind, kind.space()) {
            // Without a timer these only follow the step that enables them.
            (Join | CondWake | BarrierLeave | FutexResume, _) if !timed => range(0, 0, false),
            (Finish | Join | TryJoin, _) => range(THREADS | object << 4, 1, kind == Finish),
            (Detach, _) => range(THREADS | object << 4 | 8, 1, true),
            (CondWait | FutexWake, _) => AccessSet { second, ..range(object, OBJECT_SIZE, true) },
            (_, Space::Object) => range(object, OBJECT_SIZE, !kind.only_reads() && kind != TryReadLock),
            (_, Space::Memory) => range(object, second.max(1), !kind.only_reads()),
            _ => range(0, 0, false),
        }
    }

    /// The same step, if its address says nothing.
    pub fn anywhere(self) -> AccessSet {
        let (start, end) = match self.start {
            _ if self.start == self.end => (0, 0),
            THREADS.. => (THREADS, u64::MAX),
            _ => (0, THREADS),
        };
        AccessSet { start, end, second: 0, ..self }
    }

    #[inline]
    pub fn conflicts(&self, other: &AccessSet) -> bool {
        (self.start < other.end && other.start < self.end && (self.writes || other.writes))
            || self.classes.conflicts(other.classes)
            || (self.second | other.second != 0 && (self.touches(other.second) || other.touches(self.second)))
    }

    #[inline]
    pub fn touches(&self, object: u64) -> bool {
        object != 0 && (self.second == object || (self.start..self.end).contains(&object))
    }

    #[inline]
    pub fn changes(&self, object: u64) -> bool {
        self.writes && self.touches(object)
    }

    /// Whether all that conflicts with `other` conflicts with this too.
    #[inline]
    pub fn covers(&self, other: &AccessSet) -> bool {
        let range = other.start == other.end
            || (self.start <= other.start && other.end <= self.end && (self.writes || !other.writes))
            || (self.second == other.start && other.end - other.start == OBJECT_SIZE);
        self.is_everything()
            || (range && self.classes.includes(other.classes) && (other.second == 0 || self.changes(other.second)))
    }

    #[inline]
    pub fn is_everything(&self) -> bool {
        self.classes.includes(Classes::ALL)
    }

    /// Whether it can conflict with a step that has no class and touches another word of memory.
    #[inline]
    pub fn is_broad(&self) -> bool {
        self.is_everything() || self.second != 0 || (self.start < self.end && self.start >> 3 != (self.end - 1) >> 3)
    }

    pub fn is_of_a_thread(&self) -> bool {
        self.start >= THREADS
    }

    /// Whether it touches nothing but, perhaps, a thread.
    pub fn is_local(&self) -> bool {
        self.classes == Classes::LOCAL && (self.start == self.end || self.is_of_a_thread())
    }
}
