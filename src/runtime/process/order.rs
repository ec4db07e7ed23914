//! Where processes may switch, and the wait of a process in which no thread can run.

use unthread_engine::model::processes::{WaitScope, change};
use unthread_engine::model::{Idle, NEVER, Op, OpKind, Resumed, Space, ThreadId};

use crate::cx::Cx;
use crate::io;
use crate::monitor::{deadlock, watchdog};
use crate::processes::turns::{self, Step, Turn};
use crate::processes::{self, relatives};
use crate::sched::{mappings, me, task};
use crate::signal;

/// A process that reads shared memory at one place so many times in a row gives way.
const SPIN_READS: u64 = 64;
/// So does one after so many tries in vain. One alone, as when `make` looks for a job that has ended, is no busy wait.
const FAILED_TRIES: u32 = 3;

/// Whether another process can tell when this one runs code that makes no call.
pub fn is_observable(cx: &Cx) -> bool {
    signal::has_handlers(cx) || mappings::any_shared_writable(cx)
}

/// Runs on a thread that has been picked, before its operation happens.
pub fn after_pick(cx: &mut Cx, resumed: Resumed) -> Resumed {
    let op = cx.model.threads[me()].op;
    // The step that the process has woken for is this one.
    if core::mem::take(&mut *cx.has_just_woken) && is_end_of_wait(op.kind) {
        return resumed;
    }
    let is_visible = match op.kind {
        _ if io::order_of_processes::goes_on_searching(cx) => false,
        OpKind::Shared => true,
        OpKind::Step | OpKind::Await | OpKind::Fence => false,
        kind if kind.space() == Space::Memory => mappings::is_shared(cx, op.object as usize),
        kind => kind.space() == Space::Global,
    };
    let step = if is_visible {
        let (last, repeats) = *cx.last_visible;
        *cx.last_visible =
            ((op.site, op.object), if last == (op.site, op.object) && op.kind.only_reads() { repeats + 1 } else { 0 });
        let yields =
            op.kind == OpKind::Yield || cx.model.spins_in_a_row() >= FAILED_TRIES || cx.last_visible.1 >= SPIN_READS;
        let is_local = op.kind == OpKind::WaitChild && core::mem::take(&mut *cx.waits_for_one_child);
        Step { yields, is_local, ..Step::new(op, io::order_of_processes::changes_by(op)) }
    } else if turns::is_slice_over(cx) {
        Step::new(Op::new(OpKind::Yield, 0, op.site), change::BY_CALL)
    } else {
        return resumed;
    };
    if !io::order_of_processes::point(cx, step) {
        return resumed;
    }
    signal::take_arrivals(cx);
    let is_signalled = signal::pending(cx) & !cx.tasks[me()].signals.mask != 0;
    if is_signalled && resumed == Resumed::Ready { Resumed::Interrupted } else { resumed }
}

fn is_end_of_wait(kind: OpKind) -> bool {
    matches!(kind, OpKind::IoWait | OpKind::WaitChild | OpKind::Sleep | OpKind::SignalWait)
}

/// Whether a process in which no thread can run before `deadline` has to wait together with the others.
pub fn waits_with_others(cx: &Cx, deadline: u64) -> bool {
    processes::is_contended() || deadline == NEVER && processes::has_others(cx)
}

/// Returns when a thread of this process can run, or a timer or a signal has come for it.
pub fn idle(cx: &mut Cx, deadline: u64, awaits_signals: impl Fn(&mut Cx) -> WaitScope) {
    *cx.has_just_woken = false;
    loop {
        let mut wait = io::order_of_processes::wait(cx, deadline);
        wait.scope = wait.scope.max(awaits_signals(cx));
        let spins = watchdog::spinners::any_on_shared_memory(cx);
        if spins {
            (wait.changes, wait.scope) = (wait.changes | change::STEP, wait.scope.max(relatives::scope(cx)));
        }
        match turns::block(cx, wait) {
            Turn::Retry => {}
            Turn::Watch { scope, span } => io::watch_for_all(cx, scope, span),
            Turn::Deadlock => deadlock::with_other_processes(cx),
        }
        if turns::now(cx) > cx.model.now() {
            watchdog::spinners::skip_to(cx, turns::now(cx));
        }
        relatives::forget_ended(cx);
        io::order_of_processes::recheck(cx);
        if spins {
            watchdog::between_steps(cx);
        }
        if signal::has_arrivals() || !matches!(cx.model.idle(), Some(Idle::Until(_))) {
            break;
        }
    }
    let threads = task::living(cx);
    let woken = threads.iter().find(|&&id| cx.model.threads.is_runnable(id)).or(threads.first());
    let op = cx.model.threads[woken.copied().unwrap_or(ThreadId::MAIN)].op;
    // The kind must not depend on which thread has announced what, if only a timer or a signal has come.
    let op = if is_end_of_wait(op.kind) { op } else { Op::new(OpKind::Sleep, 0, op.site) };
    // Any of the woken threads may be the first to go on, and that one takes no step of its own.
    let woken = threads.iter().filter(|&&id| cx.model.threads.is_runnable(id)).map(|&id| cx.model.threads[id].op);
    let changes =
        woken.filter(|op| is_end_of_wait(op.kind)).fold(0, |all, op| all | io::order_of_processes::changes_by(op));
    turns::take_step(cx, Step::new(op, changes));
    *cx.has_just_woken = true;
    signal::take_arrivals(cx);
}
