//! Workers, runners, the reduction and symmetry change no verdict.

use c_tests::{Command, Program, Value, each, explore};

use crate::violations;

fn random(seed: u64) -> Command {
    explore(Program::new("states/random.c").build()).arg(seed.to_string())
}

fn seeds(count: u64) -> Vec<u64> {
    let first = std::env::var("UNTHREAD_TEST_SEED").map_or(0, |first| first.parse().unwrap());
    (first..first + count).collect()
}

fn result(search: &Command, options: &str) -> Value {
    let output = search.clone().options(options.split(' ')).search();
    assert!(matches!(output.status, 0 | 1), "{output}");
    output.json()
}

fn counts(result: &Value) -> [&Value; 4] {
    ["states", "observed_states", "transitions", "depth"].map(|name| &result[name])
}

/// Compares `usual`, a result of `--keep-going` alone, with that of two workers without reduction. Forks are slow, so
/// this search uses them only under `UNTHREAD_TEST_RUNNER=fork`.
pub fn assert_plainest_search_agrees(search: &Command, usual: &Value) {
    let runner = std::env::var("UNTHREAD_TEST_RUNNER").unwrap_or_else(|_| "auto".into());
    let plain = result(search, &format!("--keep-going -j2 --reduction none --runner {runner}"));
    assert_eq!(violations(&plain), violations(usual));
    for field in ["complete", "properties", "observed_states"] {
        assert_eq!(plain[field], usual[field], "{field}");
    }
    assert!(usual["reduced"] == true || counts(&plain) == counts(usual), "{plain} and {usual}");
}

/// Gives the results of one worker, without the reduction and with it.
fn assert_searches_agree(search: &Command) -> [Value; 2] {
    let plain = result(search, "--keep-going -j1 --reduction none");
    let reduced = result(search, "--keep-going -j1");
    assert_eq!(violations(&reduced), violations(&plain));
    assert_eq!(reduced["observed_states"], plain["observed_states"]);
    let is_small = plain["transitions"].as_u64() < Some(1_000);
    let others = [(&plain, "-j2 --reduction none"), (&reduced, if is_small { "-j2 --runner fork" } else { "-j2" })];
    for (alone, options) in others {
        let other = result(search, &format!("--keep-going {options}"));
        assert_eq!((violations(&other), counts(&other)), (violations(alone), counts(alone)), "{options}");
    }
    [plain, reduced]
}

#[test]
fn searches_agree_on_random_models() {
    let shrunk = std::sync::atomic::AtomicUsize::new(0);
    each(&seeds(12), |&seed| {
        let [plain, reduced] = assert_searches_agree(&random(seed));
        let is_smaller = reduced["states"].as_u64() < plain["states"].as_u64();
        shrunk.fetch_add(is_smaller.into(), std::sync::atomic::Ordering::Relaxed);
        if !violations(&plain).is_empty() {
            let first = result(&random(seed), "-j2");
            assert_eq!(first["failures"][0]["steps"], plain["failures"][0]["steps"], "it is not a shortest one");
        }
    });
    assert!(shrunk.into_inner() > 0, "the reduction never applied");
}

#[test]
fn symmetry_agrees_on_random_models() {
    each(&seeds(12), |&seed| {
        let search = random(seed).arg("alike");
        let (plain, merged) = (result(&search, "--keep-going"), result(&search, "--keep-going --symmetry"));
        assert_eq!(violations(&merged), violations(&plain));
    });
}

#[test]
fn searches_agree_on_the_classic_models() {
    let models = [("peterson", "weak"), ("philosophers", "ordered"), ("wires", "check"), ("bank", "repaired")];
    each(&models, |&(name, variant)| _ = assert_searches_agree(&explore(crate::example(name)).arg(variant)));
}
