//! What isolation knows of a private file, whatever names it has. Its times are here, since the kernel's are real.

use core::sync::atomic::Ordering::Relaxed;

use libc::stat;

use super::folder::Folder;
use super::records::{Key, Record, Subject, WORDS};
use crate::cx::Cx;
use crate::sched::time::Clock;

/// The file was there at the snapshot, so it must outlast the run.
pub const KEPT: i64 = 1;
/// It is kept, and has a name in the folder `removed`.
pub const SET_ASIDE: i64 = 1 << 1;
pub const CONTENTS_CHANGED: i64 = 1 << 2;
/// Its contents can change with no system call.
pub const MAPPED: i64 = 1 << 3;
/// Its mode or owner has been set. A mirror's then stand for those of the real directory.
pub const ATTRIBUTES_SET: i64 = 1 << 4;
/// It has changed in a way that a worker does not undo.
pub const BEYOND_UNDO: i64 = 1 << 5;
/// It has one more name than the program knows of, by which other processes find it.
pub const PINNED: i64 = 1 << 6;

/// The words of the record. Times are in nanoseconds since 1970.
pub const ACCESSED: usize = 0;
pub const MODIFIED: usize = 1;
pub const CHANGED: usize = 2;
pub const FLAGS: usize = 3;
pub const DEVICE: usize = 4;
/// The device and the inode that the program sees, unless the inode is zero. A copy has those of the real file.
pub const ORIGIN: [usize; 2] = [DEVICE, 5];

/// A time for which the real file's counts.
pub const UNSET: i64 = i64::MIN;
const BLANK: [i64; WORDS] = [UNSET, UNSET, UNSET, 0, 0, 0];

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Inode(pub Key);

pub fn now(cx: &Cx) -> i64 {
    Clock::Date.peek(cx).min(i64::MAX as u64) as i64
}

impl Inode {
    pub fn of(status: &stat) -> Inode {
        Inode::numbered(status.st_dev, status.st_ino)
    }

    pub fn numbered(device: u64, number: u64) -> Inode {
        Inode(Subject::Inode.of_numbers(device, number))
    }

    /// None for a real file.
    pub fn words(self, folder: &Folder) -> Option<[i64; WORDS]> {
        folder.records.get(self.0)
    }

    pub fn has(self, folder: &Folder, flags: i64) -> bool {
        self.words(folder).is_some_and(|words| words[FLAGS] & flags != 0)
    }

    pub fn is_changed_in_run(self, folder: &Folder) -> bool {
        folder.records.is_of_run(self.0)
    }

    /// For a new file, which may have the number of one that is gone.
    pub fn begin(self, folder: &Folder, time: i64) {
        folder.add(self.0, &[time, time, time]);
    }

    /// Comes before a change too, so that a worker undoes it even if the process is killed in between.
    pub fn mark(self, folder: &Folder, flags: i64) -> &'static Record {
        let record = match folder.records.find(self.0) {
            Some((record, true)) => record,
            found => folder.add(self.0, &found.map_or(BLANK, |(record, _)| record.read())),
        };
        if record.words[FLAGS].load(Relaxed) & flags != flags {
            record.words[FLAGS].fetch_or(flags, Relaxed);
        }
        record
    }

    /// Sets these times to the present.
    pub fn stamp(self, cx: &Cx, folder: &Folder, flags: i64, times: &[usize]) {
        let record = self.mark(folder, flags);
        times.iter().for_each(|&time| record.words[time].store(now(cx), Relaxed));
    }
}
