//! Every system call of the program comes here, whether from a function of ours or trapped.

use super::{clock, faults, fuzzers, process, thread_calls, thread_settings};
use crate::cx::Cx;
use crate::io;
use crate::io::kernel::{self, to_kernel_unscheduled};
use crate::monitor::{probes, watchdog};
use crate::patch;
use crate::processes;
use crate::race::{self, buffers};
use crate::sched::{end, program_state, time};
use crate::signal;
use crate::sys::call::Call;
use crate::sys::syscall::failure;
use crate::sys::syscalls::Family;

/// What a system call costs in virtual time.
pub const COST: u64 = 1_000;

/// Carries out a call, and gives the result as the kernel would.
pub fn dispatch(cx: &mut Cx, call: &Call) -> isize {
    if end::has_ended() {
        return after_the_end(cx, call);
    }
    if processes::is_contended() {
        return io::order_of_processes::around_call(cx, call, |cx| carry_out(cx, call));
    }
    carry_out(cx, call)
}

fn carry_out(cx: &mut Cx, call: &Call) -> isize {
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
    if race::is_instrumented() {
        io::publish_call(cx, call);
    }
    io::faults::watch(cx, call);
    let handled = fuzzers::handle(call).or_else(|| faults::refusal(cx, call)).or_else(|| match row.family {
        Family::Thread => thread_calls::handle(cx, call),
        Family::Clock => clock::handle(cx, call),
        Family::Signal => signal::calls::handle(cx, call),
        Family::Io => io::handle(cx, call),
        Family::Process => process::handle(cx, call),
        Family::Kernel => thread_settings::handle(cx, call),
        Family::Memory => None,
    });
    let result = handled.unwrap_or_else(|| {
        io::order_of_processes::before_call(cx, call);
        let call = &thread_calls::with_real_ids(cx, *call);
        let result = io::procfs::handle(cx, call).unwrap_or_else(|| to_kernel_unscheduled(cx, call));
        watchdog::after_unmodelled_call(cx, call, result, cx.switching.compute_time);
        if matches!(call.number, libc::SYS_mmap | libc::SYS_shmat) {
            patch::begin_sharing(cx);
        }
        result
    });
    if race::is_instrumented() {
        io::observe_call(cx, call);
    }
    buffers::after(cx, call, result);
    program_state::count_call(row, result);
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
