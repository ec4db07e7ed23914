//! The programs directly under `c-tests/`. Each lists its permitted outputs in a test spec,
//! and the seeds beside it must give all of them and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{env, fs};

use c_tests::*;

/// How many seeds may be tried in search of one for each output.
const PATIENCE: u64 = 20_000;

fn permitted(source: &Path) -> BTreeSet<String> {
    let text = read(source);
    let (_, rest) = text.split_once("BEGIN_TEST_SPEC").expect("a test spec");
    let (spec, _) = rest.split_once("END_TEST_SPEC").expect("its end");
    serde_json::from_str(spec).expect("a JSON array of strings")
}

fn committed_seeds(source: &Path) -> Vec<String> {
    read(source.with_extension("seeds"))
        .lines()
        .filter_map(|line| line.split('#').next()?.split_whitespace().next())
        .map(str::to_owned)
        .collect()
}

fn stdout(command: Command) -> String {
    command.output().assert_status(0).stdout.clone()
}

fn stdout_of_linked(program: &Path, seed: &str) -> String {
    stdout(command(program).env("UNTHREAD_SEED", seed))
}

fn regenerate_seeds(source: &Path) {
    let linked = Program::new(source).linked().build();
    let wanted = permitted(source);
    let mut found = BTreeMap::new();
    for seed in (0..PATIENCE).map(seed) {
        found.entry(stdout_of_linked(&linked, &seed)).or_insert(seed);
        if wanted.iter().all(|output| found.contains_key(output)) {
            break;
        }
    }
    let line = |(output, seed)| format!("{seed} # {}\n", json!(output));
    let text: String = found.into_iter().map(line).collect();
    fs::write(source.with_extension("seeds"), text).expect("a writable checkout");
}

#[test]
fn seeds_cover_the_spec_alike_when_preloaded_linked_and_static() {
    each(&sources(""), |source| {
        if regenerating() {
            regenerate_seeds(source);
        }
        let program = Program::new(source);
        let plain = program.build();
        let linked = [program.clone().linked(), program.static_library()].map(|way| way.build());
        let mut outputs = BTreeSet::new();
        for seed in committed_seeds(source) {
            let output = stdout(unthread(["run", "--seed", &seed]).program(&plain));
            for program in &linked {
                let same = stdout_of_linked(program, &seed);
                assert_eq!(same, output, "{} with {seed}", program.display());
            }
            outputs.insert(output);
        }
        assert_eq!(outputs, permitted(source), "{}", source.display());
    });
}

/// `UNTHREAD_ITER=N` tries N seeds that differ from run to run, in place of the fixed thousand.
#[test]
fn further_seeds_stay_within_the_spec() {
    let (schedules, first_seed) = match env::var("UNTHREAD_ITER") {
        Ok(count) => (
            count.parse().expect("UNTHREAD_ITER takes a number"),
            std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ()),
        ),
        Err(_) => (1_000, 0),
    };
    each(&sources(""), |source| {
        let result = fuzz(Program::new(source).build(), schedules)
            .options(["--outcomes", "--seed", &seed(first_seed)])
            .limit(std::time::Duration::MAX)
            .passes();
        let permitted = permitted(source);
        for outcome in result["outcomes"].as_array().expect("a list of outcomes") {
            let output = outcome["stdout"].as_str().expect("text");
            assert!(permitted.contains(output), "not in the spec: {outcome}");
        }
    });
}

/// This checks the tests themselves.
#[test]
fn glibc_stays_within_the_spec() {
    each(&sources(""), |source| {
        let program = Program::new(source).build();
        for _ in 0..10 {
            let output = stdout(command(&program));
            let name = source.display();
            assert!(permitted(source).contains(&output), "{name}: {output:?}");
        }
    });
}

#[test]
fn cleanup_handlers_run_when_built_with_exceptions_too() {
    let program = Program::new("cleanup.c").flags(["-fexceptions"]).build();
    let outcomes = fuzz(program, 100).outcomes();
    assert_eq!(outcomes, permitted(&source("cleanup.c")));
}

#[test]
fn a_program_can_tell_who_is_in_control_and_use_the_old_yield() {
    let program = Program::new("threads/old_yield.c").build();
    command(&program).output().assert_stdout("glibc\n");
    let outcomes = fuzz(program, 2_000).outcomes();
    assert_eq!(outcomes, permitted(&source("yield.c")));
}
