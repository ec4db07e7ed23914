//! Reports of deadlocks, illegal operations and runs that make no progress.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Annotation, Object, Report, Role};
use unthread_engine::model::{Access, Illegal, Op, OpKind, Space, ThreadId};

use super::watchdog;
use crate::cx::Cx;
use crate::io;
use crate::processes::turns;
use crate::sched::explain::{annotation, thread_name};
use crate::sched::{config, end, me};

/// A report lists this many waiting threads, and counts the rest.
const LISTED: usize = 32;

fn object_of(op: Op) -> Option<Object> {
    matches!(op.kind.space(), Space::Object | Space::Memory)
        .then(|| Object { noun: op.kind.noun().into(), address: op.object })
}

fn list_of(cx: &Cx, threads: &[ThreadId], waiter: ThreadId) -> String {
    let describe = |&id: &ThreadId| match id {
        _ if id == waiter => "itself".into(),
        _ if cx.model.threads[id].finished => format!("{}, which has ended", thread_name(cx, id)),
        _ => thread_name(cx, id),
    };
    threads.iter().take(LISTED).map(describe).collect::<Vec<_>>().join(" and ")
}

/// What a thread waits for, and where the locks in its way were taken.
fn add_waiter(cx: &Cx, report: &mut Report, id: ThreadId) {
    let op = cx.model.threads[id].op;
    let blockers = cx.model.blockers(id);
    let others = list_of(cx, &blockers.iter().map(|blocker| blocker.thread).collect::<Vec<_>>(), id);
    let queued = blockers.iter().all(|blocker| blocker.taken_at == 0);
    let text = match op.kind {
        OpKind::Join => format!("waits to join {others}"),
        OpKind::Lock => format!("waits for {{}}, held by {others}"),
        OpKind::ReadLock if queued => format!("waits to read {{}}, behind the waiting writer {others}"),
        OpKind::ReadLock => format!("waits to read {{}}, held by {others}"),
        OpKind::WriteLock => format!("waits to write {{}}, held by {others}"),
        OpKind::Once => format!("waits for {{}}, whose routine is being run by {others}"),
        OpKind::CondWake | OpKind::FutexResume => "waits on {}".into(),
        OpKind::SemWait => "waits for {}, whose value is 0".into(),
        OpKind::BarrierLeave => "waits at {}".into(),
        OpKind::Sleep => "sleeps for ever".into(),
        OpKind::SignalWait => "waits for a signal".into(),
        OpKind::Await => "awaits a condition that does not hold".into(),
        OpKind::Yield if watchdog::is_spinning(cx, id) => "spins on memory that does not change".into(),
        OpKind::Io | OpKind::IoWait | OpKind::WaitChild => io::describe_wait(cx, id),
        kind if object_of(op).is_some() => format!("is at a {} of {{}}", kind.name()),
        kind => format!("is at a {}", kind.name()),
    };
    report.annotations.push(annotation(cx, Role::Waiting, id, text, object_of(op)));
    for blocker in blockers.iter().filter(|blocker| blocker.taken_at != 0).take(LISTED) {
        let (thread, stack) = (blocker.thread, alloc::vec![blocker.taken_at]);
        let held = Annotation { role: Role::Holding, thread, text: "took {}".into(), object: object_of(op), stack };
        if !report.annotations.contains(&held) {
            report.annotations.push(held);
        }
    }
}

fn report_of(cx: &Cx, headline: &str, threads: impl Iterator<Item = ThreadId>) -> Report {
    let mut report = Report::new(headline);
    let threads: Vec<ThreadId> = threads.collect();
    threads.iter().take(LISTED).for_each(|&id| add_waiter(cx, &mut report, id));
    if threads.len() > LISTED {
        report.help.push(format!("{} more threads are not listed", threads.len() - LISTED));
    }
    report
}

fn unfinished(cx: &Cx) -> impl Iterator<Item = ThreadId> {
    cx.model.threads.ids().filter(|&id| !cx.model.threads[id].finished)
}

/// Threads wait for each other. Returns if another process may yet kill this one.
#[cold]
pub fn cycle(cx: &mut Cx, threads: Vec<ThreadId>) {
    if !turns::tolerate_lock_cycle(cx) {
        end::stop(cx, Stop::Deadlock, report_of_cycle(cx, &threads));
    }
    *cx.lock_cycle = threads;
}

/// No process of the run can go on. Each says what it waits for, and the last stops the run.
#[cold]
pub fn with_other_processes(cx: &mut Cx) -> ! {
    if turns::has_other_witnesses(cx) {
        end::testify(cx, report_of(cx, "deadlock: no thread can run", unfinished(cx)));
        turns::call_next_witness(cx);
    }
    if !cx.lock_cycle.is_empty() {
        end::stop(cx, Stop::Deadlock, report_of_cycle(cx, &cx.lock_cycle));
    }
    // A shell that only waits for the program adds nothing to the headline.
    stop_idle(cx, if turns::has_other_causes(cx) { "process" } else { "thread" })
}

fn report_of_cycle(cx: &Cx, threads: &[ThreadId]) -> Report {
    let headline = match threads.len() {
        1 => "deadlock: a thread waits for itself".into(),
        count => format!("deadlock: {count} threads wait for each other"),
    };
    let lowest = (0..threads.len()).min_by_key(|&index| cx.model.threads.path(threads[index])).unwrap_or(0);
    report_of(cx, &headline, threads[lowest..].iter().chain(&threads[..lowest]).copied())
}

#[cold]
pub fn idle(cx: &mut Cx) -> ! {
    stop_idle(cx, "thread")
}

/// `all` is what the headline says of which none can run.
fn stop_idle(cx: &mut Cx, all: &str) -> ! {
    if !unfinished(cx).any(|it| watchdog::is_spinning(cx, it)) {
        end::stop(cx, Stop::Deadlock, report_of(cx, &format!("deadlock: no {all} can run"), unfinished(cx)));
    }
    let report = report_of(cx, "livelock: a thread spins, and no other thread can run to end that", unfinished(cx));
    end::stop(cx, Stop::Livelock, report)
}

#[cold]
pub fn step_limit(cx: &mut Cx) -> ! {
    let limit = config::settings().max_steps;
    let mut report = report_of(cx, &format!("livelock: the run has not ended after {limit} steps"), unfinished(cx));
    report.help.push("if it is only long, raise UNTHREAD_MAX_STEPS (--max-steps); 0 is no limit".into());
    end::stop(cx, Stop::Livelock, report)
}

/// What an illegal operation was done to.
#[derive(Clone, Copy)]
pub enum Subject {
    Thread(ThreadId),
    /// A noun and an address.
    Object(&'static str, u64),
}

/// Who holds the object of an illegal operation, and who is in the way of it.
fn add_users(cx: &Cx, report: &mut Report, what: Illegal, object: &Object) {
    let is_read = |(address, _, access)| address == object.address && access == Access::Read;
    let text = if cx.model.held_rwlocks().any(is_read) { "holds {} for reading" } else { "holds {}" };
    for holder in cx.model.holders(object.address).take(LISTED) {
        let (thread, stack) = (holder.thread, alloc::vec![holder.taken_at]);
        report.annotations.push(Annotation {
            role: Role::Holding,
            thread,
            text: text.into(),
            object: Some(object.clone()),
            stack,
        });
    }
    if !matches!(what, Illegal::DestroyInUse | Illegal::WaitWithTwoMutexes) {
        return;
    }
    let concerns = |&id: &ThreadId| {
        let op = cx.model.threads[id].op;
        id != me() && (op.object == object.address || (op.kind == OpKind::CondWake && op.second == object.address))
    };
    for id in unfinished(cx).filter(concerns).take(LISTED) {
        let op = cx.model.threads[id].op;
        let text = match op.kind {
            _ if op.object != object.address => "waits on a condition variable, and will take {} again",
            _ if !cx.model.threads.is_runnable(id) => {
                add_waiter(cx, report, id);
                continue;
            }
            OpKind::Lock => "is about to take {}",
            _ => continue,
        };
        report.annotations.push(annotation(cx, Role::Waiting, id, text.into(), Some(object.clone())));
    }
}

#[cold]
pub fn illegal(cx: &mut Cx, what: Illegal, subject: Subject) -> ! {
    let (text, object) = match subject {
        Subject::Thread(id) => (what.describe().replacen("{}", &thread_name(cx, id), 1), None),
        Subject::Object(noun, address) => (what.describe().into(), Some(Object { noun: noun.into(), address })),
    };
    let mut report = Report::new("illegal operation");
    report.annotations.push(annotation(cx, Role::Culprit, me(), text, object.clone()));
    if let Some(object) = object {
        add_users(cx, &mut report, what, &object);
    }
    report.help.push("UNTHREAD_STRICT=false (--no-strict) does as glibc does instead".into());
    end::stop(cx, Stop::Illegal, report)
}
