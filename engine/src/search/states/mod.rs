//! Model checking for programs that observe their state: breadth-first search, then fair loops.
//!
//! One [`Checker`], in the driver, holds the graph and the table of fingerprints. It hands out the states of one level
//! at a time, as [`Task`]s. In each worker an [`Expander`] takes every step from those states and replies with the
//! fingerprints that they lead to. Only the checker decides which states are new, so the graph does not depend on the
//! number of workers.
//!
//! A worker keeps the memory images of the states that it found, and so normally expands them too. Any other worker
//! can reach a state by replaying the path to it.

mod audit;
mod checker;
mod components;
mod expander;
mod frontier;
mod graph;
mod lasso;
mod liveness;
mod messages;
mod store;
#[cfg(test)]
mod tests;
mod verdict;

pub use checker::{Checker, Options, WIDE_LEVEL};
pub use expander::Expander;
pub use messages::{Reply, Task};
pub use verdict::{Counts, Divergence, Drawing, Finding, Limit, Outcome, Verdict};
