//! Children.

use super::syscall::{Call, Origin};
use super::{config, kernel, signal, start};
use crate::sys::arch;
use crate::sys::global::Global;

static CHILDREN: Global<u32> = Global::new(0);

/// Whether a child, or the parent of a forked process, may send a signal.
pub fn has_relatives() -> bool {
    *CHILDREN.get() > 0
}

/// Carries out a call on processes; None leaves it to others.
pub fn handle(call: &Call) -> Option<isize> {
    let shares_memory = call.number == libc::SYS_vfork || call.args[0] & libc::CLONE_VM as usize != 0;
    match (call.number, call.origin) {
        (libc::SYS_clone3, _) => Some(crate::sys::syscall::failure(libc::ENOSYS)),
        (libc::SYS_vfork | libc::SYS_clone, Origin::Trapped(context)) if shares_memory => {
            crate::worker::admit(call.number, &call.args);
            *CHILDREN.get() += 1;
            Some(arch::SignalContext::at(context).repeat_untrapped(call.number))
        }
        (libc::SYS_fork | libc::SYS_clone, _) => {
            let pid = kernel::call(call.number, call.args);
            *CHILDREN.get() += 1;
            if pid == 0 {
                start::after_fork([&config::get().process[..], &[*CHILDREN.get()]].concat());
            }
            Some(pid)
        }
        (libc::SYS_execve | libc::SYS_execveat, _) => {
            crate::worker::admit(call.number, &call.args);
            signal::before_exec();
            let error = kernel::call(call.number, call.args);
            signal::after_failed_exec();
            Some(error)
        }
        _ => None,
    }
}

pub fn start() {}

pub fn before_exit() {}
