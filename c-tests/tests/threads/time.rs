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
        ("20", None, true),
        ("50", None, false),
        ("100", None, false),
        ("20", Some("0"), false),
        ("100", Some("100ms/wait"), true),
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

#[test]
fn no_way_of_polling_holds_a_thread_back_for_50_ms() {
    let program = Program::new("threads/eventually.c").build();
    let ways = [("sleep", "2000"), ("yield", "2000"), ("clock", "200"), ("lock", "200"), ("new-threads", "100")];
    each(&ways, |&(way, rounds)| _ = fuzz(&program, 100).args([way, rounds, "50"]).passes());
}

#[test]
fn threads_that_only_spin_reach_a_distant_deadline() {
    fuzz(Program::new("threads/spinners.c").build(), 8).options(["--max-steps", "5000000"]).passes();
}

/// The schedule and the seed come from release 0.1, and must never be made anew.
#[test]
fn a_released_schedule_keeps_its_long_delay_and_a_released_seed_only_a_short_one() {
    let program = Program::new("threads/wait_for_worker.c").build();
    let schedule = unthread(["run", "--schedule"]).options([source("threads/late_worker.schedule")]);
    schedule.program(&program).arg("100").output().assert_status(0).assert_stdout("late");
    let seed = unthread(["run", "--seed", "00000000000000000000000000000001"]).program(&program);
    seed.clone().arg("20").output().assert_stdout("late");
    seed.arg("100").output().assert_stdout("in time");
}
