//! Extra work between steps, which costs one test while nobody wants any.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

pub const CHECKING: u32 = 1;
pub const IO: u32 = 1 << 1;
/// A signal has come from outside.
pub const SIGNAL: u32 = 1 << 2;
pub const SPINNERS: u32 = 1 << 3;
pub const DEBUGGER: u32 = 1 << 4;
pub const VERBOSE: u32 = 1 << 5;
pub const STACKS: u32 = 1 << 6;
pub const FUZZER: u32 = 1 << 7;
/// A search of states makes the picks and the choices.
pub const GUIDED: u32 = 1 << 8;
/// Another process could go on, so this one's steps are scheduling points for the processes.
pub const PROCESSES: u32 = 1 << 9;
/// Freed blocks are held back, so a step may use one.
pub const FREED: u32 = 1 << 16;
/// The search of schedules has asked what some thread changes.
pub const MEMORY_CHANGES: u32 = 1 << 17;
/// Some probes of uninstrumented code are muted until the next scheduling point.
pub const MUTED_PROBES: u32 = 1 << 20;

/// Atomic because signal handlers set bits.
static WANTED: AtomicU32 = AtomicU32::new(0);

/// Clears all but the hooks that the whole process has.
pub fn forget_run() {
    WANTED.fetch_and(SIGNAL | DEBUGGER | VERBOSE, Relaxed);
}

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
