//! The sequence that reverses a race: the steps that do not happen after its first step, and then its second step.

use alloc::vec::Vec;

use super::races::Race;
use super::trace::{Index, Step, Trace};
use crate::strategy::dpor::access_set::AccessSet;
use crate::strategy::dpor::note::flag;
use crate::strategy::dpor::plan::{Action, Check};

#[derive(Default)]
pub(super) struct Reversal {
    steps: Vec<Index>,
    /// The steps before this index have been taken out.
    head: usize,
    first: Index,
    second: Index,
}

/// The steps in `from..until` that do not follow from `first`.
#[inline]
pub(super) fn independent(trace: &Trace, first: Index, from: Index, until: Index) -> impl Iterator<Item = Index> {
    let floor = trace.step(first).floor;
    let before_unpark = (from..until).take_while(move |&at| trace.step(at).floor == floor);
    before_unpark.filter(move |&at| !trace.precedes(first, at) && !trace.step(at).is_pending)
}

impl Reversal {
    /// Takes the steps before `until`, and gives the latest.
    #[inline]
    pub fn fill(&mut self, trace: &Trace, race: &Race, until: Index) -> Index {
        (self.first, self.second, self.head) = (race.first, race.second, 0);
        self.steps.clear();
        self.steps.extend(independent(trace, race.first, race.first + 1, until));
        let latest = self.steps.last().map_or(race.second, |&last| last.max(race.second));
        self.steps.push(race.second);
        latest
    }

    #[inline]
    pub fn steps(&self) -> &[Index] {
        &self.steps[self.head..]
    }

    /// The position of a thread's first step.
    #[inline]
    pub fn find(&self, trace: &Trace, is_its: impl Fn(&Step) -> bool) -> Option<usize> {
        self.steps().iter().position(|&at| is_its(trace.step(at)))
    }

    /// Whether the step at `position` could go first.
    #[inline]
    pub fn is_initial(&self, trace: &Trace, position: usize) -> bool {
        let (index, mut before) = (self.steps()[position], self.steps()[..position].iter().copied());
        if index != self.second {
            return !before.any(|at| trace.precedes(at, index));
        }
        // The second step's vector clock includes steps that it no longer follows, so compare the accesses instead.
        let step = trace.step(index);
        !before.any(|at| {
            at == step.previous || at == step.enabler || trace.step(at).access_set.conflicts(&step.access_set)
        })
    }

    #[inline]
    pub fn commutes_with(&self, trace: &Trace, access_set: &AccessSet) -> bool {
        !self.steps().iter().rev().any(|&at| trace.step(at).access_set.conflicts(access_set))
    }

    /// Takes a step out, and gives it unless it is the race's second, which may now do something else.
    #[inline]
    pub fn take(&mut self, position: usize) -> Option<Index> {
        let index = self.steps()[position];
        if position > 0 {
            self.steps.copy_within(self.head..self.head + position, self.head + 1);
        }
        self.head += 1;
        (index != self.second).then_some(index)
    }

    /// The latest run's view of what a thread does after its steps in here, if that is the operation `check`.
    pub fn next_of<'trace>(&self, trace: &'trace Trace, name: u64, check: Check) -> Option<&'trace Step> {
        let is_next = |&at: &Index| {
            let step = trace.step(at);
            step.name == name && (step.is_pending || step.has(flag::UNPARKS) || trace.precedes(self.first, at))
        };
        (self.first..trace.len()).find(is_next).map(|at| trace.step(at)).filter(|step| step.check == check)
    }

    /// The moves that make the steps, each with its step.
    pub fn actions<'all>(&'all self, trace: &'all Trace) -> impl Iterator<Item = (Action, &'all Step)> {
        self.steps().iter().flat_map(move |&at| {
            let step = trace.step(at);
            let answers = if at == self.second { &[] } else { trace.answers(step) };
            let guide = Action::Guide { name: step.name, check: step.check };
            let hints = answers.iter().map(|answered| Action::Hint(answered.answer));
            core::iter::once(guide).chain(hints).map(move |action| (action, step))
        })
    }
}
