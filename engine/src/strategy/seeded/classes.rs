//! Priorities for classes of operations instead of threads.
//!
//! Threads that run the same code then act as one: all of them stop in front of the class of lowest priority, while
//! everything else goes ahead. The probability of opening a race window depends on the size of the code, not on the
//! number of threads or the length of the run.

use super::Scale;
use super::policy::{Context, Groups, TieBreak, band};
use super::trace::contested_object;
use crate::mix;
use crate::model::{Thread, ThreadId, Threads};

/// A thread's step count is capped at this number when it is part of a class.
const POSITIONS: u64 = 32;

/// What puts two operations in one class. No single key fits all programs: a wrapper around a lock makes all sites
/// equal, and a lock for each thread makes all objects differ.
#[derive(Clone, Copy, Debug)]
enum ClassKey {
    Site,
    SiteAndObject,
    SiteAndPosition,
    /// Threads gather at one object, where only the tie-break orders them.
    Object,
}

impl ClassKey {
    #[inline]
    fn key(self, thread: &Thread) -> u64 {
        let op = &thread.op;
        let site = || mix(thread.routine, op.site ^ (op.kind as u64) << 48);
        match self {
            ClassKey::Site => site(),
            ClassKey::SiteAndObject => mix(site(), contested_object(op).unwrap_or(0)),
            ClassKey::SiteAndPosition => mix(site(), thread.steps.min(POSITIONS)),
            ClassKey::Object => contested_object(op).unwrap_or(0),
        }
    }
}

#[derive(Debug)]
pub struct Classes {
    class_key: ClassKey,
    groups: Groups,
    /// The contested step at which every class gets a new priority, for bugs that need two race windows in a row.
    reshuffle_at: u64,
}

impl Classes {
    #[inline]
    pub fn new(scale: Scale, context: &mut Context) -> Classes {
        use ClassKey::*;
        use TieBreak::*;
        let rng = &mut context.rng;
        let class_key = rng.among(&[Site, Site, Site, SiteAndObject, SiteAndObject, SiteAndPosition, Object, Object]);
        let tie_break = match class_key {
            Object => rng.among(&[Random, Random, FirstCome, FirstCome]),
            _ => rng.among(&[Random, Random, Random, FirstCome, LastCome, Oldest, Newest, Newest]),
        };
        let reshuffle_at = if rng.one_in(8) { context.contested + 1 + rng.below(scale.length) } else { u64::MAX };
        Classes { class_key, groups: Groups::new(tie_break, 28), reshuffle_at }
    }

    #[inline]
    pub fn rank(&mut self, threads: &mut Threads, id: ThreadId, context: &mut Context) {
        let thread = &threads[id];
        let key = self.class_key.key(thread);
        let priority = if key == 0 || context.rates.is_eager(thread.op.kind) {
            band::within(band::EAGER, context.rng.word())
        } else {
            self.groups.priority(key, id, context)
        };
        threads.set_priority(id, priority);
    }

    #[inline]
    pub fn announced(&mut self, threads: &mut Threads, me: ThreadId, context: &mut Context) {
        if context.contested >= self.reshuffle_at {
            self.reshuffle(threads, context);
        }
        self.rank(threads, me, context);
    }

    #[cold]
    fn reshuffle(&mut self, threads: &mut Threads, context: &mut Context) {
        self.reshuffle_at = u64::MAX;
        self.groups.forget();
        for id in threads.ids() {
            if !threads[id].finished && threads[id].priority() >= band::NORMAL {
                self.rank(threads, id, context);
            }
        }
    }
}
