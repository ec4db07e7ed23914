//! The limit on the size of a run's private files.
//!
//! Writes are only counted. The files are measured each time that the count has grown by a part of the limit.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::isolation::MAX_BYTES;

use super::folder::{self, Folder};
use super::host;
use super::inode::Inode;
use crate::cx::Cx;

/// What even an empty file counts for.
pub const BYTES_PER_FILE: u64 = 4096;
const BYTES_BETWEEN_MEASUREMENTS: u64 = MAX_BYTES / 16;

/// The files are about to grow by `bytes`.
pub fn reserve(cx: &mut Cx, folder: &Folder, bytes: u64) {
    count(cx, folder, bytes, bytes);
}

/// The files have grown, or may yet grow, by at most `bytes`.
pub fn may_grow(cx: &mut Cx, folder: &Folder, bytes: u64) {
    count(cx, folder, bytes, 0);
}

fn count(cx: &mut Cx, folder: &Folder, bytes: u64, coming: u64) {
    let unmeasured = &folder.shared.unmeasured;
    if unmeasured.fetch_add(bytes, Relaxed).saturating_add(bytes) < BYTES_BETWEEN_MEASUREMENTS {
        return;
    }
    unmeasured.store(0, Relaxed);
    if measure(folder).saturating_add(coming) > MAX_BYTES {
        folder::refuse(cx, format_args!("its private files would pass the limit of {} GiB", MAX_BYTES >> 30));
    }
}

fn measure(folder: &Folder) -> u64 {
    let size = |status: &libc::stat| (status.st_blocks as u64 * 512 / status.st_nlink.max(1)).max(BYTES_PER_FILE);
    let (mut total, mut directories) = (0, Vec::from([folder.files.clone()]));
    while let Some(directory) = directories.pop() {
        for entry in host::list(&directory).unwrap_or_default() {
            let path = host::join(&directory, &entry.name);
            let Ok(status) = host::status(&path) else { continue };
            total += size(&status);
            directories.extend(host::is_directory(&status).then_some(path));
        }
    }
    let open = host::open_files().unwrap_or_default().into_iter().filter_map(|(fd, _)| host::status_of(fd).ok());
    let mut nameless: Vec<_> = open.filter(|it| it.st_nlink == 0 && Inode::of(it).words(folder).is_some()).collect();
    nameless.sort_unstable_by_key(|status| status.st_ino);
    nameless.dedup_by_key(|status| status.st_ino);
    total + nameless.iter().map(size).sum::<u64>()
}
