//! `unthread test`. The projects in `examples/integration/` are searched by the tests of the group `install`.

mod bad_input;
mod build_systems;
mod results;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;

use c_tests::*;

fn kinds_program() -> Program {
    Program::new("suite/kinds.cpp").flags(["-O0", "-lgtest"])
}

fn kinds() -> PathBuf {
    kinds_program().build()
}

fn plain() -> PathBuf {
    Program::new("suite/plain.c").build()
}

/// `unthread test --json` with few schedules.
fn test(target: impl Into<OsString>) -> Command {
    unthread(["test", "--json", "-n", "300"]).arg(target).env("GITHUB_ACTIONS", "")
}

/// The result of each test, by its name.
fn results(output: &Output) -> BTreeMap<String, String> {
    let json = output.json();
    let text = |test: &Value, field: &str| test[field].as_str().unwrap().to_owned();
    json["tests"].as_array().unwrap().iter().map(|test| (text(test, "name"), text(test, "result"))).collect()
}

#[track_caller]
fn assert_results(output: &Output, expected: &[(&str, &str)]) {
    let expected = expected.iter().map(|&(name, result)| (name.into(), result.into())).collect();
    assert_eq!(results(output), expected, "{output}");
}

fn entry(output: &Output, name: &str) -> Value {
    output.json()["tests"].as_array().unwrap().iter().find(|test| test["name"] == name).unwrap().clone()
}

fn failure(output: &Output, name: &str) -> Failure {
    Failure { json: entry(output, name)["failures"][0].take(), output: output.clone() }
}

/// A named pipe in the directory. What is written to it stays there while the file is open.
fn named_pipe(directory: &TempDir) -> (PathBuf, File) {
    let path = directory.path().join("pipe");
    command("mkfifo").arg(&path).output().assert_status(0);
    (path.clone(), File::options().read(true).write(true).open(path).unwrap())
}
