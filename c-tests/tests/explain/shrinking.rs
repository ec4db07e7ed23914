use c_tests::*;

use crate::*;

/// Each bug's file, its kind of failure, and whether it needs instrumentation.
fn bugs() -> Vec<(String, &'static str, bool)> {
    let rows = read(source("cases/bugs/cases.tsv"));
    let hard = [("torn_pair", true), ("half_registered", false), ("late_window", false)];
    let hard = hard.map(|(name, instrumented)| (format!("cases/hard/{name}.c"), "signal", instrumented));
    let bug = |row: &str| {
        let fields: Vec<&str> = row.split('\t').collect();
        (
            format!("cases/bugs/{}", fields[0]),
            if fields[2] == "abort" { "signal" } else { "deadlock" },
            fields[3] == "memory",
        )
    };
    rows.lines().skip(1).map(bug).chain(hard).collect()
}

#[test]
fn each_bug_shrinks_to_a_schedule_that_always_replays_and_survives_a_rebuild() {
    each(&bugs(), |(file, kind, instrumented)| {
        let program = if *instrumented { Program::new(file).instrumented() } else { Program::new(file) };
        let search = fuzz(program.build(), 200_000).options(["--no-races", "--no-strict"]).search();
        let failure = &search.assert_status(1).json()["failures"][0];
        assert!(failure["kind"] == *kind, "{search}");
        assert!(failure["preemptions"].as_u64().unwrap() <= 3, "{search}");

        let line =
            format!("for _ in $(seq 100); do {} >/dev/null 2>&1; echo $?; done", failure["replay"].as_str().unwrap());
        assert!(line.contains("--schedule"), "{line}");
        shell(&line).dir(&search.directory).output().assert_stdout(&format!("{}\n", failure["status"]).repeat(100));

        // In instrumented code the optimiser changes which loads and stores there are.
        if !instrumented {
            let schedule = search.directory.join(failure["schedule"].as_str().unwrap());
            let rebuilt = unthread(["run", "--schedule"]).options([schedule]).program(program.flags(["-O0"]).build());
            assert_eq!(failure["status"], rebuilt.output().status);
        }
    });
}

#[test]
fn a_lost_update_needs_one_preemption_from_any_seed_on_any_runner() {
    let program = counter();
    for (number, runner) in (0..9).zip(["snapshot", "fork", "exec"].into_iter().cycle()) {
        let search =
            fuzz(&program, 10_000).options(["--seed", &seed(number), "--strategy", "random", "--runner", runner]);
        assert_eq!(search.finds("signal").json["preemptions"], 1);
    }
}

#[test]
fn a_long_failure_shrinks_to_one_preemption_and_a_short_file() {
    let program = Program::new("explain/long_count.c").build();
    let found = fuzz(&program, 100).options(["--strategy", "random", "--no-shrink"]).finds("signal");
    assert!(found.json["preemptions"].as_u64() > Some(1_000), "{}", found.json["preemptions"]);
    let output = on_schedule("shrink", &found, &program).options(["-o", "small", "--json"]).output();
    let shrunk = Failure { json: output.assert_status(0).json(), output };
    assert_eq!((&shrunk.json["kind"], &shrunk.json["preemptions"]), (&found.json["kind"], &json!(1)));
    assert!(shrunk.json["steps"].as_u64() > Some(100_000) && shrunk.json["seed"].is_null());
    assert!(read(shrunk.schedule()).len() < 1_000);
    assert!(shrunk.text("message").lines().count() < 80, "{}", shrunk.text("message"));
    shrunk.assert_replays();
}

#[test]
fn a_seed_shrinks_through_a_wrapper_that_judges_the_output() {
    let printing = Program::from_text(
        "printing.c",
        &read(source(COUNTER)).replace("assert(counter == 2)", "__builtin_printf(\"%d\", counter)"),
    );
    let judge = |program: &Path| ["-c".into(), format!("[ \"$({})\" = 2 ]", program.display())];
    let found =
        fuzz("sh", 2_000).options(["--no-shrink", "--strategy", "random"]).args(judge(&printing.build())).finds("exit");
    let shrink = unthread(["shrink", "--json", "-o", "small", "--seed", found.text("seed")]).program("sh");
    let output = shrink.args(judge(&printing.build())).output();
    let shrunk = Failure { json: output.assert_status(0).json(), output };
    assert_eq!((&shrunk.json["preemptions"], &shrunk.json["seed"]), (&json!(1), &found.json["seed"]));
    assert_has(&read(shrunk.schedule()), &["\nprocess 1"]);
    assert_has(shrunk.text("message"), &["exited with status 1", "decides it", "int seen = counter;"]);
    shrunk.assert_replays();
}

#[test]
fn a_run_that_passes_leaves_the_old_file_alone() {
    let directory = scratch();
    std::fs::write(directory.path().join("kept"), "before").unwrap();
    let shrink = unthread(["shrink", "--seed", &seed(1), "-o", "kept"]).program("true").dir(&directory);
    shrink.output().assert_status(2).assert_stderr_has("the run does not fail");
    assert_eq!(read(directory.path().join("kept")), "before");
}
