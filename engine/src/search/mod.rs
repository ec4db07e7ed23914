//! Deciding which runs to make. A search lives outside its runs, in a worker or in the driver.

pub mod dpor;
pub mod random;
pub mod states;

use alloc::vec::Vec;

use crate::job::{Job, Run};

pub trait Search {
    /// Turns `job`, which is the last one, into the next. False when there is none.
    fn next(&mut self, job: &mut Job) -> bool;

    /// Learns from the run of the job that `next` made.
    fn digest(&mut self, job: &Job, run: &Run<'_>);

    /// Whether the run just digested is left out of the counts, the outcomes and the failures.
    fn disowns(&self) -> bool {
        false
    }

    /// Answers a message from the driver, between batches. Each search has its own messages.
    fn exchange(&mut self, message: &[u8]) -> Vec<u8>;
}
