//! In-process fuzzers.

use core::ffi::c_int;

use super::control;
use crate::cx::Cx;
use crate::runtime::fuzzers;
use crate::sys::user::{Callback, User};

/// Has no shim, as it is called from outside our control and takes that itself.
#[unsafe(no_mangle)]
pub extern "C" fn unthread_run(body: Callback, argument: usize, entropy: User<u8>, size: usize) -> c_int {
    if control::is_under_control() {
        // SAFETY: the program has called us, on the kernel thread under control.
        fuzzers::refuse_run(&mut unsafe { Cx::enter() });
    }
    fuzzers::run(body, argument, if entropy.is_null() { &[] } else { entropy.bytes(size) })
}
