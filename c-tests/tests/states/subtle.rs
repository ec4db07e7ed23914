//! A proof covers what the library keeps for the program, and the scheduling points that were asked for.

use c_tests::{Command, Program, each, explore, json, shell};

fn program(name: &str) -> Command {
    explore(Program::new("states/subtle.c").build()).arg(name)
}

#[test]
fn states_that_differ_are_not_merged() {
    let names = [
        "thread_signal",
        "process_signal",
        "mask",
        "handler",
        "cancel_state",
        "set_timer",
        "first_member",
        "stack_in_frame",
    ];
    each(&names, |name| {
        let result = program(name).passes();
        assert!(result["complete"] == true && result["warnings"] == json!([ONE_THREAD]), "{result}");
        program(name).arg("broken").finds("signal").assert_replays();
    });
    program("exit_status").passes();
    let failure = program("exit_status").arg("broken").finds("exit");
    assert!(!failure.output.stderr.contains("unobserved"), "{}", failure.output);
    failure.assert_replays();
}

#[test]
fn what_a_program_cannot_observe_is_part_of_a_state() {
    let names_by_failure = [
        ("illegal", "dead_mutex dead_spin dead_cond dead_rwlock dead_semaphore dead_barrier"),
        ("deadlock", "parties futex_value periodic"),
        ("signal", "action_flags mutex_kind local_latch heap_latch key_value in_pipe in_socket in_eventfd"),
        ("signal", "in_datagram in_packet"),
    ];
    let cases: Vec<_> =
        names_by_failure.iter().flat_map(|&(kind, names)| names.split(' ').map(move |name| (kind, name))).collect();
    each(&cases, |&(kind, name)| {
        assert_eq!(program(name).passes()["complete"], true, "{name}");
        program(name).arg("broken").finds(kind);
    });
    explore(Program::new("states/subtle.c").instrumented().build()).args(["local_latch", "broken"]).finds("signal");
}

#[test]
fn a_cancelled_wait_differs_from_a_signalled_one() {
    let search = program("cancelled_waiter").options(["--no-spurious"]);
    assert_eq!(search.passes()["complete"], true);
    search.arg("broken").finds("signal");
}

#[test]
fn an_object_that_processes_share_has_to_be_observed() {
    assert_eq!(program("shared_semaphore").passes()["complete"], true);
    assert_eq!(program("shared_semaphore").arg("broken").search().assert_status(3).json()["limits"], json!(["shared"]));
}

#[test]
fn threads_that_the_state_names_are_not_interchangeable() {
    each(&["named_by_handle", "named_by_local"], |name| {
        let failure = program(name).options(["--symmetry"]).arg("broken").finds("signal");
        failure.output.assert_stderr_has("--symmetry was not used");
    });
}

#[test]
fn threads_with_locks_of_their_own_are_interchangeable() {
    let (plain, merged) = (program("own_locks").passes(), program("own_locks").options(["--symmetry"]).passes());
    assert!(merged["complete"] == true && merged["states"].as_u64() < plain["states"].as_u64(), "{merged}");
}

#[test]
fn an_atomic_that_counts_for_ever_has_to_be_forgotten() {
    assert_eq!(program("statistics").passes()["states"], 2);
    let output = program("statistics").arg("broken").search();
    assert_eq!(output.assert_status(3).assert_stderr_has("unthread_forget").json()["limits"], json!(["atomics"]));
}

const ONE_THREAD: &str = "the program never had two threads, so there was no order of threads to vary";

#[test]
fn a_timer_that_a_loop_outruns_leaves_the_search_incomplete() {
    assert_eq!(program("busy_under_timer").search().assert_status(3).json()["limits"], json!(["timers"]));
    assert_eq!(program("ticking").passes()["complete"], true);
}

#[test]
fn an_explicit_switch_is_followed_and_named() {
    let levels = [
        ("overlap", "atomics", "locked", "locked instructions"),
        ("late_race", "accesses", "all", "every memory access"),
    ];
    each(&levels, |&(name, level, accesses, words)| {
        let search = program(name).options(["--switch", level]);
        assert_eq!(search.search().assert_status(0).assert_stderr_has(words).json()["accesses"], accesses);
        search.arg("broken").finds("signal").assert_replays();
        program(name).arg("broken").search().assert_status(0).assert_stderr_has("synchronisation only");
    });
}

#[test]
fn failures_with_one_status_are_told_apart_by_their_checks() {
    each(&["snapshot", "fork"], |runner| {
        let output = program("three_checks").options(["--keep-going", "--runner", runner]).search();
        let result = output.assert_status(1).json();
        let failures = result["failures"].as_array().unwrap();
        assert_eq!(failures.len(), 3, "{output}");
        for (failure, word) in failures.iter().zip(["empty", "full", "stale"]) {
            assert!(failure["message"].as_str().unwrap().contains(word), "{output}");
            shell(failure["replay"].as_str().unwrap()).dir(&output.directory).output().assert_stderr_has(word);
        }
    });
}

#[test]
fn a_shard_that_alone_comes_to_observed_state_searches_it() {
    let text = r#"#include <unthread.h>
        static int value;
        int main(void) {
            if (unthread_choose(8) < 7) return 0;
            unthread_observe("value", &value, sizeof value);
            unthread_step("fail");
            return 1;
        }"#;
    let search = explore(Program::from_text("late.c", text).build());
    let statuses = ["0/3", "1/3", "2/3"].map(|shard| search.clone().options(["--shard", shard]).search().status);
    assert!(statuses.contains(&1), "{statuses:?}");
}

/// The step kills its own process the first time only, as if the kernel had done that for lack of memory.
#[test]
fn a_killed_run_leaves_the_search_incomplete() {
    let text = r#"#include <signal.h>
        #include <sys/stat.h>
        #include <unthread.h>
        static int value;
        int main(void) {
            unthread_observe("value", &value, sizeof value);
            unthread_step("die");
            if (mkdir("killed", 0700) == 0) raise(SIGKILL);
        }"#;
    let search = explore(Program::from_text("killed.c", text).build()).options(["--no-isolation", "--runner", "fork"]);
    assert_eq!(search.search().assert_status(3).json()["limits"], json!(["worker"]));
}

#[test]
fn the_reduction_does_not_hide_that_a_thread_has_yet_to_end() {
    let text = r#"#define _GNU_SOURCE
        #include <assert.h>
        #include <pthread.h>
        #include <unthread.h>
        static int done;
        static bool is_done(void *unused) { return (void)unused, done; }
        static void *finish(void *unused) { return done = 1, unused; }
        int main(void) {
            pthread_t thread;
            unthread_observe("done", &done, sizeof done);
            pthread_create(&thread, 0, finish, 0);
            unthread_await("done", is_done, 0);
            unthread_step("join");
            assert(pthread_tryjoin_np(thread, 0) == 0);
        }"#;
    explore(Program::from_text("try_join.c", text).build()).finds("signal").assert_replays();
}

#[test]
fn the_time_limit_covers_the_runs_after_the_search() {
    // Each step is slow, and a replay of a path takes many.
    let text = r#"#include <unthread.h>
        static int rounds;
        int main(void) {
            unthread_observe("rounds", &rounds, sizeof rounds);
            for (;; rounds++) {
                unthread_step("round");
                for (volatile int work = 0; work < 1000000; work++) {}
            }
        }"#;
    let search = explore(Program::from_text("slow_steps.c", text).build()).options(["--time", "200ms"]);
    let started = std::time::Instant::now();
    assert_eq!(search.search().assert_status(3).json()["limits"], json!(["stopped"]));
    assert!(started.elapsed().as_secs() < 5);
}
