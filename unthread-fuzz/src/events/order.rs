//! From the log of a run to the order that its synchronisation forces.
//!
//! In a trace only a common participant orders two events. So each object that several threads use is a process. If
//! some only read it, it is one process for each of those, and a change takes in them all: readers then stay unordered.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;
use unthread_engine::model::event::{Event, flag, read_text, tag};
use unthread_engine::model::{Op, OpKind, Space, ThreadId};

use super::is_mark;
use crate::explain::annotated::AnnotatedTrace;
use crate::logic::Trace;

/// How much of a synchronisation object stands for it: the size of a futex.
const OBJECT_SIZE: u64 = 4;
/// Labelled steps and descriptors have no address, so they get ones that no object has.
const STEPS: Range<u64> = u64::MAX - 2..u64::MAX - 1;
const DESCRIPTORS: Range<u64> = u64::MAX - 1..u64::MAX;

/// A call of `unthread_event`.
pub struct Mark {
    /// The index of the call among the trace's events.
    pub index: usize,
    pub thread: ThreadId,
    /// The return address of its thread's latest step.
    pub site: Option<u64>,
}

pub struct Ordered {
    pub trace: Trace,
    pub marks: Vec<Mark>,
}

/// What a step uses, and whether it changes it.
fn uses(event: &Event) -> impl Iterator<Item = (Range<u64>, bool)> + use<> {
    use OpKind::*;
    let span = |start: u64, size: u64| start..start.saturating_add(size.max(1));
    let has_effect = event.flags & (flag::NO_PROGRESS | flag::TIMED_OUT | flag::INTERRUPTED) == 0;
    let used =
        event.op().filter(|_| event.tag == tag::STEP).map_or([None, None], |Op { kind, object, second, .. }| {
            let writes = has_effect && !kind.only_reads() && !matches!(kind, TryReadLock | BarrierLeave | Once);
            match (kind, kind.space()) {
                (Step | Await, _) => [Some((STEPS, true)), None],
                (Io | IoWait | WaitChild | Fork, _) => [Some((DESCRIPTORS, true)), None],
                (CondWait | FutexWake, _) => {
                    [object, second].map(|at| (at != 0).then(|| (span(at, OBJECT_SIZE), true)))
                }
                (_, Space::Object) => [Some((span(object, OBJECT_SIZE), writes)), None],
                (Free, _) => [None, None],
                (_, Space::Memory) => [Some((span(object, second), writes)), None],
                _ => [None, None],
            }
        });
    used.into_iter().flatten()
}

/// Memory that steps use, with all that overlaps it.
#[derive(Default)]
struct Object {
    span: Range<u64>,
    readers: BTreeSet<ThreadId>,
    writers: BTreeSet<ThreadId>,
    /// The number of the object's first process in the trace, once the object has been used.
    first_process: Option<usize>,
}

/// The objects that can order two threads, sorted by address.
fn shared_objects(events: &[Event]) -> Vec<Object> {
    let used = events
        .iter()
        .flat_map(|event| uses(event).map(|(span, writes)| (span.start, span.end, ThreadId(event.thread), writes)));
    let mut objects: Vec<Object> = Vec::new();
    for (start, end, thread, writes) in used.collect::<BTreeSet<_>>() {
        if objects.last().is_none_or(|last| last.span.end <= start) {
            objects.push(Object { span: start..end, ..Object::default() });
        }
        if let Some(object) = objects.last_mut() {
            object.span.end = object.span.end.max(end);
            if writes { &mut object.writers } else { &mut object.readers }.insert(thread);
        }
    }
    objects.retain(|object| !object.writers.is_empty() && object.readers.union(&object.writers).nth(1).is_some());
    objects
}

struct Builder<'annotated> {
    trace: Trace,
    annotated: Option<&'annotated AnnotatedTrace>,
    objects: Vec<Object>,
    /// The process of each thread.
    threads: BTreeMap<ThreadId, usize>,
    finished: BTreeSet<ThreadId>,
    /// How many steps have been read.
    steps: usize,
}

impl Builder<'_> {
    fn thread(&mut self, id: ThreadId) -> Result<usize> {
        if let Some(&process) = self.threads.get(&id) {
            return Ok(process);
        }
        let name = self.annotated.map_or_else(|| id.0.to_string(), |annotated| annotated.title(id));
        let process = self.trace.add_process(&format!("thread {name}"))?;
        self.threads.insert(id, process);
        Ok(process)
    }

    /// The processes that take part when a thread uses this address.
    fn object(&mut self, op: &Op, address: u64, thread: ThreadId, writes: bool) -> Result<Range<usize>> {
        let at = self.objects.partition_point(|object| object.span.end <= address);
        let Some(object) = self.objects.get_mut(at).filter(|object| object.span.contains(&address)) else {
            return Ok(0..0);
        };
        let count = object.readers.len().max(1);
        let first = object.first_process.unwrap_or(self.trace.processes());
        if object.first_process.replace(first).is_none() {
            let noun = if op.kind == OpKind::CondWait && address != op.object { "mutex" } else { op.kind.noun() };
            let name = match self.annotated {
                _ if address == STEPS.start => "steps".into(),
                _ if address == DESCRIPTORS.start => "descriptors".into(),
                Some(annotated) => annotated.object(noun, address, &[op.site]),
                None => noun.into(),
            };
            for rank in 0..count {
                let reader = object.readers.iter().nth(rank).filter(|_| count > 1);
                self.trace.add_process(&match reader.zip(self.annotated) {
                    Some((&reader, annotated)) => format!("{name} as thread {} reads it", annotated.title(reader)),
                    None => name.clone(),
                })?;
            }
        }
        let own = first + object.readers.range(..thread).count();
        Ok(if writes { first..first + count } else { own..own + 1 })
    }

    fn add_step(&mut self, event: &Event, op: &Op) -> Result<()> {
        use OpKind::*;
        let me = ThreadId(event.thread);
        let mut participants = vec![self.thread(me)?];
        for (span, writes) in uses(event) {
            participants.extend(self.object(op, span.start, me, writes)?);
        }
        match op.kind {
            Join | TryJoin | Cancel => participants.extend(self.threads.get(&ThreadId(op.object as u32))),
            // The log does not say whose write a predicate has seen, or who will get a signal.
            Await | Kill => {
                let concerned = |id: &ThreadId| op.kind == Await || !self.finished.contains(id);
                participants.extend(self.threads.iter().filter_map(|(id, process)| concerned(id).then_some(process)));
            }
            Finish => drop(self.finished.insert(me)),
            _ => {}
        }
        let step = self.annotated.and_then(|annotated| Some((annotated, annotated.steps.get(self.steps)?)));
        self.steps += 1;
        if participants.iter().all(|&process| process == participants[0]) {
            return Ok(());
        }
        match step.map(|(annotated, step)| annotated.place(step)).filter(|place| !place.is_empty()) {
            Some(place) => self.trace.push(&format!("{} at {place}", op.kind.name()), &participants, None),
            None => self.trace.push(op.kind.name(), &participants, None),
        }
    }

    /// A labelled step is atomic with all that follows it in its thread, as if it held a lock.
    fn end_labelled_step(&mut self, thread: ThreadId, op: &Op) -> Result<()> {
        let steps = self.object(op, STEPS.start, thread, true)?;
        if steps.is_empty() {
            return Ok(());
        }
        let participants = [self.thread(thread)?, steps.start];
        self.trace.push("end of step", &participants, None)
    }
}

impl Ordered {
    /// `annotated` is of the same log, and gives names.
    pub fn of(events: &[Event], annotated: Option<&AnnotatedTrace>) -> Result<Ordered> {
        let mut builder = Builder {
            trace: Trace::default(),
            annotated,
            objects: shared_objects(events),
            threads: BTreeMap::new(),
            finished: BTreeSet::new(),
            steps: 0,
        };
        builder.thread(events.first().map_or(ThreadId::MAIN, |event| ThreadId(event.thread)))?;
        let mut marks = Vec::new();
        let (mut running, mut has_marked): (Option<(ThreadId, Op)>, _) = (None, false);
        let mut rest = events;
        while let Some(event) = rest.first() {
            let (thread, mut used) = (ThreadId(event.thread), 1);
            match (event.tag, event.op()) {
                (tag::STEP, Some(op)) => {
                    if let Some((before, op)) = running.replace((thread, op))
                        && std::mem::take(&mut has_marked)
                        && matches!(op.kind, OpKind::Step | OpKind::Await)
                    {
                        builder.end_labelled_step(before, &op)?;
                    }
                    builder.add_step(event, &op)?;
                }
                (tag::SPAWN, _) => {
                    let both = [builder.thread(thread)?, builder.thread(ThreadId(event.object as u32))?];
                    builder.trace.push("create", &both, None)?;
                }
                _ if is_mark(event) => {
                    let bytes;
                    (bytes, used) = read_text(rest);
                    let text = String::from_utf8_lossy(&bytes);
                    let names: Vec<_> = text.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
                    // A start routine's address is no return address.
                    let site = running.map(|(_, op)| op.site + u64::from(op.kind == OpKind::Start));
                    marks.push(Mark { index: builder.trace.len(), thread, site });
                    let process = builder.thread(thread)?;
                    builder.trace.push("event", &[process], Some(&names))?;
                    has_marked = true;
                }
                _ => {}
            }
            rest = &rest[used..];
        }
        Ok(Ordered { trace: builder.trace, marks })
    }
}
