//! Listing a directory that is private, or that has private names in it.
//!
//! Private names are sorted, since the kernel's order depends on what earlier runs did.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::c_int;

use super::folder::Folder;
use super::host::{self, DirectoryEntry, ENTRY_HEADER, Result};
use super::inode::{Inode, ORIGIN};
use super::records::Subject;
use super::resolve::{self, Location, Side};
use super::{Request, descriptors};
use crate::cx::Cx;

#[derive(Default)]
pub enum Listing {
    #[default]
    NotBegun,
    ByKernel,
    /// The entries as they were at the start, and the index of the next.
    Merged(Box<(Vec<DirectoryEntry>, usize)>),
}

fn shown_number(folder: &Folder, device: u64, inode: u64) -> u64 {
    let origin = Inode::numbered(device, inode).words(folder).map_or(0, |words| words[ORIGIN[1]]);
    if origin == 0 { inode } else { origin as u64 }
}

/// Without `.` and `..`.
pub fn entries(folder: &Folder, at: &Location) -> Result<Vec<DirectoryEntry>> {
    let is_claimed = |entry: &DirectoryEntry| {
        at.side == Side::Private || folder.records.has(Subject::Claimed.of_bytes(&host::join(&at.path, &entry.name)))
    };
    let mut entries = if at.side == Side::Private { Vec::new() } else { host::list(&at.host(folder))? };
    entries.retain(|entry| !is_claimed(entry));
    if at.side == Side::Private || resolve::mirror_of(folder, &at.path).is_some() {
        let directory = host::open(&folder.private(&at.path), libc::O_DIRECTORY)?;
        let (device, mut private) = (host::status_of(directory.0)?.st_dev, host::entries(&directory)?);
        private.retain(is_claimed);
        private.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        for entry in &mut private {
            entry.inode = shown_number(folder, device, entry.inode);
        }
        entries.append(&mut private);
    }
    Ok(entries)
}

fn begin(folder: &Folder, fd: c_int) -> Result<Listing> {
    let (status, at) = (host::status_of(fd)?, resolve::descriptor(folder, fd));
    let at = match at {
        _ if !host::is_directory(&status) => return Ok(Listing::ByKernel),
        Ok(at) if at.side == Side::Private || resolve::mirror_of(folder, &at.path).is_some() => at,
        Err(libc::ENOENT) => return Err(libc::ENOENT),
        _ => return Ok(Listing::ByKernel),
    };
    let dots = [&b"."[..], b".."].map(|name| {
        let found = host::status_at(fd, name, 0).unwrap_or(status);
        DirectoryEntry {
            inode: shown_number(folder, found.st_dev, found.st_ino),
            kind: libc::DT_DIR,
            name: name.into(),
        }
    });
    Ok(Listing::Merged(Box::new((dots.into_iter().chain(entries(folder, &at)?).collect(), 0))))
}

/// `getdents64`, and the older `getdents`, which has the type after the name.
pub fn read(cx: &mut Cx, request: Request) -> Result<usize> {
    let (folder, fd) = (request.folder, request.args[0] as c_int);
    if fd < 0 {
        return Err(libc::EBADF);
    }
    if matches!(descriptors::listing(cx, fd), None | Some(Listing::NotBegun)) {
        host::status_of(fd)?;
        let listing = if folder.has_files() { begin(folder, fd)? } else { Listing::ByKernel };
        descriptors::set_listing(cx, fd, listing);
    }
    let Some(Listing::Merged(merged)) = descriptors::listing(cx, fd) else { return request.try_unchanged(cx) };
    let (entries, next) = &mut **merged;
    let mut bytes = Vec::new();
    while let Some(entry) = entries.get(*next) {
        let (start, length) = (bytes.len(), (ENTRY_HEADER + entry.name.len() + 1).next_multiple_of(8));
        if start + length > request.args[2] as u32 as usize {
            return if start == 0 { Err(libc::EINVAL) } else { request.give(1, &bytes) };
        }
        *next += 1;
        bytes.extend([entry.inode, *next as u64].map(u64::to_ne_bytes).as_flattened());
        bytes.extend((length as u16).to_ne_bytes());
        bytes.extend((request.number == libc::SYS_getdents64).then_some(entry.kind));
        bytes.extend(&entry.name);
        bytes.resize(start + length, 0);
        if request.number != libc::SYS_getdents64 {
            bytes[start + length - 1] = entry.kind;
        }
    }
    request.give(1, &bytes)
}

/// `lseek`, which may be on a directory that is being listed.
pub fn seek(cx: &mut Cx, request: Request) -> Result<usize> {
    let [fd, offset, whence, ..] = request.args;
    match (descriptors::listing(cx, fd as c_int), whence as c_int) {
        (Some(listing), libc::SEEK_SET) if offset == 0 => *listing = Listing::NotBegun,
        (Some(Listing::Merged(merged)), libc::SEEK_SET) if offset as isize > 0 => {
            merged.1 = offset;
            return Ok(offset);
        }
        (Some(Listing::Merged(merged)), libc::SEEK_CUR) if offset == 0 => return Ok(merged.1),
        _ => {}
    }
    request.try_unchanged(cx)
}
