//! The ways of choosing. A run is its list of choices, and every choice comes through [`Strategy`].

pub mod dpor;
pub mod entropy;
pub mod follow;
pub mod guided;
pub mod processes;
pub mod seeded;
pub mod states;

use alloc::boxed::Box;

use crate::format::ending::Stop;
use crate::format::facts::Feedback;
use crate::format::report::Report;
use crate::model::{ChoiceKind, ThreadId, Threads};

/// A strategy's reason to end the run.
#[derive(Debug)]
pub struct Halt {
    pub stop: Stop,
    pub report: Report,
}

pub type OrHalt<T> = Result<T, Box<Halt>>;

/// A strategy sees a process from its first choice or second thread on: what comes before is the same in every run.
pub trait Strategy {
    /// Called once, before anything else, while the main thread is the only one.
    fn begin(&mut self, _threads: &mut Threads) {}

    /// The current thread has made `child`, which is a candidate with priority 0.
    fn spawned(&mut self, _threads: &mut Threads, _child: ThreadId) {}

    /// Picks a candidate. Called before every step, with at least one runnable thread;
    /// with one candidate it must consume nothing.
    fn pick(&mut self, threads: &mut Threads) -> OrHalt<ThreadId>;

    /// Answers a choice of the current thread with one of `0..options`, of which there are at least two.
    fn choose(&mut self, threads: &mut Threads, choice: ChoiceKind, options: u32) -> OrHalt<u32>;

    /// The process is ending, perhaps by a crash. If it was to end well, an error stops it instead.
    fn finish(&mut self, _threads: &mut Threads) -> OrHalt<Feedback> {
        Ok(Feedback::default())
    }

    /// Called in the child of a `fork`, which has this process path, only the current thread and an empty log.
    fn forked(&mut self, _threads: &mut Threads, _process: &[u32]) {}
}

/// Never preempts, and answers 0 to every choice.
pub struct Unpreempted;

impl Strategy for Unpreempted {
    fn pick(&mut self, threads: &mut Threads) -> OrHalt<ThreadId> {
        Ok(threads.unpreempted())
    }

    fn choose(&mut self, _: &mut Threads, _: ChoiceKind, _: u32) -> OrHalt<u32> {
        Ok(0)
    }
}
