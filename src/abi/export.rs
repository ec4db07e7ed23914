//! Defining a C symbol, and the conventions by which its result is encoded.

use core::ffi::c_int;

use unthread_engine::model::{Acquired, SyncError};

use crate::runtime::explain::{self, Subject};
use crate::runtime::start;
use crate::runtime::syscall::{self, Call};
use crate::sys::arch;
use crate::sys::real::{Real, set_errno};
use crate::sys::syscall::check;

/// Exports functions, each under one or more names: `fn name | alias(argument: Type) -> Result { .. }`.
///
/// A body runs inside an [`arch::Entry`]. A thread that is not under control gets glibc's function
/// of that name; if there is none, it gets the body, without an entry.
macro_rules! export {
    ($($(#[$attribute:meta])* fn $name:ident $(| $alias:ident)* ($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {
        $(const _: () = {
            $(#[$attribute])*
            extern "C" fn $name($($argument: $type),*) $(-> $result)? $body
            export!(@shim $name, $name);
            $(export!(@shim $alias, $name);)*
        };)*
    };
    (@shim $symbol:ident, $body:ident) => {
        const _: () = {
            static REAL: $crate::sys::real::Real = $crate::sys::real::Real::new(concat!(stringify!($symbol), "\0"));
            #[unsafe(naked)]
            #[unsafe(export_name = stringify!($symbol))]
            extern "C" fn shim() {
                $crate::sys::arch::entry_shim!($body, REAL, $crate::abi::export::route)
            }
        };
    };
}

/// Defines `$name`, which is not exported and otherwise is as [`export`] makes it: it calls `$body` inside an entry.
macro_rules! callback {
    ($visibility:vis $name:ident => $body:path) => {
        #[unsafe(naked)]
        $visibility extern "C" fn $name() {
            $crate::sys::arch::entry_shim!($body, $crate::abi::export::NOT_IN_GLIBC, $crate::abi::export::route)
        }
    };
}

pub static NOT_IN_GLIBC: Real = Real::new("\0");

#[unsafe(naked)]
pub extern "C" fn route() {
    extern "C" fn decide(real: &Real, body: usize) -> usize {
        if start::ensure_started() {
            return 0;
        }
        let ours_alone = real.name.is_empty() || real.name.to_bytes().starts_with(b"unthread_");
        if ours_alone { body } else { real.find().unwrap_or(body) }
    }
    arch::route_shim!(decide)
}

/// The error number of a refusal; an illegal operation on `subject` stops the run.
#[cold]
pub fn errno_of(error: SyncError, subject: Subject) -> c_int {
    match error {
        SyncError::Busy => libc::EBUSY,
        SyncError::TimedOut => libc::ETIMEDOUT,
        SyncError::Interrupted => libc::EINTR,
        SyncError::Deadlock => libc::EDEADLK,
        SyncError::NotOwner => libc::EPERM,
        SyncError::TooMany => libc::EAGAIN,
        SyncError::Overflow => libc::EOVERFLOW,
        SyncError::Invalid => libc::EINVAL,
        SyncError::NoSuchThread => libc::ESRCH,
        SyncError::NotRecoverable => libc::ENOTRECOVERABLE,
        SyncError::Illegal(what) => explain::illegal(what, subject),
    }
}

/// A result as the pthread functions give it.
#[inline]
pub fn code(result: Result<(), SyncError>, subject: Subject) -> c_int {
    result.map_or_else(|error| errno_of(error, subject), |()| 0)
}

#[inline]
pub fn lock_code(result: Result<Acquired, SyncError>, subject: Subject) -> c_int {
    match result {
        Ok(Acquired::Consistent) => 0,
        Ok(Acquired::OwnerDied) => libc::EOWNERDEAD,
        Err(error) => errno_of(error, subject),
    }
}

/// An error number, or zero, as the functions that use `errno` give it.
#[inline]
pub fn through_errno(error: c_int) -> c_int {
    if error == 0 {
        return 0;
    }
    set_errno(error);
    -1
}

/// The kernel's result as the functions that use `errno` give it.
#[inline]
pub fn from_kernel(result: isize) -> isize {
    check(result).map_or_else(|error| through_errno(error) as isize, |_| result)
}

/// The whole of a function that is just a system call.
#[inline]
pub fn system_call<const N: usize>(number: libc::c_long, args: [usize; N]) -> isize {
    from_kernel(syscall::dispatch(&Call::new(number, args)))
}
