//! What `unthread.h` and the library agree on. cbindgen turns this file into the declarations in that header.
//!
//! Programs keep these numbers in their binaries, so none of them ever changes.

#![allow(non_camel_case_types)]

use core::ffi::{c_int, c_void};

/// `sysconf(UNTHREAD_ENTRY_BASE + entry)` is the address of that function, or -1 without the library.
pub const UNTHREAD_ENTRY_BASE: c_int = 0x756e_7400;

/// A condition on the program's state. It is called between steps, and must have no side effects.
pub type unthread_predicate = Option<unsafe extern "C" fn(arg: *mut c_void) -> bool>;

/// Which endless behaviours count as possible.
#[repr(C)]
pub enum unthread_fairness_t {
    /// The thread may stop for ever.
    UNTHREAD_UNFAIR,
    /// It moves if it stays enabled.
    UNTHREAD_WEAK,
    /// It moves if it is enabled again and again.
    UNTHREAD_STRONG,
}

/// The library's functions.
#[repr(C)]
pub enum unthread_entry_t {
    UNTHREAD_ENTRY_TEST,
    UNTHREAD_ENTRY_YIELD,
    UNTHREAD_ENTRY_CHOOSE,
    UNTHREAD_ENTRY_ASSUME,
    UNTHREAD_ENTRY_STEP,
    UNTHREAD_ENTRY_AWAIT,
    UNTHREAD_ENTRY_FAIRNESS,
    UNTHREAD_ENTRY_OBSERVE,
    UNTHREAD_ENTRY_FORGET,
    UNTHREAD_ENTRY_ALWAYS,
    UNTHREAD_ENTRY_EVENTUALLY,
    UNTHREAD_ENTRY_ALWAYS_EVENTUALLY,
    UNTHREAD_ENTRY_EVENTUALLY_ALWAYS,
    UNTHREAD_ENTRY_LEADS_TO,
    UNTHREAD_ENTRY_EVENT,
    UNTHREAD_ENTRY_RUN,
}
