//! The model under random operations, against a slow and plain statement of its rules.

mod objects;
mod time;

use proptest::test_runner::{Config, RngSeed};
use unthread_engine::model::{Gate, NEVER, Op, OpKind, ThreadId, World};

const THREADS: usize = 5;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() }
}

fn add_threads(world: &mut World) {
    (1..THREADS).for_each(|_| _ = world.spawn(0, false));
}

fn announce(world: &mut World, kind: OpKind, object: u64, gate: Gate) {
    world.announce(Op::new(kind, object, 1), gate, NEVER);
}

/// The candidates, after checking that every way to ask for them agrees.
fn candidates(world: &World) -> Vec<ThreadId> {
    let board = &world.board;
    let mut listed: Vec<_> = board.candidates().collect();
    assert!((0..board.candidate_count()).map(|rank| board.candidate(rank)).eq(listed.iter().copied()));
    listed.sort();
    assert!(board.ids().filter(|&id| board.is_candidate(id)).eq(listed.iter().copied()));
    assert_eq!(listed.iter().filter(|&&id| board.is_runnable(id)).count(), board.runnable_count() as usize);
    if let Some(highest) = listed.iter().map(|&id| board[id].priority()).max() {
        assert!(listed.contains(&board.top()) && board[board.top()].priority() == highest);
    }
    listed
}
