//! The fuzzer's own signal handlers belong outside `unthread_run`, even when they interrupt it.
//! libFuzzer's alarm would otherwise read the virtual clock and report a timeout, or find the wrong thread and do nothing.

use core::ffi::c_int;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::in_process;
use crate::sys::arch;
use crate::sys::signal::Action;

const SIGNALS: [c_int; 9] = {
    use libc::*;
    [SIGALRM, SIGINT, SIGTERM, SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP]
};

/// By signal number.
static HANDLERS: [AtomicUsize; 16] = [const { AtomicUsize::new(0) }; 16];

/// Puts [`relay`] in front of the handlers that the process has now.
pub fn wrap() {
    for number in SIGNALS {
        let mut action = Action::default();
        // SAFETY: the kernel's layout, and the new handler calls the old one with the same arguments.
        unsafe {
            raw_syscall!(libc::SYS_rt_sigaction, number, 0, &raw mut action, 8);
            if action.handler > libc::SIG_IGN {
                HANDLERS[number as usize].store(action.handler, Relaxed);
                action.handler = relay as *const () as usize;
                raw_syscall!(libc::SYS_rt_sigaction, number, &raw const action, 0, 8);
            }
        }
    }
}

extern "C" fn relay(number: c_int, info: usize, context: usize) {
    // SAFETY: `wrap` stored a handler for this signal.
    let handler = unsafe {
        core::mem::transmute::<usize, extern "C" fn(c_int, usize, usize)>(HANDLERS[number as usize].load(Relaxed))
    };
    if !arch::is_controlled() {
        return handler(number, info, context);
    }
    let interrupted = arch::thread_pointer();
    // SAFETY: a controlled thread runs only within a call, and both descriptors are live until that ends.
    unsafe {
        arch::set_thread_pointer(in_process::caller());
        arch::set_controlled(false);
        handler(number, info, context);
        arch::set_controlled(true);
        arch::set_thread_pointer(interrupted);
    }
}
