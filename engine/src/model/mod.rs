//! Threads, synchronisation objects and the clock.
//!
//! A thread announces an [`Op`] together with the gate that it waits at, and is
//! enabled while that gate is open. Objects own gates and open or close them, so
//! one release enables all of its waiters at the cost of one.

mod barrier;
mod board;
mod clock;
mod deadlock;
mod heap;
mod identity;
mod mutex;
mod once;
mod op;
mod queue;
mod refusal;
mod rwlock;
mod semaphore;
mod table;
mod thread;
mod world;

pub use board::{Board, Gate, Lease, Probes};
pub use clock::{AlarmId, NEVER};
pub use deadlock::Blocker;
pub use mutex::{Acquired, MutexKind, MutexType};
pub use op::{Op, OpKind, Space};
pub use queue::{ANY_WAITER, Waiter};
pub use refusal::{Illegal, Refusal};
pub use rwlock::Access;
pub use table::Id;
pub use thread::{Joinability, Thread, ThreadId, ThreadPath};
pub use world::{Resumed, Standstill, World};

pub type MutexId = Id<mutex::Mutex>;
pub type OnceId = Id<once::Once>;
pub type QueueId = Id<queue::Queue>;
pub type RwLockId = Id<rwlock::RwLock>;
pub type SemaphoreId = Id<semaphore::Semaphore>;
