//! The system calls that concern one thread, or that take a thread's id.

use core::ffi::c_int;

use libc::{EINVAL, SCHED_RESET_ON_FORK};
use unthread_engine::model::ThreadId;

use super::{exit, thread};
use crate::cx::Cx;
use crate::io::{self, emulated, kernel};
use crate::sched::{me, step, task, virtual_inputs};
use crate::signal::io_owner;
use crate::sync::futex;
use crate::sys::call::{Call, status};
use crate::sys::syscall::{check, failure};
use crate::sys::syscalls::Arg;
use crate::{processes, race};

/// The call with the process's id in place of each thread id that the kernel does not know.
#[inline]
pub fn with_real_ids(cx: &mut Cx, mut call: Call) -> Call {
    for index in call.describe().positions(Arg::Tid) {
        if virtual_inputs::is_virtual(cx, call.int(index)) {
            call.args[index] = virtual_inputs::tid(cx, virtual_inputs::leader(cx)) as usize;
        }
    }
    call
}

/// Makes a call whose argument at `index` points to two integers, if the second is an id that the kernel does not know.
fn with_id_in_pair(cx: &mut Cx, call: &Call, index: usize) -> Option<isize> {
    let [first, tid]: [c_int; 2] = call.pointer(index).read();
    let pair =
        [first, virtual_inputs::is_virtual(cx, tid).then(|| virtual_inputs::tid(cx, virtual_inputs::leader(cx)))?];
    Some(kernel::to_kernel(cx, &call.with(index, pair.as_ptr() as usize)))
}

/// Carries out a call; None leaves it to the kernel.
pub fn handle(cx: &mut Cx, call: &Call) -> Option<isize> {
    let thread = || virtual_inputs::thread_with_tid(cx, call.int(call.describe().positions(Arg::Tid).next()?));
    Some(match call.number {
        libc::SYS_futex => futex::call(cx, call),
        libc::SYS_sched_yield => {
            step::give_way(cx);
            0
        }
        libc::SYS_exit_group => {
            if !call.is_trapped() {
                exit::exit_point(cx, call.int(0));
            }
            exit::exit_now(cx, call.int(0))
        }
        libc::SYS_exit => thread::finish(cx),
        libc::SYS_gettid => virtual_inputs::tid(cx, me()) as isize,
        libc::SYS_getrandom => emulated::random(cx, call),
        libc::SYS_getcpu => {
            call.pointer(0).write_if_given(virtual_inputs::processor(cx));
            call.pointer(1).write_if_given(0 as c_int);
            0
        }
        libc::SYS_sched_getaffinity => {
            // The kernel's answer for another process of the run would be the one processor that they are all kept on.
            let thread = thread().or_else(|| processes::name_of(cx, call.int(0)).map(|_| me()))?;
            virtual_inputs::get_affinity(cx, thread, call.int(1) as usize, call.pointer(2))
        }
        libc::SYS_sched_setaffinity => {
            status(virtual_inputs::set_affinity(cx, thread()?, call.pointer::<u8>(2).bytes(call.int(1) as usize)))
        }
        libc::SYS_sched_getscheduler => cx.tasks[thread()?].policy as isize,
        libc::SYS_sched_getparam if call.args[1] != 0 => {
            call.pointer(1).write(cx.tasks[thread()?].priority);
            0
        }
        libc::SYS_sched_setscheduler if call.args[2] != 0 => {
            status(task::set_scheduling(cx, thread()?, call.int(1), call.pointer(2).read()))
        }
        libc::SYS_sched_setparam if call.args[1] != 0 => {
            status(task::set_scheduling(cx, thread()?, cx.tasks[thread()?].policy, call.pointer(1).read()))
        }
        libc::SYS_sched_getparam | libc::SYS_sched_setparam | libc::SYS_sched_setscheduler => failure(EINVAL),
        libc::SYS_sched_getattr => status(get_attributes(cx, call, thread()?)),
        libc::SYS_sched_setattr => status(set_attributes(cx, call, thread()?)),
        libc::SYS_getpriority => 20 - virtual_inputs::nice(cx, thread()?) as isize,
        libc::SYS_setpriority => status(set_nice(cx, thread()?, call.int(2))),
        libc::SYS_capget => with_id_in_pair(cx, call, 0)?,
        libc::SYS_fcntl => {
            if let [io_owner::F_OWNER_TID, tid @ (1..)] = call.pointer::<[c_int; 2]>(2).read()
                && let Some(owner) = virtual_inputs::thread_with_tid(cx, tid)
            {
                io_owner::set(cx, call.int(0), owner);
            }
            with_id_in_pair(cx, call, 2)?
        }
        libc::SYS_ioprio_get => virtual_inputs::inherited(cx, thread()?).io_priority? as isize,
        libc::SYS_ioprio_set => status(set_io_priority(cx, call, thread()?)),
        libc::SYS_prctl if call.int(0) == libc::PR_SET_NAME => {
            let name = crate::sys::user::text_if_readable(call.args[1]).ok_or(libc::EFAULT);
            status(name.map(|name| task::set_name(cx, me(), name)))
        }
        libc::SYS_prctl if call.int(0) == libc::PR_GET_NAME => {
            call.pointer(1).write(virtual_inputs::name(cx, me()));
            0
        }
        // Threads never run at once, so only the memory model has anything to order.
        libc::SYS_membarrier if call.int(0) != 0 => {
            race::fence_everywhere(cx);
            0
        }
        libc::SYS_futex_waitv => io::wait_on_several(cx, call).unwrap_or_else(failure),
        _ => return None,
    })
}

/// Changes the real thread while it stands for one thread only, so that new programs inherit the value.
fn apply_if_alone(cx: &mut Cx, number: libc::c_long, which: usize, value: c_int) -> Option<Result<(), c_int>> {
    (cx.model.threads.alive() == 1)
        .then(|| check(kernel::call(cx, number, [which, 0, value as usize, 0, 0, 0])).map(drop))
}

fn set_nice(cx: &mut Cx, thread: ThreadId, nice: c_int) -> Result<(), c_int> {
    let (nice, old) = (nice.clamp(-20, 19), virtual_inputs::nice(cx, thread));
    if nice == old {
        return Ok(());
    }
    let may_be_favoured = || {
        // SAFETY: no pointers.
        let is_root = unsafe { raw_syscall!(libc::SYS_geteuid) } == 0;
        is_root || (20 - nice) as usize <= crate::sys::syscall::limit(libc::RLIMIT_NICE)
    };
    let checked = || if nice > old || may_be_favoured() { Ok(()) } else { Err(libc::EACCES) };
    apply_if_alone(cx, libc::SYS_setpriority, libc::PRIO_PROCESS as usize, nice).unwrap_or_else(checked)?;
    virtual_inputs::inherited(cx, thread).nice = Some(nice);
    Ok(())
}

fn set_io_priority(cx: &mut Cx, call: &Call, thread: ThreadId) -> Result<(), c_int> {
    const CLASS_SHIFT: u32 = 13;
    const IDLE_CLASS: c_int = 3;
    let priority = call.int(2);
    let checked = if priority >> CLASS_SHIFT & 7 <= IDLE_CLASS { Ok(()) } else { Err(EINVAL) };
    apply_if_alone(cx, call.number, call.args[0], priority).unwrap_or(checked)?;
    virtual_inputs::inherited(cx, thread).io_priority = Some(priority);
    Ok(())
}

const ATTRIBUTES_SIZE: usize = size_of::<libc::sched_attr>();

fn get_attributes(cx: &mut Cx, call: &Call, thread: ThreadId) -> Result<(), c_int> {
    if call.args[1] == 0 || !(ATTRIBUTES_SIZE..=crate::sys::PAGE).contains(&(call.int(2) as usize)) || call.int(3) != 0
    {
        return Err(EINVAL);
    }
    let (policy, priority) = (cx.tasks[thread].policy, cx.tasks[thread].priority);
    call.pointer(1).write(libc::sched_attr {
        size: ATTRIBUTES_SIZE as u32,
        sched_policy: (policy & !SCHED_RESET_ON_FORK) as u32,
        sched_flags: (policy & SCHED_RESET_ON_FORK != 0).into(),
        sched_nice: if priority == 0 { virtual_inputs::nice(cx, thread) } else { 0 },
        sched_priority: priority as u32,
        sched_runtime: 0,
        sched_deadline: 0,
        sched_period: 0,
    });
    Ok(())
}

fn set_attributes(cx: &mut Cx, call: &Call, thread: ThreadId) -> Result<(), c_int> {
    let new: libc::sched_attr = call.pointer(1).read_if_given().filter(|_| call.int(2) == 0).ok_or(EINVAL)?;
    if (1..ATTRIBUTES_SIZE as u32).contains(&new.size) {
        return Err(libc::E2BIG);
    }
    let has = |flag: c_int| new.sched_flags & flag as u64 != 0;
    let resets = if has(libc::SCHED_FLAG_RESET_ON_FORK) { SCHED_RESET_ON_FORK } else { 0 };
    let policy =
        if has(libc::SCHED_FLAG_KEEP_POLICY) { cx.tasks[thread].policy } else { new.sched_policy as c_int | resets };
    if has(libc::SCHED_FLAG_KEEP_PARAMS) {
        return Ok(());
    }
    task::check_scheduling(policy, new.sched_priority as c_int)?;
    if matches!(policy & !SCHED_RESET_ON_FORK, libc::SCHED_OTHER | libc::SCHED_BATCH) {
        set_nice(cx, thread, new.sched_nice).map_err(|_| libc::EPERM)?;
    }
    task::set_scheduling(cx, thread, policy, new.sched_priority as c_int)
}
