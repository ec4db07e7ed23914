//! Verdicts, reports and suppressions.

use std::fs;

use c_tests::*;

use crate::{NO_SHRINK, assert_shows_marked, documented, instrumented};

#[test]
fn each_verdict_is_right_and_documented() {
    let files = sources("memory/verdicts");
    let names: Vec<_> = files.iter().map(|file| file.file_name().expect("a file").display().to_string()).collect();
    let rows = documented("Program");
    assert_eq!(rows.iter().map(|row| &row[0]).collect::<Vec<_>>(), names.iter().collect::<Vec<_>>());
    assert!(rows.iter().all(|row| row[1] == "race" && row[3] == "none"));
    each(&files, |file| {
        let program =
            instrumented(file).flags(file.extension().is_some_and(|ending| ending == "cpp").then_some("-std=gnu++17"));
        let race = fuzz(program.build(), 2_000).options(NO_SHRINK).finds("race");
        assert_shows_marked(&race.assert_replays(), file, "races");
        fuzz(program.define("FIXED").build(), 2_000).passes();
    });
}

#[test]
fn a_report_has_threads_stacks_and_the_name() {
    let output = run(instrumented("suppressed.c").build(), 0).output();
    output.assert_status(47);
    for part in ["data race", "statistic", "thread 1", "thread 2", "bump", "count_request", "serve"] {
        output.assert_stderr_has(part);
    }
}

#[test]
fn a_report_has_the_allocation_site_of_a_block() {
    let file = "verdicts/reference_count.c";
    let output = run(instrumented(file).build(), 0).output();
    output.assert_status(47).assert_stderr_has("thread main allocated block");
    assert_shows_marked(&output, file, "allocates");
}

#[test]
fn without_debug_information_a_report_has_functions_and_a_hint() {
    let output = run(instrumented("suppressed.c").flags(["-g0"]).build(), 0).output();
    output.assert_status(47).assert_stderr_has("count_request").assert_stderr_has("-g");
}

#[test]
fn a_program_built_for_threadsanitizer_runs_as_it_is() {
    let built = |file: &str| Program::new(format!("memory/verdicts/{file}")).flags(["-fsanitize=thread", "-Wno-tsan"]);
    run(built("counter.c").build(), 0).output().assert_status(47).assert_stderr_has("unthread: ");
    fuzz(built("hidden_by_lock.c").build(), 2_000).finds("race").assert_replays();
    fuzz(built("fences.c").define("FIXED").build(), 2_000).passes();
}

fn with_suppressions(text: &str) -> (TempDir, Command) {
    let directory = scratch();
    let file = directory.path().join("races.supp");
    fs::write(&file, text).expect("a writable scratch directory");
    let search = fuzz(instrumented("suppressed.c").build(), 500).options(NO_SHRINK);
    (directory, search.options(["--suppressions".into(), file.into_os_string()]))
}

#[test]
fn a_suppression_names_a_function_a_file_a_module_or_a_global() {
    let lines = [
        "race:bump",
        "race:^serve$",
        "race:count_*st",
        "race:suppressed.c",
        "race:suppressed$",
        "race:statistic",
        "race_top:bump",
    ];
    each(&lines, |line| _ = with_suppressions(&format!("# known\r\ndeadlock:other\r\n{line}\r\n")).1.passes());
    each(&["race:^ump", "race_top:serve", "mutex:bump"], |line| _ = with_suppressions(line).1.finds("race"));
}

#[test]
fn a_suppressed_race_still_has_its_effects() {
    let (_directory, search) = with_suppressions("race:statistic");
    search.arg("check").finds("signal").assert_replays();
}

#[test]
fn a_bad_suppression_is_refused_with_its_line() {
    with_suppressions("race:bump\nstatistic\n").1.output().assert_status(2).assert_stderr_has("line 2");
}
