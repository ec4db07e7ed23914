//! The program's calls that really go to the kernel.

use core::ffi::{c_int, c_long};

use unthread_engine::model::NEVER;

use crate::cx::Cx;
use crate::isolation::{self, Scope};
use crate::processes::{self, kernel_signals, lifetime, turns};
use crate::sched::{mappings, me, task, tick};
use crate::sys::arch;
use crate::sys::call::Call;
use crate::sys::syscall::{check, failure};
use crate::{race, signal, snapshot};

/// A call may keep a thread that could run waiting for this long.
pub const PATIENCE: u64 = 2_000_000_000;
/// It may keep a sleeping thread waiting for the rest of that sleep, up to this long.
const LONGEST_PATIENCE: u64 = 10_000_000_000;

/// How a call is kept safe from the watchdog's ticks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ticks {
    /// The call ends at once, or can be made again with no difference.
    Harmless,
    /// The call waits for nobody, but a signal would cut it short.
    HeldBack,
    /// The call may wait. The run ends if that keeps other threads from running for long.
    HeldBackWithLimit,
}

/// Makes a call for the program that a tick cannot disturb. It gives `EINTR` only if a signal has come for the program.
#[inline]
pub fn call(cx: &mut Cx, number: c_long, args: [usize; 6]) -> isize {
    call_with(cx, number, args, Ticks::Harmless)
}

pub fn call_with(cx: &mut Cx, number: c_long, args: [usize; 6], ticks: Ticks) -> isize {
    isolation::call(cx, number, args, &|cx, number, args, scope| call_directly(cx, number, args, ticks, scope))
}

/// Moves the process to the private copies of real files that it uses.
pub fn follow_private_copies(cx: &mut Cx) {
    isolation::follow_copies(cx, &|cx, number, args, scope| call_directly(cx, number, args, Ticks::Harmless, scope));
}

fn call_directly(cx: &mut Cx, number: c_long, args: [usize; 6], ticks: Ticks, scope: Scope) -> isize {
    let admit = if scope == Scope::Private { snapshot::admit_private } else { snapshot::admit };
    if let Some(result) = admit(cx, number, &args) {
        return result;
    }
    let make = || loop {
        // SAFETY: the program has asked for exactly this call.
        let result = unsafe { arch::syscall(number, args) };
        if result != failure(libc::EINTR) || signal::has_arrivals() || number == libc::SYS_close {
            break result;
        }
    };
    let limit = if ticks == Ticks::HeldBackWithLimit { patience(cx) } else { None };
    let result = match ticks {
        Ticks::Harmless if number == libc::SYS_ioctl => signal::with_job_control_mask(cx, make),
        Ticks::Harmless => make(),
        Ticks::HeldBack | Ticks::HeldBackWithLimit => signal::without_needless_interruptions(cx, || {
            signal::with_job_control_mask(cx, || tick::held_back(number, limit, make))
        }),
    };
    kernel_signals::note_request(cx, number, &args);
    if processes::is_member() {
        tell_other_processes(cx, number, &args, result);
    }
    snapshot::completed(cx, number, &args, result);
    if let Ok(address) = check(result) {
        note_mapping(cx, number, &args, address);
        if matches!(number, libc::SYS_mq_open | libc::SYS_inotify_init | libc::SYS_inotify_init1) {
            super::origins::opened_named(cx, result as c_int);
        }
    }
    result
}

#[allow(non_upper_case_globals)]
fn tell_other_processes(cx: &mut Cx, number: c_long, args: &[usize; 6], result: isize) {
    use libc::*;
    let (first, second) = (args[0] as c_int, args[1] as c_int);
    match number {
        // The caller knows whose turn it is.
        SYS_clone => {}
        SYS_kill | SYS_tkill | SYS_rt_sigqueueinfo if result == 0 && second != 0 => {
            lifetime::after_signal(cx, Some(first).filter(|&pid| pid > 0));
        }
        SYS_tgkill | SYS_rt_tgsigqueueinfo if result == 0 => lifetime::after_signal(cx, Some(first)),
        SYS_pidfd_send_signal if result == 0 => lifetime::after_signal(cx, None),
        SYS_pidfd_open if result >= 0 => super::opened_process(cx, result as c_int, first),
        _ => {
            turns::reclaim_token(cx);
            kernel_signals::await_effects(cx, number, first);
        }
    }
}

fn note_mapping(cx: &mut Cx, number: c_long, args: &[usize; 6], result: usize) {
    match number {
        libc::SYS_mmap => race::remapped(cx, result..result + args[1]),
        libc::SYS_munmap => race::remapped(cx, args[0]..args[0] + args[1]),
        libc::SYS_mremap => race::remapped(cx, result..result + args[2]),
        libc::SYS_shmat | libc::SYS_shmdt | libc::SYS_brk => {}
        _ => return,
    }
    let is_shared = number == libc::SYS_shmat || (number == libc::SYS_mmap && args[3] & libc::MAP_SHARED as usize != 0);
    mappings::changed(cx, is_shared, number == libc::SYS_shmat || args[2] & libc::PROT_WRITE as usize != 0);
}

/// How long the running thread may wait in the kernel before the run is no longer what the program would do.
pub fn patience(cx: &mut Cx) -> Option<u64> {
    let sleep = cx.model.next_deadline().saturating_sub(cx.model.now());
    let has_sleepers = task::living(cx).into_iter().any(|id| id != me() && cx.model.threads[id].deadline != NEVER);
    let holds_threads = |cx: &mut Cx| cx.model.threads.runnable_count() > 0 || super::awaits_outside(cx);
    if cx.model.threads.alive() > 1 && holds_threads(cx) || processes::is_contended() {
        Some(PATIENCE)
    } else if has_sleepers {
        Some(sleep.clamp(PATIENCE, LONGEST_PATIENCE))
    } else {
        cx.model.has_alarms().then_some(sleep.max(PATIENCE))
    }
}

/// Makes a call as the program gave it. A handler may run for a signal that interrupts it.
#[inline]
pub fn to_kernel(cx: &mut Cx, call: &Call) -> isize {
    to_kernel_with(cx, call, Ticks::Harmless)
}

/// Like [`to_kernel`], for a call that may wait although we do not schedule it.
pub fn to_kernel_unscheduled(cx: &mut Cx, call: &Call) -> isize {
    to_kernel_with(cx, call, if call.describe().can_block() { Ticks::HeldBackWithLimit } else { Ticks::Harmless })
}

pub fn to_kernel_with(cx: &mut Cx, call: &Call, ticks: Ticks) -> isize {
    loop {
        let result = call_with(cx, call.number, call.args, ticks);
        let restart = signal::deliver_arrivals(cx);
        if result != failure(libc::EINTR) || restart == Some(false) || call.number == libc::SYS_close {
            return result;
        }
    }
}
