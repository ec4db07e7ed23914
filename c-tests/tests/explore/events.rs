//! From `unthread_event` to `check`, and `--property`.

use std::fs;
use std::path::{Path, PathBuf};

use c_tests::*;

fn example() -> Program {
    Program::new(root().join("examples/early_unlock.c"))
}

fn example_property() -> PathBuf {
    root().join("examples/early_unlock.pctl")
}

fn poet(program: &Path) -> Command {
    unthread(["trace", "--format", "poet", "--seed", "00000000000000000000000000000001"]).program(program)
}

fn with_property(search: Command, path: &Path) -> Command {
    search.options([Path::new("--property"), path])
}

#[test]
fn one_passing_run_shows_an_overlap_that_did_not_happen() {
    let (broken, fixed) = (example().build(), example().define("FIXED").build());
    command(&broken).output().assert_status(0);
    let check = unthread(["check", "-t", "-", "-p"]).arg(example_property());
    let trace = poet(&broken).output();
    let events = trace.assert_status(0).json()["events"].take();
    let marks: Vec<_> = events.as_array().unwrap().iter().map(|event| &event[2]).filter(|set| !set.is_null()).collect();
    assert_eq!(marks, [&json!(["early"]), &json!([]), &json!(["late"]), &json!([])]);
    let verdict = check.clone().stdin(trace.stdout).output();
    verdict.assert_status(1).assert_stdout_has("the propositions are {early, late}");
    assert!(read(root().join("docs/check.md")).contains(&verdict.stdout), "the manual lacks {verdict}");
    check.stdin(poet(&fixed).output().stdout).output().assert_status(0).assert_stdout("[FINAL VERDICT]: TRUE\n");
}

#[test]
fn fuzz_reports_a_false_verdict_and_its_replay_repeats_it() {
    let broken = example().build();
    for runner in ["snapshot", "fork", "exec"] {
        let search = with_property(fuzz(&broken, 100), &example_property()).options(["--runner", runner]);
        let failure = search.finds("property");
        assert!(failure.json["status"] == 49 && failure.text("message").contains("marks {late}"), "{}", failure.output);
        failure.assert_replays().assert_stderr_has("early_unlock.pctl is false");
    }
    let in_shell = fuzz("sh", 100).args(["-c", "\"$0\"; true"]).arg(&broken);
    with_property(in_shell, &example_property()).finds("property").assert_replays();
    let shrink = unthread(["shrink", "--seed", &seed(1), "-o", "small", "--json"]).program(&broken);
    assert_eq!(with_property(shrink, &example_property()).output().assert_status(0).json()["kind"], "property");
    let fixed = with_property(fuzz(example().define("FIXED").build(), 500), &example_property()).passes();
    assert_eq!(fixed["warnings"], json!([]));
}

#[test]
fn synchronisation_orders_events_and_nothing_else_does() {
    let directory = scratch();
    let property = directory.path().join("apart.pctl");
    fs::write(&property, "AH !(a & b) & EP with_a_name_that_is_longer_than_a_piece_of_the_log").unwrap();
    let source = Program::new("explore/sections.c");
    let (plain, instrumented) = (source.build(), source.instrumented().build());
    let search = |program, way| with_property(fuzz(program, 60), &property).arg(way);
    for way in ["create", "join", "writer", "condition", "semaphore", "barrier", "pipe", "once", "step", "await"] {
        search(&plain, way).passes();
    }
    search(&instrumented, "atomic").passes();
    for way in ["sleep", "readers"] {
        assert_eq!(search(&plain, way).finds("property").json["found_after"], 1);
    }
}

#[test]
fn a_property_that_cannot_mean_what_it_says_is_pointed_out() {
    let (directory, program) = (scratch(), example().build());
    let property = directory.path().join("property");
    let search = with_property(fuzz(&program, 5), &property);
    search.search().assert_status(2).assert_stderr_has("No such file");
    fs::write(&property, "AH !(early & & late)").unwrap();
    search.search().assert_status(2).assert_stderr_has("line 1, column 14");
    fs::write(&property, "AH !(early & lates)").unwrap();
    search.search().assert_status(0).assert_stderr_has("no run marked the proposition `lates`");

    let unmarked = poet(Path::new("true")).output();
    unmarked.assert_status(0).assert_stderr_has("never called unthread_event");
    unthread(["check", "-t", "-", "--formula", "TRUE"]).stdin(unmarked.stdout).output().assert_status(0);
}
