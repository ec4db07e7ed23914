//! The one path: announce an operation, let the strategy pick, and switch.

use alloc::boxed::Box;

use unthread_engine::model::event::Event;
use unthread_engine::model::{ChoiceKind, NEVER, Op, OpKind, Resumed, ThreadId, Threads, WaitQueue};
use unthread_engine::strategy::Strategy;

use super::{cancel, end, hooks, me, op, task, upcalls};
use crate::cx::Cx;

pub struct Scheduler {
    /// None until the first open question or second thread.
    strategy: Option<Box<dyn Strategy>>,
    step_limit: u64,
    /// Why the thread that is being switched to was picked.
    resumed: Resumed,
}

impl Scheduler {
    pub const NEW: Scheduler = Scheduler { strategy: None, step_limit: 0, resumed: Resumed::Ready };
}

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

pub fn set_step_limit(cx: &mut Cx, max_steps: u64) {
    cx.scheduler.step_limit = if max_steps == 0 { u64::MAX } else { max_steps };
}

/// Whether the run has a strategy, which it gets at its first choice or its second thread.
#[inline(always)]
pub fn has_begun(cx: &Cx) -> bool {
    cx.scheduler.strategy.is_some()
}

/// The strategy, if the run has one, and the threads that it chooses among.
#[inline(always)]
pub fn strategy(cx: &mut Cx) -> Option<(&mut dyn Strategy, &mut Threads)> {
    Some((cx.scheduler.strategy.as_deref_mut()?, &mut cx.model.threads))
}

pub fn replace_strategy(cx: &mut Cx, strategy: Option<Box<dyn Strategy>>) -> Option<Box<dyn Strategy>> {
    core::mem::replace(&mut cx.scheduler.strategy, strategy)
}

/// Like [`strategy`], but begins the strategy if the run has none yet.
#[inline]
pub fn strategy_or_begin(cx: &mut Cx) -> (&mut dyn Strategy, &mut Threads) {
    if !has_begun(cx) {
        (upcalls::get().begin_choosing)(cx);
    }
    strategy(cx).expect("a strategy has begun")
}

#[inline(always)]
pub fn is_past_step_limit(cx: &Cx) -> bool {
    cx.model.threads.steps >= cx.scheduler.step_limit
}

/// A scheduling point before an operation that cannot block.
#[inline(always)]
pub fn point(cx: &mut Cx, op: Op) {
    wait(cx, op, WaitQueue::OPEN, NEVER);
}

/// For a call that is a scheduling point only while there are other threads. A search of schedules is told if those
/// merely happen to have finished.
#[inline]
pub fn needs_point(cx: &mut Cx) -> bool {
    let threads = &mut cx.model.threads;
    threads.skipped_point |= threads.alive() == 1 && threads.has_unjoined();
    threads.alive() > 1
}

/// A scheduling point at which the thread gives way.
pub fn give_way(cx: &mut Cx) {
    point(cx, op(OpKind::Yield, 0));
    cx.model.mark_spin();
}

/// Lets a thread that the running step has enabled go before the code that follows the call.
#[inline]
pub fn after_release(cx: &mut Cx) {
    if cx.model.woke_another() {
        point(cx, op(OpKind::Resume, 0));
    }
}

/// Returns when `op` may happen, or has timed out. Signal handlers run meanwhile.
#[inline(always)]
pub fn wait(cx: &mut Cx, op: Op, wait_queue: WaitQueue, deadline: u64) -> Resumed {
    match attempt(cx, op, wait_queue, deadline) {
        Resumed::Interrupted => wait_again(cx, wait_queue, deadline),
        resumed => resumed,
    }
}

#[cold]
fn wait_again(cx: &mut Cx, wait_queue: WaitQueue, deadline: u64) -> Resumed {
    let op = cx.model.threads[me()].op;
    loop {
        handle_interruption(cx, Interruptions::NONE);
        match attempt(cx, op, wait_queue, deadline) {
            Resumed::Interrupted => {}
            resumed => return resumed,
        }
    }
}

/// Like [`wait`], for a call that cancellation or a signal handler may end.
#[inline]
pub fn wait_interruptibly(cx: &mut Cx, op: Op, wait_queue: WaitQueue, deadline: u64, by: Interruptions) -> Woken {
    loop {
        if by.cancellation && cancel::is_due(cx) {
            return Woken::Cancelled;
        }
        cx.tasks[me()].at_cancellation_point = by.cancellation;
        let resumed = attempt(cx, op, wait_queue, deadline);
        cx.tasks[me()].at_cancellation_point = false;
        match resumed {
            Resumed::Ready => return Woken::Ready,
            Resumed::TimedOut => return Woken::TimedOut,
            Resumed::Interrupted => {
                // A wait that could have ended anyway is not cut short.
                if let Some(restart) =
                    handle_interruption(cx, by).filter(|_| by.handlers && !cx.model.threads.is_open(wait_queue))
                {
                    return Woken::Handled { restart };
                }
            }
        }
    }
}

/// A scheduling point that is also a cancellation point.
pub fn cancellation_point(cx: &mut Cx, op: Op) {
    if wait_interruptibly(cx, op, WaitQueue::OPEN, NEVER, Interruptions::CANCELLATION) == Woken::Cancelled {
        cancel::act(cx);
    }
}

/// Deals with what interrupted the running thread. If handlers ran, says whether to restart a call.
#[cold]
pub fn handle_interruption(cx: &mut Cx, by: Interruptions) -> Option<bool> {
    let restart = (upcalls::get().deliver_signals)(cx);
    if !by.cancellation {
        cancel::act_if_asynchronous(cx);
    }
    restart
}

/// Asks the strategy which of `0..options` it is to be.
#[inline]
pub fn choose(cx: &mut Cx, choice: ChoiceKind, options: u32) -> u32 {
    if options < 2 || end::has_ended() {
        return 0;
    }
    let (strategy, threads) = strategy_or_begin(cx);
    let answer = if hooks::is_set(hooks::GUIDED) {
        (upcalls::get().guided_choice)(cx, choice, options)
    } else {
        strategy.choose(threads, choice, options).unwrap_or_else(|halt| end::halt(cx, *halt))
    };
    cx.model.threads.log.push(Event::choice(me(), choice, options, answer));
    answer
}

/// The running step writes an atomic variable, or the kind or the mark of destruction of a synchronisation object. The
/// search of states makes such words part of a state.
#[inline(always)]
pub fn note_write(cx: &mut Cx, address: usize, size: usize) {
    if hooks::is_set(hooks::GUIDED) {
        (upcalls::get().guided_write)(cx, address, size);
    }
}

/// One try at `op`. If it is interrupted, the caller has to [`handle_interruption`].
#[inline(always)]
pub fn attempt(cx: &mut Cx, op: Op, wait_queue: WaitQueue, deadline: u64) -> Resumed {
    cx.model.announce(op, wait_queue, deadline);
    if cx.model.threads.is_in_time_slice() { proceed_in_time_slice(cx) } else { proceed(cx) }
}

/// The same step as [`proceed`] would take, at half the cost.
#[inline(never)]
fn proceed_in_time_slice(cx: &mut Cx) -> Resumed {
    let is_plain = !hooks::any() && !is_past_step_limit(cx);
    if is_plain && cx.model.commit_in_time_slice() { Resumed::Ready } else { proceed(cx) }
}

/// Has the strategy pick, and returns when the running thread has been picked.
#[inline(never)]
fn proceed(cx: &mut Cx) -> Resumed {
    if hooks::any() || !cx.model.is_uneventful() || is_past_step_limit(cx) {
        (upcalls::get().before_pick)(cx);
        if hooks::is_set(hooks::GUIDED) {
            return (upcalls::get().guided_step)(cx);
        }
    }
    let previous = me();
    let next = match strategy(cx) {
        Some((strategy, threads)) => strategy.pick(threads).unwrap_or_else(|halt| end::halt(cx, *halt)),
        None => previous,
    };
    commit(cx, next);
    if next != previous {
        task::switch(cx, previous, next);
    }
    resumed(cx)
}

/// Gives the next step to `next`, which the caller then switches to.
#[inline(always)]
pub fn commit(cx: &mut Cx, next: ThreadId) {
    cx.scheduler.resumed = cx.model.commit(next);
}

/// What a thread does when it has been switched to.
#[inline(always)]
pub fn resumed(cx: &mut Cx) -> Resumed {
    let resumed = cx.scheduler.resumed;
    if hooks::any() { (upcalls::get().after_pick)(cx, resumed) } else { resumed }
}

/// Leaves the running thread, which has finished, for good.
#[inline(always)]
pub fn leave(cx: &mut Cx) -> ! {
    proceed(cx);
    unreachable!("a finished thread was picked")
}
