//! What cannot be searched gets a message that names the cause, and status 2.

use std::fs;

use c_tests::*;

use crate::build_systems::ctest_folder;
use crate::*;

#[track_caller]
fn assert_refused(command: Command, cause: &str) {
    command.output().assert_status(2).assert_stderr_has(cause);
}

#[test]
fn targets_without_tests() {
    assert_refused(unthread(["test"]), "no tests were found");
    assert_refused(test("missing"), "cannot test missing: No such file");
    assert_refused(test(source("suite/plain.c")), "it is not executable");
    assert_refused(test(ctest_folder("").path()), "no tests were found");
    assert_refused(test(root().join("examples/integration/googletest")), "it is not built");
    assert_refused(test(ctest_folder("add_test(unit ./unit)").path()), "the test unit is not built");
    assert_refused(test(ctest_folder("add_test(").path()), "ctest exited with status");

    let project = scratch();
    shell("mkdir a b; touch CMakeLists.txt a/CMakeCache.txt b/CMakeCache.txt").dir(&project).output();
    assert_refused(test(project.path()), "several build folders, so name one: a, b");
    fs::write(project.path().join("Cargo.toml"), "[package").unwrap();
    assert_refused(test(project.path()), "could not build the tests");
}

#[test]
fn choices_that_leave_nothing_to_search() {
    assert_refused(test(kinds()).args(["--filter", "Nope"]), "--filter \"Nope\" matches no test");
    assert_refused(test(kinds()).args(["--skip", "."]), "no test is left after --skip");
    assert_refused(test(kinds()).args(["--filter", "Off"]), "no test was searched; Kind.DISABLED_Off is skipped");
}

#[test]
fn listings_that_crash_or_hang() {
    assert_refused(test(kinds()).env("LISTING", "crash"), "(`--gtest_list_tests`) crashed with signal 6");
    assert_refused(test(kinds()).args(["--timeout", "200ms"]).env("LISTING", "hang"), "timed out after 200ms");
}

#[test]
fn programs_that_cannot_be_controlled() {
    let built = |flags: &[&str]| Program::new("suite/plain.c").flags(flags).build();
    assert_refused(test(built(&["-static"])), "statically linked");
    let with_runtime = built(&["-fsanitize=thread", "-static-libtsan", "-s"]);
    assert_refused(test(&with_runtime), "ThreadSanitizer's runtime is linked into it");
    assert_refused(fuzz(&with_runtime, 1), "unthread test --instrument");
}

#[test]
fn bad_settings_and_damaged_schedules() {
    assert_refused(test(plain()).env("UNTHREAD_SLACK", "soon"), "UNTHREAD_SLACK");
    assert_refused(test(plain()).arg("--instrument"), "`unthread cc`");
    let directory = scratch();
    shell("mkdir -p unthread-out/plain; echo junk > unthread-out/plain/old.schedule").dir(&directory).output();
    assert_refused(test(plain()).dir(&directory), "unthread-out/plain/old.schedule");
}
