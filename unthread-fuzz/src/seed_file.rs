//! A user's file of seeds, to which failing ones are added.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Error, Result, ensure};
use unthread_engine::format::seed::Seed;
use unthread_engine::format::seeds;

use crate::files;

pub fn read(path: &Path) -> Result<Vec<Seed>> {
    parse(path, &files::read(path, seeds::MAX_BYTES)?)
}

/// Opens the file for appending, and makes it if it is missing.
pub fn open(path: &Path) -> Result<File> {
    File::options().append(true).create(true).open(path).with_context(|| format!("cannot write {}", path.display()))
}

/// Adds a seed unless it is there. Other searches may be adding theirs at the same time.
///
/// It is one short write, which no signal can split, and which is undone if the disk is full.
pub fn append(path: &Path, seed: Seed) -> Result<()> {
    ensure!(!path.exists() || path.is_file(), "{} is not a regular file", path.display());
    let mut file = open(path)?;
    // Some network file systems have no locks. The worst outcome there is a seed that is listed twice.
    _ = file.lock();
    let before = files::read(path, seeds::MAX_BYTES)?;
    if parse(path, &before)?.contains(&seed) {
        return Ok(());
    }
    let written = file.write_all(seeds::addition(&before, seed).as_bytes()).and_then(|()| file.sync_data());
    if written.is_err() {
        _ = file.set_len(before.len() as u64);
    }
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn parse(path: &Path, bytes: &[u8]) -> Result<Vec<Seed>> {
    seeds::parse(bytes).map_err(Error::msg).with_context(|| path.display().to_string())
}
