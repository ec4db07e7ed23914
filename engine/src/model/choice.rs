//! The choices of a run other than which thread runs next.

use serde::{Deserialize, Serialize};
use strum::{FromRepr, VariantArray};

/// A choice other than which thread runs next. Answer 0 is always the unsurprising one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, FromRepr, VariantArray)]
#[repr(u8)]
pub enum ChoiceKind {
    /// Which waiter to wake, longest waiting first.
    Waiter,
    /// Whether a condition wait ends for no reason (1). When no other thread is a candidate, only an
    /// exhaustive search or a replay may say yes: a sampler would hide a deadlock.
    Spurious,
    /// Whether a weak compare-exchange fails for no reason (1).
    WeakFailure,
    /// Which store a load sees, newest first.
    Store,
    /// `unthread_choose`.
    Value,
    /// Which thread a signal for the process lands on.
    SignalTarget,
    /// Whether a read or a write moves fewer bytes than it could, and how many.
    ShortIo,
    /// Whether a wait ends with `EINTR`.
    Interrupt,
    /// In which order `epoll_wait` gives its events, and whether it leaves some for later.
    EventOrder,
    /// Whether a call fails for lack of threads, processes, descriptors or disk space.
    Resource,
    /// Whether a request for memory fails.
    Allocation,
}

impl ChoiceKind {
    pub const ALL: &[ChoiceKind] = ChoiceKind::VARIANTS;

    /// The kinds that are asked only where `--faults` names them.
    pub const FAULTS: [ChoiceKind; 5] = {
        use ChoiceKind::*;
        [ShortIo, Interrupt, EventOrder, Resource, Allocation]
    };

    #[inline]
    pub fn is_fault(self) -> bool {
        ChoiceKind::FAULTS.contains(&self)
    }

    /// The name in schedule files and traces; it never changes.
    pub const fn name(self) -> &'static str {
        match self {
            ChoiceKind::Waiter => "waiter",
            ChoiceKind::Spurious => "spurious",
            ChoiceKind::WeakFailure => "weak-failure",
            ChoiceKind::Store => "stale",
            ChoiceKind::Value => "value",
            ChoiceKind::SignalTarget => "signal-target",
            ChoiceKind::ShortIo => "short-io",
            ChoiceKind::Interrupt => "interrupt",
            ChoiceKind::EventOrder => "event-order",
            ChoiceKind::Resource => "resource",
            ChoiceKind::Allocation => "allocation",
        }
    }
}
