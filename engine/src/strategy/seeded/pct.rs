//! Probabilistic concurrency testing (Burckhardt et al., ASPLOS 2010), and two variations.
//!
//! Threads have fixed random priorities, and at each of d - 1 change points the running one drops below them all. Only
//! contested steps count towards k. In an eager run (see `Rates::eager`) a change point waits for a step that can race.

use super::policy::{Context, Groups, TieBreak, band};
use super::{Family, Scale};
use crate::Set;
use crate::mix;
use crate::model::{OpKind, Thread, ThreadId, Threads};

const MAX_POINTS: usize = 9;
const MAX_PLACES: usize = 1 << 14;
/// Mostly depths 2 and 3, with a tail up to 10.
const POINT_COUNTS: [u8; 16] = [0, 0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 6, 9];

/// Counts the distinct places in the code that the run has reached. With change points drawn from this count, a line
/// that runs once in a million steps is as likely a change point as the loop around it.
#[derive(Debug, Default)]
struct PlaceCounter {
    seen: Set<u64>,
    /// Site and object of the latest step, which tell apart the callers of a wrapper.
    latest: (u64, u64),
}

impl PlaceCounter {
    /// The count, now that `thread` has announced its operation.
    #[inline(never)]
    fn visit(&mut self, thread: &Thread) -> u64 {
        if self.seen.len() < MAX_PLACES {
            let (site, object) = self.latest;
            let kind = (thread.op.kind as u64) << 1 | u64::from(object == thread.op.object);
            self.seen.insert(mix(mix(thread.routine, site), thread.op.site ^ kind << 48));
        }
        self.seen.len() as u64
    }
}

#[derive(Debug)]
pub struct Pct {
    /// The change points to come, latest first.
    points: [u64; MAX_POINTS],
    remaining: usize,
    start: u64,
    groups: Option<Groups>,
    places: Option<PlaceCounter>,
}

impl Pct {
    #[inline]
    pub fn new(family: Family, scale: Scale, context: &mut Context) -> Pct {
        let rng = &mut context.rng;
        let by_places = family == Family::Places;
        let count = usize::from(rng.among(&POINT_COUNTS).max(by_places.into()));
        let mut points = [0; MAX_POINTS];
        points[..count].fill_with(|| 1 + rng.below(if by_places { scale.places } else { scale.length }));
        points[..count].sort_unstable_by(|one, other| other.cmp(one));
        let grouped = family == Family::GroupedPct || by_places && rng.one_in(2);
        let groups =
            grouped.then(|| Groups::new(rng.among(&[TieBreak::Random, TieBreak::Oldest, TieBreak::Newest]), 0));
        let seen = || Set::with_capacity_and_hasher(28, Default::default());
        let places = by_places.then(|| PlaceCounter { seen: seen(), latest: (0, 0) });
        Pct { points, remaining: count, start: context.contested, groups, places }
    }

    #[inline]
    pub fn admit(&mut self, threads: &mut Threads, id: ThreadId, context: &mut Context) {
        let priority = match &mut self.groups {
            Some(groups) => groups.priority(threads[id].routine, id, context),
            None => band::within(band::NORMAL, context.rng.word()),
        };
        threads.set_priority(id, priority);
    }

    /// The running thread has announced its next operation.
    #[inline(always)]
    pub fn announced(&mut self, threads: &mut Threads, me: ThreadId, context: &mut Context) {
        let thread = &threads[me];
        let now = self.places.as_mut().map_or(context.contested - self.start, |places| places.visit(thread));
        if self.remaining > 0 && self.points[self.remaining - 1] <= now && !context.rates.is_eager(thread.op.kind) {
            self.remaining -= 1;
            threads.set_priority(me, band::within(band::LOWERED, context.rng.word()));
        }
    }

    #[inline]
    pub fn picked(&mut self, threads: &Threads, id: ThreadId) {
        let op = &threads[id].op;
        if let Some(places) = &mut self.places
            && op.kind != OpKind::Resume
        {
            places.latest = (op.site, op.object);
        }
    }

    #[cfg(test)]
    pub fn depth(&self) -> usize {
        self.remaining + 1
    }

    pub fn places(&self) -> u64 {
        self.places.as_ref().map_or(0, |places| places.seen.len() as u64)
    }
}
