//! Users' files: read within a limit, and written whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use unthread_engine::format::schedule::{self, Schedule};

/// How many links in a row are followed, as in the kernel.
const LINK_DEPTH: usize = 40;

pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() <= limit, "{} is larger than the limit of {} MiB", path.display(), limit >> 20);
    Ok(bytes)
}

pub fn read_schedule(path: &Path) -> Result<Schedule> {
    let bytes = read(path, schedule::MAX_BYTES)?;
    parse_schedule(&bytes, path)
}

/// `path` is where the schedule was read from.
pub fn parse_schedule(bytes: &[u8], path: &Path) -> Result<Schedule> {
    let schedule = Schedule::parse(bytes).map_err(Error::msg).with_context(|| path.display().to_string())?;
    let suppressions = schedule.suppressions.as_ref().map(|named| relocated(Path::new(named), path));
    Ok(Schedule { suppressions: suppressions.map(|found| found.to_string_lossy().into_owned()), ..schedule })
}

/// A file that a schedule names may have moved with the schedule, or be relative to another folder than ours.
/// Then the longest end of its path is taken that exists in a folder above the schedule.
fn relocated(named: &Path, schedule: &Path) -> PathBuf {
    let schedule = std::path::absolute(schedule).unwrap_or_default();
    let ends = (0..named.iter().count()).map(|skipped| named.iter().skip(skipped).collect::<PathBuf>());
    let candidates = ends.flat_map(|end| schedule.ancestors().skip(1).map(move |folder| folder.join(&end)));
    std::iter::once(named.to_owned()).chain(candidates).find(|path| path.is_file()).unwrap_or_else(|| named.to_owned())
}

/// Replaces a file at once, keeping its permissions and any link to it. Missing directories are made.
pub fn save(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    save_with(path, |file| file.write_all(contents.as_ref()))
}

/// The same, for contents that `write` makes.
pub fn save_with(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    replace(path, write).with_context(|| format!("cannot write {}", path.display()))
}

fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    // Renaming would destroy a device or a pipe, or take a file from under our own stdout.
    let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|name| path.starts_with(name));
    if is_descriptor || old.as_ref().is_some_and(|old| !old.is_file()) {
        return write(&mut File::options().append(true).open(path)?);
    }
    if old.is_some() {
        // A rename would get past a file's own protection.
        File::options().append(true).open(path)?;
    }
    let path = followed(path);
    let directory = directory_of(&path);
    fs::create_dir_all(&directory)?;
    let mut new = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(directory)?;
    write(new.as_file_mut())?;
    if let Some(old) = old {
        new.as_file().set_permissions(old.permissions())?;
        new.as_file().sync_data()?;
    }
    new.persist(path)?;
    Ok(())
}

/// Where a chain of links ends, even if nothing is there yet.
fn followed(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..LINK_DEPTH {
        match fs::read_link(&path) {
            Ok(next) => path = directory_of(&path).join(next),
            Err(_) => break,
        }
    }
    path
}

fn directory_of(path: &Path) -> PathBuf {
    Path::new(".").join(path.parent().unwrap_or(path))
}
