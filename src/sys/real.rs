//! glibc's own versions of the functions that we replace.

use core::ffi::{CStr, c_int};
use core::num::NonZeroUsize;

use once_cell::race::OnceNonZeroUsize;

use super::user::Callback;

/// A function that is looked up when it is first needed.
pub struct Real {
    pub name: &'static CStr,
    address: OnceNonZeroUsize,
}

impl Real {
    /// `name` ends with a zero byte.
    pub const fn new(name: &'static str) -> Real {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("a name is a C string") };
        Real { name, address: OnceNonZeroUsize::new() }
    }

    #[inline]
    pub fn find(&self) -> Option<usize> {
        // SAFETY: the name is terminated.
        let look_up =
            || NonZeroUsize::new(unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) } as usize).ok_or(());
        self.address.get_or_try_init(look_up).ok().map(NonZeroUsize::get)
    }

    #[inline]
    pub fn function(&self) -> Callback {
        let address = self.find().unwrap_or_else(|| panic!("glibc has no {:?}", self.name));
        // SAFETY: the loader has given it for the name of a function.
        unsafe { Callback::at(address) }
    }
}

/// glibc's function with this name. Call it with `sched::call_out`.
macro_rules! real {
    ($name:ident) => {{
        static REAL: $crate::sys::real::Real = $crate::sys::real::Real::new(concat!(stringify!($name), "\0"));
        REAL.function()
    }};
}

#[inline]
pub fn errno() -> c_int {
    // SAFETY: glibc gives the running thread's own variable.
    unsafe { *libc::__errno_location() }
}

#[inline]
pub fn set_errno(value: c_int) {
    // SAFETY: as in `errno`.
    unsafe { *libc::__errno_location() = value }
}
