//! All that surrounds threads: cancellation, signals, descriptors, processes, and real programs.

mod cancellation;
mod descriptors;
mod objects;
mod process_order;
mod processes;
mod real;
mod signals;
mod symbols;

use std::collections::BTreeSet;
use std::path::Path;

use c_tests::*;

fn built(path: &str) -> std::path::PathBuf {
    Program::new(path).build()
}

/// A program that checks itself has to pass on glibc, which checks the test, in a run of its own and in a search.
/// Gives what it printed in the search.
#[track_caller]
fn conforms(program: &Path, arguments: &[&str], schedules: u64) -> BTreeSet<String> {
    command(program).args(arguments).output().assert_status(0);
    run(program, 1).args(arguments).output().assert_status(0);
    fuzz(program, schedules).args(arguments).outcomes()
}

fn texts<const N: usize>(texts: [&str; N]) -> BTreeSet<String> {
    texts.map(str::to_owned).into()
}
