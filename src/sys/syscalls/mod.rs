//! The table of system calls. Whatever has to classify a call asks [`describe`].
//!
//! `table` has one row for each call, and `commands` has further rows for the calls whose meaning depends on an
//! argument, such as `fcntl`. `arguments` finds the buffers and paths of one call from its row.

mod arguments;
mod commands;
mod table;
#[cfg(test)]
mod tests;

use alloc::format;
use alloc::string::String;
use core::ffi::c_long;

pub use self::arguments::{PathArg, vectors};

/// One row of the table. It holds no pointer, so the loader has nothing to relocate.
#[derive(Clone, Copy, Debug)]
pub struct Syscall {
    name: [u8; LONGEST_NAME],
    pub args: [Arg; 6],
    pub family: Family,
    pub effect: Effect,
    flags: u8,
}

const LONGEST_NAME: usize = 24;

/// Which layer carries a call out. A layer may still pass it on to the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Thread,
    Clock,
    Signal,
    Io,
    Process,
    /// Changes the address space. The kernel does that.
    Memory,
    /// Any other call, which goes to the kernel as it is.
    Kernel,
}

/// What a call that succeeds leaves in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Nothing,
    /// Nothing, but the answer is another one in a forked process, or at a later time.
    VaryingAnswer,
    /// A change to the open file description in the first argument, or to the file behind it.
    OnDescriptor,
    /// The result is a descriptor for a new object that has no name.
    NewDescriptor,
    /// Two such descriptors, in the array at this argument.
    NewPair(u8),
    /// The result is a descriptor for the call's path, which the flags may also create or truncate.
    Opens,
    /// The result is a second descriptor for the first argument.
    Duplicates,
    Closes,
    /// A change to the mappings, or to the end of the heap.
    Mapping,
    /// A setting of the process that no other process sees, that a child inherits, and that does not hinder the library.
    Setting,
    /// Anything else, and whatever the table does not know.
    Lasting,
}

/// What the kernel does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Update,
}

/// What one argument is. A `u8` is the index of another argument, and a `u16` is a size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arg {
    /// A number, an address that the kernel does not follow, or no argument at all.
    Int,
    Fd,
    /// A thread's id, or zero for the caller.
    Tid,
    /// A path that is relative to the working directory.
    Path(Follow, PathUse),
    /// A path that is relative to the descriptor in the argument before.
    PathAt(Follow, PathUse),
    /// A C string that the kernel does not look up as a path.
    Text,
    /// Bytes, with their count in the next argument.
    Bytes(Access),
    /// A System V message: a `long`, and as many bytes as the next argument says.
    TypedBytes(Access),
    Struct(Access, u16),
    /// A structure, or null.
    Optional(Access, u16),
    /// Its count is in another argument.
    Array(Access, u8, u16),
    /// An `fd_set` or null, with its count of bits in the first argument.
    FdSet,
    /// An array of `iovec`, with its count in the next argument.
    Vectors(Access),
    /// A `msghdr`.
    Message(Access),
    /// An array of `mmsghdr`, with its count in the next argument.
    Messages(Access),
    /// A socket address or null, with its length in the next argument.
    Address,
    /// Room for a socket address, or null. The next argument points to its length.
    AddressOut,
    /// Room for a socket option. The next argument points to its length.
    OptionOut,
    /// It may be a pointer to anything.
    Unknown,
}

/// Whether a symbolic link at the end of a path is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Follow {
    Always,
    Never,
    /// Unless this argument has `AT_SYMLINK_NOFOLLOW`.
    UnlessFlag(u8),
    /// Only if this argument has `AT_SYMLINK_FOLLOW`.
    IfFlag(u8),
    /// As the flags of `open` say.
    ByOpenFlags,
}

/// What a call does to the file at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathUse {
    /// Reads the file or its attributes.
    Inspect,
    /// Changes the file or its attributes.
    Change,
    /// Makes a name that must not exist.
    Create,
    Remove,
    /// Makes a name, in place of any that exists.
    Replace,
    /// As the flags of `open` say.
    Open,
}

/// It may wait for another thread or process.
const BLOCKS: u8 = 1;
/// glibc's function for it is a cancellation point.
const CANCELS: u8 = 2;
/// Other threads can tell that it was made.
const VISIBLE: u8 = 4;

/// The row of a call with these arguments, in constant time.
#[inline]
pub fn describe(number: c_long, args: &[usize; 6]) -> &'static Syscall {
    commands::refine(number, args).unwrap_or_else(|| table::row(number))
}

/// Such as `openat`.
pub fn name(number: c_long) -> String {
    table::row(number).name().map_or_else(|| format!("system call {number}"), String::from)
}

impl Syscall {
    const fn new(name: &str, given: &[Arg], family: Family, effect: Effect, flags: u8) -> Syscall {
        let mut row = Syscall { name: [0; LONGEST_NAME], args: [Arg::Int; 6], family, effect, flags };
        row.name.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
        row.args.split_at_mut(given.len()).0.copy_from_slice(given);
        row
    }

    /// None for a call that the table does not know.
    pub fn name(&self) -> Option<&str> {
        core::str::from_utf8(&self.name).ok().map(|name| name.trim_end_matches('\0')).filter(|name| !name.is_empty())
    }

    /// Whether the call may wait for another thread or process.
    #[inline]
    pub fn can_block(&self) -> bool {
        self.flags & BLOCKS != 0
    }

    #[inline]
    pub fn is_cancellation_point(&self) -> bool {
        self.flags & CANCELS != 0
    }

    /// Whether a call on descriptors is a scheduling point, because other threads can tell that it was made.
    #[inline]
    pub fn is_scheduling_point(&self) -> bool {
        self.flags & (VISIBLE | CANCELS) != 0
    }

    /// The first path of a call with these arguments, unless that is empty or cannot be read.
    pub fn path<'call>(&self, args: &[usize; 6]) -> Option<&'call [u8]> {
        let index = self.args.iter().position(|arg| matches!(arg, Arg::Path(..) | Arg::PathAt(..)))?;
        crate::sys::user::text_if_readable(args[index]).filter(|path| !path.is_empty())
    }

    /// The indices of the arguments that are of this kind.
    #[inline]
    pub fn positions(&self, kind: Arg) -> impl Iterator<Item = usize> {
        (0..self.args.len()).filter(move |&index| self.args[index] == kind)
    }
}
