//! What a search tells one run.

use alloc::boxed::Box;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::access_set::Classes;
use super::scheduler::DporScheduler;
use crate::model::{ChoiceKind, CodeSite, Op, ThreadId};
use crate::strategy::Strategy;

/// The most moves of a run that are explored. A longer run is finished without preemption.
pub const DEPTH_LIMIT: usize = 100_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reduction {
    #[default]
    Dpor,
    /// Completes the same traces as DPOR with no reasoning about races, so that tests can compare the two.
    SleepSets,
    None,
}

/// What counts as a different schedule.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub reduction: Reduction,
    /// Needs [`Reduction::None`]: the one schedule that a reduction keeps may be over the bound when another is not.
    pub preemptions: Option<u32>,
    pub max_depth: Option<u64>,
    /// The rounds after which a loop that seems to wait has to let all others run.
    pub spins: Option<u32>,
    /// Whether steps that print conflict.
    pub output: bool,
    /// Whether the code that follows a release is a step of its own.
    pub resumes: bool,
    /// Whether operations conflict even on different objects, because something watches the states between them.
    pub all_shared: bool,
    pub weak_memory: bool,
}

/// Detects that a replayed operation differs: its kind, and the bits of its call site that survive address
/// randomisation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Check {
    pub kind: u8,
    pub site: u16,
}

impl Check {
    #[inline]
    pub fn of(op: &Op) -> Check {
        Check { kind: op.kind as u8, site: (op.site & 0xfff) as u16 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub choice: ChoiceKind,
    pub options: u32,
    pub answer: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Action {
    /// A step that an earlier run took from this very state.
    Repeat { thread: ThreadId, check: Check, object: u64 },
    /// An answer to a choice that an earlier run asked in this very state.
    Answer(Answer),
    /// A step of a wakeup sequence. Its thread goes by name, since ids change with the order of creation.
    Guide { name: u64, check: Check },
    /// An answer in a wakeup sequence.
    Hint(u32),
    /// A step of any thread that is not asleep.
    Any,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Move {
    pub action: Action,
    /// Whether the thread that ran before is parked here. The decision depends on dead bytes in its stack, so later
    /// runs reuse it.
    pub parks: bool,
}

impl From<Action> for Move {
    fn from(action: Action) -> Move {
        Move { action, parks: false }
    }
}

/// A thread whose next step has been explored from here or from an equivalent state.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Asleep {
    pub thread: ThreadId,
    pub check: Check,
    pub classes: Classes,
}

/// A branch of the search. The first move stands for all that happens before the first pick.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub(crate) rules: Rules,
    /// The hash of the path of the process to explore; any, in the first run.
    pub(crate) process: Option<u64>,
    pub(crate) moves: Vec<Move>,
    /// The move of the first step that the search does not know.
    pub(crate) branch: usize,
    /// The sleep set before that step.
    pub(crate) sleepers: Vec<Asleep>,
    /// Whether to write down the known steps too, because their addresses may have changed.
    pub(crate) notes_all: bool,
    /// The run is given up once the library has taken more memory than this for it.
    pub(crate) max_bytes: Option<u64>,
    /// The accesses of uninstrumented code that are scheduling points, if any may be.
    pub(crate) shared_sites: Option<Vec<CodeSite>>,
    /// The order of the processes, as in [`crate::strategy::processes::ProcessPlan::Deviations`].
    pub(crate) deviations: Vec<u32>,
}

impl Plan {
    /// The plan that a search goes on to change for each of its runs.
    pub fn new(shared_sites: Option<Vec<CodeSite>>, deviations: Vec<u32>) -> Plan {
        Plan { shared_sites, deviations, ..Plan::default() }
    }

    pub fn strategy<'plan>(&'plan self, process: &[u32]) -> Box<dyn Strategy + 'plan> {
        Box::new(DporScheduler::new(self, process))
    }
}
