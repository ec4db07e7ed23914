//! Random programs over every primitive: all searches must agree on their outcomes.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use c_tests::*;

/// Actions of `script.c` that bear on each other.
const FAMILIES: [&str; 13] =
    ["ltTnNL", "miI", "rRwW", "cCsSl", "pPqvvV", "bbo", "fFz", "yeah", "jdxHl", "kpcl", "ggpv", "<>>.", "0123456"];
const ATOMICS: &str = FAMILIES[12];
/// Past this, the unreduced search shows only some outcomes.
const MOST_SCHEDULES: &str = "20000";

type Outcomes = BTreeSet<(String, u64)>;

/// The scripts of two or three threads. Most actions are of one family, and each family has its turn.
fn scripts(number: u64) -> Vec<String> {
    let mut draws = (number << 16..).map(|draw| usize::from_str_radix(&seed(draw)[..8], 16).unwrap());
    let mut below = |limit: usize| draws.next().unwrap() % limit;
    let lengths: &[usize] = [&[2, 2][..], &[3, 1], &[1, 2], &[1, 1, 1]][below(4)];
    let mut action = || {
        let family = FAMILIES[if below(4) == 0 { below(FAMILIES.len()) } else { number as usize % FAMILIES.len() }];
        char::from(family.as_bytes()[below(family.len())])
    };
    lengths.iter().map(|&length| (0..length).map(|_| action()).collect()).collect()
}

/// And whether the search was complete.
fn outcomes(search: Command) -> (Outcomes, bool) {
    let output = search.options(["--outcomes", "--no-shrink"]).search();
    let result = output.json();
    let pair = |outcome: &Value| (outcome["stdout"].as_str().unwrap().into(), outcome["status"].as_u64().unwrap());
    let outcomes: Outcomes = result["outcomes"].as_array().unwrap().iter().map(pair).collect();
    assert!(outcomes.iter().all(|(_, status)| matches!(status, 0 | 41)), "{output}");
    (outcomes, result["complete"] == true)
}

/// `UNTHREAD_PROGRAMS=N` tries more.
#[test]
fn every_search_finds_the_same_outcomes() {
    let count = std::env::var("UNTHREAD_PROGRAMS").map_or(52, |count| count.parse().unwrap());
    let source = Program::new("explore/script.c");
    let (plain, instrumented) = (source.build(), source.instrumented().build());
    let programs: Vec<_> = (0..count).map(scripts).collect();
    let compared = AtomicU64::new(0);
    each(&programs, |scripts| {
        let actions = scripts.concat();
        let program = if actions.contains(|action| ATOMICS.contains(action)) { &instrumented } else { &plain };
        // An exhaustive search has at most one spurious wake-up in a run.
        let spurious = (actions.matches(['c', 'C']).count() > 1).then_some("--no-spurious");
        let run = |search: Command| outcomes(search.options(spurious).options(["--memory-model", "sc"]).args(scripts));
        let reduced = run(explore(program));
        assert!(reduced.1, "{scripts:?} is not complete");
        assert_eq!(run(explore(program).options(["-j2"])), reduced, "{scripts:?} on two workers");
        match run(explore(program).options(["--reduction", "none", "-n", MOST_SCHEDULES])) {
            (some, false) => {
                assert!(some.is_subset(&reduced.0), "{scripts:?}: {some:?} without reduction, {reduced:?}")
            }
            all => {
                assert_eq!(all, reduced, "{scripts:?} without reduction");
                compared.fetch_add(1, Relaxed);
            }
        }
        let (sampled, _) = run(fuzz(program, 1000));
        assert!(sampled.is_subset(&reduced.0), "{scripts:?}: {sampled:?} at random, {reduced:?}");
    });
    assert!(compared.into_inner() > count * 3 / 4, "too few unreduced searches ended");
}
