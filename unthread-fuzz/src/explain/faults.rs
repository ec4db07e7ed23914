//! The injected faults of a run: where they were, and how to do without one.

use serde::{Deserialize, Serialize};
use unthread_engine::model::event::{Event, read_text, tag};
use unthread_engine::model::{ChoiceKind, ThreadId};
use unthread_engine::strategy::follow::{ProcessOutline, Progress};

use super::annotated::AnnotatedTrace;
use crate::launch::Recording;
use crate::symbols::Frame;
use crate::terminal::printable;

/// A fault, as JSON shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    /// Its name in `--faults`.
    pub kind: String,
    pub call: String,
    /// Such as "fails with EAGAIN".
    pub result: String,
    /// Such as "1 (worker)" or "main of process 2".
    pub thread: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// The faults of a run, by process and then in order.
pub fn faults_of(recording: &Recording) -> Vec<Fault> {
    let has_faults = recording.processes.iter().flat_map(|log| &log.events).any(|event| event.tag == tag::FAULT);
    let traces = if has_faults { AnnotatedTrace::all(recording) } else { Vec::new() };
    with_calls(recording, &traces).into_iter().map(|(fault, _)| fault).collect()
}

/// Each fault with the user's calls that led to it, innermost first.
pub(super) fn with_calls(recording: &Recording, traces: &[AnnotatedTrace]) -> Vec<(Fault, Vec<Frame>)> {
    let mut faults = Vec::new();
    for log in &recording.processes {
        let Some(trace) = traces.iter().find(|trace| trace.process == log.path) else { continue };
        let mut rest = &log.events[..];
        while let Some(start) = rest.iter().position(|event| event.tag == tag::FAULT) {
            let count = rest[start..].iter().take_while(|event| event.tag == tag::FAULT).count();
            let frames;
            (frames, rest) = rest[start..].split_at(count);
            faults.extend(read(trace, frames, &read_text(rest).0));
        }
    }
    faults
}

fn read(trace: &AnnotatedTrace, frames: &[Event], remark: &[u8]) -> Option<(Fault, Vec<Frame>)> {
    let addresses = frames.iter().flat_map(|event| [event.object, event.second, event.site]);
    let calls = trace.calls(&addresses.filter(|&address| address != 0).collect::<Vec<_>>());
    let remark = printable(&String::from_utf8_lossy(remark));
    let (call, result) = remark.split_once(' ')?;
    let location = calls[0].location.as_ref().filter(|_| calls[0].is_users);
    let fault = Fault {
        kind: ChoiceKind::from_repr(frames[0].kind)?.name().into(),
        call: call.into(),
        result: result.into(),
        thread: trace.title(ThreadId(frames[0].thread)) + &trace.of_process(),
        file: location.map(|at| at.short_file().to_string_lossy().into_owned()),
        line: location.map(|at| at.line),
    };
    Some((fault, calls.to_vec()))
}

/// Outlines without the fault in the reply `index`, and without the calls in which the program may have tried again.
/// Clearing the reply alone would leave every later answer of the thread at the wrong call.
pub(super) fn without_retry(outline: &ProcessOutline, index: usize) -> Vec<ProcessOutline> {
    const MOST_STEPS_OF_A_RETRY: u64 = 3;
    let Some(&fault) = outline.replies.get(index).filter(|reply| reply.choice.is_fault() && reply.value != 0) else {
        return Vec::new();
    };
    let shorter_by = |steps: u64| {
        let mut outline = outline.clone();
        outline.replies[index].value = 0;
        // A call from within glibc is no step, so its retry has only taken a place among the replies.
        if steps == 0 {
            outline.replies.remove(index);
        }
        for reply in outline.replies.iter_mut().filter(|reply| reply.thread == fault.thread) {
            reply.step -= steps.min(reply.step.saturating_sub(fault.step));
        }
        for turn in outline.turns.iter_mut().filter(|turn| turn.thread == fault.thread && turn.until != Progress::OPEN)
        {
            if let excess @ 1.. = steps.min(turn.until.steps().saturating_sub(fault.step)) {
                turn.until = turn.until.plus(-(excess as i64));
            }
        }
        outline
    };
    (0..=MOST_STEPS_OF_A_RETRY).map(shorter_by).collect()
}
