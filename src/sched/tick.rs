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
    /// For how long the running thread has been in one system call.
    pub in_kernel: Cell<u64>,
}

static TICKER: ProcessCell<Option<&Ticker>> = ProcessCell::new(None);
/// The system call that the library is making for the program.
#[unsafe(link_section = ".data.unthread_hot")]
pub static RELAYED_CALL: ProcessCell<Option<c_long>> = ProcessCell::new(None);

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

/// Makes the program's system call `number` with `call`.
#[inline]
pub fn while_in_kernel(number: c_long, call: impl FnOnce() -> isize) -> isize {
    RELAYED_CALL.set(Some(number));
    let result = call();
    RELAYED_CALL.set(None);
    if ticker().is_some_and(|ticker| ticker.in_kernel.take() > 0) {
        resume();
    }
    result
}

impl Ticker {
    /// Has the next tick come after one period, or never while paused.
    pub fn arm(&self) {
        let setting = [timespec(0), timespec(if self.paused.get() { 0 } else { self.period.get() })];
        // SAFETY: the kernel reads an interval and a delay.
        unsafe { raw_syscall!(libc::SYS_timer_settime, self.timer.get(), 0, setting.as_ptr(), 0) };
    }
}
