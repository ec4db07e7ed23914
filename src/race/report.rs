//! Reports of races and of uses of freed memory.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Annotation, Object, Report, Role};
use unthread_engine::memory::cell::{Conflict, Kind};
use unthread_engine::memory::heap::{AccessSite, Block};
use unthread_engine::memory::stack_depot::StackId;

use super::{State, prebuilt, suppress};
use crate::cx::Cx;
use crate::sched::{end, entry, me, unwind};
use crate::sys::modules;

/// Stands for the size of an access that is a call on a lock or the like.
pub const OBJECT: u64 = 0;
const DEPTH: usize = 48;

/// Stops the run at a conflict of the running thread's latest access, unless the conflict is suppressed or benign.
#[cold]
pub fn conflicts(cx: &mut Cx, size: u64, kind: Kind, stack_id: StackId) {
    let Some(mut conflicts) = cx.race.state().map(|state| state.shadow.take_conflicts()) else { return };
    conflicts.sort_by_key(|conflict| conflict.earlier.stamp.kind() != Kind::Free);
    for conflict in conflicts {
        let Some(state) = &cx.race.0 else { return };
        let is_freed = conflict.earlier.stamp.kind() == Kind::Free;
        if !is_freed && prebuilt::is_missed() {
            continue;
        }
        let stack_ids = [stack_id, conflict.earlier.stack_id];
        let is_benign = || state.benign.iter().any(|range| range.contains(&conflict.address));
        if !is_freed && (!state.races || is_benign())
            || suppress::applies(cx, &state.stacks, stack_ids, conflict.address)
        {
            cx.race.state().into_iter().for_each(|state| state.racy_stacks.extend(stack_ids));
        } else if is_freed {
            end::stop(cx, Stop::Memory, state.use_after_free(cx, conflict, size, kind, stack_id));
        } else if !suppress::applies_by_default(&state.stacks, stack_ids) {
            end::stop(cx, Stop::Race, state.race(cx, conflict, size, kind, stack_id));
        }
    }
}

#[cold]
pub fn double_free(cx: &mut Cx, block: Block, stack_id: StackId) -> ! {
    let state = cx.race.state().expect("a block is part of the state");
    let mut report = Report::new("double free");
    let subject = Subject { address: block.address, block: Some(block) };
    report.annotations.push(state.annotation(
        Role::Culprit,
        AccessSite { thread: me(), stack_id },
        "frees {} again".into(),
        subject,
    ));
    state.add_block_history(&mut report, subject);
    end::stop(cx, Stop::Memory, report)
}

/// The memory that a report is about.
#[derive(Clone, Copy)]
struct Subject {
    address: u64,
    block: Option<Block>,
}

impl Subject {
    fn describe(self, cx: &Cx, kind: Kind, size: Option<u64>) -> String {
        let verb = match kind {
            Kind::Free => return "frees {}".into(),
            Kind::Read => "reads",
            Kind::Write => "writes",
            Kind::AtomicRead if matches!(size, None | Some(OBJECT)) => "uses",
            Kind::AtomicRead => "atomically reads",
            Kind::AtomicWrite => "atomically writes",
        };
        let amount = match size {
            None => String::new(),
            Some(OBJECT) => format!(" the {} at", object_noun(cx)),
            Some(size) => format!(" {} {}", bytes(size), if self.block.is_some() { "at" } else { "of" }),
        };
        match self.block {
            Some(block) => format!("{verb}{amount} offset {} of {{}}", self.address - block.address),
            None => format!("{verb}{amount} {{}}"),
        }
    }
}

fn object_noun(cx: &Cx) -> &'static str {
    let op = cx.model.threads[me()].op;
    let is_this_call = op.site == entry().return_address as u64;
    if is_this_call { op.kind.noun() } else { "synchronisation object" }
}

fn bytes(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}

impl State {
    fn subject(&self, conflict: Conflict) -> Subject {
        Subject { address: conflict.address, block: self.heap.containing(conflict.address) }
    }

    fn race(&self, cx: &Cx, conflict: Conflict, size: u64, kind: Kind, stack_id: StackId) -> Report {
        let (mut report, subject) = (Report::new("data race"), self.subject(conflict));
        let (stamp, earlier_stack) = (conflict.earlier.stamp, conflict.earlier.stack_id);
        let earlier = AccessSite { thread: stamp.epoch().thread, stack_id: earlier_stack };
        report.annotations.push(self.annotation(
            Role::Culprit,
            AccessSite { thread: me(), stack_id },
            subject.describe(cx, kind, Some(size)),
            subject,
        ));
        let text = format!("{} earlier, with nothing to order the two", subject.describe(cx, stamp.kind(), None));
        report.annotations.push(self.annotation(Role::Earlier, earlier, text, subject));
        self.add_block_history(&mut report, subject);
        if kind == Kind::Free {
            report.help.push("in the other order this is a use after free".into());
        }
        report
    }

    fn use_after_free(&self, cx: &Cx, conflict: Conflict, size: u64, kind: Kind, stack_id: StackId) -> Report {
        let (mut report, subject) = (Report::new("use after free"), self.subject(conflict));
        report.annotations.push(self.annotation(
            Role::Culprit,
            AccessSite { thread: me(), stack_id },
            subject.describe(cx, kind, Some(size)),
            subject,
        ));
        self.add_block_history(&mut report, subject);
        report
    }

    fn add_block_history(&self, report: &mut Report, subject: Subject) {
        let Some(block) = subject.block else { return };
        report
            .annotations
            .extend(block.freed.map(|site| self.annotation(Role::Freed, site, "freed {}".into(), subject)));
        let text = format!("allocated {{}}, of {}", bytes(block.size));
        report.annotations.push(self.annotation(Role::Allocated, block.allocated, text, subject));
    }

    fn annotation(&self, role: Role, site: AccessSite, text: String, subject: Subject) -> Annotation {
        let object = match subject.block {
            Some(block) => Object { noun: "block".into(), address: block.address },
            None => Object { noun: "variable".into(), address: subject.address },
        };
        Annotation { role, thread: site.thread, text, object: Some(object), stack: self.stack(site.stack_id) }
    }

    pub(super) fn stack(&self, stack_id: StackId) -> Vec<u64> {
        // With the static library our code is in the program's own file.
        let ours = modules::containing(conflicts as *const () as usize)
            .filter(|_| !is_in_executable())
            .unwrap_or(unwind::base_frame());
        self.stacks.stack(stack_id).filter(|&site| !ours.contains(&(site as usize))).take(DEPTH).collect()
    }
}

fn is_in_executable() -> bool {
    modules::list().first().is_some_and(|module| (module.start..module.end).contains(&(conflicts as *const () as u64)))
}
