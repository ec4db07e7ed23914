//! The choices of a run other than which thread runs next.

use serde::{Deserialize, Serialize};

/// A choice other than which thread runs next. Answer 0 is always the unsurprising one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
}

impl ChoiceKind {
    pub const ALL: [ChoiceKind; 6] = {
        use ChoiceKind::*;
        [Waiter, Spurious, WeakFailure, Store, Value, SignalTarget]
    };

    /// The name in schedule files and traces; it never changes.
    pub const fn name(self) -> &'static str {
        match self {
            ChoiceKind::Waiter => "waiter",
            ChoiceKind::Spurious => "spurious",
            ChoiceKind::WeakFailure => "weak-failure",
            ChoiceKind::Store => "stale",
            ChoiceKind::Value => "value",
            ChoiceKind::SignalTarget => "signal-target",
        }
    }
}
