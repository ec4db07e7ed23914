//! The ways of choosing. A run is its list of choices, and every choice comes through [`Strategy`].

pub mod entropy;
pub mod follow;
pub mod guided;
pub mod seeded;

use alloc::boxed::Box;

use serde::{Deserialize, Serialize};

use crate::format::ending::Stop;
use crate::format::report::Report;
use crate::model::{Board, ThreadId};

/// An open question other than who runs next. Answer 0 is always the unsurprising one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum Question {
    /// Which waiter to wake, longest waiting first.
    Waiter,
    /// Whether a condition wait ends for no reason (1). When no other thread is a candidate, only an
    /// exhaustive search or a replay may say yes: a sampler would hide a deadlock.
    Spurious,
    /// Whether a weak compare-exchange fails for no reason (1).
    WeakFailure,
    /// Which store a load sees, newest first.
    Store,
    /// `unthread_choose`.
    Value,
    /// Which thread a signal for the process lands on.
    SignalTarget,
}

impl Question {
    pub const ALL: [Question; 6] = {
        use Question::*;
        [Waiter, Spurious, WeakFailure, Store, Value, SignalTarget]
    };

    /// The name in schedule files and traces; it never changes.
    pub const fn name(self) -> &'static str {
        match self {
            Question::Waiter => "waiter",
            Question::Spurious => "spurious",
            Question::WeakFailure => "weak-failure",
            Question::Store => "stale",
            Question::Value => "value",
            Question::SignalTarget => "signal-target",
        }
    }
}

/// A strategy's reason to end the run.
#[derive(Debug)]
pub struct Halt {
    pub stop: Stop,
    pub report: Report,
}

pub type Choice<T> = Result<T, Box<Halt>>;

/// A few words from a strategy to its search, cheaper than notes in the log.
pub type Feedback = [u64; 4];

/// A strategy sees a process from its first open question or second thread on: what comes before is the same in every run.
pub trait Strategy {
    /// Called once, before anything else, while the main thread is the only one.
    fn begin(&mut self, _board: &mut Board) {}

    /// The current thread has made `child`, which is a candidate with priority 0.
    fn spawned(&mut self, _board: &mut Board, _child: ThreadId) {}

    /// Picks a candidate. Called before every step, with at least one runnable thread;
    /// with one candidate it must consume nothing.
    fn pick(&mut self, board: &mut Board) -> Choice<ThreadId>;

    /// Answers a question of the current thread with one of `0..options`, of which there are at least two.
    fn choose(&mut self, board: &mut Board, question: Question, options: u32) -> Choice<u32>;

    /// The process is ending, perhaps by a crash. If it was to end well, an error stops it instead.
    fn finish(&mut self, _board: &mut Board) -> Choice<Feedback> {
        Ok(Feedback::default())
    }

    /// Called in the child of a `fork`, which has this process path, only the current thread and an empty log.
    fn forked(&mut self, _board: &mut Board, _process: &[u32]) {}
}

/// Never preempts, and gives every question the unsurprising answer.
pub struct Unpreempted;

impl Strategy for Unpreempted {
    fn pick(&mut self, board: &mut Board) -> Choice<ThreadId> {
        Ok(board.unpreempted())
    }

    fn choose(&mut self, _: &mut Board, _: Question, _: u32) -> Choice<u32> {
        Ok(0)
    }
}
