//! Takes a path over into the private tree, before its first change. The real file is only read.
//!
//! The directories above it stay real, and get mirrors: empty private directories that hold the claimed names.

use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use libc::{AT_FDCWD, stat};

use super::folder::{self, Folder};
use super::host::{self, CPath, Result};
use super::inode::{self, ATTRIBUTES_SET, Inode, MODIFIED, ORIGIN};
use super::records::Subject;
use super::resolve::{self, Location, Side};
use super::{Request, descriptors, limit, status};
use crate::cx::Cx;
use crate::snapshot;
use crate::sys::syscall::{self, check};

/// Whether the call has a use for what the file holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    Needed,
    Dropped,
}

pub fn record_mirror(folder: &Folder, path: &[u8], real: &stat, mirror: Inode) {
    folder.add(Subject::Mirrored.of_numbers(real.st_dev, real.st_ino), &[mirror.0.0 as i64]);
    folder.add(Subject::Mirrored.of_bytes(path), &[mirror.0.0 as i64]);
}

/// Runs `fill`, which adds to the mirror of `directory` whatever mode the program has given that.
fn fill_mirror<R>(folder: &Folder, directory: &[u8], fill: impl FnOnce() -> Result<R>) -> Result<R> {
    let (mirror, private) = (mirror(folder, directory)?, folder.private(directory));
    mirror.mark(folder, 0);
    if !mirror.has(folder, ATTRIBUTES_SET) {
        return fill();
    }
    let mode = host::status(&private)?.st_mode;
    host::set_mode(AT_FDCWD, &private, 0o700)?;
    let filled = fill();
    host::set_mode(AT_FDCWD, &private, mode).and(filled)
}

/// Gives the real directory at `path` a mirror, unless it has one.
pub fn mirror(folder: &Folder, path: &[u8]) -> Result<Inode> {
    folder.note(Subject::AnyFile.key());
    if let Some(mirror) = resolve::mirror_of(folder, path) {
        return Ok(mirror);
    }
    let (real, private) = (host::status(&host::join(path, b"."))?, folder.private(path));
    let is_new = !path.is_empty() && {
        match fill_mirror(folder, host::split(path).0, || host::make_directory(&private)) {
            // Another process was first.
            Err(libc::EEXIST) => false,
            made => made.map(|()| true)?,
        }
    };
    let mirror = Inode::of(&host::status(&private)?);
    if is_new {
        mirror.begin(folder, inode::UNSET);
    }
    record_mirror(folder, path, &real, mirror);
    Ok(mirror)
}

/// Lets the mirror stand for a real directory's mode and owner, or for its locks.
pub fn directory_attributes(folder: &Folder, path: &[u8]) -> Result<Inode> {
    let mirror = mirror(folder, path)?;
    if !mirror.has(folder, ATTRIBUTES_SET) {
        mirror.mark(folder, ATTRIBUTES_SET);
        host::set_attributes(&folder.private(path), &host::status(&host::join(path, b"."))?)?;
    }
    Ok(mirror)
}

fn own_user() -> u32 {
    host::plain(libc::SYS_geteuid, [0; 3]).unwrap_or(0) as u32
}

pub fn check_ownership(real: &stat) -> Result<()> {
    if [0, real.st_uid].contains(&own_user()) { Ok(()) } else { Err(libc::EPERM) }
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
    mirror(folder, directory)?;
    folder.add(Subject::Claimed.of_bytes(&at.path), &[]);
    (at.side, at.is_direct) = (Side::Private, false);
    Ok(())
}

/// Claims a real file, or a directory with all below it. The process's descriptors move to the copy.
pub fn existing(cx: &mut Cx, request: Request, at: &mut Location, contents: Contents) -> Result<()> {
    let folder = request.folder;
    let open: Vec<_> =
        host::open_files()?.into_iter().filter(|(_, path)| host::below(path, &at.path).is_some()).collect();
    let contents = if open.is_empty() { contents } else { Contents::Needed };
    let copied = (|| {
        let _lock = (!snapshot::is_in_process()).then(|| folder.lock()).transpose()?;
        if !folder.is_claimed(&at.path) {
            fill_mirror(folder, host::split(&at.path).0, || copy(cx, folder, &at.path, contents))?;
            folder.add(Subject::Claimed.of_bytes(&at.path), &[]);
        }
        Ok(())
    })();
    if let Err(error) = copied {
        let (path, why) = (String::from_utf8_lossy(&at.path), syscall::describe(error));
        folder::refuse(cx, format_args!("cannot make a private copy of {path}: {why}"));
    }
    (at.side, at.is_direct) = (Side::Private, false);
    let first_copy = |(fd, path): &(c_int, Vec<u8>)| {
        let mut earlier = open.iter().take_while(|other| other.0 != *fd);
        earlier.find(|other| other.1 == *path && share_offset(other.0, *fd)).map(|other| other.0)
    };
    for ((fd, path), first) in open.iter().zip(open.iter().map(first_copy).collect::<Vec<_>>()) {
        match first {
            Some(first) => replace(cx, request, *fd, first)?,
            None => reopen(cx, request, *fd, &folder.private(path))?,
        }
    }
    match host::working_directory() {
        Ok(directory) if host::below(&directory, &at.path).is_some() => {
            folder.note(Subject::WorkingDirectory.key());
            host::change_directory(&folder.private(&directory))
        }
        _ => Ok(()),
    }
}

/// Whether two descriptors for reading are copies of one. Containers forbid `kcmp`, which would tell.
fn share_offset(one: c_int, other: c_int) -> bool {
    let seek = |fd: c_int, offset: usize, whence: c_int| {
        host::plain(libc::SYS_lseek, [fd as isize, offset as isize, whence as isize])
    };
    let reads_only = syscall::status_flags(one).is_some_and(|flags| flags & libc::O_ACCMODE == libc::O_RDONLY);
    let Some(offset) = seek(one, 0, libc::SEEK_CUR).ok().filter(|_| reads_only) else { return false };
    if seek(other, 0, libc::SEEK_CUR) != Ok(offset) {
        return false;
    }
    let follows = seek(one, offset ^ 1, libc::SEEK_SET).is_ok() && seek(other, 0, libc::SEEK_CUR) != Ok(offset);
    _ = seek(one, offset, libc::SEEK_SET);
    follows
}

fn copy(cx: &mut Cx, folder: &Folder, path: &[u8], contents: Contents) -> Result<()> {
    let (real, private) = (host::status(path)?, folder.private(path));
    let inode = if host::is_directory(&real) {
        let inner = host::list(path)?.into_iter().map(|entry| host::join(path, &entry.name));
        let mut unclaimed = inner.filter(|inner| !folder.records.has(Subject::Claimed.of_bytes(inner)));
        fill_mirror(folder, path, || unclaimed.try_for_each(|inner| copy(cx, folder, &inner, Contents::Needed)))?;
        directory_attributes(folder, path)?
    } else {
        // A process may have been killed as it copied.
        _ = host::remove(AT_FDCWD, &private, false);
        copy_file(cx, folder, path, &real, contents)?;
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
    Ok(())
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

/// Makes `fd` a descriptor for the private file at `path`, unless the process was given it for writing.
pub fn reopen(cx: &mut Cx, request: Request, fd: c_int, path: &[u8]) -> Result<()> {
    let flags = syscall::status_flags(fd).ok_or(libc::EBADF)?;
    let is_plain = matches!(host::file_type(&host::status_of(fd)?), libc::S_IFREG | libc::S_IFDIR);
    if flags & libc::O_ACCMODE != libc::O_RDONLY || !is_plain {
        return Ok(());
    }
    // These go through the snapshot, which has to know of each descriptor.
    let path = CPath::new(path);
    let arguments = [AT_FDCWD as usize, path.address(), (flags & !libc::O_DIRECT) as usize];
    let copy = check(request.other(libc::SYS_openat, arguments).privately(cx))?;
    if let Ok(offset) = host::plain(libc::SYS_lseek, [fd as isize, 0, libc::SEEK_CUR as isize]) {
        _ = host::plain(libc::SYS_lseek, [copy as isize, offset as isize, libc::SEEK_SET as isize]);
    }
    let moved = replace(cx, request, fd, copy as c_int);
    check(request.other(libc::SYS_close, [copy, 0, 0]).privately(cx)).and(moved)
}

/// Makes `fd` a copy of `source`.
fn replace(cx: &mut Cx, request: Request, fd: c_int, source: c_int) -> Result<()> {
    let flags = if syscall::descriptor_flags(fd) == 0 { 0 } else { libc::O_CLOEXEC as usize };
    descriptors::forget_kind(cx, fd);
    check(request.other(libc::SYS_dup3, [source as usize, fd as usize, flags]).privately(cx)).map(drop)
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
        Side::Real if host::is_directory(&status) => _ = directory_attributes(folder, &at.path)?,
        Side::Real => existing(cx, request, &mut at, Contents::Needed)?,
        // Another process has claimed the path.
        _ => {}
    }
    if host::status_of(fd)?.st_ino == status.st_ino {
        reopen(cx, request, fd, &folder.private(&at.path))?;
    }
    Ok(Some(Inode::of(&host::status_of(fd)?)))
}

/// The private directory that holds `at`, whose names are about to change.
pub fn parent(folder: &Folder, at: &Location) -> Result<Inode> {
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
