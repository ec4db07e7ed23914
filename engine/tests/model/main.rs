//! The model under random operations, against a slow and plain statement of its rules.

mod objects;
mod time;

use proptest::test_runner::{Config, RngSeed};
use unthread_engine::model::{Model, NEVER, Op, OpKind, ThreadId, WaitQueue};

const THREADS: usize = 5;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() }
}

fn add_threads(model: &mut Model) {
    (1..THREADS).for_each(|_| _ = model.spawn(0, false));
}

fn announce(model: &mut Model, kind: OpKind, object: u64, wait_queue: WaitQueue) {
    model.announce(Op::new(kind, object, 1), wait_queue, NEVER);
}

/// The candidates, after checking that every way to ask for them agrees.
fn candidates(model: &Model) -> Vec<ThreadId> {
    let threads = &model.threads;
    let mut listed: Vec<_> = threads.candidates().collect();
    assert!((0..threads.candidate_count()).map(|rank| threads.candidate(rank)).eq(listed.iter().copied()));
    listed.sort();
    assert!(threads.ids().filter(|&id| threads.is_candidate(id)).eq(listed.iter().copied()));
    assert_eq!(listed.iter().filter(|&&id| threads.is_runnable(id)).count(), threads.runnable_count() as usize);
    if let Some(highest) = listed.iter().map(|&id| threads[id].priority()).max() {
        assert!(listed.contains(&threads.top()) && threads[threads.top()].priority() == highest);
    }
    listed
}
