//! The log of one process as a reader wants it: steps with their threads, objects and places named.

mod objects;
mod source;
mod words;

use std::cell::RefCell;
use std::rc::Rc;

use unthread_engine::Map;
use unthread_engine::format::report::{Annotation, Module, Report, Role};
use unthread_engine::format::schedule::ALL_PROCESSES;
use unthread_engine::model::event::{Event, flag, read_text, tag, text};
use unthread_engine::model::{ChoiceKind, Op, OpKind, ThreadId, ThreadPath};

pub use self::source::SourceFile;
use crate::launch::{ProcessLog, Recording};
use crate::symbols::{Frame, Symbols};
use crate::terminal::printable;

#[derive(Clone, Debug, Default)]
pub struct Thread {
    pub path: ThreadPath,
    /// What the program called it; empty if nothing.
    pub name: String,
    /// The index of the step that made it.
    pub born: Option<usize>,
    routine: u64,
    children: u32,
    last: Option<Op>,
}

/// What happened during a step, after its operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Detail {
    Answer {
        choice: ChoiceKind,
        options: u32,
        value: u32,
    },
    Woke(ThreadId),
    /// A kind from [`text`], and the text.
    Text(u8, String),
}

#[derive(Clone, Debug)]
pub struct Step {
    pub thread: ThreadId,
    /// A `Resume` has the object of the operation that it follows.
    pub op: Op,
    /// The thread's operation before this one.
    pub follows: Option<OpKind>,
    pub flags: u16,
    /// Return addresses, innermost first.
    pub stack: Vec<u64>,
    pub details: Vec<Detail>,
}

impl Step {
    /// Whether it has any of these bits from [`flag`].
    pub fn has(&self, flags: u16) -> bool {
        self.flags & flags != 0
    }

    pub fn texts(&self, wanted: u8) -> impl Iterator<Item = &str> {
        self.details.iter().filter_map(move |detail| match detail {
            Detail::Text(sort, text) if *sort == wanted => Some(text.as_str()),
            _ => None,
        })
    }

    /// Whether `choice` got another answer than the unsurprising one.
    pub fn answers(&self, wanted: ChoiceKind) -> bool {
        let is_wanted =
            |detail: &Detail| matches!(*detail, Detail::Answer { choice, value: 1.., .. } if choice == wanted);
        self.details.iter().any(is_wanted)
    }

    /// Whether it takes the mutex back at the end of a wait on a condition variable.
    pub fn ends_wait(&self) -> bool {
        self.op.kind == OpKind::Lock && matches!(self.follows, Some(OpKind::CondWait | OpKind::CondWake))
    }

    /// Whether the operation took effect.
    pub fn succeeded(&self) -> bool {
        !self.has(flag::NO_PROGRESS | flag::TIMED_OUT | flag::INTERRUPTED)
    }
}

/// A step that this process has taken in the order of processes.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    /// How many steps the process's threads have taken by then, and which of them runs.
    pub after_steps: usize,
    pub thread: ThreadId,
    /// How many steps the order has by then, and the process's id in it.
    pub position: usize,
    pub process: ThreadId,
}

pub struct AnnotatedTrace {
    pub process: Vec<u32>,
    /// Whether this process stopped the run or crashed.
    pub is_culprit: bool,
    /// Indexed by id.
    pub threads: Vec<Thread>,
    /// What happened before the first step.
    pub prologue: Vec<Detail>,
    pub steps: Vec<Step>,
    /// What each unfinished thread was about to do.
    pub pending: Vec<Step>,
    /// The index of the first step of a loop that repeats for ever.
    pub loop_start: Option<usize>,
    pub turns: Vec<Turn>,
    /// The sites at which a call of glibc stands for its accesses.
    pub library_calls: Vec<u64>,
    pub report: Report,
    pub symbols: Symbols,
    stacks: RefCell<Map<Vec<u64>, Rc<[Frame]>>>,
    objects: RefCell<objects::Names>,
    entries: RefCell<Map<ThreadId, Option<String>>>,
}

impl AnnotatedTrace {
    /// A trace for each process that took steps or ended the run, in the order of their paths. Before those comes the order of the processes, if that had a choice.
    pub fn all(recording: &Recording) -> Vec<AnnotatedTrace> {
        let mut traces = Vec::new();
        for (slot, log) in recording.processes.iter().enumerate() {
            let is_culprit = recording.culprit == Some(slot);
            let has_events =
                |event: &Event| !log.is_order() || event.tag == tag::STEP && event.flags & flag::CHOSEN != 0;
            let is_waiting =
                log.report.as_ref().is_some_and(|report| report.annotations.iter().any(|it| it.role == Role::Waiting));
            if is_culprit || is_waiting || log.events.iter().any(has_events) {
                let part = super::followed(recording).and_then(|schedule| schedule.part(&log.path));
                let loop_start = part.and_then(|part| part.loop_start);
                traces.push(AnnotatedTrace { is_culprit, loop_start, ..AnnotatedTrace::read(log) });
            }
        }
        traces.sort_by_key(|trace| (!trace.is_order(), trace.process.clone()));
        traces
    }

    fn read(log: &ProcessLog) -> AnnotatedTrace {
        let report = log.report.clone().unwrap_or_default();
        let mut trace = AnnotatedTrace {
            process: log.path.clone(),
            is_culprit: false,
            threads: vec![Thread::default(); report.threads.len().max(1)],
            prologue: Vec::new(),
            steps: Vec::new(),
            pending: Vec::new(),
            loop_start: None,
            turns: Vec::new(),
            library_calls: Vec::new(),
            symbols: Symbols::new(&[]),
            report,
            stacks: RefCell::default(),
            objects: RefCell::default(),
            entries: RefCell::default(),
        };
        let mut rest = &log.events[..];
        while !rest.is_empty() {
            rest = &rest[trace.add(rest, log.events.len())..];
        }
        for (thread, known) in trace.threads.iter_mut().zip(&trace.report.threads) {
            (thread.path, thread.routine) = (known.path.clone(), known.routine);
            if !known.name.is_empty() {
                thread.name = printable(&known.name);
            }
        }
        trace.symbols = Symbols::new(&trace.report.modules);
        trace.complete_holders();
        trace
    }

    /// Gives each lock holder's annotation the stack of the step that took the lock. The model knows only the call site,
    /// which may lie in a header.
    fn complete_holders(&mut self) {
        for annotation in self.report.annotations.iter_mut().filter(|annotation| annotation.role == Role::Holding) {
            let (thread, address) = (annotation.thread, annotation.object.as_ref().map(|object| object.address));
            let took = |step: &&Step| {
                step.thread == thread && Some(step.op.object) == address && annotation.stack == [step.op.site]
            };
            if let Some(step) = self.steps.iter().rfind(took) {
                annotation.stack = step.stack.clone();
            }
        }
    }

    /// Adds the first of `events`, and gives the number that it used.
    fn add(&mut self, events: &[Event], total: usize) -> usize {
        let event = &events[0];
        let thread = ThreadId(event.thread);
        let other = ThreadId(event.object as u32);
        let highest = if matches!(event.tag, tag::SPAWN | tag::WAKE) { thread.max(other) } else { thread }.index();
        // The program can write over its log, so a wild id must not size a table.
        if highest >= self.threads.len() + total + (1 << 20) || event.tag == tag::NOTE {
            return 1;
        }
        self.threads.resize(self.threads.len().max(highest + 1), Thread::default());
        let mut used = 1;
        let mut detail = None;
        match (event.tag, event.op()) {
            (_, Some(mut op)) => {
                let list = if event.tag == tag::STEP { &mut self.steps } else { &mut self.pending };
                // A start routine's address is no return address.
                let site = op.site + u64::from(op.kind == OpKind::Start);
                let last = self.threads[thread.index()].last.replace(op);
                if let Some(last) = last.filter(|_| op.kind == OpKind::Resume) {
                    (op.object, op.second) = (last.object, last.second);
                }
                let follows = last.map(|last| last.kind);
                list.push(Step { thread, op, follows, flags: event.flags, stack: vec![site], details: Vec::new() });
            }
            (tag::FRAMES, _) => {
                if let Some(step) = self.pending.last_mut().or(self.steps.last_mut()) {
                    step.stack.extend([event.object, event.second, event.site].into_iter().filter(|&frame| frame != 0));
                }
            }
            (tag::SPAWN, _) => {
                let parent = &mut self.threads[thread.index()];
                parent.children += 1;
                let path = ThreadPath([&parent.path.0[..], &[parent.children]].concat());
                let born = self.steps.len().checked_sub(1);
                self.threads[other.index()] = Thread { path, born, routine: event.site, ..Thread::default() };
            }
            (tag::CHOICE, _) => {
                let (options, value) = (event.object as u32, event.second as u32);
                let choice = ChoiceKind::from_repr(event.kind);
                detail = choice.map(|choice| Detail::Answer { choice, options, value });
            }
            (tag::PROCESS_STEP, _) => {
                let (position, process) = (event.object as usize, ThreadId(event.second as u32));
                self.turns.push(Turn { after_steps: self.steps.len(), thread, position, process });
            }
            (tag::MODULE, _) => {
                let (bias, start, end) = (event.object, event.second, event.site);
                self.report.modules.push(Module { path: read_text(&events[1..]).0, bias, start, end });
            }
            (tag::LIBRARY_CALL, _) => self.library_calls.push(event.site),
            (tag::WAKE, _) => detail = Some(Detail::Woke(other)),
            (tag::TEXT, _) => {
                let bytes;
                (bytes, used) = read_text(events);
                let words = printable(&String::from_utf8_lossy(&bytes));
                match event.kind {
                    text::THREAD_NAME => self.threads[thread.index()].name = words,
                    text::MODULE => {}
                    sort => detail = Some(Detail::Text(sort, words)),
                }
            }
            _ => {}
        }
        let step = self.pending.last_mut().or(self.steps.last_mut());
        step.map_or(&mut self.prologue, |step| &mut step.details).extend(detail);
        used
    }

    /// The user's calls in a stack, innermost first; never none.
    pub fn calls(&self, stack: &[u64]) -> Rc<[Frame]> {
        if let Some(frames) = self.stacks.borrow().get(stack) {
            return frames.clone();
        }
        let frames = self.symbols.users_stack(stack);
        let frames: Rc<[Frame]> = if frames.is_empty() { self.symbols.frames(0) } else { frames.into() };
        self.stacks.borrow_mut().insert(stack.into(), frames.clone());
        frames
    }

    /// Where a step is taken, in the user's code if any of that is on its stack.
    pub fn frame(&self, step: &Step) -> Frame {
        self.calls(&step.stack)[0].clone()
    }

    /// The place of a step in few words, or nothing if it is not in the user's code.
    pub fn place(&self, step: &Step) -> String {
        self.place_of(&step.stack)
    }

    pub fn place_of(&self, stack: &[u64]) -> String {
        let frame = &self.calls(stack)[0];
        match &frame.location {
            _ if !frame.is_users => String::new(),
            Some(location) => format!("{}:{}", location.file.file_name().unwrap_or_default().display(), location.line),
            None => frame.place(),
        }
    }

    /// The thread's path, with its name or else the function of the user's that it runs.
    pub fn title(&self, id: ThreadId) -> String {
        let Some(thread) = self.threads.get(id.index()) else {
            return format!("#{}", id.0);
        };
        let mut entries = self.entries.borrow_mut();
        match entries.entry(id).or_insert_with(|| self.entry_function(id)) {
            _ if !thread.name.is_empty() => format!("{} \"{}\"", thread.path, thread.name),
            Some(function) if !thread.path.0.is_empty() => format!("{} ({function})", thread.path),
            _ => thread.path.to_string(),
        }
    }

    /// The user's function that a thread runs. `std::thread` and its like start in the runtime, and often go on
    /// through a lambda.
    fn entry_function(&self, id: ThreadId) -> Option<String> {
        if self.is_order() {
            return None;
        }
        let named = |frame: &Frame| {
            let nameless = |name: &String| name.contains('{') || name.ends_with("operator()");
            frame.function.clone().filter(|name| frame.is_users && !nameless(name))
        };
        let start = self.symbols.frames(self.threads[id.index()].routine + 1);
        start.last().and_then(named).or_else(|| {
            let own = self.steps.iter().chain(&self.pending).filter(|step| step.thread == id).take(4);
            own.into_iter().find_map(|step| self.calls(&step.stack).iter().rev().find_map(named))
        })
    }

    /// Whether this is the order of the processes, which has a thread for each.
    pub fn is_order(&self) -> bool {
        self.process == ALL_PROCESSES
    }

    /// What takes the steps.
    pub fn noun(&self) -> &'static str {
        if self.is_order() { "process" } else { "thread" }
    }

    /// As in "thread 1 (worker)".
    pub fn subject(&self, id: ThreadId) -> String {
        format!("{} {}", self.noun(), self.title(id))
    }

    /// This process's id in `order`. A path has a zero for each new program, which the order does not count.
    pub fn lane_in(&self, order: &AnnotatedTrace) -> ThreadId {
        let path: Vec<u32> = self.process.iter().copied().filter(|&ordinal| ordinal != 0).collect();
        ThreadId(order.threads.iter().position(|process| process.path.0 == path).unwrap_or(0) as u32)
    }

    /// As in "thread 1 (worker) locks `queue.lock`".
    pub fn sentence(&self, step: &Step) -> String {
        format!("{} {}", self.subject(step.thread), self.action(step))
    }

    /// What an annotation says of its thread.
    pub fn predicate(&self, annotation: &Annotation) -> String {
        let text = printable(&annotation.text);
        match &annotation.object {
            Some(object) => text.replacen(
                "{}",
                &format!("{} {}", object.noun, self.object(&object.noun, object.address, &annotation.stack)),
                1,
            ),
            None => text,
        }
    }

    /// An annotation as a sentence.
    pub fn describe(&self, annotation: &Annotation) -> String {
        let text = self.predicate(annotation);
        if annotation.thread.index() < self.threads.len() {
            format!("thread {} {text}", self.title(annotation.thread))
        } else {
            text
        }
    }

    /// " of process 2", or nothing for the first process.
    pub fn of_process(&self) -> String {
        if self.process.is_empty() {
            String::new()
        } else if self.is_order() {
            " of the processes".into()
        } else {
            format!(" of process {}", ThreadPath(self.process.clone()))
        }
    }

    pub fn preemptions(&self) -> usize {
        self.steps.iter().filter(|step| step.has(flag::PREEMPTS)).count()
    }

    /// What a thread does next from the step `index` on, or was about to do at the end.
    pub fn next_of(&self, thread: ThreadId, index: usize) -> Option<&Step> {
        self.steps[index..].iter().chain(&self.pending).find(|step| step.thread == thread)
    }

    /// The thread that ran before the step `index`.
    pub fn running_before(&self, index: usize) -> ThreadId {
        index.checked_sub(1).map_or(ThreadId::MAIN, |before| self.steps[before].thread)
    }
}
