//! The tests of a Meson build folder, from its introspection files.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::expectation::Expectation;
use super::{Suite, Test, describe};
use crate::files;
use crate::launch::signals::Interrupted;
use crate::launch::{Environment, NativeRun};

const MAX_BYTES: usize = 256 << 20;
const TIMEOUT: Duration = Duration::from_secs(120);
/// The status with which a test skips itself.
const SKIP_STATUS: u8 = 77;

#[derive(Deserialize)]
struct Entry {
    name: String,
    cmd: Vec<String>,
    env: BTreeMap<String, String>,
    workdir: Option<PathBuf>,
    is_parallel: bool,
    protocol: String,
    suite: Vec<String>,
}

/// A line of the log that `meson test` writes.
#[derive(Deserialize)]
struct Logged {
    name: String,
    result: String,
    command: Vec<String>,
}

pub fn is_build_folder(folder: &Path) -> bool {
    folder.join("meson-info/intro-tests.json").is_file()
}

pub fn add(suite: &mut Suite, folder: &Path) -> Result<()> {
    let entries: Vec<Entry> = introspect(folder, "tests")?;
    let must_fail = match expected_failures(folder) {
        Err(error) if !error.is::<Interrupted>() => {
            suite.warnings.push(format!("cannot tell which of Meson's tests are expected to fail: {error:#}"));
            Vec::new()
        }
        logged => logged?,
    };
    for entry in entries.into_iter().filter(|entry| !entry.cmd.is_empty()) {
        let is_this = |logged: &Logged| {
            logged.name.ends_with(&entry.name) && logged.command.windows(entry.cmd.len()).any(|part| part == entry.cmd)
        };
        let expectation = Expectation {
            must_fail: must_fail.iter().any(is_this),
            may_crash: true,
            is_tap: entry.protocol == "tap",
            skip_status: Some(SKIP_STATUS),
            ..Expectation::default()
        };
        let directory = entry.workdir.unwrap_or_else(|| folder.into());
        let mut words: Vec<OsString> = entry.cmd.iter().map(OsString::from).collect();
        let is_path = entry.cmd[0].contains('/');
        if is_path {
            words[0] = directory.join(&entry.cmd[0]).into();
        }
        let variables = entry.env.into_iter().map(|(name, value)| (name.into(), Some(value.into()))).collect();
        suite.tests.push(Test {
            name: entry.name,
            group: entry.suite.into_iter().next(),
            is_unbuilt: is_path && !Path::new(&words[0]).exists(),
            words,
            environment: Environment { directory: Some(directory), variables },
            expectation: Arc::new(expectation),
            is_serial: !entry.is_parallel,
            ..Test::default()
        });
    }
    Ok(())
}

fn introspect<T: DeserializeOwned>(folder: &Path, what: &str) -> Result<T> {
    let path = folder.join(format!("meson-info/intro-{what}.json"));
    serde_json::from_slice(&files::read(&path, MAX_BYTES)?).with_context(|| format!("{} is damaged", path.display()))
}

/// Introspection leaves out `should_fail`. So Meson runs a command that passes in place of each test, and its log
/// says where that pass was unexpected.
fn expected_failures(folder: &Path) -> Result<Vec<Logged>> {
    let sources: Vec<PathBuf> = introspect(folder, "buildsystem_files")?;
    let may_expect_failure = |source: &PathBuf| {
        fs::read_to_string(source).map_or(true, |text| text.contains("should_fail") || text.contains("expected_fail"))
    };
    if !sources.iter().any(may_expect_failure) {
        return Ok(Vec::new());
    }
    let logs = tempfile::tempdir().context("cannot make a temporary directory")?;
    let mut meson = Command::new("meson");
    meson.args(["test", "--no-rebuild", "--wrapper", "sh -c 'echo 1..1; echo ok' sh", "--logbase"]);
    let run = NativeRun::capture(meson.arg(logs.path().join("log")).current_dir(folder), TIMEOUT)?;
    let log = files::read(&logs.path().join("log-sh.json"), MAX_BYTES);
    let log = log.ok().filter(|log| !log.is_empty()).with_context(|| format!("`meson test` {}", describe(&run)))?;
    let mut logged: Vec<Logged> = serde_json::Deserializer::from_slice(&log).into_iter().collect::<Result<_, _>>()?;
    logged.retain(|test| test.result == "UNEXPECTEDPASS");
    Ok(logged)
}
