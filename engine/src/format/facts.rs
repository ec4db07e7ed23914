//! The fixed-size result of a run.

use serde::{Deserialize, Serialize};

use super::ending::Ending;

/// A few words from a strategy to its search, cheaper than notes in the log.
pub type Feedback = [u64; 4];

/// How many functions have probes, and how many had to be left alone, in the parts of the code that have run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    pub probed: u32,
    pub left_alone: u32,
}

impl Coverage {
    /// The counts only grow within a process, so the larger ones tell more.
    #[inline]
    pub fn include(&mut self, other: Coverage) {
        *self = Coverage { probed: self.probed.max(other.probed), left_alone: self.left_alone.max(other.left_alone) };
    }
}

/// What every run yields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    pub ending: Ending,
    /// Bits from [`crate::format::channel::fact`].
    pub flags: u32,
    pub threads: u32,
    pub steps: u64,
    /// The virtual time that computing and calls took, in nanoseconds.
    pub busy_time: u64,
    /// Tells failures with one ending apart by where they happened, whatever the schedule and the runner.
    pub signature: u64,
    pub feedback: Feedback,
    pub coverage: Coverage,
}
