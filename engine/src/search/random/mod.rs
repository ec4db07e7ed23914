//! Random search: a portfolio of sampling strategies, some of which learn from earlier runs.

mod corpus;
mod distinct;
mod fault_sweep;
mod length_estimate;
mod levels;
mod portfolio;
mod profile;
mod search;
mod spec;
mod streak;
mod sweep;
#[cfg(test)]
mod tests;

pub use distinct::{DistinctCounter, NewSchedules};
pub use search::RandomSearch;
pub use spec::{Part, Spec, StrategyName};
