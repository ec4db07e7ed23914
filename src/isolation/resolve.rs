//! Finds where a path of the program leads. Links may lead from real directories to private ones and back, so
//! the path is followed a name at a time.

use alloc::vec::Vec;
use core::ffi::c_int;

use super::folder::Folder;
use super::host::{self, Result};
use super::inode::{ATTRIBUTES_SET, Inode};
use super::records::{Key, Subject};

/// The kernel's own limit.
const MAX_LINKS: u32 = 40;
const DELETED: &[u8] = b" (deleted)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Real,
    Private,
    /// A link in `/proc` to something that has no name, such as a pipe.
    Nameless,
}

/// How the program's path ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Name,
    Slash,
    Dot,
    DotDot,
}

pub struct Location {
    /// As the program knows it: absolute, and without links or dots. The root's is empty.
    pub path: Vec<u8>,
    pub side: Side,
    pub ending: Ending,
    /// Whether the program's own path leads the kernel to the same place.
    pub is_direct: bool,
}

/// What to do with a link at the end of a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LastLink {
    Follow,
    /// Also stops at a descriptor that the process was given for writing, such as that behind `/dev/stdout`.
    FollowToOpen,
    /// The same, but does not follow it before a slash.
    FollowToCreate,
    /// Follows it only before a slash.
    Inspect,
    /// The call is about the name itself.
    Keep,
}

impl Location {
    /// The path for the kernel, without its ending.
    pub fn host(&self, folder: &Folder) -> Vec<u8> {
        match self.side {
            Side::Private => folder.private(&self.path),
            _ if self.path.is_empty() => b"/".into(),
            _ => self.path.clone(),
        }
    }

    /// The path for the program's call.
    pub fn argument(&self, folder: &Folder) -> host::CPath {
        let mut path = self.host(folder);
        path.extend_from_slice(match self.ending {
            Ending::Name => b"",
            Ending::Slash => b"/",
            Ending::Dot | Ending::DotDot => b"/.",
        });
        host::CPath::new(&path)
    }

    /// The kernel makes these up, so there is nothing to copy and nothing of the user's to protect.
    pub fn is_kernel_file(&self) -> bool {
        self.side == Side::Nameless
            || (self.side == Side::Real
                && [&b"/proc"[..], b"/sys"].iter().any(|top| host::below(&self.path, top).is_some()))
    }

    /// For a call that only checks permissions.
    pub fn go_by_private_mode(&mut self, folder: &Folder) {
        if self.side == Side::Real && has_private_mode(folder, &self.path) {
            self.cross_to(Side::Private);
        }
    }

    fn find_side(&mut self, folder: &Folder) {
        self.cross_to(if folder.is_claimed(&self.path) { Side::Private } else { Side::Real });
    }

    fn cross_to(&mut self, side: Side) {
        self.is_direct &= self.side == side;
        self.side = side;
    }
}

/// The mirror of a real directory, if it has one.
pub fn mirror_of(folder: &Folder, path: &[u8]) -> Option<Inode> {
    folder.records.get(Subject::Mirrored.of_bytes(path)).map(|words| Inode(Key(words[0] as u64)))
}

/// The program's name for what the kernel calls `path`. None if the file has been removed.
pub fn shown<'path>(folder: &Folder, path: &'path [u8]) -> Option<&'path [u8]> {
    if path.ends_with(DELETED) || !path.starts_with(b"/") || host::below(path, &folder.removed).is_some() {
        return None;
    }
    Some(host::below(path, &folder.files).unwrap_or(if path == b"/" { b"" } else { path }))
}

/// Where a descriptor, or with `AT_FDCWD` the working directory, is.
pub fn descriptor(folder: &Folder, fd: c_int) -> Result<Location> {
    let known = match fd {
        libc::AT_FDCWD => host::working_directory()?,
        _ => host::read_link(&host::descriptor_path(fd))
            .map_err(|error| if error == libc::ENOENT { libc::EBADF } else { error })?,
    };
    let missing = if known.starts_with(b"/") { libc::ENOENT } else { libc::ENOTDIR };
    let path = shown(folder, &known).ok_or(missing)?.into();
    let side = if host::below(&known, &folder.files).is_some() { Side::Private } else { Side::Real };
    let mut location = Location { path, side, ending: Ending::Name, is_direct: true };
    location.find_side(folder);
    Ok(location)
}

/// The last name need not exist.
pub fn path(folder: &Folder, directory: c_int, path: &[u8], last_link: LastLink) -> Result<Location> {
    let mut at = match path.first() {
        _ if path.len() >= host::LONGEST_PATH => return Err(libc::ENAMETOOLONG),
        None => return Err(libc::ENOENT),
        Some(b'/') => Location { path: Vec::new(), side: Side::Real, ending: Ending::Dot, is_direct: true },
        Some(_) => descriptor(folder, directory)?,
    };
    let has_private_links = folder.records.has(Subject::AnySymlink.key());
    let (mut rest, mut links) = (path.to_vec(), 0);
    let mut done = 0;
    while let Some(start) = (done..rest.len()).find(|&index| rest[index] != b'/') {
        done = (start..rest.len()).find(|&index| rest[index] == b'/').unwrap_or(rest.len());
        let (name, after) = (&rest[start..done], &rest[done..]);
        let is_last = after.iter().all(|&byte| byte == b'/');
        if matches!(name, b"." | b"..") {
            step_through_dots(folder, &mut at, name == b"..", is_last)?;
            continue;
        }
        check_mirror_permission(folder, &at)?;
        at.ending = if after.is_empty() { Ending::Name } else { Ending::Slash };
        at.path.push(b'/');
        at.path.extend_from_slice(name);
        if at.side == Side::Real && at.path == folder.files {
            // The kernel has told the program a private path, as it does a script's.
            (at.path, at.is_direct) = (Vec::new(), false);
            continue;
        }
        if at.side == Side::Real && folder.records.has(Subject::Claimed.of_bytes(&at.path)) {
            at.cross_to(Side::Private);
        }
        let stays = is_last
            && match last_link {
                LastLink::Follow | LastLink::FollowToOpen => false,
                LastLink::FollowToCreate => !after.is_empty(),
                LastLink::Inspect => after.is_empty(),
                LastLink::Keep => true,
            };
        let is_no_link =
            if at.side == Side::Private { !has_private_links } else { mirror_of(folder, &at.path).is_some() };
        if stays || is_no_link {
            continue;
        }
        let target = match host::read_link(&at.host(folder)) {
            Ok(target) => target,
            Err(libc::EINVAL) => continue,
            Err(libc::ENOENT) if is_last => continue,
            Err(error) => return Err(error),
        };
        if at.is_kernel_file() && is_nameless(folder, &at, &target, last_link) {
            at.side = Side::Nameless;
            return if is_last { Ok(at) } else { Err(libc::ENOTDIR) };
        }
        links += 1;
        if links > MAX_LINKS {
            return Err(libc::ELOOP);
        }
        let is_absolute = target.starts_with(b"/");
        at.path.truncate(if is_absolute { 0 } else { host::split(&at.path).0.len() });
        at.find_side(folder);
        at.ending = Ending::Dot;
        (rest, done) = ([&target, after].concat(), 0);
    }
    Ok(at)
}

fn step_through_dots(folder: &Folder, at: &mut Location, goes_up: bool, is_last: bool) -> Result<()> {
    if goes_up || is_last {
        check_mirror_permission(folder, at)?;
        host::status(&host::join(&at.host(folder), b"."))?;
    }
    at.ending = if goes_up { Ending::DotDot } else { Ending::Dot };
    if goes_up {
        at.path.truncate(host::split(&at.path).0.len());
        at.find_side(folder);
    }
    Ok(())
}

/// Whether the mirror has the mode of the real directory at `path`, since the program may have changed that.
pub fn has_private_mode(folder: &Folder, path: &[u8]) -> bool {
    mirror_of(folder, path).is_some_and(|mirror| mirror.has(folder, ATTRIBUTES_SET))
}

fn check_mirror_permission(folder: &Folder, at: &Location) -> Result<()> {
    if at.side == Side::Real && has_private_mode(folder, &at.path) {
        host::access(&folder.private(&at.path), libc::X_OK)?;
    }
    Ok(())
}

/// Whether only the kernel can follow the link `at` in `/proc`.
fn is_nameless(folder: &Folder, at: &Location, target: &[u8], last_link: LastLink) -> bool {
    if !target.starts_with(b"/") {
        return target.contains(&b':') && at.path.starts_with(b"/proc/");
    }
    // The mode of such a link tells how its descriptor was opened.
    let is_for_writing = || host::status(&at.path).is_ok_and(|link| link.st_mode & 0o222 == 0o200);
    shown(folder, target).is_none()
        || (matches!(last_link, LastLink::FollowToOpen | LastLink::FollowToCreate)
            && host::below(target, &folder.files).is_none()
            && is_for_writing())
}
