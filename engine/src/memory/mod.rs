//! Vector clocks, races and weak memory.

pub mod atomic;
mod atomic_accesses;
pub mod cell;
pub mod clock;
pub mod conversions;
pub mod heap;
pub mod history;
pub mod shadow;
pub mod spin;
pub mod stack_depot;

#[cfg(test)]
mod tests;
