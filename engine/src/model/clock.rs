//! Virtual time, in nanoseconds since the run began.
//!
//! A timed wait whose deadline is within the slack is *eligible* to time out early: its thread is a candidate like any
//! other, and picking it makes the clock jump. Each wait limits the sum of the jumps made while it lasts, so the
//! earliest of those limits decides which timers are eligible.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use super::{Model, ThreadId, WaitQueue};
use crate::Map;

/// The deadline of a wait that has none.
pub const NEVER: u64 = u64::MAX;

/// What one more round of a spin costs at first.
const SPIN_COST: u64 = 2_000;
/// The cost of spinning doubles after this many rounds in a row in which no thread did anything else. A spinning thread
/// therefore reaches any deadline soon, while an occasional yield makes no deadline pass.
const ROUNDS_PER_DOUBLING: u32 = 2_048;

/// Names a timer that no thread waits for, such as `alarm` or a timerfd.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AlarmId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Thread(ThreadId),
    Alarm(AlarmId),
}

const FIRST_OWNER: Owner = Owner::Thread(ThreadId::MAIN);

#[derive(Clone, Debug, Default)]
pub(super) struct Clock {
    pub now: u64,
    /// The next time at which a timer expires or becomes eligible.
    pub next_change: u64,
    slack: u64,
    /// The sum of the clock's jumps for early timeouts.
    jumped: u64,
    /// Threads with deadlines up to this time are in [`WaitQueue::EARLY`].
    eligible_until: u64,
    /// Deadlines that have not passed.
    pending: BTreeSet<(u64, Owner)>,
    limits: BTreeSet<(u64, Owner)>,
    /// Deadline and jump limit of each alarm.
    alarms: Map<AlarmId, (u64, u64)>,
    pub rung: Vec<AlarmId>,
    /// Whether some wait was too long to end early.
    pub outlasted_slack: bool,
}

impl Clock {
    pub fn new(slack: u64) -> Clock {
        Clock { slack, next_change: NEVER, ..Clock::default() }
    }

    fn add(&mut self, owner: Owner, deadline: u64) -> u64 {
        let length = deadline.saturating_sub(self.now);
        let budget = if self.slack == 0 { 0 } else { self.slack.max(length / 10) };
        self.outlasted_slack |= length > budget;
        let limit = self.jumped.saturating_add(budget);
        self.pending.insert((deadline, owner));
        self.limits.insert((limit, owner));
        limit
    }

    fn remove(&mut self, owner: Owner, deadline: u64, limit: u64) {
        self.pending.remove(&(deadline, owner));
        self.limits.remove(&(limit, owner));
    }
}

impl Model {
    #[inline]
    pub fn now(&self) -> u64 {
        self.clock.now
    }

    /// The earliest deadline that has not passed.
    pub fn next_deadline(&self) -> u64 {
        self.clock.pending.first().map_or(NEVER, |&(deadline, _)| deadline)
    }

    pub fn outlasted_slack(&self) -> bool {
        self.clock.outlasted_slack
    }

    /// Lets time pass. Timers notice at the next scheduling point.
    #[inline]
    pub fn spend(&mut self, nanoseconds: u64) {
        self.clock.now = self.clock.now.saturating_add(nanoseconds).min(NEVER - 1);
    }

    /// Lets time pass until `deadline`, because nothing can run before then.
    pub fn skip_to(&mut self, deadline: u64) {
        self.spend(deadline.saturating_sub(self.clock.now));
        self.update_timers();
    }

    /// Charges for one more step in which nothing happened, the `rounds`th in a row.
    pub(super) fn spend_spinning(&mut self, rounds: u32) {
        let room = match self.next_deadline() {
            NEVER => 0,
            deadline => deadline.saturating_sub(self.clock.now),
        };
        let cost = SPIN_COST << (rounds / ROUNDS_PER_DOUBLING).min(50);
        self.spend(cost.min(room).max(SPIN_COST));
    }

    /// Sets an alarm, or with [`NEVER`] clears it. When it passes, [`Model::take_rung_alarm`] gives it.
    pub fn set_alarm(&mut self, id: AlarmId, deadline: u64) {
        let clock = &mut self.clock;
        if let Some((deadline, limit)) = clock.alarms.remove(&id) {
            clock.remove(Owner::Alarm(id), deadline, limit);
        }
        clock.rung.retain(|&rung| rung != id);
        if deadline != NEVER {
            let limit = clock.add(Owner::Alarm(id), deadline);
            clock.alarms.insert(id, (deadline, limit));
        }
        self.update_timers();
    }

    pub fn has_alarms(&self) -> bool {
        !self.clock.alarms.is_empty() || !self.clock.rung.is_empty()
    }

    pub fn take_rung_alarm(&mut self) -> Option<AlarmId> {
        (!self.clock.rung.is_empty()).then(|| self.clock.rung.remove(0))
    }

    /// Starts the timer of a thread that is in the wait queue of its operation.
    pub(super) fn start_timeout(&mut self, id: ThreadId, deadline: u64) {
        self.threads[id].deadline = deadline;
        self.threads[id].jump_limit = self.clock.add(Owner::Thread(id), deadline);
        if deadline <= self.clock.eligible_until {
            self.threads.move_to(id, WaitQueue::EARLY);
        }
        self.update_timers();
        self.threads[id].eligible_at_once = self.threads.is_woken_early(id);
    }

    pub(super) fn cancel_timeout(&mut self, id: ThreadId) {
        let deadline = core::mem::replace(&mut self.threads[id].deadline, NEVER);
        if deadline != NEVER {
            self.clock.remove(Owner::Thread(id), deadline, self.threads[id].jump_limit);
            self.update_timers();
        }
    }

    pub(super) fn jump_to(&mut self, deadline: u64) {
        let jump = deadline.saturating_sub(self.clock.now);
        self.clock.jumped += jump;
        self.spend(jump);
    }

    /// Moves each timed waiter to the wait queue that fits the time and the remaining slack.
    pub(super) fn update_timers(&mut self) {
        let Model { clock, threads, .. } = self;
        while let Some(&(deadline, owner)) = clock.pending.first()
            && deadline <= clock.now
        {
            clock.pending.pop_first();
            match owner {
                Owner::Thread(id) => threads.move_to(id, WaitQueue::OPEN),
                Owner::Alarm(id) => {
                    if let Some((_, limit)) = clock.alarms.remove(&id) {
                        clock.limits.remove(&(limit, owner));
                    }
                    clock.rung.push(id);
                }
            }
        }
        let room = clock.limits.first().map_or(0, |&(limit, _)| limit.saturating_sub(clock.jumped));
        let horizon = clock.now.saturating_add(room).min(NEVER - 1);
        let (low, high) = (horizon.min(clock.eligible_until), horizon.max(clock.eligible_until));
        for &(_, owner) in clock.pending.range((low + 1, FIRST_OWNER)..(high + 1, FIRST_OWNER)) {
            // An interrupted thread stays where it can run.
            if let Owner::Thread(id) = owner
                && !threads[id].interrupted
            {
                threads.move_to(id, if horizon == high { WaitQueue::EARLY } else { threads[id].waits_on });
            }
        }
        clock.eligible_until = horizon;
        let ineligible = clock.pending.range((horizon + 1, FIRST_OWNER)..).next();
        let becomes_eligible = ineligible.map_or(NEVER, |&(deadline, _)| deadline - room);
        clock.next_change = clock.pending.first().map_or(NEVER, |&(deadline, _)| deadline.min(becomes_eligible));
    }
}
