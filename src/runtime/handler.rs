//! The one real handler: trapped system calls, faults, the watchdog's ticks, and signals from outside.

use core::ffi::c_int;

use super::syscall;
use crate::cx::Cx;
use crate::isolation;
use crate::monitor::watchdog::{self, Finding, unprobed};
use crate::patch::{self, code};
use crate::sched::tick::{self, Hold};
use crate::sched::{end, me};
use crate::signal::calls::SI_TKILL;
use crate::signal::deliver::{self, CRASHES};
use crate::signal::{self, action, blocks, send_to_thread};
use crate::snapshot;
use crate::sys::address_space::{self, READ_WRITE, STACKS};
use crate::sys::arch::{self, RED_ZONE, SignalContext};
use crate::sys::call::{Call, Origin};
use crate::sys::signal::{Info, TICK};
use crate::sys::user::{self, User};
use crate::sys::{PAGE, main_stack};

const SYS_SECCOMP: c_int = 1;
const SYS_USER_DISPATCH: c_int = 2;
const SEGV_ACCERR: c_int = 2;

/// Runs on our own signal stack, and may have interrupted anything, the runtime included.
pub extern "C" fn catch(number: c_int, info_address: usize, context: SignalContext) {
    // SAFETY: the kernel has put it in the signal frame.
    let info = unsafe { User::<Info>::at(info_address) }.read();
    let move_to = |top: usize, handler| {
        // SAFETY: each caller below gives the free part of a stack, and this frame owns nothing.
        unsafe { context.continue_below(top, number, info_address, handler) }
    };
    let is_crash = CRASHES.iter().any(|&(crash, _)| crash == number);
    match number {
        libc::SIGSYS if info.code == SYS_USER_DISPATCH => move_to(context.stack() - RED_ZONE, trapped),
        libc::SIGSYS if info.code == SYS_SECCOMP && isolation::IS_GUARDED.get() => {
            move_to(context.stack() - RED_ZONE, guarded)
        }
        libc::SIGSEGV if info.code > 0 && context.is_write_fault() && snapshot::absorb_fault(info.address()) => {}
        libc::SIGSEGV if info.code > 0 && context.is_fetch_fault() && code::absorb_fault(info.address()) => {}
        libc::SIGSEGV | libc::SIGBUS if info.code > 0 && arch::recover_from_touch(context) => {}
        libc::SIGSEGV if info.code == SEGV_ACCERR && allow_code_on_stack(info.address(), context) => {}
        TICK if tick::hold() == Hold::Beginning => {}
        TICK if tick::hold() != Hold::None => move_to(context.stack() - RED_ZONE, watchdog::overran),
        TICK => match watchdog::tick(context) {
            Some(Finding::Handle(handler)) => move_to(context.stack() - RED_ZONE, handler),
            Some(Finding::SignalArrived) => move_to(context.stack() - RED_ZONE, signal_arrived),
            Some(Finding::Stalled) => move_to(context.stack() - RED_ZONE, stalled),
            None => {}
        },
        _ if is_crash && (end::has_ended() || !arch::is_controlled() || snapshot::is_between_runs()) => {
            // SAFETY: this never returns, so the interrupted code does not use the state again.
            end::die(&mut unsafe { Cx::enter() }, number, |_| None)
        }
        _ if is_crash && info.code > 0 => {
            // SAFETY: the fault is synchronous, and the library faults only on the program's pointers, between changes of state.
            let cx = &mut unsafe { Cx::enter() };
            code::show_original(context);
            let action = action(cx, number);
            if !action.has_handler() || blocks(cx, me(), number) {
                return arch::with_entry(context.entry_at(), || deliver::by_default(cx, &info));
            }
            move_to(deliver::alternate_top(cx, action, context.stack()).unwrap_or(context.stack() - RED_ZONE), faulted);
        }
        // Without syscall user dispatch, this is how glibc's own `raise` gets here.
        _ if info.code == SI_TKILL && info.origin[0] == crate::sys::syscall::process_id() && arch::is_controlled() => {
            move_to(context.stack() - RED_ZONE, raised)
        }
        _ => signal::arrive(info),
    }
}

/// glibc makes the threads' stacks executable if the main one is, as gcc's nested functions need. We do that for
/// a page when code is first fetched from it, because a snapshot changes the protections. Says whether it has.
fn allow_code_on_stack(address: usize, context: SignalContext) -> bool {
    const LONGEST_INSTRUCTION: usize = 15;
    let page = address & !(PAGE - 1);
    STACKS.contains(&address)
        && address.wrapping_sub(context.instruction()) < LONGEST_INSTRUCTION
        && main_stack::is_executable()
        && user::is_writable(address, 1)
        // SAFETY: the page was readable and writable, and stays so.
        && unsafe { address_space::protect(page..page + PAGE, READ_WRITE | libc::PROT_EXEC) }
}

extern "C" fn trapped(_: c_int, _: usize, context: SignalContext) {
    // SAFETY: the program made the call, or glibc did for it; and the worker's own calls touch no state.
    let cx = &mut unsafe { Cx::enter() };
    let (number, args) = context.system_call();
    if number == libc::SYS_rt_sigreturn {
        return context.jump_to(arch::unthread_signal_return as *const () as usize);
    }
    if snapshot::is_between_runs() {
        // SAFETY: glibc has made this call for the worker itself.
        return context.set_result(unsafe { arch::syscall(number, args) });
    }
    let call = Call { number, args, origin: Origin::Trapped(context.address()) };
    context.set_result(arch::with_entry(context.entry_after(), || syscall::dispatch(cx, &call)));
}

extern "C" fn guarded(_: c_int, _: usize, context: SignalContext) {
    // SAFETY: the state is used only to end the run, so the interrupted code does not use it again.
    let cx = &mut unsafe { Cx::enter() };
    let (number, args) = context.system_call();
    context.set_result(arch::with_entry(context.entry_after(), || isolation::stopped_by_guard(cx, number, args)));
}

extern "C" fn faulted(number: c_int, info: usize, context: SignalContext) {
    // SAFETY: the faulting instruction is the program's, or an access to the program's memory that will be made again.
    let cx = &mut unsafe { Cx::enter() };
    // SAFETY: as in `catch`.
    let mut info = unsafe { User::<Info>::at(info) }.read();
    arch::with_entry(context.entry_at(), || {
        deliver::run(cx, &mut info, action(cx, number), context);
        deliver::deliver(cx);
    });
    code::resume_in_copy(context);
}

extern "C" fn raised(_: c_int, info: usize, context: SignalContext) {
    // The program's handler may not return, so the kernel may never restore the mask.
    crate::sys::signal::exchange_mask(0);
    // SAFETY: glibc has sent the signal within a call of the program's.
    let cx = &mut unsafe { Cx::enter() };
    arch::with_entry(context.entry_after(), || {
        // SAFETY: as in `catch`.
        let _ = send_to_thread(cx, me(), unsafe { User::at(info) }.read());
        deliver::deliver(cx);
    });
}

extern "C" fn signal_arrived(_: c_int, _: usize, context: SignalContext) {
    // SAFETY: the tick has interrupted the program, not the library.
    let cx = &mut unsafe { Cx::enter() };
    let was_patched = code::is_patched();
    arch::with_entry(context.entry_at(), || signal::deliver_arrivals(cx));
    if code::is_patched() && !was_patched {
        code::resume_in_copy(context);
    }
}

extern "C" fn stalled(_: c_int, _: usize, context: SignalContext) {
    // SAFETY: the tick has interrupted the program, not the library.
    let cx = &mut unsafe { Cx::enter() };
    arch::with_entry(context.entry_at(), || {
        if unprobed::is_repeating() && patch::for_spin(cx) {
            code::resume_in_copy(context);
        } else {
            unprobed::judge(cx, context.instruction());
        }
    });
}
