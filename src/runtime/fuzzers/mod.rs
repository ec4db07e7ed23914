//! AFL++ and in-process fuzzers.

use alloc::boxed::Box;

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::Report;
use unthread_engine::strategy::{Strategy, entropy};

/// Whether the program uses `unthread_run`, so that start-up leaves it alone.
pub fn controls_only_within_run() -> bool {
    false
}

/// Called as the library takes control of the whole process, once the configuration is read.
pub fn start() {}

/// The strategy for choices from a file or standard input.
pub fn entropy_strategy(source: entropy::Source) -> Box<dyn Strategy> {
    entropy::strategy(source)
}

/// Called on the picked thread before each step, while `hooks::FUZZER` is set.
pub fn step() {}

/// The run is being stopped. Within `unthread_run` this does not return.
#[inline(always)]
pub fn before_stop(_stop: Stop, _report: &Report) {}

pub fn is_under_afl() -> bool {
    crate::sys::environment::raw("__AFL_SHM_ID").is_some()
}

pub fn handle(_call: &super::syscall::Call) -> Option<isize> {
    None
}

pub fn continued() {}
