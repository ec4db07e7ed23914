//! `unthread_run`: a whole run inside one call.
//!
//! The body is the run's main thread. It has the caller's TLS and the stack below the caller's frames,
//! in a context of its own, so that a stop on any thread can switch straight back to the caller.

use alloc::boxed::Box;
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::Report;
use unthread_engine::model::{NEVER, Op, OpKind, WaitQueue};

use super::{coverage, handlers, leftovers};
use crate::runtime::{config, end, explain, hooks, me, model, start, step, thread};
use crate::sys::global::Global;
use crate::sys::{arch, modules};

/// The note that the header's `unthread_run` leaves in its object file: sizes, type and padded name.
const NOTE: &[u8] = b"\x09\0\0\0\0\0\0\0\x01\0\0\0Unthread\0\0\0\0";
/// Enough for a signal's frame and its handler.
const LAUNCH_STACK: usize = 32 << 10;

struct Call {
    body: usize,
    argument: usize,
    /// Where the caller is suspended.
    context: usize,
    status: c_int,
    /// Where the main thread waits for the others, once it has called `pthread_exit`.
    last_gone: WaitQueue,
    is_prepared: bool,
}

static CALL: Global<Call> =
    Global::new(Call { body: 0, argument: 0, context: 0, status: 0, last_gone: WaitQueue::CLOSED, is_prepared: false });
static IS_MARKED: AtomicBool = AtomicBool::new(false);
/// The thread pointer of the kernel thread that is inside a call, or zero. Only that thread touches the runtime.
static CALLER: AtomicUsize = AtomicUsize::new(0);

/// Whether some loaded file calls `unthread_run`.
pub fn is_marked() -> bool {
    let mut is_marked = false;
    modules::each(|info, headers| {
        for header in headers.iter().filter(|header| header.p_type == libc::PT_NOTE) {
            let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as *const u8;
            // SAFETY: the notes of a loaded file are mapped.
            let notes = unsafe { core::slice::from_raw_parts(start, header.p_filesz as usize) };
            is_marked |= notes.windows(NOTE.len()).step_by(4).any(|note| note == NOTE);
        }
    });
    IS_MARKED.store(is_marked, Ordering::Relaxed);
    is_marked
}

pub fn caller() -> usize {
    CALLER.load(Ordering::Relaxed)
}

pub fn run(body: usize, argument: usize, entropy: &'static [u8]) -> c_int {
    if arch::is_controlled() || start::ensure_started() {
        arch::with_entry(thread::outermost_entry(), || {
            end::unsupported(match IS_MARKED.load(Ordering::Relaxed) {
                true => "unthread_run within unthread_run",
                false => "unthread_run in a file that was loaded after the program began, or not through unthread.h",
            })
        });
    }
    let errno = crate::sys::real::errno();
    enter();
    *CALL.get() = Call { body, argument, context: 0, status: 0, last_gone: WaitQueue::CLOSED, is_prepared: true };
    let mut bytes = entropy.iter().copied();
    start::begin_with(super::entropy_strategy(Box::new(move || Ok(bytes.next()))));
    switch_to_body();
    if CALL.get().status != 0 {
        leftovers::forget_frames(0..CALL.get().context);
    }
    let status = CALL.get().status;
    leave();
    crate::sys::real::set_errno(errno);
    status
}

fn enter() {
    let me = arch::thread_pointer();
    // A handler has left this thread's last call by a jump.
    if caller() == me {
        leave();
    }
    while CALLER.compare_exchange(0, me, Ordering::Acquire, Ordering::Relaxed).is_err() {
        // SAFETY: no pointers.
        unsafe { raw_syscall!(libc::SYS_sched_yield) };
    }
    if CALL.get().is_prepared {
        start::renew_model();
    } else {
        start::prepare();
        coverage::join_libfuzzer();
        leftovers::prepare();
        handlers::wrap();
    }
}

fn leave() {
    // SAFETY: the caller's own TLS, where an abandoned call may have left its entry.
    unsafe { arch::locals_of(arch::thread_pointer()).write([0, 0]) };
    hooks::set(hooks::FUZZER, false);
    step::replace_strategy(None);
    leftovers::clear();
    CALLER.store(0, Ordering::Release);
}

/// Returns when the run is over.
fn switch_to_body() {
    extern "C" fn go_below_caller() -> ! {
        // SAFETY: the caller is suspended, and nothing below its context is in use.
        unsafe { arch::call_below(CALL.get().context, run_body) }
    }
    // The context is made in this frame, since a signal would overwrite one made below it.
    let mut launch = core::mem::MaybeUninit::<[u8; LAUNCH_STACK]>::uninit();
    // SAFETY: the array is an unused stack, and outlives the switch back.
    unsafe {
        let context = arch::new_context(launch.as_mut_ptr() as usize + LAUNCH_STACK, go_below_caller);
        arch::switch(&raw mut CALL.get().context, context);
    }
}

extern "C" fn run_body() -> ! {
    arch::set_controlled(true);
    let returned = thread::call_unwindable(CALL.get().body, [CALL.get().argument, 0, 0]).is_some();
    arch::with_entry(thread::outermost_entry(), || {
        crate::runtime::checking::routine_returned();
        if returned {
            end::exit_point();
        } else {
            outlive_the_others();
        }
        crate::runtime::checking::at_exit();
        return_to_caller(0)
    })
}

/// A main thread that calls `pthread_exit` lets the others finish.
fn outlive_the_others() {
    if model().threads.alive() > 1 {
        CALL.get().last_gone = model().threads.new_wait_queue(false);
        hooks::set(hooks::FUZZER, true);
        step::wait(Op::new(OpKind::Exit, 0, 0), CALL.get().last_gone, NEVER);
    }
}

/// Called on the picked thread before each step, while `hooks::FUZZER` is set.
pub fn step() {
    let threads = &mut model().threads;
    if threads[me()].op.kind == OpKind::Finish && threads.alive() == 2 {
        threads.set_open(CALL.get().last_gone, true);
    }
}

/// The run is being stopped. Within `unthread_run` this does not return.
#[inline(always)]
pub fn before_stop(stop: Stop, report: &Report) {
    if caller() != 0 {
        stop_call(stop, report);
    }
}

#[cold]
fn stop_call(stop: Stop, report: &Report) -> ! {
    if stop != Stop::Discarded {
        end::say(&explain::completed(report.clone()));
        end::say(&"to repeat this run, give unthread_run the same bytes");
    }
    // SAFETY: the report is the caller's own, and the caller's frame is about to be abandoned.
    drop(unsafe { core::ptr::read(report) });
    if stop.is_bug() && config::get().abort {
        // SAFETY: it takes nothing. This way the fuzzer's handler sees it, and saves the input.
        unsafe { libc::abort() };
    }
    return_to_caller(stop.status(config::get().status_offset).into())
}

fn return_to_caller(status: c_int) -> ! {
    CALL.get().status = status;
    let mut abandoned = 0;
    // SAFETY: the caller is suspended in `switch_to_body`, above all that the body has used.
    unsafe {
        arch::set_thread_pointer(caller());
        arch::switch(&raw mut abandoned, CALL.get().context);
    }
    unreachable!("an abandoned thread was resumed")
}
