//! Threads, synchronisation objects and the clock.
//!
//! A thread announces an [`Op`] together with a [`WaitQueue`], and is enabled while that queue is open. Objects own
//! wait queues and open or close them, so a release enables any number of waiters in constant time.

mod barrier;
mod choice;
mod clock;
mod deadlock;
mod delay;
mod error;
pub mod event;
mod faults;
mod fingerprint;
mod heap;
mod identity;
mod mutex;
mod once;
mod op;
pub mod processes;
mod rwlock;
mod semaphore;
pub mod settings;
mod step;
mod switching;
mod table;
mod thread;
mod threads;
mod waiter_list;

pub use choice::ChoiceKind;
pub use clock::{AlarmId, NEVER};
pub use deadlock::Blocker;
pub use error::{Illegal, SyncError};
pub use faults::{EXPLORED_FAULTS, Faults};
pub use fingerprint::Fingerprint;
pub use mutex::{Acquired, MutexKind, MutexType};
pub use op::{Op, OpKind, Space};
pub use rwlock::Access;
pub use step::{Idle, Model, Resumed};
pub use switching::{CodeSite, SwitchLevel, Switching};
pub use table::Id;
pub use thread::{Joinability, Thread, ThreadId, ThreadPath};
pub use threads::{DeepState, Probes, Threads, TimeSlice, WaitQueue};
pub use waiter_list::{ANY_WAITER, Waiter};

pub type MutexId = Id<mutex::Mutex>;
pub type OnceId = Id<once::Once>;
pub type WaiterListId = Id<waiter_list::WaiterList>;
pub type RwLockId = Id<rwlock::RwLock>;
pub type SemaphoreId = Id<semaphore::Semaphore>;
