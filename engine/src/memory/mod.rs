//! Vector clocks, races and weak memory.

pub mod atomic;
pub mod cell;
pub mod clock;
pub mod heap;
pub mod history;
mod panel;
pub mod places;
pub mod shadow;
pub mod spin;

#[cfg(test)]
mod tests;
