use c_tests::*;

use crate::*;

#[test]
fn the_text_lists_every_step_and_the_stacks_at_the_end() {
    let program = Program::new("explain/transfer.c").build();
    let trace = on_schedule("trace", &pinned("transfer", &program, "deadlock"), &program).output();
    assert_snapshot("explain/transfer.trace", &trace.assert_status(0).stdout);
}

#[test]
fn perfetto_gets_a_slice_for_each_step_with_holds_and_flows_that_pair_up() {
    let program = Program::new(LOST_WAKE_UP).build();
    let failure = pinned("lost_wake_up", &program, "deadlock");
    let trace =
        on_schedule("trace", &failure, &program).options(["--format", "perfetto"]).output().assert_status(0).json();
    let phase =
        |phase: &'static str| trace["traceEvents"].as_array().unwrap().iter().filter(move |event| event["ph"] == phase);
    assert_eq!(failure.json["steps"], phase("X").count());
    for (opens, closes) in [("b", "e"), ("s", "f")] {
        assert!(phase(opens).count() > 0 && phase(opens).count() == phase(closes).count());
        for (start, end) in phase(opens).zip(phase(closes)) {
            assert!(start["id"] == end["id"] && start["ts"].as_f64() < end["ts"].as_f64(), "{start} {end}");
        }
    }
    assert!(phase("i").any(|event| event["name"] == "deadlock: no thread can run"));
}

#[test]
fn labels_names_and_observed_values_stay_text() {
    let trace = unthread(["trace", "--seed", &seed(1)]).program(Program::new("explain/markup.c").build());
    let text = trace.output();
    assert_has(
        &text.stdout,
        &["takes the step \"<img src=x", "<b>level</b> = 3", "result: the program exited with status 3"],
    );
    assert!(!text.stdout.contains('\x1b'));

    let saved = trace.options(["-o", "run.JSON"]).output();
    let json: Value = serde_json::from_str(&read(saved.assert_stdout("").directory.join("run.JSON"))).unwrap();
    let mut events = json["traceEvents"].as_array().unwrap().iter();
    assert!(events.any(|event| event["args"]["name"] == r#"1 "</script>"\u{1b}[2J""#), "{json}");
}
