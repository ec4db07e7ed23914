//! A failure is found, a correct program is cleared, and nothing less than a proof is called one.

use std::collections::BTreeSet;

use c_tests::*;

use crate::oracle;

fn habit(name: &str) -> Command {
    let program = Program::new("explore/habits.c");
    explore(if name == "busy" { program.instrumented() } else { program }.build()).arg(name)
}

#[track_caller]
fn assert_cut_short(search: Command, limit: &str) {
    let output = search.search();
    let result = output.assert_status(3).assert_stderr_has("not complete: ").json();
    assert!(result["complete"] == false && result["limits"].as_array().unwrap().contains(&json!(limit)), "{output}");
}

/// Asserts that no schedule failed, and that the search either was complete or says what cut it short.
#[track_caller]
fn assert_no_alarm(output: &Output) {
    let result = output.json();
    assert!(result["schedules"].as_u64() > Some(0) && result["failures"] == json!([]), "{output}");
    let is_complete = result["limits"] == json!([]);
    assert!(result["complete"] == is_complete, "{output}");
    output.assert_status(if is_complete { 0 } else { 3 });
}

#[test]
fn each_known_bug_is_found_and_its_fix_is_not_blamed() {
    each(&sources("cases/bugs"), |path| {
        let is_about_memory = ["refcount_reread", "lazy_init_no_recheck"]
            .map(Some)
            .contains(&path.file_stem().and_then(|stem| stem.to_str()));
        let program = if is_about_memory { Program::new(path).instrumented() } else { Program::new(path) };
        let output = explore(program.build()).options(["--no-shrink"]).search();
        Failure { json: output.assert_status(1).json()["failures"][0].take(), output }.assert_replays();

        let schedules = if read(path).contains("fork()") { "100" } else { "3000" };
        assert_no_alarm(&explore(program.define("FIXED").build()).options(["-n", schedules]).search());
    });
}

#[test]
fn correct_programs_raise_no_alarm() {
    each(&sources("cases/correct"), |path| {
        assert_no_alarm(&explore(Program::new(path).build()).options(["-n", "2000"]).search());
    });
}

#[test]
fn loops_that_wait_end_and_hide_no_failure() {
    each(&["busy", "yield", "sleep", "lock", "try", "timed"], |name| {
        let bounded = habit(name).options(if *name == "timed" { &["--spins", "2"][..] } else { &[] });
        let result = bounded.passes();
        assert!(result["complete"] == true && (result["bounds"]["spins"].is_string() || *name == "yield"), "{result}");
        assert_eq!(result["not_covered"], json!({}));
        bounded.arg("broken").options(["--no-shrink"]).finds("signal").assert_replays();
    });
}

#[test]
fn a_loop_that_nothing_can_end_is_a_livelock() {
    habit("hopeless").options(["--max-steps", "100000", "--no-shrink"]).finds("livelock");
}

#[test]
fn sharing_that_no_call_shows_does_not_pass_for_a_proof() {
    let failure = habit("unseen").finds("deadlock");
    assert_eq!(failure.output.json()["complete"], false);
    failure.assert_replays();
}

#[test]
fn a_program_that_does_not_repeat_itself_is_not_searched() {
    habit("erratic").options(["--no-isolation"]).finds("nondeterministic");
}

#[test]
fn a_search_that_leaves_something_out_says_so() {
    assert_cut_short(oracle("mutex 6").options(["-n", "100"]), "stopped");
    assert_cut_short(oracle("mutex 20").options(["--time", "100ms"]), "stopped");
    assert_cut_short(oracle("mutex 2").options(["--max-depth", "5"]), "depth");
    assert_cut_short(habit("endless").options(["--max-depth", "10"]), "depth");
    assert_cut_short(oracle("mutex 6").options(["--max-memory", "1K"]), "memory");
    assert_cut_short(habit("processes"), "processes");
    assert_cut_short(habit("timed"), "spins");
}

#[test]
fn the_verdict_says_what_was_covered() {
    oracle("mutex 2").search().assert_status(0).assert_stderr_has("at every access that races");
    let calls = oracle("mutex 2").options(["--switch", "calls"]);
    calls.search().assert_status(0).assert_stderr_has("synchronisation only");
    let output = oracle("readers 2").search();
    let result = output.assert_status(0).assert_stderr_has("sequential consistency").json();
    let fields = ["accesses", "memory_model", "limits", "options"].map(|name| result[name].clone());
    let options =
        json!({"reduction": "dpor", "preemptions": null, "max_depth": null, "spins": null, "deadlocks": true});
    assert_eq!(fields, [json!("atomic"), json!("sc"), json!([]), options]);
    oracle("mutex 2").options(["--preemptions", "1"]).search().assert_stderr_has("at most 1 preemption");
}

#[test]
fn the_manual_shows_what_a_search_prints() {
    let counter = Program::new(root().join("examples/counter.c")).build();
    explore(counter).finds("signal").assert_replays();
    let page = read(root().join("docs/exploring.md"));
    let shown: BTreeSet<_> =
        page.lines().filter(|line| line.starts_with("unthread: ") && !line.contains(" s, ")).collect();
    let printed = oracle("mutex 6").search().stderr;
    assert_eq!(shown, printed.lines().skip(1).collect());
}

#[test]
fn threads_that_back_off_from_each_others_locks_finish() {
    let text = "#include <mutex>
        #include <thread>
                int main(int argc, char **) {
            std::mutex left, right;
            auto take = [](std::mutex *first, std::mutex *second) { std::scoped_lock both(*first, *second); };
            std::jthread one(take, &left, &right), two(take, &right, &left);
            if (argc > 1) std::jthread three(take, &left, &right);

        }";
    let search = explore(Program::from_text("back_off.cpp", text).build()).options(["--max-steps", "5000"]);
    assert_eq!(search.clone().options(["--spins", "1"]).arg("three").passes()["complete"], true);
    let result = search.search().assert_status(0).assert_stderr_has("not covered: a livelock").json();
    assert!(result["complete"] == true && result["not_covered"]["livelock"].is_string(), "{result}");
}

#[test]
fn memory_follows_the_steps_and_keeps_to_its_limit() {
    let program = Program::new("explore/long_runs.c").build();
    let search = |arguments: [&str; 2], limit| {
        explore(&program).options(["-j1", "-n", "2", "--max-memory", limit]).args(arguments)
    };
    assert_eq!(search(["threads", "2000"], "24M").passes()["complete"], true);
    each(&[["crowd", "1000"], ["locks", "1000"]], |&arguments| {
        assert_eq!(search(arguments, "24M").search().assert_status(3).json()["limits"], json!(["stopped"]));
    });
    assert_cut_short(search(["threads", "2000"], "500K"), "memory");
    // The library's records of the run pass the limit before the run ends.
    let cut = search(["threads", "50000"], "8M").search().assert_status(3).json();
    assert_eq!([&cut["limits"], &cut["schedules"]], [&json!(["memory"]), &json!(0)]);
}

#[test]
fn threads_that_lower_their_flags_for_each_other_finish() {
    let text = "#include <pthread.h>
        static _Atomic int flags[2];
        static void *enter(void *second) {
            for (flags[!!second] = 1; flags[!second]; flags[!!second] = 1) flags[!!second] = 0;
            flags[!!second] = 0;
            return 0;
        }
        int main(void) { pthread_t other; pthread_create(&other, 0, enter, flags); enter(0); pthread_join(other, 0); }";
    let search = explore(Program::from_text("polite.c", text).instrumented().build());
    assert_eq!(search.options(["--max-steps", "100000", "--preemptions", "2"]).passes()["complete"], true);
}
