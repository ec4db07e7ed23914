//! The strategies that a seed stands for. They need no profile, and every draw in them is frozen:
//! a change here gives committed seeds other schedules.
//!
//! A [`Recipe`] is a decoded seed. It names a policy, which gives threads priorities. The [`Sampler`] around the policy
//! handles what all policies share: timers, yields, the other kinds of choice, and fairness.

mod classes;
mod injector;
mod parking;
mod pct;
mod policy;
mod pos;
mod rates;
mod recipe;
mod rng;
mod sampler;
mod stall;
mod trace;
mod walk;

use alloc::boxed::Box;

pub use injector::{FaultSite, FaultSummary, Injector};
pub(crate) use parking::Parking;
pub use recipe::{Family, Recipe, Scale, at_level, level_of, varied};
pub(crate) use rng::{Probability, Rng};
pub(crate) use sampler::{Guide, Sampler, Unguided};
pub use stall::StallTarget;
pub use trace::Summary;
pub(crate) use trace::contested_object;

use super::Strategy;
use crate::format::seed::Seed;

pub fn strategy(seed: Seed) -> Box<dyn Strategy> {
    Box::new(Sampler::new(Recipe::of(seed), Unguided))
}

#[cfg(test)]
pub(crate) mod simulator;
#[cfg(test)]
mod tests;
