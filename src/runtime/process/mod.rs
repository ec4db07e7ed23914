//! Starting, replacing and waiting for processes.
//!
//! With syscall user dispatch every child starts in [`birth`] and every program in [`exec`], whichever
//! function of glibc is behind it. Without it, the exported functions do what they can around glibc's.

pub mod birth;
pub mod exec;
mod executable;
mod handover;
pub mod order;
mod vfork;

use alloc::boxed::Box;
use alloc::ffi::CString;

use unthread_engine::model::OpKind;
use unthread_engine::model::processes::WaitScope;

use crate::cx::Cx;
use crate::io::{self, Condition, WaitOptions, WakeSource, kernel};
use crate::processes::turns::{self, Step};
use crate::processes::{self, lifetime, relatives};
use crate::sched::{op, step, time};
use crate::signal;
use crate::sync::robust;
use crate::sys::call::Call;
use crate::sys::syscall::failure;

/// What a new process costs in virtual time.
const COST: u64 = 200_000;

/// `variable` is one more that descendants have to get.
pub fn start(cx: &mut Cx, variable: Option<CString>) {
    handover::receive(cx);
    exec::remember_environment(variable);
    birth::start();
    robust::start(cx);
}

/// The process is about to end.
#[inline]
pub fn before_exit(cx: &mut Cx) {
    if processes::is_contended() {
        turns::point(cx, Step::new(op(OpKind::Exit, 0), 0));
        signal::deliver_arrivals(cx);
    }
    vfork::pass_writes_to_parent(cx);
    robust::abandon_all(cx);
}

/// The scheduling point before a process is started or replaced.
pub fn point(cx: &mut Cx) {
    step::point(cx, op(OpKind::Fork, 0));
    if !io::order_of_processes::goes_on_searching(cx) {
        time::spend(cx, COST);
    }
}

/// Carries out a call on processes; None leaves it to others.
pub fn handle(cx: &mut Cx, call: &Call) -> Option<isize> {
    let handler = match call.number {
        libc::SYS_wait4 | libc::SYS_waitid => {
            let result = wait(cx, call);
            lifetime::dissolve_if_alone(cx);
            return Some(result);
        }
        // glibc and others then use `clone`, whose arguments are simpler.
        libc::SYS_clone3 => return Some(failure(libc::ENOSYS)),
        libc::SYS_fork | libc::SYS_vfork | libc::SYS_clone => birth::clone,
        libc::SYS_execve | libc::SYS_execveat => exec::execute,
        _ => return None,
    };
    if call.is_trapped() {
        // The export has had its point, but for the `execve` in the child of a `posix_spawn`.
        if vfork::is_in_child() {
            io::order_of_processes::before_call(cx, call);
        }
    } else {
        point(cx);
    }
    Some(handler(cx, call))
}

/// `wait4` and `waitid`.
fn wait(cx: &mut Cx, call: &Call) -> isize {
    const PID_OFFSET: usize = 16;
    if call.is_trapped() {
        io::order_of_processes::before_call(cx, call);
    } else {
        *cx.waits_for_one_child = io::order_of_processes::is_local_wait(cx, call);
        step::cancellation_point(cx, op(OpKind::WaitChild, 0));
        *cx.waits_for_one_child = false;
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
        let child =
            if is_wait4 || result != 0 { result } else { info.field::<libc::pid_t>(PID_OFFSET).read() as isize };
        lifetime::after_wait(cx, child as libc::pid_t);
        Some(result).filter(|_| child != 0)
    };
    if call.int(options) & libc::WNOHANG == 0 {
        let condition =
            Condition { purpose: "for a child process", wake_source: WakeSource::Child, attempt: Box::new(attempt) };
        return io::for_condition(cx, call, condition, WaitOptions::ENDLESS);
    }
    attempt(cx).unwrap_or_else(|| {
        if relatives::scope(cx) != WaitScope::Run || !processes::has_others(cx) {
            io::note_polling(cx);
        }
        if !call.is_trapped() {
            cx.model.mark_no_progress();
        }
        0
    })
}
