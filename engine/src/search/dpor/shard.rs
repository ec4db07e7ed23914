//! Shards: disjoint parts of a search that need no coordinator.
//!
//! Every shard makes the same first run. At its first step that can race, some keep the step and the others take the
//! rest, with that step asleep. Neither side needs the other's races, and each divides again until one shard is left.

use serde::{Deserialize, Serialize};

use super::explorer::{Explorer, Phase};
use super::stack::Frame;
use crate::strategy::dpor::plan::Action;

/// Each step that is passed over can cost a shard as much as a search without that thread.
const LOOKAHEAD: usize = 6;

/// A shard's rank among those that have made the same moves so far.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Share {
    pub index: u32,
    pub count: u32,
    /// The frames below this have been divided.
    pub divided: usize,
}

impl Share {
    pub const WHOLE: Share = Share { index: 0, count: 1, divided: 0 };
}

impl Explorer {
    /// Narrows the search to this shard's part, and says whether the latest run lies in it.
    #[inline]
    pub(super) fn narrow(&mut self) -> bool {
        self.share.count == 1 || self.divide()
    }

    /// Gives a run that cannot be divided to the first of the shards that share it.
    pub(super) fn keep_if_first(&mut self) {
        self.disowns = self.share.index > 0;
        self.share = Share::WHOLE;
    }

    fn divide(&mut self) -> bool {
        // Steps that touch nothing race only with one that conflicts with everything, or that looks at a thread.
        let is_everything = |index| self.trace.step(index).access_set.is_everything();
        let locals_race = self.stack.frames[self.share.divided..].iter().any(|frame| frame.wants_rest)
            || self.trace.steps.iter().any(|step| step.access_set.is_of_a_thread() && !step.access_set.writes)
            || self.trace.races.iter().any(|race| is_everything(race.first) || is_everything(race.second));
        while self.share.count > 1 && self.share.divided < self.stack.frames.len() {
            let depth = self.share.divided;
            let stays = match self.stack.frames[depth].latest.action {
                Action::Answer(known) => self.divide_answers(depth, known.options),
                _ if !locals_race && self.trace.step(self.stack.frames[depth].step).access_set.is_local() => true,
                _ if self.better_division_is_near(depth) => self.pass_over(depth),
                _ => self.divide_threads(depth),
            };
            if !stays {
                self.stack.truncate(depth + 1);
                self.stack.advance();
                (self.phase, self.disowns) = (Phase::Prepared, true);
                return false;
            }
            self.share.divided += 1;
        }
        self.keep_if_first();
        !self.disowns
    }

    /// Whether no later step conflicts with this one, so that its siblings are probably empty, while a step soon after
    /// has a conflict.
    fn better_division_is_near(&self, depth: usize) -> bool {
        let Frame { step, wants_rest, .. } = self.stack.frames[depth];
        let steps = &self.trace.steps[step as usize..self.trace.steps.len() - 1];
        let is_contested = |at: &usize| {
            let (step, later) = (&steps[*at], &steps[*at..]);
            later.iter().any(|other| other.thread != step.thread && other.access_set.conflicts(&step.access_set))
        };
        !wants_rest && (0..steps.len().min(LOOKAHEAD)).find(is_contested).is_some_and(|distance| distance > 0)
    }

    /// All shards keep the step, and one of them explores its siblings as well.
    fn pass_over(&mut self, depth: usize) -> bool {
        let frame = &mut self.stack.frames[depth];
        frame.sealed = depth % self.share.count as usize != self.share.index as usize;
        frame.wants_rest = !frame.sealed;
        frame.explored.iter_mut().for_each(|step| step.foreign = true);
        true
    }

    fn divide_threads(&mut self, depth: usize) -> bool {
        let (frame, share) = (&mut self.stack.frames[depth], &mut self.share);
        let keepers = (share.count / frame.width.max(1)).max(1);
        if share.index < keepers {
            (share.count, frame.sealed) = (keepers, true);
        } else {
            (share.index, share.count) = (share.index - keepers, share.count - keepers);
        }
        frame.sealed
    }

    fn divide_answers(&mut self, depth: usize, options: u32) -> bool {
        let (frame, Share { index, count, .. }) = (&mut self.stack.frames[depth], self.share);
        if options >= count {
            let bound = |rank: u32| (u64::from(rank) * u64::from(options) / u64::from(count)) as u32;
            frame.untried = bound(index)..bound(index + 1);
            (self.share.index, self.share.count) = (0, 1);
        } else {
            let answer = index % options;
            frame.untried = answer..answer + 1;
            (self.share.index, self.share.count) = (index / options, (count - answer).div_ceil(options));
        }
        let stays = frame.untried.start == 0;
        frame.untried.start += u32::from(stays);
        self.share.divided += usize::from(!stays);
        stays
    }
}
