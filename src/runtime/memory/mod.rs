//! What the rest of the runtime tells the memory model. Objects are named by address.

use core::ops::Range;

use unthread_engine::model::ThreadId;

/// Called as the library takes control, once the settings are read.
pub fn start() {}

/// The running thread learns all that was released under `key`.
#[inline(always)]
pub fn acquire(_key: u64) {}

/// The running thread publishes its past under `key`, adding to what is there.
#[inline(always)]
pub fn release(_key: u64) {}

/// A futex wait has been woken, or found the word changed.
#[inline(always)]
pub fn acquire_futex(_key: u64) {}

#[inline(always)]
pub fn release_futex(_key: u64) {}

/// The suspended `thread` learns the running thread's past.
#[inline(always)]
pub fn hand_to(_thread: ThreadId) {}

/// A synchronisation object has been initialised.
#[inline(always)]
pub fn object_made(_key: u64) {}

/// The running step is about to use a synchronisation object.
#[inline(always)]
pub fn object_used(_key: u64) {}

/// The running thread has made `child`, whose stack and TLS may have been another's.
#[inline(always)]
pub fn spawned(_child: ThreadId, _stack: Range<usize>) {}

/// The running thread has taken its last step.
#[inline(always)]
pub fn finished() {}

#[inline(always)]
pub fn joined(_thread: ThreadId) {}

/// The running thread has outlived all others, and runs the exit handlers.
#[inline(always)]
pub fn last_thread_exits() {}

/// The program has mapped or unmapped `range`.
#[inline(always)]
pub fn remapped(_range: Range<usize>) {}

pub fn new_world() {}

pub fn acquire_everything() {}

pub fn fence_everywhere() {}
