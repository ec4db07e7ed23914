//! The verdicts of the classic models, under each fairness.

use std::path::PathBuf;

use c_tests::{Program, each, explore, read, shell};

use crate::agreement::assert_plainest_search_agrees;
use crate::{example, labelled_steps, violations};

fn model(name: &str) -> PathBuf {
    if name == "classic" { Program::new("states/classic.c").build() } else { example(name) }
}

/// A model with its arguments, and what it violates without fairness, with weak and with strong.
const VERDICTS: &[(&str, [&str; 3])] = &[
    ("bank", ["balanced"; 3]),
    ("bank repaired", [""; 3]),
    ("wires one", ["balanced", "", ""]),
    ("wires any", ["balanced, solvent", "solvent", "solvent"]),
    ("wires two", ["balanced, solvent", "solvent", "solvent"]),
    ("wires check", ["balanced, solvent", "solvent", "solvent"]),
    ("wires atomic", ["balanced", "", ""]),
    ("classic count-twice", ["four"; 3]),
    ("classic count-five-times", ["positive", "", ""]),
    ("peterson thrice", ["enters, keeps entering", "keeps entering", "keeps entering"]),
    ("peterson", ["enters, keeps entering", "", ""]),
    ("philosophers", ["deadlock, eats"; 3]),
    ("philosophers reversed", ["eats", "", ""]),
    ("philosophers ordered", ["eats", "", ""]),
    ("philosophers ordered endless", ["eats, keeps eating", "eats, keeps eating", ""]),
    ("car unfair", ["gone"; 3]),
    ("car weak", ["gone", "gone", ""]),
    ("car strong", ["gone", "gone", ""]),
    ("classic lamps", ["green, green again, green for good", "green for good", "green for good"]),
    ("classic polling", ["consumed", "", ""]),
    ("classic queue", [""; 3]),
    ("classic queue careless", ["bounded"; 3]),
    ("classic requeue", ["deadlock"; 3]),
    ("classic requeue two-readers", ["deadlock"; 3]),
    ("classic never", ["deadlock"; 3]),
    ("classic scan", ["duplicate", "", ""]),
];

#[test]
fn verdicts_hold_and_counterexamples_replay() {
    each(VERDICTS, |(command, expected)| {
        let words: Vec<&str> = command.split(' ').collect();
        for (fairness, expected) in ["unfair", "weak", "strong"].into_iter().zip(expected) {
            let search = explore(model(words[0])).args(&words[1..]).arg(fairness);
            let output = search.clone().options(["--keep-going"]).search();
            let result = output.assert_status(i32::from(!expected.is_empty())).json();
            assert_eq!(violations(&result).join(", "), *expected, "{fairness}: {output}");
            assert_eq!(result["complete"], true, "{output}");
            if fairness == "weak" {
                assert_plainest_search_agrees(&search, &result);
            }
            for failure in result["failures"].as_array().unwrap() {
                let replay = shell(failure["replay"].as_str().unwrap()).dir(&output.directory).output();
                let headline = failure["message"].as_str().unwrap().lines().next().unwrap();
                replay.assert_status(if failure["kind"] == "deadlock" { 41 } else { 49 }).assert_stderr_has(headline);
            }
        }
    });
}

#[test]
fn safety_counterexamples_are_shortest() {
    let cases = [
        ("wires any", "property", 1),
        ("wires two", "property", 2),
        ("wires check", "property", 6),
        ("peterson swapped", "property", 8),
        ("philosophers", "deadlock", 6),
        ("classic requeue", "deadlock", 16),
        ("classic requeue two-readers", "deadlock", 18),
    ];
    each(&cases, |&(command, kind, steps)| {
        let words: Vec<&str> = command.split(' ').collect();
        let failure = explore(model(words[0])).args(&words[1..]).finds(kind);
        assert_eq!(labelled_steps(&read(failure.schedule())), steps);
    });
}

#[test]
fn the_trace_of_a_lasso_shows_labels_values_and_the_loop() {
    let car = example("car");
    let failure = explore(&car).finds("property");
    let trace = c_tests::unthread(["trace", "--schedule"]).options([failure.schedule()]).program(&car).output();
    let text = trace.to_string();
    let cycle = text.split_once("the loop begins here").unwrap_or_else(|| panic!("no loop in {text}")).1;
    for shown in ["change", "green = 1", "green = 0"] {
        assert!(cycle.contains(shown), "no {shown} in the loop of {text}");
    }
}

#[test]
fn an_endless_loop_fails_only_if_termination_is_required() {
    let peterson = || explore(example("peterson")).options(["--termination"]);
    // Every fair run of three rounds ends, so only a property of the model can fail.
    let bounded = peterson().arg("thrice").options(["--keep-going"]).search();
    assert_eq!(violations(&bounded.json()), ["keeps entering"], "{bounded}");
    assert_eq!(bounded.json()["complete"], true);
    let failure = peterson().finds("livelock");
    failure.assert_replays().assert_stderr_has("need not end");
    explore(example("bank")).options(["--termination"]).arg("repaired").passes();
    explore(example("bank")).options(["--termination"]).args(["repaired", "unfair"]).finds("livelock");
}

#[test]
fn the_lossy_channel_has_fifteen_histories() {
    assert_eq!(explore(example("lossy_channel")).outcomes().len(), 15);
}

#[test]
fn a_small_graph_is_drawn() {
    let output = explore(example("car")).options(["--graph", "car.svg"]).search();
    let picture = read(output.directory.join("car.svg"));
    assert!(picture.contains("<svg") && picture.contains("change"), "{picture}");
    assert_eq!(Some(picture.matches(">gone = ").count() as u64), output.json()["states"].as_u64());
}
