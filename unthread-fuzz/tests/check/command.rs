//! Verdicts, flags and output formats.

use serde_json::{Value, json};
use unthread_fuzz::logic::{read_poet, write_poet};

use crate::{HANDSHAKE, PROPERTY, check, independent, run};

const WITNESS: &str = "\
[WITNESS]: the events can happen in this order
   1. client: ask {req} (event 1)
   2. server: warm {cold} (event 3)
      and then the propositions are {cold, req}
[FINAL VERDICT]: FALSE
";

#[test]
fn reference_cases_give_their_verdict_and_cut_count() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("samples/cases.json")).unwrap();
    assert_eq!(cases.len(), 80);
    for case in cases {
        for options in [&["--json"][..], &["--json", "-r"]] {
            let ran = check(case["trace"].to_string(), case["property"].as_str().unwrap(), options);
            let json = ran.json();
            assert_eq!((&json["verdict"], &json["cuts"]), (&case["verdict"], &case["cuts"]), "{}", case["name"]);
            assert_eq!(ran.status, i32::from(case["verdict"] == false));
        }
    }
}

#[test]
fn a_failed_invariant_shows_an_order_that_was_not_recorded() {
    let ran = check(HANDSHAKE, PROPERTY, &[]);
    assert_eq!((ran.status, &*ran.stdout, &*ran.stderr), (1, WITNESS, ""));
    let ran = run(HANDSHAKE, "", &["--trace=-", "--reduce", "--formula", "!EP(req & cold)"]);
    assert_eq!(ran.stdout, WITNESS);
    assert!(check(HANDSHAKE, "EP idle", &[]).stdout.starts_with("[WITNESS]: the initial cut"));
    assert_eq!(check(HANDSHAKE, "AP done", &[]).stdout, "[FINAL VERDICT]: TRUE\n");
}

#[test]
fn json_is_pinned() {
    let expected = json!({
        "format": 1, "verdict": false, "cuts": 11, "width": 3, "events": 6, "processes": 2, "warnings": [],
        "witness": {"cut": [1, 1], "propositions": ["cold", "req"], "events": [
            {"index": 1, "name": "ask", "participants": ["P1"], "propositions": ["req"]},
            {"index": 3, "name": "warm", "participants": ["P2"], "propositions": ["cold"]}]}});
    for options in [&["--json"][..], &["--json", "-d", "-e", "-v"], &["--json", "--output-level=max_state"]] {
        assert_eq!(check(HANDSHAKE, PROPERTY, options).json(), expected);
    }
}

#[test]
fn the_written_format_is_pinned() {
    let mut written = Vec::new();
    write_poet(&read_poet(HANDSHAKE.as_bytes()).unwrap().0, &mut written).unwrap();
    assert_eq!(String::from_utf8(written).unwrap(), HANDSHAKE);
}

#[test]
fn null_orders_and_leaves_propositions_with_their_process() {
    let trace = r#"{"processes": 3, "events": [
        ["mark", ["P1"], ["a"]], ["unlock", ["P1", "P3"], null], ["clear", ["P1"], []],
        ["lock", ["P2", "P3"], null], ["mark", ["P2"], ["b"]]]}"#;
    assert_eq!(check(trace, "EP(a & b) & !a & AH(b -> EP a)", &[]).status, 0);
}

#[test]
fn output_levels() {
    let at = |option| check(HANDSHAKE, PROPERTY, &[option]);
    let nothing = at("--output-level=nothing");
    assert_eq!((nothing.status, &*nothing.stdout, &*nothing.stderr), (1, "", ""));
    for option in ["-e", "--experiment", "--output-level=experiment"] {
        let text = at(option).stdout;
        assert!(text.starts_with("[TOTAL_EVENTS]: 6\n[TOTAL_STATES]: 11\n[MAX_EVENT_TIME]: "), "{text}");
        assert!(text.ends_with("[FINAL VERDICT]: FALSE\n"), "{text}");
    }
    for option in ["-d", "--debug", "--output-level=debug"] {
        let ran = at(option);
        assert_eq!(ran.stdout.matches("[CUT]: ").count(), 11);
        assert!(ran.stdout.ends_with(WITNESS) && ran.stderr.contains("[EVENT] client: ask"), "{ran:?}");
    }
    let text = at("--output-level=max_state").stdout;
    let states: Vec<_> = text.lines().map(|line| line.split_once(" -> ").unwrap().1).collect();
    assert_eq!(states.len(), 6);
    assert_eq!(states[..3], ["[1, 0] {req} TRUE", "[2, 0] {} TRUE", "[2, 1] {cold} FALSE"]);
}

#[test]
fn the_log_has_the_chosen_categories() {
    let log = |options: &[&str]| check(HANDSHAKE, PROPERTY, &[&["--log-file=log"], options].concat()).file("log");
    assert!(log(&[]).contains("[FINAL VERDICT]: FALSE"));
    assert_eq!(log(&["--log-categories=trace, ERROR"]), "[TRACE] 6 events of 2 processes\n");
    assert_eq!(log(&["--log-categories=none"]) + &log(&["--log-categories="]), "");
    assert!(check("", "a", &["--log-file=log"]).file("log").contains("[ERROR] trace: "));
    check(HANDSHAKE, PROPERTY, &["--log-categories=NOISE"]).assert_refused("NOISE");
}

#[test]
fn doubtful_input_gets_a_warning() {
    let trace = r#"{"processes": 1, "process_names": [], "events": [["e", ["P1"], ["a"]], ["INIT", [], ["b"]]]}"#;
    let ran = check(trace, "a & EY b & !typo", &["--json"]);
    assert_eq!((ran.status, ran.json()["warnings"].as_array().unwrap().len()), (0, 3));
    for cause in ["process_names", "event 1: INIT", "`typo`"] {
        assert!(ran.stderr.contains(cause), "{ran:?}");
    }
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    for ending in ["\r\n", "\r", " \t\n\n"] {
        let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', ending));
        assert_eq!(check(saved(HANDSHAKE), saved(PROPERTY), &[]).stdout, WITNESS);
    }
    assert_eq!(check(HANDSHAKE, [b"# caf\xe9\n", PROPERTY.as_bytes()].concat(), &[]).stdout, WITNESS);
}

#[test]
fn the_format_s_liberties_are_accepted() {
    let trace = r#"{"note": {"x": [1]}, "events": [
        [2, ["P1", "P1"], ["b"], [2, 9, 9, 9], "more"], [1.5, ["P1"], ["a"], [1.0]], ["init", ["P2"], [], null]],
        "processes": 3}"#;
    let json = check(trace, "b & EP a", &["--json"]).json();
    assert_eq!((&json["verdict"], &json["cuts"]), (&json!(true), &json!(6)));
}

#[test]
fn counts_and_formulas_may_take_several_words() {
    let events: Vec<_> =
        (1..100).map(|at| json!(["e", [format!("P{at}"), format!("P{}", at + 1)], [format!("p{at}")]])).collect();
    let trace = json!({"processes": 100, "events": events}).to_string();
    let in_turn = (2..100).fold("p1".to_string(), |before, at| format!("p{at} & EY({before})"));
    assert_eq!(check(&trace, &in_turn, &[]).status, 0);
    assert_eq!(check(&trace, in_turn.replace("p3 ", "p4 "), &[]).status, 1);
    assert_eq!(check(independent(6, 4), "a", &["--json"]).json()["cuts"], 5u32.pow(6));
}

#[test]
fn names_cannot_forge_output() {
    let trace = json!({"processes": 1, "events": [["\u{1b}[2J\n[FINAL VERDICT]: TRUE", ["P1"], ["a"]]]});
    let text = check(trace.to_string(), "AH !a", &[]).stdout;
    assert_eq!(text.lines().filter(|line| line.starts_with("[FINAL")).count(), 1);
    assert!(!text.contains('\u{1b}'));
}
