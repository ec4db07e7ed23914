//! Processes come into the table and leave it, and the run ends.

use alloc::format;
use core::ffi::{CStr, c_int};
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::channel::option;
use unthread_engine::format::ending::Ending;
use unthread_engine::mix;
use unthread_engine::model::processes::{MOST_PROCESSES, Slot, State, change};
use unthread_engine::model::settings::ANY_SLACK;
use unthread_engine::model::{NEVER, OpKind};

use super::status::{self, Status};
use super::turns::{self, Step};
use super::{MEMBER, Member, Phase, is_member, kernel_signals, log, member, own_slot, relatives, segment, token};
use crate::cx::Cx;
use crate::sched::{channel, config, end, hooks, mappings, op, step, virtual_inputs};
use crate::snapshot;
use crate::sys::dispatch;
use crate::sys::syscall::{self, process_id};

/// Once the first process has exited, the others go on for at most this much virtual time. Only sleeps are
/// free in real time, so work has a limit of its own.
const AFTERMATH_TIME: u64 = 10_000_000_000;
const AFTERMATH_WORK: u64 = 100_000_000;
/// The signals that make a process's death a failure if nobody waits for it.
const CRASHES: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];

/// A process that has passed the token on, and whose end or stop has yet to take effect in the kernel.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Unsettled {
    Nobody,
    /// With its id in the table.
    Ending(c_int, u32),
    Stopping(Slot),
}

/// The crash of a process that no other has waited for.
#[derive(Clone, Copy)]
pub struct Crash {
    pid: c_int,
    signal: u8,
    signature: u64,
    /// One more than the slot of the channel that has its report.
    report: u32,
}

fn set_pid(cx: &mut Cx, slot: Slot, pid: c_int) {
    cx.tree.processes[slot].pid = pid;
    token().register(slot, pid);
}

/// A hash of the path by which this program was executed.
fn program() -> u64 {
    // SAFETY: the kernel gives every program that path, terminated, at the end of its stack.
    let path = unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as _) };
    path.to_bytes().iter().fold(0, |hash, &byte| mix(hash, byte.into()))
}

/// Makes the table, with this process as the first.
fn found(cx: &mut Cx) -> Option<()> {
    let (shared, segment) = segment::create()?;
    MEMBER.set(Some(Member { shared, segment, slot: Slot(0) }));
    shared.affinity.start();
    let slack = config::settings().slack;
    let tree = &mut *cx.tree;
    (tree.root_pid, tree.processes.slack) = (process_id(), if slack == ANY_SLACK { NEVER } else { slack });
    tree.has_kernel_signals = kernel_signals::ARE_WANTED.get();
    let slot = tree.processes.add(None)?;
    set_pid(cx, slot, process_id());
    cx.tree.processes.execute(slot, program());
    log::new_program(cx);
    for _ in 0..relatives::CHILDREN.get() {
        let child = cx.tree.processes.add_past_child(slot);
        log::spawn(cx, child);
    }
    Some(())
}

/// Adds the child that this process is about to make. None if the child will be uncontrolled.
///
/// `is_local` says that nobody can tell when the child starts, or when its parent returns from a `vfork`.
pub fn prepare_child(cx: &mut Cx, suspends: bool, is_local: bool) -> Option<Slot> {
    // A descendant of an uncontrolled process does not know the order of the others.
    let has_table = is_member() || dispatch::is_trapping() && !relatives::has_uncontrolled(cx) && found(cx).is_some();
    relatives::HAD_TABLE.set(false);
    if !has_table {
        return None;
    }
    turns::publish(cx);
    let Some(child) = cx.tree.processes.add(Some(own_slot())) else {
        end::unsupported(cx, &format!("more than {MOST_PROCESSES} processes at a time"))
    };
    token().clear(child);
    let affinity = &member().shared.affinity;
    affinity.bring_here(own_slot(), 0);
    affinity.inherit(child, own_slot());
    cx.tree.processes[child].is_local = is_local;
    log::spawn(cx, cx.tree.processes[child].id);
    if suspends {
        let parent = &mut cx.tree.processes[own_slot()];
        (parent.state, parent.is_local, parent.yields) = (State::Suspended, is_local, false);
    }
    Some(child)
}

/// The first thing that a new process does. Returns when it is picked.
pub fn await_first_turn(cx: &mut Cx, slot: Slot, suspends_parent: bool) {
    MEMBER.set(Some(Member { slot, ..member() }));
    virtual_inputs::set_range_of_tids(slot.index());
    if suspends_parent {
        set_pid(cx, slot, process_id());
        token().inherit(slot);
        let next = turns::successor(cx);
        turns::hand_over(cx, next);
    } else {
        turns::await_turn(cx);
    }
}

pub fn take_first_step(cx: &mut Cx) {
    turns::catch_up(cx);
    turns::take_step(cx, Step::new(op(OpKind::Start, 0), 0));
}

/// The step in which a parent goes on.
pub fn after_creating(cx: &Cx, child: Slot) -> Step {
    Step::new(op(OpKind::Create, cx.tree.processes[child].id.into()), 0)
}

/// The system call that was to make `child` has given `pid`.
pub fn continue_parent(cx: &mut Cx, child: Slot, pid: isize, was_suspended: bool) {
    if pid < 0 {
        cx.tree.processes.remove(child);
        cx.tree.processes[own_slot()].is_local = false;
    } else if was_suspended {
        turns::await_turn(cx);
        turns::catch_up(cx);
        turns::take_step(cx, after_creating(cx, child));
    } else {
        set_pid(cx, child, pid as c_int);
    }
    turns::update_hook(cx);
}

/// How the next program of this process finds the table.
#[derive(Clone, Copy)]
pub struct Invitation {
    pub segment: c_int,
    pub slot: Slot,
    /// A file with a copy, or -1. The segment goes away during the `exec` if no other process has it mapped.
    pub copy: c_int,
}

/// The next program of this process is under control too, and has to [`join`].
pub fn begin_exec(cx: &mut Cx) -> Option<Invitation> {
    let Member { segment, slot, .. } = MEMBER.get()?;
    turns::publish(cx);
    token().begin_exec();
    Some(Invitation { segment, slot, copy: if super::has_others(cx) { -1 } else { segment::save().unwrap_or(-1) } })
}

pub fn after_failed_exec(invitation: Invitation) {
    syscall::close(invitation.copy);
    if !token().end_exec(own_slot()) {
        forget_table();
    }
}

/// Takes the place of the program that has executed this one.
pub fn join(cx: &mut Cx, Invitation { segment, slot, copy }: Invitation) {
    let found =
        if copy < 0 { segment::attach(segment).map(|shared| (shared, segment)) } else { segment::restore(copy) };
    let Some((shared, segment)) = found.filter(|(shared, _)| shared.token.end_exec(slot)) else { return };
    MEMBER.set(Some(Member { shared, segment, slot }));
    virtual_inputs::set_range_of_tids(slot.index());
    if cx.tree.is_over {
        channel::detach();
    }
    relatives::VARIATION.set(cx.tree.processes.execute(slot, program()));
    cx.tree.processes[slot].has_lock_cycle = false;
    cx.tree.processes.release_parent(slot);
    // The new program has closed descriptors.
    cx.tree.processes.notify_all(change::BY_CALL);
    log::new_program(cx);
    turns::update_hook(cx);
    if !dispatch::is_trapping() {
        escape(cx);
    }
}

fn forget_table() {
    MEMBER.set(None);
    hooks::set(hooks::PROCESSES, false);
}

/// This process is about to run a program that cannot be controlled.
pub fn escape(cx: &mut Cx) {
    snapshot::before_leaving_set_up();
    if is_member() {
        turns::publish(cx);
        member().shared.affinity.release(own_slot());
        lose(cx, own_slot(), Status::Alive);
        pass_on_for_good(cx);
    }
}

fn pass_on_for_good(cx: &mut Cx) {
    let next = turns::successor(cx);
    turns::give(cx, next);
    forget_table();
}

/// This process is about to end. `signature` is that of its crash.
pub fn leave(cx: &mut Cx, ending: Ending, signature: u64) {
    if !is_member() || !token().is_held_by(own_slot()) {
        return;
    }
    turns::publish(cx);
    let is_root = cx.tree.processes[own_slot()].pid == cx.tree.root_pid;
    if !cx.tree.is_over && if is_root { ending == Ending::Exited(0) } else { cx.tree.has_root_exited } {
        leave_only_survivors(cx, is_root);
    }
    let (process, parent) = (cx.tree.processes[own_slot()], cx.tree.processes.parent_of(own_slot()));
    match ending {
        Ending::Stopped(_) if !cx.tree.is_over => {
            kill_others(cx);
            return channel::set_outlives_root(false);
        }
        _ if is_root => root_has_ended(cx, ending == Ending::Exited(0)),
        // An uncontrolled parent may wait for its child without our knowing.
        Ending::Signalled(signal)
            if CRASHES.contains(&signal.into()) && (parent.is_some() || !relatives::has_escaped(cx)) =>
        {
            let _ =
                cx.tree.crashes.try_push(Crash { pid: process.pid, signal, signature, report: channel::own_slot() });
            publish_crash(cx);
        }
        _ => {}
    }
    parent.into_iter().for_each(|parent| token().expect_signal(parent));
    cx.tree.processes.remove(own_slot());
    cx.tree.unsettled = Unsettled::Ending(process.pid, process.id);
    pass_on_for_good(cx);
}

/// After the first process, the last one ends the run. So the table must not hold any process that is dead already, or
/// that the end of this one will kill.
fn leave_only_survivors(cx: &mut Cx, is_root: bool) {
    let own_id = cx.tree.processes[own_slot()].id;
    await_effects(cx, |parent, _| is_root || parent == own_id);
    for slot in cx.tree.processes.living().to_vec() {
        let (process, signal) = (cx.tree.processes[slot], token().death_signal(slot));
        if signal != 0 && slot != own_slot() && process.parent == own_id && process.state != State::Vacant {
            syscall::kill(process.pid, signal);
            await_effects(cx, |_, pid| pid == process.pid);
        }
    }
}

/// This process has waited for `pid`, and so knows if that has crashed.
pub fn after_wait(cx: &mut Cx, pid: c_int) {
    if is_member() && !cx.tree.crashes.is_empty() {
        cx.tree.crashes.retain(|crash| crash.pid != pid);
        publish_crash(cx);
    }
}

/// Gives the table up if nothing has come of it, so that a worker can take its snapshot after a command has run.
pub fn dissolve_if_alone(cx: &mut Cx) {
    if !is_member() || super::has_others(cx) || step::has_begun(cx) || mappings::any_shared_writable(cx) {
        return;
    }
    let tree = &*cx.tree;
    if !tree.order.has_begun && tree.crashes.is_empty() && !tree.has_root_exited && !relatives::has_escaped(cx) {
        member().shared.affinity.release(own_slot());
        relatives::HAD_TABLE.set(true);
        let shared = member().shared;
        forget_table();
        // SAFETY: only a wait on shared memory keeps a reference into the segment, and there has been none.
        unsafe { segment::detach(shared) };
    }
}

fn publish_crash(cx: &Cx) {
    let Some(header) = channel::header() else { return };
    header.unclaimed_crash.store(cx.tree.crashes.first().map_or(0, |crash| crash.signal.into()), Relaxed);
    if let Some(crash) = cx.tree.crashes.first() {
        header.signature.store(crash.signature, Relaxed);
        header.culprit_slot.store(crash.report, Relaxed);
    }
}

/// Runs `stop`, which stops this process, and returns when the process has been continued and picked.
pub fn while_stopped(cx: &mut Cx, stop: impl FnOnce()) {
    if !is_member() {
        return stop();
    }
    turns::publish(cx);
    cx.tree.processes.make_ready(own_slot());
    note_status(cx, own_slot(), Status::Stopped);
    cx.tree.unsettled = Unsettled::Stopping(own_slot());
    token().ping(own_slot());
    let next = turns::successor(cx);
    turns::give(cx, next);
    stop();
    turns::await_turn(cx);
    turns::catch_up(cx);
    turns::take_step(cx, Step::new(op(OpKind::SignalWait, 0), 0));
}

/// Waits until the end or the stop of the process before has taken effect. False if the pick has to be made again.
pub(super) fn settle(cx: &mut Cx) -> bool {
    match core::mem::replace(&mut cx.tree.unsettled, Unsettled::Nobody) {
        Unsettled::Nobody => {}
        Unsettled::Ending(pid, id) => {
            status::await_end(pid);
            after_end(cx, id);
        }
        Unsettled::Stopping(slot) if slot == own_slot() => {
            note_status(cx, slot, Status::Alive);
            return false;
        }
        Unsettled::Stopping(slot) => note_status(cx, slot, token().await_answer(slot)),
    }
    true
}

/// The kernel may signal the children of a process that has ended, and the users of the descriptors that it had.
fn after_end(cx: &mut Cx, id: u32) {
    cx.tree.ends += 1;
    let may_be_any = cx.tree.has_kernel_signals;
    await_effects(cx, |parent, _| may_be_any || parent == id);
}

/// This process has sent a signal to `target`, or with None perhaps to any process.
pub fn after_signal(cx: &mut Cx, target: Option<c_int>) {
    if is_member() {
        turns::publish(cx);
        await_effects(cx, |_, pid| target.is_none_or(|target| target == pid));
        status::has_children();
        turns::update_hook(cx);
    }
}

/// Waits until some processes have taken their signals. `wanted` gets the id of a process's parent, and its pid.
fn await_effects(cx: &mut Cx, wanted: impl Fn(u32, c_int) -> bool) {
    let processes = &cx.tree.processes;
    // A process in `vfork` is blocked in the kernel, and cannot answer.
    let can_answer = |slot: Slot| slot != own_slot() && processes[slot].state != State::Suspended;
    let mut targets = processes.living().to_vec();
    targets.retain(|&slot| can_answer(slot) && wanted(processes[slot].parent, processes[slot].pid));
    targets.iter().for_each(|&slot| token().ping(slot));
    for slot in targets {
        if cx.tree.processes[slot].state != State::Vacant {
            note_status(cx, slot, token().await_answer(slot));
        }
    }
    turns::take_news(cx);
}

pub(super) fn note_status(cx: &mut Cx, slot: Slot, status: Status) {
    let process = cx.tree.processes[slot];
    if status == Status::Stopped {
        token().mark_stopped(slot);
    }
    if status == Status::Ended || process.is_stopped != (status == Status::Stopped) {
        cx.tree.processes.parent_of(slot).into_iter().for_each(|parent| token().expect_signal(parent));
        cx.tree.processes.notify_parent(slot);
        cx.tree.processes[slot].is_stopped = status == Status::Stopped;
    }
    if status == Status::Ended {
        cx.tree.processes.remove(slot);
        if process.pid == cx.tree.root_pid {
            root_has_ended(cx, false);
        }
        after_end(cx, process.id);
    }
}

/// The holder of the token has ended or stopped without passing it on, or lives on uncontrolled.
pub(super) fn lose(cx: &mut Cx, slot: Slot, status: Status) {
    if status == Status::Alive {
        relatives::note_escape(cx, cx.tree.processes[slot].pid);
        cx.tree.processes.remove(slot);
        cx.tree.processes.notify_if(|_| true);
    } else {
        note_status(cx, slot, status);
        // It may have signalled others along with itself.
        await_effects(cx, |_, _| true);
    }
}

/// A failure of the first process is the run's, whatever the others go on to do.
pub(super) fn root_has_ended(cx: &mut Cx, has_passed: bool) {
    let tree = &mut *cx.tree;
    tree.has_root_exited = true;
    (tree.last_time, tree.work_left) = (tree.processes.now + AFTERMATH_TIME, AFTERMATH_WORK);
    if has_passed && channel::is_root() { channel::set_outlives_root(true) } else { end_run(cx) }
}

/// A worker has given up a run that has timed out, and cannot kill a process that has left the run's group.
pub(super) fn die_if_abandoned(cx: &Cx) {
    let is_abandoned =
        channel::header().is_some_and(|header| header.root_pid.load(Relaxed) as c_int != cx.tree.root_pid);
    if is_abandoned && channel::has_option(option::LEAVES_NO_PROCESS) {
        kill_others(cx);
        syscall::kill(process_id(), libc::SIGKILL);
    }
}

pub(super) fn check_limits(cx: &mut Cx) {
    let tree = &*cx.tree;
    if tree.is_over {
        return;
    }
    if tree.has_root_exited && (tree.processes.now > tree.last_time || tree.work_left == 0) {
        conclude_run(cx);
        if cx.tree.phase == Phase::Deadlocked {
            turns::call_next_witness(cx);
        }
    }
}

/// The first process has exited, and the others have had their time.
pub(super) fn conclude_run(cx: &mut Cx) {
    if cx.tree.processes.has_lock_cycle() { cx.tree.phase = Phase::Deadlocked } else { end_run(cx) }
}

pub(super) fn end_run(cx: &mut Cx) {
    let leaves_no_process = channel::has_option(option::LEAVES_NO_PROCESS);
    cx.tree.is_over = true;
    if leaves_no_process {
        kill_others(cx);
    }
    channel::set_outlives_root(false);
    if !end::has_ended() {
        channel::detach();
        if leaves_no_process {
            syscall::kill(process_id(), libc::SIGKILL);
        }
    }
}

fn kill_others(cx: &Cx) {
    super::others(cx).filter(|&pid| pid > 0).for_each(|pid| syscall::kill(pid, libc::SIGKILL));
}
