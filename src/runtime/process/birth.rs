//! `fork`, `vfork` and `clone`.

use alloc::vec::Vec;
use core::ffi::c_int;

use super::order;
use super::vfork::{self, Buffer};
use crate::cx::Cx;
use crate::io::{self, kernel};
use crate::processes::{lifetime, relatives};
use crate::runtime::{aio, start};
use crate::sched::{config, end, stack, unwind};
use crate::sync::robust;
use crate::sys::address_space::{self, CLONE_STACK, READ_WRITE};
use crate::sys::arch::SignalContext;
use crate::sys::call::{Call, Origin};
use crate::sys::dispatch;
use crate::sys::syscall::failure;
use crate::{patch, signal, snapshot};

const VFORK: usize = (libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD) as usize;

/// The path of the child that comes next.
pub fn next_path() -> Vec<u32> {
    [config::process(), &[relatives::CHILDREN.get() + 1]].concat()
}

/// This process has a new child, which holds these descriptions, or with None all.
pub fn born(cx: &mut Cx, held: Option<&[u32]>) {
    relatives::CHILDREN.update(|children| children + 1);
    io::inheritance::passed_on(cx, held);
}

fn become_child(cx: &mut Cx) {
    let path = next_path();
    relatives::after_fork();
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
        start::leave_parents_role();
        stack::after_fork(cx, false);
        crate::sys::arch::with_entry(unwind::outermost_entry(), || become_child(cx));
    }
    if !dispatch::is_trapping() {
        // SAFETY: the library is never unloaded.
        unsafe { libc::pthread_atfork(None, Some(in_parent), Some(in_child)) };
    }
}

/// A stack to replace the one that glibc's `clone` was given. That may have only two pages, as in GoogleTest's death tests,
/// and the library and the frames of its signals need more.
fn larger_stack(call_site: usize, given: usize) -> Option<usize> {
    /// The system call is within so many bytes of the function's start.
    const WRAPPER_BYTES: usize = 128;
    const STACK_BYTES: usize = 256 << 20;
    /// glibc has pushed the child's routine and its argument.
    type Pushed = [usize; 2];
    if call_site.wrapping_sub(libc::clone as *const () as usize) >= WRAPPER_BYTES {
        return None;
    }
    let top = address_space::map(CLONE_STACK, STACK_BYTES, READ_WRITE)? + STACK_BYTES - size_of::<Pushed>();
    // SAFETY: glibc has just written the source, and the target is in the new mapping.
    unsafe { (top as *mut Pushed).write((given as *const Pushed).read()) };
    Some(top)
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
    let buffer = match shares_memory.then(|| Buffer::new(cx)).transpose() {
        Ok(buffer) => buffer,
        Err(error) => return failure(error),
    };
    let (suspends, is_observable) = (flags & libc::CLONE_VFORK != 0, order::is_observable(cx));
    signal::take_arrivals(cx);
    let slot = lifetime::prepare_child(cx, suspends, !is_observable);
    patch::begin_sharing(cx);
    signal::catch_own_broken_pipes(cx);
    io::before_fork(cx);
    stack::before_fork(cx);
    let pid = kernel::call(cx, libc::SYS_clone, args);
    if pid == 0 {
        start::leave_parents_role();
        slot.into_iter().for_each(|slot| lifetime::await_first_turn(cx, slot, suspends));
        // The child of a `vfork` gives its writes to its parent, whose threads glibc still has to know.
        if !shares_memory {
            stack::after_fork(cx, true);
        }
        become_child(cx);
        vfork::start_child(buffer);
        if let (Origin::Trapped(context), 1..) = (call.origin, stack) {
            // SAFETY: the trapped call is under way, in this copy of the process too.
            let context = unsafe { SignalContext::at(context) };
            context.set_stack(larger_stack(context.instruction(), stack).unwrap_or(stack));
        }
        if slot.is_some() {
            lifetime::take_first_step(cx);
        }
        signal::take_arrivals(cx);
        signal::deliver(cx);
        return 0;
    }
    // The kernel has written this after it made the child's copy.
    let for_parent = call.pointer::<c_int>(2);
    let has_result = pid > 0 && flags & (libc::CLONE_PIDFD | libc::CLONE_PARENT_SETTID) != 0;
    let result = has_result.then(|| for_parent.read());
    let held = buffer.and_then(Buffer::apply);
    result.into_iter().for_each(|result| for_parent.write(result));
    if pid > 0 {
        born(cx, held.as_deref());
    }
    let Some(slot) = slot else { return pid };
    lifetime::continue_parent(cx, slot, pid, suspends);
    if let Some(fd) = result.filter(|_| flags & libc::CLONE_PIDFD != 0) {
        io::opened_process(cx, fd, pid as c_int);
    }
    if suspends {
        io::order_of_processes::recheck(cx);
    } else if is_observable && pid > 0 {
        io::order_of_processes::point(cx, lifetime::after_creating(cx, slot));
    }
    signal::deliver_arrivals(cx);
    pid
}
