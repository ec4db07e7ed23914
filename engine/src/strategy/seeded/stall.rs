//! Stops every thread in front of one class of operations, for as long as anything else can run.
//!
//! The seed names the class by its rank in order of first occurrence. A search can therefore try each class in turn,
//! and opens a given race window within as many runs as there are classes, however many threads there are.

use super::policy::{Context, TieBreak, band};
use super::trace::contested_object;
use crate::Set;
use crate::mix;
use crate::model::{Thread, ThreadId, Threads};

/// A thread's step count is capped at this number when it is part of a class.
const POSITIONS: u64 = 32;

/// Which class to stall: two bits say how finely operations are told apart, and the rest is the rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StallTarget(pub(super) u16);

impl StallTarget {
    pub const RANKS: u16 = 1 << 14;
    /// Operations are classed by call site; by site and object, which sees through a wrapper around a lock; or by site,
    /// object and the thread's step count.
    pub const GRANULARITIES: usize = 3;

    #[inline]
    pub fn new(granularity: usize, rank: u16) -> StallTarget {
        StallTarget(granularity as u16 * StallTarget::RANKS + rank % StallTarget::RANKS)
    }

    #[inline]
    fn class(self, thread: &Thread) -> Option<u64> {
        let object = contested_object(&thread.op)?;
        let site = mix(thread.routine, thread.op.site ^ (thread.op.kind as u64) << 48);
        Some(match self.0 / StallTarget::RANKS {
            0 => site,
            1 => mix(site, object),
            _ => mix(mix(site, object), thread.steps.min(POSITIONS)),
        })
    }
}

#[derive(Debug)]
pub struct Stall {
    target: StallTarget,
    /// The classes that came before the stalled one.
    passed: Set<u64>,
    stalled: Option<u64>,
    /// Which of the stalled threads goes on when one has to.
    tie_break: TieBreak,
    /// Gives each thread a priority of its own, which it has everywhere else.
    salt: u64,
}

impl Stall {
    #[inline]
    pub fn new(target: StallTarget, context: &mut Context) -> Stall {
        let tie_break = context.rng.among(&[TieBreak::Random, TieBreak::Random, TieBreak::Newest, TieBreak::LastCome]);
        Stall { target, passed: Set::default(), stalled: None, tie_break, salt: context.rng.word() }
    }

    /// Whether the run has reached the class to stall.
    pub fn has_hit(&self) -> bool {
        self.stalled.is_some()
    }

    #[inline]
    pub fn rank(&mut self, threads: &mut Threads, id: ThreadId, context: &mut Context) {
        let priority = if self.target.class(&threads[id]).is_some_and(|class| self.stalls(class)) {
            band::LOWERED | u64::from(self.tie_break.rank(context.rng.word(), id, context))
        } else {
            band::within(band::NORMAL, mix(self.salt, threads[id].name))
        };
        threads.set_priority(id, priority);
    }

    #[inline]
    fn stalls(&mut self, class: u64) -> bool {
        if self.stalled.is_none() && !self.passed.contains(&class) {
            if self.passed.len() == usize::from(self.target.0 % StallTarget::RANKS) {
                self.stalled = Some(class);
            } else {
                self.passed.insert(class);
            }
        }
        self.stalled == Some(class)
    }
}
