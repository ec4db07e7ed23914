//! Committed samples of the released formats. A change that breaks one breaks users' files too,
//! so `UNTHREAD_GEN` does not write them: mend the change, not the sample.

use std::fs;
use std::path::PathBuf;

use c_tests::*;

use crate::{RUNNERS, behaviours};

/// These follow the machine, the wording or the tuning of the search. Only their types are fixed.
const LOOSE: [&str; 8] =
    ["seconds", "distinct_schedules", "last_new_schedule", "message", "signature", "schedule", "replay", "program"];

fn sample(name: &str) -> PathBuf {
    source("driver/samples").join(name)
}

fn relay() -> Program {
    Program::new(sample("relay.c"))
}

/// Asserts that `actual` has all that `expected` has. It may have more fields.
fn assert_keeps(expected: &Value, actual: &Value, path: &str) {
    match (expected, actual) {
        (Value::Object(fields), Value::Object(found)) => {
            for (name, field) in fields {
                let path = format!("{path}/{name}");
                assert_keeps(field, found.get(name).unwrap_or_else(|| panic!("{path} is gone")), &path);
            }
        }
        (Value::Array(items), Value::Array(found)) if items.len() == found.len() => {
            items.iter().zip(found).for_each(|(item, found)| assert_keeps(item, found, path));
        }
        _ if LOOSE.iter().any(|name| path.ends_with(&format!("/{name}"))) && !expected.is_array() => {
            assert_eq!(std::mem::discriminant(actual), std::mem::discriminant(expected), "the type of {path}");
        }
        _ => assert_eq!(actual, expected, "{path}"),
    }
}

fn assert_matches_sample(name: &str, output: &Output) {
    assert_keeps(&serde_json::from_str(&read(sample(name))).expect("JSON"), &output.json(), name);
}

#[test]
fn committed_seeds_give_the_same_runs() {
    let (program, text) = (relay().build(), read(sample("relay.seeds")));
    let pinned: Vec<_> = text.lines().filter_map(|line| line.split_once(" # ")).collect();
    assert_eq!(pinned.len(), 48);
    each(&pinned, |(seed, stdout)| {
        unthread(["run", "--seed", seed]).program(&program).output().assert_status(0).assert_stdout(stdout);
    });
    for runner in RUNNERS {
        let search = fuzz(&program, 48).options(["--runner", runner, "--seeds"]).options([sample("relay.seeds")]);
        assert_eq!(search.outcomes(), pinned.iter().map(|(_, stdout)| stdout.to_string()).collect(), "{runner}");
    }
}

#[test]
fn a_committed_schedule_gives_the_same_run_in_any_build() {
    let expected = read(sample("relay.stdout"));
    for program in [relay(), relay().clang().flags(["-O0"]), relay().static_library()] {
        let run = unthread(["run", "--schedule"]).options([sample("relay.schedule")]).program(program.build());
        run.output().assert_status(0).assert_stdout(&expected);
    }
}

#[test]
fn committed_schedules_of_several_processes_give_the_same_runs() {
    // This one has a part for each process and no order between them, so the calls of `sh` and `grep` do not matter.
    let run = unthread(["run", "--schedule"]).options([sample("family-in-turn.schedule")]).program("sh");
    let judged = run.args(["-c", r#"! "$0" | grep -q "babaab dcdccd yxyxxy""#]);
    judged.arg(Program::new(sample("family.c")).build()).output().assert_status(1);

    let run = unthread(["run", "--schedule"]).options([sample("siblings.schedule")]);
    run.program(Program::new(sample("siblings.c")).build()).output().assert_status(1).assert_stdout("bcaddcab");
}

#[test]
fn the_result_of_fuzz_keeps_its_fields() {
    let directory = scratch();
    fs::copy(sample("deadlock.seeds"), directory.path().join("seeds")).unwrap();
    let search = fuzz(behaviours(), 4).arg("deadlock").dir(&directory);
    let output = search.options(["--outcomes", "--no-shrink", "--seeds", "seeds", "--cpus", "2"]).search();
    assert_matches_sample("fuzz.json", output.assert_status(1));
}

#[test]
fn committed_results_of_shards_still_merge() {
    let output = unthread(["report", "--json", "shard-0.json", "shard-1.json"]).dir(sample("")).output();
    assert_matches_sample("merged.json", output.assert_status(1));
}
