//! The real timer that lets the watchdog look at the running thread. No schedule depends on when it ticks.

use core::cell::Cell;
use core::ffi::{c_int, c_long};

use crate::sys::address_space::{self, READ_WRITE, WATCHDOG};
use crate::sys::process_cell::ProcessCell;
use crate::sys::signal::TICK;
use crate::sys::syscall::{check, timespec};

/// In nanoseconds.
pub const PERIOD: u64 = 4_000_000;

/// It is outside every snapshot, as the kernel's timer is. Zeros are a valid value.
pub struct Ticker {
    timer: Cell<c_int>,
    pub paused: Cell<bool>,
    pub period: Cell<u64>,
    /// For how long the run has taken no step.
    pub quiet: Cell<u64>,
    /// For how long the running thread has been in one system call that we do not trap.
    pub in_kernel: Cell<u64>,
    hold: Cell<Hold>,
}

/// Whether the ticks are held back for a system call of the program. The first is all zeros.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub enum Hold {
    None,
    /// The timer is being set, and a tick from before may still come.
    Beginning,
    /// A tick now means that the call with this number has overrun its limit.
    Call(c_long),
}

static TICKER: ProcessCell<Option<&Ticker>> = ProcessCell::new(None);

#[inline]
pub fn ticker() -> Option<&'static Ticker> {
    TICKER.get()
}

pub fn start() {
    let address = address_space::map(WATCHDOG, size_of::<Ticker>(), READ_WRITE).unwrap_or(0);
    // SAFETY: null, or a mapping of zeros that stays for good.
    TICKER.set(unsafe { (address as *const Ticker).as_ref() });
    after_fork();
}

/// A new process has no timer.
pub fn after_fork() {
    let Some(ticker) = ticker() else { return };
    // SAFETY: zeros are a valid `sigevent`, which asks for a signal. The kernel reads it, and writes the timer's id.
    let made = unsafe {
        let mut event: libc::sigevent = core::mem::zeroed();
        event.sigev_signo = TICK;
        raw_syscall!(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &raw const event, ticker.timer.as_ptr())
    };
    if check(made).is_err() {
        ticker.timer.set(-1);
    }
    resume();
}

pub fn pause() {
    if let Some(ticker) = ticker() {
        ticker.paused.set(true);
        ticker.arm();
    }
}

pub fn resume() {
    if let Some(ticker) = ticker() {
        ticker.paused.set(false);
        ticker.quiet.set(0);
        ticker.period.set(PERIOD);
        ticker.arm();
    }
}

#[inline]
pub fn hold() -> Hold {
    ticker().map_or(Hold::None, |ticker| ticker.hold.get())
}

/// Makes the program's system call `number` with no tick for `limit` nanoseconds, or with None for however long it takes.
/// A tick is a signal, and would cut a transfer short or start a timeout afresh.
pub fn held_back(number: c_long, limit: Option<u64>, call: impl FnOnce() -> isize) -> isize {
    let Some(ticker) = ticker().filter(|ticker| !ticker.paused.get()) else { return call() };
    ticker.hold.set(Hold::Beginning);
    let left = ticker.set_delay(limit.map_or(0, |limit| limit.max(1)));
    ticker.hold.set(Hold::Call(number));
    let result = call();
    ticker.hold.set(Hold::None);
    // Going on with what was left keeps a loop of such calls from putting the tick off for ever.
    ticker.set_delay(left.max(1));
    result
}

impl Ticker {
    /// Has the next tick come after one period, or never while paused.
    pub fn arm(&self) {
        self.set_delay(if self.paused.get() { 0 } else { self.period.get() });
    }

    /// Sets the time to the next tick, which is never for zero. Gives the time that was left.
    fn set_delay(&self, delay: u64) -> u64 {
        let (new, mut old) = ([timespec(0), timespec(delay)], [timespec(0); 2]);
        // SAFETY: the kernel reads an interval and a delay, and writes the old ones.
        unsafe { raw_syscall!(libc::SYS_timer_settime, self.timer.get(), 0, new.as_ptr(), old.as_mut_ptr()) };
        old[1].tv_sec as u64 * 1_000_000_000 + old[1].tv_nsec as u64
    }
}
