//! Every system call of the program comes here, whether from a function of ours or trapped.

use core::ffi::{c_int, c_long};

use super::memory::buffers;
use super::sync::futex;
use super::time::{self, Clock};
use super::{end, io, kernel, me, pinned, process, signal, step, task, watchdog};
use crate::sys::syscall::{failure, timespec};
use crate::sys::user::User;

/// What a system call costs in virtual time.
pub const COST: u64 = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// One of our exports: a scheduling point where the call is one, with or without syscall user dispatch.
    Symbol,
    /// A `syscall` instruction, with the address of its signal context. It takes a step only to block or to wake.
    Trapped(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub number: c_long,
    pub args: [usize; 6],
    pub origin: Origin,
}

impl Call {
    pub fn new<const N: usize>(number: c_long, args: [usize; N]) -> Call {
        Call { number, args: crate::sys::syscall::padded(args), origin: Origin::Symbol }
    }

    #[inline]
    pub fn is_trapped(&self) -> bool {
        self.origin != Origin::Symbol
    }

    /// The argument at `index`, as a pointer.
    #[inline]
    pub fn pointer<T>(&self, index: usize) -> User<T> {
        User::at(self.args[index])
    }

    #[inline]
    pub fn int(&self, index: usize) -> c_int {
        self.args[index] as c_int
    }
}

/// The kernel's way of returning a result without a value.
#[inline]
pub fn status(result: Result<(), c_int>) -> isize {
    result.map_or_else(failure, |()| 0)
}

/// Carries out a call, and gives the result as the kernel would.
pub fn dispatch(call: &Call) -> isize {
    if end::has_ended() {
        return after_the_end(call);
    }
    // A trapped call is free, so that time passes alike with and without syscall user dispatch.
    if !call.is_trapped() {
        time::spend(COST);
    }
    super::probes::watch(call);
    buffers::before(call);
    let handled = super::fuzzers::handle(call).or_else(|| threads(call));
    let handled = handled.or_else(|| clocks(call)).or_else(|| signal::calls::handle(call));
    let result = handled.or_else(|| io::handle(call)).or_else(|| process::handle(call)).unwrap_or_else(|| {
        let result = to_kernel(call);
        watchdog::after_unmodelled_call(call, result);
        result
    });
    buffers::after(call, result);
    result
}

/// Makes a call that we do not model. A handler may run for a signal that interrupts it.
pub fn to_kernel(call: &Call) -> isize {
    loop {
        let result = kernel::call(call.number, call.args);
        let restart = signal::deliver_arrivals();
        if result != failure(libc::EINTR) || restart == Some(false) || call.number == libc::SYS_close {
            return result;
        }
    }
}

/// glibc's last calls on the way out must not wait for a thread that will never run again.
fn after_the_end(call: &Call) -> isize {
    match call.number {
        libc::SYS_futex if call.int(1) & libc::FUTEX_CMD_MASK != libc::FUTEX_WAKE => {
            call.pointer::<u32>(0).write(0);
            0
        }
        libc::SYS_sched_yield | libc::SYS_rt_sigprocmask | libc::SYS_rt_sigaction => 0,
        _ => kernel::call(call.number, call.args),
    }
}

fn threads(call: &Call) -> Option<isize> {
    let thread = || pinned::thread_with_tid(call.int(0));
    Some(match call.number {
        libc::SYS_futex => futex::call(call),
        libc::SYS_sched_yield => {
            step::give_way();
            0
        }
        libc::SYS_exit_group => {
            if !call.is_trapped() {
                end::exit_point();
            }
            end::exit_now(call.int(0))
        }
        libc::SYS_exit => super::thread::finish(),
        libc::SYS_gettid => pinned::tid(me()) as isize,
        libc::SYS_getrandom => {
            pinned::fill_random(call.pointer::<u8>(0).bytes(call.args[1]));
            call.args[1] as isize
        }
        libc::SYS_getcpu => {
            call.pointer(0).write_if_given(pinned::processor());
            call.pointer(1).write_if_given(0 as c_int);
            0
        }
        libc::SYS_sched_getaffinity => pinned::get_affinity(thread()?, call.int(1) as usize, call.pointer(2)),
        libc::SYS_sched_setaffinity => {
            status(pinned::set_affinity(thread()?, call.pointer::<u8>(2).bytes(call.int(1) as usize)))
        }
        libc::SYS_sched_getscheduler => task::of(thread()?).policy as isize,
        libc::SYS_sched_getparam if call.args[1] != 0 => {
            call.pointer(1).write(task::of(thread()?).priority);
            0
        }
        libc::SYS_sched_setscheduler if call.args[2] != 0 => {
            status(task::set_scheduling(thread()?, call.int(1), call.pointer(2).read()))
        }
        libc::SYS_sched_setparam if call.args[1] != 0 => {
            status(task::set_scheduling(thread()?, task::of(thread()?).policy, call.pointer(1).read()))
        }
        // All threads share the one kernel thread's niceness.
        libc::SYS_getpriority | libc::SYS_setpriority
            if call.int(0) == libc::PRIO_PROCESS as c_int && call.int(1) != 0 =>
        {
            pinned::thread_with_tid(call.int(1))?;
            kernel::call(call.number, [call.args[0], 0, call.args[2], 0, 0, 0])
        }
        libc::SYS_prctl if call.int(0) == libc::PR_SET_NAME => {
            task::set_name(me(), call.pointer::<u8>(1).text());
            0
        }
        libc::SYS_prctl if call.int(0) == libc::PR_GET_NAME => {
            call.pointer(1).write(task::name_or_inherited(me()));
            0
        }
        // Threads never run at once, so only the memory model has anything to order.
        libc::SYS_membarrier if call.int(0) != 0 => {
            super::memory::fence_everywhere();
            0
        }
        libc::SYS_futex_waitv => end::unsupported("futex_waitv"),
        _ => return None,
    })
}

fn clocks(call: &Call) -> Option<isize> {
    Some(match call.number {
        libc::SYS_clock_gettime => match Clock::from_id(call.int(0)) {
            Some(_) if call.args[1] == 0 => failure(libc::EFAULT),
            Some(clock) => {
                call.pointer(1).write(timespec(clock.read()));
                0
            }
            None => failure(libc::EINVAL),
        },
        libc::SYS_clock_getres if call.int(0) < 0 => {
            Clock::from_id(call.int(0))?;
            call.pointer(1).write_if_given(timespec(1));
            0
        }
        libc::SYS_gettimeofday => {
            call.pointer(0).write_if_given(time::timeval(Clock::Date.read()));
            call.pointer(1).write_if_given([0 as c_int; 2]);
            0
        }
        libc::SYS_time => {
            let seconds = timespec(Clock::Date.read()).tv_sec;
            call.pointer(0).write_if_given(seconds);
            seconds as isize
        }
        libc::SYS_times => {
            let ticks = |nanoseconds: u64| (nanoseconds / 10_000_000) as i64;
            call.pointer(0).write_if_given([ticks(Clock::Process.read()), 0, 0, 0]);
            ticks(Clock::Uptime.peek()) as isize
        }
        libc::SYS_nanosleep => status(time::sleep(libc::CLOCK_MONOTONIC, 0, call.pointer(0).read(), call.pointer(1))),
        libc::SYS_clock_nanosleep => {
            status(time::sleep(call.int(0), call.int(1), call.pointer(2).read(), call.pointer(3)))
        }
        _ => return None,
    })
}
