//! Pausing a run at a state, so that the search can go on from there without running the way to it again.

use unthread_engine::format::ending::{Ending, Stop};

use super::{guide, identity};
use crate::cx::Cx;
use crate::sched::{me, task};
use crate::snapshot::{self, Pause, Phase};
use crate::sys::arch;

#[inline]
pub fn can_pause() -> bool {
    snapshot::in_phase(Phase::InProcess).is_some_and(|worker| worker.pause.get().allowed)
}

/// Suspends the running thread like any other, and hands the run's notes to the search. Returns once for each step
/// that the search takes with this thread.
#[inline(always)]
pub(super) fn pause(cx: &mut Cx) {
    let (context, server_context) = hand_over(cx);
    // SAFETY: the server is suspended in `resume`, and resumes this context only with the stack as it is now.
    unsafe { arch::switch(context, server_context) };
}

/// Gives the place for the running thread's context, and the server's context.
#[inline(never)]
fn hand_over(cx: &mut Cx) -> (*mut usize, usize) {
    let worker = snapshot::in_phase(Phase::InProcess).expect("the run can pause");
    let is_ours = cx.tasks[me()].stack.as_ref().is_none_or(|stack| !stack.supplied);
    let stack = if is_ours { task::running_stack() } else { 0..0 };
    worker.pause.set(Pause {
        allowed: true,
        paused: true,
        stack: (stack.start, stack.end),
        is_off_stack: identity::is_off_stack(cx),
        events: cx.model.threads.log.events().len(),
        threads: cx.model.threads.ids().len() as u32,
    });
    worker.ending.set(Some(Ending::Stopped(Stop::Redundant)));
    let context = &raw mut cx.tasks[me()].context;
    worker.phase.set(Phase::BetweenRuns);
    // SAFETY: that is the descriptor with which the server runs.
    unsafe { arch::set_thread_pointer(worker.start_thread.get()) };
    (context, worker.server_context.get())
}

/// The stack pointer of the thread that has just paused.
#[inline]
pub fn stack_pointer(cx: &Cx) -> usize {
    cx.tasks[cx.model.threads.current()].context
}

/// Begins the search's next step in the paused run that is in memory. Gives the context and the thread pointer to
/// resume, or None if the picked thread cannot move. Allocations must go to the run's heap.
#[inline]
pub fn begin_step(cx: &mut Cx) -> Option<(usize, usize)> {
    let next = guide::begin_script(cx)?;
    Some((cx.tasks[next].context, cx.tasks[next].descriptor.0))
}
