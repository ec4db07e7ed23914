//! One run, as seen from outside it: a [`Job`] goes in and a [`Run`] comes out.
//!
//! Every search therefore works on every runner. A [`Stepper`] is an optional shortcut for the search of states.

use alloc::boxed::Box;

use serde::{Deserialize, Serialize};

use crate::format::facts::Facts;
use crate::format::report::Report;
use crate::format::schedule::ALL_PROCESSES;
use crate::format::seed::Seed;
use crate::model::event::Event;
use crate::model::{SwitchLevel, Switching};
use crate::strategy::processes::ProcessPlan;
use crate::strategy::{Strategy, dpor, follow, guided, seeded, states};

/// Where a run's choices come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Plan {
    Seed(Seed),
    /// A schedule, followed strictly or as far as it applies.
    Follow(follow::Plan),
    /// Sampling that uses what earlier runs have shown.
    Guided(guided::Plan),
    /// A branch of an exhaustive search.
    Explore(dpor::Plan),
    /// A way to one state of a program that observes its state. The library follows it.
    States(states::Plan),
}

impl Plan {
    /// The strategy for the process with this path; the first process has an empty one. See [`seeded::varied`] for
    /// `variation`.
    pub fn strategy<'plan>(&'plan self, process: &[u32], variation: u64) -> Box<dyn Strategy + 'plan> {
        match self {
            // What a guided search has learnt is about the first process.
            Plan::Guided(plan) if process.is_empty() => plan.strategy(),
            Plan::Seed(seed) | Plan::Guided(guided::Plan { seed, .. }) => {
                seeded::strategy(seeded::varied(*seed, variation))
            }
            Plan::Follow(plan) => plan.strategy(process),
            Plan::Explore(plan) => plan.strategy(process),
            Plan::States(_) => Box::new(crate::strategy::Unpreempted),
        }
    }

    /// Where the order of the processes comes from.
    pub fn for_processes(&self) -> ProcessPlan<'_> {
        let followed = match self {
            Plan::Seed(seed) | Plan::Guided(guided::Plan { seed, .. }) => return ProcessPlan::Seed(*seed),
            Plan::Explore(plan) => return ProcessPlan::Deviations(&plan.deviations),
            Plan::Follow(follow::Plan::Strict(schedule)) => schedule.part(ALL_PROCESSES).map(ProcessPlan::Strict),
            Plan::Follow(follow::Plan::Loose(outline)) => {
                let part = outline.parts.iter().find(|part| part.process == ALL_PROCESSES);
                part.map(|part| ProcessPlan::Loose(outline, part))
            }
            Plan::States(_) => None,
        };
        followed.unwrap_or(ProcessPlan::Unpreempted)
    }

    /// Where the run's threads may switch, given what `--switch` says. That overrides a seed, and limits a schedule.
    #[inline]
    pub fn switching(&self, setting: Option<SwitchLevel>) -> Switching {
        match self {
            Plan::Seed(seed) | Plan::Guided(guided::Plan { seed, .. }) => {
                let named = seeded::level_of(*seed);
                Switching { level: setting.or(named).unwrap_or_default(), compute_time: named.is_some(), sites: None }
            }
            Plan::Follow(plan) => {
                let switching = plan.switching().clone();
                Switching { level: switching.level.min(setting.unwrap_or(switching.level)), ..switching }
            }
            Plan::Explore(dpor::Plan { shared_sites: sites @ Some(_), .. }) => {
                Switching { level: SwitchLevel::Accesses, compute_time: false, sites: sites.clone() }
            }
            // The run lists each instruction as it meets it. Counts of visits are no part of a state.
            Plan::States(_) if setting == Some(SwitchLevel::Accesses) => {
                Switching { level: SwitchLevel::Accesses, compute_time: false, sites: Some(Default::default()) }
            }
            Plan::Explore(_) if setting == Some(SwitchLevel::Atomics) => {
                Switching { level: SwitchLevel::Atomics, compute_time: false, sites: Some(Default::default()) }
            }
            Plan::Explore(_) | Plan::States(_) => {
                Switching { level: setting.unwrap_or_default(), ..Switching::default() }
            }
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

    /// Where a run first made a system call that needed a fork. The headline is the name of the call.
    fn fork_reason(&self) -> Option<Report> {
        None
    }

    /// A way to go on from a state without replaying the way to it, if this runner has one.
    fn stepper(&mut self) -> Option<&mut dyn Stepper> {
        None
    }
}

/// A runner that keeps a queue of states as images of memory, and takes steps from the one that is open.
pub trait Stepper {
    /// Empties the queue. False if this runner cannot restore states.
    fn begin(&mut self) -> bool;

    /// Runs a probe whose script begins at the open state, or else `from_start` of the program. None means that this
    /// program's states cannot be restored after all. The steps so far were right.
    fn step(&mut self, job: &Job, from_start: bool) -> Option<Run<'_>>;

    /// Queues the state that the last step led to.
    fn keep(&mut self);

    /// Says for each state that has been queued since the last call, and not opened, whether it stays in the queue.
    fn confirm(&mut self, accepted: &[bool]);

    /// Opens the oldest state in the queue. Every descent must have been undone.
    fn open_next(&mut self);

    /// Opens the state that the last step led to.
    fn descend(&mut self);

    /// Opens the state that was open before the latest descent.
    fn ascend(&mut self);

    fn bytes(&self) -> u64;
}
