//! `fork`, `vfork` and `clone`.
//!
//! A child never shares our memory, which holds the scheduler. What `vfork` is used for still works:
//! the parent waits, and then gets what the child wrote to the frames of the calling thread.

use alloc::vec::Vec;
use core::ffi::c_int;
use core::ops::Range;

use crate::cx::Cx;
use crate::io::{self, kernel, tree};
use crate::runtime::{aio, start};
use crate::sched::{config, end, entry, stack, task, unwind};
use crate::snapshot;
use crate::sync::robust;
use crate::sys::address_space::{self, READ_WRITE};
use crate::sys::arch::SignalContext;
use crate::sys::call::{Call, Origin};
use crate::sys::dispatch;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscall::{check, failure};
use crate::sys::user::User;

const VFORK: usize = (libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD) as usize;

/// What the child of a `vfork` leaves for its parent, in memory that they share.
#[repr(C)]
struct ChildWrites {
    is_written: bool,
    /// How many of `held` count; more than fit stands for all.
    held_count: usize,
    held: [u32; 4096],
    frames: [u8; 32 << 10],
}

/// In the child of a `vfork`: the address of its buffer, and the start and end of the frames that belong there.
static CHILD_WRITES: ProcessCell<Option<(usize, usize, usize)>> = ProcessCell::new(None);

/// The path of the child that comes next.
pub fn next_path() -> Vec<u32> {
    [config::process(), &[tree::CHILDREN.get() + 1]].concat()
}

/// This process has a new child, which holds these descriptions, or with None all.
pub fn born(cx: &mut Cx, held: Option<&[u32]>) {
    tree::CHILDREN.update(|children| children + 1);
    io::passed_on(cx, held);
}

fn become_child(cx: &mut Cx) {
    let path = next_path();
    CHILD_WRITES.set(None);
    tree::after_fork(cx);
    start::after_fork(cx, path);
    aio::forget_all(cx);
    io::after_fork(cx);
    robust::prepare(cx);
}

/// Without syscall user dispatch we learn of glibc's `fork` through its handlers. Ours runs first in the child.
pub fn start() {
    extern "C" fn in_parent() {
        // SAFETY: glibc calls this within the program's `fork`.
        let cx = &mut unsafe { Cx::enter() };
        born(cx, None);
    }
    extern "C" fn in_child() {
        // SAFETY: as in `in_parent`.
        let cx = &mut unsafe { Cx::enter() };
        stack::after_fork(cx, false);
        crate::sys::arch::with_entry(unwind::outermost_entry(), || become_child(cx));
    }
    if !dispatch::is_trapping() {
        // SAFETY: the library is never unloaded.
        unsafe { libc::pthread_atfork(None, Some(in_parent), Some(in_child)) };
    }
}

pub fn clone(cx: &mut Cx, call: &Call) -> isize {
    let mut args = match call.number {
        libc::SYS_fork => [libc::SIGCHLD as usize, 0, 0, 0, 0, 0],
        libc::SYS_vfork => [VFORK, 0, 0, 0, 0, 0],
        _ => call.args,
    };
    let (flags, stack) = (args[0] as c_int, core::mem::take(&mut args[1]));
    let shares_memory = flags & libc::CLONE_VM != 0;
    if flags & libc::CLONE_THREAD != 0 {
        end::unsupported(cx, "clone, to make a thread without pthread_create");
    }
    if (shares_memory && flags & libc::CLONE_VFORK == 0)
        || flags & libc::CLONE_SETTLS != 0
        || (stack != 0 && !call.is_trapped())
    {
        end::unsupported(cx, "clone, to make a process that shares memory with this one");
    }
    args[0] &= !(libc::CLONE_VM | libc::CLONE_SIGHAND) as usize;
    // A run in a worker gets a process of its own before there is anything to share with it.
    snapshot::admit(cx, libc::SYS_clone, &args);
    let buffer = match shares_memory.then(map_child_writes).transpose() {
        Ok(buffer) => buffer,
        Err(error) => return failure(error),
    };
    stack::before_fork(cx);
    let frames = frames_of_caller();
    let pid = kernel::call(cx, libc::SYS_clone, args);
    if pid == 0 {
        stack::after_fork(cx, true);
        become_child(cx);
        CHILD_WRITES.set(buffer.map(|buffer| (buffer, frames.start, frames.end)));
        if let (Origin::Trapped(context), 1..) = (call.origin, stack) {
            // SAFETY: the trapped call is under way, in this copy of the process too.
            (unsafe { SignalContext::at(context) }).set_stack(stack);
        }
        return 0;
    }
    // SAFETY: a mapping of this size that began as zeros, and that the child has done with.
    let written = buffer.map(|buffer| unsafe { &*(buffer as *const ChildWrites) }).filter(|buffer| buffer.is_written);
    if pid > 0 {
        born(cx, written.as_ref().and_then(|buffer| buffer.held.get(..buffer.held_count)));
    }
    if let Some(buffer) = written {
        // SAFETY: these are the caller's frames, which are suspended in this call.
        (unsafe { User::at(frames.start) }).bytes_mut(frames.len()).copy_from_slice(&buffer.frames[..frames.len()]);
    }
    if let Some(buffer) = buffer {
        // SAFETY: the buffer has been read.
        unsafe { address_space::unmap(buffer..buffer + size_of::<ChildWrites>()) };
    }
    pid
}

fn map_child_writes() -> Result<usize, c_int> {
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    // SAFETY: without `MAP_FIXED` nothing is replaced.
    check(unsafe { raw_syscall!(libc::SYS_mmap, 0, size_of::<ChildWrites>(), READ_WRITE, flags, -1isize, 0) })
}

/// The innermost frames of the program, as far as a buffer has room.
fn frames_of_caller() -> Range<usize> {
    let (stack, bounds) = (entry().stack, task::running_stack());
    if bounds.contains(&stack) { stack..bounds.end.min(stack + (32 << 10)) } else { stack..stack }
}

/// The process is about to end or to be replaced. If it came from `vfork`, its parent is waiting for that.
pub fn pass_writes_to_parent(cx: &mut Cx) {
    let Some((address, start, end)) = CHILD_WRITES.get() else { return };
    // SAFETY: the mapping of a buffer, which the parent reads only after this process has ended or been replaced.
    let buffer = unsafe { &mut *(address as *mut ChildWrites) };
    let (frames, held) = (start..end, io::surviving_exec(cx));
    buffer.held.iter_mut().zip(&held).for_each(|(slot, &id)| *slot = id);
    buffer.held_count = if tree::has_had_children() { usize::MAX } else { held.len() };
    // SAFETY: as in `clone`.
    buffer.frames[..frames.len()].copy_from_slice(unsafe { User::at(frames.start) }.bytes(frames.len()));
    buffer.is_written = true;
}
