//! The futex waits that the model cannot hold: on memory that other processes see, and on several words at once.

use alloc::boxed::Box;
use core::ffi::c_int;

use libc::{EAGAIN, EINVAL};
use smallvec::{SmallVec, smallvec};
use unthread_engine::model::{NEVER, OpKind};

use super::kernel;
use super::waiting::{self, Condition, Futex, WaitOptions, WakeSource};
use crate::cx::Cx;
use crate::race;
use crate::sched::{cancel, mappings, op, step, time};
use crate::sys::call::Call;
use crate::sys::syscall::failure;
use crate::sys::user::{self, User};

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
                .map_or_else(failure, |deadline| wait_on_shared_word(cx, call, word, value, deadline));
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
        _ => failure(libc::ENOSYS),
    }
}

/// Wakes a waiter on a shared futex, in this process and outside it.
pub fn wake_shared(cx: &mut Cx, address: usize) {
    kernel::call(cx, libc::SYS_futex, [address, libc::FUTEX_WAKE as usize, 1, 0, 0, 0]);
    waiting::wake_futex(cx, address, 1);
}

pub fn wait_on_shared_word(cx: &mut Cx, call: &Call, word: User<u32>, expected: u32, deadline: u64) -> isize {
    let futex = Futex { address: word.address(), expected, is_shared: true };
    let options = WaitOptions { cancellable: cancel::is_in_cancellable_trap(cx, call), ..WaitOptions::until(deadline) };
    wait_on_any(cx, call, "for an object that processes share", smallvec![futex], options)
}

fn has_changed(futex: &Futex) -> bool {
    // SAFETY: the program has passed it to the system call, which is still under way.
    (unsafe { User::<u32>::at(futex.address) }).read() != futex.expected
}

fn wait_on_any(
    cx: &mut Cx,
    call: &Call,
    purpose: &'static str,
    futexes: SmallVec<[Futex; 1]>,
    options: WaitOptions,
) -> isize {
    if futexes.iter().any(has_changed) {
        return failure(EAGAIN);
    }
    let wake_source = WakeSource::Futexes(futexes.clone());
    let attempt = move |_: &mut Cx| futexes.iter().position(|it| it.is_shared && has_changed(it)).map(|at| at as isize);
    let condition = Condition { purpose, wake_source, attempt: Box::new(attempt) };
    waiting::for_condition(cx, call, condition, WaitOptions { timeout: libc::ETIMEDOUT, ..options })
}

/// The kernel's `struct futex_waitv`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Entry {
    expected: u64,
    address: usize,
    flags: c_int,
    reserved: u32,
}

/// `futex_waitv`.
pub fn wait_on_several(cx: &mut Cx, call: &Call) -> Result<isize, c_int> {
    const MOST: usize = 128;
    const SIZE_32: c_int = 2;
    let (count, clock) = (call.args[1] as u32 as usize, call.int(4));
    if !(1..=MOST).contains(&count) || call.int(2) != 0 {
        return Err(EINVAL);
    }
    // A step has one object. This kind of step stands for one that depends on all others.
    step::point(cx, op(OpKind::Sleep, 0));
    let deadline = match call.pointer::<libc::timespec>(3).read_if_given() {
        None => NEVER,
        Some(time) if time.tv_sec < 0 || !matches!(clock, libc::CLOCK_MONOTONIC | libc::CLOCK_REALTIME) => {
            return Err(EINVAL);
        }
        Some(time) => time::deadline(cx, clock, time).ok_or(EINVAL)?,
    };
    let decode = |index: usize| {
        let entry = call.pointer::<Entry>(0).field::<Entry>(index * size_of::<Entry>());
        let entry = entry.read_if_readable().ok_or(libc::EFAULT)?;
        if entry.flags & !libc::FUTEX_PRIVATE_FLAG != SIZE_32 || entry.reserved != 0 || entry.address % 4 != 0 {
            return Err(EINVAL);
        }
        if !user::is_readable(entry.address, 4) {
            return Err(libc::EFAULT);
        }
        let is_shared = entry.flags == SIZE_32 && mappings::is_shared(cx, entry.address);
        Ok(Futex { address: entry.address, expected: u32::try_from(entry.expected).map_err(|_| EINVAL)?, is_shared })
    };
    let futexes: SmallVec<[Futex; 1]> = (0..count).map(decode).collect::<Result<_, c_int>>()?;
    let options = WaitOptions { deadline, cancellable: false, ..WaitOptions::ENDLESS };
    let result = wait_on_any(cx, call, "on several futexes", futexes.clone(), options);
    futexes.iter().for_each(|futex| race::acquire(cx, futex.address as u64));
    Ok(result)
}
