//! The functions of `unthread.h`.

#[allow(dead_code)]
mod interface;

use core::ffi::c_int;

use crate::runtime::step;
use crate::sys::arch;

/// Answers `sysconf` for the header.
pub fn lookup(name: c_int) -> Option<usize> {
    match name.checked_sub(interface::UNTHREAD_ENTRY_BASE)? {
        0 => Some(test_entry as *const () as usize),
        1 => Some(yield_entry as *const () as usize),
        _ => None,
    }
}

extern "C" fn test() -> bool {
    arch::is_controlled()
}

extern "C" fn give_way() {
    if arch::is_controlled() {
        step::give_way();
    }
}

callback!(test_entry => test);
callback!(yield_entry => give_way);
