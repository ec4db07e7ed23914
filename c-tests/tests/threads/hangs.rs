//! Threads that take no more steps: spins in uninstrumented code, and waits that we do not schedule.

use c_tests::*;

fn spins(optimisation: &str) -> std::path::PathBuf {
    Program::new("hangs/spins.c").flags([optimisation]).build()
}

#[test]
fn a_spin_that_changes_nothing_gives_way_and_replays() {
    let loops = ["plain", "call", "backoff", "exchange", "locking", "kernel", "alarmed"];
    each(&["-O0", "-O2"], |optimisation| {
        let program = spins(optimisation);
        for name in loops {
            let traced = || run(&program, 3).arg(name).env("UNTHREAD_VERBOSE", "true").output();
            let (first, second) = (traced(), traced());
            first.assert_status(0).assert_stdout("done\n");
            assert_eq!(mask(&first.stderr), mask(&second.stderr), "{name}");
            fuzz(&program, 20).arg(name).passes();
        }
    });
}

#[test]
fn a_bug_behind_a_spin_is_found() {
    fuzz(Program::new("hangs/late_write.c").build(), 200).finds("signal").assert_replays();
}

#[test]
fn other_spins_are_reported_with_their_place_and_the_remedy() {
    each(&["-O0", "-O2"], |optimisation| {
        for name in ["counting", "endless"] {
            let output = run(spins(optimisation), 0).arg(name).output();
            output.assert_status(48).assert_stderr_has("spins.c:").assert_stderr_has("unthread_yield");
        }
    });
}

#[test]
fn a_long_computation_is_no_hang() {
    each(&["-O0", "-O2"], |optimisation| {
        run(spins(optimisation), 0).arg("computing").output().assert_status(0).assert_stdout("done\n");
    });
}

#[test]
fn a_signal_from_outside_interrupts_a_computation() {
    run(Program::new("hangs/interrupted.c").build(), 0).output().assert_status(0);
}

#[test]
fn a_wait_that_is_not_scheduled_is_named() {
    let output = run(Program::new("hangs/unmodelled.c").build(), 0).output();
    output.assert_status(46).assert_stderr_has("io_getevents").assert_stderr_has("unmodelled.c:");
}
