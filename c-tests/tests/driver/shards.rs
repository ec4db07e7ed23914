//! `--shard` and `unthread report`.

use std::collections::BTreeSet;
use std::fs;

use c_tests::*;

use crate::{behaviours, interleaving, texts};

/// Saves the results of three shards as `0`, `1` and `2`, and gives them.
fn three_shards(search: &Command, directory: &TempDir) -> [Value; 3] {
    [0, 1, 2].map(|index| {
        let search = search.clone().options(["--shard", "auto"]).dir(directory).env("SLURM_ARRAY_TASK_COUNT", "3");
        let output =
            search.env("SLURM_ARRAY_TASK_ID", (index + 1).to_string()).env("SLURM_ARRAY_TASK_MIN", "1").search();
        fs::write(directory.path().join(index.to_string()), &output.stdout).unwrap();
        output.json()
    })
}

fn report(directory: &TempDir, files: &[&str]) -> Output {
    unthread(["report", "--json"]).args(files).dir(directory).output()
}

#[test]
fn shards_of_an_exhaustive_search_give_exactly_its_outcomes() {
    let directory = scratch();
    let search = explore(interleaving()).arg("2").options(["--outcomes"]);
    let whole = search.passes();
    let parts = three_shards(&search, &directory);
    assert!(parts.iter().all(|part| part["schedules"].as_u64() < whole["schedules"].as_u64()));
    let merged = report(&directory, &["2", "0", "1"]).assert_status(0).json();
    assert_eq!(texts(&merged["outcomes"], "stdout"), texts(&whole["outcomes"], "stdout"));
    // Six turns, two for each of three threads.
    assert_eq!((merged["outcomes"].as_array().unwrap().len(), &merged["complete"]), (90, &json!(true)));

    let partial = report(&directory, &["0", "2"]);
    assert_eq!(partial.assert_status(3).assert_stderr_has("missing shards: 1/3").json()["complete"], false);
    let cut = search.options(["--shard", "1/3", "-n", "2"]).search();
    fs::write(directory.path().join("cut"), cut.stdout).unwrap();
    report(&directory, &["0", "cut", "2"]).assert_status(3).assert_stderr_has("unfinished shards: 1/3");
}

#[test]
fn shards_of_a_random_search_share_no_seed() {
    let directory = scratch();
    let search = fuzz(interleaving(), 100).options(["--outcomes", "--strategy", "random", "-j2"]);
    let replays = three_shards(&search, &directory).map(|part| texts(&part["outcomes"], "replay")).concat();
    assert!(replays.len() > 100);
    assert_eq!(replays.iter().collect::<BTreeSet<_>>().len(), replays.len());
    let merged = report(&directory, &["0", "1", "2"]).assert_status(0).json();
    assert_eq!((&merged["schedules"], &merged["complete"]), (&json!(300), &Value::Null));
}

#[test]
fn a_failure_that_every_shard_finds_is_reported_once() {
    let directory = scratch();
    three_shards(&fuzz(behaviours(), 1000).arg("deadlock"), &directory);
    let output = report(&directory, &["0", "1", "2"]);
    assert_eq!(texts(&output.assert_status(1).json()["failures"], "kind"), ["deadlock"]);
    Failure { json: output.json()["failures"][0].take(), output }.assert_replays();
}

#[test]
fn shards_of_different_builds_are_refused_and_a_copy_is_not() {
    let directory = scratch();
    let builds = [Program::new("driver/interleaving.c"), Program::new("driver/interleaving.c").flags(["-O0"])];
    for (name, shard, build) in [("first", "0/2", 0), ("copy", "1/2", 0), ("other", "1/2", 1)] {
        let program = directory.path().join(name).join("test");
        fs::create_dir(directory.path().join(name)).unwrap();
        command("cp").arg(builds[build].build()).arg(&program).output().assert_status(0);
        let result = fuzz(program, 2).options(["--shard", shard]).search();
        fs::write(directory.path().join(name).join("json"), result.stdout).unwrap();
    }
    report(&directory, &["first/json", "copy/json"]).assert_status(0);
    report(&directory, &["first/json", "other/json"]).assert_status(2).assert_stderr_has("the program's build");
}

#[test]
fn a_search_that_drops_every_run_is_not_complete() {
    let text = "#include <unthread.h>\nint main(void) { unthread_assume(unthread_choose(4) > 4); }";
    let (program, directory) = (Program::from_text("dropped.c", text).build(), scratch());
    three_shards(&explore(&program), &directory);
    for output in [explore(&program).search(), report(&directory, &["0", "1", "2"])] {
        assert_eq!(output.assert_status(3).assert_stderr_has("dropped every run").json()["complete"], false);
        assert!(!output.stderr.contains("unthread: complete"), "{output}");
    }
    fuzz(&program, 100).options(["--time", "50ms"]).search().assert_status(3);
}

#[test]
fn results_that_do_not_belong_together_are_refused() {
    let directory = scratch();
    let search = fuzz(behaviours(), 5).arg("pass");
    three_shards(&search, &directory);
    let other = |options: &[&str]| search.clone().options(options).search().stdout;
    let whole = read(directory.path().join("1"));
    let files = [
        (read(directory.path().join("0")), "both shard 0/3"),
        (other(&["--shard", "1/4"]), "the number of shards"),
        (other(&["--shard", "1/3", "--no-spurious"]), "the settings"),
        (whole.replace("\"pass\"", "\"print\""), "the program"),
        (whole.replace("\"format\":1", "\"format\":2"), "format 2"),
        (whole[..40].into(), "not what `--json` prints"),
        ("[".repeat(100_000), "not what `--json` prints"),
        (String::new(), "empty"),
    ];
    for (text, cause) in files {
        fs::write(directory.path().join("bad"), text).unwrap();
        report(&directory, &["0", "bad"]).assert_status(2).assert_stdout("").assert_stderr_has(cause);
    }
}
