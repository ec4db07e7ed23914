//! Programs whose numbers of schedules are known from the literature, or by counting.

use c_tests::*;

use crate::oracle;

/// `make bench` has larger ones.
#[test]
fn there_is_one_schedule_for_each_order_of_conflicting_steps() {
    let counts = [
        ("fib_bench 4", 19_605),
        ("lastzero 10", 3_328),
        ("indexer 15", 4_096),
        ("readers 13", 8_192),
        ("mutex 6", 720),
        ("mutex 4 2", 2_520),
        ("filesystem 19", 64),
        ("trylock 2", 16),
        ("rwlock 3 2", 54),
        ("semaphore 4", 24),
    ];
    each(&counts, |&(words, count)| {
        let result = oracle(words).passes();
        assert_eq!([&result["schedules"], &result["complete"]], [&json!(count), &json!(true)]);
        assert_eq!(result["abandoned"], 0, "{words}");
        let runner = if count < 100 { "fork" } else { "auto" };
        assert_eq!(oracle(words).options(["-j2", "--runner", runner]).passes()["schedules"], count, "{words}");
        // Without reduction, most have far too many schedules to try all.
        let unreduced = oracle(words).options(["--reduction", "none", "-n", "200"]).search().json();
        assert_eq!(unreduced["failures"], json!([]), "{words}");
    });
}

#[test]
fn the_count_is_the_same_on_any_workers() {
    for options in [&["-j5"][..], &["--runner", "exec"]] {
        let (words, count) = if options.len() == 1 { ("lastzero 10", 3_328) } else { ("mutex 4", 24) };
        assert_eq!(oracle(words).options(options).passes()["schedules"], count, "{options:?}");
    }
}

#[test]
fn five_philosophers_have_thirty_ends_and_one_deadlock() {
    let search = oracle("philosophers 5");
    let result = search.clone().options(["--outcomes"]).search().assert_status(1).json();
    let count = |outcome: &Value| (outcome["status"].as_u64().unwrap(), outcome["count"].as_u64().unwrap());
    let mut counts: Vec<_> = result["outcomes"].as_array().unwrap().iter().map(count).collect();
    counts.sort_unstable();
    assert_eq!((counts, &result["complete"]), (vec![(0, 30), (41, 1)], &json!(true)));

    let failure = search.finds("deadlock");
    assert!(failure.json["seed"].is_null() && failure.json["preemptions"].as_u64() <= Some(2), "{}", failure.json);
    failure.assert_replays();
    assert_eq!(search.options(["--no-deadlocks"]).passes()["schedules"], 31);
}

#[test]
fn steps_and_choices_give_every_outcome() {
    assert_eq!(oracle("steps 3 3").outcomes().len(), 1_680);
    assert_eq!(oracle("choice 1").outcomes().len(), 244);
}

#[test]
fn a_bound_on_preemptions_keeps_every_order_within_it() {
    for (bound, orders) in [2, 6, 14, 18, 20].into_iter().enumerate() {
        assert_eq!(oracle("steps 2 3").options(["--preemptions", &bound.to_string()]).outcomes().len(), orders);
    }
}

#[test]
fn shards_divide_the_schedules() {
    let part = |shard| oracle("mutex 4 2").options(["--shard", shard]).passes()["schedules"].as_u64().unwrap();
    assert_eq!(["0/3", "1/3", "2/3"].map(part).iter().sum::<u64>(), 2_520);
}
