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
use crate::model::{ThreadId, Threads};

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

/// Matches the threads of a run with those of a plan, which it knows by the hashes of their paths.
/// Paths start from the thread that was there first, so they need nothing but the process's own log.
#[derive(Default)]
struct Cast {
    roles: Map<u64, u32>,
    /// By the plan's index.
    actors: Vec<Option<ThreadId>>,
    /// By thread id.
    members: Vec<Member>,
}

#[derive(Clone, Copy, Default)]
struct Member {
    name: u64,
    children: u32,
    role: Option<u32>,
}

impl Cast {
    fn new(names: impl Iterator<Item = u64>, first: ThreadId) -> Cast {
        let roles: Map<u64, u32> = names.zip(0..).collect();
        let count = roles.values().max().map_or(0, |&last| last as usize + 1);
        let mut cast = Cast { actors: alloc::vec![None; count], roles, members: Vec::new() };
        cast.add(first, 0);
        cast
    }

    fn add(&mut self, id: ThreadId, name: u64) {
        let role = self.roles.get(&name).copied();
        self.members.resize(self.members.len().max(id.index() + 1), Member::default());
        self.members[id.index()] = Member { name, children: 0, role };
        if let Some(role) = role {
            self.actors[role as usize] = Some(id);
        }
    }

    fn spawned(&mut self, threads: &Threads, child: ThreadId) {
        let parent = &mut self.members[threads.current().index()];
        parent.children += 1;
        let name = crate::mix(parent.name, parent.children.into());
        self.add(child, name);
    }

    fn role(&self, id: ThreadId) -> Option<usize> {
        Some(self.members.get(id.index())?.role? as usize)
    }

    fn actor(&self, role: u32) -> Option<ThreadId> {
        *self.actors.get(role as usize)?
    }
}
