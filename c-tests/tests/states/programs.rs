//! Programs that observe their state and use the rest of POSIX too, and the limits of a search.

use c_tests::{Command, Program, each, explore};

use crate::agreement::assert_plainest_search_agrees;
use crate::violations;

fn program(name: &str) -> Command {
    explore(Program::new("states/programs.c").build()).arg(name)
}

/// Each program, and how its broken variant fails.
const PROGRAMS: &[(&str, &str)] = &[
    ("semaphore", "signal"),
    ("barriers", "signal"),
    ("cycle", "deadlock"),
    ("late_threads", "property"),
    ("timeout", "signal"),
    ("sleeper", "property"),
    ("spinners", "livelock"),
    ("pipes", "signal"),
    ("sleeps", "signal"),
    ("heartbeat", "signal"),
    ("results", "signal"),
    ("growing_heap", "signal"),
    ("late_change", "signal"),
    ("dead_frame", "property"),
    ("freed_block", "property"),
    ("call_chains", "property"),
    ("assumption", "property"),
    ("locals_of_main", "property"),
];

#[test]
fn correct_programs_are_proved_and_broken_ones_fail() {
    each(PROGRAMS, |&(name, kind)| {
        let result = program(name).passes();
        assert_eq!(result["complete"], true);
        assert_plainest_search_agrees(&program(name), &result);
        program(name).arg("broken").finds(kind).assert_replays();
    });
}

#[test]
fn every_runner_finds_the_same_states() {
    each(&["barriers", "timeout", "late_threads", "heartbeat"], |name| {
        let states = ["snapshot", "fork", "exec"]
            .map(|runner| program(name).options(["--runner", runner]).passes()["states"].take());
        assert!(states.iter().all(|count| *count == states[0]), "{states:?}");
    });
}

#[test]
fn the_compiler_and_its_optimiser_change_no_verdict() {
    let pool = Program::new("states/pool.cpp");
    each(&[pool.clone().flags(["-O0"]), pool.flags(["-O2"]).clang()], |pool| {
        assert_eq!(explore(pool.build()).passes()["observed_states"], 31);
        explore(pool.build()).arg("broken").finds("property").assert_replays();
    });
    let queue = Program::new(c_tests::root().join("examples/queue.c")).define("RECHECK");
    each(&[queue.clone().flags(["-O0"]), queue.flags(["-O2"]).clang()], |queue| {
        assert_eq!(explore(queue.build()).options(["--no-spurious"]).passes()["observed_states"], 21);
    });
}

#[test]
fn instrumented_code_switches_inside_a_statement() {
    let atomics = || explore(Program::new("states/programs.c").instrumented().build()).arg("atomics");
    assert_eq!(atomics().passes()["complete"], true);
    atomics().arg("broken").finds("signal").assert_replays();
}

#[test]
fn allowed_deadlocks_are_states_that_last() {
    let failure = program("cycle").options(["--no-deadlocks"]).arg("broken").finds("property");
    failure.assert_replays().assert_stderr_has("no thread can move");
}

#[test]
fn unobserved_state_gives_a_warning_and_neither_a_proof_nor_a_failure() {
    let output = program("hidden_counter").search();
    output.assert_status(3).assert_stderr_has("unobserved").assert_stderr_has("\"count\"");
}

#[test]
fn a_child_process_leaves_the_search_incomplete() {
    program("forks").search().assert_status(3).assert_stderr_has("not complete: a child process");
}

#[test]
fn the_first_shard_searches_the_graph_and_a_report_keeps_its_verdict() {
    let [first, second] = ["0/2", "1/2"].map(|shard| program("dodgers").options(["--shard", shard]).search());
    first.assert_status(0).assert_stderr_has("proved:").assert_stderr_has("not covered: a livelock");
    assert!(!second.assert_status(0).assert_stderr_has("shard 0 searches").stderr.contains("proved:"));
    for (name, output) in [("0.json", &first), ("1.json", &second)] {
        std::fs::write(first.directory.join(name), output.json().to_string()).unwrap();
    }
    let report = c_tests::unthread(["report", "--json", "1.json", "0.json"]).dir(&first.directory).output();
    let total = report.assert_status(0).assert_stderr_has("not covered: a livelock").json();
    for field in ["complete", "states", "transitions", "bounds", "not_covered", "limits"] {
        assert_eq!(total[field], first.json()[field], "{field}");
    }
}

#[test]
fn no_write_leaks_from_one_state_into_another() {
    assert_eq!(program("rare_write").passes()["states"], 36_002);
}

#[test]
fn symmetry_merges_replicas_and_keeps_failures() {
    let states = |command: Command| command.passes()["states"].as_u64().unwrap();
    let (all, merged) = (states(program("replicas")), states(program("replicas").options(["--symmetry"])));
    assert!(merged * 8 < all, "{merged} of {all}");
    let steps = |command: Command| command.arg("broken").finds("property").json["steps"].take();
    assert_eq!(steps(program("replicas")), steps(program("replicas").options(["--symmetry"])));
    program("cycle").options(["--symmetry"]).search().assert_status(0).assert_stderr_has("--symmetry was not used");
}

#[test]
fn symmetry_survives_joins_and_hides_nothing_between_them() {
    let plain = program("joined_replicas").options(["--reduction", "none"]);
    let symmetric = plain.clone().options(["--symmetry"]);
    let [all, merged] = [&plain, &symmetric].map(|search| search.passes()["states"].as_u64().unwrap());
    assert!(merged * 4 < all, "{merged} of {all}");
    symmetric.arg("broken").finds("signal").assert_replays();
    let early = program("early_reader").options(["--symmetry"]);
    assert!(early.passes()["bounds"]["symmetry"].is_string());
    early.arg("broken").finds("signal").assert_replays();
}

#[test]
fn a_search_that_is_cut_short_says_so() {
    let limits = [["--max-depth", "50"], ["--max-memory", "100K"], ["--time", "200ms"], ["-n", "30"]];
    each(&limits, |limit| {
        let output = program("unbounded").options(limit).search();
        let result = output.assert_status(3).assert_stderr_has("not complete").assert_stderr_has(limit[0]).json();
        assert!(result["complete"] == false && result["states"].as_u64() > Some(0), "{output}");
    });
    assert_eq!(program("unbounded").options(limits[0]).search().json()["states"], 51);
    let wide = |jobs| program("widening").options([jobs, "--max-depth", "25"]).search().json()["states"].take();
    assert_eq!(wide("-j1"), wide("-j3"));
}

#[test]
fn keep_going_reports_each_failure_once() {
    let output = program("two_invariants").options(["--keep-going"]).search();
    let result = output.assert_status(1).json();
    assert_eq!(violations(&result), ["clear", "few", "signal"]);
    for failure in result["failures"].as_array().unwrap() {
        let replay = c_tests::shell(failure["replay"].as_str().unwrap()).dir(&output.directory).output();
        assert_eq!(failure["status"], replay.status);
    }
    assert_eq!(violations(&program("two_invariants").search().json()), ["clear"]);
}

#[test]
fn a_predicate_may_not_lock() {
    assert!(program("impure_predicate").finds("unsupported").text("message").contains("predicate"));
}

#[test]
fn input_from_a_pipe_reaches_the_search_of_states() {
    let text = r#"#include <stdio.h>
        #include <unthread.h>
        static int letter;
        int main(void) { unthread_observe("letter", &letter, sizeof letter); letter = getchar(); return letter == 'x'; }"#;
    let search = explore(Program::from_text("reads.c", text).build()).options(["--stdin", "-"]);
    search.clone().stdin("y").passes();
    search.stdin("x").finds("exit").assert_replays();
}
