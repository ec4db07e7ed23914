//! The calls that change a file but not its names: its mode, owner, times, length and extended attributes.

use core::ffi::{c_int, c_long};
use core::sync::atomic::Ordering::Relaxed;

use libc::{timespec, timeval, utimbuf};

use super::claim::{self, Contents};
use super::host::{self, CPath, Result};
use super::inode::{self, ACCESSED, ATTRIBUTES_SET, BEYOND_UNDO, CHANGED, CONTENTS_CHANGED, Inode, MODIFIED};
use super::resolve::{self, Ending, Location, Side};
use super::{Request, mirrors, names, status};
use crate::cx::Cx;
use crate::sys::syscalls::PathArg;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    ModeOrOwner,
    Times,
    Length,
    Other,
}

impl Change {
    #[allow(non_upper_case_globals)]
    fn of(number: c_long) -> Change {
        use libc::*;
        match number {
            SYS_chmod | SYS_fchmod | SYS_fchmodat | SYS_fchmodat2 | SYS_chown | SYS_lchown | SYS_fchown
            | SYS_fchownat => Change::ModeOrOwner,
            SYS_utime | SYS_utimes | SYS_futimesat | SYS_utimensat => Change::Times,
            SYS_truncate => Change::Length,
            _ => Change::Other,
        }
    }

    fn flags(self) -> i64 {
        match self {
            Change::ModeOrOwner => ATTRIBUTES_SET,
            Change::Times => 0,
            Change::Length => CONTENTS_CHANGED,
            Change::Other => BEYOND_UNDO,
        }
    }
}

pub fn by_path(cx: &mut Cx, request: Request, path: PathArg) -> Result<usize> {
    let folder = request.folder;
    let takes_empty = matches!(request.number, libc::SYS_fchownat | libc::SYS_fchmodat2 | libc::SYS_utimensat)
        && request.args[if request.number == libc::SYS_fchownat { 4 } else { 3 }] as c_int & libc::AT_EMPTY_PATH != 0;
    let at = match request.args[path.index] {
        0 if path.directory != libc::AT_FDCWD => return by_descriptor(cx, request, path.directory),
        _ if takes_empty && request.text(path)?.is_empty() => match resolve::descriptor(folder, path.directory) {
            Ok(at) => at,
            Err(_) => return by_descriptor(cx, request, path.directory),
        },
        _ => request.resolve(path, names::last_link(path))?,
    };
    at_location(cx, request, path, at)
}

fn at_location(cx: &mut Cx, request: Request, path: PathArg, mut at: Location) -> Result<usize> {
    let (folder, change) = (request.folder, Change::of(request.number));
    let flags = if at.side == Side::Nameless { 0 } else { libc::AT_SYMLINK_NOFOLLOW };
    let status = host::status_at(libc::AT_FDCWD, &at.host(folder), flags)?;
    let is_device = matches!(host::file_type(&status), libc::S_IFCHR | libc::S_IFBLK);
    if Inode::of(&status).words(folder).is_none() && (at.is_kernel_file() || is_device) {
        return request.at(cx, path, &at);
    }
    let mut argument = None::<CPath>;
    let inode = if at.side == Side::Real {
        match (change, host::file_type(&status)) {
            (_, kind) if kind != libc::S_IFDIR && at.ending != Ending::Name => return Err(libc::ENOTDIR),
            (Change::Length, libc::S_IFDIR) => return Err(libc::EISDIR),
            (Change::Length, libc::S_IFREG) => host::access(&at.path, libc::W_OK)?,
            (Change::Length, _) => return Err(libc::EINVAL),
            (Change::ModeOrOwner, _) => claim::check_ownership(&status)?,
            _ => claim::check_ownership(&status).or_else(|_| host::access(&at.host(folder), libc::W_OK))?,
        }
        if host::is_directory(&status) {
            argument = Some(CPath::new(&folder.private(&at.path)));
            mirrors::take_attributes(folder, &at.path)?
        } else {
            claim::existing(cx, request, &mut at, Contents::Needed)?;
            Inode::of(&host::status(&at.host(folder))?)
        }
    } else {
        Inode::of(&status)
    };
    apply(cx, request.with_path(path, &argument.unwrap_or_else(|| at.argument(folder))), inode)
}

pub fn by_descriptor(cx: &mut Cx, request: Request, fd: c_int) -> Result<usize> {
    match claim::descriptor(cx, request, fd)? {
        Some(inode) => apply(cx, request, inode),
        None => request.try_unchanged(cx),
    }
}

fn apply(cx: &mut Cx, request: Request, inode: Inode) -> Result<usize> {
    let (folder, change) = (request.folder, Change::of(request.number));
    inode.mark(folder, change.flags());
    let result = request.try_privately(cx)?;
    inode.stamp(cx, folder, change.flags(), if change == Change::Length { &[MODIFIED, CHANGED] } else { &[CHANGED] });
    if change == Change::Times {
        let words = &inode.mark(folder, 0).words;
        for (word, time) in [ACCESSED, MODIFIED].into_iter().zip(wanted_times(request, inode::now(cx))) {
            time.inspect(|&time| words[word].store(time, Relaxed));
        }
    }
    super::note_change();
    Ok(result)
}

/// The times of access and of modification that a call has set. The kernel has read and checked them.
fn wanted_times(request: Request, now: i64) -> [Option<i64>; 2] {
    let index = if matches!(request.number, libc::SYS_utime | libc::SYS_utimes) { 1 } else { 2 };
    match request.number {
        _ if request.args[index] == 0 => [Some(now); 2],
        libc::SYS_utime => {
            let utimbuf { actime, modtime } = request.pointer(index).read();
            [actime, modtime].map(|seconds| Some(status::nanoseconds(seconds, 0)))
        }
        libc::SYS_utimensat => request.pointer::<[timespec; 2]>(index).read().map(|time| match time.tv_nsec {
            libc::UTIME_OMIT => None,
            libc::UTIME_NOW => Some(now),
            fraction => Some(status::nanoseconds(time.tv_sec, fraction)),
        }),
        _ => request
            .pointer::<[timeval; 2]>(index)
            .read()
            .map(|it| Some(status::nanoseconds(it.tv_sec, it.tv_usec * 1_000))),
    }
}
