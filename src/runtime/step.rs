//! The one path: announce an operation, let the strategy pick, and switch.

use alloc::boxed::Box;

use unthread_engine::format::event::Event;
use unthread_engine::model::{Gate, NEVER, Op, OpKind, Resumed, Standstill};
use unthread_engine::strategy::{Question, Strategy};

use super::{cancel, checking, end, explain, hooks, io, me, op, signal, start, task, time, world};
use crate::sys::global::Global;

struct Scheduler {
    /// None until the first open question or second thread.
    strategy: Option<Box<dyn Strategy>>,
    step_limit: u64,
    /// Why the thread that is being switched to was picked.
    resumed: Resumed,
}

#[unsafe(link_section = ".data.unthread_hot")]
static SCHEDULER: Global<Scheduler> = Global::new(Scheduler { strategy: None, step_limit: 0, resumed: Resumed::Ready });

/// What may end a wait early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interruptions {
    /// It is a cancellation point.
    pub cancellation: bool,
    /// A signal handler ends it.
    pub handlers: bool,
}

impl Interruptions {
    pub const NONE: Interruptions = Interruptions { cancellation: false, handlers: false };
    pub const CANCELLATION: Interruptions = Interruptions { cancellation: true, handlers: false };
    pub const HANDLERS: Interruptions = Interruptions { cancellation: false, handlers: true };
    pub const ALL: Interruptions = Interruptions { cancellation: true, handlers: true };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Woken {
    Ready,
    TimedOut,
    /// A handler has run; `restart` says whether it had `SA_RESTART`.
    Handled {
        restart: bool,
    },
    /// The caller must tidy up and then call [`cancel::act`].
    Cancelled,
}

pub fn set_step_limit(max_steps: u64) {
    SCHEDULER.get().step_limit = if max_steps == 0 { u64::MAX } else { max_steps };
}

#[inline(always)]
pub fn strategy() -> Option<&'static mut dyn Strategy> {
    SCHEDULER.get().strategy.as_deref_mut()
}

pub fn replace_strategy(strategy: Option<Box<dyn Strategy>>) -> Option<Box<dyn Strategy>> {
    core::mem::replace(&mut SCHEDULER.get().strategy, strategy)
}

/// The strategy, begun now if this is the first thing that it has to know of.
#[inline]
pub fn begun_strategy() -> &'static mut dyn Strategy {
    if strategy().is_none() {
        start::begin_choosing();
    }
    strategy().expect("a strategy has begun")
}

/// A scheduling point before an operation that cannot block.
#[inline(always)]
pub fn point(op: Op) {
    wait(op, Gate::OPEN, NEVER);
}

/// A scheduling point at which the thread gives way.
pub fn give_way() {
    point(op(OpKind::Yield, 0));
    world().mark_spin();
}

/// Lets a thread that the running step has enabled go before the code that follows the call.
#[inline]
pub fn after_release() {
    if world().woke_another() {
        point(op(OpKind::Resume, 0));
    }
}

/// Returns when `op` may happen, or has timed out. Signal handlers run meanwhile.
#[inline(always)]
pub fn wait(op: Op, gate: Gate, deadline: u64) -> Resumed {
    match attempt(op, gate, deadline) {
        Resumed::Interrupted => wait_again(gate, deadline),
        resumed => resumed,
    }
}

#[cold]
fn wait_again(gate: Gate, deadline: u64) -> Resumed {
    let op = world().board[me()].op;
    loop {
        attend(Interruptions::NONE);
        match attempt(op, gate, deadline) {
            Resumed::Interrupted => {}
            resumed => return resumed,
        }
    }
}

/// Like [`wait`], for a call that cancellation or a signal handler may end.
#[inline]
pub fn wait_interruptibly(op: Op, gate: Gate, deadline: u64, by: Interruptions) -> Woken {
    loop {
        if by.cancellation && cancel::is_due() {
            return Woken::Cancelled;
        }
        task::running().at_cancellation_point = by.cancellation;
        let resumed = attempt(op, gate, deadline);
        task::running().at_cancellation_point = false;
        match resumed {
            Resumed::Ready => return Woken::Ready,
            Resumed::TimedOut => return Woken::TimedOut,
            Resumed::Interrupted => {
                // A wait that could have ended anyway is not cut short.
                if let Some(restart) = attend(by).filter(|_| by.handlers && !world().board.is_open(gate)) {
                    return Woken::Handled { restart };
                }
            }
        }
    }
}

/// A scheduling point that is also a cancellation point.
pub fn cancellation_point(op: Op) {
    if wait_interruptibly(op, Gate::OPEN, NEVER, Interruptions::CANCELLATION) == Woken::Cancelled {
        cancel::act();
    }
}

/// Deals with what interrupted the running thread. If handlers ran, says whether to restart a call.
#[cold]
pub fn attend(by: Interruptions) -> Option<bool> {
    let restart = signal::deliver();
    if !by.cancellation {
        cancel::act_if_asynchronous();
    }
    restart
}

/// Asks the strategy which of `0..options` it is to be.
#[inline]
pub fn choose(question: Question, options: u32) -> u32 {
    if options < 2 || end::has_ended() {
        return 0;
    }
    let answer = begun_strategy().choose(&mut world().board, question, options).unwrap_or_else(|halt| end::halt(*halt));
    world().board.log.push(Event::choice(me(), question, options, answer));
    answer
}

/// One try at `op`. If it is interrupted, the caller has to [`attend`].
#[inline(always)]
pub fn attempt(op: Op, gate: Gate, deadline: u64) -> Resumed {
    world().announce(op, gate, deadline);
    if world().board.is_leased() { proceed_on_lease() } else { proceed() }
}

/// The same step as [`proceed`] would take, at half the cost.
#[inline(never)]
fn proceed_on_lease() -> Resumed {
    let is_plain = !hooks::any() && world().board.steps < SCHEDULER.get().step_limit;
    if is_plain && world().commit_leased() { Resumed::Ready } else { proceed() }
}

/// Has the strategy pick, and returns when the running thread has been picked.
#[inline(never)]
fn proceed() -> Resumed {
    if hooks::any() || !world().is_uneventful() || world().board.steps >= SCHEDULER.get().step_limit {
        prepare_pick();
    }
    let previous = me();
    let next = match strategy() {
        Some(strategy) => strategy.pick(&mut world().board).unwrap_or_else(|halt| end::halt(*halt)),
        None => previous,
    };
    SCHEDULER.get().resumed = world().commit(next);
    if next != previous {
        task::switch(previous, next);
    }
    resumed()
}

/// What a thread does when it has been switched to.
#[inline(always)]
pub fn resumed() -> Resumed {
    let resumed = SCHEDULER.get().resumed;
    if hooks::any() {
        hooks::after_pick();
    }
    resumed
}

/// Leaves the running thread, which has finished, for good.
#[inline(always)]
pub fn leave() -> ! {
    proceed();
    unreachable!("a finished thread was picked")
}

#[inline(never)]
fn prepare_pick() {
    if hooks::any() {
        hooks::before_pick();
    }
    if let Some(cycle) = world().closed_cycle()
        && !checking::tolerates_cycles()
    {
        explain::cycle(&cycle);
    }
    while let Some(standstill) = world().standstill() {
        get_past(standstill);
    }
    if world().board.steps >= SCHEDULER.get().step_limit {
        explain::step_limit();
    }
}

#[inline(never)]
fn get_past(standstill: Standstill) {
    match standstill {
        Standstill::Alarm => {
            while let Some(alarm) = world().take_rung_alarm() {
                time::ring(alarm);
            }
        }
        Standstill::Until(deadline) => {
            if hooks::is_set(hooks::SIGNAL) || io::standstill(deadline, signal::expected_from_outside(deadline)) {
                signal::take_arrivals();
            } else if deadline != NEVER {
                time::skip_to(deadline);
            } else {
                checking::at_standstill();
                if world().board.runnable_count() == 0 {
                    explain::standstill();
                }
            }
        }
    }
}
