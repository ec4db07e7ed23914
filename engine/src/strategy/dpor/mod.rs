//! The part of the search of schedules that runs inside a run: it follows a [`Plan`] and logs what each step accessed.

pub(crate) mod access_set;
mod backoff;
pub(crate) mod note;
pub(crate) mod plan;
pub(crate) mod scheduler;
mod spins;

pub use plan::{DEPTH_LIMIT, Plan, Reduction, Rules};
pub use spins::{WORKING_ROUNDS, YIELDING_ROUNDS};
