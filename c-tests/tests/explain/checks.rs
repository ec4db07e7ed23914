//! Failures that share an exit status go by the check that failed.

use c_tests::*;

use crate::*;

/// The reports of a search that goes on after a failure, each of which replays.
fn reports(style: &str, options: &[&str]) -> Vec<String> {
    let search = fuzz(Program::new("explain/two_checks.c").build(), 200).arg(style);
    let output = search.options(["--keep-going"]).options(options).search();
    let failures = output.assert_status(1).json()["failures"].as_array().unwrap().clone();
    let report = |json| {
        let failure = Failure { json, output: output.clone() };
        failure.assert_replays();
        failure.text("message").to_owned()
    };
    let mut reports: Vec<String> = failures.into_iter().map(report).collect();
    reports.sort();
    reports
}

#[track_caller]
fn assert_headlines(reports: &[String], beginnings: &[&str]) {
    let matches = reports.iter().zip(beginnings).all(|(report, beginning)| report.starts_with(beginning));
    assert!(matches && reports.len() == beginnings.len(), "{}", reports.join("\n\n"));
}

#[test]
fn each_failed_check_is_reported_once_at_its_line() {
    each(&["snapshot", "exec"], |runner| {
        let reports = reports("places", &["--runner", runner]);
        assert_headlines(&reports, &["Failure: started", "Failure: total == 2"]);
        assert_has(&reports[1], &["two_checks.c:57:5", "57 |     EXPECT(total == 2,", "int seen = total;"]);
    });
}

#[test]
fn a_check_that_always_fails_hides_no_other() {
    let reports = reports("broken", &[]);
    assert_headlines(&reports, &["Failure: started", "Failure: strcmp(style", "Failure: total == 2"]);
    assert_has(&reports[2], &["also in this run at ", "two_checks.c:45: Failure: strcmp(style"]);
}

#[test]
fn a_program_that_prints_a_message_and_exits_goes_by_the_message() {
    let exited = |message: &str| format!("the program exited with status 1 after printing `{message}");
    assert_headlines(&reports("words", &[]), &[&exited("an update was lost"), &exited("the thread has not started")]);
}

#[test]
fn a_short_name_is_not_taken_for_a_mangled_type() {
    let race = find(&Program::new("explain/short_names.c").instrumented().build(), "race");
    assert_has(race.text("message"), &["thread 1 (f)", "`x`"]);
}
