//! Campaigns on scripted threads.

use std::collections::BTreeSet;

use super::*;
use crate::format::channel::fact;
use crate::format::seed::Seed;
use crate::job::Job;
use crate::job::{Plan, Record};
use crate::model::SwitchLevel;
use crate::search::Search;
use crate::strategy::guided::Steering;
use crate::strategy::seeded::simulator::{Do, Program, Simulation, histogram, marks};
use alloc::vec::Vec;

fn spec(strategy: StrategyName, number: u64) -> Spec {
    Spec { strategy, seed: Some(Seed::from_words([0, number])), ..Spec::default() }
}

fn runs_with(spec: Spec, program: &Program, flags: u32) -> impl Iterator<Item = (Plan, Simulation)> {
    let mut search = RandomSearch::new(spec);
    let mut job = Job { plan: Plan::Seed(Seed::default()), record: Record::Nothing };
    core::iter::from_fn(move || {
        search.next(&mut job).then(|| {
            let mut simulation = program.follow(&job.plan);
            simulation.facts.flags = flags;
            search.digest(&job, &simulation.run());
            (job.plan.clone(), simulation)
        })
    })
}

fn runs(spec: Spec, program: &Program) -> impl Iterator<Item = (Plan, Simulation)> {
    runs_with(spec, program, 0)
}

fn seed_of((plan, _): (Plan, Simulation)) -> Option<Seed> {
    if let Plan::Seed(seed) = plan { Some(seed) } else { None }
}

fn two_writers() -> Program {
    Program::of([marks(1, "aaaaa"), marks(1, "bbbbb")])
}

/// Pearson's statistic for SURW's stories against the uniform distribution over `orders`.
fn chi_square(program: &Program, orders: usize) -> f64 {
    let is_steered = |plan: &Plan| matches!(plan, Plan::Guided(plan) if matches!(plan.steering, Steering::Surw(_)));
    let steered = runs(spec(StrategyName::Surw, 1), program).filter(|(plan, _)| is_steered(plan));
    let counts = histogram(steered.take(60 * orders).map(|(_, run)| run.story.replace('.', "")));
    assert_eq!(counts.len(), orders);
    counts.values().map(|&count| (f64::from(count) - 60.0).powi(2) / 60.0).sum()
}

#[test]
fn surw_is_uniform_over_the_252_orders() {
    // With 251 degrees of freedom, one sample in a thousand is above 326.
    let statistic = chi_square(&two_writers(), 252);
    assert!(statistic < 326.0, "{statistic}");
}

#[test]
fn surw_is_uniform_amid_other_work_and_with_a_thread_that_is_made_late() {
    let mut program =
        Program::of([marks(1, "aaaaa"), [marks(2, "........"), vec![Do::Spawn(3), Do::JoinAll]].concat()]);
    program.scripts.push([marks(1, "bb"), marks(3, "......"), marks(1, "bbb")].concat());
    let statistic = chi_square(&program, 252);
    assert!(statistic < 326.0, "{statistic}");
}

#[test]
fn reads_from_fuzzing_finds_one_window_among_a_hundred_threads_in_a_few_runs() {
    let (writer, reader) = (vec![Do::Mark(1, 'a'), Do::Mark(2, 'b')], vec![Do::Mark(1, 'q'), Do::Mark(2, 'r')]);
    let program = Program::of_groups([(99, writer), (1, reader)]);
    let is_torn = |story: &str| story.starts_with('a') && story.find('r') < story.find('b');
    for number in 0..10 {
        let mut runs = runs(spec(StrategyName::ReadsFrom, number), &program).take(30);
        assert!(runs.any(|(_, run)| is_torn(&run.story)), "campaign {number}");
    }
}

#[test]
fn seeds_alone_open_each_window_of_a_long_routine_in_turn() {
    let letters = "abcdefghij";
    let writer: Vec<_> = letters.chars().zip(1..).map(|(letter, object)| Do::Mark(object, letter)).collect();
    let program = Program::of_groups([(30, writer)]);
    let spec = Spec { seeds_only: true, ..spec(StrategyName::Auto, 1) };
    let stories: Vec<_> = runs(spec, &program).take(100).map(|(_, run)| run.story).collect();
    for (before, after) in letters.chars().zip(letters.chars().skip(1)) {
        assert!(stories.iter().any(|story| story.rfind(before) < story.find(after)), "{before} {after}");
    }
}

#[test]
fn no_strategy_leaves_the_possible_outcomes_or_misses_one() {
    let locked = |letter| vec![Do::Lock(1), Do::Mark(2, letter), Do::Mark(2, letter), Do::Unlock(1)];
    let program = Program::of(['a', 'b', 'c'].map(locked));
    for strategy in StrategyName::ALL {
        let stories = histogram(runs(spec(strategy, 2), &program).take(400).map(|(_, run)| run.story));
        assert!(stories.keys().eq(["aabbcc", "aaccbb", "bbaacc", "bbccaa", "ccaabb", "ccbbaa"]), "{strategy}");
    }
}

#[test]
fn a_guided_run_repeats_at_other_addresses() {
    let program =
        |base| Program { base, ..Program::of([marks(1, "abc"), marks(2, "de"), marks(1, "fg"), marks(2, "h")]) };
    for (plan, run) in runs(spec(StrategyName::Auto, 3), &program(0x1000)).take(500) {
        let sent: Plan = postcard::from_bytes(&postcard::to_allocvec(&plan).unwrap()).unwrap();
        assert_eq!(program(0x7f12_3456_7000).follow(&sent).story, run.story);
    }
}

#[test]
fn the_parts_of_a_search_are_disjoint_and_share_the_first_seeds() {
    let first: Vec<Seed> = (100..110).map(|number| Seed::from_words([0, number])).collect();
    let (program, mut all) = (two_writers(), Vec::new());
    for (shard, worker, workers) in [(0, 0, 1), (1, 0, 2), (1, 1, 2)] {
        let (shard, worker) = (Part { index: shard, count: 2 }, Part { index: worker, count: workers });
        let spec = Spec { first: first.clone(), seeds_only: true, shard, worker, ..spec(StrategyName::Auto, 7) };
        all.extend(runs(spec, &program).take(100).map(|run| seed_of(run).expect("a seed")));
    }
    assert_eq!(all.iter().collect::<BTreeSet<_>>().len(), 300);
    assert!(first.iter().all(|seed| all.contains(seed)));
    assert_eq!(all[5], Seed::from_words([0, 7]));
    assert_eq!(runs(Spec { first, ..Spec::default() }, &program).count(), 10);
}

#[test]
fn a_process_tree_gets_only_seeds() {
    for strategy in StrategyName::ALL {
        let program = two_writers();
        assert!(
            runs_with(spec(strategy, 4), &program, fact::DESCENDANT_CHOSE).take(100).all(|run| seed_of(run).is_some())
        );
    }
}

#[test]
fn auto_turns_from_the_costly_strategies_once_nothing_is_new() {
    let program = Program::of([marks(1, "aa"), marks(1, "bb")]);
    let guided: Vec<bool> =
        runs(spec(StrategyName::Auto, 5), &program).take(60_000).map(|run| seed_of(run).is_none()).collect();
    let share = |range: core::ops::Range<usize>| guided[range].iter().filter(|&&is_guided| is_guided).count();
    // Late runs come in streaks, so the window has to be long.
    let (early, late) = (share(0..100), share(10_000..60_000));
    assert!(early > 25 && (1..1_000).contains(&late), "{early} {late}");
}

#[test]
fn a_polling_loop_does_not_make_runs_ever_longer() {
    let program = Program::of([vec![Do::Poll(1)], [marks(2, "aaaaaaaa"), marks(1, "b")].concat()]);
    for strategy in StrategyName::ALL {
        let steps: u64 = runs(spec(strategy, 6), &program).skip(1_000).take(500).map(|(_, run)| run.facts.steps).sum();
        assert!(steps / 500 < 300, "{strategy}: {}", steps / 500);
    }
}

#[test]
fn a_search_of_all_levels_makes_the_runs_of_a_search_at_calls() {
    let (program, spec) = (two_writers(), spec(StrategyName::Auto, 1));
    let at_calls = |spec| {
        let runs = runs_with(spec, &program, fact::PROBED | fact::ATOMICS_DIFFER).take(400);
        Vec::from_iter(
            runs.filter(|(plan, _)| plan.switching(None).level == SwitchLevel::Calls).map(|(_, run)| run.story),
        )
    };
    let (mixed, alone) = (at_calls(spec.clone()), at_calls(Spec { level: Some(SwitchLevel::Calls), ..spec }));
    assert!((201..400).contains(&mixed.len()) && alone.starts_with(&mixed));
}
