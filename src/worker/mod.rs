//! Running many schedules in one process.

use core::ffi::{c_int, c_long};
use core::ops::Range;

use unthread_engine::format::ending::Ending;

pub fn start() {}
pub fn before_main() {}
pub fn before_first_choice() {}
pub fn before_process_id() {}
pub fn after_fork() {}
pub fn run_ended(_: Ending) {}
pub fn completed(_: c_long, _: &[usize; 6], _: isize) {}
/// Called before each system call of the program; a result means that the call is done with.
pub fn admit(_: c_long, _: &[usize; 6]) -> Option<isize> {
    None
}
pub fn capture(_: c_int, _: &[u8]) -> bool {
    false
}
pub fn provide_stack(_: Range<usize>, _: usize) -> bool {
    false
}
pub fn is_tracked(_: usize) -> bool {
    false
}
pub fn absorb_fault(_: usize) -> bool {
    false
}
pub fn is_in_process() -> bool {
    false
}
pub fn is_between_runs() -> bool {
    false
}
pub fn is_searching() -> bool {
    false
}
