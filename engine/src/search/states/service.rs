//! The messages between the driver and the search.

use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::checker::Checker;
use crate::format::facts::Facts;
use crate::job::Runner;
use crate::strategy::states::notes::StateDump;
use crate::strategy::states::{Kind, Plan, Rules};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub rules: Rules,
    pub termination: bool,
    pub keep_going: bool,
    pub max_depth: Option<u64>,
    pub max_runs: Option<u64>,
    pub max_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Request {
    Start(Options),
    /// Search for about this many microseconds.
    Advance(u64),
    /// Look for loops in what has been found, and draw up to this many states.
    Finish(u32),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Searching(Counts),
    /// There is nothing more to search, or a reason not to.
    Stopped(Counts),
    Finished(Verdict),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    Time,
    Runs,
    Depth,
    Memory,
    Threads,
    Questions,
    /// The search stopped at its first failure.
    Failure,
}

/// What the states that were found say of a property.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Outcome {
    Unviolated,
    /// The search ended at another failure.
    Unjudged,
    Violated,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    /// A run that fails.
    pub plan: Plan,
    /// What that run came to.
    pub facts: Facts,
}

/// A step that did not do the same on two visits to one state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Divergence {
    pub state: StateDump,
    pub slot: Option<u8>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Drawing {
    /// The states nearest to the start, each with its flags and whether a counterexample passes through it.
    pub states: Vec<(StateDump, u16, bool)>,
    /// From, to, the slot that moves, its answers, and whether a counterexample goes this way.
    pub edges: Vec<(u32, u32, u8, Vec<u32>, bool)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub counts: Counts,
    /// The search may have given up symmetry or the slack, to stay sound.
    pub rules: Rules,
    /// Whether the slack kept some wait from timing out.
    pub withheld_timeouts: bool,
    pub limit: Option<Limit>,
    pub findings: Vec<Finding>,
    pub divergence: Option<Divergence>,
    pub properties: Vec<(Kind, String, Outcome)>,
    pub drawing: Drawing,
}

#[derive(Default)]
pub struct Service {
    checker: Option<Checker>,
}

impl Service {
    /// Carries out an encoded [`Request`], and gives an encoded `Option<Reply>`.
    pub fn serve(&mut self, request: &[u8], runner: &mut dyn Runner) -> Vec<u8> {
        let reply = postcard::from_bytes(request).ok().and_then(|request| self.answer(request, runner));
        postcard::to_allocvec(&reply).unwrap_or_default()
    }

    pub fn answer(&mut self, request: Request, runner: &mut dyn Runner) -> Option<Reply> {
        Some(match request {
            Request::Start(options) => Reply::Searching(self.checker.insert(Checker::new(options)).counts()),
            Request::Advance(microseconds) => {
                let checker = self.checker.as_mut()?;
                let more = checker.advance(runner, microseconds);
                if more { Reply::Searching(checker.counts()) } else { Reply::Stopped(checker.counts()) }
            }
            Request::Finish(drawn) => Reply::Finished(self.checker.take()?.finish(runner, drawn)),
        })
    }
}
