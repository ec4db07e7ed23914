//! What this process knows of its descriptors, and the calls that change a file through one.

use alloc::vec::Vec;
use core::ffi::c_int;

use unthread_engine::format::channel::fact;

use super::folder::Folder;
use super::host::{self, Result};
use super::inode::{self, CHANGED, CONTENTS_CHANGED, Inode, MAPPED, MODIFIED};
use super::listing::Listing;
use super::records::Subject;
use super::{Request, limit};
use crate::cx::Cx;
use crate::sched::channel;
use crate::sys::syscall;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Unknown,
    /// A regular file of the run.
    Private(Inode),
    /// A socket or a FIFO that leads to an outside process.
    Outside,
    /// A socket that `accept` has made.
    Accepted,
    Other,
}

#[derive(Default)]
struct Descriptor {
    kind: Kind,
    listing: Listing,
}

/// Only open descriptors have anything but the default.
pub struct Descriptors(Vec<Descriptor>);

impl Descriptors {
    pub const NEW: Descriptors = Descriptors(Vec::new());
}

/// `fd` must be open.
fn entry(cx: &mut Cx, fd: c_int) -> &mut Descriptor {
    let all = &mut cx.isolation.0;
    all.resize_with(all.len().max(fd as usize + 1), Descriptor::default);
    &mut all[fd as usize]
}

pub fn set_kind(cx: &mut Cx, fd: c_int, kind: Kind) {
    entry(cx, fd).kind = kind;
}

pub fn forget_kind(cx: &mut Cx, fd: c_int) {
    set_kind(cx, fd, Kind::Unknown);
}

pub fn listing(cx: &mut Cx, fd: c_int) -> Option<&mut Listing> {
    cx.isolation.0.get_mut(fd as usize).map(|descriptor| &mut descriptor.listing)
}

pub fn set_listing(cx: &mut Cx, fd: c_int, listing: Listing) {
    entry(cx, fd).listing = listing;
}

/// The descriptors from `first` to `last` are closed, or open on something else.
pub fn forget(cx: &mut Cx, first: u32, last: u32) {
    let within = cx.isolation.0.iter_mut().take(last as usize + 1).skip(first as usize);
    within.for_each(|descriptor| *descriptor = Descriptor::default());
}

pub fn kind(cx: &mut Cx, folder: &Folder, fd: c_int) -> Kind {
    if let Some(known) = cx.isolation.0.get(fd as usize).filter(|it| it.kind != Kind::Unknown) {
        return known.kind;
    }
    let Some(status) = host::status_of(fd).ok().filter(|_| fd >= 0) else { return Kind::Unknown };
    let is_private = host::file_type(&status) == libc::S_IFREG && Inode::of(&status).words(folder).is_some();
    let kind = if is_private { Kind::Private(Inode::of(&status)) } else { Kind::Other };
    set_kind(cx, fd, kind);
    kind
}

/// For a call that writes to the descriptor at `index`.
pub fn write(cx: &mut Cx, request: Request, index: usize) -> Result<usize> {
    let folder = request.folder;
    let inode = match kind(cx, folder, request.args[index] as c_int) {
        Kind::Private(inode) => inode,
        Kind::Outside => return request.try_unchanged(cx).inspect(|_| channel::note(fact::TALKED_OUTSIDE)),
        Kind::Unknown | Kind::Accepted | Kind::Other => return request.try_unchanged(cx),
    };
    let takes_room = request.args[1] as c_int & !libc::FALLOC_FL_KEEP_SIZE == 0 && request.args[3] as isize > 0;
    if request.number == libc::SYS_fallocate && takes_room {
        let taken = host::status_of(request.args[0] as c_int)?.st_blocks as u64 * 512;
        limit::reserve(cx, folder, (request.args[3] as u64).saturating_sub(taken));
    }
    inode.mark(folder, CONTENTS_CHANGED);
    let written = request.try_privately(cx)?;
    let counts_bytes = !matches!(request.number, libc::SYS_ftruncate | libc::SYS_fallocate | libc::SYS_ioctl);
    if written > 0 || !counts_bytes {
        inode.stamp(cx, folder, CONTENTS_CHANGED, &[MODIFIED, CHANGED]);
        // One byte in a new place takes a block.
        limit::may_grow(cx, folder, written as u64 + limit::BYTES_PER_FILE / 16);
        super::note_change();
    }
    Ok(written)
}

pub fn map(cx: &mut Cx, request: Request) -> Result<usize> {
    let [_, length, protection, flags, fd, _] = request.args;
    let is_shared_file = flags as c_int & (libc::MAP_SHARED | libc::MAP_ANONYMOUS) == libc::MAP_SHARED;
    let Some(Kind::Private(inode)) = is_shared_file.then(|| kind(cx, request.folder, fd as c_int)) else {
        let address = request.try_unchanged(cx)?;
        if is_shared_file && let Ok(real) = host::status_of(fd as c_int) {
            request.folder.note(Subject::MappedReal.key());
            request.folder.note(Subject::MappedReal.of_numbers(real.st_dev, real.st_ino));
        }
        return Ok(address);
    };
    // `mprotect` can allow writes later, if the descriptor does.
    if syscall::status_flags(fd as c_int).ok_or(libc::EBADF)? & libc::O_ACCMODE == libc::O_RDWR {
        inode.mark(request.folder, MAPPED);
    }
    let address = request.try_privately(cx)?;
    if protection as c_int & libc::PROT_WRITE != 0 {
        inode.stamp(cx, request.folder, MAPPED, &[MODIFIED, CHANGED]);
        limit::may_grow(cx, request.folder, length as u64);
        super::note_change();
    }
    Ok(address)
}

/// Nothing private has to survive a crash of the machine.
pub fn synchronise(cx: &mut Cx, request: Request) -> Result<usize> {
    match kind(cx, request.folder, request.args[0] as c_int) {
        Kind::Private(_) => Ok(0),
        _ => request.try_unchanged(cx),
    }
}

pub fn create_in_memory(cx: &mut Cx, request: Request) -> Result<usize> {
    let fd = request.try_unchanged(cx)?;
    Inode::of(&host::status_of(fd as c_int)?).begin(request.folder, inode::now(cx));
    Ok(fd)
}
