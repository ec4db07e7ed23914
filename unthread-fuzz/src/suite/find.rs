//! From the targets that the user names to a list of tests.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::binary::Binary;
use super::framework::Framework;
use super::{Suite, Test, cargo, ctest, meson};
use crate::launch::{Environment, Program, check_executable};
use crate::terminal::printable;

/// How far below a source folder its build folder may be: `out/build/debug` is three levels down.
const BUILD_FOLDER_DEPTH: usize = 3;
/// The pattern for the names of the benchmarks that Google Benchmark is to run.
const BENCHMARK_FILTER: &str = "BENCHMARK_FILTER";

pub struct FindOptions {
    /// Real time for listing the tests of one binary.
    pub listing_timeout: Duration,
    /// Whether Cargo projects are built with ThreadSanitizer's instrumentation.
    pub instrument: bool,
    /// More arguments for `cargo test`.
    pub cargo_arguments: Vec<String>,
    /// A binary with one of these in its name will be left out, so its listing may fail.
    pub skips: Vec<String>,
}

impl Suite {
    /// The tests of binaries, build folders and Cargo projects. There is at least one.
    pub fn find(targets: &[PathBuf], options: &FindOptions) -> Result<Suite> {
        let mut suite = Suite::default();
        let mut seen = BTreeSet::new();
        let mut has_cargo = false;
        for target in targets {
            let shown = || printable(&target.to_string_lossy());
            let real = target.canonicalize().with_context(|| format!("cannot test {}", shown()))?;
            // A program may behave according to the name of the link that starts it.
            if seen.insert((real.is_file().then(|| target.file_name()), real)) {
                has_cargo |= suite.add(target, options).with_context(|| format!("cannot test {}", shown()))?;
            }
        }
        ensure!(
            has_cargo || !options.instrument,
            "--instrument builds Cargo projects; for C and C++, build with `unthread cc` as the compiler"
        );
        ensure!(has_cargo || options.cargo_arguments.is_empty(), "--cargo is for Cargo projects, and no target is one");
        suite.split_binaries(options)?;
        let names: Vec<_> = targets.iter().map(|target| printable(&target.to_string_lossy())).collect();
        ensure!(!suite.tests.is_empty(), "no tests were found in {}", names.join(", "));
        suite.make_names_unique();
        Ok(suite)
    }

    /// Adds the tests that a target declares, and says whether the target is a Cargo project.
    fn add(&mut self, target: &Path, options: &FindOptions) -> Result<bool> {
        if target.file_name().is_some_and(|name| name == "Cargo.toml") {
            return self.add(&Path::new(".").join(target).with_file_name(""), options);
        }
        if !target.is_dir() {
            check_executable(target)?;
            let name = target.file_name().unwrap_or_default().to_string_lossy().into_owned();
            // A bare name would be looked for in `PATH`.
            let program = if target.components().count() == 1 { Path::new(".").join(target) } else { target.into() };
            self.tests.push(Test { name, words: vec![program.into()], ..Test::default() });
            return Ok(false);
        }
        let mut folder = path::absolute(target)?;
        if !is_build_folder(&folder) {
            if folder.join("Cargo.toml").is_file() {
                return cargo::add(self, &folder, options).map(|()| true);
            }
            folder = only_build_folder(&folder)?;
        }
        if meson::is_build_folder(&folder) { meson::add(self, &folder) } else { ctest::add(self, &folder) }?;
        Ok(false)
    }

    /// Replaces each test that runs a whole binary of a known framework with that binary's tests.
    fn split_binaries(&mut self, options: &FindOptions) -> Result<()> {
        let mut binaries = BTreeMap::<OsString, Binary>::new();
        for mut test in std::mem::take(&mut self.tests) {
            // Unthread's own commands hold the text of every framework's signature.
            if !test.is_unbuilt && test.disabled.is_none() && !test.runs_unthread() {
                let program = &test.words[0];
                test.binary = *binaries
                    .entry(program.clone())
                    .or_insert_with(|| Binary::read(program.as_ref()).unwrap_or_default());
            }
            if test.binary.has_benchmarks && test.environment.get(BENCHMARK_FILTER).is_none() {
                test.environment.set(BENCHMARK_FILTER, "^$");
                let program = printable(&test.words[0].to_string_lossy());
                let warning = format!("the benchmarks in {program} are left out; set {BENCHMARK_FILTER}=. to run them");
                if !self.warnings.contains(&warning) {
                    self.warnings.push(warning);
                }
            }
            if test.binary.framework == Some(Framework::Rust) {
                silence_backtraces(&mut test.environment);
            }
            if test.binary.framework == Some(Framework::GLib) && test.expectation.is_tap {
                // GLib's exit status says the same as its TAP output, and is quicker to check.
                Arc::make_mut(&mut test.expectation).is_tap = false;
            }
            // An expected failure or a pattern for the output is about the binary as a whole.
            let can_split = |framework: &Framework| !test.expectation.judges_runs() && !framework.chooses_tests(&test);
            // A program that will be refused is refused once, and not for each of its tests.
            let can_control = |_: &Framework| Program::find(&test.words).is_ok();
            let Some(framework) = test.binary.framework.filter(can_split).filter(can_control) else {
                self.tests.push(test);
                continue;
            };
            let program = printable(&test.words[0].to_string_lossy());
            match framework.list(&test, options.listing_timeout) {
                Ok(Some(tests)) => self.tests.extend(tests),
                Ok(None) => {
                    self.warnings
                        .push(format!("{program} lists no tests with its framework's option, so it is one test"));
                    self.tests.push(test);
                }
                Err(_) if options.skips.iter().any(|part| test.name.contains(part)) => self.tests.push(test),
                Err(error) => return Err(error.context(format!("cannot list the tests of {program}"))),
            }
        }
        Ok(())
    }
}

/// Printing a backtrace takes as long as a thousand schedules, and a test may panic in every one. Backtraces that the
/// program asks for stay as they are.
fn silence_backtraces(environment: &mut Environment) {
    let Some(wanted) = environment.get("RUST_BACKTRACE").filter(|value| value != "0") else { return };
    environment.set("RUST_BACKTRACE", "0");
    if environment.get("RUST_LIB_BACKTRACE").is_none() {
        environment.set("RUST_LIB_BACKTRACE", wanted);
    }
}

fn is_build_folder(folder: &Path) -> bool {
    meson::is_build_folder(folder) || ctest::is_build_folder(folder)
}

/// The one build folder that a source folder holds.
fn only_build_folder(source: &Path) -> Result<PathBuf> {
    let is_project = ["CMakeLists.txt", "meson.build"].iter().any(|name| source.join(name).is_file());
    let mut found = Vec::new();
    let mut level = vec![source.to_owned()];
    for _ in 0..if is_project { BUILD_FOLDER_DEPTH } else { 1 } {
        let entries = level.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
        let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let builds: Vec<_>;
        (builds, level) =
            visible.map(|entry| entry.path()).filter(|path| path.is_dir()).partition(|path| is_build_folder(path));
        found.extend(builds);
    }
    found.sort();
    match &found[..] {
        [only] => Ok(only.clone()),
        [] if is_project => {
            bail!(
                "it is not built: configure and build it with its tests, or name its build folder if that is elsewhere"
            )
        }
        [] => bail!(
            "no tests were found: it is no build folder of CMake or Meson, and no Cargo project; name the test programs"
        ),
        _ => {
            let names = found.iter().map(|folder| folder.strip_prefix(source).unwrap_or(folder).to_string_lossy());
            bail!("it has several build folders, so name one: {}", printable(&names.collect::<Vec<_>>().join(", ")))
        }
    }
}
