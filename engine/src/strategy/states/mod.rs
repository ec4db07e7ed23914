//! What the search of states asks of a run, and what the run logs in reply.

pub mod notes;
pub(crate) mod plan;
mod property;

pub use plan::{Claim, MAX_ATOMIC_GROWTH, MAX_THREADS, Plan, Purpose, Rules, Turn};
pub use property::{Kind, Monitor, Truth};
