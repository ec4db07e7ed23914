//! The events that a program marks with `unthread_event`, as a trace for past-time formulas.

mod order;
mod property;

use anyhow::{Result, ensure};
use unthread_engine::format::channel::fact;
use unthread_engine::model::event::{Event, tag, text};

use self::order::Ordered;
pub use self::property::Property;
use crate::explain::annotated::AnnotatedTrace;
use crate::launch::Recording;
use crate::logic::Trace;
use crate::terminal;

/// The trace of the process that marked events, with its threads and objects named.
pub fn trace(recording: &Recording) -> Result<Trace> {
    ensure_whole(recording.facts.flags)?;
    let marking = marking_slots(recording);
    match marking.len() {
        0 => terminal::say("warning: the run never called unthread_event, so the trace has no propositions"),
        1 => {}
        count => terminal::say(format_args!("warning: {count} processes marked events, and the trace is of the first")),
    }
    let Some(log) = recording.processes.get(marking.first().copied().unwrap_or(0)) else {
        return Ok(Ordered::of(&[], None)?.trace);
    };
    let annotated = AnnotatedTrace::all(recording).into_iter().find(|annotated| annotated.process == log.path);
    Ok(Ordered::of(&log.events, annotated.as_ref())?.trace)
}

/// Which of a recording's processes called `unthread_event`.
fn marking_slots(recording: &Recording) -> Vec<usize> {
    (0..recording.processes.len()).filter(|&slot| recording.processes[slot].events.iter().any(is_mark)).collect()
}

fn is_mark(event: &Event) -> bool {
    event.tag == tag::TEXT && event.kind == text::PROPOSITIONS
}

fn ensure_whole(flags: u32) -> Result<()> {
    ensure!(flags & fact::LOG_OVERFLOWED == 0, "the run was too long for its log, so some of its events are missing");
    Ok(())
}
