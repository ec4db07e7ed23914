//! Detects threads that busy-wait, so that the search of a program with spin loops ends.
//!
//! Such a thread is *parked*: it runs again when no other can. A round that changes nothing can be left out of any
//! schedule, so every behaviour is still reached by a run in which the thread was never parked. Unlike the priorities
//! of Musuvathi and Qadeer (PLDI 2008), the rule looks at the thread's own history alone, which DPOR needs.

use smallvec::SmallVec;

use super::access_set::releases;
use crate::Map;
use crate::mix;
use crate::model::{DeepState, OpKind, Probes, ThreadId, Threads};

/// How often a thread may yield at one call site, if only its own variables keep changing.
pub const YIELDING_ROUNDS: u32 = 8;
/// The same for rounds that change other memory. Such a loop works, and usually ends by itself.
pub const WORKING_ROUNDS: u32 = 1_000;
/// How often a thread that does not yield may return to an operation with the same variables.
const POLLING_ROUNDS: u32 = 8;
/// A thread's first steps are not searched for polling, which spares short programs the cost.
const UNWATCHED_STEPS: u64 = 16;
/// The most steps that an unparked thread takes before the next parked thread has its turn.
const UNPARKED_STEPS: u32 = 1_000;
/// After this many unparks, half of the turns end at an arbitrary step, so that threads in a try-lock livelock break
/// step.
const REGULAR_UNPARKS: u64 = 16;
const LONGEST_IRREGULAR_TURN: u64 = 24;
/// The most visits to one operation that a round of a loop may have and still be recognised.
const LONGEST_ROUND: u32 = 8;

/// An operation that a thread may come back to. Rounds are found as in Brent's algorithm.
#[derive(Default)]
struct LoopSite {
    /// The visits after a round that changed memory, and the other visits.
    working_visits: u32,
    visits: u32,
    /// The thread's [`DeepState::memory_changes`] at the latest visit that asked.
    latest_changes: Option<u64>,
    /// The state that later visits are compared with.
    locals: u64,
    deep_state: Option<DeepState>,
    /// Visits since that state was last seen, and how many it takes to replace it.
    since: u32,
    power: u32,
    repeats: u32,
    has_parked: bool,
}

impl LoopSite {
    fn compare(&mut self, probes: &Probes, yields: bool) {
        let locals = (probes.locals)();
        let has_same_locals = self.power > 0 && locals == self.locals;
        // Measuring memory is slow, and most loops that do not yield show their progress in their locals.
        let deep_state = (yields || has_same_locals).then(probes.deep_state);
        if let Some(DeepState { memory_changes, .. }) = deep_state
            && self.latest_changes.replace(memory_changes).is_some_and(|before| before != memory_changes)
        {
            self.visits -= 1;
            self.working_visits += 1;
        }
        self.since += 1;
        if has_same_locals && self.deep_state.is_none_or(|before| deep_state == Some(before)) {
            *self = LoopSite { deep_state, since: 0, repeats: self.repeats + 1, ..*self };
        } else if self.since >= self.power {
            let power = (self.power * 2).clamp(1, LONGEST_ROUND);
            *self = LoopSite { locals, deep_state, since: 0, power, repeats: 0, ..*self };
        }
    }

    /// Whether the thread has had all the rounds that it gets here. `rounds` is the user's bound.
    fn is_worn_out(&self, yields: bool, polls: bool, rounds: Option<u32>) -> bool {
        let yielding_visits = if yields { self.visits } else { 0 };
        // A spin that counts its rounds looks just like a loop that reads a variable as it works.
        if polls && self.visits > WORKING_ROUNDS.max(rounds.unwrap_or(0)) {
            return true;
        }
        match rounds {
            Some(rounds) => yielding_visits.saturating_add(self.working_visits) > rounds,
            None => yielding_visits > YIELDING_ROUNDS || self.working_visits > WORKING_ROUNDS,
        }
    }
}

/// What decides whether a thread is parked.
#[derive(Clone, Copy)]
pub(crate) enum ParkingRule {
    /// Whether a round has left its registers, its stack and memory as they were.
    Locals,
    /// The decision that an earlier run made at this step.
    Record(bool),
    /// Counts alone, for steps of which no record is kept.
    Counts,
}

#[derive(Default)]
pub(crate) struct Spins {
    sites: Map<u64, LoopSite>,
    parked: SmallVec<[ThreadId; 4]>,
    /// Threads that have yielded, and are parked once they have released their locks.
    backing_off: SmallVec<[ThreadId; 4]>,
    unparked: ThreadId,
    unparked_steps: u32,
    unparks: u64,
    /// What is left of an irregular turn, or zero.
    steps_left: u64,
    pub ever_parked: bool,
    /// Whether a thread was parked only for the number of its rounds.
    pub worn_out: bool,
}

impl Spins {
    /// Looks at what the current thread has announced, and says whether that parks it.
    #[inline]
    pub fn watch(
        &mut self,
        threads: &Threads,
        timed_out: bool,
        rounds: Option<u32>,
        parking_rule: ParkingRule,
    ) -> bool {
        if self.steps_left > 0 && matches!(parking_rule, ParkingRule::Counts) {
            self.steps_left -= 1;
            self.parked.extend((self.steps_left == 0).then(|| threads.current()));
            return self.steps_left == 0;
        }
        let mut yields = timed_out || threads.is_yielding();
        if yields || !self.backing_off.is_empty() {
            let me = threads.current();
            yields |= self.backing_off.contains(&me);
            self.backing_off.retain(|thread| *thread != me);
            // Parked with the lock that another thread tries for, two such threads would defeat each other for ever.
            if yields && releases(threads[me].op.kind) {
                self.backing_off.push(me);
                return false;
            }
        }
        (yields || threads[threads.current()].steps >= UNWATCHED_STEPS)
            && self.visit(threads, yields, rounds, parking_rule)
    }

    fn visit(&mut self, threads: &Threads, yields: bool, rounds: Option<u32>, parking_rule: ParkingRule) -> bool {
        use OpKind::*;
        let me = threads.current();
        let op = &threads[me].op;
        // Polling needs an operation that observes something. A thread is never parked just before a release.
        let learns = !matches!(op.kind, Unlock | ReadUnlock | WriteUnlock | Store | Write | Create | Join | Finish);
        let alone = matches!(parking_rule, ParkingRule::Counts);
        if !yields && (!learns || (alone && !self.ever_parked)) {
            return false;
        }
        let tries = matches!(op.kind, Update | TryLock | TryReadLock | TryWriteLock | SemTryWait | TryJoin);
        let polls = (tries || matches!(op.kind, Load | Read | SemValue)) && threads.has_unjoined();
        let object = if yields { 1 } else { op.object };
        let site = self.sites.entry(mix(mix(u64::from(me.0), op.site), object)).or_default();
        let was_worn_out = site.is_worn_out(yields, polls, rounds);
        site.visits = site.visits.saturating_add(u32::from(!(alone && site.has_parked)));
        if !alone && !was_worn_out && (yields || site.visits > 1) {
            site.compare(&threads.probes, yields);
        }
        let worn_out = site.is_worn_out(yields, polls, rounds);
        self.unparked_steps += u32::from(alone);
        let parks = match parking_rule {
            ParkingRule::Record(parks) => parks,
            ParkingRule::Locals => {
                worn_out || site.repeats >= rounds.unwrap_or(if yields { 1 } else { POLLING_ROUNDS })
            }
            ParkingRule::Counts => {
                self.ever_parked && (worn_out || site.has_parked || self.unparked_steps > UNPARKED_STEPS)
            }
        };
        if parks {
            site.has_parked = true;
            site.visits = if worn_out { site.visits } else { 1 };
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
    pub fn unpark(&mut self, threads: &Threads) -> ThreadId {
        let turn = |id: &ThreadId| id.0.wrapping_sub(self.unparked.0).wrapping_sub(1);
        let runnable = self.parked.iter().copied().filter(|&thread| threads.is_runnable(thread));
        self.unparked = runnable.min_by_key(turn).unwrap_or(threads.current());
        self.unparked_steps = 0;
        self.unparks += 1;
        let bits = mix(self.unparks, LONGEST_IRREGULAR_TURN);
        let is_irregular = self.unparks > REGULAR_UNPARKS && bits >> 63 == 0;
        self.steps_left = if is_irregular { 1 + bits % LONGEST_IRREGULAR_TURN } else { 0 };
        self.release(self.unparked);
        self.unparked
    }
}
