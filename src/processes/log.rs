//! The log of the order of processes. It reads like the log of one process, with a process for each thread.

use unthread_engine::format::channel::fact;
use unthread_engine::job::Record;
use unthread_engine::model::event::{ADDRESS_BITS, Event, Log, flag, tag, text};
use unthread_engine::model::processes::Slot;
use unthread_engine::model::{Op, OpKind, Space, ThreadId};

use super::own_slot;
use super::turns::Step;
use crate::cx::Cx;
use crate::sched::{backtrace, channel, config, explain, me};
use crate::sys::call::Call;
use crate::sys::modules;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscalls;

/// Shorter delays say nothing.
const LEAST_DELAY: u64 = 20_000;

#[repr(C)]
pub struct State {
    is_full: bool,
    /// Whether the latest step is in the log, and may be for a call.
    awaits_name: bool,
    length: usize,
    programs: u64,
    /// The clock after the latest step, and the process that has taken it.
    time: u64,
    last: u32,
}

/// This program's number, shifted to where addresses in the log have it.
static PROGRAM: ProcessCell<u64> = ProcessCell::new(0);

fn id(cx: &Cx, slot: Slot) -> ThreadId {
    ThreadId(cx.tree.processes[slot].id)
}

/// `write` gets the log and this process's id.
fn append(cx: &mut Cx, write: impl FnOnce(&Cx, &mut Log, ThreadId)) {
    if config::record() < Record::Steps || !super::is_member() || cx.tree.log.is_full {
        return;
    }
    // SAFETY: only the holder of the token writes there, and this log is dropped before the token passes on.
    let mut log = Log::new(unsafe { channel::process_log_from(cx.tree.log.length) }, true);
    write(cx, &mut log, id(cx, own_slot()));
    let state = &mut cx.tree.log;
    state.length += log.events().len();
    log.note(Event::default());
    state.is_full = log.overflowed();
    channel::note(fact::PROCESS_LOG | if state.is_full { fact::LOG_OVERFLOWED } else { 0 });
}

pub fn new_program(cx: &mut Cx) {
    let program = cx.tree.log.programs << ADDRESS_BITS;
    PROGRAM.set(program);
    cx.tree.log.programs += 1;
    if config::record() < Record::Report {
        return;
    }
    append(cx, |_, log, process| {
        let modules = modules::list();
        let name = modules.first().and_then(|executable| executable.path.rsplit(|&byte| byte == b'/').next());
        log.push_text(text::THREAD_NAME, process, name.unwrap_or_default());
        explain::log_modules(log, process, &modules, program);
    });
}

pub fn spawn(cx: &mut Cx, child: u32) {
    append(cx, |_, log, parent| log.push(Event::spawn(parent, ThreadId(child), 0)));
}

/// `delay` is for how long the process has been held back.
pub fn step(cx: &mut Cx, step: Step, flags: u16, delay: u64) {
    let tagged = |address: u64| if address == 0 { 0 } else { address | PROGRAM.get() };
    append(cx, |cx, log, process| {
        let State { time, last, .. } = cx.tree.log;
        let is_address = matches!(step.op.kind.space(), Space::Object | Space::Memory);
        let object = if is_address { tagged(step.op.object) } else { step.op.object };
        log.push(Event::step(process, &Op { object, site: tagged(step.op.site), ..step.op }, flags));
        if config::record() == Record::Stacks {
            backtrace::log_callers(log, process, tagged);
        }
        if step.op.kind == OpKind::IoWait {
            log.push_text(text::CALL, process, syscalls::name(step.op.second as _).as_bytes());
        }
        if flags & flag::EARLY != 0 {
            let held = cx.tree.processes.most_delayed().map_or(ThreadId(last), |(_, slot)| id(cx, slot));
            log.push(Event::delay(held, cx.tree.processes.now - time, true));
        } else if delay >= LEAST_DELAY {
            log.push(Event::delay(process, delay, false));
        }
    });
    local_step(cx);
    cx.tree.log.awaits_name = step.op.kind != OpKind::IoWait;
}

/// A step that the order of processes does not list still says where this process's own steps belong in it.
pub fn local_step(cx: &mut Cx) {
    let tree = &mut *cx.tree;
    tree.log.awaits_name = false;
    (tree.log.time, tree.log.last) = (tree.processes.now, tree.processes[own_slot()].id);
    cx.model.threads.log.push(Event::new(tag::PROCESS_STEP, 0, me(), [tree.order.steps, tree.log.last.into(), 0]));
}

/// Says which call this process's latest step is for.
pub fn name_call(cx: &mut Cx, call: &Call) {
    if !super::is_member() || !core::mem::take(&mut cx.tree.log.awaits_name) {
        return;
    }
    append(cx, |_, log, process| log.push_text(text::CALL, process, call.in_words().as_bytes()));
}

/// A schedule file takes its level from the logs, and a process with one thread has none of its own.
pub fn switching(cx: &mut Cx, switching: &unthread_engine::model::Switching) {
    append(cx, |_, log, _| switching.log(log));
}
