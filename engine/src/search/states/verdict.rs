//! The result of a search.

use alloc::string::String;
use alloc::vec::Vec;

use crate::format::facts::Facts;
use crate::strategy::states::notes::StateDump;
use crate::strategy::states::{Kind, Plan, Rules};

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// How often the search has started again. The other counts begin at zero each time.
    pub attempt: u32,
    pub states: u64,
    pub observed_states: u64,
    pub transitions: u64,
    /// States whose steps have not been tried.
    pub unexpanded: u64,
    pub depth: u64,
    pub runs: u64,
    pub discarded: u64,
    /// The runs for which the worker had to fork.
    pub forked: u64,
    /// The most threads in any run.
    pub threads: u32,
    /// The flags of all runs together.
    pub flags: u32,
}

/// Why some states were left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Time,
    Runs,
    Depth,
    Memory,
    Threads,
    Choices,
    /// An atomic variable that is not observed seems to count for ever.
    Atomics,
    /// A worker died.
    Worker,
    /// The search stopped at its first failure.
    Failure,
}

/// What the states that were found say of a property.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Unviolated,
    /// The search ended at another failure.
    Unjudged,
    Violated,
}

#[derive(Clone, Debug)]
pub struct Finding {
    /// A run that fails.
    pub plan: Plan,
    /// What that run came to.
    pub facts: Facts,
}

/// A step that did not do the same on two visits to one state.
#[derive(Clone, Debug)]
pub struct Divergence {
    pub state: StateDump,
    pub slot: Option<u8>,
}

#[derive(Clone, Debug, Default)]
pub struct Drawing {
    /// The states nearest to the start, each with its flags and whether a counterexample passes through it.
    pub states: Vec<(StateDump, u16, bool)>,
    /// From, to, the slot that moves, its answers, and whether a counterexample goes this way.
    pub edges: Vec<(u32, u32, u8, Vec<u32>, bool)>,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub counts: Counts,
    /// The search may have given up symmetry or the slack, to stay sound.
    pub rules: Rules,
    /// Whether the slack kept some wait from timing out.
    pub withheld_timeouts: bool,
    /// Whether threads can go on for ever while a timer is set. The search does not see that timer expire meanwhile.
    pub starves_timer: bool,
    /// The program has used an object that processes share, and has not observed it.
    pub has_shared_object: bool,
    /// Whether the reduction left out any step.
    pub is_reduced: bool,
    /// Whether threads can try, back off and try again for ever, although they could also succeed.
    pub retry_livelock: bool,
    pub limit: Option<Limit>,
    pub findings: Vec<Finding>,
    pub divergence: Option<Divergence>,
    pub properties: Vec<(Kind, String, Outcome)>,
    pub drawing: Drawing,
}
