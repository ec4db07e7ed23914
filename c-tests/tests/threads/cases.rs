//! Models of real bugs, and correct programs of kinds that trouble such tools, as unmodified binaries.

use c_tests::*;

/// The bugs that need no instrumentation, each with its kind of failure.
fn synchronisation_bugs() -> Vec<(String, &'static str)> {
    read(source("cases/bugs/cases.tsv"))
        .lines()
        .filter_map(|row| match row.split('\t').collect::<Vec<_>>()[..] {
            [file, _, "abort", "sync", _] => Some((format!("cases/bugs/{file}"), "signal")),
            [file, _, "deadlock", "sync", _] => Some((format!("cases/bugs/{file}"), "deadlock")),
            _ => None,
        })
        .collect()
}

#[test]
fn each_bug_is_found_and_replays() {
    each(&synchronisation_bugs(), |(file, kind)| {
        let search = fuzz(Program::new(file).build(), 5_000).options(["--no-shrink"]);
        // Strict mode may stop the use of a destroyed object before the program's own assertion is reached.
        search.options(file.contains("destroy").then_some("--no-strict")).finds(kind).assert_replays();
    });
}

#[test]
fn each_fix_passes() {
    each(&synchronisation_bugs(), |(file, _)| {
        let fixed = Program::new(file).define("FIXED").build();
        // A schedule that starts a process costs a hundred times as much.
        let schedules = if file.contains("fork") { 1_000 } else { 10_000 };
        assert_eq!(fuzz(fixed, schedules).passes()["schedules"], schedules);
    });
}

#[test]
fn each_correct_program_passes() {
    each(&sources("cases/correct"), |source| {
        let program = Program::new(source).build();
        assert_eq!(fuzz(program, 10_000).passes()["schedules"], 10_000);
    });
}
