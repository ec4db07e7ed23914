//! The trace in Chrome's JSON format, which Perfetto opens. Each step lasts one microsecond.

use std::io::{self, Write};

use serde_json::{Value, json};
use unthread_engine::format::schedule::process_name;
use unthread_engine::model::ThreadId;
use unthread_engine::model::event::flag;

use super::relations::{arrows, holds};
use crate::explain::annotated::AnnotatedTrace;
use crate::launch::Recording;

pub fn write(recording: &Recording, out: &mut dyn Write) -> io::Result<()> {
    let verdict = crate::explain::verdict(recording);
    write!(out, "{{\"otherData\":{},\"traceEvents\":[", json!({"result": verdict}))?;
    let mut separator = "\n";
    let mut ids = 0;
    let traces = AnnotatedTrace::all(recording);
    for (pid, trace) in (1..).zip(&traces) {
        let mut emit = |thread: ThreadId, mut event: Value| {
            // Perfetto takes thread 0 for the kernel's idle task, and wants no number twice.
            (event["pid"], event["tid"]) = (pid.into(), (pid * 1_000_000 + u64::from(thread.0)).into());
            write!(out, "{}{event}", std::mem::replace(&mut separator, ",\n"))
        };
        write_trace(trace, &mut ids, &mut emit)?;
        let is_last = trace.is_culprit || recording.culprit.is_none() && pid == 1;
        if is_last && recording.facts.ending.is_failure() {
            let end = trace.steps.len() + 1;
            emit(ThreadId::MAIN, json!({"ph": "i", "s": "g", "cat": "failure", "name": verdict, "ts": end}))?;
        }
    }
    writeln!(out, "\n]}}")
}

fn write_trace(
    trace: &AnnotatedTrace,
    ids: &mut u64,
    emit: &mut impl FnMut(ThreadId, Value) -> io::Result<()>,
) -> io::Result<()> {
    let process = format!("process {}", process_name(&trace.process));
    emit(ThreadId::MAIN, json!({"ph": "M", "name": "process_name", "args": {"name": process}}))?;
    for thread in (0..trace.threads.len() as u32).map(ThreadId) {
        emit(thread, json!({"ph": "M", "name": "thread_name", "args": {"name": trace.title(thread)}}))?;
    }
    for (index, step) in trace.steps.iter().enumerate() {
        let args = json!({
            "step": index + 1,
            "operation": step.op.kind.name(),
            "place": trace.frame(step).to_string(),
            "preempts": step.has(flag::PREEMPTS),
            "remarks": trace.remarks(step),
        });
        let name = trace.action(step);
        emit(step.thread, json!({"ph": "X", "cat": "step", "name": name, "ts": index + 1, "dur": 1, "args": args}))?;
    }
    let end = trace.steps.len() + 1;
    // Holds need not nest, so they go on tracks of their own.
    for hold in holds(trace) {
        *ids += 1;
        let lock = trace.operand(&trace.steps[hold.from]).unwrap_or_default();
        let name = format!("thread {} holds {lock}", trace.threads[hold.thread.index()].path);
        for (phase, time) in [("b", hold.from + 1), ("e", hold.to.map_or(end, |to| to + 2))] {
            emit(hold.thread, json!({"ph": phase, "cat": "hold", "name": name, "id": ids, "ts": time}))?;
        }
    }
    for arrow in arrows(trace) {
        *ids += 1;
        for (phase, index) in [("s", arrow.from), ("f", arrow.to)] {
            let (name, time) = (arrow.cause.name(), index as f64 + 1.5);
            let flow = json!({"ph": phase, "bp": "e", "cat": "cause", "name": name, "id": ids, "ts": time});
            emit(trace.steps[index].thread, flow)?;
        }
    }
    if let Some(start) = trace.loop_start {
        emit(ThreadId::MAIN, json!({"ph": "i", "s": "p", "cat": "loop", "name": "the loop begins", "ts": start + 1}))?;
    }
    for annotation in
        trace.report.annotations.iter().filter(|annotation| annotation.thread.index() < trace.threads.len())
    {
        let args = json!({"stack": trace.calls(&annotation.stack).iter().map(ToString::to_string).collect::<Vec<_>>()});
        let name = trace.describe(annotation);
        emit(annotation.thread, json!({"ph": "i", "s": "t", "cat": "failure", "name": name, "ts": end, "args": args}))?;
    }
    Ok(())
}
