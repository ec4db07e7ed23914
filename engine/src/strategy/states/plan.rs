//! What the search asks of one run.

use alloc::string::String;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;

use serde::{Deserialize, Serialize};

/// A state has one bit for each thread that is running or waits to be joined.
pub const MAX_THREADS: usize = 64;
/// An atomic variable that is not observed, and goes beyond its earlier values more often in one run, seems to count for ever.
pub const MAX_ATOMIC_GROWTH: u32 = 256;

/// What a counterexample shows. A run that has a claim judges no other property.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// A property's name, or else [`Claim::TERMINATION`] or [`Claim::PROGRESS`].
    pub property: String,
    /// How many steps the schedule has when its loop begins, and when it ends. Equal numbers mean stuttering.
    pub lasso: Option<(u64, u64)>,
}

impl Claim {
    /// The program need not end.
    pub const TERMINATION: &str = "termination";
    /// Its threads spin, and nothing can change any more.
    pub const PROGRESS: &str = "progress";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Turn {
    /// The thread in this slot takes a step. A thread keeps its slot for life,
    /// but under symmetry slots are ranks in an order that all symmetric states share.
    Pick(u8),
    /// The answer to that step's next choice. Choices without one get 0.
    Answer(u32),
}

/// What decides which states there are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// Threads with the same routine and argument are interchangeable.
    pub symmetry: bool,
    /// Where a thread's step is inert, the steps of the others are left out.
    pub reduction: bool,
    /// A cycle of waits ends the run.
    pub deadlocks: bool,
    /// The search goes on after a failure, to find the others.
    pub keep_going: bool,
    /// A wait may time out only if no fair thread can move this much sooner, in nanoseconds.
    pub slack: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// Note the last step's choices and the state that it leads to.
    #[default]
    Probe,
    /// Note every state on the way.
    Survey,
    /// Note the last state in words.
    Dump,
    /// Be an ordinary run, which goes on without preemption after the script.
    Show(Option<Claim>),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub script: Vec<Turn>,
    pub rules: Rules,
    pub purpose: Purpose,
    #[serde(skip)]
    pub memo: Memo,
}

/// Words in which runs that share the search's memory leave each other what was costly to work out.
#[derive(Debug, Default)]
pub struct Memo(pub Vec<AtomicU64>);

impl Clone for Memo {
    fn clone(&self) -> Memo {
        Memo::default()
    }
}
