//! What the calls that describe a file give back: virtual times, and no trace of the private folder.

use alloc::vec;

use libc::{stat, statx};

use super::Request;
use super::folder::Folder;
use super::host::{self, Result};
use super::inode::{ATTRIBUTES_SET, FLAGS, Inode, ORIGIN, PINNED, SET_ASIDE, UNSET};
use super::records::{Key, Subject};
use super::{mirrors, resolve};
use crate::cx::Cx;
use crate::sched::time::START_DATE;

const SECOND: i64 = 1_000_000_000;
const DAY: i64 = 86_400 * SECOND;
/// Real times before this stay as they are: the first of January 2020.
const LONG_AGO: i64 = 1_577_836_800 * SECOND;

pub fn nanoseconds(seconds: i64, fraction: i64) -> i64 {
    seconds.saturating_mul(SECOND).saturating_add(fraction).max(UNSET + 1)
}

/// Moves a real time to before the run's start, and keeps the order of any two. A recent file keeps its age.
fn before_start(folder: &Folder, real: i64) -> i64 {
    let (last_second, age) = (START_DATE as i64 - SECOND, (folder.epoch as i64).saturating_sub(real));
    // An archive or a package has given such a time, and caches such as Python's bytecode compare it exactly.
    if age > DAY && real % SECOND == 0 {
        return real;
    }
    if age < 0 {
        let ahead = i128::from(age).abs();
        return last_second + (ahead * i128::from(SECOND) / (ahead + i128::from(DAY))) as i64;
    }
    // The years in between have to make room.
    let squeezed = if real <= LONG_AGO { real } else { LONG_AGO + (real - LONG_AGO) / 1024 };
    last_second.saturating_sub(age).max(squeezed.min(last_second))
}

/// The times of access, modification and change that the program sees for a real file.
pub fn real_times(folder: &Folder, status: &stat) -> [i64; 3] {
    [
        (status.st_atime, status.st_atime_nsec),
        (status.st_mtime, status.st_mtime_nsec),
        (status.st_ctime, status.st_ctime_nsec),
    ]
    .map(|(seconds, fraction)| before_start(folder, nanoseconds(seconds, fraction)))
}

fn split(time: i64) -> (i64, i64) {
    (time.div_euclid(SECOND), time.rem_euclid(SECOND))
}

/// Turns what the kernel says of a file into what the program sees. `mirror` describes a real directory's mirror.
fn adjust(folder: &Folder, status: &mut stat, mirror: impl FnOnce() -> Option<stat>) {
    let mut times = real_times(folder, status);
    let own = Inode::of(status).words(folder);
    let mirrored =
        own.is_none().then(|| folder.records.get(Subject::Mirrored.of_numbers(status.st_dev, status.st_ino)));
    let mirrored = mirrored.flatten().map(|record| Inode(Key(record[0] as u64)));
    // Some file systems give every directory one link.
    if let Some(mirrored) = mirrored.filter(|_| status.st_nlink > 1) {
        status.st_nlink = status.st_nlink.saturating_add_signed(mirrors::added_subdirectories(folder, mirrored));
    }
    if let Some(words) = own.or_else(|| mirrored?.words(folder)) {
        times.iter_mut().zip(words).filter(|&(_, word)| word != UNSET).for_each(|(time, word)| *time = word);
        if own.is_none() {
            if let Some(mirror) = (words[FLAGS] & ATTRIBUTES_SET != 0).then(mirror).flatten() {
                (status.st_mode, status.st_uid, status.st_gid) = (mirror.st_mode, mirror.st_uid, mirror.st_gid);
            }
        } else if words[ORIGIN[1]] != 0 {
            [status.st_dev, status.st_ino] = ORIGIN.map(|at| words[at] as u64);
        }
        status.st_nlink = status.st_nlink.saturating_sub((words[FLAGS] & (SET_ASIDE | PINNED)).count_ones().into());
    }
    [
        (status.st_atime, status.st_atime_nsec),
        (status.st_mtime, status.st_mtime_nsec),
        (status.st_ctime, status.st_ctime_nsec),
    ] = times.map(split);
}

/// After a call of the `stat` family, whose buffer is at `index`. `path` gives the program's name for the file.
pub fn after_stat(request: Request, index: usize, path: impl FnOnce() -> Result<resolve::Location>) {
    let folder = request.folder;
    let mirror = || host::status(&folder.private(&path().ok()?.path)).ok();
    if request.number != libc::SYS_statx {
        let mut status = request.pointer(index).read();
        adjust(folder, &mut status, mirror);
        return request.pointer(index).write(status);
    }
    let mut extended: statx = request.pointer(index).read();
    // SAFETY: zeros are a valid `stat`.
    let mut status: stat = unsafe { core::mem::zeroed() };
    (status.st_dev, status.st_ino) = (libc::makedev(extended.stx_dev_major, extended.stx_dev_minor), extended.stx_ino);
    (status.st_mode, status.st_nlink) = (extended.stx_mode.into(), extended.stx_nlink.into());
    (status.st_uid, status.st_gid) = (extended.stx_uid, extended.stx_gid);
    [
        (status.st_atime, status.st_atime_nsec),
        (status.st_mtime, status.st_mtime_nsec),
        (status.st_ctime, status.st_ctime_nsec),
    ] = [extended.stx_atime, extended.stx_mtime, extended.stx_ctime].map(|time| (time.tv_sec, time.tv_nsec.into()));
    let is_private = Inode::of(&status).words(folder).is_some();
    adjust(folder, &mut status, mirror);
    (extended.stx_dev_major, extended.stx_dev_minor) = (libc::major(status.st_dev), libc::minor(status.st_dev));
    (extended.stx_ino, extended.stx_mode, extended.stx_nlink) =
        (status.st_ino, status.st_mode as u16, status.st_nlink as u32);
    (extended.stx_uid, extended.stx_gid) = (status.st_uid, status.st_gid);
    let born = split(before_start(folder, nanoseconds(extended.stx_btime.tv_sec, extended.stx_btime.tv_nsec.into())));
    let accessed = (status.st_atime, status.st_atime_nsec);
    for (field, (seconds, fraction)) in [
        (&mut extended.stx_atime, accessed),
        (&mut extended.stx_mtime, (status.st_mtime, status.st_mtime_nsec)),
        (&mut extended.stx_ctime, (status.st_ctime, status.st_ctime_nsec)),
        // Reading does not move a private file's time of access, so that is when it was made.
        (&mut extended.stx_btime, if is_private { accessed } else { born }),
    ] {
        (field.tv_sec, field.tv_nsec) = (seconds, fraction as u32);
    }
    request.pointer(index).write(extended);
}

/// `readlink`, whose buffer is at `index`. A link in `/proc` may name a private file.
pub fn read_link(cx: &mut Cx, request: Request, index: usize) -> Result<usize> {
    let room = usize::try_from(request.args[index + 1] as core::ffi::c_int)
        .ok()
        .filter(|&room| room > 0)
        .ok_or(libc::EINVAL)?;
    let mut target = vec![0; host::LONGEST_PATH];
    let length = request.with(index, target.as_mut_ptr() as usize).with(index + 1, target.len()).try_unchanged(cx)?;
    let target = &target[..length];
    let shown =
        host::below(target, &request.folder.files).map_or(target, |path| if path.is_empty() { b"/" } else { path });
    request.give(index, &shown[..shown.len().min(room)])
}

pub fn working_directory(request: Request) -> Result<usize> {
    let path = resolve::descriptor(request.folder, libc::AT_FDCWD)?.path;
    let path = [if path.is_empty() { &b"/"[..] } else { &path }, b"\0"].concat();
    if path.len() > request.args[1] { Err(libc::ERANGE) } else { request.give(0, &path) }
}
