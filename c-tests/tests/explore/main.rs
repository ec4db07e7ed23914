//! `unthread explore` without observed state, and the events that programs mark for `check`.

mod counts;
mod events;
mod random;
mod verdicts;

use c_tests::{Command, Program, explore};

/// A search of one of the programs in `oracles.c`, such as `mutex 4 2`.
fn oracle(words: &str) -> Command {
    let program = Program::new("explore/oracles.c");
    let is_about_memory = ["readers", "lastzero", "fib_bench"].iter().any(|name| words.starts_with(name));
    explore(if is_about_memory { program.instrumented() } else { program }.build()).args(words.split(' '))
}
