//! The standard input that every run gets.

use std::fs::{File, FileTimes};
use std::hash::BuildHasher;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxBuildHasher;

use super::channel::memory_file;

/// The most that is kept of an input that can be read only once.
const STREAM_LIMIT: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Input {
    file: Arc<File>,
    origin: Origin,
}

#[derive(Clone, Debug)]
enum Origin {
    Nothing,
    File(PathBuf),
    /// A pipe or a device, of which we hold a copy.
    Stream,
}

impl Input {
    pub fn empty() -> Result<Input> {
        let file = memory_file(c"input")?;
        file.set_times(FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH))?;
        Ok(Input { file: Arc::new(file), origin: Origin::Nothing })
    }

    /// Reads a file, or with `-` our own input.
    pub fn open(path: &Path) -> Result<Input> {
        if path == Path::new("-") {
            return Input::copy(io::stdin()).context("cannot read standard input");
        }
        let open = || {
            let file = File::open(path)?;
            // A path under /dev or /proc may mean a different file in another process.
            if file.metadata()?.is_file() && !path.starts_with("/dev") && !path.starts_with("/proc") {
                return Ok(Input { file: Arc::new(file), origin: Origin::File(path.into()) });
            }
            Input::copy(file)
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    fn copy(stream: impl Read) -> Result<Input> {
        let mut file = memory_file(c"input")?;
        let length = io::copy(&mut stream.take(STREAM_LIMIT + 1), &mut file)?;
        ensure!(length <= STREAM_LIMIT, "a stream of more than 1 GiB is not kept; give a regular file");
        if length == 0 { Input::empty() } else { Ok(Input { file: Arc::new(file), origin: Origin::Stream }) }
    }

    /// The input from its start, with a position of its own.
    pub fn reader(&self) -> io::Result<File> {
        File::open(format!("/proc/self/fd/{}", self.file.as_raw_fd()))
    }

    /// Whether a replay needs a saved copy, as the input has no lasting name.
    pub fn is_stream(&self) -> bool {
        matches!(self.origin, Origin::Stream)
    }

    /// A hash of the contents, for a file name.
    pub fn digest(&self) -> String {
        let mut bytes = Vec::new();
        _ = self.reader().and_then(|mut file| file.read_to_end(&mut bytes));
        FxBuildHasher.hash_one(bytes).to_string()
    }

    /// The same input, which is now also in the file at `path`.
    pub fn saved_as(&self, path: PathBuf) -> Input {
        Input { file: Arc::clone(&self.file), origin: Origin::File(path) }
    }

    /// The file that a replay command must redirect its input from. An empty input needs none unless the program
    /// read it.
    pub(super) fn redirection(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File(path) => Some(path),
            Origin::Stream => None,
            Origin::Nothing => {
                let accessed = self.file.metadata().and_then(|file| file.accessed());
                (accessed.ok() != Some(SystemTime::UNIX_EPOCH)).then_some(Path::new("/dev/null"))
            }
        }
    }
}
