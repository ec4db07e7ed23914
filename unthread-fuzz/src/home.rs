//! Finds the library and the header that belong to this executable.
//!
//! They are in one directory, laid out alike wherever it is: `bin/` in a checkout,
//! `lib/unthread/` in an installed tree, or the user's cache after `cargo install`.

use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, anyhow};

const LIBRARY: &str = "libunthread.so.0";

/// The library and the header, when `build.rs` has put them inside this executable.
#[cfg(bundled)]
const BUNDLE: Option<(&[u8], &str)> =
    Some((include_bytes!(env!("BUNDLED_LIBRARY")), include_str!("../../include/unthread.h")));
#[cfg(not(bundled))]
const BUNDLE: Option<(&[u8], &str)> = None;

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    pub fn find() -> Result<Self> {
        let directory = match BUNDLE {
            Some(bundle) => cached(&bundle, |entry| unpack(bundle, entry))?,
            None => beside_executable()?,
        };
        if suits_the_loader(&directory) {
            Ok(Self(directory))
        } else {
            cached(&directory, |entry| symlink(&directory, entry)).map(Self)
        }
    }

    /// What to preload.
    pub fn library(&self) -> PathBuf {
        self.0.join(LIBRARY)
    }

    /// Where `-lunthread` and the loader find the library, and no other.
    pub fn library_directory(&self) -> &Path {
        &self.0
    }

    /// Holds the library under the name of gcc's ThreadSanitizer runtime.
    pub fn tsan_directory(&self) -> PathBuf {
        self.0.join("tsan")
    }

    /// Holds `unthread.h`, and no other header.
    pub fn include_directory(&self) -> PathBuf {
        self.0.join("include")
    }
}

fn beside_executable() -> Result<PathBuf> {
    let executable = env::current_exe().context("cannot tell where this executable is")?;
    let commands = executable.parent().unwrap_or(&executable);
    let installed = commands.with_file_name("lib").join("unthread");
    let found = [commands, &installed].into_iter().find(|place| place.join(LIBRARY).exists());
    found
        .map(Path::to_owned)
        .with_context(|| format!("{LIBRARY} is in neither {} nor {}", commands.display(), installed.display()))
}

/// `LD_PRELOAD`, `LD_LIBRARY_PATH` and `-Wl,` split or expand at these, and have no quoting.
fn suits_the_loader(path: &Path) -> bool {
    !path.as_os_str().as_encoded_bytes().iter().any(|byte| b" :;,$".contains(byte))
}

fn unpack((library, header): (&[u8], &str), directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory.join("include"))?;
    fs::create_dir(directory.join("tsan"))?;
    fs::write(directory.join("include/unthread.h"), header)?;
    fs::write(directory.join(LIBRARY), library)?;
    fs::File::open(directory.join(LIBRARY))?.sync_all()?;
    symlink(LIBRARY, directory.join("libunthread.so"))?;
    symlink(Path::new("..").join(LIBRARY), directory.join("tsan/libtsan.so.2"))
}

/// The home that `make` makes for `key`, in the first cache that can hold it.
fn cached(key: &impl Hash, make: impl Fn(&Path) -> io::Result<()>) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let name = format!("{:016x}", hasher.finish());
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    let user = unsafe { libc::geteuid() };
    let caches = [
        env::var_os("XDG_CACHE_HOME").map(|cache| Path::new(&cache).join("unthread")),
        env::home_dir().map(|home| home.join(".cache/unthread")),
        Some(env::temp_dir().join(format!("unthread-cache-{user}"))),
    ];
    let mut refusals = String::new();
    for cache in caches.into_iter().flatten().filter(|cache| cache.is_absolute()) {
        match fill(&cache, &name, user, &make) {
            Ok(()) => return Ok(cache.join(name)),
            Err(error) => refusals += &format!("\n  {}: {error}", cache.display()),
        }
    }
    Err(anyhow!("no place to keep the library; set XDG_CACHE_HOME to one{refusals}"))
}

fn fill(cache: &Path, name: &str, user: u32, make: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    if !suits_the_loader(cache) {
        return Err(io::Error::other("the loader cannot take a path with a space or any of :;,$"));
    }
    DirBuilder::new().recursive(true).mode(0o700).create(cache)?;
    // Code is loaded from here, so nobody else may have been able to put it there.
    let data = fs::symlink_metadata(cache)?;
    if data.uid() != user || data.mode() & 0o022 != 0 {
        return Err(io::Error::other("another user can write to it"));
    }
    let entry = cache.join(name);
    let is_there = || entry.join(LIBRARY).exists();
    if is_there() {
        return Ok(());
    }
    let lock = fs::File::open(cache)?;
    lock.lock()?;
    if is_there() {
        return Ok(());
    }
    let scratch = tempfile::tempdir_in(cache)?;
    make(&scratch.path().join("new"))?;
    // A cleaner of old files may have left part of an entry.
    if entry.symlink_metadata().is_ok() {
        fs::rename(&entry, scratch.path().join("old"))?;
    }
    fs::rename(scratch.path().join("new"), entry)
}
