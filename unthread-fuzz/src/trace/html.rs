//! The trace as one page that needs nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::io::{self, Write};

use serde::Serialize;
use unthread_engine::Map;
use unthread_engine::format::report::Role;
use unthread_engine::format::schedule::process_name;
use unthread_engine::model::ThreadId;
use unthread_engine::model::event::flag;

use super::interleaving::{self, Lane};
use super::relations::{arrows, holds};
use crate::explain::Diagnostic;
use crate::explain::annotated::{AnnotatedTrace, SourceFile};
use crate::launch::Recording;
use crate::symbols::Frame;
use crate::terminal::printable;

/// The page holds this many lines of source on each side of a place, and no others.
const CONTEXT: u32 = 12;

/// Bits of a row's marks, as timeline.js knows them.
mod mark {
    pub const PREEMPTS: u8 = 1;
    pub const DECIDES: u8 = 2;
    pub const FAILS: u8 = 4;
    pub const LOOP_STARTS: u8 = 8;
}

/// Gives each distinct value a number, since long runs repeat themselves.
#[derive(Serialize)]
#[serde(transparent)]
struct Pool<Value> {
    values: Vec<Value>,
    #[serde(skip)]
    numbers: Map<Value, usize>,
}

impl<Value: Clone + Eq + Hash> Pool<Value> {
    fn new() -> Self {
        Pool { values: Vec::new(), numbers: Map::default() }
    }

    fn number(&mut self, value: Value) -> usize {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Call {
    name: String,
    file: Option<String>,
    line: u32,
}

#[derive(Serialize)]
struct Process {
    name: String,
    threads: Vec<String>,
    /// The lanes at which the next process begins.
    groups: Vec<usize>,
    /// The rows after these show the failure.
    steps: usize,
    /// Thread, text, stack and marks.
    rows: Vec<(u32, usize, usize, u8)>,
    /// Thread, first row, last row, track and the lock's text.
    holds: Vec<(u32, usize, usize, usize, usize)>,
    arrows: Vec<(usize, usize, &'static str)>,
}

#[derive(Serialize)]
struct Page<'a> {
    command: &'a str,
    verdict: String,
    failed: bool,
    report: String,
    processes: Vec<Process>,
    texts: Pool<String>,
    stacks: Pool<Vec<Call>>,
    sources: BTreeMap<String, BTreeMap<u32, String>>,
}

/// `command` repeats the run.
pub fn write(
    recording: &Recording,
    diagnostic: Option<&Diagnostic>,
    command: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut page = Page {
        command,
        verdict: crate::explain::verdict(recording),
        failed: recording.facts.ending.is_failure(),
        report: diagnostic.map(|diagnostic| diagnostic.render(false)).unwrap_or_default(),
        processes: Vec::new(),
        texts: Pool::new(),
        stacks: Pool::new(),
        sources: BTreeMap::new(),
    };
    let traces = AnnotatedTrace::all(recording);
    for (index, trace) in traces.iter().enumerate() {
        let fails = page.failed && (trace.is_culprit || recording.culprit.is_none() && index == 0);
        let deciding = diagnostic.map_or(&[][..], |diagnostic| diagnostic.deciding_steps(&trace.process));
        let process = page.process(trace, deciding, fails);
        page.processes.push(process);
    }
    if traces.first().is_some_and(AnnotatedTrace::is_order) {
        page.processes[0] = interleaved(&traces, &page.processes);
    }
    // With no `<` in it, nothing that the program said can end the script element.
    let data = serde_json::to_string(&page)?.replace('<', "\\u003c");
    let (style, script) = (include_str!("timeline.css"), include_str!("timeline.js"));
    write!(out, include_str!("timeline.html"), style = style, data = data, script = script)
}

/// All processes in one timeline, with a group of lanes for each. `views` has one for each trace; the first is the order.
fn interleaved(traces: &[AnnotatedTrace], views: &[Process]) -> Process {
    let steps = interleaving::rows(traces, 0);
    // A failure's rows follow its trace's steps.
    let failures = views.iter().enumerate().flat_map(|(index, view)| {
        view.rows[view.steps..].iter().map(move |row| {
            let (trace, thread) = (&traces[index], ThreadId(row.0));
            let process = trace.turns.first().map_or_else(|| trace.lane_in(&traces[0]), |turn| turn.process);
            let lane = Lane { process, thread: (!trace.steps.is_empty()).then_some((index, thread)) };
            (if index == 0 { Lane { process: thread, thread: None } } else { lane }, row)
        })
    });
    let rows: Vec<_> = steps.iter().map(|row| (row.lane, &views[row.trace].rows[row.step])).chain(failures).collect();
    let lanes = Vec::from_iter(rows.iter().map(|&(lane, _)| lane).collect::<BTreeSet<_>>());
    let number = |lane: Lane| lanes.binary_search(&lane).unwrap_or(0) as u32;
    let title = |lane: &Lane| {
        let thread = lane.thread.map(|(trace, thread)| format!(", {}", traces[trace].subject(thread)));
        traces[0].subject(lane.process) + &thread.unwrap_or_default()
    };
    let places: Map<_, _> = steps.iter().enumerate().map(|(index, row)| ((row.trace, row.step), index)).collect();
    let (mut holds, mut arrows) = (Vec::new(), Vec::new());
    for (trace, view) in views.iter().enumerate() {
        let place = |step: usize| places.get(&(trace, step)).copied();
        holds.extend(view.holds.iter().filter_map(|&(_, from, to, track, lock)| {
            Some((number(steps[place(from)?].lane), place(from)?, place(to).unwrap_or(rows.len()), track, lock))
        }));
        arrows.extend(view.arrows.iter().filter_map(|&(from, to, cause)| Some((place(from)?, place(to)?, cause))));
    }
    holds.sort_by_key(|hold| hold.1);
    Process {
        name: views[0].name.clone(),
        threads: lanes.iter().map(title).collect(),
        groups: (1..lanes.len()).filter(|&index| lanes[index].process != lanes[index - 1].process).collect(),
        steps: steps.len(),
        rows: rows.iter().map(|&(lane, &(_, text, stack, marks))| (number(lane), text, stack, marks)).collect(),
        holds,
        arrows,
    }
}

impl Page<'_> {
    fn process(&mut self, trace: &AnnotatedTrace, deciding: &[usize], fails: bool) -> Process {
        let mut stacks = Map::default();
        let mut row = |page: &mut Self, thread: ThreadId, text: String, stack: &[u64], marks: u8| {
            let stack = *stacks.entry(stack.to_vec()).or_insert_with(|| page.stack(&trace.calls(stack)));
            (thread.0, page.texts.number(text), stack, marks)
        };
        let mut rows = Vec::new();
        for (index, step) in trace.steps.iter().enumerate() {
            let marks = [
                (mark::PREEMPTS, step.has(flag::PREEMPTS)),
                (mark::DECIDES, deciding.contains(&index)),
                (mark::LOOP_STARTS, trace.loop_start == Some(index)),
            ];
            let marks = marks.into_iter().filter(|(_, applies)| *applies).map(|(mark, _)| mark).sum();
            rows.push(row(self, step.thread, trace.account(step), &step.stack, marks));
        }
        if fails {
            let annotations = trace
                .report
                .annotations
                .iter()
                .filter(|annotation| matches!(annotation.role, Role::Culprit | Role::Waiting));
            for annotation in annotations.filter(|annotation| annotation.thread.index() < trace.threads.len()) {
                rows.push(row(self, annotation.thread, trace.predicate(annotation), &annotation.stack, mark::FAILS));
            }
            if rows.len() == trace.steps.len() {
                let verdict = self.verdict.clone();
                rows.push(row(self, trace.running_before(trace.steps.len()), verdict, &[], mark::FAILS));
            }
        }
        let holds = holds(trace).into_iter().map(|hold| {
            let lock = self.texts.number(trace.operand(&trace.steps[hold.from]).unwrap_or_default());
            (hold.thread.0, hold.from, hold.to.unwrap_or(rows.len()), hold.track, lock)
        });
        Process {
            name: process_name(&trace.process),
            threads: (0..trace.threads.len() as u32).map(|id| trace.subject(ThreadId(id))).collect(),
            groups: Vec::new(),
            steps: trace.steps.len(),
            holds: holds.collect(),
            rows,
            arrows: arrows(trace).into_iter().map(|arrow| (arrow.from, arrow.to, arrow.cause.name())).collect(),
        }
    }

    fn stack(&mut self, frames: &[Frame]) -> usize {
        let calls = frames.iter().filter(|frame| frame.is_users).map(|frame| {
            let quoted = frame.location.as_ref().and_then(|location| {
                let source = SourceFile::open(&location.file)?;
                let file = printable(&location.short_file().to_string_lossy());
                let lines = self.sources.entry(file.clone()).or_default();
                for number in location.line.saturating_sub(CONTEXT)..=location.line.saturating_add(CONTEXT) {
                    lines.extend(source.line(number).map(|line| (number, line.to_owned())));
                }
                Some((file, location.line))
            });
            let (file, line) = quoted.unzip();
            Call { name: printable(&frame.to_string()), file, line: line.unwrap_or(0) }
        });
        let calls = calls.collect();
        self.stacks.number(calls)
    }
}
