//! The trace as text, a line for each step.

use std::io::{self, Write};

use unthread_engine::model::event::flag;
use unthread_engine::model::{ThreadId, ThreadPath};

use crate::explain::story::Story;
use crate::launch::Recording;

/// Longer titles and actions push their own line out, and not the others.
const WIDEST_THREAD: usize = 24;
const ACTION_WIDTH: usize = 52;

pub fn write(recording: &Recording, out: &mut dyn Write) -> io::Result<()> {
    for story in Story::all(recording) {
        writeln!(out, "process {}", ThreadPath(story.process.clone()))?;
        write_story(&story, out)?;
        writeln!(out)?;
    }
    writeln!(out, "result: {}", crate::explain::verdict(recording))
}

fn write_story(story: &Story, out: &mut dyn Write) -> io::Result<()> {
    let titles: Vec<String> = (0..story.threads.len() as u32).map(|id| story.title(ThreadId(id))).collect();
    let threads = titles.iter().map(|title| title.chars().count()).max().unwrap_or(0).min(WIDEST_THREAD);
    let numbers = story.steps.len().to_string().len().max("next".len());
    let mut row = |number: &str, thread: &str, action: &str, place: &str| {
        let line = format!("{number:>numbers$}  {thread:threads$}  {action:ACTION_WIDTH$}  {place}");
        writeln!(out, "{}", line.trim_end())
    };
    for phrase in story.phrases(&story.prologue) {
        row("", &titles[0], &phrase, "")?;
    }
    for (index, step) in story.steps.iter().enumerate() {
        if step.has(flag::PREEMPTS) {
            row("", &titles[story.running_before(index).index()], "is preempted", "")?;
        }
        if story.loop_start == Some(index) {
            row("", "", "--- the steps from here on repeat for ever ---", "")?;
        }
        row(&(index + 1).to_string(), &titles[step.thread.index()], &story.account(step), &story.place(step))?;
    }
    for step in &story.pending {
        let blocked = if step.has(flag::BLOCKED) { " (blocked)" } else { "" };
        row("next", &titles[step.thread.index()], &format!("{}{blocked}", story.intent(step)), &story.place(step))?;
    }
    for annotation in &story.report.annotations {
        writeln!(out, "\n{}", story.describe(annotation))?;
        for frame in story.calls(&annotation.stack).iter().filter(|frame| !frame.module.as_os_str().is_empty()) {
            writeln!(out, "    in {frame}")?;
        }
    }
    Ok(())
}
