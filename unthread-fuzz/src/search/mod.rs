//! The driver's side of each search. The choices themselves are made by the engine, inside the workers.

mod caveats;
pub mod dpor;
pub mod random;
pub mod states;

use std::fs;
use std::path::PathBuf;

use crate::campaign;

/// For a machine that does not tell its memory.
const ASSUMED_MEMORY: u64 = 4 << 30;

/// The options of the two exhaustive searches, [`dpor`] and [`states`].
#[derive(Clone, Debug)]
pub struct ExhaustiveOptions {
    pub search: campaign::Options,
    /// Whether to leave out equivalent schedules, if the user said.
    pub reduce: Option<bool>,
    pub preemptions: Option<u32>,
    pub max_depth: Option<u64>,
    pub spins: Option<u32>,
    pub max_memory: Option<u64>,
    pub no_deadlocks: bool,
    pub termination: bool,
    pub symmetry: bool,
    /// Where to draw the graph of states.
    pub graph: Option<PathBuf>,
}

/// What `--max-memory` says, or half of what the machine or its control group has.
fn memory_limit(args: &ExhaustiveOptions) -> u64 {
    let number = |text: &str| text.split_whitespace().next()?.parse::<u64>().ok();
    let machine = fs::read_to_string("/proc/meminfo").ok().and_then(|info| number(info.strip_prefix("MemTotal:")?));
    let group = fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|text| number(&text));
    let available = machine.map_or(ASSUMED_MEMORY, |kilobytes| kilobytes << 10).min(group.unwrap_or(u64::MAX));
    args.max_memory.unwrap_or(available / 2)
}
