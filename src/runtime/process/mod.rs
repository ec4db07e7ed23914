//! Starting, replacing and waiting for processes.
//!
//! With syscall user dispatch every child starts in [`birth`] and every program in [`exec`], whichever
//! function of glibc is behind it. Without it, the exported functions do what they can around glibc's.

pub mod birth;
pub mod exec;
mod executable;

use alloc::boxed::Box;
use alloc::ffi::CString;

use unthread_engine::model::OpKind;

use crate::cx::Cx;
use crate::io::{self, Condition, WaitOptions, WakeSource, kernel};
use crate::sched::{op, step, time};
use crate::sync::robust;
use crate::sys::call::Call;
use crate::sys::syscall::failure;

/// What a new process costs in virtual time.
const COST: u64 = 200_000;

/// `variable` is one more that descendants have to get.
pub fn start(cx: &Cx, variable: Option<CString>) {
    exec::remember_environment(variable);
    birth::start();
    robust::start(cx);
}

/// The process is about to end.
#[inline]
pub fn before_exit(cx: &mut Cx) {
    birth::pass_writes_to_parent(cx);
    robust::abandon_all(cx);
}

/// The scheduling point before a process is started or replaced.
pub fn point(cx: &mut Cx) {
    step::point(cx, op(OpKind::Fork, 0));
    time::spend(cx, COST);
}

/// Carries out a call on processes; None leaves it to others.
pub fn handle(cx: &mut Cx, call: &Call) -> Option<isize> {
    let handler = match call.number {
        libc::SYS_wait4 | libc::SYS_waitid => return Some(wait(cx, call)),
        // glibc and others then use `clone`, whose arguments are simpler.
        libc::SYS_clone3 => return Some(failure(libc::ENOSYS)),
        libc::SYS_fork | libc::SYS_vfork | libc::SYS_clone => birth::clone,
        libc::SYS_execve | libc::SYS_execveat => exec::execute,
        _ => return None,
    };
    if !call.is_trapped() {
        point(cx);
    }
    Some(handler(cx, call))
}

/// `wait4` and `waitid`.
fn wait(cx: &mut Cx, call: &Call) -> isize {
    const PID_OFFSET: usize = 16;
    if !call.is_trapped() {
        step::cancellation_point(cx, op(OpKind::WaitChild, 0));
    }
    let is_wait4 = call.number == libc::SYS_wait4;
    let options = if is_wait4 { 2 } else { 3 };
    let (number, mut args, wanted_info) = (call.number, call.args, call.pointer::<[u8; 128]>(2));
    args[options] |= libc::WNOHANG as usize;
    let mut attempt = move |cx: &mut Cx| {
        // Only its `siginfo_t` tells whether `waitid` has found a child, and that is optional.
        let mut spare = [0u8; 128];
        let info = if wanted_info.is_null() {
            // SAFETY: the array lives until the end of the attempt.
            unsafe { crate::sys::user::User::at(spare.as_mut_ptr() as usize) }
        } else {
            wanted_info
        };
        args[2] = if is_wait4 { args[2] } else { info.address() };
        let result = kernel::call(cx, number, args);
        Some(result).filter(|_| result != 0 || (!is_wait4 && info.field::<libc::pid_t>(PID_OFFSET).read() != 0))
    };
    if call.int(options) & libc::WNOHANG == 0 {
        let condition =
            Condition { purpose: "for a child process", wake_source: WakeSource::Child, attempt: Box::new(attempt) };
        return io::for_condition(cx, call, condition, WaitOptions::ENDLESS);
    }
    attempt(cx).unwrap_or_else(|| {
        io::note_polling(cx);
        if !call.is_trapped() {
            cx.model.mark_no_progress();
        }
        0
    })
}
