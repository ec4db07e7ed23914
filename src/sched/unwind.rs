//! The base of each thread's stack, where unwinding and backtraces end.

use core::ffi::c_int;
use core::ops::Range;

use super::{call_out, me};
use crate::cx::Cx;
use crate::sys::arch::Entry;
use crate::sys::user::{Callback, User};

/// An entry with no caller, for a thread's own beginning and end. Backtraces end at it.
pub fn outermost_entry() -> Entry {
    Entry { return_address: 1, ..Entry::default() }
}

/// The code that calls start routines and `main`, above which a backtrace has nothing of the program's.
pub fn base_frame() -> Range<usize> {
    unthread_call_unwindable as *const () as usize..unthread_call_guarded as *const () as usize
}

/// Calls a start routine or `main`. None means that it was left by `pthread_exit` or cancellation.
#[inline(always)]
pub fn call_unwindable(_: &mut Cx, routine: Callback, arguments: [usize; 3]) -> Option<usize> {
    let mut result = 0;
    // SAFETY: the program gave this function to be called so; unwinding ends in the C frame.
    (unsafe { unthread_call_unwindable(routine.address(), &arguments, &mut result) } != 0).then_some(result)
}

/// `pthread_exit`: unwinds to the thread's beginning, running cleanup handlers and destructors.
pub fn exit_thread(cx: &mut Cx, result: usize) -> ! {
    let task = &mut cx.tasks[me()];
    task.result = result;
    task.exiting = true;
    cx.model.threads[me()].cancellable_anywhere = false;
    call_out(cx, real!(pthread_exit), [result]);
    unreachable!("pthread_exit returned")
}

unsafe extern "C" {
    fn unthread_call_unwindable(routine: usize, arguments: &[usize; 3], result: &mut usize) -> c_int;
    fn unthread_call_guarded();
}

/// Calls `routine`, and `unwound(argument)` if an exception or a cancellation leaves it.
pub fn call_guarded<T>(cx: &mut Cx, routine: Callback, unwound: extern "C" fn(User<T>), argument: User<T>) {
    // SAFETY: the C function takes these three arguments.
    let guarded = unsafe { Callback::at(unthread_call_guarded as *const () as usize) };
    call_out(cx, guarded, [routine.address(), unwound as usize, argument.address()]);
}
