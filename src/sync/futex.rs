//! Futexes, from `syscall()` or trapped. A trapped call takes a step only when it blocks or wakes a thread.

use core::ffi::c_int;

use libc::{EAGAIN, EINTR, EINVAL, ETIMEDOUT};
use unthread_engine::model::{ANY_WAITER, ChoiceKind, NEVER, Op, OpKind};

use super::pi_futex;
use crate::cx::Cx;
use crate::sched::step::{self, Interruptions, Woken};
use crate::sched::{mappings, me, op, time};
use crate::sys::call::{Call, status};
use crate::sys::syscall::failure;
use crate::sys::user::User;
use crate::{io, race};

pub fn call(cx: &mut Cx, call: &Call) -> isize {
    // A signal handler may make this call in the middle of another.
    let outer = cx.tasks[me()].call_state;
    let result = serve(cx, call);
    cx.tasks[me()].call_state = outer;
    result
}

fn serve(cx: &mut Cx, call: &Call) -> isize {
    let [address, operation, value, timeout, second, third] = call.args;
    let (word, operation, value) = (call.pointer::<u32>(0), operation as c_int, value as u32);
    if address % 4 != 0 {
        return failure(EINVAL);
    }
    let is_shared = operation & libc::FUTEX_PRIVATE_FLAG == 0 && mappings::is_shared(cx, address);
    if let Some(result) = pi_futex::handle(cx, call, is_shared) {
        return status(result);
    }
    if operation & libc::FUTEX_CMD_MASK == libc::FUTEX_CMP_REQUEUE_PI {
        // The waiters take the lock themselves, so those that would be moved to it are woken too.
        let limit = (timeout as u32).saturating_add(1).min(i32::MAX as u32);
        let requeue = (operation & libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CMP_REQUEUE) as usize;
        return serve(cx, &call.with(1, requeue).with(2, limit as usize).with(3, 0));
    }
    if is_shared {
        return io::shared_futex(cx, call);
    }
    let command = operation & libc::FUTEX_CMD_MASK;
    let with_mask = matches!(command, libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAKE_BITSET);
    let mask = if with_mask { third as u32 } else { ANY_WAITER };
    if mask == 0 {
        return failure(EINVAL);
    }
    cx.tasks[me()].call_state = u64::from(value) << 32 | u64::from(mask);
    let mut announce = |op: Op| {
        if !call.is_trapped() {
            step::point(cx, op);
        }
    };
    let woken = match command {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {
            announce(op(OpKind::FutexWait, word.key()).with(4));
            return time::futex_deadline(cx, call)
                .and_then(|deadline| wait(cx, word, value, mask, deadline))
                .map_or_else(failure, |()| 0);
        }
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => {
            announce(op(OpKind::FutexWake, word.key()));
            wake(cx, word, mask, value)
        }
        libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE if call.int(2) < 0 || call.int(3) < 0 => return failure(EINVAL),
        libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => {
            announce(op(OpKind::FutexWake, word.key()).with(second as u64));
            if command == libc::FUTEX_CMP_REQUEUE && word.read() != third as u32 {
                return failure(EAGAIN);
            }
            let woken = if value == 0 { 0 } else { wake(cx, word, mask, value) };
            let (from, to) = (cx.model.waiter_list(word.key()), cx.model.waiter_list(second as u64));
            let moved = cx.model.requeue(from, to, timeout as u32);
            // A wait on several futexes cannot be moved, and waking it early is allowed.
            woken + moved + io::wake_futex(cx, address, (timeout as u32 - moved) as usize) as u32
        }
        libc::FUTEX_WAKE_OP => {
            announce(op(OpKind::FutexWake, word.key()).with(second as u64));
            let Some((new, wakes_second)) = apply(call.pointer(4).read(), third as u32) else {
                return failure(libc::ENOSYS);
            };
            call.pointer(4).write(new);
            wake(cx, word, mask, value) + if wakes_second { wake(cx, call.pointer(4), mask, timeout as u32) } else { 0 }
        }
        _ => return failure(libc::ENOSYS),
    };
    if woken > 0 {
        cx.tasks[me()].call_state = woken.into();
        step::after_release(cx);
    }
    woken as isize
}

pub(super) fn wait(cx: &mut Cx, word: User<u32>, expected: u32, mask: u32, deadline: u64) -> Result<(), c_int> {
    loop {
        if word.read() != expected {
            race::acquire(cx, word.key());
            return Err(EAGAIN);
        }
        if deadline > cx.model.now() && crate::sched::faults::interrupts(cx, "futex", deadline == NEVER) {
            return Err(EINTR);
        }
        let waiters = cx.model.waiter_list(word.key());
        let private_queue = cx.model.add_waiter(waiters, mask);
        let woken = step::wait_interruptibly(
            cx,
            op(OpKind::FutexResume, word.key()),
            private_queue,
            deadline,
            Interruptions::HANDLERS,
        );
        cx.model.remove_waiter(waiters, private_queue);
        match woken {
            Woken::TimedOut => {
                cx.model.mark_no_progress();
                return Err(ETIMEDOUT);
            }
            Woken::Handled { restart: true } if deadline == NEVER => {}
            Woken::Handled { .. } => return Err(EINTR),
            Woken::Ready | Woken::Cancelled => {
                race::acquire(cx, word.key());
                return Ok(());
            }
        }
    }
}

/// As in the kernel, a limit of zero or less still wakes one.
fn wake(cx: &mut Cx, word: User<u32>, mask: u32, limit: u32) -> u32 {
    race::release(cx, word.key());
    let waiters = cx.model.waiter_list(word.key());
    let (waiting, limit) = (cx.model.waiter_count(waiters, mask), (limit as i32).max(1) as u32);
    for woken in 0..waiting.min(limit) {
        let rank = if limit < waiting { step::choose(cx, ChoiceKind::Waiter, waiting - woken) } else { 0 };
        cx.model.wake(waiters, mask, rank);
    }
    waiting.min(limit) + io::wake_futex(cx, word.address(), limit.saturating_sub(waiting) as usize) as u32
}

/// Applies the encoded operation of `FUTEX_WAKE_OP`. Gives the new value, and the result of the comparison.
fn apply(old: i32, encoded: u32) -> Option<(i32, bool)> {
    let twelve_bits = |shift: u32| ((encoded << (20 - shift)) as i32) >> 20;
    let (mut operand, compared) = (twelve_bits(12), twelve_bits(0));
    if encoded >> 31 == 1 {
        operand = 1 << (operand & 31);
    }
    let results = [operand, old.wrapping_add(operand), old | operand, old & !operand, old ^ operand];
    let comparisons =
        [old == compared, old != compared, old < compared, old <= compared, old > compared, old >= compared];
    Some((*results.get((encoded >> 28 & 7) as usize)?, *comparisons.get((encoded >> 24 & 15) as usize)?))
}

#[cfg(test)]
mod tests {
    use libc::*;

    use super::apply;

    #[test]
    fn wake_op_is_decoded_as_the_header_encodes_it() {
        let on = |old, operation, operand, comparison, compared| {
            apply(old, FUTEX_OP(operation, operand, comparison, compared) as u32)
        };
        assert_eq!(on(5, FUTEX_OP_SET, 0, FUTEX_OP_CMP_GT, 1), Some((0, true)));
        assert_eq!(on(-1, FUTEX_OP_ADD, -2, FUTEX_OP_CMP_EQ, -1), Some((-3, true)));
        assert_eq!(on(1, FUTEX_OP_OR | FUTEX_OP_OPARG_SHIFT, 4, FUTEX_OP_CMP_LT, 1), Some((17, false)));
        assert_eq!(on(7, FUTEX_OP_ANDN, 2, FUTEX_OP_CMP_GE, 7), Some((5, true)));
        assert_eq!(on(6, FUTEX_OP_XOR, 3, FUTEX_OP_CMP_NE, 6), Some((5, false)));
        assert_eq!([on(0, 5, 0, 0, 0), on(0, 0, 0, 6, 0)], [None; 2]);
    }
}
