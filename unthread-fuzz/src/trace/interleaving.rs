//! The steps of all processes in the order in which they happened.

use unthread_engine::Map;
use unthread_engine::model::ThreadId;
use unthread_engine::model::event::ADDRESS_BITS;

use crate::explain::annotated::AnnotatedTrace;

/// A step of one of the traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    /// How many steps of processes have been taken by then.
    position: usize,
    /// A step of a thread comes after the step of a process at the same position.
    is_of_thread: bool,
    pub trace: usize,
    pub step: usize,
    pub lane: Lane,
}

/// The lanes of a process stand side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    /// Its id in the order of processes.
    pub process: ThreadId,
    /// A trace and a thread in it. None for a program that has only one thread and no trace of its own.
    pub thread: Option<(usize, ThreadId)>,
}

/// `order` is the index of the trace that has the order of processes.
pub fn rows(traces: &[AnnotatedTrace], order: usize) -> Vec<Row> {
    let process_steps = &traces[order].steps;
    // For each step of a process that a thread's trace knows of: that thread, or None if it has the same step itself.
    let mut takers: Map<usize, Option<(usize, ThreadId)>> = Map::default();
    let mut rows = Vec::new();
    for (index, trace) in traces.iter().enumerate().filter(|&(index, _)| index != order) {
        let process = trace.turns.first().map_or_else(|| trace.lane_in(&traces[order]), |turn| turn.process);
        let mut turns = trace.turns.iter().peekable();
        // What comes before its first turn follows the process's latest step before that.
        let before = trace.turns.first().map_or(process_steps.len(), |turn| turn.position.saturating_sub(1));
        let latest = process_steps.iter().take(before).rposition(|step| step.thread == process);
        let mut position = latest.map_or(0, |latest| latest + 1);
        for (step, own) in trace.steps.iter().enumerate() {
            let mut start = position;
            while let Some(turn) = turns.next_if(|turn| turn.after_steps <= step + 1) {
                let is_new = std::mem::replace(&mut position, turn.position) < turn.position;
                let Some(taken) = turn.position.checked_sub(1).filter(|_| is_new) else { continue };
                let is_same = process_steps.get(taken).is_some_and(|taken| {
                    let site = taken.op.site & ((1 << ADDRESS_BITS) - 1);
                    (taken.thread, taken.op.kind, site) == (process, own.op.kind, own.op.site)
                });

                takers.insert(taken, (!is_same).then_some((index, turn.thread)));
                start = if is_same { position } else { start };
            }
            let lane = Lane { process, thread: Some((index, own.thread)) };
            rows.push(Row { position: start, is_of_thread: true, trace: index, step, lane });
        }
    }
    for (step, taken) in process_steps.iter().enumerate() {
        let thread = match takers.get(&step) {
            Some(None) => continue,
            known => known.copied().flatten(),
        };
        let lane = Lane { process: taken.thread, thread };
        rows.push(Row { position: step + 1, is_of_thread: false, trace: order, step, lane });
    }
    rows.sort();
    rows
}
