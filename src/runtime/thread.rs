//! A thread's life: creation, its end, joining and detaching.

use alloc::boxed::Box;
use core::ffi::c_int;
use core::ops::Range;

use unthread_engine::model::{Joinability, Op, OpKind, Resumed, SyncError, ThreadId};

use super::{exit, finalisers};
use crate::cx::Cx;
use crate::monitor::states;
use crate::sched::stack::{self, Stack};
use crate::sched::step::{self, Interruptions, Woken};
use crate::sched::unwind::{call_unwindable, outermost_entry};
use crate::sched::{call_out, cancel, config, end, me, op, virtual_inputs};
use crate::sync::{Timeout, robust};
use crate::sys::arch;
use crate::sys::glibc::{self, Memory};
use crate::sys::process_cell::ProcessCell;
use crate::sys::user::{Callback, User};
use crate::{patch, race, signal};

const DESTRUCTOR_ROUNDS: usize = 4;

/// A `pthread_attr_t`, decoded.
#[derive(Default)]
pub struct Attributes {
    pub detached: bool,
    pub stack_size: usize,
    pub guard_size: usize,
    pub supplied_stack: Option<Range<usize>>,
    /// Policy and priority; None inherits them.
    pub scheduling: Option<(c_int, c_int)>,
    pub affinity: Option<Box<libc::cpu_set_t>>,
    pub signal_mask: Option<u64>,
    pub returns_int: bool,
}

static MULTITHREADED: ProcessCell<bool> = ProcessCell::new(false);

/// What comes before the first thread and is the same in every run, so that a snapshot includes it.
#[cold]
fn prepare_for_threads(cx: &mut Cx, attributes: &Attributes) {
    MULTITHREADED.set(true);
    glibc::become_multithreaded();
    glibc::keep_large_blocks_in_heap();
    glibc::load_unwinder();
    finalisers::survey();
    if attributes.supplied_stack.is_none() {
        stack::prepare(cx, attributes.stack_size, attributes.guard_size);
    }
}

#[inline(always)]
pub fn create(
    cx: &mut Cx,
    handle: User<libc::pthread_t>,
    attributes: Attributes,
    routine: Callback,
    argument: usize,
) -> Result<(), c_int> {
    if !MULTITHREADED.get() {
        prepare_for_threads(cx, &attributes);
    }
    step::strategy_or_begin(cx);
    patch::library_calls::before_result(cx, handle.address(), size_of::<libc::pthread_t>());
    if super::faults::fails_thread(cx, attributes.returns_int) {
        return Err(libc::EAGAIN);
    }
    let (stack, memory) = match attributes.supplied_stack {
        Some(range) => (Stack::supplied(range).ok_or(libc::EINVAL)?, Memory::Unknown),
        None => Stack::obtain(cx, attributes.stack_size, attributes.guard_size).ok_or(libc::EAGAIN)?,
    };
    let descriptor = stack.descriptor;
    // SAFETY: the stack is this thread's alone, and `memory` says what it held.
    if memory != Memory::Prepared && !unsafe { descriptor.initialise(memory) } {
        return Err(libc::EAGAIN);
    }
    let parent = &mut cx.tasks[me()];
    let (policy, priority) = attributes.scheduling.unwrap_or((parent.policy, parent.priority));
    let extent = stack.bottom..stack.top;
    let affinity = attributes.affinity.or_else(|| parent.affinity.clone());
    let mask = attributes.signal_mask.unwrap_or(parent.signals.mask);
    let task = cx.tasks.add(descriptor);
    // SAFETY: the memory below the TLS block is the unused stack.
    task.context = unsafe { arch::new_context(descriptor.area().start, run) };
    (task.stack, task.memory, task.argument) = (Some(stack), memory, argument);
    (task.policy, task.priority, task.affinity) = (policy, priority, affinity);
    (task.signals.mask, task.returns_int) = (mask, attributes.returns_int);
    let child = cx.model.spawn(routine.address() as u64, attributes.detached);
    descriptor.set_tid(virtual_inputs::tid(cx, child));
    if !config::process().is_empty() {
        // A child that is killed says nothing more.
        end::publish_thread_count(cx);
    }
    // SAFETY: the new thread's own TLS, which `initialise` has made.
    unsafe { arch::locals_of(descriptor.0).write([0, 1, child.index(), extent.start]) };
    handle.write(descriptor.0 as libc::pthread_t);
    race::spawned(cx, child, extent);
    patch::spawned(cx, routine.address());
    let (strategy, threads) = step::strategy_or_begin(cx);
    strategy.spawned(threads, child);
    step::point(cx, op(OpKind::Create, child.0.into()));
    Ok(())
}

/// Starts a thread that glibc would start on the program's behalf. It is detached, and takes no signals.
pub fn start_helper(cx: &mut Cx, stack_size: usize, routine: Callback, argument: usize) -> Result<(), c_int> {
    let mut handle: libc::pthread_t = 0;
    let attributes = Attributes { detached: true, stack_size, signal_mask: Some(u64::MAX), ..Attributes::default() };
    // SAFETY: `create` writes the local before it returns.
    create(cx, unsafe { User::at(&raw mut handle as usize) }, attributes, routine, argument)
}

/// The first function of every new thread.
extern "C" fn run() -> ! {
    // SAFETY: the first frame of a new thread, and the thread before has given its key to `switch`.
    let cx = &mut unsafe { Cx::enter() };
    glibc::begin_thread(cx.tasks[me()].memory);
    patch::begin_thread(cx);
    // SAFETY: `create` has stored the thread's start routine, and the other takes no arguments.
    let (routine, handle_interruption) = unsafe {
        (Callback::at(cx.model.threads[me()].routine as usize), Callback::at(deliver_at_start as *const () as usize))
    };
    let interrupted = arch::with_entry(outermost_entry(), || step::resumed(cx)) == Resumed::Interrupted;
    if interrupted || signal::is_pending_for_process(cx) {
        arch::with_entry(outermost_entry(), || call_unwindable(cx, handle_interruption, [0; 3]));
    }
    if !cx.tasks[me()].exiting
        && let Some(result) = call_unwindable(cx, routine, [cx.tasks[me()].argument, 0, 0])
    {
        let task = &mut cx.tasks[me()];
        task.result = if task.returns_int { result as c_int as usize } else { result };
    }
    finish(cx)
}

extern "C" fn deliver_at_start() {
    // SAFETY: `call_unwindable` has taken the key of its caller.
    let cx = &mut unsafe { Cx::enter() };
    signal::deliver(cx);
}

/// Ends the running thread, whose routine has returned or been unwound.
#[inline(never)]
pub fn finish(cx: &mut Cx) -> ! {
    cx.tasks[me()].exiting = true;
    arch::with_entry(outermost_entry(), || {
        states::routine_returned(cx);
        // As in glibc, the main thread's `thread_local` objects live until the process exits.
        if me() != ThreadId::MAIN {
            call_out(cx, glibc::tls_destructors(), []);
        }
        run_key_destructors(cx);
        let id = me();
        step::point(cx, Op::new(OpKind::Finish, id.0.into(), 0));
        if cx.model.threads.alive() == 1 {
            race::acquire_everything(cx);
            exit::exit(cx, 0);
        }
        robust::abandon(cx, id);
        crate::sync::pi_futex::abandon(cx, id);
        race::finished(cx);
        cx.model.finish();
        signal::thread_finished(cx, id);
        // Our own stacks stay mapped, so theirs can wait until they are used again.
        if cx.tasks[me()].stack.as_ref().is_some_and(|stack| stack.supplied) {
            // SAFETY: only a thread that was created has a stack.
            unsafe { cx.tasks[me()].descriptor.retire() };
        }
        if cx.model.threads[id].joinability == Joinability::Detached {
            reclaim(cx, id);
        }
        step::leave(cx)
    })
}

fn run_key_destructors(cx: &mut Cx) {
    for _ in 0..DESTRUCTOR_ROUNDS {
        let mut any = false;
        glibc::take_key_values(|destructor, value| {
            any = true;
            call_out(cx, destructor, [value]);
        });
        if !any {
            return;
        }
    }
}

#[inline]
fn reclaim(cx: &mut Cx, id: ThreadId) {
    if let Some(stack) = cx.tasks[id].stack.take() {
        stack.give_back(cx);
    }
}

#[inline(always)]
pub fn join(cx: &mut Cx, named: ThreadId, timeout: Timeout) -> Result<usize, SyncError> {
    let target = states::join_target(cx, named);
    let object = target.0.into();
    if timeout == Timeout::Try {
        step::point(cx, op(OpKind::TryJoin, object));
    }
    let deadline = timeout.deadline(|| cx.model.threads[target].finished)?;
    let wait_queue = cx.model.begin_join(target)?;
    let woken = match deadline {
        Some(deadline) => {
            step::wait_interruptibly(cx, op(OpKind::Join, object), wait_queue, deadline, Interruptions::CANCELLATION)
        }
        None if cx.model.threads.is_open(wait_queue) => Woken::Ready,
        None => Woken::TimedOut,
    };
    cx.model.end_join(target, woken == Woken::Ready);
    match woken {
        Woken::Ready => {}
        Woken::Cancelled => cancel::act(cx),
        _ => return Err(timeout.gave_up(cx)),
    }
    race::joined(cx, target);
    if target != named {
        // The program may still use the handle of `target`, which must not pass to a new thread.
        return Ok(cx.tasks[target].result);
    }
    if cx.tasks[target].stack.as_ref().is_some_and(|stack| stack.supplied) {
        // SAFETY: the thread has finished and been retired, and its memory goes back to the program.
        unsafe { cx.tasks[target].descriptor.free_tls() };
    }
    reclaim(cx, target);
    Ok(cx.tasks[target].result)
}

pub fn detach(cx: &mut Cx, target: ThreadId) -> Result<(), SyncError> {
    step::point(cx, op(OpKind::Detach, target.0.into()));
    cx.model.detach(target)?;
    let thread = &cx.model.threads[target];
    if thread.finished && thread.joinability == Joinability::Detached {
        reclaim(cx, target);
    }
    Ok(())
}
