//! Futexes with priority inheritance, whose word holds its owner's thread id. Priorities have no effect here.
//!
//! Within a process an unlock hands the word to a waiter, as the kernel does. On shared memory it frees the word.

use core::ffi::c_int;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use libc::{EAGAIN, EINTR, FUTEX_OWNER_DIED, FUTEX_TID_MASK, FUTEX_WAITERS};
use unthread_engine::model::{ANY_WAITER, ChoiceKind, OpKind, ThreadId};

use super::futex;
use crate::cx::Cx;
use crate::sched::{me, op, step, task, time, virtual_inputs};
use crate::sys::call::Call;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscall::check;
use crate::sys::user::{self, User};
use crate::{io, race};

/// Whether any thread has had to wait for such a futex.
static CONTENDED: ProcessCell<bool> = ProcessCell::new(false);

#[derive(Clone, Copy)]
struct Lock {
    word: User<u32>,
    is_shared: bool,
}

/// None for the other commands.
#[inline]
pub fn handle(cx: &mut Cx, call: &Call, is_shared: bool) -> Option<Result<(), c_int>> {
    use libc::{FUTEX_LOCK_PI, FUTEX_LOCK_PI2, FUTEX_TRYLOCK_PI, FUTEX_UNLOCK_PI, FUTEX_WAIT_REQUEUE_PI};
    let command = call.int(1) & libc::FUTEX_CMD_MASK;
    matches!(command, FUTEX_LOCK_PI | FUTEX_LOCK_PI2 | FUTEX_TRYLOCK_PI | FUTEX_UNLOCK_PI | FUTEX_WAIT_REQUEUE_PI)
        .then(|| carry_out(cx, call, command, Lock { word: call.pointer(0), is_shared }))
}

#[cold]
fn carry_out(cx: &mut Cx, call: &Call, command: c_int, lock: Lock) -> Result<(), c_int> {
    step::point(cx, op(OpKind::Shared, lock.word.key()));
    match command {
        libc::FUTEX_UNLOCK_PI => lock.release(cx),
        libc::FUTEX_TRYLOCK_PI => lock.acquire(cx, call, None),
        libc::FUTEX_WAIT_REQUEUE_PI => {
            let deadline = time::futex_deadline(cx, call)?;
            lock.wait(cx, call, call.args[2] as u32, deadline)?;
            step::point(cx, op(OpKind::Shared, call.args[4] as u64));
            Lock { word: call.pointer(4), ..lock }.acquire(cx, call, Some(deadline))
        }
        _ => {
            // The older command has no choice of clock.
            let clock = if command == libc::FUTEX_LOCK_PI { libc::FUTEX_CLOCK_REALTIME as usize } else { 0 };
            let deadline = time::futex_deadline(cx, &call.with(1, call.args[1] | clock))?;
            lock.acquire(cx, call, Some(deadline))
        }
    }
}

impl Lock {
    fn atomic(&self) -> &AtomicU32 {
        // SAFETY: the program has passed the word to the system call, and other processes change it only atomically.
        unsafe { AtomicU32::from_ptr(self.word.as_ptr()) }
    }

    fn wait(self, cx: &mut Cx, call: &Call, expected: u32, deadline: u64) -> Result<(), c_int> {
        if self.is_shared {
            check(io::wait_on_shared_word(cx, call, self.word, expected, deadline)).map(drop)
        } else {
            futex::wait(cx, self.word, expected, ANY_WAITER, deadline)
        }
    }

    /// Without a deadline it only tries.
    fn acquire(self, cx: &mut Cx, call: &Call, deadline: Option<u64>) -> Result<(), c_int> {
        let tid = virtual_inputs::tid(cx, me()) as u32;
        if self.atomic().load(SeqCst) & FUTEX_TID_MASK == tid {
            return Err(libc::EDEADLK);
        }
        let mut has_waited = false;
        loop {
            // Other processes may still wait, and must bring our unlock here.
            let others = if has_waited && self.is_shared { FUTEX_WAITERS } else { 0 };
            let take_or_mark =
                |old: u32| Some(old | if old & FUTEX_TID_MASK == 0 { tid | others } else { FUTEX_WAITERS });
            let old = self.atomic().fetch_update(SeqCst, SeqCst, take_or_mark).unwrap_or_else(|old| old);
            let owner = old & FUTEX_TID_MASK;
            if owner == 0 || owner == tid {
                race::acquire(cx, self.word.key());
                return Ok(());
            }
            if !self.is_shared && virtual_inputs::thread_with_tid(cx, owner as c_int).is_none() {
                return Err(libc::ESRCH);
            }
            let Some(deadline) = deadline else {
                cx.model.mark_no_progress();
                return Err(EAGAIN);
            };
            CONTENDED.set(true);
            has_waited = true;
            match self.wait(cx, call, old | FUTEX_WAITERS, deadline) {
                Ok(()) | Err(EAGAIN | EINTR) => {}
                Err(_) if self.atomic().load(SeqCst) & FUTEX_TID_MASK == tid => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn release(self, cx: &mut Cx) -> Result<(), c_int> {
        if self.atomic().load(SeqCst) & FUTEX_TID_MASK != virtual_inputs::tid(cx, me()) as u32 {
            return Err(libc::EPERM);
        }
        self.hand_on(cx, 0);
        step::after_release(cx);
        Ok(())
    }

    fn hand_on(self, cx: &mut Cx, flags: u32) {
        race::release(cx, self.word.key());
        if self.is_shared {
            self.atomic().store(flags, SeqCst);
            return io::wake_shared(cx, self.word.address());
        }
        let waiters = cx.model.waiter_list(self.word.key());
        let rank = step::choose(cx, ChoiceKind::Waiter, cx.model.waiter_count(waiters, ANY_WAITER));
        let next = cx.model.wake(waiters, ANY_WAITER, rank);
        self.word.write(next.map_or(0, |next| virtual_inputs::tid(cx, next) as u32 | FUTEX_WAITERS) | flags);
    }
}

/// Hands on the futexes that an ending thread owns and others wait for.
#[inline(always)]
pub fn abandon(cx: &mut Cx, thread: ThreadId) {
    #[cold]
    fn hand_all_on(cx: &mut Cx, thread: ThreadId) {
        let owned = virtual_inputs::tid(cx, thread) as u32 | FUTEX_WAITERS;
        for waiter in task::living(cx) {
            let op = cx.model.threads[waiter].op;
            // SAFETY: for this kind of operation the object is an address.
            let word = unsafe { User::<u32>::at(op.object as usize) };
            if op.kind == OpKind::FutexResume
                && user::is_readable(word.address(), 4)
                && word.read() & !FUTEX_OWNER_DIED == owned
            {
                Lock { word, is_shared: false }.hand_on(cx, FUTEX_OWNER_DIED);
            }
        }
    }
    if CONTENDED.get() {
        hand_all_on(cx, thread);
    }
}
