//! Stacks of return addresses, for any thread, without the library's own frames.

use alloc::vec::Vec;
use core::ffi::{c_int, c_void};

use unthread_engine::model::ThreadId;
use unthread_engine::model::event::{Event, Log, tag};

use super::{bypass_library, entry, me, task, unwind};
use crate::cx::Cx;
use crate::sys::arch::{self, Entry};
use crate::sys::syscall::padded;

const REPORT_DEPTH: usize = 48;
const STEP_DEPTH: usize = 16;

const GO_ON: c_int = 0;
const STOP: c_int = 4;

unsafe extern "C" {
    fn _Unwind_Backtrace();
    fn _Unwind_GetIPInfo(context: *mut c_void, exact: &mut c_int) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub return_address: usize,
    /// The stack pointer after the return; the address is stored just below it.
    pub stack: usize,
}

/// Gives `visit` each frame above `entry`, innermost first, for as long as it returns true.
pub fn walk(entry: &Entry, mut visit: impl FnMut(Frame) -> bool) {
    type Visit<'a> = &'a mut dyn FnMut(Frame) -> bool;
    extern "C" fn each(context: *mut c_void, visit: &mut Visit<'_>) -> c_int {
        let mut exact = 0;
        // SAFETY: the unwinder passes its own context.
        let (address, stack) = unsafe { (_Unwind_GetIPInfo(context, &mut exact), _Unwind_GetCFA(context)) };
        let ours = arch::call_from as *const () as usize;
        let skipped = (ours..ours + arch::CALL_FROM_LENGTH).contains(&address);
        if skipped || (address != 0 && visit(Frame { return_address: address + exact as usize, stack })) {
            GO_ON
        } else {
            STOP
        }
    }
    let mut visit: Visit<'_> = &mut visit;
    let arguments = padded([each as *const () as usize, &raw mut visit as usize]);
    // The unwinder's own locks must not be steps.
    let before = bypass_library(true);
    // SAFETY: the entry is live, and `visit` outlives the call.
    unsafe { arch::call_from(entry, _Unwind_Backtrace as *const () as usize, &arguments) };
    bypass_library(before);
}

/// Has the unwinder run its `pthread_once` routine, so that a later backtrace cannot change which steps an exception takes.
pub fn prepare() {
    walk(&unwind::outermost_entry(), |_| false);
}

/// Up to `depth` return addresses above `entry`.
pub fn above(entry: &Entry, depth: usize) -> Vec<u64> {
    let mut stack = Vec::new();
    let base = unwind::base_frame();
    walk(entry, |frame| {
        let wanted = !base.contains(&frame.return_address) && stack.len() < depth;
        stack.extend(wanted.then_some(frame.return_address as u64));
        wanted
    });
    stack
}

/// Where a thread is; for one that has not started, its start routine.
pub fn of(cx: &Cx, thread: ThreadId) -> Vec<u64> {
    match task::entry_of(cx, thread) {
        Some(entry) => above(&entry, REPORT_DEPTH),
        None if cx.model.threads[thread].finished => Vec::new(),
        None => alloc::vec![cx.model.threads[thread].routine + 1],
    }
}

/// Logs the callers of the running step's site.
pub fn log_step(cx: &mut Cx) {
    log_callers(&mut cx.model.threads.log, me(), |address| address);
}

/// `shown` turns an address into the one that the log has.
pub fn log_callers(log: &mut Log, thread: ThreadId, shown: impl Fn(u64) -> u64) {
    let stack = above(&entry(), STEP_DEPTH);
    for frames in stack.get(1..).unwrap_or_default().chunks(3) {
        let frames = core::array::from_fn(|index| frames.get(index).map_or(0, |&address| shown(address)));
        log.push(Event::new(tag::FRAMES, 0, thread, frames));
    }
}
