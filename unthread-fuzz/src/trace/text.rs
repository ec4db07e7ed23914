//! The trace as text, a line for each step.

use std::io::{self, Write};

use unthread_engine::format::schedule::process_name;
use unthread_engine::model::ThreadId;
use unthread_engine::model::event::flag;

use crate::explain::annotated::AnnotatedTrace;
use crate::launch::Recording;

/// Longer titles and actions push their own line out, and not the others.
const WIDEST_THREAD: usize = 24;
const ACTION_WIDTH: usize = 52;

pub fn write(recording: &Recording, out: &mut dyn Write) -> io::Result<()> {
    for trace in AnnotatedTrace::all(recording) {
        writeln!(out, "process {}", process_name(&trace.process))?;
        write_trace(&trace, out)?;
        writeln!(out)?;
    }
    writeln!(out, "result: {}", crate::explain::verdict(recording))
}

fn write_trace(trace: &AnnotatedTrace, out: &mut dyn Write) -> io::Result<()> {
    let titles: Vec<String> = (0..trace.threads.len() as u32).map(|id| trace.title(ThreadId(id))).collect();
    let threads = titles.iter().map(|title| title.chars().count()).max().unwrap_or(0).min(WIDEST_THREAD);
    let numbers = trace.steps.len().to_string().len().max("next".len());
    let mut row = |number: &str, thread: &str, action: &str, place: &str| {
        let line = format!("{number:>numbers$}  {thread:threads$}  {action:ACTION_WIDTH$}  {place}");
        writeln!(out, "{}", line.trim_end())
    };
    for phrase in trace.phrases(&trace.prologue) {
        row("", &titles[0], &phrase, "")?;
    }
    for (index, step) in trace.steps.iter().enumerate() {
        if step.has(flag::PREEMPTS) && trace.running_before(index) != step.thread {
            row("", &titles[trace.running_before(index).index()], "is preempted", "")?;
        }
        if trace.loop_start == Some(index) {
            row("", "", "--- the steps from here on repeat for ever ---", "")?;
        }
        row(&(index + 1).to_string(), &titles[step.thread.index()], &trace.account(step), &trace.place(step))?;
    }
    for step in &trace.pending {
        let blocked = if step.has(flag::BLOCKED) { " (blocked)" } else { "" };
        row("next", &titles[step.thread.index()], &format!("{}{blocked}", trace.intent(step)), &trace.place(step))?;
    }
    for annotation in &trace.report.annotations {
        writeln!(out, "\n{}", trace.describe(annotation))?;
        for frame in trace.calls(&annotation.stack).iter().filter(|frame| !frame.module.as_os_str().is_empty()) {
            writeln!(out, "    in {frame}")?;
        }
    }
    Ok(())
}
