//! The one path: announce an operation, let the strategy pick, and switch.

use alloc::boxed::Box;

use unthread_engine::model::event::Event;
use unthread_engine::model::{ChoiceKind, Idle, NEVER, Op, OpKind, Resumed, WaitQueue};
use unthread_engine::strategy::Strategy;

use super::{cancel, checking, end, explain, hooks, io, me, model, op, signal, start, task, time};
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
    wait(op, WaitQueue::OPEN, NEVER);
}

/// A scheduling point at which the thread gives way.
pub fn give_way() {
    point(op(OpKind::Yield, 0));
    model().mark_spin();
}

/// Lets a thread that the running step has enabled go before the code that follows the call.
#[inline]
pub fn after_release() {
    if model().woke_another() {
        point(op(OpKind::Resume, 0));
    }
}

/// Returns when `op` may happen, or has timed out. Signal handlers run meanwhile.
#[inline(always)]
pub fn wait(op: Op, wait_queue: WaitQueue, deadline: u64) -> Resumed {
    match attempt(op, wait_queue, deadline) {
        Resumed::Interrupted => wait_again(wait_queue, deadline),
        resumed => resumed,
    }
}

#[cold]
fn wait_again(wait_queue: WaitQueue, deadline: u64) -> Resumed {
    let op = model().threads[me()].op;
    loop {
        attend(Interruptions::NONE);
        match attempt(op, wait_queue, deadline) {
            Resumed::Interrupted => {}
            resumed => return resumed,
        }
    }
}

/// Like [`wait`], for a call that cancellation or a signal handler may end.
#[inline]
pub fn wait_interruptibly(op: Op, wait_queue: WaitQueue, deadline: u64, by: Interruptions) -> Woken {
    loop {
        if by.cancellation && cancel::is_due() {
            return Woken::Cancelled;
        }
        task::running().at_cancellation_point = by.cancellation;
        let resumed = attempt(op, wait_queue, deadline);
        task::running().at_cancellation_point = false;
        match resumed {
            Resumed::Ready => return Woken::Ready,
            Resumed::TimedOut => return Woken::TimedOut,
            Resumed::Interrupted => {
                // A wait that could have ended anyway is not cut short.
                if let Some(restart) = attend(by).filter(|_| by.handlers && !model().threads.is_open(wait_queue)) {
                    return Woken::Handled { restart };
                }
            }
        }
    }
}

/// A scheduling point that is also a cancellation point.
pub fn cancellation_point(op: Op) {
    if wait_interruptibly(op, WaitQueue::OPEN, NEVER, Interruptions::CANCELLATION) == Woken::Cancelled {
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
pub fn choose(choice: ChoiceKind, options: u32) -> u32 {
    if options < 2 || end::has_ended() {
        return 0;
    }
    let answer = begun_strategy().choose(&mut model().threads, choice, options).unwrap_or_else(|halt| end::halt(*halt));
    model().threads.log.push(Event::choice(me(), choice, options, answer));
    answer
}

/// One try at `op`. If it is interrupted, the caller has to [`attend`].
#[inline(always)]
pub fn attempt(op: Op, wait_queue: WaitQueue, deadline: u64) -> Resumed {
    model().announce(op, wait_queue, deadline);
    if model().threads.is_in_time_slice() { proceed_in_time_slice() } else { proceed() }
}

/// The same step as [`proceed`] would take, at half the cost.
#[inline(never)]
fn proceed_in_time_slice() -> Resumed {
    let is_plain = !hooks::any() && model().threads.steps < SCHEDULER.get().step_limit;
    if is_plain && model().commit_in_time_slice() { Resumed::Ready } else { proceed() }
}

/// Has the strategy pick, and returns when the running thread has been picked.
#[inline(never)]
fn proceed() -> Resumed {
    if hooks::any() || !model().is_uneventful() || model().threads.steps >= SCHEDULER.get().step_limit {
        prepare_pick();
    }
    let previous = me();
    let next = match strategy() {
        Some(strategy) => strategy.pick(&mut model().threads).unwrap_or_else(|halt| end::halt(*halt)),
        None => previous,
    };
    SCHEDULER.get().resumed = model().commit(next);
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
    if let Some(cycle) = model().closed_cycle()
        && !checking::tolerates_cycles()
    {
        explain::cycle(&cycle);
    }
    while let Some(idle) = model().idle() {
        get_past(idle);
    }
    if model().threads.steps >= SCHEDULER.get().step_limit {
        explain::step_limit();
    }
}

#[inline(never)]
fn get_past(idle: Idle) {
    match idle {
        Idle::Alarm => {
            while let Some(alarm) = model().take_rung_alarm() {
                time::ring(alarm);
            }
        }
        Idle::Until(deadline) => {
            if hooks::is_set(hooks::SIGNAL) || io::idle(deadline, signal::expected_from_outside(deadline)) {
                signal::take_arrivals();
            } else if deadline != NEVER {
                time::skip_to(deadline);
            } else {
                checking::when_idle();
                if model().threads.runnable_count() == 0 {
                    explain::idle();
                }
            }
        }
    }
}
