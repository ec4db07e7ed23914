//! Threads that take no more steps: spins and busy threads in uninstrumented code, and waits that we do not schedule.

use c_tests::*;

fn spins(optimisation: &str) -> std::path::PathBuf {
    Program::new("hangs/spins.c").flags([optimisation]).build()
}

/// A seed of the given family. The last two bits of a newer family's seed are the level of `--switch`.
fn seed_of(family: u8, number: u64, level: u8) -> String {
    let bits = seed(number);
    format!("5eeded{family:02x}{}{level:02x}", &bits[8..30])
}

fn run_with(program: &std::path::Path, seed: &str) -> Command {
    unthread(["run", "--seed", seed]).program(program)
}

#[test]
fn a_spin_that_changes_nothing_gives_way_and_replays() {
    let loops = ["plain", "call", "backoff", "exchange", "locking", "kernel", "alarmed", "comparing"];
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

/// The orders are those that release 0.1.0 printed for the families 01 to 08.
#[test]
fn released_seeds_keep_their_runs_through_spins() {
    let orders = [
        "axabyxabyxby",
        "aaabbbyyyxxx",
        "aaabbbxxxyyy",
        "aababbxxxyyy",
        "axayaxbybxby",
        "aaaxxbbbyyyx",
        "axaaxbbxbyyy",
        "aaaxxybbbxyy",
    ];
    let program = Program::new("hangs/order.c").flags(["-O2"]).build();
    for (family, order) in (1..).zip(orders) {
        run_with(&program, &seed_of(family, family.into(), 0)).output().assert_status(0).assert_stdout(order);
    }
}

#[test]
fn a_bug_behind_a_spin_is_found() {
    fuzz(Program::new("hangs/late_write.c").build(), 200).finds("signal").assert_replays();
}

#[test]
fn a_spin_that_nothing_can_end_is_a_livelock_with_its_place() {
    each(&["-O0", "-O2"], |optimisation| {
        for name in ["endless", "alone"] {
            run(spins(optimisation), 0).arg(name).output().assert_status(48).assert_stderr_has("spins.c:");
        }
        fuzz(spins(optimisation), 20).arg("endless").options(["--no-shrink"]).finds("livelock").assert_replays();
    });
}

#[test]
fn a_busy_thread_is_preempted_at_the_same_place_in_every_replay() {
    let program = Program::new("hangs/busy.c").flags(["-O2"]).build();
    each(&["count", "sum", "hog", "recurse", "timer", "spin"], |name| {
        for level in 0..3 {
            let rounds = || run_with(&program, &seed_of(0x09, 1, level)).arg(name).output();
            let first = rounds();
            assert_ne!(first.assert_status(0).stdout, "0\n");
            rounds().assert_stdout(&first.stdout);
        }
        fuzz(&program, 20).arg(name).passes();
    });
}

#[test]
fn a_released_seed_preempts_a_busy_thread_in_the_end() {
    run(Program::new("hangs/busy.c").flags(["-O2"]).build(), 0).arg("count").output().assert_status(0);
}

#[test]
fn a_loop_whose_progress_no_probe_shows_is_no_livelock() {
    let program = Program::new("hangs/busy.c").flags(["-O2"]).build();
    for name in ["draw", "cycles"] {
        run(&program, 0).arg(name).output().assert_status(0).assert_stdout("1\n");
    }
}

#[test]
fn computing_takes_virtual_time() {
    let program = Program::new("cases/verdicts/stress_for_a_while.c").flags(["-O2"]).build();
    let output = run_with(&program, &seed_of(0x09, 1, 0)).output();
    // 0.2 s, at 100,000 ns for each round.
    let rounds: u32 = output.assert_status(0).stdout.trim().parse().unwrap();
    assert!((1_500..2_500).contains(&rounds), "{output}");
}

#[test]
fn a_long_round_takes_more_virtual_time_than_a_short_one() {
    let program = Program::new("hangs/busy.c").flags(["-O2"]).build();
    let output = run_with(&program, &seed_of(0x09, 1, 0)).arg("stride").output();
    // 2 ms and at most the 4 ms of a turn, at 250 ns for each round.
    let rounds: u32 = output.assert_status(0).stdout.trim().parse().unwrap();
    assert!((7_000..30_000).contains(&rounds), "{output}");
}

#[test]
fn a_spin_in_code_without_probes_is_unsupported_with_its_place() {
    let program = Program::new("switching/generated.c").build();
    each(&[&["spin"][..], &["spin", "counting"]], |arguments| {
        // In some schedules the other thread comes first, and there is no spin.
        let mut outputs = (0..20).map(|number| run(&program, number).args(*arguments).output());
        let output = outputs.find(|output| output.status != 0).unwrap();
        output.assert_status(46).assert_stderr_has("cannot patch").assert_stderr_has("loops at 0x");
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

#[test]
fn a_linked_library_does_not_take_its_own_variables_for_progress() {
    let program = Program::new("hangs/spins.c").static_library().build();
    run(&program, 0).arg("endless").output().assert_status(48);
}
