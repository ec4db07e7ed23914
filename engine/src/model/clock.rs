//! Virtual time, in nanoseconds since the run began.
//!
//! A timed wait is *eligible* to time out early if the [bound on delays](super::delay) lets the clock jump to its
//! deadline. Its thread is then a candidate like any other, and picking it makes the clock jump.
//!
//! Release 0.1 granted the slack afresh to each wait, so that the earliest of the waits' limits decided which were
//! eligible. Its schedule files follow that rule alone. Its seeds and entropy files choose among that rule's
//! candidates, so that they keep their schedules, but cannot pick a timeout that would break the bound.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use super::delay::{DelayBound, REFILL_PERIOD};
use super::event::Event;
use super::settings::{ANY_SLACK, DEFAULT_SLACK, RELEASED_SLACK, Settings};
use super::{Model, ThreadId, WaitQueue};
use crate::Map;

/// The deadline of a wait that has none.
pub const NEVER: u64 = u64::MAX;

/// What one more round of a spin costs.
const SPIN_COST: u64 = 2_000;
/// In release 0.1 that cost doubles after this many rounds in a row in which no thread did anything else.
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
    /// The time, except that it may have run past the bound's ceiling since the bound was last checked.
    pub elapsed: u64,
    /// The next time at which a timer expires or becomes eligible, or the bound has to be checked.
    pub next_change: u64,
    pub bound: DelayBound,
    /// Threads with deadlines up to this time are in [`WaitQueue::EARLY`].
    eligible_until: u64,
    /// Deadlines that have not passed.
    pending: BTreeSet<(u64, Owner)>,
    /// Deadline and jump limit of each alarm.
    alarms: Map<AlarmId, (u64, u64)>,
    pub rung: Vec<AlarmId>,
    /// Whether some wait was too long to end early.
    pub outlasted_slack: bool,
    per_wait: PerWaitLimits,
    /// Whether spins hurry the clock as in release 0.1, even if the threads work between them.
    doubles_spins: bool,
    /// From when on a spin calls for a check of whether the threads only wait, and whether one has.
    next_spin_check: u64,
    is_spin_check_due: bool,
}

/// The rule of release 0.1.
#[derive(Clone, Debug, Default)]
struct PerWaitLimits {
    /// Whether it is the only rule.
    is_alone: bool,
    slack: u64,
    /// The sum of the clock's jumps for early timeouts.
    jumped: u64,
    /// What that sum may reach while each wait lasts.
    limits: BTreeSet<(u64, Owner)>,
}

impl PerWaitLimits {
    fn room(&self) -> u64 {
        self.limits.first().map_or(0, |&(limit, _)| limit.saturating_sub(self.jumped))
    }
}

impl Clock {
    pub fn new(&Settings { slack, slack_per_wait, .. }: &Settings) -> Clock {
        let bound = DelayBound::new((!slack_per_wait && slack != ANY_SLACK).then_some(slack));
        let slack = if slack == DEFAULT_SLACK && !slack_per_wait { RELEASED_SLACK } else { slack };
        let per_wait = PerWaitLimits { is_alone: slack_per_wait, slack, ..PerWaitLimits::default() };
        Clock { next_change: NEVER, bound, per_wait, ..Clock::default() }
    }

    #[inline]
    fn now(&self) -> u64 {
        self.elapsed.min(self.bound.ceiling)
    }

    fn add(&mut self, owner: Owner, deadline: u64) -> u64 {
        let (length, per_wait) = (deadline.saturating_sub(self.now()), &mut self.per_wait);
        let budget = if per_wait.slack == 0 { 0 } else { per_wait.slack.max(length / 10) };
        let limit = per_wait.jumped.saturating_add(budget);
        self.pending.insert((deadline, owner));
        per_wait.limits.insert((limit, owner));
        limit
    }

    fn remove(&mut self, owner: Owner, deadline: u64, limit: u64) {
        self.pending.remove(&(deadline, owner));
        self.per_wait.limits.remove(&(limit, owner));
    }

    /// A time no later than the one at which a deadline beyond `horizon` comes within it. The horizon moves with the
    /// clock, and faster while the bound's bucket refills.
    fn next_crossing(&self, horizon: u64) -> u64 {
        let Some(&(deadline, _)) = self.pending.range((horizon + 1, FIRST_OWNER)..).next() else { return NEVER };
        let distance = deadline - horizon;
        self.now() + (distance - distance.div_ceil(REFILL_PERIOD)).max(1)
    }
}

impl Model {
    #[inline]
    pub fn now(&self) -> u64 {
        self.clock.now()
    }

    /// The earliest deadline that has not passed.
    pub fn next_deadline(&self) -> u64 {
        self.clock.pending.first().map_or(NEVER, |&(deadline, _)| deadline)
    }

    pub fn outlasted_slack(&self) -> bool {
        self.clock.outlasted_slack
    }

    /// Lets time pass while the running thread works. Timers notice at the next scheduling point.
    #[inline]
    pub fn spend(&mut self, nanoseconds: u64) {
        let cost = self.bounded_cost(nanoseconds);
        self.clock.elapsed = self.clock.elapsed.saturating_add(cost).min(NEVER - 1);
        // Two readings of the clock must differ even while it stands still.
        self.clock.bound.ceiling = self.clock.bound.ceiling.saturating_add(1);
    }

    /// Lets time pass until `deadline`, because nothing can run before then.
    pub fn skip_to(&mut self, deadline: u64) {
        self.clock.elapsed = self.now().max(deadline).min(NEVER - 1);
        self.clock.bound.end_round();
        self.update_timers();
    }

    /// Charges for one more step in which nothing happened, the `rounds`th in a row.
    pub(super) fn spend_spinning(&mut self, rounds: u32) {
        let mut cost = SPIN_COST;
        if self.clock.doubles_spins && self.next_deadline() != NEVER {
            let room = self.next_deadline().saturating_sub(self.now());
            cost = room.clamp(cost, cost << (rounds / ROUNDS_PER_DOUBLING).min(50));
        }
        self.spend(cost);
        self.suggest_spin_check();
    }

    /// Makes spins take the time that they did in release 0.1, and call for no checks.
    pub fn double_spins(&mut self) {
        (self.clock.doubles_spins, self.clock.next_spin_check) = (true, NEVER);
    }

    pub fn doubles_spins(&self) -> bool {
        self.clock.doubles_spins
    }

    /// Turns the checks on, if [`Model::double_spins`] has turned them off.
    pub fn enable_spin_checks(&mut self) {
        if self.clock.next_spin_check == NEVER {
            self.clock.next_spin_check = 0;
        }
    }

    /// The running thread may only be waiting. If a check is due, its next scheduling point takes the slow path.
    pub fn suggest_spin_check(&mut self) {
        if self.now() >= self.clock.next_spin_check {
            (self.clock.is_spin_check_due, self.clock.next_change) = (true, 0);
        }
    }

    #[inline]
    pub fn is_spin_check_due(&self) -> bool {
        self.clock.is_spin_check_due
    }

    /// Ends a check. The next is due at the first spin after `pause`.
    pub fn end_spin_check(&mut self, pause: u64) {
        (self.clock.is_spin_check_due, self.clock.next_spin_check) =
            (false, self.now().saturating_add(pause).min(NEVER - 1));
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

    pub fn armed_alarms(&self) -> impl Iterator<Item = AlarmId> {
        self.clock.alarms.keys().copied()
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

    /// Moves the clock to the deadline of an early timeout.
    pub(super) fn jump_to(&mut self, deadline: u64) {
        let (now, clock) = (self.now(), &mut self.clock);
        let jump = deadline.saturating_sub(now);
        clock.per_wait.jumped += jump;
        clock.bound.charge(now, jump);
        clock.elapsed = now + jump;
        clock.bound.ceiling = clock.bound.ceiling.max(clock.elapsed);
        if self.threads.log.is_on() {
            self.threads.log.push(Event::delay(self.threads.unpreempted(), jump, true));
        }
    }

    /// Called when the bound has less room for jumps, so that fewer timers may be eligible.
    pub(super) fn note_charge(&mut self) {
        if self.next_deadline() <= self.threads.jump_horizon {
            self.clock.next_change = 0;
        }
    }

    /// Moves each timed waiter to the wait queue that fits the time and the remaining slack.
    pub(super) fn update_timers(&mut self) {
        self.expire_timers();
        if self.clock.elapsed >= self.clock.bound.next_check {
            self.check_round();
        }
        let Model { clock, threads, .. } = self;
        let now = clock.now();
        let after = |room: u64| now.saturating_add(room).min(NEVER - 1);
        threads.jump_horizon = after(clock.bound.room_for_jump(now));
        let is_per_wait = clock.per_wait.is_alone || threads.has_per_wait_candidates;
        let horizon = if is_per_wait { after(clock.per_wait.room()) } else { threads.jump_horizon };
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
        let mut crossing = clock.next_crossing(horizon);
        if is_per_wait {
            crossing = crossing.min(clock.next_crossing(threads.jump_horizon));
        }
        clock.outlasted_slack |= crossing != NEVER;
        let expiry = clock.pending.first().map_or(NEVER, |&(deadline, _)| deadline);
        clock.next_change = expiry.min(crossing).min(clock.bound.next_check);
    }

    fn expire_timers(&mut self) {
        let Model { clock, threads, .. } = self;
        let now = clock.now();
        while let Some(&(deadline, owner)) = clock.pending.first()
            && deadline <= now
        {
            clock.pending.pop_first();
            clock.bound.end_idle_rounds(now);
            match owner {
                Owner::Thread(id) => threads.move_to(id, WaitQueue::OPEN),
                Owner::Alarm(id) => {
                    if let Some((_, limit)) = clock.alarms.remove(&id) {
                        clock.per_wait.limits.remove(&(limit, owner));
                    }
                    clock.rung.push(id);
                }
            }
        }
    }
}
