//! The virtual clock, in ways that glibc cannot follow.

use std::collections::BTreeSet;

use c_tests::*;

#[test]
fn sleeps_cost_nothing_and_the_date_is_fixed() {
    let program = Program::new("threads/long_sleeps.c").build();
    let outcomes = Vec::from_iter(fuzz(program, 200).outcomes());
    let [only] = &outcomes[..] else {
        panic!("expected one outcome: {outcomes:?}");
    };
    assert!(only.starts_with("123 in 3 days from "), "{only}");
}

#[test]
fn slack_bounds_how_early_a_timer_fires() {
    let program = Program::new("threads/wait_for_worker.c").build();
    let table = [
        ("50", None, true),
        ("1000", None, false),
        ("50", Some("0"), false),
        ("1000", Some("2s"), true),
        ("3600000", Some("any"), true),
    ];
    each(&table, |&(wait_ms, slack, may_be_late)| {
        let slack = slack.map(|slack| format!("--slack={slack}"));
        let outcomes = fuzz(&program, 1_000).options(slack).arg(wait_ms).outcomes();
        let mut expected = BTreeSet::from(["in time".to_owned()]);
        expected.extend(may_be_late.then(|| "late".to_owned()));
        assert_eq!(outcomes, expected);
    });
}
