//! Awaits, observed state and properties.

use alloc::boxed::Box;

use unthread_engine::job::Job;
use unthread_engine::strategy::Strategy;

use crate::sys::global::Global;

/// If not zero, the main thread's stack above this address is left alone once `main` has returned.
pub static STACK_FLOOR: Global<usize> = Global::new(0);

/// The strategy for a job that needs the program's memory.
#[inline(always)]
pub fn strategy(_job: &'static Job) -> Option<Box<dyn Strategy>> {
    None
}

/// Called after each announcement or finish while `hooks::CHECKING` is set.
pub fn between_steps() {}

/// No thread can run. Unless this makes one runnable, a deadlock is reported.
pub fn at_standstill() {}

#[inline(always)]
pub fn tolerates_cycles() -> bool {
    false
}

/// The running thread's start routine, or `main`, has returned or been unwound.
#[inline(always)]
pub fn routine_returned() {}

/// The process is about to end with status 0.
#[inline(always)]
pub fn at_exit() {}

#[inline(always)]
pub fn before_exit() {}

pub fn reset() {}
