//! Telling which threads only wait, so that the search of a program with spin loops ends.
//!
//! Such a thread is *parked*: it runs again when no other can. A round that changes nothing can be left out of any
//! schedule, so every behaviour is still reached by a run in which the thread was never parked. Unlike the priorities
//! of Musuvathi and Qadeer (PLDI 2008), the rule looks at the thread's own history alone, which DPOR needs.

use smallvec::SmallVec;

use super::access_set::releases;
use crate::model::{OpKind, ThreadId, Threads};
use crate::{Map, mix};

/// How often a thread may give way at one place, if its variables keep changing.
pub const YIELDING_ROUNDS: u32 = 8;
/// How often a thread that does not give way may come back to an operation with the same variables.
const POLLING_ROUNDS: u32 = 8;
/// A thread's first steps are not searched for polling, which spares short programs the cost.
const UNWATCHED_STEPS: u64 = 16;
/// The steps that a revived thread gets if it is not seen to wait, before it is another's turn.
const REVIVED_STEPS: u32 = 1_000;
/// After so many revivals half of them end at an arbitrary step, so that threads cannot dodge each other for ever.
const REGULAR_REVIVALS: u64 = 16;
const LONGEST_IRREGULAR_TURN: u64 = 24;
/// The most visits to one operation that a round of a loop may have and still be recognised.
const LONGEST_ROUND: u32 = 8;

/// An operation that a thread may come back to. Rounds are found as in Brent's algorithm.
#[derive(Default)]
struct Place {
    visits: u32,
    locals: u64,
    /// Visits since `locals` was last seen, and how many it takes to replace it.
    since: u32,
    patience: u32,
    repeats: u32,
    has_parked: bool,
}

impl Place {
    fn compare(&mut self, locals: u64) {
        self.since += 1;
        if self.patience > 0 && locals == self.locals {
            self.repeats += 1;
            self.since = 0;
        } else if self.since >= self.patience {
            let patience = (self.patience * 2).clamp(1, LONGEST_ROUND);
            *self = Place { locals, since: 0, patience, repeats: 0, ..*self };
        }
    }
}

/// Who decides whether a thread is parked.
#[derive(Clone, Copy)]
pub(crate) enum Judge {
    /// Its registers and stack.
    Locals,
    /// An earlier run.
    Record(bool),
    /// Counts alone, for steps of which no record is kept.
    Counts,
}

#[derive(Default)]
pub(crate) struct Spins {
    places: Map<u64, Place>,
    parked: SmallVec<[ThreadId; 4]>,
    /// Threads that give way once they have released their locks.
    backing_off: SmallVec<[ThreadId; 4]>,
    revived: ThreadId,
    revived_steps: u32,
    revivals: u64,
    /// What is left of an irregular turn, or zero.
    steps_left: u64,
    pub ever_parked: bool,
    /// Whether a thread was parked only for the number of its rounds.
    pub worn_out: bool,
}

impl Spins {
    /// Looks at what the current thread has announced, and says whether that parks it.
    #[inline]
    pub fn watch(&mut self, threads: &Threads, timed_out: bool, rounds: Option<u32>, judge: Judge) -> bool {
        if self.steps_left > 0 && matches!(judge, Judge::Counts) {
            self.steps_left -= 1;
            self.parked.extend((self.steps_left == 0).then(|| threads.current()));
            return self.steps_left == 0;
        }
        let mut gives_way = timed_out || threads.is_yielding();
        if gives_way || !self.backing_off.is_empty() {
            let me = threads.current();
            gives_way |= self.backing_off.contains(&me);
            self.backing_off.retain(|thread| *thread != me);
            // Parked with the lock that another thread tries for, two such threads would defeat each other for ever.
            if gives_way && releases(threads[me].op.kind) {
                self.backing_off.push(me);
                return false;
            }
        }
        (gives_way || threads[threads.current()].steps >= UNWATCHED_STEPS)
            && self.visit(threads, gives_way, rounds, judge)
    }

    fn visit(&mut self, threads: &Threads, gives_way: bool, rounds: Option<u32>, judge: Judge) -> bool {
        use OpKind::*;
        let me = threads.current();
        let op = &threads[me].op;
        // Polling needs an operation that learns something; and no thread is parked just before it lets others in.
        let learns = !matches!(op.kind, Unlock | ReadUnlock | WriteUnlock | Store | Write | Create | Join | Finish);
        let alone = matches!(judge, Judge::Counts);
        if !gives_way && (!learns || (alone && !self.ever_parked)) {
            return false;
        }
        let object = if gives_way { 1 } else { op.object };
        let place = self.places.entry(mix(mix(u64::from(me.0), op.site), object)).or_default();
        place.visits = place.visits.saturating_add(u32::from(!(alone && place.has_parked)));
        let worn_out = gives_way && place.visits > rounds.unwrap_or(YIELDING_ROUNDS);
        if !alone && !worn_out && (gives_way || place.visits > 1) {
            place.compare((threads.probes.locals)());
        }
        self.revived_steps += u32::from(alone);
        let parks = match judge {
            Judge::Record(parks) => parks,
            Judge::Locals => worn_out || place.repeats >= rounds.unwrap_or(if gives_way { 1 } else { POLLING_ROUNDS }),
            Judge::Counts => self.ever_parked && (worn_out || place.has_parked || self.revived_steps > REVIVED_STEPS),
        };
        if parks {
            place.has_parked = true;
            place.visits = if worn_out { place.visits } else { 1 };
            self.worn_out |= worn_out && !alone;
            self.ever_parked = true;
            self.parked.push(me);
        }
        parks
    }

    #[inline]
    pub fn is_parked(&self, thread: ThreadId) -> bool {
        self.parked.contains(&thread)
    }

    #[inline]
    pub fn none_parked(&self) -> bool {
        self.parked.is_empty()
    }

    /// How many candidates are not parked.
    #[inline]
    pub fn eligible(&self, threads: &Threads) -> u32 {
        threads.candidate_count() - self.parked.iter().filter(|&&thread| threads.is_candidate(thread)).count() as u32
    }

    #[inline]
    pub fn release(&mut self, thread: ThreadId) {
        if !self.parked.is_empty() {
            self.parked.retain(|parked| *parked != thread);
        }
    }

    /// The parked thread whose turn it is, when no other can run.
    pub fn revive(&mut self, threads: &Threads) -> ThreadId {
        let turn = |id: &ThreadId| id.0.wrapping_sub(self.revived.0).wrapping_sub(1);
        let runnable = self.parked.iter().copied().filter(|&thread| threads.is_runnable(thread));
        self.revived = runnable.min_by_key(turn).unwrap_or(threads.current());
        self.revived_steps = 0;
        self.revivals += 1;
        let bits = mix(self.revivals, LONGEST_IRREGULAR_TURN);
        let is_irregular = self.revivals > REGULAR_REVIVALS && bits >> 63 == 0;
        self.steps_left = if is_irregular { 1 + bits % LONGEST_IRREGULAR_TURN } else { 0 };
        self.release(self.revived);
        self.revived
    }
}
