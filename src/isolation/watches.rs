//! inotify. The program's changes happen in the private tree, so that is what it has to watch.

use alloc::vec::Vec;

use super::claim::{self, Contents};
use super::host::{self, Result};
use super::records::Subject;
use super::resolve::{Ending, Location, Side};
use super::{Request, mirrors, names};
use crate::cx::Cx;
use crate::sys::syscalls::PathArg;

/// The files of a watched directory are copied at once if they are within both limits.
const MOST_FILES: usize = 256;
const MOST_BYTES: i64 = 16 << 20;

pub fn add(cx: &mut Cx, request: Request, path: PathArg) -> Result<usize> {
    let follows = request.args[2] as u32 & libc::IN_DONT_FOLLOW == 0;
    let (folder, mut at) = (request.folder, request.resolve(path, names::last_link(PathArg { follows, ..path }))?);
    if at.side == Side::Real && !at.is_kernel_file() {
        let is_writable = host::access(&at.host(folder), libc::R_OK | libc::W_OK).is_ok();
        match host::file_type(&host::status(&at.host(folder))?) {
            libc::S_IFDIR if is_writable => {
                mirrors::make(folder, &at.path)?;
                copy_files(cx, request, &at)?;
                (at.side, at.is_direct) = (Side::Private, false);
            }
            libc::S_IFREG if is_writable => claim::existing(cx, request, &mut at, Contents::Needed)?,
            _ => {}
        }
    }
    request.at(cx, path, &at)
}

/// Once the watch is there, it would report each copy as a new file.
fn copy_files(cx: &mut Cx, request: Request, directory: &Location) -> Result<()> {
    let folder = request.folder;
    let paths = host::list(&directory.host(folder))?.into_iter().map(|entry| host::join(&directory.path, &entry.name));
    let real = paths.filter(|path| !folder.is_claimed(path)).filter_map(|path| Some((host::status(&path).ok()?, path)));
    let real: Vec<_> = real.take(MOST_FILES + 1).collect();
    if real.len() > MOST_FILES || real.iter().map(|(status, _)| status.st_size).sum::<i64>() > MOST_BYTES {
        folder.note(Subject::Watched.of_bytes(&directory.path));
        return Ok(());
    }
    for (status, path) in real {
        let mut at = Location { path, side: Side::Real, ending: Ending::Name, is_direct: false };
        match host::file_type(&status) {
            libc::S_IFDIR => _ = mirrors::make(folder, &at.path),
            libc::S_IFREG if host::access(&at.path, libc::R_OK).is_err() => {}
            libc::S_IFREG | libc::S_IFLNK => claim::existing(cx, request, &mut at, Contents::Needed)?,
            _ => {}
        }
    }
    Ok(())
}
