//! The right to run, and what a process does while it waits for that.
//!
//! A waiting process answers the holder's *pings*, says when a signal has come for it, and watches the holder, which
//! may be killed or stopped at any time.

use core::ffi::c_int;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};

use unthread_engine::model::processes::{MOST_PROCESSES, Slot};

use super::status::{self, Status};
use crate::sched::hooks;
use crate::sys::syscall::{failure, real_time, wait_on_futex, wake_futex};

const MILLISECOND: u64 = 1_000_000;
/// How often a waiting process looks at a holder that has not passed the token on.
const WATCH_INTERVAL: u64 = 20 * MILLISECOND;
/// A new program that has not loaded the library after so many looks is taken to be uncontrolled.
const MOST_LOOKS_AT_EXEC: u32 = 200;
/// How often a process that has not answered a ping is looked at, and for how long.
const PING_INTERVAL: u64 = MILLISECOND / 10;
const LONGEST_PING: u64 = 2_000 * MILLISECOND;
/// The holder while every process is stopped.
const NOBODY: u32 = u32::MAX;

#[repr(C)]
pub struct Token {
    holder: AtomicU32,
    handovers: AtomicU32,
    /// Whether the holder is between two programs.
    is_executing: AtomicBool,
    /// Whether some process has set its `has_news`.
    any_news: AtomicBool,
    waiters: [Waiter; MOST_PROCESSES],
}

#[repr(C)]
struct Waiter {
    pid: AtomicI32,
    /// The futex that it sleeps on.
    wakes: AtomicU32,
    /// The futex that the holder sleeps on, while this is 1.
    is_pinged: AtomicU32,
    /// A signal has come for it, or it has been continued.
    has_news: AtomicBool,
    is_stopped: AtomicBool,
    /// Its [`status::fatal_death_signal`] at the latest ping.
    death_signal: AtomicI32,
}

/// How a process has come by the token.
pub enum Received {
    Given,
    /// From a holder that has ended or stopped, or that is alive but runs a program without the library.
    TakenFrom(Slot, Status),
    /// Every process was stopped, and this one has been continued.
    Unheld,
}

impl Token {
    pub fn register(&self, slot: Slot, pid: c_int) {
        self.waiters[slot.index()].pid.store(pid, SeqCst);
    }

    /// Forgets the process that had this slot before.
    pub fn clear(&self, slot: Slot) {
        let waiter = &self.waiters[slot.index()];
        waiter.is_pinged.store(0, SeqCst);
        waiter.has_news.store(false, SeqCst);
        waiter.is_stopped.store(false, SeqCst);
        waiter.death_signal.store(0, SeqCst);
    }

    #[inline]
    pub fn is_held_by(&self, slot: Slot) -> bool {
        self.holder.load(SeqCst) == u32::from(slot.0)
    }

    /// For the child of a `vfork`, whose parent holds the token but is blocked in the kernel.
    pub fn inherit(&self, slot: Slot) {
        self.handovers.fetch_add(1, SeqCst);
        self.holder.store(slot.0.into(), SeqCst);
    }

    pub fn give(&self, next: Option<Slot>) {
        self.handovers.fetch_add(1, SeqCst);
        self.holder.store(next.map_or(NOBODY, |slot| slot.0.into()), SeqCst);
        next.into_iter().for_each(|slot| self.rouse(slot));
    }

    fn rouse(&self, slot: Slot) {
        let wakes = &self.waiters[slot.index()].wakes;
        wakes.fetch_add(1, SeqCst);
        wake_futex(wakes);
    }

    pub fn begin_exec(&self) {
        self.is_executing.store(true, SeqCst);
    }

    /// False if the others have given up waiting for that.
    pub fn end_exec(&self, slot: Slot) -> bool {
        self.is_held_by(slot) && self.is_executing.swap(false, SeqCst)
    }

    pub fn wait(&self, me: Slot) -> Received {
        let waiter = &self.waiters[me.index()];
        let mut watch = Watch::default();
        loop {
            let wakes = waiter.wakes.load(SeqCst);
            if self.is_held_by(me) {
                return Received::Given;
            }
            let is_pinged = waiter.is_pinged.load(SeqCst) != 0;
            if is_pinged {
                // This is a system call, which also makes any signal act that was sent before the ping.
                waiter.death_signal.store(status::fatal_death_signal(), SeqCst);
            }
            let has_news = waiter.is_stopped.swap(false, SeqCst) || hooks::is_set(hooks::SIGNAL);
            if has_news && !waiter.has_news.swap(true, SeqCst) {
                self.any_news.store(true, SeqCst);
            }
            if is_pinged {
                waiter.is_pinged.store(0, SeqCst);
                wake_futex(&waiter.is_pinged);
            }
            let slept = wait_on_futex(&waiter.wakes, wakes, WATCH_INTERVAL);
            if (slept == failure(libc::ETIMEDOUT) || slept == failure(libc::EINTR))
                && let Some(received) = self.watch_holder(me, &mut watch)
            {
                return received;
            }
        }
    }

    fn watch_holder(&self, me: Slot, watch: &mut Watch) -> Option<Received> {
        let (handovers, holder, now) = (self.handovers.load(SeqCst), self.holder.load(SeqCst), real_time());
        if watch.looked_at == 0 || watch.handovers != handovers {
            *watch = Watch { handovers, looked_at: now, ..Watch::default() };
        }
        if now - watch.looked_at < WATCH_INTERVAL || holder == u32::from(me.0) {
            return None;
        }
        watch.looked_at = now;
        let received = match self.waiters.get(holder as usize) {
            None => self.any_news.load(SeqCst).then_some(Received::Unheld)?,
            Some(waiter) => {
                let status = status::of(waiter.pid.load(SeqCst));
                let is_executing = self.is_executing.load(SeqCst);
                watch.looks_at_exec = if is_executing { watch.looks_at_exec + 1 } else { 0 };
                // A terminal stops and continues all processes, but not at the same moment.
                let was_stopped = core::mem::replace(&mut watch.was_stopped, status == Status::Stopped);
                let is_lost = match status {
                    Status::Ended => true,
                    Status::Stopped => was_stopped && !is_executing,
                    Status::Alive => watch.looks_at_exec > MOST_LOOKS_AT_EXEC && self.is_executing.swap(false, SeqCst),
                };
                is_lost.then_some(Received::TakenFrom(Slot(holder as u16), status))?
            }
        };
        // A holder that has passed the token on before it ended is no longer the holder.
        self.holder.compare_exchange(holder, me.0.into(), SeqCst, SeqCst).ok()?;
        self.handovers.fetch_add(1, SeqCst);
        self.is_executing.store(false, SeqCst);
        Some(received)
    }

    /// Asks a process to answer once it has dealt with the signals that it has been sent.
    pub fn ping(&self, slot: Slot) {
        self.waiters[slot.index()].is_pinged.store(1, SeqCst);
        self.rouse(slot);
    }

    /// Waits until a process that has been pinged has answered, stopped or ended.
    pub fn await_answer(&self, slot: Slot) -> Status {
        let (waiter, start) = (&self.waiters[slot.index()], real_time());
        loop {
            wait_on_futex(&waiter.is_pinged, 1, PING_INTERVAL);
            if waiter.is_pinged.load(SeqCst) == 0 {
                return Status::Alive;
            }
            let status = status::of(waiter.pid.load(SeqCst));
            if status != Status::Alive || real_time() - start > LONGEST_PING {
                return status;
            }
        }
    }

    pub fn death_signal(&self, slot: Slot) -> c_int {
        self.waiters[slot.index()].death_signal.load(SeqCst)
    }

    pub fn mark_stopped(&self, slot: Slot) {
        let waiter = &self.waiters[slot.index()];
        waiter.is_stopped.store(true, SeqCst);
        waiter.has_news.store(false, SeqCst);
    }

    /// Keeps a signal that the table knows of from counting as news, which comes at no particular step.
    pub fn expect_signal(&self, slot: Slot) {
        self.waiters[slot.index()].has_news.store(true, SeqCst);
    }

    #[inline]
    pub fn any_news(&self) -> bool {
        self.any_news.load(SeqCst)
    }

    pub fn take_any_news(&self) -> bool {
        self.any_news() && self.any_news.swap(false, SeqCst)
    }

    pub fn has_news(&self, slot: Slot) -> bool {
        let waiter = &self.waiters[slot.index()];
        waiter.has_news.load(SeqCst) && !waiter.is_stopped.load(SeqCst)
    }

    pub fn forget_news(&self, me: Slot) {
        self.waiters[me.index()].has_news.store(false, SeqCst);
    }
}

/// What a waiting process has seen of the holder.
#[derive(Default)]
struct Watch {
    handovers: u32,
    looked_at: u64,
    looks_at_exec: u32,
    was_stopped: bool,
}
