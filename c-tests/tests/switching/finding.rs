use c_tests::*;

use crate::*;

#[test]
fn bugs_from_public_reports_are_found_and_their_fixes_pass() {
    let cases = [
        ("hazard_no_recheck.c", "signal"),
        ("ring_index_past_end.c", "signal"),
        ("strong_count_in_drop.rs", "deadlock"),
        ("park_token_eaten.rs", "deadlock"),
    ];
    each(&cases, |(file, kind)| {
        let program = Program::new(format!("cases/unmodified/{file}")).flags(["-O2"]);
        fuzz(program.build(), 5_000).options(["--no-shrink"]).finds(kind).assert_replays();
        fuzz(program.define("FIXED").build(), 1_000).passes();
    });
}

#[test]
fn any_build_switches_at_its_accesses() {
    let program = Program::new("switching/bugs.c");
    let builds = [
        program.clone().flags(["-O0"]),
        program.clone().flags(["-O2", "-s", "-fno-pie", "-no-pie"]),
        program.clone().flags(["-Os", "-fcf-protection", "-Wl,-z,noseparate-code"]),
        program.clone().clang().flags(["-O2"]),
        program.static_library().flags(["-O2"]),
    ];
    each(&builds, |build| {
        for bug in ["increment", "late", "ticket", "stack"] {
            fuzz(build.build(), 1_000).arg(bug).options(["--no-shrink"]).finds("signal").assert_replays();
        }
    });
}

#[test]
fn each_level_has_its_own_points() {
    let at = |level, bug| fuzz(bugs(), 2_000).arg(bug).options(["--switch", level]);
    at("calls", "ticket").passes();
    at("atomics", "ticket").finds("signal");
    at("atomics", "increment").passes();
    at("accesses", "increment").finds("signal");
    fuzz(bugs(), 2_000).arg("ticket").env("UNTHREAD_SWITCH", "calls").passes();
    at("often", "ticket").output().assert_status(2).assert_stderr_has("calls, atomics, accesses or auto");
}

#[test]
fn a_seed_alone_repeats_its_run_on_every_runner() {
    let seeds = ["snapshot", "fork", "exec"].map(|runner| {
        let options = ["--runner", runner, "--strategy", "pos", "--no-shrink"];
        fuzz(bugs(), 1_000).arg("increment").options(options).finds("signal").text("seed").to_owned()
    });
    assert!(seeds.iter().all(|seed| *seed == seeds[0]), "{seeds:?}");
    let by_hand = command(bugs()).arg("increment").env("LD_PRELOAD", bin("libunthread.so"));
    by_hand.env("UNTHREAD_SEED", &seeds[0]).output().assert_stderr_has("counter == 2");
}

#[test]
fn a_seed_of_the_first_families_switches_at_calls_unless_told_otherwise() {
    let steps = |options: &[&str]| {
        let run = run(bugs(), 1).arg("increment").options(options).env("UNTHREAD_VERBOSE", "true");
        run.output().stderr
    };
    assert!(!steps(&[]).contains("write"));
    assert_has(&steps(&["--switch", "accesses"]), &["write"]);
}

#[test]
fn a_library_that_is_loaded_late_is_patched() {
    let plugin = Program::new("switching/plugin.c").define("PLUGIN").flags(["-O2", "-shared", "-fPIC"]).build();
    for runner in ["snapshot", "fork"] {
        let search = fuzz(optimised("switching/plugin.c"), 1_000).arg(&plugin);
        search.options(["--runner", runner, "--no-shrink"]).finds("signal").assert_replays();
    }
    let flags = ["-O2", "-shared", "-fPIC", "-nostartfiles"];
    let without_init = Program::new("switching/plugin.c").define("PLUGIN").flags(flags).build();
    explore(optimised("switching/plugin.c")).arg(without_init).options(["--no-shrink"]).finds("signal");
}

#[test]
fn uses_of_freed_memory_are_reported() {
    let program = optimised("switching/freed.c");
    let cases = [
        ("write", ["use after free", "writes 4 bytes at offset 40", "freed.c:24"]),
        ("lock", ["use after free", "uses the mutex at offset 0", "freed.c:30"]),
        ("twice", ["double free", "frees block", "freed.c:18"]),
    ];
    each(&cases, |(name, words)| {
        let failure = fuzz(&program, 2_000).arg(name).options(["--switch", "accesses"]).finds("memory");
        assert_has(failure.text("message"), words);
        assert_has(failure.text("message"), &["free(session);"]);
        failure.assert_replays();
    });
    let large = fuzz(&program, 100).arg("large").finds("memory");
    assert_has(large.text("message"), &["use after free", "reads 64 bytes at offset 5000"]);
    fuzz(&program, 10).arg("churn").options(["--switch", "accesses"]).passes();
}

#[test]
fn calls_of_glibc_stand_for_their_accesses() {
    let program = optimised("switching/library_calls.c");
    let wrong_results = ["append", "strtok", "tsearch", "umask"].map(|name| (name, "signal"));
    let uses_after_free = ["strlen", "snprintf", "write", "realloc"].map(|name| (name, "memory"));
    each(&[wrong_results, uses_after_free].concat(), |&(name, kind)| {
        fuzz(&program, 5_000).arg(name).finds(kind).assert_replays();
        assert_eq!(explore(&program).arg(name).search().json()["complete"], false);
    });
    fuzz(&program, 100).arg("none").options(["--switch", "accesses"]).passes();
}

#[test]
fn the_code_between_marked_steps_is_atomic_unless_the_user_says_otherwise() {
    let program = optimised("switching/marked_steps.c");
    fuzz(&program, 2_000).passes();
    assert_eq!(explore(&program).passes()["complete"], true);
    fuzz(&program, 2_000).options(["--switch", "accesses"]).finds("signal").assert_replays();
}
