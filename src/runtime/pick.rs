//! The work around a pick that needs the layers above the scheduler.

use unthread_engine::model::processes::WaitScope;
use unthread_engine::model::{AlarmId, Idle, NEVER, OpKind, Resumed};

use super::fuzzers;
use super::process::order;
use crate::cx::Cx;
use crate::io;
use crate::monitor::{deadlock, debugger, memory_changes, states, verbose, watchdog};
use crate::processes::{self, relatives};
use crate::race;
use crate::sched::time::FIRST_IO_ALARM;
use crate::sched::{backtrace, hooks, step, task};
use crate::sys::signal::bit;
use crate::{patch, signal};

#[inline(never)]
pub fn prepare_pick(cx: &mut Cx) {
    if hooks::any() {
        before_pick(cx);
    }
    if cx.model.is_spin_check_due() {
        check_spins(cx);
    }
    if let Some(cycle) = cx.model.closed_cycle()
        && !states::tolerates_cycles(cx)
    {
        deadlock::cycle(cx, cycle);
    } else if !cx.lock_cycle.is_empty() {
        let cycle = core::mem::take(&mut *cx.lock_cycle);
        deadlock::cycle(cx, cycle);
    }
    while let Some(idle) = cx.model.idle() {
        end_idleness(cx, idle);
    }
    if step::is_past_step_limit(cx) {
        deadlock::step_limit(cx);
    }
}

#[cold]
fn check_spins(cx: &mut Cx) {
    if watchdog::yielding::is_comparing(cx) {
        // The countdowns of probes lie in the memory that is compared.
        cx.visits.iter_mut().for_each(|visits| visits.wind_back());
    }
    watchdog::yielding::check(cx);
}

#[inline(never)]
fn end_idleness(cx: &mut Cx, idle: Idle) {
    match idle {
        Idle::Alarm => {
            while let Some(alarm) = cx.model.take_rung_alarm() {
                ring(cx, alarm);
            }
        }
        Idle::Until(deadline) if watchdog::spinners::recheck_when_idle(cx, deadline) => {}
        Idle::Until(deadline) if order::waits_with_others(cx, deadline) && !signal::has_arrivals() => {
            order::idle(cx, deadline, |cx| match expected_from_outside(cx, deadline) {
                true if relatives::has_uncontrolled(cx) => WaitScope::Outside,
                true => WaitScope::Attended,
                false => WaitScope::Inside,
            });
        }
        Idle::Until(deadline) => {
            let waits_outside = |cx: &mut Cx| {
                let signals_expected = expected_from_outside(cx, deadline);
                io::idle(cx, deadline, signals_expected)
            };
            if hooks::is_set(hooks::SIGNAL) || waits_outside(cx) {
                signal::take_arrivals(cx);
            } else if deadline != NEVER {
                watchdog::spinners::skip_to(cx, deadline);
            } else {
                states::when_idle(cx);
                if cx.model.threads.runnable_count() == 0 {
                    deadlock::idle(cx);
                }
            }
        }
    }
}

/// Runs after the current thread has announced or finished, and may open and close wait queues.
#[inline(never)]
fn before_pick(cx: &mut Cx) {
    if hooks::is_set(hooks::MEMORY_CHANGES) {
        memory_changes::before_pick(cx);
    }
    if hooks::is_set(hooks::CHECKING | hooks::IO | hooks::SPINNERS) {
        cx.model.threads.enqueue_current();
    }
    if hooks::is_set(hooks::CHECKING) {
        states::between_steps(cx);
    }
    if hooks::is_set(hooks::MUTED_PROBES) {
        race::prebuilt::unmute(cx);
    }
    if hooks::is_set(hooks::IO) {
        io::between_steps(cx);
    }
    if hooks::is_set(hooks::SIGNAL) {
        signal::take_arrivals(cx);
    }
    if hooks::is_set(hooks::SPINNERS) {
        watchdog::between_steps(cx);
    }
}

/// Runs on the picked thread, before its operation happens.
#[inline(never)]
pub fn after_pick(cx: &mut Cx, resumed: Resumed) -> Resumed {
    if hooks::is_set(hooks::VERBOSE) {
        verbose::step(cx);
    }
    if hooks::is_set(hooks::STACKS) {
        backtrace::log_step(cx);
    }
    if hooks::is_set(hooks::FUZZER) {
        fuzzers::step(cx);
    }
    if hooks::is_set(hooks::DEBUGGER) {
        debugger::after_pick(cx);
    }
    if hooks::is_set(hooks::FREED) {
        patch::freed::after_pick(cx);
    }
    if hooks::is_set(hooks::MEMORY_CHANGES) {
        memory_changes::after_pick(cx);
    }
    if processes::is_contended() { order::after_pick(cx, resumed) } else { resumed }
}

fn ring(cx: &mut Cx, alarm: AlarmId) {
    states::note_alarm(cx, alarm);
    if alarm.0 >= FIRST_IO_ALARM { io::expire(cx, alarm) } else { signal::timers::expire(cx, alarm) }
}

/// What a person or a service manager sends.
const FROM_PEOPLE: u64 = bit(libc::SIGINT) | bit(libc::SIGTERM) | bit(libc::SIGHUP) | bit(libc::SIGQUIT);

/// Whether a thread waits for a signal that something outside the process may well send.
fn expected_from_outside(cx: &mut Cx, deadline: u64) -> bool {
    let has_uncontrolled = relatives::has_uncontrolled(cx);
    if !has_uncontrolled && deadline != NEVER {
        return false;
    }
    task::living(cx).into_iter().any(|id| {
        let thread = &cx.model.threads[id];
        let sleeps_for_ever = thread.op.kind == OpKind::Sleep && thread.deadline == NEVER;
        if !(thread.op.kind == OpKind::SignalWait || sleeps_for_ever || watchdog::may_be_signalled(cx, id)) {
            return false;
        }
        // A shell that waits for its children has handlers for people too.
        let wanted = signal::wanted_by(cx, id);
        let is_for_children = wanted & bit(libc::SIGCHLD) != 0 && processes::has_children(cx);
        has_uncontrolled || wanted & FROM_PEOPLE != 0 && !is_for_children
    })
}

/// Whether input or a signal from outside the process may yet come, or a preempted thread may yet act.
pub fn outside_may_act(cx: &mut Cx) -> bool {
    io::awaits_outside(cx) || expected_from_outside(cx, NEVER) || watchdog::spinners::has_preempted(cx)
}
