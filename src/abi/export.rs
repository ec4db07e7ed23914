//! Defining a C symbol, and the conventions by which its result is encoded.

use core::ffi::c_int;

use unthread_engine::model::{Acquired, SyncError};

use super::control;
use crate::cx::Cx;
use crate::monitor::deadlock::{self, Subject};
use crate::runtime::syscall;
use crate::sys::arch;
use crate::sys::call::Call;
use crate::sys::real::{Real, set_errno};
use crate::sys::syscall::check;

/// Exports functions, each under one or more names: `|cx| fn name | alias(argument: Type) -> Result { .. }`.
///
/// A body runs inside an [`arch::Entry`]. A thread that is not under control gets glibc's function
/// of that name; if there is none, it gets the body, without an entry.
macro_rules! export {
    (|$cx:ident| $($(#[$attribute:meta])* fn $name:ident $(| $alias:ident)* ($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {
        $(const _: () = {
            $(#[$attribute])*
            extern "C" fn $name($($argument: $type),*) $(-> $result)? {
                // SAFETY: the program has called us. For a thread that is not under control, the body leaves the state alone.
                #[allow(unused_variables)]
                let $cx = &mut unsafe { $crate::cx::Cx::enter() };
                $body
            }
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

/// Defines `$name`, which gives a function for glibc or a new thread to call. Its body runs inside an entry.
macro_rules! callback {
    ($name:ident => |$cx:ident $(, $argument:ident: $type:ty)*| $body:expr) => {
        fn $name() -> $crate::sys::user::Callback {
            extern "C" fn body($($argument: $type),*) {
                // SAFETY: the program, or glibc for it, has called us.
                let $cx = &mut unsafe { $crate::cx::Cx::enter() };
                $body
            }
            #[unsafe(naked)]
            extern "C" fn shim() {
                $crate::sys::arch::entry_shim!(body, $crate::abi::export::NOT_IN_GLIBC, $crate::abi::export::route)
            }
            // SAFETY: the shim passes its arguments on to the body.
            unsafe { $crate::sys::user::Callback::at(shim as *const () as usize) }
        }
    };
}

pub static NOT_IN_GLIBC: Real = Real::new("\0");

#[unsafe(naked)]
pub extern "C" fn route() {
    extern "C" fn decide(real: &Real, body: usize) -> usize {
        if control::is_under_control() {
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
        // SAFETY: the report never returns, so no caller uses the state again.
        SyncError::Illegal(what) => deadlock::illegal(&mut unsafe { Cx::enter() }, what, subject),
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
pub fn system_call<const N: usize>(cx: &mut Cx, number: libc::c_long, args: [usize; N]) -> isize {
    from_kernel(syscall::dispatch(cx, &Call::new(number, args)))
}
