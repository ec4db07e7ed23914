//! The usual cure, for a failure whose steps show one of the classic mistakes.

use unthread_engine::format::report::Role;
use unthread_engine::model::event::flag;
use unthread_engine::model::{OpKind, ThreadId};

use super::story::{SourceFile, Step, Story};

pub fn remedy(story: &Story) -> Option<String> {
    [lock_order, lost_wake_up, lock_left_held, lock_in_handler, wait_without_loop].iter().find_map(|check| check(story))
}

fn threads_in(story: &Story, role: Role) -> impl Iterator<Item = ThreadId> {
    let annotations = story.report.annotations.iter().filter(move |annotation| annotation.role == role);
    annotations.map(|annotation| annotation.thread).filter(|thread| thread.index() < story.threads.len())
}

/// A thread's steps with their indices, from the last one back.
fn history(story: &Story, thread: ThreadId) -> impl Iterator<Item = (usize, &Step)> {
    story.steps.iter().enumerate().rev().filter(move |(_, step)| step.thread == thread)
}

fn next_kind(story: &Story, thread: ThreadId) -> Option<OpKind> {
    Some(story.next_of(thread, story.steps.len())?.op.kind)
}

fn lock_order(story: &Story) -> Option<String> {
    let holds_and_waits = |thread| {
        matches!(next_kind(story, thread), Some(OpKind::Lock | OpKind::ReadLock | OpKind::WriteLock))
            && threads_in(story, Role::Holding).any(|holder| holder == thread)
    };
    // Two readers that both want to write have one lock between them, and no order to keep.
    let mut locks = story.report.annotations.iter().filter_map(|annotation| annotation.object.as_ref());
    let first = locks.next()?;
    (locks.any(|lock| lock != first) && threads_in(story, Role::Waiting).all(holds_and_waits))
        .then(|| "take these locks in the same order in every thread, or release one before taking the next".into())
}

fn lost_wake_up(story: &Story) -> Option<String> {
    threads_in(story, Role::Waiting).find_map(|thread| {
        let mut history = history(story, thread);
        let (waited, wait) = history.next().filter(|(_, step)| step.op.kind == OpKind::CondWait)?;
        let (locked, lock) = history.find(|(_, step)| step.op.object == wait.op.second)?;
        let missed = (locked..waited).rfind(|&index| {
            let op = story.steps[index].op;
            matches!(op.kind, OpKind::Signal | OpKind::Broadcast)
                && op.object == wait.op.object
                && story.steps[index].thread != thread
        })?;
        Some(format!(
            "the wake-up of step {} fell between thread {}'s test and its wait; hold {} while changing what it tests",
            missed + 1,
            story.threads[thread.index()].path,
            story.operand(lock)?
        ))
    })
}

fn lock_left_held(story: &Story) -> Option<String> {
    threads_in(story, Role::Holding).filter(|&thread| next_kind(story, thread).is_none()).find_map(|thread| {
        let path = &story.threads[thread.index()].path;
        let cancels = |step: &Step| step.op.kind == OpKind::Cancel && step.op.object == u64::from(thread.0);
        if history(story, thread).next().is_none() && !story.process.is_empty() {
            Some(format!("`fork` copied the lock but not thread {path}; take it around the fork with `pthread_atfork`"))
        } else {
            story.steps.iter().any(cancels).then(|| {
                format!(
                    "a cancelled thread keeps its locks; have thread {path} unlock in a `pthread_cleanup_push` handler"
                )
            })
        }
    })
}

fn lock_in_handler(story: &Story) -> Option<String> {
    let thread = threads_in(story, Role::Waiting).next()?;
    let (_, last) = history(story, thread).next()?;
    let interrupted = last.has(flag::INTERRUPTED) && !story.steps.iter().any(|step| step.op.kind == OpKind::Cancel);
    (interrupted && threads_in(story, Role::Holding).eq([thread])).then(|| {
        "a signal handler must not take a lock; let it set a flag, or block the signal while the lock is held".into()
    })
}

fn wait_without_loop(story: &Story) -> Option<String> {
    let thread = threads_in(story, Role::Culprit).next()?;
    let (_, relock) = history(story, thread).find(|(_, step)| step.op.kind == OpKind::Lock)?;
    let location = story.frame(relock).location.filter(|_| relock.ends_wait())?;
    let source = SourceFile::open(&location.file)?;
    let is_test = |line: &str| line.starts_with("if ") || line.starts_with("if(");
    let above = source.line(location.line.saturating_sub(1)).map_or("", str::trim);
    (is_test(source.line(location.line)?.trim()) || is_test(above) && above.ends_with([')', '{'])).then(|| {
        format!("the wait at {} can end while its condition is false; test it in a `while` loop", story.place(relock))
    })
}
