//! A thread that spins waits, as at any wait queue, for the memory that it reads to change.
//!
//! Only the loads in probed code are known, and the loop may read more, as in `strcmp`. So the thread is woken now and
//! then for a *recheck*, and always before the run is called a livelock. A preempted thread waits here too.

use alloc::vec::Vec;
use core::ops::Range;

use unthread_engine::model::processes::WaitScope;
use unthread_engine::model::{NEVER, OpKind, Resumed, ThreadId, WaitQueue};

use crate::cx::Cx;
use crate::processes::relatives;
use crate::sched::{hooks, mappings, me, op, step, time};
use crate::sys::user::User;
use crate::{io, race, signal};

/// The steps of other threads after which a spinner is rechecked, often or not.
const FEW_STEPS: u64 = 1 << 12;
const MANY_STEPS: u64 = 1 << 24;
/// So many steps take as much virtual time as a busy thread's time slice.
const STEPS_PER_SLICE: u64 = 1_200;

/// What a trace has shown of the running thread's loop.
pub struct Spin {
    pub loads: Vec<Range<usize>>,
    /// Whether all memory was compared, and not only what the trace saw written.
    pub is_proved: bool,
    /// Whether the thread was woken for a recheck, and has done nothing else since.
    pub is_recheck: bool,
    /// Each recheck is a step. Seeds and files from before there were rechecks have to keep their runs.
    pub rechecks_often: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recheck {
    Quick,
    /// Nothing else can run, so the verdict on the run depends on the answer.
    Prove,
}

struct Spinner {
    thread: ThreadId,
    wait_queue: WaitQueue,
    spin: Spin,
    seen: Vec<u8>,
    /// The value of [`working_steps`] when the thread began to wait.
    since: u64,
    recheck: Option<Recheck>,
}

pub struct Spinners {
    waiting: Vec<Spinner>,
    /// The queues of the threads in [`stand_back`], oldest first, and the step at which each opens.
    preempted: Vec<(WaitQueue, u64)>,
    /// The steps that only showed that a thread still spins.
    rechecks: u64,
    /// This process is a fork of the program, whose parent may mean to kill it.
    is_fork: bool,
}

impl Spinners {
    pub const NEW: Spinners = Spinners { waiting: Vec::new(), preempted: Vec::new(), rechecks: 0, is_fork: false };
}

/// How many steps may have changed something.
fn working_steps(cx: &Cx) -> u64 {
    cx.model.threads.steps - cx.spinners.rechecks
}

/// A fault here is one that the spinner would take.
fn contents(loads: &[Range<usize>]) -> impl Iterator<Item = u8> {
    // SAFETY: the spinning thread reads these bytes in every round.
    loads.iter().flat_map(|load| unsafe { User::<u8>::at(load.start) }.bytes(load.len()).iter().copied())
}

pub fn is_spinning(cx: &Cx, thread: ThreadId) -> bool {
    cx.spinners.waiting.iter().any(|spinner| spinner.thread == thread)
}

/// Whether a thread spins on memory that another process can change.
pub fn any_on_shared_memory(cx: &Cx) -> bool {
    cx.spinners.waiting.iter().flat_map(|spinner| &spinner.spin.loads).any(|load| mappings::is_shared(cx, load.start))
}

/// Whether the thread spins, and a signal from outside is the likely way for that to end.
pub fn may_be_signalled(cx: &Cx, thread: ThreadId) -> bool {
    is_spinning(cx, thread) && expects_signals(cx)
}

pub(super) fn expects_signals(cx: &Cx) -> bool {
    cx.spinners.is_fork || signal::has_handlers(cx)
}

/// In the child of the program's `fork`, which has none of the other threads.
pub fn forget_spinners(cx: &mut Cx) {
    *cx.spinners = Spinners { is_fork: true, ..Spinners::NEW };
    hooks::set(hooks::SPINNERS, false);
}

pub fn between_steps(cx: &mut Cx) {
    let now = working_steps(cx);
    for Spinner { wait_queue, spin, seen, since, recheck, .. } in &mut cx.spinners.waiting {
        if now.saturating_sub(*since) >= if spin.rechecks_often { FEW_STEPS } else { MANY_STEPS } {
            recheck.get_or_insert(Recheck::Quick);
        }
        let has_changed = !contents(&spin.loads).eq(seen.iter().copied());
        cx.model.threads.set_open(*wait_queue, has_changed || recheck.is_some());
    }
    for &(wait_queue, until) in &cx.spinners.preempted {
        if cx.model.threads.steps >= until {
            cx.model.threads.set_open(wait_queue, true);
        }
    }
    hooks::set(hooks::SPINNERS, !cx.spinners.waiting.is_empty() || has_preempted(cx));
}

/// No thread can run before `deadline`. Says whether that has woken a preempted thread, or a spinner for a recheck.
#[inline]
pub fn recheck_when_idle(cx: &mut Cx, deadline: u64) -> bool {
    if let Some(&(wait_queue, _)) = cx.spinners.preempted.first() {
        cx.model.threads.enqueue_current();
        cx.model.threads.set_open(wait_queue, true);
        return true;
    }
    let (now, mut has_woken) = (working_steps(cx), false);
    for Spinner { wait_queue, spin, since, recheck, .. } in &mut cx.spinners.waiting {
        let is_outdated = *since != now;
        *recheck = match deadline {
            NEVER if is_outdated || !spin.is_proved => Some(Recheck::Prove),
            _ if is_outdated && spin.rechecks_often => Some(Recheck::Quick),
            _ => continue,
        };
        cx.model.threads.enqueue_current();
        cx.model.threads.set_open(*wait_queue, true);
        has_woken = true;
    }
    has_woken
}

/// Lets time pass while no thread can run. A spinner only seems idle, so the processor clocks go on, and their timers.
pub fn skip_to(cx: &mut Cx, deadline: u64) {
    // Without a timer, seeds and files from before computing took time keep the clocks that they had.
    if !cx.spinners.waiting.iter().any(|spinner| spinner.spin.rechecks_often || cx.model.has_alarms()) {
        return time::skip_to(cx, deadline);
    }
    for spinner in &cx.spinners.waiting {
        cx.tasks[spinner.thread].busy_time += deadline.saturating_sub(cx.model.now());
    }
    cx.model.skip_to(deadline);
}

/// Returns when the running thread may go round its loop again. Says if that is only for a recheck.
pub fn block(cx: &mut Cx, spin: Spin) -> Option<Recheck> {
    // A process outside the run can end such a loop at any time, so the thread only lets the others have a turn.
    let shared = spin.loads.iter().filter(|load| mappings::is_shared(cx, load.start));
    if let Some(scope) =
        shared.map(|load| relatives::scope_of_memory(cx, load.start)).max().filter(|&it| it > WaitScope::Run)
    {
        if scope == WaitScope::Outside {
            io::note_polling(cx);
        }
        step::give_way(cx);
        return None;
    }
    signal::timers::resume_idle(cx);
    cx.spinners.rechecks += u64::from(spin.is_recheck);
    let (wait_queue, seen) = (cx.model.threads.new_wait_queue(false), contents(&spin.loads).collect());
    let since = working_steps(cx);
    cx.spinners.waiting.push(Spinner { thread: me(), wait_queue, spin, seen, since, recheck: None });
    hooks::set(hooks::SPINNERS, true);
    let resumed = step::attempt(cx, op(OpKind::Yield, 0), wait_queue, NEVER);
    let spinner = cx.spinners.waiting.extract_if(.., |spinner| spinner.wait_queue == wait_queue).next();
    cx.model.threads.free_wait_queue(wait_queue);
    // Whatever it has waited for was published by code that the race detector does not see.
    race::acquire_everything(cx);
    if resumed == Resumed::Interrupted {
        step::handle_interruption(cx, step::Interruptions::NONE);
        return None;
    }
    spinner.filter(|spinner| contents(&spinner.spin.loads).eq(spinner.seen.iter().copied()))?.recheck
}

/// Whether a thread that only seems blocked will run again by itself.
pub fn has_preempted(cx: &Cx) -> bool {
    !cx.spinners.preempted.is_empty()
}

/// A yield that no strategy can ignore: the running thread waits until the others have had a time slice, or none can run.
pub fn stand_back(cx: &mut Cx) {
    let (wait_queue, until) = (cx.model.threads.new_wait_queue(false), cx.model.threads.steps + STEPS_PER_SLICE);
    cx.spinners.preempted.push((wait_queue, until));
    hooks::set(hooks::SPINNERS, true);
    let resumed = step::attempt(cx, op(OpKind::Yield, 0), wait_queue, NEVER);
    cx.spinners.preempted.retain(|&(other, _)| other != wait_queue);
    cx.model.threads.free_wait_queue(wait_queue);
    if resumed == Resumed::Interrupted {
        step::handle_interruption(cx, step::Interruptions::NONE);
    }
}
