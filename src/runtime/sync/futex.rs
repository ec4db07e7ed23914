//! Futexes, from `syscall()` or trapped. A trapped call takes a step only when it blocks or wakes a thread.

use core::ffi::c_int;

use libc::{EAGAIN, EINTR, EINVAL, ETIMEDOUT};
use unthread_engine::model::{ANY_WAITER, ChoiceKind, NEVER, Op, OpKind};

use crate::runtime::step::{self, Interruptions, Woken};
use crate::runtime::syscall::Call;
use crate::runtime::{end, io, memory, model, op, shared, time};
use crate::sys::syscall::failure;
use crate::sys::user::User;

pub fn call(call: &Call) -> isize {
    let [address, operation, value, timeout, second, third] = call.args;
    let (word, operation, value) = (User::<u32>::at(address), operation as c_int, value as u32);
    if address % 4 != 0 {
        return failure(EINVAL);
    }
    if operation & libc::FUTEX_PRIVATE_FLAG == 0 && shared::is_shared(address) {
        return io::shared_futex(call);
    }
    let announce = |op: Op| {
        if !call.is_trapped() {
            step::point(op);
        }
    };
    let command = operation & libc::FUTEX_CMD_MASK;
    let with_mask = matches!(command, libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAKE_BITSET);
    let mask = if with_mask { third as u32 } else { ANY_WAITER };
    if mask == 0 {
        return failure(EINVAL);
    }
    let woken = match command {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {
            announce(op(OpKind::FutexWait, word.key()).with(4));
            return deadline(call).and_then(|deadline| wait(word, value, mask, deadline)).map_or_else(failure, |()| 0);
        }
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => {
            announce(op(OpKind::FutexWake, word.key()));
            wake(word, mask, value)
        }
        libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => {
            announce(op(OpKind::FutexWake, word.key()).with(second as u64));
            if command == libc::FUTEX_CMP_REQUEUE && word.read() != third as u32 {
                return failure(EAGAIN);
            }
            let woken = if value == 0 { 0 } else { wake(word, mask, value) };
            let (from, to) = (model().waiter_list(word.key()), model().waiter_list(second as u64));
            woken + model().requeue(from, to, timeout as u32)
        }
        libc::FUTEX_WAKE_OP => {
            announce(op(OpKind::FutexWake, word.key()).with(second as u64));
            let Some(wakes_second) = apply(User::at(second), third as u32) else { return failure(libc::ENOSYS) };
            wake(word, mask, value) + if wakes_second { wake(User::at(second), mask, timeout as u32) } else { 0 }
        }
        libc::FUTEX_LOCK_PI | libc::FUTEX_UNLOCK_PI | libc::FUTEX_TRYLOCK_PI | 11..=13 => {
            end::unsupported("futex with priority inheritance")
        }
        _ => return failure(libc::ENOSYS),
    };
    if woken > 0 {
        step::after_release();
    }
    woken as isize
}

/// The virtual deadline of a futex wait.
pub fn deadline(call: &Call) -> Result<u64, c_int> {
    let operation = call.args[1] as c_int;
    let Some(timeout) = User::<libc::timespec>::at(call.args[3]).read_if_given() else { return Ok(NEVER) };
    let clock = if operation & libc::FUTEX_CLOCK_REALTIME == 0 { libc::CLOCK_MONOTONIC } else { libc::CLOCK_REALTIME };
    let relative = operation & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT;
    let deadline = if relative { time::after(timeout) } else { time::deadline(clock, timeout) };
    deadline.filter(|_| timeout.tv_sec >= 0).ok_or(EINVAL)
}

fn wait(word: User<u32>, expected: u32, mask: u32, deadline: u64) -> Result<(), c_int> {
    loop {
        if word.read() != expected {
            memory::acquire_futex(word.key());
            return Err(EAGAIN);
        }
        let waiters = model().waiter_list(word.key());
        let private_queue = model().add_waiter(waiters, mask);
        let woken = step::wait_interruptibly(
            op(OpKind::FutexResume, word.key()),
            private_queue,
            deadline,
            Interruptions::HANDLERS,
        );
        model().remove_waiter(waiters, private_queue);
        match woken {
            Woken::TimedOut => {
                model().mark_no_progress();
                return Err(ETIMEDOUT);
            }
            Woken::Handled { restart: true } if deadline == NEVER => {}
            Woken::Handled { .. } => return Err(EINTR),
            Woken::Ready | Woken::Cancelled => {
                memory::acquire_futex(word.key());
                return Ok(());
            }
        }
    }
}

/// As in the kernel, a limit of zero or less still wakes one.
fn wake(word: User<u32>, mask: u32, limit: u32) -> u32 {
    memory::release_futex(word.key());
    let waiters = model().waiter_list(word.key());
    let (waiting, limit) = (model().waiter_count(waiters, mask), (limit as i32).max(1) as u32);
    for woken in 0..waiting.min(limit) {
        let rank = if limit < waiting { step::choose(ChoiceKind::Waiter, waiting - woken) } else { 0 };
        model().wake(waiters, mask, rank);
    }
    waiting.min(limit)
}

/// Carries out the encoded operation of `FUTEX_WAKE_OP`, and gives the result of its comparison.
fn apply(word: User<i32>, encoded: u32) -> Option<bool> {
    let twelve_bits = |shift: u32| ((encoded << (20 - shift)) as i32) >> 20;
    let (mut operand, compared) = (twelve_bits(12), twelve_bits(0));
    if encoded >> 31 == 1 {
        operand = 1 << (operand & 31);
    }
    let old = word.read();
    let results = [operand, old.wrapping_add(operand), old | operand, old & !operand, old ^ operand];
    word.write(*results.get((encoded >> 28 & 7) as usize)?);
    let comparisons =
        [old == compared, old != compared, old < compared, old <= compared, old > compared, old >= compared];
    comparisons.get((encoded >> 24 & 15) as usize).copied()
}
