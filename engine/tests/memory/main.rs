//! The clocks, the race rules and weak memory, each against a slow and plain statement of the same thing.

mod clocks;
mod races;
mod records;
mod weak;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() }
}
