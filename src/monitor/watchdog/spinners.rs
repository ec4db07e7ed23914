//! A thread that spins in uninstrumented code waits, as at any wait queue, for the memory that it reads to change.

use alloc::vec::Vec;

use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Report, Role};
use unthread_engine::loops::Span;
use unthread_engine::model::{NEVER, OpKind, Resumed, ThreadId, WaitQueue};

use super::{REMEDY, holds_others_up};
use crate::cx::Cx;
use crate::sched::{channel, end, explain, hooks, mappings, me, op, step};
use crate::sys::user::User;
use crate::{io, race, signal};

struct Spinner {
    thread: ThreadId,
    wait_queue: WaitQueue,
    loads: Vec<Span>,
    seen: Vec<u8>,
}

pub struct Spinners {
    resting: Vec<Spinner>,
    /// This process is a fork of the program, whose parent may mean to kill it.
    is_fork: bool,
}

impl Spinners {
    pub const NEW: Spinners = Spinners { resting: Vec::new(), is_fork: false };
}

/// A fault here is one that the spinner would take.
fn contents(loads: &[Span]) -> impl Iterator<Item = u8> {
    // SAFETY: the spinning thread reads these bytes in every round.
    loads
        .iter()
        .flat_map(|span| unsafe { User::<u8>::at(span.address as usize) }.bytes(span.size.into()).iter().copied())
}

pub fn is_spinning(cx: &Cx, thread: ThreadId) -> bool {
    cx.spinners.resting.iter().any(|spinner| spinner.thread == thread)
}

/// Whether the thread spins, and a signal from outside is the likely way for that to end.
pub fn may_be_signalled(cx: &Cx, thread: ThreadId) -> bool {
    is_spinning(cx, thread) && (cx.spinners.is_fork || signal::has_handlers(cx))
}

/// In the child of the program's `fork`, which has none of the other threads.
pub fn forget_spinners(cx: &mut Cx) {
    *cx.spinners = Spinners { resting: Vec::new(), is_fork: true };
    hooks::set(hooks::SPINNERS, false);
}

pub fn between_steps(cx: &mut Cx) {
    for Spinner { wait_queue, loads, seen, .. } in &cx.spinners.resting {
        cx.model.threads.set_open(*wait_queue, !contents(loads).eq(seen.iter().copied()));
    }
    hooks::set(hooks::SPINNERS, !cx.spinners.resting.is_empty());
}

/// Another process can end such a loop at any time, so the thread only lets the others have a turn.
fn gives_way_to_outside(cx: &mut Cx, loads: &[Span]) -> bool {
    let is_shared = loads.iter().any(|span| mappings::is_shared(cx, span.address as usize));
    if is_shared {
        io::note_polling(cx);
        step::give_way(cx);
    }
    is_shared
}

/// For a loop in which nothing changes.
pub fn block_spinner(cx: &mut Cx, mut loads: Vec<Span>) {
    loads.sort_unstable();
    loads.dedup();
    if gives_way_to_outside(cx, &loads) {
        return;
    }
    signal::timers::resume_idle(cx);
    let (wait_queue, seen) = (cx.model.threads.new_wait_queue(false), contents(&loads).collect());
    cx.spinners.resting.push(Spinner { thread: me(), wait_queue, loads, seen });
    hooks::set(hooks::SPINNERS, true);
    let resumed = step::attempt(cx, op(OpKind::Yield, 0), wait_queue, NEVER);
    cx.spinners.resting.retain(|spinner| spinner.wait_queue != wait_queue);
    cx.model.threads.free_wait_queue(wait_queue);
    // Whatever it has waited for was published by code that the race detector does not see.
    race::acquire_everything(cx);
    if resumed == Resumed::Interrupted {
        step::attend(cx, step::Interruptions::NONE);
    }
}

/// For a loop that counts or computes. To interrupt it would make the run depend on real time.
pub fn report_busy_loop(cx: &mut Cx, loads: Vec<Span>) {
    if gives_way_to_outside(cx, &loads) {
        return;
    }
    if cx.model.threads[me()].cancellable_anywhere || (!holds_others_up(cx) && !io::awaits_outside(cx)) {
        // A signal or a cancellation is to end it, so no order of steps is in question, only the count.
        channel::note(fact::OUTSIDE_INPUT);
        return block_spinner(cx, loads);
    }
    let mut report = Report::new("livelock: a thread spins in a loop that has no scheduling point");
    let text = "keeps busy until memory changes, and no other thread can run meanwhile";
    report.annotations.push(explain::annotation(cx, Role::Culprit, me(), text.into(), None));
    report.help.push(REMEDY.into());
    end::stop(cx, Stop::Livelock, report)
}
