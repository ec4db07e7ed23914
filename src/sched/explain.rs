//! The parts that every report of a failure has.

use alloc::string::{String, ToString};

use unthread_engine::format::report::{Annotation, Module, Object, Report, Role, ThreadInfo};
use unthread_engine::model::event::{Event, Log, tag, text};
use unthread_engine::model::{OpKind, ThreadId};
use unthread_engine::{Set, mix};

use super::{backtrace, task};
use crate::cx::Cx;
use crate::sys::modules;

/// The frames that tell one failure from another.
const SIGNATURE_DEPTH: usize = 12;

fn info(cx: &Cx, id: ThreadId) -> ThreadInfo {
    let stack = task::stack_bounds(cx, id);
    ThreadInfo {
        path: cx.model.threads.path(id),
        name: String::from_utf8_lossy(cx.tasks[id].name()).into_owned(),
        routine: cx.model.threads[id].routine,
        stack: (stack.start as u64, stack.end as u64),
    }
}

/// "thread 1.2", with its name if it has one.
pub fn thread_name(cx: &Cx, id: ThreadId) -> String {
    info(cx, id).to_string()
}

/// An annotation about what `thread` is doing now.
pub fn annotation(cx: &Cx, role: Role, thread: ThreadId, text: String, object: Option<Object>) -> Annotation {
    Annotation { role, thread, text, object, stack: backtrace::of(cx, thread) }
}

/// Adds what every report has.
pub fn completed(cx: &Cx, mut report: Report) -> Report {
    report.threads = cx.model.threads.ids().map(|it| info(cx, it)).collect();
    report.modules = modules::list();
    report
}

/// Logs where files are loaded, for a log that may get no report. `high_bits` are added to each address.
pub fn log_modules(log: &mut Log, thread: ThreadId, modules: &[Module], high_bits: u64) {
    for module in modules {
        let words = [module.bias, module.start, module.end].map(|address| address | high_bits);
        log.push(Event::new(tag::MODULE, 0, thread, words));
        log.push_text(text::MODULE, thread, &module.path);
    }
}

/// The same for failures at the same places, whichever threads were there.
pub fn signature(cx: &Cx, report: &Report) -> u64 {
    let place = |address: &u64| {
        let module = report.modules.iter().find(|module| (module.start..module.end).contains(address));
        module.map_or(0, |module| address - module.bias)
    };
    let is_joining = |annotation: &Annotation| {
        annotation.role == Role::Waiting && cx.model.threads[annotation.thread].op.kind == OpKind::Join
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
