//! Following a schedule: to the letter, or as far as it applies.

mod loose;
mod outline;
mod preemption;
mod strict;

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

pub use outline::{Outline, ProcessOutline, Progress, Reply, Turn};
pub use preemption::{OpSite, PreemptionPlan, PreemptionPoint};

use super::Strategy;
use crate::Map;
use crate::format::schedule::Schedule;
use crate::model::settings::Settings;
use crate::model::{Switching, ThreadId, Threads};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Plan {
    /// Any difference stops the run as diverged.
    Strict(Schedule),
    /// What cannot apply is passed over.
    Loose(Outline),
}

impl Plan {
    pub fn strategy<'plan>(&'plan self, process: &[u32]) -> Box<dyn Strategy + 'plan> {
        match self {
            Plan::Strict(schedule) => Box::new(strict::Strict::new(schedule, process)),
            Plan::Loose(outline) => Box::new(loose::Loose::new(outline, process)),
        }
    }

    pub fn switching(&self) -> &Switching {
        match self {
            Plan::Strict(schedule) => &schedule.switching,
            Plan::Loose(outline) => &outline.switching,
        }
    }

    /// The schedule of a strict plan, with its loop, property and suppressions.
    pub fn schedule(&self) -> Option<&Schedule> {
        match self {
            Plan::Strict(schedule) => Some(schedule),
            Plan::Loose(_) => None,
        }
    }
}

/// Reads a schedule file as the settings of its run and a plan that follows it strictly. An error names the line.
pub fn load(bytes: &[u8]) -> Result<(Settings, Plan), String> {
    let schedule = Schedule::parse(bytes)?;
    Ok((schedule.settings, Plan::Strict(schedule)))
}

/// Random numbers for guesses that no seed has to repeat in a later version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SplitMix(pub u64);

impl SplitMix {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        crate::mix(self.0, self.0.rotate_left(29)) % bound
    }
}

/// Maps the threads of a run to those of a plan, by the hashes of their paths. Paths are relative to the process's
/// first thread, so they can be computed from that process's log alone.
#[derive(Default)]
struct ThreadMap {
    plan_threads: Map<u64, u32>,
    /// By the plan's index.
    ids: Vec<Option<ThreadId>>,
    /// By thread id.
    run_threads: Vec<RunThread>,
}

#[derive(Clone, Copy, Default)]
struct RunThread {
    name: u64,
    children: u32,
    plan_thread: Option<u32>,
}

impl ThreadMap {
    fn new(names: impl Iterator<Item = u64>, first: ThreadId) -> ThreadMap {
        let plan_threads: Map<u64, u32> = names.zip(0..).collect();
        let count = plan_threads.values().max().map_or(0, |&last| last as usize + 1);
        let mut thread_map = ThreadMap { ids: alloc::vec![None; count], plan_threads, run_threads: Vec::new() };
        thread_map.add(first, 0);
        thread_map
    }

    fn add(&mut self, id: ThreadId, name: u64) {
        let plan_thread = self.plan_threads.get(&name).copied();
        self.run_threads.resize(self.run_threads.len().max(id.index() + 1), RunThread::default());
        self.run_threads[id.index()] = RunThread { name, children: 0, plan_thread };
        if let Some(plan_thread) = plan_thread {
            self.ids[plan_thread as usize] = Some(id);
        }
    }

    fn spawned(&mut self, threads: &Threads, child: ThreadId) {
        let parent = &mut self.run_threads[threads.current().index()];
        parent.children += 1;
        let name = crate::mix(parent.name, parent.children.into());
        self.add(child, name);
    }

    fn plan_thread(&self, id: ThreadId) -> Option<usize> {
        Some(self.run_threads.get(id.index())?.plan_thread? as usize)
    }

    fn id_of(&self, plan_thread: u32) -> Option<ThreadId> {
        *self.ids.get(plan_thread as usize)?
    }
}
