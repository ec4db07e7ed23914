//! Blocking calls that `poll` knows nothing about: System V objects, message queues and opening a FIFO.
//! Each is made in its form that does not wait, until that succeeds.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::{c_int, c_long};

use libc::{EAGAIN, EINVAL, IPC_NOWAIT};
use unthread_engine::model::NEVER;

use super::kernel::{self, to_kernel, to_kernel_unscheduled};
use super::table::{self, WaitScope};
use super::waiting::{self, Change, Condition, WaitOptions, WakeSource};
use super::{order, origins, probe, procfs, transfer};
use crate::cx::Cx;
use crate::sched::time;
use crate::sys::call::Call;
use crate::sys::syscall::{failure, timespec};
use crate::sys::user;
use crate::{isolation, processes};

/// Repeats `attempt` until it has a result. Such a call orders accesses as a lock does.
pub fn until(
    cx: &mut Cx,
    call: &Call,
    purpose: &'static str,
    wake_source: WakeSource,
    options: WaitOptions,
    attempt: impl FnMut(&mut Cx) -> Option<isize> + 'static,
) -> isize {
    order::publish(cx);
    let result =
        waiting::for_condition(cx, call, Condition { purpose, wake_source, attempt: Box::new(attempt) }, options);
    order::observe(cx);
    waiting::changed(cx, Change::Conditions);
    result
}

fn unless_busy(cx: &mut Cx, number: c_long, args: [usize; 6], busy: c_int) -> Option<isize> {
    Some(kernel::call(cx, number, args)).filter(|&result| result != failure(busy) && result != failure(libc::EINTR))
}

/// An object without a key is known only to relatives. `number` gets its status, at the argument `index`.
fn system_v_source(number: c_long, first: [usize; 3], index: usize) -> WakeSource {
    if isolation::is_private_object(number, first[0] as c_int) {
        return WakeSource::Relatives;
    }
    let (mut status, mut args) = ([1 as c_int; 64], crate::sys::syscall::padded(first));
    args[index] = status.as_mut_ptr() as usize;
    // SAFETY: the kernel writes a structure that is smaller than the buffer, and that begins with the key.
    let is_known = processes::is_member() && unsafe { crate::sys::arch::syscall(number, args) } == 0;
    if is_known && status[0] == libc::IPC_PRIVATE { WakeSource::Relatives } else { WakeSource::None }
}

pub fn system_v_message(cx: &mut Cx, call: &Call) -> isize {
    let (purpose, flags, busy) = if call.number == libc::SYS_msgrcv {
        ("for a message", 4, libc::ENOMSG)
    } else {
        ("for room in a message queue", 3, EAGAIN)
    };
    let Call { number, args, .. } = call.with(flags, (call.int(flags) | IPC_NOWAIT) as usize);
    let retried = if call.int(flags) & IPC_NOWAIT == 0 { busy } else { libc::EINTR };
    let attempt = move |cx: &mut Cx| unless_busy(cx, number, args, retried);
    let source = system_v_source(libc::SYS_msgctl, [args[0], libc::IPC_STAT as usize, 0], 2);
    let result = until(cx, call, purpose, source, WaitOptions::ENDLESS.unrestarted(), attempt);
    if result == failure(busy) {
        super::found_nothing(cx, call, WaitScope::Inside);
    }
    result
}

pub fn system_v_semaphore(cx: &mut Cx, call: &Call) -> isize {
    const MAX_OPERATIONS: usize = 1 << 16;
    let count = call.args[2] as u32 as usize;
    let timeout = if call.number == libc::SYS_semop { None } else { call.pointer(3).read_if_given() };
    let Some(deadline) = timeout.map_or(Some(NEVER), |it| time::after(cx, it)) else { return failure(EINVAL) };
    if count > MAX_OPERATIONS {
        return failure(libc::E2BIG);
    }
    let read = |index| call.pointer::<u8>(1).field(index * size_of::<libc::sembuf>()).read();
    let mut operations: Vec<libc::sembuf> = (0..count).map(read).collect();
    let waits =
        operations.iter().any(|operation| operation.sem_op <= 0 && c_int::from(operation.sem_flg) & IPC_NOWAIT == 0);
    operations.iter_mut().for_each(|operation| operation.sem_flg |= IPC_NOWAIT as i16);
    let (set, busy) = (call.args[0], if waits { EAGAIN } else { libc::EINTR });
    let attempt =
        move |cx: &mut Cx| unless_busy(cx, libc::SYS_semop, [set, operations.as_ptr() as usize, count, 0, 0, 0], busy);
    until(
        cx,
        call,
        "for a System V semaphore",
        system_v_source(libc::SYS_semctl, [set, 0, libc::IPC_STAT as usize], 3),
        WaitOptions { cancellable: false, ..WaitOptions::until(deadline).unrestarted() },
        attempt,
    )
}

/// `mq_timedsend` and `mq_timedreceive`.
pub fn posix_message(cx: &mut Cx, call: &Call) -> isize {
    let timeout = call.pointer(4).read_if_given();
    let Some(deadline) = timeout.map_or(Some(NEVER), |time| time::deadline(cx, libc::CLOCK_REALTIME, time)) else {
        return failure(EINVAL);
    };
    let (number, mut args, long_ago) = (call.number, call.args, Box::new(timespec(0)));
    let attempt = move |cx: &mut Cx| {
        args[4] = &raw const *long_ago as usize;
        unless_busy(cx, number, args, libc::ETIMEDOUT)
    };
    let options = WaitOptions { timeout: libc::ETIMEDOUT, restarts: true, ..WaitOptions::until(deadline) };
    let has_no_name = || probe::status(call.int(0)).is_some_and(|status| status.st_nlink == 0);
    let is_private =
        isolation::is_private_queue(call.int(0)) || (processes::is_member() && isolation::is_on() && has_no_name());
    let source = if is_private { WakeSource::Relatives } else { WakeSource::None };
    let result = until(cx, call, "for a message queue", source, options, attempt);
    waiting::changed(cx, Change::Anything);
    result
}

/// Whether `fd`, which has been opened as `path`, is a FIFO that an isolated run has made.
fn is_private_fifo(directory: c_int, path: &[u8], fd: c_int) -> bool {
    isolation::is_on()
        && probe::status(fd).is_some_and(|status| status.st_mode & libc::S_IFMT == libc::S_IFIFO)
        && isolation::locate(directory, path).is_some()
}

/// `openat`, which for a FIFO waits until its other end is open.
pub fn open(cx: &mut Cx, call: &Call) -> isize {
    const NEVER_WAITS: c_int = libc::O_NONBLOCK | libc::O_RDWR | libc::O_DIRECTORY | libc::O_EXCL | libc::O_PATH;
    if let Some(result) = procfs::handle(cx, call) {
        return result;
    }
    let flags = call.int(2);
    // These two folders hold devices, and names for pipes that are open already.
    let path = user::text_if_readable(call.args[1]).unwrap_or_default();
    let is_special = path.starts_with(b"/dev/") || path.starts_with(b"/proc/");
    if flags & NEVER_WAITS != 0 || !isolation::is_fifo(call.int(0), path) || (is_special && flags & libc::O_WRONLY != 0)
    {
        let fd = if is_special { to_kernel_unscheduled(cx, call) } else { to_kernel(cx, call) };
        table::forget(cx, fd as c_int);
        if fd >= 0 && is_special {
            origins::reopened(cx, fd as c_int);
        } else if fd >= 0 && flags & NEVER_WAITS != 0 && is_private_fifo(call.int(0), path, fd as c_int) {
            table::mark_of_the_run(cx, fd as c_int);
        }
        waiting::changed(cx, Change::Conditions);
        return fd;
    }
    let mut args = call.args;
    args[2] |= libc::O_NONBLOCK as usize;
    let purpose = "for the other end of a FIFO to be opened";
    let is_private = processes::is_member() && !is_special && isolation::locate(call.int(0), path).is_some();
    let source = if is_private { WakeSource::Relatives } else { WakeSource::None };
    let result = until(cx, call, purpose, source.clone(), WaitOptions::ENDLESS, move |cx: &mut Cx| {
        unless_busy(cx, libc::SYS_openat, args, libc::ENXIO)
    });
    let fd = result as c_int;
    if fd < 0 {
        return result;
    }
    table::forget(cx, fd);
    if is_private {
        table::mark_of_the_run(cx, fd);
    } else if is_special {
        origins::reopened(cx, fd);
    }
    transfer::set_status_flags(cx, fd, flags);
    if flags & libc::O_WRONLY != 0 {
        return result;
    }
    let source = if table::scope_of(cx, fd) == WaitScope::Run { WakeSource::Relatives } else { source };
    let met =
        until(cx, call, purpose, source, WaitOptions::ENDLESS, move |_| probe::has_had_writer(fd).then_some(result));
    if met < 0 {
        kernel::call(cx, libc::SYS_close, [fd as usize, 0, 0, 0, 0, 0]);
    }
    met
}
