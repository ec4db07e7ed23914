//! Bugs that a uniform walk misses.

use std::path::{Path, PathBuf};

use c_tests::*;

fn program(source: &Path) -> Program {
    let program = Program::new(source);
    if read(source).contains("<stdatomic.h>") { program.instrumented() } else { program }
}

fn hard(name: &str) -> PathBuf {
    source(format!("cases/hard/{name}"))
}

fn found_after(search: Command) -> u64 {
    search.options(["--no-shrink"]).search().json()["failures"][0]["found_after"].as_u64().unwrap_or(u64::MAX)
}

#[test]
fn auto_finds_one_window_among_many_threads_or_late_in_a_run() {
    each(&[("torn_pair.c", 6), ("half_registered.c", 56), ("late_window.c", 2_000)], |&(name, most)| {
        let program = program(&hard(name)).build();
        let campaign = |number| found_after(fuzz(&program, most).options(["--seed", &seed(number)]));
        let mut counts: Vec<u64> = (0..9).map(campaign).collect();
        counts.sort_unstable();
        assert!(counts[4] <= most, "{counts:?}");
    });
}

#[test]
fn auto_finds_each_hard_bug_and_passes_its_fix() {
    each(&sources("cases/hard"), |source| {
        let search = fuzz(program(source).build(), 50_000).options(["--no-shrink"]).search();
        let failure = Failure { json: search.assert_status(1).json()["failures"][0].take(), output: search };
        failure.assert_replays();
        fuzz(program(source).define("FIXED").build(), 200).options(["--time", "1s"]).passes();
    });
}

#[test]
fn a_uniform_walk_misses_a_late_window() {
    fuzz(program(&hard("late_window.c")).build(), 2_000).options(["--strategy", "random"]).passes();
}

#[test]
fn seeds_alone_find_a_window_among_many_threads() {
    let program = program(&hard("half_registered.c")).build();
    let output = command(bin("unthread-fuzz")).arg("-f5000").arg(&program).output();
    let seed = output.assert_status(1).stdout.trim();
    unthread(["run", "--seed", seed]).program(&program).output().assert_status(134);
}

#[test]
fn a_steered_failure_is_the_same_on_every_runner_and_replays_from_its_schedule() {
    let program = program(&hard("half_registered.c")).build();
    for strategy in ["reads-from", "surw"] {
        let source = if strategy == "surw" { Program::new(hard("last_born_first.c")).build() } else { program.clone() };
        let counts = ["snapshot", "fork", "exec"].map(|runner| {
            let options = ["--strategy", strategy, "--runner", runner, "--no-shrink"];
            let failure = fuzz(&source, 500).options(options).finds("signal");
            assert!(failure.json["seed"].is_null(), "{}", failure.json);
            failure.assert_replays();
            failure.json["found_after"].as_u64()
        });
        assert_eq!(counts, [counts[0]; 3], "{strategy}");
    }
}
