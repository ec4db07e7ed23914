//! Builds test programs and runs them through the commands in `bin/`.
//!
//! ```text
//! let program = Program::new("cases/bugs/lock_cycle_four.c").build();
//! fuzz(&program, 5_000).finds("deadlock").assert_replays();
//!
//! let fixed = Program::new("cases/bugs/lock_cycle_four.c").define("FIXED").build();
//! fuzz(&fixed, 10_000).options(["--runner", "fork"]).passes();
//! run(&fixed, 7).arg("quiet").output().assert_status(0);
//! ```

mod command;
mod program;
mod search;
mod snapshot;

use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fmt, fs, thread};

pub use command::{Command, Output, command, shell, unthread};
pub use program::Program;
pub use search::{Failure, explore, fuzz, run, seed};
pub use serde_json::{Value, json};
pub use snapshot::{assert_snapshot, mask};
pub use tempfile::TempDir;

/// The top of the repository.
pub fn root() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().expect("c-tests is inside the repository")
}

/// A path under `c-tests/`. An absolute one is kept.
pub fn source(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The C and C++ files in a directory under `c-tests/`, sorted.
pub fn sources(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    let directory = source(directory);
    let mut files: Vec<_> = fs::read_dir(&directory)
        .unwrap_or_else(|error| panic!("{}: {error}", directory.display()))
        .map(|entry| entry.expect("a readable directory").path())
        .filter(|path| path.extension().is_some_and(|e| e == "c" || e == "cpp"))
        .collect();
    assert!(!files.is_empty(), "no programs in {}", directory.display());
    files.sort();
    files
}

/// A file that `make` leaves in `bin/`.
pub fn bin(name: &str) -> PathBuf {
    let path = root().join("bin").join(name);
    assert!(path.exists(), "{} is missing: run `make`", path.display());
    path
}

/// An empty directory, removed when dropped.
pub fn scratch() -> TempDir {
    TempDir::with_prefix("unthread-test-").expect("a temporary directory")
}

/// The text of a file, with its name in the panic when it cannot be read.
pub fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// Whether `UNTHREAD_GEN=true` asks for seeds and expectations to be written afresh.
pub fn regenerating() -> bool {
    env::var_os("UNTHREAD_GEN").is_some_and(|value| value == "true")
}

/// Checks every item, on all cores, and then names all those that failed.
pub fn each<T: fmt::Debug + Sync>(items: &[T], check: impl Fn(&T) + Sync) {
    assert!(!items.is_empty(), "nothing to check");
    let queue = Mutex::new(items.iter());
    let next = || queue.lock().unwrap().next();
    let failed = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(item) = next() {
                    if panic::catch_unwind(AssertUnwindSafe(|| check(item))).is_err() {
                        failed.lock().unwrap().push(item);
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "these failed: {failed:#?}");
}
