//! Blocking calls that `poll` knows nothing about: locks, System V objects, opening a FIFO and shared futexes.
//! Each is made in its form that does not wait, until that succeeds.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::{c_int, c_long};

use libc::{EAGAIN, EINVAL, IPC_NOWAIT};
use unthread_engine::model::{NEVER, OpKind};

use super::kernel::{self, to_kernel};
use super::table::{self, WaitScope};
use super::waiting::{self, Change, Condition, WaitOptions, WakeSource};
use super::{order, probe, transfer};
use crate::cx::Cx;
use crate::race;
use crate::sched::{end, me, op, step, time};
use crate::sys::arch::SignalContext;
use crate::sys::call::{Call, Origin};
use crate::sys::syscall::{failure, timespec};
use crate::sys::user::User;

fn until(
    cx: &mut Cx,
    call: &Call,
    purpose: &'static str,
    options: WaitOptions,
    attempt: impl FnMut(&mut Cx) -> Option<isize> + 'static,
) -> isize {
    order::publish(cx);
    let result = waiting::for_condition(
        cx,
        call,
        Condition { purpose, wake_source: WakeSource::None, attempt: Box::new(attempt) },
        options,
    );
    order::observe(cx);
    waiting::changed(cx, Change::Conditions);
    result
}

fn unless_busy(cx: &mut Cx, number: c_long, args: [usize; 6], busy: c_int) -> Option<isize> {
    Some(kernel::call(cx, number, args)).filter(|&result| result != failure(busy) && result != failure(libc::EINTR))
}

/// Makes a call with `nonblocking` as its argument at `index`, for as long as it says `busy`.
/// If the program asked for just that, it is made once.
fn retry_nonblocking(
    cx: &mut Cx,
    call: &Call,
    purpose: &'static str,
    (index, nonblocking): (usize, c_int),
    busy: c_int,
    options: WaitOptions,
) -> isize {
    let (number, mut args, waits) = (call.number, call.args, call.int(index) != nonblocking);
    args[index] = nonblocking as usize;
    let result = until(cx, call, purpose, options, move |cx: &mut Cx| {
        unless_busy(cx, number, args, if waits { busy } else { libc::EINTR })
    });
    if result == failure(busy) {
        super::found_nothing(cx, call, WaitScope::Inside);
    }
    result
}

pub fn lock_file(cx: &mut Cx, call: &Call) -> isize {
    let nonblocking = match (call.number, call.int(1)) {
        (libc::SYS_flock, operation) => operation | libc::LOCK_NB,
        (_, libc::F_SETLKW) => libc::F_SETLK,
        (_, libc::F_OFD_SETLKW) => libc::F_OFD_SETLK,
        (_, command) => command,
    };
    let options = WaitOptions { cancellable: call.number != libc::SYS_flock, ..WaitOptions::ENDLESS };
    retry_nonblocking(cx, call, "for a lock on a file", (1, nonblocking), EAGAIN, options)
}

pub fn system_v_message(cx: &mut Cx, call: &Call) -> isize {
    let (purpose, index, busy) = if call.number == libc::SYS_msgrcv {
        ("for a message", 4, libc::ENOMSG)
    } else {
        ("for room in a message queue", 3, EAGAIN)
    };
    retry_nonblocking(
        cx,
        call,
        purpose,
        (index, call.int(index) | IPC_NOWAIT),
        busy,
        WaitOptions::ENDLESS.unrestarted(),
    )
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
    let result = until(cx, call, "for a message queue", options, attempt);
    waiting::changed(cx, Change::Anything);
    result
}

/// `openat`, which for a FIFO waits until its other end is open.
pub fn open(cx: &mut Cx, call: &Call) -> isize {
    const NEVER_WAITS: c_int = libc::O_NONBLOCK | libc::O_RDWR | libc::O_DIRECTORY | libc::O_EXCL | libc::O_PATH;
    let flags = call.int(2);
    // Those two hold names for pipes that are open already.
    let is_alias = || [&b"/dev/"[..], b"/proc/"].iter().any(|prefix| call.pointer::<u8>(1).text().starts_with(prefix));
    if flags & NEVER_WAITS != 0
        || !probe::is_fifo(call.int(0), call.args[1])
        || (is_alias() && flags & libc::O_WRONLY != 0)
    {
        let fd = to_kernel(cx, call);
        table::forget(cx, fd as c_int);
        waiting::changed(cx, Change::Conditions);
        return fd;
    }
    let mut args = call.args;
    args[2] |= libc::O_NONBLOCK as usize;
    let purpose = "for the other end of a FIFO to be opened";
    let result = until(cx, call, purpose, WaitOptions::ENDLESS, move |cx: &mut Cx| {
        unless_busy(cx, libc::SYS_openat, args, libc::ENXIO)
    });
    let fd = result as c_int;
    if fd < 0 {
        return result;
    }
    table::forget(cx, fd);
    transfer::set_status_flags(cx, fd, flags);
    if flags & libc::O_WRONLY != 0 {
        return result;
    }
    let met = until(cx, call, purpose, WaitOptions::ENDLESS, move |_| probe::has_had_writer(fd).then_some(result));
    if met < 0 {
        kernel::call(cx, libc::SYS_close, [fd as usize, 0, 0, 0, 0, 0]);
    }
    met
}

/// A futex call on memory that other processes see. A wait also ends when the word has changed, which is
/// how a wake from outside is noticed while other threads run.
pub fn shared_futex(cx: &mut Cx, call: &Call) -> isize {
    let (word, value) = (call.pointer::<u32>(0), call.args[2] as u32);
    if !call.is_trapped() {
        step::point(cx, op(OpKind::Shared, word.key()));
    }
    match call.int(1) & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {
            let result = time::futex_deadline(cx, call)
                .map_or_else(failure, |deadline| wait_on_word(cx, call, word, value, deadline));
            race::acquire(cx, word.key());
            result
        }
        libc::FUTEX_WAKE
        | libc::FUTEX_WAKE_BITSET
        | libc::FUTEX_REQUEUE
        | libc::FUTEX_CMP_REQUEUE
        | libc::FUTEX_WAKE_OP => {
            race::release(cx, word.key());
            let outside = kernel::call(cx, call.number, call.args);
            let inside = waiting::wake_futex(cx, word.address(), (value as i32).max(1) as usize);
            step::after_release(cx);
            if outside < 0 { outside } else { outside + inside as isize }
        }
        _ => end::unsupported(cx, "futex with priority inheritance, on memory that processes share"),
    }
}

/// Wakes a waiter on a shared futex, in this process and outside it.
pub fn wake_shared(cx: &mut Cx, address: usize) {
    kernel::call(cx, libc::SYS_futex, [address, libc::FUTEX_WAKE as usize, 1, 0, 0, 0]);
    waiting::wake_futex(cx, address, 1);
}

fn wait_on_word(cx: &mut Cx, call: &Call, word: User<u32>, expected: u32, deadline: u64) -> isize {
    if word.read() != expected {
        return failure(EAGAIN);
    }
    let condition = Condition {
        purpose: "for an object that processes share",
        wake_source: WakeSource::Futex { address: word.address(), expected },
        attempt: Box::new(move |_| (word.read() != expected).then_some(0)),
    };
    let cancellable = match call.origin {
        Origin::Trapped(context) => {
            // SAFETY: the trapped call is under way.
            cx.tasks[me()].descriptor.in_cancellable_call(unsafe { SignalContext::at(context) }.stack())
        }
        Origin::Symbol => false,
    };
    waiting::for_condition(
        cx,
        call,
        condition,
        WaitOptions { timeout: libc::ETIMEDOUT, cancellable, ..WaitOptions::until(deadline) },
    )
}
