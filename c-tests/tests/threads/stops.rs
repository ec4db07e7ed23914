//! One small program for each way to be stopped, with the report expected of it.

use c_tests::*;

fn assert_reports(directory: &str, status: i32) {
    each(&sources(directory), |source| {
        let program = Program::new(source).linked().build();
        let run = |number| command(&program).env("UNTHREAD_SEED", seed(number));
        let report = run(0).env("UNTHREAD_SPURIOUS", "false").output();
        report.assert_status(status);
        assert_snapshot(source.with_extension("stderr"), &report.stderr);
        for number in 1..10 {
            let output = run(number).env("UNTHREAD_SPURIOUS", "false").output();
            output.assert_status(status);
        }
    });
}

#[test]
fn illegal_operations_are_reported() {
    assert_reports("illegal", 42);
}

#[test]
fn deadlocks_are_reported() {
    assert_reports("deadlock", 41);
}

#[test]
fn spurious_wake_ups_do_not_hide_a_deadlock() {
    let program = Program::new("deadlock/never_signalled.c").linked().build();
    for number in 0..50 {
        run(&program, number).output().assert_status(41);
    }
}

#[test]
fn without_strict_checks_programs_go_on_as_on_glibc() {
    let tolerated = [
        "cond_use_destroyed",
        "cond_wait_unlocked",
        "detach_twice",
        "join_detached",
        "mutex_destroy_held",
        "mutex_destroy_in_wait",
        "mutex_unlock_foreign",
        "mutex_unlock_free",
        "mutex_use_destroyed",
        "rwlock_destroy_held",
        "rwlock_unlock_foreign",
        "semaphore_use_destroyed",
        "spin_unlock_foreign",
    ];
    each(&tolerated, |name| {
        let program = Program::new(format!("illegal/{name}.c")).linked().build();
        let lenient = run(program, 0).options(["--no-strict"]);
        lenient.output().assert_status(0);
    });
}

#[test]
fn a_stack_overflow_is_named() {
    let program = Program::new("threads/stack_overflow.c").build();
    run(&program, 0).output().assert_status(128 + libc::SIGSEGV).assert_stderr_has("stack");
    fuzz(&program, 10).finds("signal").assert_replays();
}
