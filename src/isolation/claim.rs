//! Takes a path over into the private tree, before its first change. The real file is only read.

use alloc::string::String;
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use libc::{AT_FDCWD, stat};

use super::copies::{self, InUse};
use super::folder::{self, Folder};
use super::host::{self, Result};
use super::inode::{self, Inode, MODIFIED, ORIGIN};
use super::records::Subject;
use super::resolve::{self, Location, Side};
use super::{Request, limit, loader, mirrors, status};
use crate::cx::Cx;
use crate::snapshot;
use crate::sys::syscall;

/// Whether the call has a use for what the file holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    Needed,
    Dropped,
}

pub fn check_ownership(real: &stat) -> Result<()> {
    if [0, real.st_uid].contains(&host::own_user()) { Ok(()) } else { Err(libc::EPERM) }
}

/// Whether the process could add names to the real directory, and remove `existing` from it.
pub fn check_directory(folder: &Folder, directory: &[u8], existing: Option<&stat>) -> Result<()> {
    if resolve::has_private_mode(folder, directory) {
        return host::access(&folder.private(directory), libc::W_OK | libc::X_OK);
    }
    let directory = host::join(directory, b".");
    host::access(&directory, libc::W_OK | libc::X_OK)?;
    match existing.map(check_ownership) {
        Some(Err(error)) => {
            let status = host::status(&directory)?;
            if status.st_mode & libc::S_ISVTX == 0 { Ok(()) } else { check_ownership(&status).map_err(|_| error) }
        }
        _ => Ok(()),
    }
}

/// Claims a real path at which there is nothing.
pub fn absent(folder: &Folder, at: &mut Location) -> Result<()> {
    let directory = host::split(&at.path).0;
    check_directory(folder, directory, None)?;
    mirrors::make(folder, directory)?;
    folder.add(Subject::Claimed.of_bytes(&at.path), &[]);
    (at.side, at.is_direct) = (Side::Private, false);
    Ok(())
}

/// Claims a real file, or a directory with all below it. Whatever refers to them moves to the copies.
pub fn existing(cx: &mut Cx, request: Request, at: &mut Location, contents: Contents) -> Result<()> {
    let folder = request.folder;
    if folder.records.has(Subject::Watched.of_bytes(host::split(&at.path).0)) {
        folder::refuse(cx, "the program changes a real file in a large directory that it watches with inotify");
    }
    let copied = (|| {
        let _lock = (!snapshot::is_in_process()).then(|| folder.lock()).transpose()?;
        if !folder.is_claimed(&at.path) {
            let in_use = InUse::find(cx)?;
            mirrors::fill(folder, host::split(&at.path).0, || copy(cx, folder, &in_use, &at.path, contents))?;
            folder.add(Subject::Claimed.of_bytes(&at.path), &[]);
        }
        Ok(())
    })();
    if let Err(error) = copied {
        let (path, why) = (String::from_utf8_lossy(&at.path), syscall::describe(error));
        folder::refuse(cx, format_args!("cannot make a private copy of {path}: {why}"));
    }
    (at.side, at.is_direct) = (Side::Private, false);
    copies::follow(cx, request);
    Ok(())
}

fn copy(cx: &mut Cx, folder: &Folder, in_use: &InUse, path: &[u8], contents: Contents) -> Result<()> {
    let (real, private) = (host::status(path)?, folder.private(path));
    loader::note_name(folder, path);
    if copies::take_spare_name(folder, path, &real)? {
        return Ok(());
    }
    let inode = if host::is_directory(&real) {
        let inner = host::list(path)?.into_iter().map(|entry| host::join(path, &entry.name));
        let mut unclaimed = inner.filter(|inner| !folder.records.has(Subject::Claimed.of_bytes(inner)));
        mirrors::fill(folder, path, || {
            unclaimed.try_for_each(|inner| copy(cx, folder, in_use, &inner, Contents::Needed))
        })?;
        mirrors::take_attributes(folder, path)?
    } else {
        // A process may have been killed as it copied.
        _ = host::remove(AT_FDCWD, &private, false);
        let contents = if in_use.outlives_name(folder, &real) { Contents::Needed } else { contents };
        copy_file(cx, folder, path, &real, contents)?;
        host::copy_extended_attributes(path, &private);
        host::set_attributes(&private, &real)?;
        let inode = Inode::of(&host::status(&private)?);
        inode.begin(folder, inode::UNSET);
        inode
    };
    let words = &inode.mark(folder, 0).words;
    for (word, time) in words.iter().zip(status::real_times(folder, &real)) {
        _ = word.compare_exchange(inode::UNSET, time, Relaxed, Relaxed);
    }
    ORIGIN.into_iter().zip([real.st_dev, real.st_ino]).for_each(|(at, number)| words[at].store(number as i64, Relaxed));
    copies::announce(folder, in_use, &real, &private)
}

fn copy_file(cx: &mut Cx, folder: &Folder, path: &[u8], real: &stat, contents: Contents) -> Result<()> {
    let private = folder.private(path);
    match host::file_type(real) {
        libc::S_IFLNK => {
            folder.note(Subject::AnySymlink.key());
            host::make_symlink(&host::read_link(path)?, &private)
        }
        libc::S_IFREG if contents == Contents::Needed => {
            limit::reserve(cx, folder, real.st_blocks as u64 * 512);
            let copy = host::open(&private, libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL)?;
            if real.st_size == 0 {
                Ok(())
            } else {
                host::copy_contents(&host::open(path, libc::O_RDONLY)?, &copy, real)
            }
        }
        // A file that is about to be removed or emptied needs only its name.
        kind => {
            if kind == libc::S_IFIFO {
                folder.note(Subject::AnyFifo.key());
            }
            host::make_node(&private, real)
        }
    }
}

/// Before a change through `fd`, which may be open on a real file. Gives the private file, if there is one now.
pub fn descriptor(cx: &mut Cx, request: Request, fd: c_int) -> Result<Option<Inode>> {
    let (folder, status) = (request.folder, host::status_of(fd)?);
    if Inode::of(&status).words(folder).is_some() {
        return Ok(Some(Inode::of(&status)));
    }
    let flags = syscall::status_flags(fd).ok_or(libc::EBADF)?;
    let is_plain = matches!(host::file_type(&status), libc::S_IFREG | libc::S_IFDIR);
    let at = resolve::descriptor(folder, fd).ok().filter(|at| !at.is_kernel_file());
    let Some(mut at) = at.filter(|_| is_plain && flags & libc::O_ACCMODE == libc::O_RDONLY) else { return Ok(None) };
    match at.side {
        Side::Real if host::is_directory(&status) => _ = mirrors::take_attributes(folder, &at.path)?,
        Side::Real => existing(cx, request, &mut at, Contents::Needed)?,
        // Another process has claimed the path.
        _ => {}
    }
    if host::status_of(fd)?.st_ino == status.st_ino {
        copies::reopen(cx, request, fd, &folder.private(&at.path))?;
    }
    Ok(Some(Inode::of(&host::status_of(fd)?)))
}

/// Before a lock that belongs to the open file, and so to every process that shares that.
pub fn before_shared_lock(cx: &mut Cx, request: Request, fd: c_int) -> Result<()> {
    if Inode::of(&host::status_of(fd)?).words(request.folder).is_none() && copies::is_shared_with_parent(cx, fd) {
        folder::refuse(cx, "a process locks a real file that its parent has opened only for reading");
    }
    descriptor(cx, request, fd).map(drop)
}

/// The private directory that holds `at`, whose names are about to change.
pub fn parent(folder: &Folder, at: &Location) -> Result<Inode> {
    loader::note_name(folder, &at.path);
    let directory = host::split(&at.path).0;
    let mirror = resolve::mirror_of(folder, directory).filter(|_| !folder.is_claimed(directory));
    let parent = mirror.map_or_else(|| host::status(&folder.private(directory)).map(|it| Inode::of(&it)), Ok)?;
    parent.mark(folder, 0);
    Ok(parent)
}

pub fn names_changed(cx: &Cx, folder: &Folder, directory: Inode) {
    directory.stamp(cx, folder, 0, &[MODIFIED, inode::CHANGED]);
    super::note_change();
}
