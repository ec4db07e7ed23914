//! The ways in which an operation does not happen.

/// The closed list of illegal operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Illegal {
    UnlockNotHeld,
    DestroyInUse,
    UseAfterDestroy,
    JoinDetached,
    JoinTwice,
    DetachTwice,
    DetachJoined,
    WaitWithoutMutex,
    WaitWithTwoMutexes,
}

impl Illegal {
    /// What the thread does, with `{}` for the object.
    pub const fn describe(self) -> &'static str {
        match self {
            Illegal::UnlockNotHeld => "unlocks {}, which it does not hold",
            Illegal::DestroyInUse => "destroys {}, which is in use",
            Illegal::UseAfterDestroy => "uses {}, which was destroyed",
            Illegal::JoinDetached => "joins {}, which is detached",
            Illegal::JoinTwice => "joins {}, which is joined already",
            Illegal::DetachTwice => "detaches {}, which is detached already",
            Illegal::DetachJoined => "detaches {}, which is joined already",
            Illegal::WaitWithoutMutex => "waits on {} without holding the mutex",
            Illegal::WaitWithTwoMutexes => "waits on {} with a different mutex than its other waiters",
        }
    }
}

/// Each variant but `Illegal` stands for an `errno` value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncError {
    Busy,
    TimedOut,
    Interrupted,
    Deadlock,
    NotOwner,
    TooMany,
    Overflow,
    Invalid,
    NoSuchThread,
    NotRecoverable,
    Illegal(Illegal),
}
