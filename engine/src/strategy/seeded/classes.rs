//! Priorities for classes of operations instead of threads.
//!
//! Ninety-nine threads that run the same code are then one: all of them stop in front of the class that
//! ranks lowest, while everything else goes ahead. The odds of opening a window depend on the size
//! of the code, not on the number of threads or the length of the run.

use super::Scale;
use super::policy::{Context, Groups, Tie, band};
use super::trace::contested_object;
use crate::mix;
use crate::model::{Thread, ThreadId, Threads};

/// Steps of a thread after this many are not told apart by their number.
const POSITIONS: u64 = 32;

/// What makes two operations alike. A wrapper around a lock hides the site, and a lock for each thread the object.
#[derive(Clone, Copy, Debug)]
enum Likeness {
    Site,
    SiteAndObject,
    SiteAndPosition,
    /// Threads gather at one object, and the tie alone orders them there, whatever they do in between.
    Object,
}

impl Likeness {
    #[inline]
    fn key(self, thread: &Thread) -> u64 {
        let op = &thread.op;
        let site = || mix(thread.routine, op.site ^ (op.kind as u64) << 48);
        match self {
            Likeness::Site => site(),
            Likeness::SiteAndObject => mix(site(), contested_object(op).unwrap_or(0)),
            Likeness::SiteAndPosition => mix(site(), thread.steps.min(POSITIONS)),
            Likeness::Object => contested_object(op).unwrap_or(0),
        }
    }
}

#[derive(Debug)]
pub struct Classes {
    likeness: Likeness,
    groups: Groups,
    /// When every class draws again, for bugs that need one window after another.
    reshuffle_at: u64,
}

impl Classes {
    #[inline]
    pub fn new(scale: Scale, context: &mut Context) -> Classes {
        use Likeness::*;
        use Tie::*;
        let rng = &mut context.rng;
        let likeness = rng.among(&[Site, Site, Site, SiteAndObject, SiteAndObject, SiteAndPosition, Object, Object]);
        let tie = match likeness {
            Object => rng.among(&[Random, Random, FirstCome, FirstCome]),
            _ => rng.among(&[Random, Random, Random, FirstCome, LastCome, Oldest, Newest, Newest]),
        };
        let reshuffle_at = if rng.one_in(8) { context.contested + 1 + rng.below(scale.length) } else { u64::MAX };
        Classes { likeness, groups: Groups::new(tie, 28), reshuffle_at }
    }

    #[inline]
    pub fn rank(&mut self, threads: &mut Threads, id: ThreadId, context: &mut Context) {
        let thread = &threads[id];
        let key = self.likeness.key(thread);
        let priority = if key == 0 || context.rates.hurries(thread.op.kind) {
            band::within(band::HURRIED, context.rng.word())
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
