//! A seed gives one run, whatever the runner and the load.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, hint, thread};

use c_tests::*;

use crate::{RUNNERS, interleaving, timeless};

const SEEDS: usize = 1000;

/// Keeps every core busy while `work` runs.
fn under_load(work: impl FnOnce() + Send) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    hint::spin_loop();
                }
            });
        }
        let result = scope.spawn(work).join();
        done.store(true, Relaxed);
        result.expect("the work under load");
    });
}

/// Compares a quiet search with one under load on each runner, each outcome's count and first seed included.
fn assert_repeat(searches: &[Command]) {
    let result = |search: &Command, runner| {
        let mut result = timeless(search.clone().options(["--outcomes", "--runner", runner]).passes());
        assert!(!result["warnings"].take().to_string().contains("starts again"), "{search} on {runner}");
        result
    };
    let quiet: Vec<_> = searches.iter().map(|search| result(search, "auto")).collect();
    under_load(|| {
        for (search, quiet) in searches.iter().zip(&quiet) {
            RUNNERS.into_iter().for_each(|runner| assert_eq!(&result(search, runner), quiet, "{search} on {runner}"));
        }
    });
}

#[test]
fn a_thousand_seeds_repeat_on_every_runner_under_load() {
    let mut programs = sources("");
    programs.retain(|source| read(source).contains("BEGIN_TEST_SPEC"));
    each(&programs, |source| _ = Program::new(source).build());
    let directory = scratch();
    let listed = |program, first: usize, count: usize| {
        let path = directory.path().join(format!("{first}.seeds"));
        fs::write(&path, (first..first + count).map(|number| seed(number as u64) + "\n").collect::<String>()).unwrap();
        fuzz(program, count as u64).options(["--seeds".into(), path])
    };
    let share = SEEDS.div_ceil(programs.len());
    let spread =
        programs.iter().enumerate().map(|(index, source)| listed(Program::new(source).build(), index * share, share));
    // In this program's output nearly every schedule is an outcome of its own.
    let sharp = [listed(interleaving(), 2 * SEEDS, 200), fuzz(interleaving(), 200)];
    assert_repeat(&spread.chain(sharp).collect::<Vec<_>>());
}
