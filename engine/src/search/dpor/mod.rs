//! Exhaustive search without stored states: depth first over every choice, by running the program again.
//!
//! The reduction is optimal DPOR (Abdulla, Aronis, Jonsson and Sagonas, JACM 2017). It departs from the paper thus:
//!
//! - Operations block. A race counts only if its second operation would be enabled in the reversed order.
//! - Steps make choices, so wakeup trees hold answers as well as threads.
//! - Where that is not enough (a run ends while threads could go on, or we cannot tell what enables an operation),
//!   the state gets one more branch, *the rest*: any thread that is not asleep.
//! - The paper drops a sequence that a sleeper is merely independent of, and relies on that sleeper's runs to
//!   extend the trees of later branches. A sleeper whose runs could not do that, since they ended early or were
//!   another worker's, is *foreign*, and counts only as it does in source-set DPOR. That costs some runs that end
//!   with every thread asleep. They are not counted, so each trace still counts once.
//!
//! [`crate::strategy::dpor`] is the strategy inside a run, and [`Explorer`] the search outside it. A [`Pool`] shares out the work.

mod clocks;
mod explorer;
mod pool;
mod races;
mod reversal;
mod shard;
mod sharing;
mod stack;
mod trace;
mod wakeup;

use alloc::boxed::Box;

use serde::{Deserialize, Serialize};

use explorer::Explorer;
pub use pool::Pool;
pub use sharing::{Findings, Order, Progress};

use crate::search::Search;
use crate::strategy::dpor::Rules;

/// One worker's search. It has nothing to do until it gets an [`Order`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    pub rules: Rules,
    /// The bytes that the search may take.
    pub max_memory: u64,
    /// The bytes of those that whole wakeup sequences may take. Past that, some runs are redundant.
    pub sequence_budget: u64,
}

impl Spec {
    pub fn new(rules: Rules, max_memory: u64) -> Spec {
        Spec { rules, max_memory, sequence_budget: (max_memory / 8).min(32 << 20) }
    }

    pub fn start(self) -> Box<dyn Search> {
        Box::new(Explorer::new(self))
    }
}
