//! A failure that needs a thread to be held back says so at its top.

use c_tests::*;

use crate::*;

fn top(failure: &Failure) -> &str {
    failure.text("message").split("\n\n").next().unwrap()
}

#[test]
fn the_least_delay_is_given_with_the_line_of_the_sleep() {
    let failure = find(&Program::new("cases/bugs/sleep_for_periodic_flush.cpp").build(), "signal");
    let headline = "assertion failed: on_disk == 2 (SIGABRT), with a thread held back for 20 ms\n";
    let cause = "sleep_for_periodic_flush.cpp:35: `std::this_thread::sleep_for(10 * period);`";
    assert_has(top(&failure), &[headline, "this needs thread 1 to be held back for 20 ms", cause]);
    failure.assert_replays().assert_stderr_has("held back for 20 ms");
}

#[test]
fn many_short_sleeps_add_up_and_a_busy_wait_counts_too() {
    let program = Program::new("threads/eventually.c").build();
    each(&[("sleep", "ends its sleep at "), ("clock", "keeps polling at ")], |&(way, cause)| {
        let failure = fuzz(&program, 2_000).args([way, "1", "10"]).finds("signal");
        let delay = top(&failure).split_once("to be held back for ").and_then(|(_, rest)| rest.split_once(" ms"));
        assert!(delay.is_some_and(|(length, _)| (9.0..=11.0).contains(&length.parse().unwrap())), "{}", top(&failure));
        assert_has(top(&failure), &[cause, "eventually.c:"]);
    });
}

#[test]
fn a_failure_that_also_comes_without_a_delay_is_shown_without_one() {
    let program = Program::new("explain/delay_optional.c").build();
    each(&[(0, None), (1, None), (0, Some("--no-shrink")), (1, Some("--no-shrink"))], |&(number, shrinking)| {
        let failure = fuzz(&program, 2_000).options(["--seed", &seed(number)]).options(shrinking).finds("signal");
        assert!(!failure.text("message").contains("held back"), "{}", failure.text("message"));
    });
}
