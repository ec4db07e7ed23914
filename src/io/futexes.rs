//! The futex waits that the model cannot hold: on memory that other processes see, and on several words at once.

use alloc::boxed::Box;
use core::ffi::c_int;

use libc::{EAGAIN, EINVAL};
use smallvec::{SmallVec, smallvec};
use unthread_engine::mix;
use unthread_engine::model::{NEVER, OpKind};

use super::kernel;
use super::table::WaitScope;
use super::waiting::{self, Awaited, Condition, Futex, WaitOptions, WakeSource};
use crate::cx::Cx;
use crate::processes::futexes::Registration;
use crate::processes::{self, relatives};
use crate::race;
use crate::sched::{cancel, mappings, me, op, step, time};
use crate::sys::call::Call;
use crate::sys::glibc;
use crate::sys::syscall::failure;
use crate::sys::user::{self, User};

/// A futex call on memory that other processes see. If a process outside the run may see it, a wait also ends when
/// the word has changed, which is how a wake from there is noticed.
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
            // A waiter that is woken in place of being moved only looks at its word again.
            let is_plain = matches!(call.int(1) & libc::FUTEX_CMD_MASK, libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET);
            let mut inside =
                wake(cx, word.address(), if is_plain { (value as i32).max(1) as usize } else { usize::MAX });
            if call.int(1) & libc::FUTEX_CMD_MASK == libc::FUTEX_WAKE_OP {
                inside += wake(cx, call.args[4], usize::MAX);
            }
            step::after_release(cx);
            if outside < 0 { outside } else { outside + inside as isize }
        }
        _ => failure(libc::ENOSYS),
    }
}

/// Wakes a waiter on a shared futex, in this process and outside it.
pub fn wake_shared(cx: &mut Cx, address: usize) {
    kernel::call(cx, libc::SYS_futex, [address, libc::FUTEX_WAKE as usize, 1, 0, 0, 0]);
    wake(cx, address, 1);
}

fn wake(cx: &mut Cx, address: usize, limit: usize) -> usize {
    let inside = waiting::wake_futex(cx, address, limit);
    inside + processes::futexes::wake(cx, key(cx, address), limit - inside)
}

fn key(cx: &Cx, address: usize) -> u64 {
    mappings::offset_in_file(cx, address).map_or(0, |(file, offset)| mix(file, offset))
}

/// Who can wake a futex.
pub(super) fn scope(cx: &Cx, futex: &Futex) -> WaitScope {
    if futex.is_shared { relatives::scope_of_memory(cx, futex.address) } else { WaitScope::Inside }
}

/// Has `lock` take the mutex at `address`, which processes share.
pub fn while_locking<R>(cx: &mut Cx, address: usize, lock: impl FnOnce(&mut Cx) -> R) -> R {
    cx.locking.push((me(), address));
    let result = lock(cx);
    cx.locking.retain(|&entry| entry != (me(), address));
    result
}

/// The process that holds a mutex.
pub(super) fn holder(cx: &Cx, futex: &Futex) -> Option<c_int> {
    let owner = futex.is_mutex.then(|| glibc::mutex_owner(word_of(futex)))?;
    processes::owner_of_thread(cx, owner).filter(|&pid| pid != 0)
}

fn word_of(futex: &Futex) -> User<u32> {
    // SAFETY: the program has passed it to the system call, which is still under way.
    unsafe { User::at(futex.address) }
}

/// The waits that began while there was no other process have yet to be listed for those.
pub(super) fn register_waits(cx: &mut Cx) {
    waiting::recheck_where(cx, |_, waiter| {
        matches!(waiter.awaited, Awaited::Condition(Condition { wake_source: WakeSource::Futexes(_), .. }))
    });
}

/// Whether a wait on a shared futex ends without a wake that we have seen.
fn has_unseen_wake(cx: &Cx, futex: &Futex) -> bool {
    const WAITERS: u32 = 1 << 31;
    const OWNER_DIED: u32 = 1 << 30;
    let value = word_of(futex).read();
    // The kernel hands on the robust mutexes of a process that is killed, but knows only those of its first thread.
    let is_robust = futex.is_mutex && value & WAITERS != 0;
    if is_robust && processes::owner_of_thread(cx, (value & !(WAITERS | OWNER_DIED)) as c_int) == Some(0) {
        word_of(futex).write(WAITERS | OWNER_DIED);
    }
    has_changed(futex) && (word_of(futex).read() & OWNER_DIED != 0 || scope(cx, futex) != WaitScope::Run)
}

pub fn wait_on_shared_word(cx: &mut Cx, call: &Call, word: User<u32>, expected: u32, deadline: u64) -> isize {
    let (address, is_mutex) = (word.address(), cx.locking.contains(&(me(), word.address())));
    let futex = Futex { address, expected, is_shared: true, key: key(cx, address), is_mutex };
    let purpose = if is_mutex { "for a mutex that processes share" } else { "for an object that processes share" };
    let options = WaitOptions { cancellable: cancel::is_in_cancellable_trap(cx, call), ..WaitOptions::until(deadline) };
    wait_on_any(cx, call, purpose, smallvec![futex], options)
}

fn has_changed(futex: &Futex) -> bool {
    word_of(futex).read() != futex.expected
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
    let mut registrations: SmallVec<[Option<Registration>; 1]> = futexes.iter().map(|_| None).collect();
    let attempt = move |cx: &mut Cx| {
        let is_woken = |(futex, registration): (&Futex, &mut Option<Registration>)| {
            *registration =
                registration.take().or_else(|| futex.is_shared.then(|| Registration::new(cx, futex.key))?);
            registration.as_ref().is_some_and(Registration::is_woken) || futex.is_shared && has_unseen_wake(cx, futex)
        };
        futexes.iter().zip(&mut registrations).position(is_woken).map(|at| at as isize)
    };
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
        let expected = u32::try_from(entry.expected).map_err(|_| EINVAL)?;
        Ok(Futex { address: entry.address, expected, is_shared, key: key(cx, entry.address), is_mutex: false })
    };
    let futexes: SmallVec<[Futex; 1]> = (0..count).map(decode).collect::<Result<_, c_int>>()?;
    let options = WaitOptions { deadline, cancellable: false, ..WaitOptions::ENDLESS };
    let result = wait_on_any(cx, call, "on several futexes", futexes.clone(), options);
    futexes.iter().for_each(|futex| race::acquire(cx, futex.address as u64));
    Ok(result)
}
