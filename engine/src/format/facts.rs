//! The fixed-size result of a run.

use serde::{Deserialize, Serialize};

use super::ending::Ending;

/// A few words from a strategy to its search, cheaper than notes in the log.
pub type Feedback = [u64; 4];

/// What every run yields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    pub ending: Ending,
    /// Bits from [`crate::format::channel::fact`].
    pub flags: u32,
    pub threads: u32,
    pub steps: u64,
    /// Tells failures with one ending apart by where they happened, whatever the schedule and the runner.
    pub signature: u64,
    pub feedback: Feedback,
}
