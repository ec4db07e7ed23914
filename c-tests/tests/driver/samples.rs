//! Committed samples of the released formats. A change that breaks one breaks users' files too.

use c_tests::*;

use crate::{behaviours, interleaving};

#[test]
fn committed_seeds_give_the_same_schedules() {
    let line = |seed: String| {
        let output = unthread(["run", "--seed", &seed]).program(interleaving()).output();
        format!("{seed} # {}\n", output.assert_status(0).stdout)
    };
    let (path, actual) = (source("driver/samples/interleaving.seeds"), (0..48).map(seed).map(line).collect::<String>());
    if regenerating() {
        std::fs::write(&path, &actual).unwrap();
    }
    assert_eq!(actual, read(&path));
    let listed = read(&path).lines().map(|line| line[35..].to_owned()).collect();
    assert_eq!(fuzz(interleaving(), 48).options(["--seeds".into(), path]).outcomes(), listed);
}

#[test]
fn the_json_result_keeps_its_fields() {
    let seeds = source("driver/samples/interleaving.seeds");
    let directory = scratch();
    std::fs::copy(seeds, directory.path().join("seeds")).unwrap();
    let search = fuzz(behaviours(), 60).arg("deadlock").dir(&directory);
    let output = search.options(["--outcomes", "--seeds", "seeds", "--cpus", "2", "--shard", "0/1"]).search();
    let mut result = output.assert_status(1).json();
    // These follow the machine, the compiler, the wording or the tuning of the search; their types stay.
    let loose = ["/seconds", "/distinct_schedules", "/last_new_schedule", "/outcomes/0/count", "/outcomes/1/count"];
    let of_failure = ["message", "signature", "schedule", "replay"].map(|field| format!("/failures/0/{field}"));
    for pointer in loose.into_iter().chain(of_failure.iter().map(String::as_str)) {
        let value = result.pointer_mut(pointer).unwrap_or_else(|| panic!("no {pointer}: {output}"));
        *value = if value.is_number() { json!(0) } else { json!(value.as_str().map(|_| "[TEXT]")) };
    }
    assert_snapshot("driver/samples/result.json", &format!("{result:#}\n"));
}

#[test]
fn committed_results_of_shards_still_merge() {
    let shards = ["shard-0.json", "shard-1.json"];
    let output = unthread(["report", "--json"]).args(shards).dir(source("driver/samples")).output();
    assert_snapshot("driver/samples/merged.json", &format!("{:#}\n", output.assert_status(1).json()));
}
