//! Shrinking, reports, traces and the debugger, on real programs.

mod browser;
mod checks;
mod debugging;
mod delays;
mod reports;
mod schedules;
mod shrinking;
mod timeline;
mod traces;

use std::path::{Path, PathBuf};

use c_tests::*;

const COUNTER: &str = "../examples/counter.c";
const LOST_WAKE_UP: &str = "cases/bugs/stop_flag_lost_wakeup.cpp";

fn counter() -> PathBuf {
    Program::new(COUNTER).build()
}

fn find(program: &Path, kind: &str) -> Failure {
    fuzz(program, 200_000).finds(kind)
}

/// The failure of a committed schedule, which no change to a strategy can move.
fn pinned(name: &str, program: &Path, kind: &str) -> Failure {
    fuzz(program, 1)
        .options(["--schedule".into(), source(format!("explain/{name}.schedule"))])
        .options(["--no-shrink"])
        .finds(kind)
}

/// A subcommand on the run that a search saved.
fn on_schedule(subcommand: &str, failure: &Failure, program: &Path) -> Command {
    unthread([subcommand, "--schedule"]).options([failure.schedule()]).program(program)
}

#[track_caller]
fn assert_has(text: &str, wanted: &[&str]) {
    for wanted in wanted {
        assert!(text.contains(wanted), "no {wanted:?} in:\n{text}");
    }
}
