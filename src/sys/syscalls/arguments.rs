//! The memory and the paths that one call names.

use core::ffi::{c_int, c_long};

use libc::{iovec, mmsghdr, msghdr, socklen_t};

use super::{Access, Arg, Follow, PathUse, Syscall};
use crate::sys::user::{self, User};

/// A piece of the program's memory that the kernel reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub address: usize,
    pub length: usize,
    pub access: Access,
    /// Whether it holds the bytes that the call transfers, and not a structure that describes the call.
    pub is_data: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathArg {
    /// Which argument points to the path.
    pub index: usize,
    /// What a relative path starts from: a descriptor, which is the argument before, or `AT_FDCWD`.
    pub directory: c_int,
    /// Whether a symbolic link at the end of the path is followed.
    pub follows: bool,
    pub usage: PathUse,
}

/// Reads a value that the program has passed to a call; None if the kernel would give `EFAULT`.
fn fetch<T: Copy>(address: usize) -> Option<T> {
    // SAFETY: the program has passed it to the call, and every `T` in this file is plain numbers.
    (unsafe { User::at(address) }).read_if_readable()
}

/// The entries of an array of `iovec`, up to the first that cannot be read.
pub fn vectors(address: usize, count: usize) -> impl Iterator<Item = iovec> {
    let count = if count > libc::UIO_MAXIOV as usize { 0 } else { count };
    (0..count).map_while(move |index| fetch(address.wrapping_add(index * size_of::<iovec>())))
}

struct Walk<F> {
    visit: F,
    /// How many bytes or elements the call has transferred that no buffer has accounted for yet.
    left: usize,
}

impl<F: FnMut(Buffer)> Walk<F> {
    fn structure(&mut self, address: usize, length: usize, access: Access) {
        if address != 0 && length != 0 {
            (self.visit)(Buffer { address, length, access, is_data: false });
        }
    }

    fn data(&mut self, address: usize, length: usize, access: Access) {
        let length = length.min(self.left);
        self.left -= length;
        if length != 0 {
            (self.visit)(Buffer { address, length, access, is_data: true });
        }
    }

    fn vectors(&mut self, address: usize, count: usize, access: Access) {
        if count <= libc::UIO_MAXIOV as usize {
            self.structure(address, count * size_of::<iovec>(), Access::Read);
        }
        vectors(address, count).for_each(|part| self.data(part.iov_base as usize, part.iov_len, access));
    }

    fn message(&mut self, address: usize, access: Access) {
        self.structure(address, size_of::<msghdr>(), if access == Access::Read { access } else { Access::Update });
        let Some(message) = fetch::<msghdr>(address) else { return };
        self.structure(message.msg_name as usize, address_length(message.msg_namelen as usize), access);
        self.structure(message.msg_control as usize, message.msg_controllen, access);
        self.vectors(message.msg_iov as usize, message.msg_iovlen, access);
    }

    fn messages(&mut self, address: usize, count: usize, access: Access, has_returned: bool) {
        for index in 0..count.min(libc::UIO_MAXIOV as usize).min(self.left) {
            let entry = address.wrapping_add(index * size_of::<mmsghdr>());
            let length = entry.wrapping_add(size_of::<msghdr>());
            self.left = fetch::<u32>(length).filter(|_| has_returned).map_or(usize::MAX, |moved| moved as usize);
            self.message(entry, access);
            self.structure(length, size_of::<u32>(), Access::Write);
        }
    }

    /// Room whose size is a `socklen_t` in memory.
    fn room(&mut self, address: usize, length_at: usize, limit: impl Fn(usize) -> usize) {
        if address != 0 {
            self.structure(length_at, size_of::<socklen_t>(), Access::Update);
            self.structure(address, limit(fetch::<socklen_t>(length_at).unwrap_or(0) as usize), Access::Write);
        }
    }
}

fn address_length(given: usize) -> usize {
    (given as socklen_t as usize).min(size_of::<libc::sockaddr_storage>())
}

impl Syscall {
    /// Visits the memory that a call names, apart from strings and [`Arg::Unknown`]. No bad pointer makes this fault.
    ///
    /// Without a `result`, that is all that the kernel may touch. With the result of a call that has succeeded,
    /// data and arrays are cut to what the call has transferred.
    #[inline]
    pub fn buffers(&self, args: &[usize; 6], result: Option<usize>, visit: impl FnMut(Buffer)) {
        let mut walk = Walk { visit, left: usize::MAX };
        for (index, (&kind, &address)) in self.args.iter().zip(args).enumerate() {
            let next = args.get(index + 1).copied().unwrap_or(0);
            // A call whose result is not a count gives zero, and has read all of its input.
            walk.left = match kind {
                Arg::Bytes(Access::Read) | Arg::TypedBytes(Access::Read) => result.filter(|&count| count != 0),
                _ => result,
            }
            .unwrap_or(usize::MAX);
            match kind {
                Arg::Int | Arg::Fd | Arg::Tid | Arg::Path(..) | Arg::PathAt(..) | Arg::Text | Arg::Unknown => {}
                Arg::Bytes(access) => walk.data(address, next, access),
                Arg::TypedBytes(access) => {
                    walk.structure(address, size_of::<c_long>(), access);
                    walk.data(address.wrapping_add(size_of::<c_long>()), next, access);
                }
                Arg::Struct(access, size) | Arg::Optional(access, size) => walk.structure(address, size.into(), access),
                Arg::Array(access, count, size) => {
                    let filled = if access == Access::Write { walk.left } else { usize::MAX };
                    let count = usize::try_from(args[usize::from(count)] as c_int).unwrap_or(0).min(filled);
                    walk.structure(address, count * usize::from(size), access);
                }
                Arg::FdSet => {
                    let bits = usize::try_from(args[0] as c_int).unwrap_or(0);
                    walk.structure(address, bits.div_ceil(64) * 8, Access::Update);
                }
                Arg::Vectors(access) => walk.vectors(address, next, access),
                Arg::Message(access) => walk.message(address, access),
                Arg::Messages(access) => walk.messages(address, next as u32 as usize, access, result.is_some()),
                Arg::Address => walk.structure(address, address_length(next), Access::Read),
                Arg::AddressOut => walk.room(address, next, address_length),
                Arg::OptionOut => walk.room(address, next, |length| length),
            }
        }
    }

    /// Whether the kernel would give `EFAULT` for a structure that we read or write when we carry the call out.
    /// Data, socket addresses and options are left to the kernel.
    #[inline]
    pub fn has_bad_structure(&self, args: &[usize; 6]) -> bool {
        let is_bad = |address, length, access| match access {
            Access::Read => !user::is_readable(address, length),
            Access::Write | Access::Update => !user::is_writable(address, length),
        };
        let has_bad_vectors = |address, count: usize| {
            count <= libc::UIO_MAXIOV as usize && is_bad(address, count * size_of::<iovec>(), Access::Read)
        };
        self.args.iter().zip(args).enumerate().any(|(index, (&kind, &address))| match kind {
            Arg::Struct(access, size) => is_bad(address, size.into(), access),
            Arg::Optional(access, size) => address != 0 && is_bad(address, size.into(), access),
            // The kernel may stop short of the count, as it does in a set of processors.
            Arg::Array(access, count, size) => {
                args[usize::from(count)] as c_int > 0 && is_bad(address, size.into(), access)
            }
            Arg::FdSet => address != 0 && args[0] as c_int > 0 && is_bad(address, 8, Access::Update),
            Arg::Vectors(_) => has_bad_vectors(address, args[index + 1]),
            Arg::Message(_) => {
                fetch::<msghdr>(address).is_none_or(|it| has_bad_vectors(it.msg_iov as usize, it.msg_iovlen))
            }
            _ => false,
        })
    }

    /// The paths of a call. A null or empty one stands for the directory descriptor itself, where the call allows it.
    pub fn paths(&self, number: c_long, args: &[usize; 6]) -> impl Iterator<Item = PathArg> {
        self.args.iter().enumerate().filter_map(move |(index, &kind)| {
            let (directory, follow, usage) = match kind {
                Arg::Path(follow, usage) => (libc::AT_FDCWD, follow, usage),
                Arg::PathAt(follow, usage) => (args[index - 1] as c_int, follow, usage),
                _ => return None,
            };
            let has = |at: u8, flag: c_int| args[usize::from(at)] as c_int & flag != 0;
            let follows = match follow {
                Follow::Always => true,
                Follow::Never => false,
                Follow::UnlessFlag(at) => !has(at, libc::AT_SYMLINK_NOFOLLOW),
                Follow::IfFlag(at) => has(at, libc::AT_SYMLINK_FOLLOW),
                Follow::ByOpenFlags => {
                    let (flags, exclusive) = (Syscall::open_flags(number, args), libc::O_CREAT | libc::O_EXCL);
                    flags & libc::O_NOFOLLOW == 0 && flags & exclusive != exclusive
                }
            };
            Some(PathArg { index, directory, follows, usage })
        })
    }

    /// The flags of a call whose effect is [`super::Effect::Opens`].
    pub fn open_flags(number: c_long, args: &[usize; 6]) -> c_int {
        match number {
            libc::SYS_open => args[1] as c_int,
            libc::SYS_creat => libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC,
            libc::SYS_openat2 => fetch::<u64>(args[2]).unwrap_or(0) as c_int,
            _ => args[2] as c_int,
        }
    }
}
