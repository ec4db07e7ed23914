//! What Linux keeps for each thread and the kernel acts on: credentials, filters, namespaces and options.
//!
//! All threads share one kernel thread. A change that would wrongly reach the others stops the run.

use alloc::format;
use core::ffi::c_int;

use libc::*;

use crate::cx::Cx;
use crate::io::kernel;
use crate::sched::virtual_inputs::{self, Inherited};
use crate::sched::{end, me, task};
use crate::sys::call::Call;
use crate::sys::syscalls::name;

/// The commands that set and get each of [`Inherited::options`]. None changes what another thread can do under control.
const OPTIONS: [[c_int; 2]; Inherited::OPTIONS] = [
    [PR_SET_TIMERSLACK, PR_GET_TIMERSLACK],
    [PR_SET_NO_NEW_PRIVS, PR_GET_NO_NEW_PRIVS],
    [PR_SET_KEEPCAPS, PR_GET_KEEPCAPS],
];

/// Carries out a call; None leaves it to the kernel.
#[inline]
#[allow(non_upper_case_globals)]
pub fn handle(cx: &mut Cx, call: &Call) -> Option<isize> {
    let is_for_one_thread = match call.number {
        SYS_prctl => match call.int(0) {
            // A filter could forbid the calls that a report needs.
            PR_SET_SECCOMP => {
                return refuse_if(cx, call, call.int(1) == SECCOMP_MODE_STRICT as c_int || call.args[2] != 0);
            }
            PR_SET_SECUREBITS | PR_CAPBSET_DROP | PR_SET_TSC => true,
            _ => return option(cx, call),
        },
        SYS_seccomp => {
            let is_for_all = call.args[1] as c_ulong & SECCOMP_FILTER_FLAG_TSYNC != 0;
            let sets_filter = call.int(0) as c_uint == SECCOMP_SET_MODE_FILTER && call.args[2] != 0 && !is_for_all;
            return refuse_if(
                cx,
                call,
                sets_filter || call.int(0) as c_uint == SECCOMP_SET_MODE_STRICT && call.args[1] == 0,
            );
        }
        SYS_unshare => call.int(0) != 0,
        SYS_setns | SYS_landlock_restrict_self | SYS_capset => true,
        // These never fail. An id that is not valid only asks for the present one.
        SYS_setfsuid | SYS_setfsgid => call.int(0) != -1,
        // glibc's functions, whose calls are trapped, are for all threads.
        SYS_setuid | SYS_setgid | SYS_setreuid | SYS_setregid | SYS_setresuid | SYS_setresgid | SYS_setgroups => {
            !call.is_trapped()
        }
        _ => false,
    };
    is_for_one_thread.then(|| {
        let result = kernel::to_kernel(cx, call);
        refuse_if(cx, call, result >= 0).unwrap_or(result)
    })
}

#[cold]
fn refuse_if(cx: &mut Cx, call: &Call, has_effect: bool) -> Option<isize> {
    if has_effect && cx.model.threads.alive() > 1 {
        let name = name(call.number);
        end::unsupported(cx, &format!("{name} for one thread of several, since it would affect them all"));
    }
    None
}

#[cold]
fn option(cx: &mut Cx, call: &Call) -> Option<isize> {
    let index = OPTIONS.iter().position(|commands| commands.contains(&call.int(0)))?;
    let get = OPTIONS[index][1];
    if call.int(0) == get {
        return virtual_inputs::inherited(cx, me()).options[index];
    }
    let value = |cx: &mut Cx| kernel::call(cx, SYS_prctl, [get as usize, 0, 0, 0, 0, 0]);
    let old = value(cx);
    for thread in task::living(cx) {
        virtual_inputs::inherited(cx, thread).options[index].get_or_insert(old);
    }
    let result = kernel::to_kernel(cx, call);
    if result == 0 {
        virtual_inputs::inherited(cx, me()).options[index] = Some(value(cx));
    }
    Some(result)
}
