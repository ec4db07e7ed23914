//! Race detection: finds the earlier steps that a step could have gone before.

use super::trace::{Index, Step, Trace};
use crate::model::OpKind;
use crate::strategy::dpor::access_set::{Classes, acquires, is_woken};
use crate::strategy::dpor::note::flag;

#[derive(Clone, Copy, Debug)]
pub(super) struct Race {
    pub first: Index,
    pub second: Index,
    /// Whether its reversal is taken care of, whatever comes after `second`.
    pub settled: bool,
    /// The latest step of its reversal when that was last looked at, or 0.
    pub reach: Index,
}

enum Reversible {
    Yes,
    No,
    Perhaps,
}

impl From<bool> for Reversible {
    fn from(enabled: bool) -> Reversible {
        if enabled { Reversible::Yes } else { Reversible::No }
    }
}

impl Trace {
    /// Completes the clock of the latest step, which is `index`, and records its races.
    #[inline]
    pub(super) fn find_races(&mut self, index: Index) {
        let step = self.step(index);
        let Step { access_set, previous, enabler, floor, object, .. } = *step;
        // Whatever this step does, it follows these two; with a timer it need not wait for its enabler.
        let cause = if step.has(flag::TIMED) || step.has(flag::GLOBAL_EFFECT) { 0 } else { enabler };
        if enabler != 0 {
            self.follow(enabler);
        }
        let looks_at_all = access_set.classes != Classes::LOCAL || access_set.is_broad();
        let (mut near, mut broad) = (self.latest_near(&access_set), self.latest_broad);
        let known_races = self.races.len();
        let mut at = index;
        self.changers.clear();
        loop {
            at = if looks_at_all { at.saturating_sub(1) } else { near.max(broad) };
            if at <= floor {
                return;
            }
            let earlier = self.step(at);
            *(if at == near { &mut near } else { &mut broad }) = earlier.link;
            if earlier.is_pending || !earlier.access_set.conflicts(&access_set) {
                continue;
            }
            let is_last = earlier.access_set.covers(&access_set);
            let mut is_behind = self.precedes(at, previous) || self.precedes(at, cause);
            if !is_behind {
                if earlier.access_set.changes(object) {
                    self.changers.push(at);
                }
                is_behind = self.races[known_races..].iter().any(|race| self.precedes(at, race.first));
            }
            if !is_behind {
                self.follow(at);
                match self.reversible(at, index) {
                    Reversible::Yes => {
                        self.races.push(Race { first: at, second: index, settled: false, reach: 0 });
                        is_behind = true;
                    }
                    Reversible::Perhaps => self.maybe_racing.push(at),
                    // As for a lock and the unlock before it: the race is with an earlier step.
                    Reversible::No => {}
                }
            }
            if is_behind && is_last {
                return;
            }
        }
    }

    /// Whether `second` would be enabled without `first` and all that follows from it.
    fn reversible(&self, first: Index, second: Index) -> Reversible {
        use OpKind::*;
        let (earlier, step) = (self.step(first), self.step(second));
        let ready = step.has(flag::READY);
        if step.has(flag::TIMEOUT_ELIGIBLE) && (step.has(flag::ELIGIBLE_AT_ONCE) || first > self.timer_enabler(step)) {
            return Reversible::Yes;
        }
        match step.kind {
            Await | IoWait | SignalWait | WaitChild | Shared => Reversible::Perhaps,
            _ if step.has(flag::GLOBAL_EFFECT) && !ready => Reversible::Perhaps,
            kind if kind == Join || is_woken(kind) => (ready && !self.precedes(first, step.enabler)).into(),
            // The owner of a recursive mutex locks it again.
            Lock if ready && !step.has(flag::CLOSED_QUEUE) => Reversible::Yes,
            // The end of a thread frees its robust mutexes.
            Lock if earlier.kind == Finish && earlier.has(flag::GLOBAL_EFFECT) => Reversible::Perhaps,
            ReadLock | WriteLock => match self.rwlock_is_free(first, second) {
                // Readers that wait for each other can only be moved together.
                false if step.kind == WriteLock && self.obstacles(earlier, WriteLock) > 0 => Reversible::Perhaps,
                free => free.into(),
            },
            kind if acquires(kind) => {
                let undone = self.changers.iter().rev().find(|&&changer| self.precedes(first, changer));
                undone.map_or(ready, |&changer| was_free_before(self.step(changer))).into()
            }
            _ => ready.into(),
        }
    }

    fn rwlock_is_free(&self, first: Index, second: Index) -> bool {
        let step = self.step(second);
        let on_lock =
            |from: Index| (from..second).filter(|&at| self.step(at).object == step.object && !self.step(at).is_pending);
        let change = |at: Index| self.obstacles(self.step(at), step.kind);
        let mut obstacles = 0;
        if !step.has(flag::READY) {
            // Some may be older than the trace.
            obstacles = on_lock(step.floor + 1).fold(0, |count, at| (count + change(at)).max(0)).max(1);
        }
        obstacles <= on_lock(first).filter(|&at| self.precedes(first, at)).map(change).sum()
    }

    /// By how much a step changes the number of holders and waiting writers that keep out an operation of `kind`.
    fn obstacles(&self, step: &Step, kind: OpKind) -> i32 {
        use OpKind::*;
        let writes = kind == WriteLock;
        let succeeded = i32::from(step.has(flag::READY) && !step.has(flag::NO_PROGRESS));
        match step.kind {
            ReadLock | TryReadLock if writes => succeeded,
            ReadUnlock if writes => -1,
            WriterArrive if !writes => 1,
            WriteLock if !writes && self.step(step.previous).kind == WriterArrive => succeeded - 1,
            WriteLock | TryWriteLock => succeeded,
            WriteUnlock => -1,
            _ => 0,
        }
    }
}

/// Whether the mutex, semaphore or once control that a step changed could have been taken just before.
fn was_free_before(step: &Step) -> bool {
    use OpKind::*;
    match step.kind {
        Lock | TryLock => step.has(flag::CLOSED_QUEUE),
        Unlock | CondWait | OnceDone => false,
        Once | SemWait => step.has(flag::READY),
        SemTryWait => !step.has(flag::NO_PROGRESS),
        SemPost => !step.has(flag::OPENED_QUEUE),
        _ => true,
    }
}
