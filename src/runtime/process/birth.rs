//! `fork`, `vfork` and `clone`.
//!
//! A child never shares our memory, which holds the scheduler. What `vfork` is used for still works:
//! the parent waits, and then gets what the child wrote to the frames of the calling thread.

use alloc::vec::Vec;
use core::ffi::c_int;
use core::ops::Range;

use crate::runtime::syscall::{Call, Origin};
use crate::runtime::{config, end, entry, io, kernel, me, stack, start, task};
use crate::sys::address_space::{self, READ_WRITE};
use crate::sys::arch::SignalContext;
use crate::sys::global::Global;
use crate::sys::syscall::{check, failure};
use crate::sys::user::User;
use crate::worker;

const VFORK: usize = (libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD) as usize;

/// What the child of a `vfork` leaves for its parent, in memory that they share.
#[repr(C)]
struct Note {
    is_written: bool,
    /// How many of `held` count; more than fit stands for all.
    held_count: usize,
    held: [u32; 4096],
    frames: [u8; 32 << 10],
}

struct Family {
    children: u32,
    /// In the child of a `vfork`: its note, and the frames that belong there.
    note: Option<(usize, Range<usize>)>,
}

static FAMILY: Global<Family> = Global::new(Family { children: 0, note: None });

pub fn has_had_children() -> bool {
    FAMILY.get().children > 0
}

/// The path of the child that comes next.
pub fn next_path() -> Vec<u32> {
    [&config::get().process[..], &[FAMILY.get().children + 1]].concat()
}

/// This process has a new child, which holds these descriptions, or with None all.
pub fn born(held: Option<&[u32]>) {
    FAMILY.get().children += 1;
    io::passed_on(held);
}

fn become_child() {
    let path = next_path();
    *FAMILY.get() = Family { children: 0, note: None };
    super::tree::after_fork();
    start::after_fork(path);
    io::after_fork();
    super::robust::prepare();
}

/// Without syscall user dispatch we learn of glibc's `fork` through its handlers. Ours runs first in the child.
pub fn start() {
    extern "C" fn in_parent() {
        born(None);
    }
    extern "C" fn in_child() {
        stack::after_fork(false);
        crate::sys::arch::with_entry(crate::runtime::thread::outermost_entry(), become_child);
    }
    if !kernel::is_trapping() {
        // SAFETY: the library is never unloaded.
        unsafe { libc::pthread_atfork(None, Some(in_parent), Some(in_child)) };
    }
}

pub fn clone(call: &Call) -> isize {
    let mut args = match call.number {
        libc::SYS_fork => [libc::SIGCHLD as usize, 0, 0, 0, 0, 0],
        libc::SYS_vfork => [VFORK, 0, 0, 0, 0, 0],
        _ => call.args,
    };
    let (flags, stack) = (args[0] as c_int, core::mem::take(&mut args[1]));
    let shares_memory = flags & libc::CLONE_VM != 0;
    if flags & libc::CLONE_THREAD != 0 {
        end::unsupported("clone, to make a thread without pthread_create");
    }
    if (shares_memory && flags & libc::CLONE_VFORK == 0)
        || flags & libc::CLONE_SETTLS != 0
        || (stack != 0 && !call.is_trapped())
    {
        end::unsupported("clone, to make a process that shares memory with this one");
    }
    args[0] &= !(libc::CLONE_VM | libc::CLONE_SIGHAND) as usize;
    // A run in a worker gets a process of its own before there is anything to share with it.
    worker::admit(libc::SYS_clone, &args);
    let note = match shares_memory.then(map_note).transpose() {
        Ok(note) => note,
        Err(error) => return failure(error),
    };
    stack::before_fork();
    let frames = frames_of_caller();
    let pid = kernel::call(libc::SYS_clone, args);
    if pid == 0 {
        stack::after_fork(true);
        become_child();
        FAMILY.get().note = note.map(|note| (note, frames));
        if let (Origin::Trapped(context), 1..) = (call.origin, stack) {
            SignalContext::at(context).set(libc::REG_RSP, stack);
        }
        return 0;
    }
    let written = note.map(note_at).filter(|note| note.is_written);
    if pid > 0 {
        born(written.as_ref().and_then(|note| note.held.get(..note.held_count)));
    }
    if let Some(note) = written {
        User::at(frames.start).bytes(frames.len()).copy_from_slice(&note.frames[..frames.len()]);
    }
    if let Some(note) = note {
        // SAFETY: the note has been read.
        unsafe { address_space::unmap(note..note + size_of::<Note>()) };
    }
    pid
}

fn map_note() -> Result<usize, c_int> {
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    // SAFETY: without `MAP_FIXED` nothing is replaced.
    check(unsafe { raw_syscall!(libc::SYS_mmap, 0, size_of::<Note>(), READ_WRITE, flags, -1isize, 0) })
}

fn note_at(address: usize) -> &'static mut Note {
    // SAFETY: a mapping of this size that began as zeros; the parent is suspended while the child uses it.
    unsafe { &mut *(address as *mut Note) }
}

/// The innermost frames of the program, as far as a note has room.
fn frames_of_caller() -> Range<usize> {
    let (stack, bounds) = (entry().stack, task::stack_bounds(me()));
    if bounds.contains(&stack) { stack..bounds.end.min(stack + (32 << 10)) } else { stack..stack }
}

/// The process is about to end or to be replaced. If it came from `vfork`, its parent is waiting for that.
pub fn leave_note() {
    let Some((address, frames)) = FAMILY.get().note.clone() else { return };
    let (note, held) = (note_at(address), io::surviving_exec());
    note.held.iter_mut().zip(&held).for_each(|(slot, &id)| *slot = id);
    note.held_count = if has_had_children() { usize::MAX } else { held.len() };
    note.frames[..frames.len()].copy_from_slice(User::at(frames.start).bytes(frames.len()));
    note.is_written = true;
}
