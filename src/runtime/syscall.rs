//! Every system call of the program comes here, whether from a function of ours or trapped.

use core::ffi::c_int;

use super::{clock, exit, fuzzers, process, thread};
use crate::cx::Cx;
use crate::io;
use crate::io::kernel::{self, to_kernel_unscheduled};
use crate::monitor::{probes, watchdog};
use crate::patch;
use crate::race::{self, buffers};
use crate::sched::{end, me, step, task, time, virtual_inputs};
use crate::signal;
use crate::sync::futex;
use crate::sys::call::{Call, status};
use crate::sys::syscall::failure;
use crate::sys::syscalls::Family;

/// What a system call costs in virtual time.
pub const COST: u64 = 1_000;

/// Carries out a call, and gives the result as the kernel would.
pub fn dispatch(cx: &mut Cx, call: &Call) -> isize {
    if end::has_ended() {
        return after_the_end(cx, call);
    }
    // A trapped call is free, so that time passes alike with and without syscall user dispatch.
    if !call.is_trapped() {
        time::spend(cx, COST);
    }
    let row = call.describe();
    // The kernel checks the pointers of the calls that only it carries out.
    if !matches!(row.family, Family::Memory | Family::Kernel) && row.has_bad_structure(&call.args) {
        return failure(libc::EFAULT);
    }
    probes::watch(call);
    patch::before_call(cx, call);
    buffers::before(cx, call);
    let handled = fuzzers::handle(call).or_else(|| match row.family {
        Family::Thread => threads(cx, call),
        Family::Clock => clock::handle(cx, call),
        Family::Signal => signal::calls::handle(cx, call),
        Family::Io => io::handle(cx, call),
        Family::Process => process::handle(cx, call),
        Family::Memory | Family::Kernel => None,
    });
    let result = handled.unwrap_or_else(|| {
        let result = to_kernel_unscheduled(cx, call);
        watchdog::after_unmodelled_call(cx, call, result);
        result
    });
    buffers::after(cx, call, result);
    result
}

/// glibc's last calls on the way out must not wait for a thread that will never run again.
fn after_the_end(cx: &mut Cx, call: &Call) -> isize {
    match call.number {
        libc::SYS_futex if call.int(1) & libc::FUTEX_CMD_MASK != libc::FUTEX_WAKE => {
            call.pointer::<u32>(0).write(0);
            0
        }
        libc::SYS_sched_yield | libc::SYS_rt_sigprocmask | libc::SYS_rt_sigaction => 0,
        _ => kernel::call(cx, call.number, call.args),
    }
}

fn threads(cx: &mut Cx, call: &Call) -> Option<isize> {
    let thread = || virtual_inputs::thread_with_tid(cx, call.int(0));
    Some(match call.number {
        libc::SYS_futex => futex::call(cx, call),
        libc::SYS_sched_yield => {
            step::give_way(cx);
            0
        }
        libc::SYS_exit_group => {
            if !call.is_trapped() {
                exit::exit_point(cx);
            }
            exit::exit_now(cx, call.int(0))
        }
        libc::SYS_exit => thread::finish(cx),
        libc::SYS_gettid => virtual_inputs::tid(cx, me()) as isize,
        libc::SYS_getrandom => {
            virtual_inputs::fill_random(cx, call.pointer::<u8>(0).bytes_mut(call.args[1]));
            call.args[1] as isize
        }
        libc::SYS_getcpu => {
            call.pointer(0).write_if_given(virtual_inputs::processor(cx));
            call.pointer(1).write_if_given(0 as c_int);
            0
        }
        libc::SYS_sched_getaffinity => {
            virtual_inputs::get_affinity(cx, thread()?, call.int(1) as usize, call.pointer(2))
        }
        libc::SYS_sched_setaffinity => {
            status(virtual_inputs::set_affinity(cx, thread()?, call.pointer::<u8>(2).bytes(call.int(1) as usize)))
        }
        libc::SYS_sched_getscheduler => cx.tasks[thread()?].policy as isize,
        libc::SYS_sched_getparam if call.args[1] != 0 => {
            call.pointer(1).write(cx.tasks[thread()?].priority);
            0
        }
        libc::SYS_sched_setscheduler if call.args[2] != 0 => {
            status(task::set_scheduling(cx, thread()?, call.int(1), call.pointer(2).read()))
        }
        libc::SYS_sched_setparam if call.args[1] != 0 => {
            status(task::set_scheduling(cx, thread()?, cx.tasks[thread()?].policy, call.pointer(1).read()))
        }
        // All threads share the one kernel thread's niceness.
        libc::SYS_getpriority | libc::SYS_setpriority
            if call.int(0) == libc::PRIO_PROCESS as c_int && call.int(1) != 0 =>
        {
            virtual_inputs::thread_with_tid(cx, call.int(1))?;
            kernel::call(cx, call.number, [call.args[0], 0, call.args[2], 0, 0, 0])
        }
        libc::SYS_prctl if call.int(0) == libc::PR_SET_NAME => {
            task::set_name(cx, me(), call.pointer::<u8>(1).text());
            0
        }
        libc::SYS_prctl if call.int(0) == libc::PR_GET_NAME => {
            call.pointer(1).write(task::name_or_inherited(cx, me()));
            0
        }
        // Threads never run at once, so only the memory model has anything to order.
        libc::SYS_membarrier if call.int(0) != 0 => {
            race::fence_everywhere(cx);
            0
        }
        libc::SYS_futex_waitv => end::unsupported(cx, "futex_waitv"),
        _ => return None,
    })
}
