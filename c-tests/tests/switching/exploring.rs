use c_tests::*;

use crate::*;

#[test]
fn shared_accesses_are_explored() {
    each(&["increment", "late", "ticket", "stack"], |bug| {
        let failure = explore(bugs()).arg(bug).options(["--no-shrink"]).finds("signal");
        assert_ne!(schedule_line(&failure, "switch-at "), "");
        failure.assert_replays();
    });
    explore(optimised("switching/freed.c")).arg("write").finds("memory").assert_replays();
}

#[test]
fn a_lock_free_stack_is_proved_once_it_is_fixed() {
    let program = Program::new("cases/unmodified/hazard_no_recheck.c").flags(["-O2"]);
    explore(program.build()).finds("signal").assert_replays();
    let result = explore(program.define("FIXED").build()).passes();
    assert_eq!((&result["complete"], &result["accesses"]), (&json!(true), &json!("shared")));
}

#[test]
fn an_atomic_beside_unrelated_locks_is_seen() {
    let search = explore(optimised("cases/unmodified/unmodified_atomics.c")).options(["-n", "200"]).search();
    assert_eq!(search.json()["complete"], false, "{search}");
}

#[test]
fn accesses_under_a_lock_add_no_schedule() {
    let program = Program::new("../examples/counter.c").define("NDEBUG").build();
    for reduction in ["dpor", "none"] {
        let at = |level| explore(&program).options(["--reduction", reduction, "--switch", level]).passes();
        assert_eq!(at("auto")["schedules"], at("calls")["schedules"]);
    }
}

#[test]
fn a_search_that_could_not_see_all_the_code_is_not_complete() {
    let without_tables = Program::new("switching/bugs.c").flags(["-fno-asynchronous-unwind-tables"]).build();
    for search in [explore(without_tables).arg("increment"), explore(optimised("switching/generated.c"))] {
        let result = search.search().assert_status(3).json();
        assert_eq!((&result["limits"], &result["probes"]["whole"]), (&json!(["unprobed"]), &json!(false)));
    }
}

#[test]
fn threads_that_race_within_glibc_are_not_proved() {
    let library = Program::new("switching/copies.c").flags(["-O2", "-shared", "-fPIC"]).build();
    // The second program's `main` is the library's.
    let linked = Program::from_text("empty.c", "int unused;").flags([library.to_str().unwrap()]).build();
    let with_static_library = Program::new("switching/copies.c").flags(["-O2"]).static_library().build();
    each(&[optimised("switching/copies.c"), linked, with_static_library], |program| {
        for function in ["memset", "snprintf", "read"] {
            assert_eq!(explore(program).args([function, "locked"]).passes()["complete"], true);
            let racing = explore(program).args([function, "racing"]).search();
            assert_eq!(racing.assert_status(3).json()["limits"], json!(["unprobed"]));
        }
    });
}

#[test]
fn a_library_in_another_namespace_is_not_proved() {
    let plugin = Program::new("switching/plugin.c").define("PLUGIN").flags(["-O2", "-shared", "-fPIC"]).build();
    let flags = ["-O2", "-D_GNU_SOURCE", "-DNEW_NAMESPACE"];
    let search = explore(Program::new("switching/plugin.c").flags(flags).build()).arg(plugin).search();
    assert_eq!(search.assert_status(3).json()["limits"], json!(["unprobed"]));
}

#[test]
fn spins_on_racing_flags_that_nothing_ends_are_a_livelock() {
    explore(optimised("switching/two_flags.c")).options(["--no-shrink"]).finds("livelock").assert_replays();
}

/// With a bound on depth no random schedules follow the search, so it has to find a failure by itself.
fn search_alone(name: &str) -> Command {
    explore(optimised("switching/hidden.c")).arg(name).options(["--max-depth", "50000", "--no-shrink"])
}

#[track_caller]
fn assert_found(search: Command, kind: &str) {
    let failure = search.finds(kind);
    assert_eq!(failure.output.json()["warnings"], json!([]));
    failure.assert_replays();
}

#[test]
fn the_last_thread_races_with_those_that_have_finished() {
    let cases = [
        ("last_reads", "auto"),
        ("last_updates", "auto"),
        ("last_updates", "atomics"),
        ("last_looks_up", "auto"),
        ("last_sets_action", "auto"),
        ("last_sets_action", "calls"),
    ];
    each(&cases, |(name, level)| assert_found(search_alone(name).options(["--switch", level]), "signal"));
    let instrumented = Program::new("switching/hidden.c").instrumented().build();
    assert_found(explore(instrumented).arg("last_looks_up").options(["--max-depth", "50000"]), "signal");
}

#[test]
fn a_shared_thread_local_variable_is_explored() {
    assert_found(search_alone("thread_local_flag"), "signal");
}

#[test]
fn a_thread_can_write_between_two_reads_of_another() {
    assert_found(search_alone("second_read"), "signal");
}

#[test]
fn a_futex_call_without_glibc_is_a_step() {
    assert_found(search_alone("early_wake"), "deadlock");
}

#[test]
fn unseen_sharing_is_remembered_when_the_search_starts_again() {
    let result = search_alone("two_mappings").search().assert_status(3).json();
    assert_eq!([&result["limits"], &result["options"]["reduction"]], [&json!(["sharing"]), &json!("none")]);
}

#[test]
fn a_spin_that_counts_lets_the_others_run() {
    assert_found(search_alone("counting_spin"), "signal");
}

#[test]
fn releasing_memory_conflicts_with_its_uses() {
    each(&["unmapped", "protected", "large_block"], |name| assert_found(search_alone(name), "signal"));
    assert_found(search_alone("destructor"), "memory");
}

#[test]
fn calls_hide_neither_their_results_nor_the_accesses_around_them() {
    let names = ["join_result", "new_key", "across_membarrier", "across_dlopen"];
    each(&names, |name| assert_found(search_alone(name), "signal"));
}

#[test]
fn an_access_at_unknown_addresses_is_not_proved() {
    if is_x86_feature_detected!("avx2") {
        assert_eq!(search_alone("gathered").search().assert_status(3).json()["limits"], json!(["unprobed"]));
    }
}
