//! In-process fuzzers.

use core::ffi::c_int;

use crate::runtime::fuzzers;
use crate::sys::user::User;

/// Has no shim, as it is called from outside our control and takes that itself.
#[unsafe(no_mangle)]
pub extern "C" fn unthread_run(body: usize, argument: usize, entropy: User<u8>, size: usize) -> c_int {
    fuzzers::run(body, argument, if entropy.is_null() { &[] } else { entropy.bytes(size) })
}
