//! A thread's life: creation, its end, joining and detaching.

use alloc::boxed::Box;
use core::ffi::c_int;
use core::ops::Range;

use unthread_engine::model::{Joinability, Op, OpKind, Resumed, SyncError, ThreadId};

use super::stack::{self, Stack};
use super::step::{self, Interruptions, Woken};
use super::sync::Patience;
use super::task;
use super::{call_out, cancel, checking, end, finalisers, me, memory, model, op, pinned, signal};
use crate::sys::arch::{self, Entry};
use crate::sys::glibc::{self, Memory};
use crate::sys::global::Global;
use crate::sys::user::User;

const DESTRUCTOR_ROUNDS: usize = 4;

unsafe extern "C" {
    fn unthread_call_unwindable(routine: usize, arguments: &[usize; 3], result: &mut usize) -> c_int;
    pub fn unthread_call_guarded();
}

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

static MULTITHREADED: Global<bool> = Global::new(false);

/// What comes before the first thread and is the same in every run, so that a snapshot includes it.
#[cold]
fn prepare_for_threads(attributes: &Attributes) {
    *MULTITHREADED.get() = true;
    glibc::become_multithreaded();
    glibc::load_unwinder();
    finalisers::survey();
    if attributes.supplied_stack.is_none() {
        stack::prepare(attributes.stack_size, attributes.guard_size);
    }
}

#[inline(always)]
pub fn create(
    handle: User<libc::pthread_t>,
    attributes: Attributes,
    routine: usize,
    argument: usize,
) -> Result<(), c_int> {
    if !*MULTITHREADED.get() {
        prepare_for_threads(&attributes);
    }
    step::begun_strategy();
    let (stack, memory) = match attributes.supplied_stack {
        Some(range) => (Stack::supplied(range).ok_or(libc::EINVAL)?, Memory::Unknown),
        None => Stack::obtain(attributes.stack_size, attributes.guard_size).ok_or(libc::EAGAIN)?,
    };
    let descriptor = stack.descriptor;
    // SAFETY: the stack is this thread's alone, and `memory` says what it held.
    if memory != Memory::Prepared && !unsafe { descriptor.initialise(memory) } {
        return Err(libc::EAGAIN);
    }
    let parent = task::running();
    let (policy, priority) = attributes.scheduling.unwrap_or((parent.policy, parent.priority));
    let extent = stack.bottom..stack.top;
    let affinity = attributes.affinity.or_else(|| parent.affinity.clone());
    let mask = attributes.signal_mask.unwrap_or(parent.signals.mask);
    let task = task::add(descriptor);
    // SAFETY: the memory below the TLS block is the unused stack.
    task.context = unsafe { arch::new_context(descriptor.area().start, run) };
    (task.stack, task.memory, task.argument) = (Some(stack), memory, argument);
    (task.policy, task.priority, task.affinity) = (policy, priority, affinity);
    (task.signals.mask, task.returns_int) = (mask, attributes.returns_int);
    let child = model().spawn(routine as u64, attributes.detached);
    descriptor.set_tid(pinned::tid(child));
    // SAFETY: the new thread's own TLS, which `initialise` has made.
    unsafe { arch::locals_of(descriptor.0).write([0, 1]) };
    handle.write(descriptor.0 as libc::pthread_t);
    memory::spawned(child, extent);
    step::begun_strategy().spawned(&mut model().threads, child);
    step::point(op(OpKind::Create, child.0.into()));
    Ok(())
}

/// Starts a thread that glibc would start on the program's behalf. It is detached, and takes no signals.
pub fn start_helper(stack_size: usize, routine: usize, argument: usize) -> Result<(), c_int> {
    let mut handle: libc::pthread_t = 0;
    let attributes = Attributes { detached: true, stack_size, signal_mask: Some(u64::MAX), ..Attributes::default() };
    create(User::at(&raw mut handle as usize), attributes, routine, argument)
}

/// An entry with no caller, for a thread's own beginning and end. Backtraces end at it.
pub fn outermost_entry() -> Entry {
    Entry { return_address: 1, ..Entry::default() }
}

/// The first function of every new thread.
extern "C" fn run() -> ! {
    glibc::begin_thread(task::running().memory);
    let routine = model().threads[me()].routine as usize;
    let interrupted = arch::with_entry(outermost_entry(), step::resumed) == Resumed::Interrupted;
    if interrupted || signal::is_pending_for_process() {
        arch::with_entry(outermost_entry(), || call_unwindable(attend_at_start as *const () as usize, [0; 3]));
    }
    if !task::running().exiting
        && let Some(result) = call_unwindable(routine, [task::running().argument, 0, 0])
    {
        let task = task::running();
        task.result = if task.returns_int { result as c_int as usize } else { result };
    }
    finish()
}

extern "C" fn attend_at_start() {
    signal::deliver();
}

/// The code that calls start routines and `main`, above which a backtrace has nothing of the program's.
pub fn base_frame() -> Range<usize> {
    unthread_call_unwindable as *const () as usize..unthread_call_guarded as *const () as usize
}

/// Calls a start routine or `main`. None means that it was left by `pthread_exit` or cancellation.
#[inline(always)]
pub fn call_unwindable(routine: usize, arguments: [usize; 3]) -> Option<usize> {
    let mut result = 0;
    // SAFETY: the program gave this function to be called so; unwinding ends in the C frame.
    (unsafe { unthread_call_unwindable(routine, &arguments, &mut result) } != 0).then_some(result)
}

/// `pthread_exit`: unwinds to the thread's beginning, running cleanup handlers and destructors.
pub fn exit(result: usize) -> ! {
    let task = task::running();
    task.result = result;
    task.exiting = true;
    model().threads[me()].cancellable_anywhere = false;
    call_out(real!(pthread_exit), [result]);
    unreachable!("pthread_exit returned")
}

/// Ends the running thread, whose routine has returned or been unwound.
#[inline(never)]
pub fn finish() -> ! {
    task::running().exiting = true;
    arch::with_entry(outermost_entry(), || {
        checking::routine_returned();
        // As in glibc, the main thread's `thread_local` objects live until the process exits.
        if me() != ThreadId::MAIN {
            call_out(glibc::tls_destructors(), []);
        }
        run_key_destructors();
        let id = me();
        step::point(Op::new(OpKind::Finish, id.0.into(), 0));
        if model().threads.alive() == 1 {
            memory::last_thread_exits();
            end::exit(0);
        }
        super::process::robust::abandon(id);
        memory::finished();
        model().finish();
        signal::thread_finished(id);
        // Our own stacks stay mapped, so theirs can wait until they are used again.
        if task::running().stack.as_ref().is_some_and(|stack| stack.supplied) {
            // SAFETY: only a thread that was created has a stack.
            unsafe { task::running().descriptor.retire() };
        }
        if model().threads[id].joinability == Joinability::Detached {
            reclaim(id);
        }
        step::leave()
    })
}

fn run_key_destructors() {
    for _ in 0..DESTRUCTOR_ROUNDS {
        let mut any = false;
        glibc::take_key_values(|destructor, value| {
            any = true;
            call_out(destructor, [value]);
        });
        if !any {
            return;
        }
    }
}

#[inline]
fn reclaim(id: ThreadId) {
    if let Some(stack) = task::of(id).stack.take() {
        stack.give_back();
    }
}

#[inline(always)]
pub fn join(target: ThreadId, patience: Patience) -> Result<usize, SyncError> {
    let object = target.0.into();
    if patience == Patience::None {
        step::point(op(OpKind::TryJoin, object));
    }
    let deadline = patience.deadline(|| model().threads[target].finished)?;
    let wait_queue = model().begin_join(target)?;
    let woken = match deadline {
        Some(deadline) => {
            step::wait_interruptibly(op(OpKind::Join, object), wait_queue, deadline, Interruptions::CANCELLATION)
        }
        None if model().threads.is_open(wait_queue) => Woken::Ready,
        None => Woken::TimedOut,
    };
    model().end_join(target, woken == Woken::Ready);
    match woken {
        Woken::Ready => {}
        Woken::Cancelled => cancel::act(),
        _ => return Err(patience.gave_up()),
    }
    memory::joined(target);
    if task::of(target).stack.as_ref().is_some_and(|stack| stack.supplied) {
        // SAFETY: the thread has finished and been retired, and its memory goes back to the program.
        unsafe { task::of(target).descriptor.free_tls() };
    }
    reclaim(target);
    Ok(task::of(target).result)
}

pub fn detach(target: ThreadId) -> Result<(), SyncError> {
    step::point(op(OpKind::Detach, target.0.into()));
    model().detach(target)?;
    let thread = &model().threads[target];
    if thread.finished && thread.joinability == Joinability::Detached {
        reclaim(target);
    }
    Ok(())
}
