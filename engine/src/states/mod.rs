//! Model checking for programs that observe their state: breadth-first search, then fair loops.
//!
//! The search asks the library, through a [`Plan`], for the state at the end of a
//! script of picks and answers. The library replies with [`notes`] in the run's log.

mod audit;
mod checker;
mod components;
mod fingerprint;
mod graph;
mod lasso;
mod liveness;
mod machine;
pub mod notes;
mod plan;
mod property;
mod service;
mod store;
#[cfg(test)]
mod tests;

pub use fingerprint::Fingerprint;
pub use machine::{Setback, Stepper};
pub use plan::{Claim, MAX_THREADS, Plan, Purpose, Rules, Turn};
pub use property::{Kind, Monitor, Truth};
pub use service::{Counts, Divergence, Drawing, Finding, Limit, Options, Outcome, Reply, Request, Service, Verdict};
