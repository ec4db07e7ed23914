//! Pausing a run at a state, so that the search can go on from there without running the way to it again.

use unthread_engine::format::ending::{Ending, Stop};

use crate::cx::Cx;
use crate::sched::{me, task};
use crate::snapshot::{self, Pause, Phase};
use crate::sys::arch;
use crate::sys::process_cell::ProcessCell;

/// Where a paused run is: its context and its thread pointer. They are part of the state's image, and zero at the start.
#[unsafe(link_section = ".data.unthread_hot")]
static CONTEXT: ProcessCell<usize> = ProcessCell::new(0);
#[unsafe(link_section = ".data.unthread_hot")]
static THREAD: ProcessCell<usize> = ProcessCell::new(0);

/// The context and the thread pointer to resume, unless memory holds the program's start.
#[inline]
pub fn paused() -> Option<(usize, usize)> {
    Some((CONTEXT.get(), THREAD.get())).filter(|&(context, _)| context != 0)
}

#[inline]
pub fn can_pause() -> bool {
    snapshot::in_phase(Phase::InProcess).is_some_and(|worker| worker.pause.get().allowed)
}

/// Hands the run's notes to the search. Returns once for each step that is taken from this state.
#[inline(never)]
pub fn pause(cx: &mut Cx) {
    let worker = snapshot::in_phase(Phase::InProcess).expect("the run can pause");
    let is_ours = cx.tasks[me()].stack.as_ref().is_none_or(|stack| !stack.supplied);
    let stack = if is_ours { task::running_stack() } else { 0..0 };
    worker.pause.set(Pause {
        allowed: true,
        paused: true,
        stack: (stack.start, stack.end),
        events: cx.model.threads.log.events().len(),
        threads: cx.model.threads.ids().len() as u32,
    });
    worker.ending.set(Some(Ending::Stopped(Stop::Redundant)));
    THREAD.set(arch::thread_pointer());
    worker.phase.set(Phase::BetweenRuns);
    // SAFETY: the server is suspended in `resume`, which later resumes this context with all memory as it is now.
    unsafe {
        arch::set_thread_pointer(worker.start_thread.get());
        arch::switch(CONTEXT.as_ptr(), worker.server_context.get());
    }
    cx.model.threads.log.rewind();
}
