//! What a thread's own steps have changed in memory, apart from its stack and TLS, for the search of schedules.
//!
//! Other threads run during a round of a loop, so the hashes at its two ends would not show who changed what. Instead
//! memory is hashed before and after each step of the thread, and the differences are added up. That is slow, and is
//! done only for a while after the search has asked about the thread.

use alloc::vec::Vec;

use unthread_engine::model::ThreadId;

use crate::cx::Cx;
use crate::sched::{hooks, me, program_state};
use crate::sys::process_cell::ProcessCell;

/// For how many of its steps a thread is measured after a question. A longer round counts as one that works.
const MEASURED_STEPS: u32 = 256;

/// The sum of the thread that has announced a step, and that thread if the search has just asked for the sum.
/// The search asks in the middle of a pick, when the state of the run is borrowed.
static SUM: ProcessCell<u64> = ProcessCell::new(0);
static ASKED: ProcessCell<Option<ThreadId>> = ProcessCell::new(None);

#[derive(Clone, Copy, Default)]
struct Measured {
    sum: u64,
    steps_left: u32,
}

pub struct MemoryChanges {
    by_thread: Vec<Measured>,
    /// The latest hash, and the thread and the step that it was taken for.
    hash: u64,
    hashed_at: (ThreadId, u64),
}

impl MemoryChanges {
    pub const NEW: MemoryChanges =
        MemoryChanges { by_thread: Vec::new(), hash: 0, hashed_at: (ThreadId::MAIN, u64::MAX) };
}

/// Two answers for one thread are equal if its steps between them have, taken together, changed nothing.
pub fn of_running_thread() -> u64 {
    ASKED.set(Some(me()));
    if !hooks::is_set(hooks::MEMORY_CHANGES) {
        hooks::set(hooks::MEMORY_CHANGES, true);
        SUM.set(0);
    }
    SUM.get()
}

/// The running thread has come to the end of a step.
pub fn before_pick(cx: &mut Cx) {
    let mut measured = cx.memory_changes.by_thread.get(me().index()).copied().unwrap_or_default();
    if measured.steps_left > 0 && !cx.model.threads[me()].finished {
        let before = cx.memory_changes.hash;
        measured.sum = measured.sum.wrapping_add(rehash(cx).wrapping_sub(before));
        measured.steps_left -= 1;
        // The steps that follow may change anything.
        measured.sum = measured.sum.wrapping_add((measured.steps_left == 0).into());
        cx.memory_changes.by_thread[me().index()] = measured;
    }
    SUM.set(measured.sum);
}

/// The running thread is about to take a step.
pub fn after_pick(cx: &mut Cx) {
    let MemoryChanges { by_thread, hashed_at, .. } = &mut *cx.memory_changes;
    if let Some(asked) = ASKED.replace(None) {
        by_thread.resize(by_thread.len().max(asked.index() + 1), Measured::default());
        by_thread[asked.index()].steps_left = MEASURED_STEPS;
    }
    let is_measured = by_thread.get(me().index()).is_some_and(|measured| measured.steps_left > 0);
    if is_measured && *hashed_at != (me(), cx.model.threads.steps - 1) {
        rehash(cx);
    }
}

fn rehash(cx: &mut Cx) -> u64 {
    cx.memory_changes.hash = program_state::memory(cx, &[me()]).wrapping_sub(program_state::thread_locals());
    cx.memory_changes.hashed_at = (me(), cx.model.threads.steps);
    cx.memory_changes.hash
}
