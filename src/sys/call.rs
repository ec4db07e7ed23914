//! One system call of the program, with its arguments.

use alloc::format;
use alloc::string::String;
use core::ffi::{c_int, c_long};

use super::syscall::failure;
use super::syscalls::{self, Arg, Syscall};
use super::user::User;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// One of our exports: a scheduling point where the call is one, with or without syscall user dispatch.
    Symbol,
    /// A `syscall` instruction, with the address of its signal context. At the level of calls it takes a step only to
    /// block or to wake.
    Trapped(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub number: c_long,
    pub args: [usize; 6],
    pub origin: Origin,
}

impl Call {
    pub fn new<const N: usize>(number: c_long, args: [usize; N]) -> Call {
        Call { number, args: crate::sys::syscall::padded(args), origin: Origin::Symbol }
    }

    /// The same call with another argument at `index`.
    #[inline]
    pub fn with(mut self, index: usize, argument: usize) -> Call {
        self.args[index] = argument;
        self
    }

    /// Its row in the table of system calls.
    #[inline]
    pub fn describe(&self) -> &'static Syscall {
        syscalls::describe(self.number, &self.args)
    }

    /// As in `unlink on "lock"`.
    pub fn in_words(&self) -> String {
        let (name, row) = (syscalls::name(self.number), self.describe());
        match row.path(&self.args) {
            Some(path) => format!("{name} on {:?}", String::from_utf8_lossy(path)),
            None if row.args[0] == Arg::Fd => format!("{name} on descriptor {}", self.int(0)),
            None => name,
        }
    }

    #[inline]
    pub fn is_trapped(&self) -> bool {
        self.origin != Origin::Symbol
    }

    /// The argument at `index`, as a pointer.
    #[inline]
    pub fn pointer<T>(&self, index: usize) -> User<T> {
        // SAFETY: the arguments are the program's, or an export's for it.
        unsafe { User::at(self.args[index]) }
    }

    #[inline]
    pub fn int(&self, index: usize) -> c_int {
        self.args[index] as c_int
    }
}

/// The kernel's way of returning a result without a value.
#[inline]
pub fn status(result: Result<(), c_int>) -> isize {
    result.map_or_else(failure, |()| 0)
}
