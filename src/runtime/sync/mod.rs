//! The synchronisation objects: each call announces its steps, asks the model, and keeps the object's memory in step.

pub mod barrier;
pub mod cond;
pub mod futex;
pub mod mutex;
pub mod once;
pub mod rwlock;
pub mod semaphore;

use unthread_engine::model::{Illegal, NEVER, SyncError};

use super::model;

/// What a destroyed object holds in the word that says its kind.
const DESTROYED: i32 = -1;

/// How long a call is willing to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// The try forms.
    None,
    Until(u64),
    /// A timed form with a malformed time, which is an error only if the call has to wait.
    Malformed,
}

impl Patience {
    pub const ENDLESS: Patience = Patience::Until(NEVER);

    /// The deadline, or None for a call that does not wait.
    #[inline]
    pub fn deadline(self, can_go_on: impl FnOnce() -> bool) -> Result<Option<u64>, SyncError> {
        match self {
            Patience::Until(deadline) => Ok(Some(deadline)),
            Patience::Malformed if !can_go_on() => Err(SyncError::Invalid),
            Patience::None | Patience::Malformed => Ok(None),
        }
    }

    /// The result of a call that found the object busy to the end.
    #[cold]
    pub fn gave_up(self) -> SyncError {
        model().mark_no_progress();
        match self {
            Patience::None => SyncError::Busy,
            Patience::Until(_) => SyncError::TimedOut,
            Patience::Malformed => SyncError::Invalid,
        }
    }
}

#[cold]
fn destroyed() -> SyncError {
    model().illegal(Illegal::UseAfterDestroy, SyncError::Invalid)
}
