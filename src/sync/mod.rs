//! The synchronisation objects: each call announces its steps, asks the model, and keeps the object's memory in step.

pub mod barrier;
pub mod cond;
pub mod futex;
pub mod mutex;
pub mod once;
pub mod pi_futex;
pub mod robust;
pub mod rwlock;
pub mod semaphore;
pub mod shared;

use unthread_engine::model::{Illegal, NEVER, SyncError};

use crate::cx::Cx;
use crate::sched::step;
use crate::sys::user::User;

/// What a destroyed object holds in the word that says its kind.
const DESTROYED: i32 = -1;

/// How long a call is willing to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeout {
    /// The try forms.
    Try,
    Until(u64),
    /// A timed form with a malformed time, which is an error only if the call has to wait.
    Malformed,
}

impl Timeout {
    pub const ENDLESS: Timeout = Timeout::Until(NEVER);

    /// The deadline, or None for a call that does not wait.
    #[inline]
    pub fn deadline(self, can_go_on: impl FnOnce() -> bool) -> Result<Option<u64>, SyncError> {
        match self {
            Timeout::Until(deadline) => Ok(Some(deadline)),
            Timeout::Malformed if !can_go_on() => Err(SyncError::Invalid),
            Timeout::Try | Timeout::Malformed => Ok(None),
        }
    }

    /// The result of a call that found the object busy to the end.
    #[cold]
    pub fn gave_up(self, cx: &mut Cx) -> SyncError {
        cx.model.mark_no_progress();
        match self {
            Timeout::Try => SyncError::Busy,
            Timeout::Until(_) => SyncError::TimedOut,
            Timeout::Malformed => SyncError::Invalid,
        }
    }
}

/// Sets the word that says what kind of object this is, or that the object has been destroyed.
#[inline]
fn set_kind(cx: &mut Cx, word: User<i32>, kind: i32) {
    word.write(kind);
    step::note_write(cx, word.address(), size_of::<i32>());
}

#[cold]
fn destroyed(cx: &Cx) -> SyncError {
    cx.model.illegal(Illegal::UseAfterDestroy, SyncError::Invalid)
}
