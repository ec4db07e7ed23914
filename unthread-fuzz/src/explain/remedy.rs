//! The usual cure, for a failure whose steps show one of the classic mistakes.

use unthread_engine::format::report::Role;
use unthread_engine::model::event::flag;
use unthread_engine::model::{OpKind, ThreadId};

use super::annotated::{AnnotatedTrace, SourceFile, Step};

pub fn remedy(trace: &AnnotatedTrace) -> Option<String> {
    [lock_order, lost_wake_up, lock_left_held, lock_in_handler, wait_without_loop].iter().find_map(|check| check(trace))
}

fn threads_in(trace: &AnnotatedTrace, role: Role) -> impl Iterator<Item = ThreadId> {
    let annotations = trace.report.annotations.iter().filter(move |annotation| annotation.role == role);
    annotations.map(|annotation| annotation.thread).filter(|thread| thread.index() < trace.threads.len())
}

/// A thread's steps with their indices, from the last one back.
fn history(trace: &AnnotatedTrace, thread: ThreadId) -> impl Iterator<Item = (usize, &Step)> {
    trace.steps.iter().enumerate().rev().filter(move |(_, step)| step.thread == thread)
}

fn next_kind(trace: &AnnotatedTrace, thread: ThreadId) -> Option<OpKind> {
    Some(trace.next_of(thread, trace.steps.len())?.op.kind)
}

fn lock_order(trace: &AnnotatedTrace) -> Option<String> {
    let holds_and_waits = |thread| {
        matches!(next_kind(trace, thread), Some(OpKind::Lock | OpKind::ReadLock | OpKind::WriteLock))
            && threads_in(trace, Role::Holding).any(|holder| holder == thread)
    };
    // Two readers that both want to write have one lock between them, and no order to keep.
    let mut locks = trace.report.annotations.iter().filter_map(|annotation| annotation.object.as_ref());
    let first = locks.next()?;
    (locks.any(|lock| lock != first) && threads_in(trace, Role::Waiting).all(holds_and_waits))
        .then(|| "take these locks in the same order in every thread, or release one before taking the next".into())
}

fn lost_wake_up(trace: &AnnotatedTrace) -> Option<String> {
    threads_in(trace, Role::Waiting).find_map(|thread| {
        let mut history = history(trace, thread);
        let (waited, wait) = history.next().filter(|(_, step)| step.op.kind == OpKind::CondWait)?;
        let (locked, lock) = history.find(|(_, step)| step.op.object == wait.op.second)?;
        let missed = (locked..waited).rfind(|&index| {
            let op = trace.steps[index].op;
            matches!(op.kind, OpKind::Signal | OpKind::Broadcast)
                && op.object == wait.op.object
                && trace.steps[index].thread != thread
        })?;
        Some(format!(
            "the wake-up of step {} fell between thread {}'s test and its wait; hold {} while changing what it tests",
            missed + 1,
            trace.threads[thread.index()].path,
            trace.operand(lock)?
        ))
    })
}

fn lock_left_held(trace: &AnnotatedTrace) -> Option<String> {
    threads_in(trace, Role::Holding).filter(|&thread| next_kind(trace, thread).is_none()).find_map(|thread| {
        let path = &trace.threads[thread.index()].path;
        let cancels = |step: &Step| step.op.kind == OpKind::Cancel && step.op.object == u64::from(thread.0);
        if history(trace, thread).next().is_none() && !trace.process.is_empty() {
            Some(format!("`fork` copied the lock but not thread {path}; take it around the fork with `pthread_atfork`"))
        } else {
            trace.steps.iter().any(cancels).then(|| {
                format!(
                    "a cancelled thread keeps its locks; have thread {path} unlock in a `pthread_cleanup_push` handler"
                )
            })
        }
    })
}

fn lock_in_handler(trace: &AnnotatedTrace) -> Option<String> {
    let thread = threads_in(trace, Role::Waiting).next()?;
    let (_, last) = history(trace, thread).next()?;
    let interrupted = last.has(flag::INTERRUPTED) && !trace.steps.iter().any(|step| step.op.kind == OpKind::Cancel);
    (interrupted && threads_in(trace, Role::Holding).eq([thread])).then(|| {
        "a signal handler must not take a lock; let it set a flag, or block the signal while the lock is held".into()
    })
}

fn wait_without_loop(trace: &AnnotatedTrace) -> Option<String> {
    let thread = threads_in(trace, Role::Culprit).next()?;
    let (_, relock) = history(trace, thread).find(|(_, step)| step.op.kind == OpKind::Lock)?;
    let location = trace.frame(relock).location.filter(|_| relock.ends_wait())?;
    let source = SourceFile::open(&location.file)?;
    let is_test = |line: &str| line.starts_with("if ") || line.starts_with("if(");
    let above = source.line(location.line.saturating_sub(1)).map_or("", str::trim);
    (is_test(source.line(location.line)?.trim()) || is_test(above) && above.ends_with([')', '{'])).then(|| {
        format!("the wait at {} can end while its condition is false; test it in a `while` loop", trace.place(relock))
    })
}
