//! `unthread_run`: a whole run inside one call.
//!
//! The body is the run's main thread. It has the caller's TLS and the stack below the caller's frames,
//! in a context of its own, so that a stop on any thread can switch straight back to the caller.

use alloc::boxed::Box;
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use object::NativeEndian;
use object::elf::FileHeader64;
use object::read::elf::NoteIterator;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::Report;
use unthread_engine::model::{NEVER, Op, OpKind};

use super::{coverage, handlers, leftovers};
use crate::cx::Cx;
use crate::monitor::states;
use crate::runtime::{exit, start};
use crate::sched::{config, end, explain, hooks, me, step, unwind};
use crate::sys::process_cell::ProcessCell;
use crate::sys::user::Callback;
use crate::sys::{arch, modules};

/// The owner of the ELF note that the header's `unthread_run` leaves in its object file.
const NOTE_NAME: &[u8] = b"Unthread";
/// Enough for a signal's frame and its handler.
const LAUNCH_STACK: usize = 32 << 10;

/// The call of `unthread_run` that is under way.
#[derive(Clone, Copy)]
struct Body {
    function: Callback,
    argument: usize,
}

static BODY: ProcessCell<Body> = ProcessCell::new(Body { function: Callback::NULL, argument: 0 });
/// Where the caller is suspended.
static CALLER_CONTEXT: ProcessCell<usize> = ProcessCell::new(0);
static STATUS: ProcessCell<c_int> = ProcessCell::new(0);
static IS_PREPARED: ProcessCell<bool> = ProcessCell::new(false);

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
            let notes = NoteIterator::<FileHeader64<NativeEndian>>::new(NativeEndian, header.p_align, notes);
            is_marked |= notes.into_iter().flatten().map_while(Result::ok).any(|note| note.name() == NOTE_NAME);
        }
    });
    IS_MARKED.store(is_marked, Ordering::Relaxed);
    is_marked
}

pub fn caller() -> usize {
    CALLER.load(Ordering::Relaxed)
}

/// `unthread_run` on a thread that is under control already.
pub fn refuse_run(cx: &mut Cx) -> ! {
    arch::with_entry(unwind::outermost_entry(), || {
        end::unsupported(
            cx,
            match IS_MARKED.load(Ordering::Relaxed) {
                true => "unthread_run within unthread_run",
                false => "unthread_run in a file that was loaded after the program began, or not through unthread.h",
            },
        )
    })
}

/// For a thread that is not under control.
pub fn run(body: Callback, argument: usize, entropy: &'static [u8]) -> c_int {
    let errno = crate::sys::real::errno();
    let cx = &mut enter();
    BODY.set(Body { function: body, argument });
    let mut bytes = entropy.iter().copied();
    start::begin_with(cx, super::entropy_strategy(Box::new(move || Ok(bytes.next()))));
    switch_to_body(cx);
    if STATUS.get() != 0 {
        leftovers::forget_frames(0..CALLER_CONTEXT.get());
    }
    let status = STATUS.get();
    leave(cx);
    crate::sys::real::set_errno(errno);
    status
}

/// Waits until no other kernel thread is in a call, and begins a run.
fn enter() -> Cx {
    let me = arch::thread_pointer();
    // A handler has left this thread's last call by a jump.
    if caller() == me {
        // SAFETY: this thread still has its turn, and the frames of that call are gone.
        leave(&mut unsafe { Cx::enter() });
    }
    while CALLER.compare_exchange(0, me, Ordering::Acquire, Ordering::Relaxed).is_err() {
        // SAFETY: no pointers.
        unsafe { raw_syscall!(libc::SYS_sched_yield) };
    }
    // SAFETY: it is this kernel thread's turn, and no run is under way.
    let mut key = unsafe { Cx::enter() };
    let cx = &mut key;
    if IS_PREPARED.replace(true) {
        start::begin_run(cx);
    } else {
        start::prepare(cx);
        crate::runtime::faults::begin();
        coverage::join_libfuzzer();
        leftovers::prepare();
        handlers::wrap();
    }
    key
}

fn leave(cx: &mut Cx) {
    // SAFETY: the caller's own TLS, where an abandoned call may have left its entry.
    unsafe { arch::locals_of(arch::thread_pointer()).write([0; 4]) };
    hooks::set(hooks::FUZZER, false);
    step::replace_strategy(cx, None);
    leftovers::clear(cx);
    CALLER.store(0, Ordering::Release);
}

/// Returns when the run is over.
fn switch_to_body(_: &mut Cx) {
    extern "C" fn go_below_caller() -> ! {
        // SAFETY: the caller is suspended, and nothing below its context is in use.
        unsafe { arch::call_below(CALLER_CONTEXT.get(), run_body) }
    }
    // The context is made in this frame, since a signal would overwrite one made below it.
    let mut launch = core::mem::MaybeUninit::<[u8; LAUNCH_STACK]>::uninit();
    // SAFETY: the array is an unused stack, and outlives the switch back.
    unsafe {
        let context = arch::new_context(launch.as_mut_ptr() as usize + LAUNCH_STACK, go_below_caller);
        arch::switch(CALLER_CONTEXT.as_ptr(), context);
    }
}

extern "C" fn run_body() -> ! {
    // SAFETY: the first frame of its context, and the caller is suspended in `switch_to_body`.
    let cx = &mut unsafe { Cx::enter() };
    arch::set_controlled(true);
    let returned = unwind::call_unwindable(cx, BODY.get().function, [BODY.get().argument, 0, 0]).is_some();
    arch::with_entry(unwind::outermost_entry(), || {
        states::routine_returned(cx);
        if returned {
            exit::exit_point(cx, 0);
        } else {
            outlive_the_others(cx);
        }
        states::at_exit(cx);
        return_to_caller(0)
    })
}

/// A main thread that calls `pthread_exit` lets the others finish.
fn outlive_the_others(cx: &mut Cx) {
    if cx.model.threads.alive() > 1 {
        *cx.last_gone = cx.model.threads.new_wait_queue(false);
        hooks::set(hooks::FUZZER, true);
        step::wait(cx, Op::new(OpKind::Exit, 0, 0), *cx.last_gone, NEVER);
    }
}

/// Called on the picked thread before each step, while `hooks::FUZZER` is set.
pub fn step(cx: &mut Cx) {
    let threads = &mut cx.model.threads;
    if threads[me()].op.kind == OpKind::Finish && threads.alive() == 2 {
        threads.set_open(*cx.last_gone, true);
    }
}

/// The run is being stopped. Within `unthread_run` this does not return.
#[inline(always)]
pub fn before_stop(cx: &mut Cx, stop: Stop, report: Report) -> Report {
    if caller() != 0 {
        stop_call(cx, stop, report);
    }
    report
}

#[cold]
fn stop_call(cx: &mut Cx, stop: Stop, report: Report) -> ! {
    if stop != Stop::Discarded {
        let report = explain::completed(cx, report);
        end::say(cx, &report);
        end::say(cx, &"to repeat this run, give unthread_run the same bytes");
    } else {
        // This frame is about to be abandoned.
        drop(report);
    }
    if stop.is_bug() && config::ABORT.get() {
        // SAFETY: it takes nothing. This way the fuzzer's handler sees it, and saves the input.
        unsafe { libc::abort() };
    }
    return_to_caller(stop.status(config::STATUS_OFFSET.get()).into())
}

fn return_to_caller(status: c_int) -> ! {
    STATUS.set(status);
    let mut abandoned = 0;
    // SAFETY: the caller is suspended in `switch_to_body`, above all that the body has used.
    unsafe {
        arch::set_thread_pointer(caller());
        arch::switch(&raw mut abandoned, CALLER_CONTEXT.get());
    }
    unreachable!("an abandoned thread was resumed")
}
