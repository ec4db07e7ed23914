//! Extra work between steps, which costs one test while nobody wants any.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{checking, debugger, io, signal, watchdog};

pub const CHECKING: u32 = 1;
pub const IO: u32 = 1 << 1;
/// A signal has come from outside.
pub const SIGNAL: u32 = 1 << 2;
pub const SPINNERS: u32 = 1 << 3;
pub const DEBUGGER: u32 = 1 << 4;
pub const VERBOSE: u32 = 1 << 5;
pub const STACKS: u32 = 1 << 6;
pub const FUZZER: u32 = 1 << 7;

/// Atomic because signal handlers set bits.
static WANTED: AtomicU32 = AtomicU32::new(0);

pub fn set(hook: u32, wanted: bool) {
    if wanted {
        WANTED.fetch_or(hook, Relaxed);
    } else {
        WANTED.fetch_and(!hook, Relaxed);
    }
}

#[inline(always)]
pub fn any() -> bool {
    WANTED.load(Relaxed) != 0
}

#[inline(always)]
pub fn is_set(hook: u32) -> bool {
    WANTED.load(Relaxed) & hook != 0
}

/// Runs after the current thread has announced or finished, and may open and close wait queues.
#[inline(never)]
pub fn before_pick() {
    if is_set(CHECKING | IO | SPINNERS) {
        super::model().threads.enqueue_current();
    }
    if is_set(CHECKING) {
        checking::between_steps();
    }
    if is_set(IO) {
        io::between_steps();
    }
    if is_set(SIGNAL) {
        signal::take_arrivals();
    }
    if is_set(SPINNERS) {
        watchdog::between_steps();
    }
}

/// Runs on the picked thread, before its operation happens.
#[inline(never)]
pub fn after_pick() {
    if is_set(VERBOSE) {
        super::verbose::step();
    }
    if is_set(STACKS) {
        super::backtrace::log_step();
    }
    if is_set(FUZZER) {
        super::fuzzers::step();
    }
    if is_set(DEBUGGER) {
        debugger::step();
    }
}
