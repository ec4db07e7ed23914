//! Steps and switches: the one path that announces an operation, picks a thread and runs it, and the ways a run stops.

pub mod backtrace;
pub mod cancel;
pub mod channel;
pub mod config;
pub mod end;
pub mod explain;
pub mod faults;
pub mod hooks;
pub mod mappings;
pub mod program_state;
pub mod stack;
pub mod step;
pub mod task;
pub mod tick;
pub mod time;
pub mod unwind;
pub mod upcalls;
pub mod virtual_inputs;

use core::mem::MaybeUninit;
use core::ops::{Deref, DerefMut};

use unthread_engine::model::{Model, Op, OpKind, ThreadId};

use crate::cx::Cx;
use crate::sys::arch::{self, Entry};
use crate::sys::glibc::Descriptor;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscall::padded;
use crate::sys::user::Callback;

run_state! {
    #![unsafe(link_section = ".data.unthread_hot")]
    model: LateModel = LateModel { model: MaybeUninit::uninit(), is_set: false },
    tasks: task::Tasks = task::Tasks::NEW,
    scheduler: step::Scheduler = step::Scheduler::NEW,
    clocks: time::Clocks = time::Clocks::NEW,
    inputs: virtual_inputs::Inputs = virtual_inputs::Inputs::NEW,
}

process_state! {
    #![unsafe(link_section = ".data.unthread_hot")]
    stacks: stack::Stacks = stack::Stacks::NEW,
    mappings: mappings::Mappings = mappings::Mappings::new(),
}

/// The engine's model, which needs the settings and so is made by [`begin_run`].
pub struct LateModel {
    model: MaybeUninit<Model>,
    is_set: bool,
}

impl Deref for LateModel {
    type Target = Model;

    #[inline(always)]
    fn deref(&self) -> &Model {
        debug_assert!(self.is_set);
        // SAFETY: `begin_run` comes before any thread is under control, and straight after each `forget_run`.
        unsafe { self.model.assume_init_ref() }
    }
}

impl DerefMut for LateModel {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Model {
        debug_assert!(self.is_set);
        // SAFETY: as in `deref`.
        unsafe { self.model.assume_init_mut() }
    }
}

impl Drop for LateModel {
    fn drop(&mut self) {
        if self.is_set {
            // SAFETY: the model is set, and is not used again.
            unsafe { self.model.assume_init_drop() };
        }
    }
}

/// Starts a run with the running thread as the main and only one.
pub fn begin_run(cx: &mut Cx) {
    forget_run(cx);
    hooks::forget_run();
    *cx.model = LateModel { model: MaybeUninit::new(Model::new(config::settings())), is_set: true };
    step::set_step_limit(cx, config::settings().max_steps);
    cx.tasks.reserve_usual();
    cx.stacks.reserve_usual();
    cx.tasks.add(Descriptor::running());
}

/// The run's count of steps, for a signal handler, which may have interrupted a change to the model.
pub fn steps_taken() -> u64 {
    // SAFETY: the word is a plain number in a static, and no reference to the model is made.
    unsafe { (&raw const (*(&raw const (*RUN.0.get()).model.model).cast::<Model>()).threads.steps).read_volatile() }
}

/// The running thread.
#[inline(always)]
pub fn me() -> ThreadId {
    ThreadId(arch::thread_number())
}

/// The program's registers at the call that is being served; zeros outside one.
#[inline(always)]
pub fn entry() -> Entry {
    // SAFETY: the word is null, or was set by a shim or by `with_entry` to a frame on this thread's stack.
    (unsafe { arch::entry().as_ref() }).copied().unwrap_or_default()
}

/// An operation at the site of the call that is being served.
#[inline(always)]
pub fn op(kind: OpKind, object: u64) -> Op {
    Op::new(kind, object, entry().return_address as u64)
}

/// Calls a C function of the program or of glibc, which may block, call us again, or unwind past the Rust frames.
#[inline]
pub fn call_out<const N: usize>(_: &mut Cx, function: Callback, arguments: [usize; N]) -> usize {
    // SAFETY: a callback takes the arguments that it was given for, and the entry is the running call's.
    unsafe { arch::call_from(arch::entry(), function.address(), &padded(arguments)) }
}

#[unsafe(link_section = ".data.unthread_hot")]
static IS_BYPASSED: ProcessCell<bool> = ProcessCell::new(false);

/// Sends the running thread's calls to glibc, or takes them back. Gives the setting before.
#[inline]
pub fn bypass_library(bypassed: bool) -> bool {
    IS_BYPASSED.set(bypassed);
    let before = !arch::is_controlled();
    arch::set_controlled(!bypassed);
    before
}

pub fn is_bypassed() -> bool {
    IS_BYPASSED.get()
}
