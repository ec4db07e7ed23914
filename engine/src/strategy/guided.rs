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

use crate::format::seed::Seed;
use crate::model::{Board, ThreadId};
use crate::strategy::seeded::{self, Guide, Parking, Recipe, Sampler, Unguided};
use crate::strategy::{Choice, Feedback, Question, Strategy};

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
    /// What a campaign has learnt is about the first process; any other gets the plain seed.
    pub fn strategy<'plan>(&'plan self, process: &[u32]) -> Box<dyn Strategy + 'plan> {
        match &self.steering {
            _ if !process.is_empty() => seeded::strategy(self.seed),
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
    fn holds(&mut self, board: &Board, id: ThreadId) -> bool {
        self.as_mut().is_some_and(|guide| guide.holds(board, id))
    }

    fn spawned(&mut self, board: &mut Board, child: ThreadId) {
        if let Some(guide) = self {
            guide.spawned(board, child);
        }
    }

    #[inline]
    fn picked(&mut self, board: &mut Board, id: ThreadId, held: &mut Parking) {
        if let Some(guide) = self {
            guide.picked(board, id, held);
        }
    }
}

struct Guided<'plan, G> {
    sampler: Sampler<Option<G>>,
    branches: &'plan [(u64, Seed)],
    watcher: notes::Watcher,
}

impl<G: Guide> Strategy for Guided<'_, G> {
    fn begin(&mut self, board: &mut Board) {
        self.sampler.begin(board);
    }

    fn spawned(&mut self, board: &mut Board, child: ThreadId) {
        self.sampler.spawned(board, child);
    }

    fn pick(&mut self, board: &mut Board) -> Choice<ThreadId> {
        if let [(step, seed), later @ ..] = self.branches
            && board.steps >= *step
        {
            self.branches = later;
            self.sampler.guide = None;
            self.sampler.switch_to(board, Recipe::of(*seed));
        }
        let id = self.sampler.pick(board)?;
        self.watcher.picked(board, id);
        Ok(id)
    }

    fn choose(&mut self, board: &mut Board, question: Question, options: u32) -> Choice<u32> {
        self.sampler.choose(board, question, options)
    }

    fn finish(&mut self, board: &mut Board) -> Choice<Feedback> {
        self.watcher.finish(board);
        self.sampler.finish(board)
    }

    fn forked(&mut self, board: &mut Board, process: &[u32]) {
        self.watcher = notes::Watcher::default();
        self.sampler.forked(board, process);
    }
}
