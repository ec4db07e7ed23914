//! Noticing a thread that takes no more steps.

use unthread_engine::model::ThreadId;

use crate::sys::arch::{Handler, SignalContext};

pub const REMEDY: &str =
    "build with `unthread cc`, or call unthread_yield() in the loop, so that other threads can run";

pub fn start() {}
pub fn after_fork() {}
pub fn pause() {}
pub fn resume() {}
pub fn between_steps() {}
pub fn is_spinning(_: ThreadId) -> bool {
    false
}
pub fn is_stepping() -> bool {
    false
}
pub fn stop_stepping(_: SignalContext) {}
pub fn tick(_: SignalContext) -> Option<Handler> {
    None
}
pub fn stepped(_: SignalContext) -> Option<Handler> {
    None
}
