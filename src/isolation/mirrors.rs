//! The real directories above a private path stay real, and get mirrors: empty private directories that hold the
//! claimed names.

use core::sync::atomic::Ordering::Relaxed;

use libc::{AT_FDCWD, stat};

use super::folder::Folder;
use super::host::{self, Result};
use super::inode::{self, ATTRIBUTES_SET, DEVICE, Inode, ORIGIN};
use super::records::Subject;
use super::resolve;

pub fn record(folder: &Folder, path: &[u8], real: &stat, mirror: Inode) {
    folder.add(Subject::Mirrored.of_numbers(real.st_dev, real.st_ino), &[mirror.0.0 as i64]);
    folder.add(Subject::Mirrored.of_bytes(path), &[mirror.0.0 as i64]);
    mirror.mark(folder, 0).words[DEVICE].store(real.st_dev as i64, Relaxed);
}

/// Runs `add`, which adds to the mirror of `directory` whatever mode the program has given that.
pub fn fill<R>(folder: &Folder, directory: &[u8], add: impl FnOnce() -> Result<R>) -> Result<R> {
    let (mirror, private) = (make(folder, directory)?, folder.private(directory));
    mirror.mark(folder, 0);
    if !mirror.has(folder, ATTRIBUTES_SET) {
        return add();
    }
    let mode = host::status(&private)?.st_mode;
    host::set_mode(AT_FDCWD, &private, 0o700)?;
    let filled = add();
    host::set_mode(AT_FDCWD, &private, mode).and(filled)
}

/// Gives the real directory at `path` a mirror, unless it has one.
pub fn make(folder: &Folder, path: &[u8]) -> Result<Inode> {
    folder.note(Subject::AnyFile.key());
    if let Some(mirror) = resolve::mirror_of(folder, path) {
        return Ok(mirror);
    }
    let (real, private) = (host::status(&host::join(path, b"."))?, folder.private(path));
    let is_new = !path.is_empty() && {
        match fill(folder, host::split(path).0, || host::make_directory(&private)) {
            // Another process was first.
            Err(libc::EEXIST) => false,
            made => made.map(|()| true)?,
        }
    };
    let mirror = Inode::of(&host::status(&private)?);
    if is_new {
        mirror.begin(folder, inode::UNSET);
    }
    record(folder, path, &real, mirror);
    Ok(mirror)
}

/// Lets the mirror stand for a real directory's mode and owner, or for its locks.
pub fn take_attributes(folder: &Folder, path: &[u8]) -> Result<Inode> {
    let mirror = make(folder, path)?;
    if !mirror.has(folder, ATTRIBUTES_SET) {
        mirror.mark(folder, ATTRIBUTES_SET);
        host::set_attributes(&folder.private(path), &host::status(&host::join(path, b"."))?)?;
    }
    Ok(mirror)
}

/// What to add to the count of links of the real directory whose mirror this is.
pub fn added_subdirectories(folder: &Folder, mirror: Inode) -> i64 {
    folder.records.get(Subject::Subdirectories.of_numbers(mirror.0.0, 0)).map_or(0, |words| words[0])
}

/// `parent` has gained or lost the file `entry`. The kernel keeps the count itself for a directory that is no mirror.
pub fn count_entry(folder: &Folder, parent: Inode, entry: &stat, change: i64) {
    if host::is_directory(entry) && parent.words(folder).is_some_and(|words| words[ORIGIN[1]] == 0) {
        folder.add(Subject::Subdirectories.of_numbers(parent.0.0, 0), &[added_subdirectories(folder, parent) + change]);
    }
}
