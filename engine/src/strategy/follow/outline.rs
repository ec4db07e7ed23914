//! A schedule reduced to what survives a change: which thread runs, and up to which of its own steps.

use alloc::vec;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::PreemptionPlan;
use crate::format::schedule::{Part, Schedule};
use crate::model::{ChoiceKind, OpKind, Switching, ThreadPath};

/// How far a thread has come: its steps, and in the low bits the `Resume` steps since, which come and go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Progress(u64);

const RESUME_BITS: u32 = 8;

impl Progress {
    /// No limit: the turn lasts until the thread yields or blocks.
    pub const OPEN: Progress = Progress(u64::MAX);

    pub fn after(self, kind: OpKind) -> Progress {
        if kind == OpKind::Resume { Progress(self.0.saturating_add(1)) } else { self.plus(1) }
    }

    pub fn steps(self) -> u64 {
        self.0 >> RESUME_BITS
    }

    /// So many steps on, or back.
    pub fn plus(self, steps: i64) -> Progress {
        let steps = self.steps().saturating_add_signed(steps);
        Progress(steps.saturating_mul(1 << RESUME_BITS))
    }

    /// Whether a thread that is about to do `next` has yet to reach `goal`.
    pub(super) fn is_short_of(self, goal: Progress, next: OpKind) -> bool {
        self.steps() < goal.steps() || self < goal && next == OpKind::Resume
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    /// An index into [`ProcessOutline::threads`].
    pub thread: u32,
    pub until: Progress,
    /// Whether the turn may begin with a timer that fires early.
    pub early: bool,
}

/// The answer to a choice that a thread asks after so many of its own steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    pub thread: u32,
    pub step: u64,
    pub choice: ChoiceKind,
    pub value: u32,
}

/// The outline of one process. A thread runs until it has to wait or its turn is over, and then the earliest
/// turn that can go on is next. So steps whose turn is removed pass to their thread's following turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessOutline {
    pub process: Vec<u32>,
    /// The hashes of the threads' paths.
    pub threads: Vec<u64>,
    pub turns: Vec<Turn>,
    /// Sorted by thread, and then in order.
    pub replies: Vec<Reply>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    pub switching: Switching,
    pub parts: Vec<ProcessOutline>,
    /// Whether a thread that yields gives way in the middle of its turn.
    pub polite: bool,
    /// Whether a thread may run for any number of steps in a row, so that a long run needs no preemption. A spin then
    /// never ends.
    pub unhurried: bool,
    /// Whether no timer fires early, whatever the turns say.
    pub punctual: bool,
    /// A process that takes more steps is dropped as redundant. Zero is no limit.
    pub step_limit: u64,
    /// Zero follows the outline; any other number gives a random run near it.
    pub variation: u64,
    /// What happens where no turn applies, in place of a run without preemption.
    pub preemptions: Option<PreemptionPlan>,
}

impl Outline {
    /// The outline that repeats `schedule` exactly, as long as the program is the same.
    pub fn of(schedule: &Schedule) -> Outline {
        let parts = schedule.parts.iter().map(ProcessOutline::of).collect();
        Outline { switching: schedule.switching.clone(), parts, ..Outline::default() }
    }
}

impl ProcessOutline {
    pub fn of(part: &Part) -> ProcessOutline {
        let mut progress = vec![Progress::default(); part.threads.len()];
        let mut turns: Vec<Turn> = Vec::new();
        let mut replies = Vec::new();
        let mut answers = part.answers.iter().peekable();
        let mut take_answers = |after: usize, thread: u32, step: u64| {
            while let Some(answer) = answers.next_if(|answer| answer.after <= after) {
                replies.push(Reply { thread, step, choice: answer.choice, value: answer.value });
            }
        };
        take_answers(0, 0, 0);
        for (index, step) in part.steps.iter().enumerate() {
            let until = progress[step.thread as usize].after(step.kind);
            progress[step.thread as usize] = until;
            match turns.last_mut() {
                Some(turn) if turn.thread == step.thread && !step.early => turn.until = until,
                _ => turns.push(Turn { thread: step.thread, until, early: step.early }),
            }
            take_answers(index + 1, step.thread, until.steps());
        }
        replies.sort_by_key(|reply| reply.thread);
        let threads = part.threads.iter().map(ThreadPath::name).collect();
        ProcessOutline { process: part.process.clone(), threads, turns, replies }
    }
}
