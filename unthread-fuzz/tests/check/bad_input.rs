//! Refusals name their cause and its place.

use unthread_fuzz::logic::{MAX_FORMULA_BYTES, MAX_NESTING, MAX_PROCESSES};

use crate::{HANDSHAKE, check, independent, run};

#[test]
fn syntax_errors_point_at_their_column() {
    for (formula, place) in [
        ("", "line 1, column 1:"),
        ("# only a comment\n", "line 1, column 1:"),
        ("a & & b", "line 1, column 5:"),
        ("(a | b\n", "line 1, column 7: expected `)`"),
        ("EYEY a", "line 1, column 6:"),
        ("a S b", "line 1, column 3:"),
        ("E(a)", "line 1, column 4: expected `S`"),
        ("A a", "line 1, column 3: expected `(`"),
        ("a <- b", "line 1, column 3:"),
        ("# é\r\na &\r\n\u{a0}é", "line 3, column 2:"),
    ] {
        check(HANDSHAKE, formula, &[]).assert_refused(&format!("property: {place}"));
    }
    run(HANDSHAKE, "", &["-t", "trace", "--formula", "a & $"]).assert_refused("\n    a & $\n        ^\n");
}

#[test]
fn bad_events_are_refused_with_their_index() {
    for (event, cause) in [
        ("7", "expected an event"),
        ("[]", "no name"),
        (r#"["", ["P1"], []]"#, "not empty"),
        (r#"["e", ["P1"]]"#, "no list of propositions"),
        (r#"["e", [], []]"#, "no participants"),
        (r#"["e", "P1", []]"#, "a list of participants"),
        (r#"["e", ["P3"], []]"#, "unknown process \"P3\""),
        (r#"["e", ["P0"], []]"#, "unknown process \"P0\""),
        (r#"["e", ["P99999999999"], []]"#, "unknown process"),
        (r#"["e", ["client"], []]"#, "unknown process \"client\""),
        (r#"["INIT", ["P3"], []]"#, "unknown process"),
        (r#"["e", ["P1"], [1]]"#, "a proposition"),
        (r#"["e", ["P1"], "a"]"#, "a list of propositions"),
        (r#"["e", ["P1"], [], [2.5, 0]]"#, "an integer"),
        (r#"["e", ["P1"], [], 2]"#, "a vector clock"),
        (r#"["e", ["P1"], [], [0, 0]]"#, "undeliverable"),
        (r#"["e", ["P1"], [], [-9223372036854775808]]"#, "undeliverable"),
        (r#"["e", ["P2"], [], [1]]"#, "undeliverable"),
        (r#"["e", ["P1"], [], [1, 0]]"#, "so is event 1"),
        (r#"["e", ["P1"], [], [4000000000, 0]]"#, "no event's clock has 2"),
    ] {
        let trace = format!(r#"{{"events": [["INIT", [], []], ["e", ["P1"], [], [1, 0]], {event}], "processes": 2}}"#);
        let ran = check(trace, "TRUE", &["--json"]);
        ran.assert_refused("trace: event 2");
        ran.assert_refused(cause);
    }
    let cycle = r#"{"processes": 2, "events": [["e", ["P1", "P2"], [], [1, 2]], ["f", ["P1", "P2"], [], [2, 1]]]}"#;
    check(cycle, "TRUE", &[]).assert_refused("event 0 (\"e\") is undeliverable: it waits for event 1");
}

#[test]
fn bad_files_are_refused() {
    for (trace, cause) in [
        ("", "not valid JSON"),
        ("[]", "expected a trace"),
        (r#"{"events": []}"#, "\"processes\" is missing"),
        (r#"{"processes": 1}"#, "\"events\" is missing"),
        (r#"{"processes": 0, "events": []}"#, "at least 1"),
        (r#"{"processes": 1, "events": {}}"#, "a list of events"),
        (r#"{"processes": 1, "events": [], "events": []}"#, "duplicate"),
        (r#"{"processes": 1, "events": []} {}"#, "trailing"),
    ] {
        check(trace, "TRUE", &[]).assert_refused(cause);
    }
    check(b"\xff\xfe{\0", "TRUE", &[]).assert_refused("UTF-16");
    check(HANDSHAKE, b"\xff\xfea\0", &[]).assert_refused("UTF-16");
    run("", "a", &["-t", "absent", "-p", "property"]).assert_refused("absent: No such file");
    run(HANDSHAKE, "a", &["-t", "trace"]).assert_refused("--property");
    check(HANDSHAKE, "a", &["--formula", "a"]).assert_refused("cannot be used with");
}

#[test]
fn inputs_are_never_overwritten() {
    for option in ["--log-file", "--svg"] {
        let ran = check(HANDSHAKE, "done", &[option, "./trace"]);
        ran.assert_refused("is an input");
        assert_eq!(ran.file("trace"), HANDSHAKE);
    }
}

#[test]
fn formulas_have_limits() {
    for (open, close) in [("(", ")"), ("!!", ""), ("EP ", ""), ("done <-> done -> done | done & E(done S ", ")")] {
        let nested = |depth| format!("{}done{}", open.repeat(depth), close.repeat(depth));
        assert_eq!(check(HANDSHAKE, nested(MAX_NESTING / 2), &[]).status, 0);
        check(HANDSHAKE, nested(10 * MAX_NESTING), &[]).assert_refused("nesting");
    }
    assert_eq!(check(HANDSHAKE, "done & ".repeat(50_000) + "done", &[]).status, 0);
    check(HANDSHAKE, format!("done{}& a", " ".repeat(MAX_FORMULA_BYTES)), &[]).assert_refused("limit");
}

#[test]
fn traces_have_limits() {
    assert_eq!(check(independent(MAX_PROCESSES, 0), "TRUE", &[]).status, 0);
    check(independent(MAX_PROCESSES + 1, 0), "TRUE", &[]).assert_refused("limit");
    // Sweeping up to the limit would take hundreds of millions of cuts in the first.
    for (processes, each) in [(3, 5000), (40, 10), (MAX_PROCESSES, 1)] {
        check(independent(processes, each), "a", &[]).assert_refused("too wide");
    }
    assert_eq!(check(independent(2, 9), "a", &["--max-width=10"]).status, 0);
    check(independent(2, 9), "a", &["--max-width=9"]).assert_refused("too wide");
}
