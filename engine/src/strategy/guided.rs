//! Sampling that uses what earlier runs have shown: a seed's sampler, with a guide that keeps threads back.
//!
//! A plan holds no address that randomisation moves, so a fresh process repeats its run.

mod access;
mod constraints;
mod notes;
mod surw;

use alloc::boxed::Box;
use alloc::vec::Vec;

pub use access::{Access, Accesses, Pair};
pub use constraints::Constraint;
pub use notes::{Note, Use, Watch};
use serde::{Deserialize, Serialize};
pub use surw::{Pace, Selection, Share};

use super::seeded::{Guide, Parking, Recipe, Sampler, Unguided};
use super::{OrHalt, Strategy};
use crate::format::facts::Feedback;
use crate::format::seed::Seed;
use crate::model::{ChoiceKind, ThreadId, Threads};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Steering {
    #[default]
    Nothing,
    Constraints(Vec<Constraint>),
    Surw(Selection),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub seed: Seed,
    pub steering: Steering,
    /// From each of these steps on, in rising order, another seed decides and nothing steers.
    pub branches: Vec<(u64, Seed)>,
    pub watch: Watch,
}

impl Plan {
    pub fn strategy<'plan>(&'plan self) -> Box<dyn Strategy + 'plan> {
        match &self.steering {
            Steering::Nothing => self.guided_by(Unguided),
            Steering::Constraints(constraints) => self.guided_by(constraints::Unmet::new(constraints)),
            Steering::Surw(selection) => self.guided_by(surw::Surw::new(selection)),
        }
    }

    /// The seed that gives the same run, if there is one.
    pub fn plain_seed(&self) -> Option<Seed> {
        (matches!(self.steering, Steering::Nothing) && self.branches.is_empty()).then_some(self.seed)
    }

    fn guided_by<'plan>(&'plan self, guide: impl Guide + 'plan) -> Box<dyn Strategy + 'plan> {
        let sampler = Sampler::new(Recipe::of(self.seed), Some(guide));
        Box::new(Guided { sampler, branches: &self.branches, watcher: notes::Watcher::new(self.watch) })
    }
}

impl<G: Guide> Guide for Option<G> {
    #[inline]
    fn holds(&mut self, threads: &Threads, id: ThreadId) -> bool {
        self.as_mut().is_some_and(|guide| guide.holds(threads, id))
    }

    fn spawned(&mut self, threads: &mut Threads, child: ThreadId) {
        if let Some(guide) = self {
            guide.spawned(threads, child);
        }
    }

    #[inline]
    fn picked(&mut self, threads: &mut Threads, id: ThreadId, held: &mut Parking) {
        if let Some(guide) = self {
            guide.picked(threads, id, held);
        }
    }
}

struct Guided<'plan, G> {
    sampler: Sampler<Option<G>>,
    branches: &'plan [(u64, Seed)],
    watcher: notes::Watcher,
}

impl<G: Guide> Strategy for Guided<'_, G> {
    fn begin(&mut self, threads: &mut Threads) {
        self.sampler.begin(threads);
    }

    fn spawned(&mut self, threads: &mut Threads, child: ThreadId) {
        self.sampler.spawned(threads, child);
    }

    fn pick(&mut self, threads: &mut Threads) -> OrHalt<ThreadId> {
        if let [(step, seed), later @ ..] = self.branches
            && threads.steps >= *step
        {
            self.branches = later;
            self.sampler.guide = None;
            self.sampler.switch_to(threads, Recipe::of(*seed));
        }
        let id = self.sampler.pick(threads)?;
        self.watcher.picked(threads, id);
        Ok(id)
    }

    fn choose(&mut self, threads: &mut Threads, choice: ChoiceKind, options: u32) -> OrHalt<u32> {
        self.sampler.choose(threads, choice, options)
    }

    fn finish(&mut self, threads: &mut Threads) -> OrHalt<Feedback> {
        self.watcher.finish(threads);
        self.sampler.finish(threads)
    }

    fn forked(&mut self, threads: &mut Threads, process: &[u32]) {
        self.watcher = notes::Watcher::default();
        self.sampler.forked(threads, process);
    }
}
