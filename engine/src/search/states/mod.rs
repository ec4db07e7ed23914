//! Model checking for programs that observe their state: breadth-first search, then fair loops.
//!
//! The search asks the library, through a [`Plan`](crate::strategy::states::Plan), for the state at the end of a
//! script of picks and answers. The library replies with notes in the run's log.

mod audit;
mod checker;
mod components;
mod graph;
mod lasso;
mod liveness;
mod machine;
mod service;
mod store;
#[cfg(test)]
mod tests;

pub use service::{Counts, Divergence, Drawing, Finding, Limit, Options, Outcome, Reply, Request, Service, Verdict};
