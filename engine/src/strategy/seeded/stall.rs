//! Stops every thread in front of one class of operations, for as long as anything else can run.
//!
//! The seed names the class by its rank in the order of first sight. So a campaign can try each in turn,
//! and opens a given window within as many runs as the code has places, however many threads pass there.

use super::policy::{Context, Tie, band};
use super::trace::contested_object;
use crate::model::{Thread, ThreadId, Threads};
use crate::{Set, mix};

/// Steps of a thread after this many are not told apart by their number.
const POSITIONS: u64 = 32;

/// Which class to stall: two bits say how finely operations are told apart, and the rest is the rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aim(pub(super) u16);

impl Aim {
    pub const RANKS: u16 = 1 << 14;
    /// By site; by object too, for a wrapper around a lock; and by the thread's position too.
    pub const GRAINS: usize = 3;

    #[inline]
    pub fn new(grain: usize, rank: u16) -> Aim {
        Aim(grain as u16 * Aim::RANKS + rank % Aim::RANKS)
    }

    #[inline]
    fn class(self, thread: &Thread) -> Option<u64> {
        let object = contested_object(&thread.op)?;
        let site = mix(thread.routine, thread.op.site ^ (thread.op.kind as u64) << 48);
        Some(match self.0 / Aim::RANKS {
            0 => site,
            1 => mix(site, object),
            _ => mix(mix(site, object), thread.steps.min(POSITIONS)),
        })
    }
}

#[derive(Debug)]
pub struct Stall {
    aim: Aim,
    /// The classes that came before the stalled one.
    passed: Set<u64>,
    stalled: Option<u64>,
    /// Which of the stalled threads goes on when one has to.
    tie: Tie,
    /// Gives each thread a priority of its own, which it has everywhere else.
    salt: u64,
}

impl Stall {
    #[inline]
    pub fn new(aim: Aim, context: &mut Context) -> Stall {
        let tie = context.rng.among(&[Tie::Random, Tie::Random, Tie::Newest, Tie::LastCome]);
        Stall { aim, passed: Set::default(), stalled: None, tie, salt: context.rng.word() }
    }

    /// Whether the run has had as many classes as the aim needs.
    pub fn has_hit(&self) -> bool {
        self.stalled.is_some()
    }

    #[inline]
    pub fn rank(&mut self, threads: &mut Threads, id: ThreadId, context: &mut Context) {
        let priority = if self.aim.class(&threads[id]).is_some_and(|class| self.stalls(class)) {
            band::LOWERED | u64::from(self.tie.rank(context.rng.word(), id, context))
        } else {
            band::within(band::NORMAL, mix(self.salt, threads[id].name))
        };
        threads.set_priority(id, priority);
    }

    #[inline]
    fn stalls(&mut self, class: u64) -> bool {
        if self.stalled.is_none() && !self.passed.contains(&class) {
            if self.passed.len() == usize::from(self.aim.0 % Aim::RANKS) {
                self.stalled = Some(class);
            } else {
                self.passed.insert(class);
            }
        }
        self.stalled == Some(class)
    }
}
