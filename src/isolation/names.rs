//! The calls that make, remove and move names. The kernel carries them out in the private tree.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use libc::{AT_FDCWD, stat};

use super::claim::{self, Contents};
use super::descriptors::{self, Kind};
use super::folder::Folder;
use super::host::{self, CPath, Result};
use super::inode::{self, CHANGED, CONTENTS_CHANGED, DEVICE, Inode, KEPT, MODIFIED, SET_ASIDE};
use super::records::Subject;
use super::resolve::{Ending, LastLink, Location, Side};
use super::{Request, limit, listing, mirrors};
use crate::cx::Cx;
use crate::sys::syscalls::{PathArg, Syscall};

/// New files get inode numbers from here on, far above those of real files.
const FIRST_SHOWN_NUMBER: i64 = 1 << 47;

/// What is at a location, as the kernel has it.
fn look(folder: &Folder, at: &Location) -> Result<Option<stat>> {
    match host::status(&at.host(folder)) {
        Err(libc::ENOENT) => Ok(None),
        found => found.map(Some),
    }
}

fn has_name(at: &Location) -> bool {
    matches!(at.ending, Ending::Name | Ending::Slash) && !at.path.is_empty()
}

/// Makes sure that a new name at `at` would be private, and gives its directory.
pub fn prepare_new(cx: &mut Cx, folder: &Folder, at: &mut Location) -> Result<Inode> {
    if !has_name(at) || (at.side != Side::Private && look(folder, at)?.is_some()) {
        return Err(libc::EEXIST);
    }
    if at.is_kernel_file() {
        return Err(libc::ENOENT);
    }
    if at.side == Side::Real {
        claim::absent(folder, at)?;
    }
    limit::reserve(cx, folder, limit::BYTES_PER_FILE);
    claim::parent(folder, at)
}

pub fn finish_new(cx: &Cx, folder: &Folder, parent: Inode, made: &stat) {
    // The kernel's numbers would show a mount point, and differ from run to run.
    let device = parent.words(folder).map_or(0, |words| words[DEVICE]);
    let number = FIRST_SHOWN_NUMBER + i64::from(folder.shared.files_made.fetch_add(1, Relaxed));
    let now = inode::now(cx);
    folder.add(Inode::of(made).0, &[now, now, now, 0, device, number]);
    mirrors::count_entry(folder, parent, made, 1);
    claim::names_changed(cx, folder, parent);
}

/// `mkdir`, `mknod` and `symlink`.
pub fn create(cx: &mut Cx, request: Request, path: PathArg) -> Result<usize> {
    let (folder, mut at) = (request.folder, request.resolve(path, LastLink::Keep)?);
    let parent = prepare_new(cx, folder, &mut at)?;
    match request.number {
        libc::SYS_symlink | libc::SYS_symlinkat => folder.note(Subject::AnySymlink.key()),
        libc::SYS_mknod | libc::SYS_mknodat => folder.note(Subject::AnyFifo.key()),
        _ => {}
    }
    request.with_path(path, &at.argument(folder)).try_privately(cx)?;
    finish_new(cx, folder, parent, &host::status(&at.host(folder))?);
    Ok(0)
}

pub fn link(cx: &mut Cx, request: Request, [from, to]: [PathArg; 2]) -> Result<usize> {
    let folder = request.folder;
    let is_descriptor = request.text(from)?.is_empty() && request.args[4] as c_int & libc::AT_EMPTY_PATH != 0;
    let mut source = (!is_descriptor).then(|| request.resolve(from, last_link(from))).transpose()?;
    let status = match &source {
        Some(source) if source.side != Side::Nameless => {
            let status = host::status(&source.host(folder))?;
            Some(status).filter(|it| source.ending == Ending::Name || host::is_directory(it)).ok_or(libc::ENOTDIR)?
        }
        Some(source) => host::status_at(AT_FDCWD, &source.path, 0)?,
        None => host::status_of(from.directory)?,
    };
    let mut target = request.resolve(to, LastLink::Keep)?;
    let parent = prepare_new(cx, folder, &mut target)?;
    if look(folder, &target)?.is_some() {
        return Err(libc::EEXIST);
    }
    let inode = match &mut source {
        _ if target.ending == Ending::Slash => return Err(libc::ENOENT),
        _ if host::is_directory(&status) => return Err(libc::EPERM),
        Some(source) if source.side == Side::Real && !source.is_kernel_file() => {
            claim::existing(cx, request, source, Contents::Needed)?;
            Some(Inode::of(&host::status(&source.host(folder))?))
        }
        Some(_) => Some(Inode::of(&status)),
        None => claim::descriptor(cx, request, from.directory)?,
    };
    // A real file must never get a private name, through which it could be changed.
    let inode = inode.filter(|inode| inode.words(folder).is_some()).ok_or(libc::EXDEV)?;
    let source = source.map_or_else(|| CPath::new(b""), |source| source.argument(folder));
    request.with_path(from, &source).with_path(to, &target.argument(folder)).try_privately(cx)?;
    inode.stamp(cx, folder, 0, &[CHANGED]);
    claim::names_changed(cx, folder, parent);
    Ok(0)
}

pub fn last_link(path: PathArg) -> LastLink {
    if path.follows { LastLink::Follow } else { LastLink::Inspect }
}

/// Gives a file from before the snapshot a name in `removed`, so that a worker can bring it back with the same
/// inode. A directory loses its other name at once.
pub fn set_aside(folder: &Folder, directory: c_int, name: &[u8], status: &stat) -> Result<()> {
    let (inode, place) = (Inode::of(status), folder.removed_path(status.st_ino));
    if !host::is_directory(status) {
        inode.mark(folder, SET_ASIDE);
        return host::link(directory, name, &place)
            .or_else(|error| if error == libc::EEXIST { Ok(()) } else { Err(error) });
    }
    if status.st_mode & 0o700 == 0o700 {
        return host::rename(directory, name, &place);
    }
    // Moving a directory takes the permission to write it.
    inode.mark(folder, inode::ATTRIBUTES_SET);
    host::set_mode(directory, name, 0o700)?;
    host::rename(directory, name, &place).inspect_err(|_| _ = host::set_mode(directory, name, status.st_mode))
}

/// Prepares for the name `at` to go, which `status` describes. Says whether that has removed it already.
fn prepare_removal(cx: &mut Cx, request: Request, at: &mut Location, mut status: stat) -> Result<(Inode, Inode, bool)> {
    let folder = request.folder;
    if at.side == Side::Real {
        claim::check_directory(folder, host::split(&at.path).0, Some(&status))?;
        if host::is_directory(&status) && !listing::entries(folder, at)?.is_empty() {
            return Err(libc::ENOTEMPTY);
        }
        claim::existing(cx, request, at, Contents::Dropped)?;
        status = host::status(&at.host(folder))?;
    }
    let (parent, inode, path) = (claim::parent(folder, at)?, Inode::of(&status), at.host(folder));
    let is_kept = inode.has(folder, KEPT);
    if is_kept {
        // Removing a directory takes no permission to read it.
        if host::is_directory(&status) && host::list(&path).is_ok_and(|entries| !entries.is_empty()) {
            return host::access(host::split(&path).0, libc::W_OK).and(Err(libc::ENOTEMPTY));
        }
        set_aside(folder, AT_FDCWD, &path, &status)?;
    }
    Ok((parent, inode, is_kept && host::is_directory(&status)))
}

/// `unlink` and `rmdir`.
pub fn remove(cx: &mut Cx, request: Request, path: PathArg) -> Result<usize> {
    let flags = if request.number == libc::SYS_unlinkat { request.args[2] as c_int } else { 0 };
    if flags & !libc::AT_REMOVEDIR != 0 {
        return Err(libc::EINVAL);
    }
    let wants_directory = request.number == libc::SYS_rmdir || flags != 0;
    let (folder, mut at) = (request.folder, request.resolve(path, LastLink::Keep)?);
    match at.ending {
        _ if has_name(&at) => {}
        _ if !wants_directory => return Err(libc::EISDIR),
        Ending::DotDot => return Err(libc::ENOTEMPTY),
        _ => return Err(libc::EINVAL),
    }
    let status = host::status(&at.host(folder))?;
    match host::is_directory(&status) {
        _ if at.is_kernel_file() => return Err(libc::EPERM),
        true if !wants_directory => return Err(libc::EISDIR),
        false if wants_directory || at.ending == Ending::Slash => return Err(libc::ENOTDIR),
        _ => {}
    }
    let (parent, inode, is_gone) = prepare_removal(cx, request, &mut at, status)?;
    if !is_gone {
        request.with_path(path, &at.argument(folder)).try_privately(cx)?;
    }
    inode.stamp(cx, folder, 0, &[CHANGED]);
    mirrors::count_entry(folder, parent, &status, -1);
    claim::names_changed(cx, folder, parent);
    Ok(0)
}

/// The kernel's checks, in its order. They come first here, since what a rename replaces is not copied.
fn check_rename(flags: u32, [source, target]: [&Location; 2], moved: &stat, replaced: Option<&stat>) -> Result<()> {
    let (exchanges, is_directory) = (flags & libc::RENAME_EXCHANGE != 0, host::is_directory(moved));
    let ends_well = |at: &Location, is_directory: bool| is_directory || at.ending == Ending::Name;
    let is_within =
        |inner: &Location, outer: &Location| host::below(&inner.path, &outer.path).is_some_and(|it| !it.is_empty());
    let is_other_directory = replaced.is_some_and(host::is_directory);
    Err(match replaced {
        Some(_) if flags & libc::RENAME_NOREPLACE != 0 => libc::EEXIST,
        None if exchanges => libc::ENOENT,
        _ if !ends_well(target, if exchanges { is_other_directory } else { is_directory }) => libc::ENOTDIR,
        _ if !ends_well(source, is_directory) => libc::ENOTDIR,
        _ if is_within(target, source) => libc::EINVAL,
        _ if is_within(source, target) => {
            if exchanges {
                libc::EINVAL
            } else {
                libc::ENOTEMPTY
            }
        }
        Some(_) if !exchanges && is_directory && !is_other_directory => libc::ENOTDIR,
        Some(_) if !exchanges && !is_directory && is_other_directory => libc::EISDIR,
        _ if source.is_kernel_file() || target.is_kernel_file() => libc::EXDEV,
        _ => return Ok(()),
    })
}

pub fn rename(cx: &mut Cx, request: Request, [from, to]: [PathArg; 2]) -> Result<usize> {
    let (folder, flags) =
        (request.folder, if request.number == libc::SYS_renameat2 { request.args[4] as u32 } else { 0 });
    if ![0, libc::RENAME_NOREPLACE, libc::RENAME_EXCHANGE].contains(&flags) {
        return Err(libc::EINVAL);
    }
    let resolve = |path| {
        let at = request.resolve(path, LastLink::Keep)?;
        let directory = host::split(&at.host(folder)).0.to_vec();
        if has_name(&at) { host::status(&host::join(&directory, b".")).map(|_| at) } else { Ok(at) }
    };
    let (mut source, mut target) = (resolve(from)?, resolve(to)?);
    if !has_name(&source) || !has_name(&target) {
        return Err(if has_name(&source) && flags == libc::RENAME_NOREPLACE { libc::EEXIST } else { libc::EBUSY });
    }
    let (moved, replaced) = (host::status(&source.host(folder))?, look(folder, &target)?);
    check_rename(flags, [&source, &target], &moved, replaced.as_ref())?;
    if replaced.is_some_and(|it| Inode::of(&it) == Inode::of(&moved)) {
        return Ok(0);
    }
    let mut take = |at: &mut Location, status: &stat| {
        if at.side == Side::Real {
            claim::check_directory(folder, host::split(&at.path).0, Some(status))?;
            claim::existing(cx, request, at, Contents::Needed)?;
        }
        claim::parent(folder, at)
    };
    let source_parent = take(&mut source, &moved)?;
    host::access(host::split(&source.host(folder)).0, libc::W_OK)?;
    let target_parent = match replaced {
        None => prepare_new(cx, folder, &mut target)?,
        Some(status) if flags == libc::RENAME_EXCHANGE => take(&mut target, &status)?,
        Some(status) => prepare_removal(cx, request, &mut target, status)?.0,
    };
    request.with_path(from, &source.argument(folder)).with_path(to, &target.argument(folder)).try_privately(cx)?;
    Inode::of(&host::status(&target.host(folder))?).stamp(cx, folder, 0, &[CHANGED]);
    mirrors::count_entry(folder, source_parent, &moved, -1);
    mirrors::count_entry(folder, target_parent, &moved, 1);
    if let Some(replaced) = &replaced {
        mirrors::count_entry(folder, target_parent, replaced, -1);
        mirrors::count_entry(folder, source_parent, replaced, (flags == libc::RENAME_EXCHANGE).into());
    }
    [source_parent, target_parent].into_iter().for_each(|parent| claim::names_changed(cx, folder, parent));
    Ok(0)
}

pub fn open(cx: &mut Cx, request: Request, path: PathArg) -> Result<usize> {
    const UNNAMED: c_int = libc::O_TMPFILE & !libc::O_DIRECTORY;
    let (folder, flags) = (request.folder, Syscall::open_flags(request.number, &request.args));
    let flags = if flags & libc::O_PATH == 0 { flags } else { libc::O_RDONLY };
    let writes = flags & libc::O_ACCMODE != libc::O_RDONLY || flags & libc::O_TRUNC != 0;
    let creates = flags & libc::O_CREAT != 0;
    if !writes && !creates && !folder.has_files() {
        return request.try_unchanged(cx);
    }
    let last_link = match (path.follows, creates) {
        (true, true) => LastLink::FollowToCreate,
        (true, false) => LastLink::FollowToOpen,
        (false, true) => LastLink::Keep,
        (false, false) => LastLink::Inspect,
    };
    let mut at = request.resolve(path, last_link)?;
    if creates && at.ending == Ending::Slash {
        host::status(&host::join(host::split(&at.host(folder)).0, b"."))?;
        return Err(libc::EISDIR);
    }
    let mut found = match at.side {
        _ if !writes && !creates => None,
        Side::Nameless => host::status_at(AT_FDCWD, &at.path, 0).ok(),
        _ => look(folder, &at)?,
    };
    let mut parent = None;
    match found.as_ref().map(host::file_type) {
        _ if at.is_kernel_file() || (!writes && !creates) => {}
        None if creates => parent = Some(prepare_new(cx, folder, &mut at)?),
        None => return Err(libc::ENOENT),
        Some(_) if creates && flags & libc::O_EXCL != 0 => return Err(libc::EEXIST),
        Some(libc::S_IFDIR) if flags & UNNAMED != 0 && at.side == Side::Real => {
            claim::check_directory(folder, &at.path, None)?;
            mirrors::make(folder, &at.path)?;
            at.side = Side::Private;
        }
        Some(libc::S_IFREG) if writes && at.side == Side::Real => {
            if flags & libc::O_DIRECTORY != 0 || at.ending != Ending::Name {
                return Err(libc::ENOTDIR);
            }
            let reads = if flags & libc::O_ACCMODE == libc::O_WRONLY { 0 } else { libc::R_OK };
            host::access(&at.path, libc::W_OK | reads)?;
            claim::existing(
                cx,
                request,
                &mut at,
                if flags & libc::O_TRUNC == 0 { Contents::Needed } else { Contents::Dropped },
            )?;
        }
        Some(_) => {}
    }
    let truncated = found.filter(|it| flags & libc::O_TRUNC != 0 && host::file_type(it) == libc::S_IFREG);
    if let Some(inode) = truncated.map(|it| Inode::of(&it)).filter(|inode| inode.words(folder).is_some()) {
        inode.mark(folder, CONTENTS_CHANGED);
    }
    let is_ours = at.side == Side::Private || found.is_some_and(|it| Inode::of(&it).words(folder).is_some());
    if !is_ours {
        let fd = request.at(cx, path, &at)?;
        if at.side == Side::Real && found.is_some_and(|it| host::file_type(&it) == libc::S_IFIFO) {
            descriptors::set_kind(cx, fd as c_int, Kind::Outside);
        }
        return Ok(fd);
    }
    let argument = at.argument(folder);
    let mut call = request.with_path(path, &argument);
    if request.number != libc::SYS_creat {
        // Not every file system in memory has it.
        call.args[path.index + 1] &= !libc::O_DIRECT as usize;
    }
    let fd = call.try_privately(cx)? as c_int;
    if parent.is_some() || truncated.is_some() || flags & UNNAMED != 0 {
        let status = host::status_of(fd)?;
        match parent {
            Some(parent) => finish_new(cx, folder, parent, &status),
            None if truncated.is_some() => Inode::of(&status).stamp(cx, folder, CONTENTS_CHANGED, &[MODIFIED, CHANGED]),
            None => Inode::of(&status).begin(folder, inode::now(cx)),
        }
        if truncated.is_some() {
            super::note_change();
        }
        found = Some(status);
    }
    if let Some(status) = found.filter(|it| host::file_type(it) == libc::S_IFREG)
        && Inode::of(&status).words(folder).is_some()
    {
        descriptors::set_kind(cx, fd, Kind::Private(Inode::of(&status)));
    }
    Ok(fd as usize)
}
