//! AFL++ and in-process fuzzers.

mod afl;
mod coverage;
mod handlers;
mod in_process;
mod leftovers;

use alloc::boxed::Box;

use unthread_engine::strategy::{Strategy, entropy};

use crate::sched::config;

pub use self::afl::{continued, handle, is_under_afl};
pub use self::in_process::{before_stop, refuse_run, run, step};

/// Whether the program uses `unthread_run`, so that start-up leaves it alone.
pub fn controls_only_within_run() -> bool {
    let is_marked = in_process::is_marked();
    if is_marked && is_under_afl() {
        coverage::join_afl();
    }
    is_marked
}

/// Called as the library takes control of the whole process, once the configuration is read.
pub fn start() {
    if is_under_afl() {
        coverage::join_afl();
        config::ABORT.update(|abort| abort || crate::sys::environment::raw("UNTHREAD_ABORT").is_none());
    }
}

/// The strategy for choices from bytes.
pub fn entropy_strategy(source: entropy::Source) -> Box<dyn Strategy> {
    coverage::cover(entropy::strategy(source))
}
