//! The models of real bugs, instrumented.

use c_tests::*;

use crate::{NO_RACES, NO_SHRINK, every_build, instrumented};

#[test]
fn memory_bugs_fail_by_themselves() {
    let table = read(source("cases/bugs/cases.tsv"));
    let files = table.lines().filter(|row| row.contains("\tmemory\t")).filter_map(|row| row.split('\t').next());
    let builds: Vec<_> =
        files.flat_map(|file| every_build(Program::new(format!("cases/bugs/{file}")).instrumented())).collect();
    each(&builds, |program| {
        fuzz(program.build(), 5_000).options(NO_RACES).options(NO_SHRINK).finds("signal").assert_replays();
    });
}

#[test]
fn no_fix_raises_a_report() {
    // The cases take the compilers and levels in turn.
    let fixed = |(turn, source)| every_build(Program::new(source).instrumented().define("FIXED")).swap_remove(turn % 4);
    let builds: Vec<_> = sources("cases/bugs").into_iter().enumerate().map(fixed).collect();
    each(&builds, |program| assert_eq!(fuzz(program.build(), 1_000).passes()["schedules"], 1_000));
}

#[test]
fn no_correct_program_raises_a_report() {
    each(&sources("cases/correct"), |source| {
        fuzz(Program::new(source).instrumented().build(), 200).passes();
    });
}

#[test]
fn private_work_does_not_hide_a_lost_update() {
    each(&every_build(instrumented("lost_update.c")), |program| {
        fuzz(program.build(), 2_000).options(NO_RACES).options(NO_SHRINK).finds("signal").assert_replays();
    });
}

#[test]
fn operations_give_their_results() {
    let fortified = instrumented("operations.c").define("_FORTIFY_SOURCE=2");
    each(&[instrumented("operations.c").flags(["-O0"]), instrumented("operations.c").clang(), fortified], |program| {
        run(program.build(), 0).output().assert_status(0);
    });
}
