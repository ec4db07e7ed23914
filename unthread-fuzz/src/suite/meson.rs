//! The tests of a Meson build folder, from its introspection files.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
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
/// The status that fails even a test that should fail.
const ERROR_STATUS: u8 = 99;
/// Meson gives this a random value, with which no saved schedule would replay.
const RANDOM_VARIABLE: &str = "MALLOC_PERTURB_";

#[derive(Deserialize)]
struct Entry {
    name: String,
    cmd: Vec<String>,
    env: BTreeMap<String, String>,
    workdir: Option<PathBuf>,
    is_parallel: bool,
    /// In seconds. Zero or less means none.
    timeout: i64,
    protocol: String,
    suite: Vec<String>,
}

/// A line of the log that `meson test` writes.
#[derive(Deserialize)]
struct Logged {
    name: String,
    result: String,
    command: Vec<String>,
    env: BTreeMap<String, String>,
}

impl Logged {
    /// The log puts the project and the suites before a name, in ways that differ between versions.
    fn has_name_of(&self, entry: &Entry) -> bool {
        let is_prefix = |prefix: &str| prefix.is_empty() || prefix.ends_with(" / ") || prefix.ends_with(':');
        self.name.strip_suffix(&entry.name).is_some_and(is_prefix)
    }

    fn is_of(&self, entry: &Entry) -> bool {
        self.has_name_of(entry) && self.command.windows(entry.cmd.len()).any(|part| part == entry.cmd)
    }
}

pub fn is_build_folder(folder: &Path) -> bool {
    folder.join("meson-info/intro-tests.json").is_file()
}

pub fn add(suite: &mut Suite, folder: &Path) -> Result<()> {
    let entries: Vec<Entry> = introspect(folder, "tests")?;
    if entries.is_empty() {
        return Ok(());
    }
    let mut log = VecDeque::new();
    let is_log_whole = match rehearse(folder, &mut log) {
        Err(error) if !error.is::<Interrupted>() => {
            let which = if log.is_empty() { "" } else { " for some tests" };
            suite
                .warnings
                .push(format!("Meson's expected failures and test setups are not honoured{which}: {error:#}"));
            false
        }
        rehearsed => rehearsed.map(|()| true)?,
    };
    for entry in entries.into_iter().filter(|entry| !entry.cmd.is_empty()) {
        let position = log.iter().position(|logged| logged.is_of(&entry));
        let logged = position.and_then(|position| log.remove(position));
        let is_left_out = is_log_whole && logged.is_none() && !log.iter().any(|logged| logged.has_name_of(&entry));
        let expectation = Expectation {
            must_fail: logged.as_ref().is_some_and(|logged| logged.result == "UNEXPECTEDPASS"),
            error_status: Some(ERROR_STATUS),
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
        let is_changed = |(name, value): &(&String, &String)| {
            *name != RANDOM_VARIABLE && env::var_os(name).is_none_or(|own| own != value.as_str())
        };
        let changed = logged.iter().flat_map(|logged| &logged.env).filter(is_changed);
        let variables =
            entry.env.iter().chain(changed).map(|(name, value)| (name.into(), Some(value.into()))).collect();
        suite.tests.push(Test {
            name: entry.name,
            group: entry.suite.into_iter().next(),
            is_unbuilt: is_path && !Path::new(&words[0]).exists(),
            disabled: is_left_out.then(|| "Meson's default test setup leaves it out".into()),
            words,
            environment: Environment { directory: Some(directory), variables },
            expectation: Arc::new(expectation),
            timeout: u64::try_from(entry.timeout).ok().map(Duration::from_secs),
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

/// Introspection leaves out `should_fail`, test setups, and whether a variable is set or added to. So Meson runs a
/// command that passes in place of each test. Its log has each environment, and says where the pass was unexpected.
/// One test at a time keeps the log in the order of the entries, which tells apart tests of one name and command.
fn rehearse(folder: &Path, logged: &mut VecDeque<Logged>) -> Result<()> {
    let logs = tempfile::tempdir().context("cannot make a temporary directory")?;
    let mut meson = Command::new("meson");
    meson.args(["test", "--no-rebuild", "--num-processes", "1"]);
    meson.args(["--wrapper", "/bin/sh -c 'echo 1..1; echo ok' sh", "--logbase"]);
    let run = NativeRun::capture(meson.arg(logs.path().join("log")).current_dir(folder), TIMEOUT)?;
    // The log is named after the wrapper and the setup.
    let mut paths = fs::read_dir(&logs)?.flatten().map(|entry| entry.path());
    let log = paths.find(|path| path.extension().is_some_and(|end| end == "json"));
    let log = log.and_then(|path| files::read(&path, MAX_BYTES).ok());
    *logged = serde_json::Deserializer::from_slice(&log.unwrap_or_default()).into_iter().collect::<Result<_, _>>()?;
    // The line for the last test begins as in `12/12`.
    let last = format!("{0}/{0} ", logged.len());
    let has_ended = String::from_utf8_lossy(&run.stdout).lines().any(|line| line.starts_with(&last));
    ensure!(has_ended, "`meson test` {}", describe(&run));
    Ok(())
}
