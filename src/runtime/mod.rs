//! Start-up, the one path that announces, picks and switches, and the ways a run ends.

pub mod backtrace;
pub mod cancel;
pub mod channel;
pub mod checking;
pub mod config;
pub mod debugger;
pub mod end;
pub mod entropy;
pub mod explain;
pub mod finalisers;
pub mod fuzzers;
pub mod hooks;
pub mod io;
pub mod kernel;
pub mod memory;
pub mod pinned;
pub mod probes;
pub mod process;
pub mod shared;
pub mod signal;
pub mod stack;
pub mod start;
pub mod step;
pub mod sync;
pub mod syscall;
pub mod task;
pub mod thread;
pub mod time;
pub mod verbose;
pub mod watchdog;

use core::mem::MaybeUninit;

use unthread_engine::model::{Model, Op, OpKind, ThreadId};

use crate::sys::arch::{self, Entry};
use crate::sys::global::Global;
use crate::sys::syscall::padded;

#[unsafe(link_section = ".data.unthread_hot")]
static MODEL: Global<MaybeUninit<Model>> = Global::new(MaybeUninit::uninit());

/// The model. Take it again after every scheduling point.
#[inline(always)]
pub fn model() -> &'static mut Model {
    // SAFETY: start-up sets it before any thread is under control.
    unsafe { MODEL.get().assume_init_mut() }
}

#[inline(always)]
pub fn me() -> ThreadId {
    model().threads.current()
}

/// The program's state at the call that is being served.
#[inline(always)]
pub fn entry() -> &'static Entry {
    // SAFETY: the runtime is reached only through a shim or `with_entry`, whose frame outlives the call.
    unsafe { &*arch::entry() }
}

/// An operation at the site of the call that is being served.
#[inline(always)]
pub fn op(kind: OpKind, object: u64) -> Op {
    Op::new(kind, object, entry().return_address as u64)
}

/// Calls a C function of the program or of glibc, which may block, call us again, or unwind past the Rust frames.
/// `function` is an address that the program gave for this purpose, or one from `real!`.
#[inline]
pub fn call_out<const N: usize>(function: usize, arguments: [usize; N]) -> usize {
    // SAFETY: the callers' convention above, and the entry is the running call's.
    unsafe { arch::call_from(arch::entry(), function, &padded(arguments)) }
}
