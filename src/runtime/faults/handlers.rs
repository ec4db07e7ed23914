//! Whether one of the program's signal handlers could interrupt a call.
//!
//! An injected interruption runs no handler. But many handlers tidy up and end the process, so that the program never
//! sees `EINTR` after them. A handler therefore counts only if it returns in a trial: a copy of the process, in which
//! no system call is carried out.

use alloc::vec::Vec;
use core::ffi::{c_int, c_long};

use unthread_engine::model::ChoiceKind;

use crate::cx::Cx;
use crate::patch::code;
use crate::sched::{bypass_library, call_out, faults, me};
use crate::signal::{self, deliver::CRASHES};
use crate::snapshot;
use crate::sys::address_space::{self, READ_WRITE};
use crate::sys::arch::SignalContext;
use crate::sys::dispatch;
use crate::sys::process_cell::ProcessCell;
use crate::sys::signal::{Action, Info, bit, exchange};
use crate::sys::syscall::{self, check, failure};
use crate::sys::user::{Callback, User};

/// The signals that a thread's own call raises, and the two that glibc keeps for itself.
const NOT_INTERRUPTING: u64 = bit(libc::SIGPIPE) | bit(libc::SIGXFSZ) | bit(32) | bit(33);

/// The statuses of a trial.
const RETURNED: u8 = 0;
const DID_NOT_RETURN: u8 = 1;

/// A handler that needs more has jumped out, or waits for another thread.
const MOST_CALLS: u32 = 1_000;
const MOST_SECONDS: u64 = 1;

/// The latest handler that was tried, and whether it returned.
static LATEST: ProcessCell<(usize, bool)> = ProcessCell::new((0, false));
/// In a trial: the id of the process that it is a copy of, and how many system calls it has seen.
static TRIAL: ProcessCell<(c_int, u32)> = ProcessCell::new((0, 0));

/// Like [`faults::ask`], for a fault that needs a handler, whose signal this gives too.
/// `restarts` says whether the call would go on after a handler that has `SA_RESTART`.
pub fn ask_with_handler(cx: &mut Cx, kind: ChoiceKind, variants: u32, restarts: bool) -> Option<(u32, c_int)> {
    let could_interrupt = |&(number, action): &(c_int, Action)| {
        action.has_handler()
            && !(restarts && action.flags & libc::SA_RESTART as u64 != 0)
            && bit(number) & NOT_INTERRUPTING == 0
            && CRASHES.iter().all(|&(crash, _)| crash != number)
            && !signal::blocks(cx, me(), number)
    };
    let handlers: Vec<_> = cx.actions.iter().copied().filter(could_interrupt).collect();
    handlers.first()?;
    // A trial costs a fork, so it comes only after the answer.
    let variant = faults::ask(cx, kind, variants)?;
    let (number, _) = handlers.into_iter().find(|&(number, action)| returns(cx, number, action.handler))?;
    Some((variant, number))
}

fn returns(cx: &mut Cx, number: c_int, handler: usize) -> bool {
    // Without syscall user dispatch, as under a debugger, nothing would keep a trial from doing harm.
    if !dispatch::is_trapping() {
        return true;
    }
    if LATEST.get().0 != handler {
        LATEST.set((handler, returns_in_trial(cx, number, handler)));
    }
    LATEST.get().1
}

fn returns_in_trial(cx: &mut Cx, number: c_int, handler: usize) -> bool {
    TRIAL.set((syscall::process_id(), 0));
    // SAFETY: a plain fork, but for the signal at its end, which the program must not get.
    let Ok(child) = check(unsafe { raw_syscall!(libc::SYS_clone, 0, 0, 0, 0, 0) }) else { return false };
    if child == 0 {
        become_trial();
        let mut info = Info::new(number, libc::SI_USER);
        let mut context = core::mem::MaybeUninit::<libc::ucontext_t>::zeroed();
        // SAFETY: the program has installed it as a handler.
        let handler = unsafe { Callback::at(handler) };
        call_out(cx, handler, [number as usize, &raw mut info as usize, context.as_mut_ptr() as usize]);
        syscall::exit(RETURNED);
    }
    let mut status: c_int = -1;
    // SAFETY: the kernel writes one status.
    while unsafe { raw_syscall!(libc::SYS_wait4, child, &raw mut status, libc::__WCLONE, 0) } == failure(libc::EINTR) {}
    status == c_int::from(RETURNED)
}

/// Cuts a new copy of the process off from everything that others can see.
fn become_trial() {
    extern "C" fn at_exit() {
        syscall::exit(DID_NOT_RETURN)
    }
    if let Some(worker) = snapshot::worker() {
        snapshot::after_fork();
        worker.pages.stop_tracking();
    }
    bypass_library(true);
    let mappings = address_space::mappings().unwrap_or_else(|| syscall::exit(DID_NOT_RETURN));
    for shared in mappings.iter().filter(|mapping| mapping.shared && mapping.protection & libc::PROT_WRITE != 0) {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        // SAFETY: the range stays mapped, and the library reads none of its shared memory again.
        unsafe { raw_syscall!(libc::SYS_mmap, shared.range.start, shared.range.len(), READ_WRITE, flags, -1isize, 0) };
    }
    let action = Action { handler: catch as *const () as usize, ..exchange(libc::SIGSYS, None) };
    CRASHES.iter().for_each(|&(number, _)| _ = exchange(number, Some(action)));
    dispatch::resume_trapping();
    let limit = libc::rlimit { rlim_cur: MOST_SECONDS, rlim_max: MOST_SECONDS };
    // SAFETY: the kernel reads one limit, and the function lasts as long as the process.
    unsafe {
        raw_syscall!(libc::SYS_setrlimit, libc::RLIMIT_CPU, &raw const limit);
        libc::atexit(at_exit);
    }
}

/// The one handler in a trial.
extern "C" fn catch(number: c_int, info: usize, context: SignalContext) {
    // SAFETY: the kernel has put it in the signal frame.
    let info = unsafe { User::<Info>::at(info) }.read();
    match number {
        libc::SIGSYS => {
            let (call, args) = context.system_call();
            context.set_result(pretended_result(call, args).unwrap_or_else(|| syscall::exit(DID_NOT_RETURN)));
        }
        libc::SIGSEGV if context.is_fetch_fault() && code::absorb_fault(info.address()) => {}
        _ => syscall::exit(DID_NOT_RETURN),
    }
}

/// None if the handler is taken not to return after this call.
#[allow(non_upper_case_globals)]
fn pretended_result(call: c_long, args: [usize; 6]) -> Option<isize> {
    use libc::*;
    let (process, calls) = TRIAL.get();
    TRIAL.set((process, calls + 1));
    match call {
        _ if calls == MOST_CALLS => None,
        SYS_exit | SYS_exit_group | SYS_execve | SYS_execveat | SYS_tkill | SYS_tgkill => None,
        SYS_fork | SYS_vfork | SYS_clone | SYS_clone3 => None,
        SYS_kill if [0, process, -process].contains(&(args[0] as c_int)) => None,
        SYS_getpid | SYS_gettid => Some(process as isize),
        SYS_write | SYS_sendto => Some(args[2] as isize),
        SYS_wait4 | SYS_waitid => Some(failure(ECHILD)),
        _ => Some(0),
    }
}
