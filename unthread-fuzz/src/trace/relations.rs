//! What ties steps together: who held a lock from when to when, and which step let which go on.

use unthread_engine::Map;
use unthread_engine::model::event::flag;
use unthread_engine::model::{OpKind, ThreadId};

use crate::explain::annotated::{AnnotatedTrace, Detail};

pub struct Hold {
    pub thread: ThreadId,
    /// The step that took the lock.
    pub from: usize,
    /// The step that gave it up, if any did.
    pub to: Option<usize>,
    /// The lowest number that no other hold of the thread has meanwhile.
    pub track: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Creation,
    WakeUp,
    /// The release of a lock, a semaphore or a joined thread, while the other thread waited for it.
    Release,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Cause::Creation => "creation",
            Cause::WakeUp => "wake-up",
            Cause::Release => "release",
        }
    }
}

pub struct Arrow {
    pub from: usize,
    pub to: usize,
    pub cause: Cause,
}

/// The periods for which locks were held, in the order in which they begin.
pub fn holds(trace: &AnnotatedTrace) -> Vec<Hold> {
    use OpKind::*;
    let mut holds: Vec<Hold> = Vec::new();
    // For each thread and track, the lock and its place in `holds`.
    let mut tracks: Vec<Vec<Option<(u64, usize)>>> = vec![Vec::new(); trace.threads.len()];
    for (index, step) in trace.steps.iter().enumerate().filter(|(_, step)| step.succeeded()) {
        let tracks = &mut tracks[step.thread.index()];
        match step.op.kind {
            Lock | TryLock | ReadLock | TryReadLock | WriteLock | TryWriteLock => {
                let track = tracks.iter().position(Option::is_none).unwrap_or(tracks.len());
                tracks.resize(tracks.len().max(track + 1), None);
                tracks[track] = Some((step.op.object, holds.len()));
                holds.push(Hold { thread: step.thread, from: index, to: None, track });
            }
            Unlock | ReadUnlock | WriteUnlock | CondWait => {
                let released = if step.op.kind == CondWait { step.op.second } else { step.op.object };
                let track = tracks.iter_mut().rfind(|track| track.is_some_and(|(lock, _)| lock == released));
                if let Some((_, hold)) = track.and_then(Option::take) {
                    holds[hold].to = Some(index);
                }
            }
            _ => {}
        }
    }
    holds
}

/// The links from one step to another, in the order in which they end.
pub fn arrows(trace: &AnnotatedTrace) -> Vec<Arrow> {
    use OpKind::*;
    let mut arrows = Vec::new();
    let mut woken: Vec<_> = trace.threads.iter().map(|thread| Some((thread.born?, Cause::Creation))).collect();
    let mut last_steps = vec![None; trace.threads.len()];
    // Thread ids and addresses share the table, as no object lies that low.
    let mut releases: Map<u64, usize> = Map::default();
    for (index, step) in trace.steps.iter().enumerate() {
        let last = last_steps[step.thread.index()].replace(index);
        let waits = matches!(step.op.kind, Lock | ReadLock | WriteLock | SemWait | Join | Once) && step.succeeded();
        // A thread that was preempted before the call did not wait in it.
        let was_preempted = last.is_some_and(|last| trace.steps[last + 1].has(flag::PREEMPTS));
        let release = releases.get(&step.op.object).filter(|&&release| waits && !was_preempted && Some(release) > last);
        let cause = woken[step.thread.index()].take().or(release.map(|&release| (release, Cause::Release)));
        arrows.extend(cause.map(|(from, cause)| Arrow { from, to: index, cause }));
        match step.op.kind {
            Unlock | ReadUnlock | WriteUnlock | SemPost | Finish | OnceDone => releases.insert(step.op.object, index),
            CondWait => releases.insert(step.op.second, index),
            _ => None,
        };
        // A thread is made just before its `Create` step, but that is where a reader looks for the arrow.
        let child = step.op.object as usize;
        if step.op.kind == Create && last_steps.get(child) == Some(&None) {
            woken[child] = Some((index, Cause::Creation));
        }
        for detail in &step.details {
            if let Detail::Woke(thread) = detail {
                woken[thread.index()] = Some((index, Cause::WakeUp));
            }
        }
    }
    arrows
}
