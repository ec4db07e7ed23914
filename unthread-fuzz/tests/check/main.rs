//! `unthread check` and the logic behind it.

mod bad_input;
mod command;
mod drawing;
mod fuzzing;
mod naive;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use tempfile::TempDir;

const HANDSHAKE: &str = include_str!("samples/handshake.json");
const PROPERTY: &str = include_str!("samples/handshake.pctl");

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[derive(Debug)]
struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
    directory: TempDir,
}

impl Ran {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    fn assert_refused(&self, cause: &str) {
        assert!(
            self.status == 2 && self.stdout.is_empty() && self.stderr.contains(cause),
            "wanted {cause:?}: {self:?}"
        );
    }
}

/// Runs `unthread check` in a new directory with the files `trace` (also its input) and `property`.
fn run(trace: impl AsRef<[u8]>, property: impl AsRef<[u8]>, arguments: &[&str]) -> Ran {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("trace"), trace).unwrap();
    fs::write(directory.path().join("property"), property).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_unthread"))
        .arg("check")
        .args(arguments)
        .current_dir(&directory)
        .stdin(File::open(directory.path().join("trace")).unwrap())
        .output()
        .unwrap();
    Ran {
        status: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
        directory,
    }
}

fn check(trace: impl AsRef<[u8]>, property: impl AsRef<[u8]>, options: &[&str]) -> Ran {
    run(trace, property, &[&["-t", "trace", "-p", "property"], options].concat())
}

/// A trace of processes that never meet.
fn independent(processes: usize, each: usize) -> String {
    let events = (1..=processes).flat_map(|process| vec![format!(r#"["e",["P{process}"],["a"]]"#); each]);
    format!(r#"{{"processes":{processes},"events":[{}]}}"#, events.collect::<Vec<_>>().join(","))
}
