//! A thread that spins in uninstrumented code waits, as at any wait queue, for the memory that it reads to change.

use alloc::vec::Vec;

use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Report, Role};
use unthread_engine::loops::Span;
use unthread_engine::model::{NEVER, OpKind, Resumed, ThreadId, WaitQueue};

use super::{REMEDY, holds_others_up};
use crate::runtime::{channel, end, explain, hooks, io, me, memory, model, op, shared, signal, step};
use crate::sys::global::Global;
use crate::sys::user::User;

struct Spinner {
    thread: ThreadId,
    wait_queue: WaitQueue,
    loads: Vec<Span>,
    seen: Vec<u8>,
}

struct Spinners {
    resting: Vec<Spinner>,
    /// This process is a fork of the program, whose parent may mean to kill it.
    is_fork: bool,
}

static SPINNERS: Global<Spinners> = Global::new(Spinners { resting: Vec::new(), is_fork: false });

/// A fault here is one that the spinner would take.
fn contents(loads: &[Span]) -> impl Iterator<Item = u8> {
    loads.iter().flat_map(|span| User::<u8>::at(span.address as usize).bytes(span.size.into()).iter().copied())
}

pub fn is_spinning(thread: ThreadId) -> bool {
    SPINNERS.get().resting.iter().any(|spinner| spinner.thread == thread)
}

/// Whether the thread spins, and a signal from outside is the likely way for that to end.
pub fn may_be_signalled(thread: ThreadId) -> bool {
    is_spinning(thread) && (SPINNERS.get().is_fork || signal::has_handlers())
}

/// For a model with new threads, which `is_fork` if the program's `fork` has made it.
pub fn forget_spinners(is_fork: bool) {
    *SPINNERS.get() = Spinners { resting: Vec::new(), is_fork };
    hooks::set(hooks::SPINNERS, false);
}

pub fn between_steps() {
    for Spinner { wait_queue, loads, seen, .. } in &SPINNERS.get().resting {
        model().threads.set_open(*wait_queue, !contents(loads).eq(seen.iter().copied()));
    }
    hooks::set(hooks::SPINNERS, !SPINNERS.get().resting.is_empty());
}

/// Another process can end such a loop at any time, so the thread only lets the others have a turn.
fn gives_way_to_outside(loads: &[Span]) -> bool {
    let is_shared = loads.iter().any(|span| shared::is_shared(span.address as usize));
    if is_shared {
        io::note_polling();
        step::give_way();
    }
    is_shared
}

/// For a loop in which nothing changes.
pub fn rest(mut loads: Vec<Span>) {
    loads.sort_unstable();
    loads.dedup();
    if gives_way_to_outside(&loads) {
        return;
    }
    signal::timers::resume_idle();
    let (wait_queue, seen) = (model().threads.new_wait_queue(false), contents(&loads).collect());
    SPINNERS.get().resting.push(Spinner { thread: me(), wait_queue, loads, seen });
    hooks::set(hooks::SPINNERS, true);
    let resumed = step::attempt(op(OpKind::Yield, 0), wait_queue, NEVER);
    SPINNERS.get().resting.retain(|spinner| spinner.wait_queue != wait_queue);
    model().threads.free_wait_queue(wait_queue);
    // Whatever it has waited for was published by code that the race detector does not see.
    memory::acquire_everything();
    if resumed == Resumed::Interrupted {
        step::attend(step::Interruptions::NONE);
    }
}

/// For a loop that counts or computes. To interrupt it would make the run depend on real time.
pub fn toil(loads: Vec<Span>) {
    if gives_way_to_outside(&loads) {
        return;
    }
    if model().threads[me()].cancellable_anywhere || (!holds_others_up() && !io::awaits_outside()) {
        // A signal or a cancellation is to end it, so no order of steps is in question, only the count.
        channel::note(fact::OUTSIDE_INPUT);
        return rest(loads);
    }
    let mut report = Report::new("livelock: a thread spins in a loop that has no scheduling point");
    let text = "keeps busy until memory changes, and no other thread can run meanwhile";
    report.annotations.push(explain::annotation(Role::Culprit, me(), text.into(), None));
    report.help.push(REMEDY.into());
    end::stop(Stop::Livelock, report)
}
