//! Reports of deadlocks, illegal operations and runs that make no progress.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Annotation, Object, Report, Role, ThreadInfo};
use unthread_engine::model::{Access, Illegal, Op, OpKind, Space, ThreadId};
use unthread_engine::{Set, mix};

use super::{backtrace, config, end, io, me, model, task, watchdog};
use crate::sys::modules;

/// A report lists this many waiting threads, and counts the rest.
const LISTED: usize = 32;
/// The frames that tell one failure from another.
const SIGNATURE_DEPTH: usize = 12;

fn info(id: ThreadId) -> ThreadInfo {
    let stack = task::stack_bounds(id);
    ThreadInfo {
        path: model().threads.path(id),
        name: String::from_utf8_lossy(task::of(id).name()).into_owned(),
        routine: model().threads[id].routine,
        stack: (stack.start as u64, stack.end as u64),
    }
}

/// "thread 1.2", with its name if it has one.
pub fn thread_name(id: ThreadId) -> String {
    info(id).to_string()
}

/// An annotation about what `thread` is doing now.
pub fn annotation(role: Role, thread: ThreadId, text: String, object: Option<Object>) -> Annotation {
    Annotation { role, thread, text, object, stack: backtrace::of(thread) }
}

fn object_of(op: Op) -> Option<Object> {
    matches!(op.kind.space(), Space::Object | Space::Memory)
        .then(|| Object { noun: op.kind.noun().into(), address: op.object })
}

/// Adds what every report has.
pub fn completed(mut report: Report) -> Report {
    report.threads = model().threads.ids().map(info).collect();
    report.modules = modules::list();
    report
}

/// The same for failures at the same places, whichever threads were there.
pub fn signature(report: &Report) -> u64 {
    let place = |address: &u64| {
        let module = report.modules.iter().find(|module| (module.start..module.end).contains(address));
        module.map_or(0, |module| address - module.bias)
    };
    let is_joining = |annotation: &Annotation| {
        annotation.role == Role::Waiting && model().threads[annotation.thread].op.kind == OpKind::Join
    };
    let telling = report
        .annotations
        .iter()
        .filter(|annotation| matches!(annotation.role, Role::Culprit | Role::Waiting | Role::Earlier));
    let depth = |annotation: &Annotation| {
        if report.annotations.iter().any(|other| other.role == Role::Earlier) {
            1
        } else {
            SIGNATURE_DEPTH.min(annotation.stack.len())
        }
    };
    let places: Set<u64> = telling
        .filter(|annotation| !is_joining(annotation))
        .map(|annotation| annotation.stack.iter().take(depth(annotation)).map(place).fold(1, mix))
        .collect();
    if places.is_empty() {
        return report.headline.bytes().map(u64::from).fold(0, mix);
    }
    places.into_iter().fold(0, u64::wrapping_add)
}

fn list_of(threads: &[ThreadId], waiter: ThreadId) -> String {
    let describe = |&id: &ThreadId| match id {
        _ if id == waiter => "itself".into(),
        _ if model().threads[id].finished => format!("{}, which has ended", thread_name(id)),
        _ => thread_name(id),
    };
    threads.iter().take(LISTED).map(describe).collect::<Vec<_>>().join(" and ")
}

/// What a thread waits for, and where the locks in its way were taken.
fn add_waiter(report: &mut Report, id: ThreadId) {
    let op = model().threads[id].op;
    let blockers = model().blockers(id);
    let others = list_of(&blockers.iter().map(|blocker| blocker.thread).collect::<Vec<_>>(), id);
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
        OpKind::Yield if watchdog::is_spinning(id) => "spins on memory that does not change".into(),
        OpKind::Io | OpKind::IoWait | OpKind::WaitChild => io::describe_wait(id),
        kind if object_of(op).is_some() => format!("is at a {} of {{}}", kind.name()),
        kind => format!("is at a {}", kind.name()),
    };
    report.annotations.push(annotation(Role::Waiting, id, text, object_of(op)));
    for blocker in blockers.iter().filter(|blocker| blocker.taken_at != 0).take(LISTED) {
        let (thread, stack) = (blocker.thread, alloc::vec![blocker.taken_at]);
        let held = Annotation { role: Role::Holding, thread, text: "took {}".into(), object: object_of(op), stack };
        if !report.annotations.contains(&held) {
            report.annotations.push(held);
        }
    }
}

fn report_of(headline: &str, threads: impl Iterator<Item = ThreadId>) -> Report {
    let mut report = Report::new(headline);
    let threads: Vec<ThreadId> = threads.collect();
    threads.iter().take(LISTED).for_each(|&id| add_waiter(&mut report, id));
    if threads.len() > LISTED {
        report.help.push(format!("{} more threads are not listed", threads.len() - LISTED));
    }
    report
}

fn unfinished() -> impl Iterator<Item = ThreadId> {
    model().threads.ids().filter(|&id| !model().threads[id].finished)
}

#[cold]
pub fn cycle(threads: &[ThreadId]) -> ! {
    let headline = match threads.len() {
        1 => "deadlock: a thread waits for itself".into(),
        count => format!("deadlock: {count} threads wait for each other"),
    };
    let lowest = (0..threads.len()).min_by_key(|&index| model().threads.path(threads[index])).unwrap_or(0);
    end::stop(Stop::Deadlock, report_of(&headline, threads[lowest..].iter().chain(&threads[..lowest]).copied()))
}

#[cold]
pub fn idle() -> ! {
    if !unfinished().any(watchdog::is_spinning) {
        end::stop(Stop::Deadlock, report_of("deadlock: no thread can run", unfinished()));
    }
    let mut report = report_of("livelock: a thread spins, and no other thread can run to end that", unfinished());
    report.help.push(watchdog::REMEDY.into());
    end::stop(Stop::Livelock, report)
}

#[cold]
pub fn step_limit() -> ! {
    let limit = config::settings().max_steps;
    let mut report = report_of(&format!("livelock: the run has not ended after {limit} steps"), unfinished());
    report.help.push("if it is only long, raise UNTHREAD_MAX_STEPS (--max-steps); 0 is no limit".into());
    end::stop(Stop::Livelock, report)
}

/// What an illegal operation was done to.
#[derive(Clone, Copy)]
pub enum Subject {
    Thread(ThreadId),
    /// A noun and an address.
    Object(&'static str, u64),
}

/// Who holds the object of an illegal operation, and who is in the way of it.
fn add_users(report: &mut Report, what: Illegal, object: &Object) {
    let is_read = |(address, _, access)| address == object.address && access == Access::Read;
    let text = if model().held_rwlocks().any(is_read) { "holds {} for reading" } else { "holds {}" };
    for holder in model().holders(object.address).take(LISTED) {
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
        let op = model().threads[id].op;
        id != me() && (op.object == object.address || (op.kind == OpKind::CondWake && op.second == object.address))
    };
    for id in unfinished().filter(concerns).take(LISTED) {
        let op = model().threads[id].op;
        let text = match op.kind {
            _ if op.object != object.address => "waits on a condition variable, and will take {} again",
            _ if !model().threads.is_runnable(id) => {
                add_waiter(report, id);
                continue;
            }
            OpKind::Lock => "is about to take {}",
            _ => continue,
        };
        report.annotations.push(annotation(Role::Waiting, id, text.into(), Some(object.clone())));
    }
}

#[cold]
pub fn illegal(what: Illegal, subject: Subject) -> ! {
    let (text, object) = match subject {
        Subject::Thread(id) => (what.describe().replacen("{}", &thread_name(id), 1), None),
        Subject::Object(noun, address) => (what.describe().into(), Some(Object { noun: noun.into(), address })),
    };
    let mut report = Report::new("illegal operation");
    report.annotations.push(annotation(Role::Culprit, me(), text, object.clone()));
    if let Some(object) = object {
        add_users(&mut report, what, &object);
    }
    report.help.push("UNTHREAD_STRICT=false (--no-strict) does as glibc does instead".into());
    end::stop(Stop::Illegal, report)
}
