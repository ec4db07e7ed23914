//! Switching threads at atomics and accesses in programs that were built without instrumentation.

mod explaining;
mod exploring;
mod finding;
mod safety;

use std::path::PathBuf;

use c_tests::*;

fn optimised(file: &str) -> PathBuf {
    Program::new(file).flags(["-O2"]).build()
}

fn bugs() -> PathBuf {
    optimised("switching/bugs.c")
}

/// The line of a failure's schedule file that begins with `keyword`.
fn schedule_line(failure: &Failure, keyword: &str) -> String {
    read(failure.schedule()).lines().find(|line| line.starts_with(keyword)).unwrap_or_default().into()
}

#[track_caller]
fn assert_has(text: &str, wanted: &[&str]) {
    for wanted in wanted {
        assert!(text.contains(wanted), "no {wanted:?} in:\n{text}");
    }
}
