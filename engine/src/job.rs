//! One run, as seen from outside it: a [`Job`] goes in and a [`Run`] comes out.
//!
//! Nothing else passes between a search and its runs, so every search works on every runner.

use alloc::boxed::Box;

use serde::{Deserialize, Serialize};

use crate::format::ending::Ending;
use crate::format::event::Event;
use crate::format::seed::Seed;
use crate::strategy::{Feedback, Strategy, follow, guided, seeded};

/// Where a run's choices come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Plan {
    Seed(Seed),
    /// A schedule, followed strictly or as far as it applies.
    Follow(follow::Plan),
    /// Sampling that uses what earlier runs have shown.
    Guided(guided::Plan),
    /// A branch of an exhaustive search.
    Explore(crate::explore::Plan),
    /// A way to one state of a program that observes its state. The library follows it.
    States(crate::states::Plan),
}

impl Plan {
    /// The strategy for the process with this path; the first process has an empty one.
    pub fn strategy<'plan>(&'plan self, process: &[u32]) -> Box<dyn Strategy + 'plan> {
        match self {
            Plan::Seed(seed) => seeded::strategy(*seed),
            Plan::Follow(plan) => plan.strategy(process),
            Plan::Guided(plan) => plan.strategy(process),
            Plan::Explore(plan) => plan.strategy(process),
            Plan::States(_) => Box::new(crate::strategy::Unpreempted),
        }
    }
}

/// How much a run writes down. It never changes the schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Record {
    /// Only the strategy's own notes.
    Nothing,
    /// Every step and choice.
    Steps,
    /// A report too, from every process that made choices or failed.
    Report,
    /// A stack for each step too.
    Stacks,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub plan: Plan,
    pub record: Record,
}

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

#[derive(Clone, Copy, Debug)]
pub struct Run<'runner> {
    pub facts: Facts,
    /// The log of the first process that wrote one.
    pub events: &'runner [Event],
    pub stdout: &'runner [u8],
    pub stderr: &'runner [u8],
}

/// A worker, from inside the program, or the driver with a new process each time.
pub trait Runner {
    fn run(&mut self, job: &Job) -> Run<'_>;

    /// Real time in microseconds, from any start. It costs as much as a step.
    fn microseconds(&self) -> u64;

    /// A way to go on from a state without replaying the way to it, if this runner has one.
    fn stepper(&mut self) -> Option<&mut dyn crate::states::Stepper> {
        None
    }
}
