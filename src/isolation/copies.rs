//! Leads everything that refers to a real file to its private copy: the descriptors, working directories and shared
//! mappings of every process of the run, and the file's other hard links.
//!
//! Only a process itself can change its descriptors, so each does that when its turn comes.

use alloc::collections::VecDeque;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::c_int;

use libc::{AT_FDCWD, stat};

use super::folder::{self, Folder};
use super::host::{self, CPath, Result};
use super::inode::{self, Inode, ORIGIN, PINNED};
use super::records::{Key, Subject};
use super::resolve::{Location, Side};
use super::{Request, descriptors, mirrors};
use crate::cx::Cx;
use crate::processes;
use crate::sys::address_space;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscall::{self, check};

/// A directory at the top of the private tree, which is never claimed, and so is in no listing. It has a link to a
/// copy for each name of the real file that the run has yet to use, and one that pins a copy for other processes.
const SPARE_NAMES: &[u8] = b"/.unthread-links";

/// How many copies of files in use there were when this process last followed them.
static FOLLOWED: ProcessCell<i64> = ProcessCell::new(0);

/// The real files that processes of the run have open, or as their working directory.
pub struct InUse {
    own: Vec<Inode>,
    /// None if a process keeps that secret.
    others: Option<Vec<Inode>>,
}

fn used_by(process: &str) -> Result<Vec<Inode>> {
    let descriptors = format!("/proc/{process}/fd").into_bytes();
    let links = host::list(&descriptors)?.into_iter().map(|entry| host::join(&descriptors, &entry.name));
    let links = links.chain([format!("/proc/{process}/cwd").into_bytes()]);
    Ok(links.filter_map(|link| host::status_at(AT_FDCWD, &link, 0).ok()).map(|it| Inode::of(&it)).collect())
}

impl InUse {
    pub fn find(cx: &Cx) -> Result<InUse> {
        let others = processes::is_member().then(|| processes::others(cx)).into_iter().flatten();
        let lists = others.map(|pid| used_by(&format!("{pid}"))).filter(|list| *list != Err(libc::ENOENT));
        let others = lists.collect::<Result<Vec<_>>>().ok().map(|lists| lists.concat());
        Ok(InUse { own: used_by("self")?, others })
    }

    fn by_others(&self, folder: &Folder, real: &stat) -> bool {
        self.others.as_ref().is_none_or(|others| others.contains(&Inode::of(real)))
            || folder.records.has(Subject::MappedReal.of_numbers(real.st_dev, real.st_ino))
    }

    fn has(&self, folder: &Folder, real: &stat) -> bool {
        self.own.contains(&Inode::of(real)) || self.by_others(folder, real)
    }

    /// Whether the file can still be read once one of its names is gone.
    pub fn outlives_name(&self, folder: &Folder, real: &stat) -> bool {
        self.has(folder, real) || other_names(real) > 0
    }
}

fn other_names(real: &stat) -> u64 {
    if host::is_directory(real) { 0 } else { real.st_nlink.saturating_sub(1) }
}

fn copied_key(real: &stat) -> Key {
    Subject::Copied.of_numbers(real.st_dev, real.st_ino)
}

/// Name 0 is the pin.
fn spare_name(folder: &Folder, real: &stat, index: u64) -> Vec<u8> {
    host::join(&folder.private(SPARE_NAMES), format!("{}-{}-{index}", real.st_dev, real.st_ino).as_bytes())
}

fn prepare_spare_names(folder: &Folder) -> Result<()> {
    let path = folder.private(SPARE_NAMES);
    if let Ok(status) = host::status(&path) {
        Inode::of(&status).mark(folder, 0);
        return Ok(());
    }
    mirrors::fill(folder, b"", || host::make_directory(&path))?;
    Inode::of(&host::status(&path)?).begin(folder, inode::UNSET);
    Ok(())
}

fn count(folder: &Folder) -> i64 {
    folder.records.get(Subject::CopiesInUse.key()).map_or(0, |words| words[0])
}

/// `private` has just been made as a copy of `real`.
pub fn announce(folder: &Folder, in_use: &InUse, real: &stat, private: &[u8]) -> Result<()> {
    if !in_use.outlives_name(folder, real) {
        return Ok(());
    }
    // The copy may lose all its names before another process has its turn.
    let needs_pin = !host::is_directory(real) && in_use.by_others(folder, real);
    for index in u64::from(!needs_pin)..=other_names(real) {
        prepare_spare_names(folder)?;
        host::link(AT_FDCWD, private, &spare_name(folder, real, index))?;
    }
    if needs_pin {
        Inode::of(&host::status(private)?).mark(folder, PINNED);
    }
    if other_names(real) > 0 {
        folder.note(Subject::AnyHardLink.key());
    }
    folder.add(copied_key(real), &[other_names(real) as i64]);
    if in_use.has(folder, real) {
        folder.add(Subject::CopiesInUse.key(), &[count(folder) + 1]);
    }
    Ok(())
}

/// Gives the private tree the name `path`, if the real file there has a copy under another name. Says whether it has.
pub fn take_spare_name(folder: &Folder, path: &[u8], real: &stat) -> Result<bool> {
    let Some([left, ..]) = folder.records.get(copied_key(real)).filter(|it| it[0] > 0) else { return Ok(false) };
    prepare_spare_names(folder)?;
    let spare = spare_name(folder, real, left as u64);
    mirrors::fill(folder, host::split(path).0, || host::rename(AT_FDCWD, &spare, &folder.private(path)))?;
    folder.add(copied_key(real), &[left - 1]);
    Ok(true)
}

/// Claims a real path that is another hard link of a file with a copy.
pub fn follow_hard_link(folder: &Folder, at: &mut Location) -> Result<()> {
    if at.side == Side::Real
        && folder.records.has(Subject::AnyHardLink.key())
        && let Ok(real) = host::status(&at.host(folder))
        && take_spare_name(folder, &at.path, &real)?
    {
        folder.add(Subject::Claimed.of_bytes(&at.path), &[]);
        (at.side, at.is_direct) = (Side::Private, false);
    }
    Ok(())
}

/// Where the copy of `real` is now. `path` is the real file's.
fn find(folder: &Folder, real: &stat, path: &[u8]) -> Option<Vec<u8>> {
    if !folder.records.has(copied_key(real)) {
        return None;
    }
    let is_copy = |path: &Vec<u8>| {
        let words = host::status(path).ok().and_then(|status| Inode::of(&status).words(folder));
        words.is_some_and(|words| ORIGIN.map(|at| words[at] as u64) == [real.st_dev, real.st_ino])
    };
    if !folder.is_claimed(path) && take_spare_name(folder, path, real) == Ok(true) {
        folder.add(Subject::Claimed.of_bytes(path), &[]);
    }
    // A name that the program knows comes first, since the kernel shows it in `/proc`.
    let spare_names = folder.private(SPARE_NAMES);
    let renamed = || find_below(&folder.files, &|path| host::below(path, &spare_names).is_none() && is_copy(path));
    Some(folder.private(path)).filter(is_copy).or_else(renamed).or_else(|| find_below(&spare_names, &is_copy))
}

fn find_below(top: &[u8], is_wanted: &dyn Fn(&Vec<u8>) -> bool) -> Option<Vec<u8>> {
    let mut directories = VecDeque::from([top.to_vec()]);
    while let Some(directory) = directories.pop_front() {
        for entry in host::list(&directory).unwrap_or_default() {
            let path = host::join(&directory, &entry.name);
            if is_wanted(&path) {
                return Some(path);
            }
            directories.extend((entry.kind == libc::DT_DIR).then_some(path));
        }
    }
    None
}

/// Moves this process to the copies that have been made since it last did so.
pub fn follow(cx: &mut Cx, request: Request) {
    let folder = request.folder;
    if FOLLOWED.get() == count(folder) {
        return;
    }
    FOLLOWED.set(count(folder));
    let followed = move_descriptors(cx, request)
        .and_then(|()| move_mappings(cx, request))
        .and_then(|()| move_working_directory(folder));
    if let Err(error) = followed {
        let why = syscall::describe(error);
        folder::refuse(cx, format_args!("cannot move a file that is in use to its private copy: {why}"));
    }
}

fn move_descriptors(cx: &mut Cx, request: Request) -> Result<()> {
    let with_copy = |(fd, path): (c_int, Vec<u8>)| Some((fd, find(request.folder, &host::status_of(fd).ok()?, &path)?));
    let open: Vec<_> = host::open_files()?.into_iter().filter_map(with_copy).collect();
    let first_duplicate = |(fd, copy): &(c_int, Vec<u8>)| {
        let mut earlier = open.iter().take_while(|other| other.0 != *fd);
        earlier.find(|other| other.1 == *copy && shares_offset(*fd, || offset(other.0))).map(|other| other.0)
    };
    for ((fd, copy), first) in open.iter().zip(open.iter().map(first_duplicate).collect::<Vec<_>>()) {
        match first {
            Some(first) => replace(cx, request, *fd, first)?,
            None => reopen(cx, request, *fd, copy)?,
        }
    }
    Ok(())
}

/// A mapping of a real file can be written only if the process was given the file for writing. That one stays real.
fn move_mappings(cx: &mut Cx, request: Request) -> Result<()> {
    if !request.folder.records.has(Subject::MappedReal.key()) {
        return Ok(());
    }
    for mapping in address_space::mappings().ok_or(libc::ENOMEM)? {
        let path = mapping.shared_path.filter(|_| mapping.protection & libc::PROT_WRITE == 0);
        let Some(copy) = path.and_then(|path| find(request.folder, &host::status(&path).ok()?, &path)) else {
            continue;
        };
        let (range, flags) = (mapping.range, (libc::MAP_SHARED | libc::MAP_FIXED) as usize);
        let args = [range.start, range.len(), mapping.protection as usize, flags, 0, mapping.offset as usize];
        let call = Request { number: libc::SYS_mmap, args, ..request };
        // A worker that drops the run here must not be left with the descriptor.
        call.admit_early(cx);
        let file = host::open(&copy, libc::O_RDONLY)?;
        call.with(4, file.0 as usize).try_privately(cx)?;
    }
    Ok(())
}

fn move_working_directory(folder: &Folder) -> Result<()> {
    let (Ok(status), Ok(path)) = (host::status(b"."), host::working_directory()) else { return Ok(()) };
    find(folder, &status, &path).map_or(Ok(()), |copy| {
        folder.note(Subject::WorkingDirectory.key());
        host::change_directory(&copy)
    })
}

fn offset(fd: c_int) -> Option<usize> {
    host::plain(libc::SYS_lseek, [fd as isize, 0, libc::SEEK_CUR as isize]).ok()
}

fn set_offset(fd: c_int, offset: usize) -> Result<usize> {
    host::plain(libc::SYS_lseek, [fd as isize, offset as isize, libc::SEEK_SET as isize])
}

/// Whether `fd`, which is for reading, is a duplicate of the descriptor whose offset `other` gives. Containers forbid
/// `kcmp`, which would tell.
fn shares_offset(fd: c_int, other: impl Fn() -> Option<usize>) -> bool {
    let reads_only = syscall::status_flags(fd).is_some_and(|flags| flags & libc::O_ACCMODE == libc::O_RDONLY);
    let Some(own) = offset(fd).filter(|&own| reads_only && other() == Some(own)) else { return false };
    let follows = set_offset(fd, own ^ 1).is_ok() && other() != Some(own);
    _ = set_offset(fd, own);
    follows
}

/// Whether the parent, in the run, has the open file that this process has at `fd`.
pub fn is_shared_with_parent(cx: &Cx, fd: c_int) -> bool {
    let parent = host::plain(libc::SYS_getppid, [0; 3]).unwrap_or(0) as c_int;
    let parents_offset = || {
        let mut text = [0; 64];
        let about = host::open(format!("/proc/{parent}/fdinfo/{fd}").as_bytes(), libc::O_RDONLY).ok()?;
        let length = syscall::read(about.0, &mut text).ok()?;
        str::from_utf8(&text[..length]).ok()?.split_ascii_whitespace().nth(1)?.parse().ok()
    };
    processes::is_member() && processes::others(cx).any(|pid| pid == parent) && shares_offset(fd, parents_offset)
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
    _ = offset(fd).map(|offset| set_offset(copy as c_int, offset));
    let moved = replace(cx, request, fd, copy as c_int);
    check(request.other(libc::SYS_close, [copy, 0, 0]).privately(cx)).and(moved)
}

/// Makes `fd` a duplicate of `source`.
fn replace(cx: &mut Cx, request: Request, fd: c_int, source: c_int) -> Result<()> {
    let flags = if syscall::descriptor_flags(fd) == 0 { 0 } else { libc::O_CLOEXEC as usize };
    descriptors::forget_kind(cx, fd);
    check(request.other(libc::SYS_dup3, [source as usize, fd as usize, flags]).privately(cx)).map(drop)
}
