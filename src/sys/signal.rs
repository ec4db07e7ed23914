//! The kernel's signal structures, and the real actions and mask of the process.

use core::ffi::c_int;

use super::syscall;

pub const LAST: c_int = 64;

pub const fn bit(number: c_int) -> u64 {
    1 << (number - 1)
}

/// The kernel's `siginfo_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Info {
    pub number: c_int,
    pub errno: c_int,
    pub code: c_int,
    pub padding: c_int,
    /// A process id and a user id, a timer and its overruns, or the low and high half of an address.
    pub origin: [c_int; 2],
    pub value: usize,
    pub rest: [u64; 12],
}

const _: () = assert!(size_of::<Info>() == size_of::<libc::siginfo_t>());

impl Info {
    pub const fn new(number: c_int, code: c_int) -> Info {
        Info { number, errno: 0, code, padding: 0, origin: [0; 2], value: 0, rest: [0; 12] }
    }

    pub const fn with_value(self, value: usize) -> Info {
        Info { value, ..self }
    }

    pub fn address(&self) -> usize {
        self.origin[0] as u32 as usize | (self.origin[1] as u32 as usize) << 32
    }
}

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Action {
    pub handler: usize,
    pub flags: u64,
    pub restorer: usize,
    pub mask: u64,
}

/// The watchdog's signal: glibc keeps it for cancellation, so no program uses it.
pub const TICK: c_int = 32;

pub fn exchange(number: c_int, new: Option<Action>) -> Action {
    let mut old = Action::default();
    let new = new.as_ref().map_or(core::ptr::null(), core::ptr::from_ref);
    // SAFETY: both are the kernel's layout, and a handler among them is ours.
    unsafe { raw_syscall!(libc::SYS_rt_sigaction, number, new, &raw mut old, 8) };
    old
}

pub fn exchange_mask(mask: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: both are sets of 8 bytes.
    unsafe { raw_syscall!(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const mask, &raw mut old, 8) };
    old
}

/// Ends the process as this signal does by default.
pub fn die_of(number: c_int) -> ! {
    exchange(number, Some(Action::default()));
    exchange_mask(0);
    syscall::kill(syscall::process_id(), number);
    syscall::exit(128 + number as u8)
}
