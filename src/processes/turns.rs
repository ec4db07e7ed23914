//! Steps of processes, the pick between them, and what happens when none can go on.

use alloc::format;
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::Report;
use unthread_engine::format::schedule;
use unthread_engine::model::event::flag;
use unthread_engine::model::processes::{Process, Slot, State, TIME_SLICE, Wait, WaitScope, change};
use unthread_engine::model::{NEVER, Op, OpKind};
use unthread_engine::strategy::processes::{ALTERNATIVES, FINGERPRINT, ProcessPlan};

use super::token::Received;
use super::{
    MEMBER, Member, Phase, Table, is_contended, is_member, lifetime, log, member, own_slot, relatives, status, token,
};
use crate::cx::Cx;
use crate::sched::{channel, config, end, hooks, time, upcalls};

use crate::snapshot;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscall::real_time;

/// Real time reaches the virtual clock in whole ticks, so that short waits leave no trace on the schedule.
pub const TICK: u64 = 50_000_000;

/// How many processes had ended when this one last ran.
static ENDS_SEEN: ProcessCell<u32> = ProcessCell::new(0);

/// This process's part of the table's count of progress.
static OWN_PROGRESS: ProcessCell<u64> = ProcessCell::new(0);
static OWN_STEPS: ProcessCell<u64> = ProcessCell::new(0);

/// For the watchdog's ticks.
pub fn own_steps() -> u64 {
    OWN_STEPS.get()
}

/// What a process is about to do.
#[derive(Clone, Copy)]
pub struct Step {
    pub op: Op,
    /// Bits of [`change`].
    pub changes: u8,
    /// Whether the others cannot tell when it happens.
    pub is_local: bool,
    pub yields: bool,
}

impl Step {
    pub fn new(op: Op, changes: u8) -> Step {
        Step { op, changes, is_local: false, yields: false }
    }
}

/// What a blocked process is to do, now that it has the token.
pub enum Turn {
    /// Look at its waits again.
    Retry,
    /// No process can go on, but something outside may change that. Wait in real time, and then call [`watched`].
    Watch {
        scope: WaitScope,
        span: u64,
    },
    Deadlock,
}

/// The run's waits in real time.
#[repr(C)]
pub struct RealWaits {
    /// When the run last stalled.
    since: u64,
    /// What has been waited, and the virtual clock has yet to show.
    unapplied: u64,
    is_mentioned: bool,
    /// Whether the timing of something outside has had a part in the order.
    has_mattered: bool,
}

fn plan(cx: &Cx) -> ProcessPlan<'static> {
    let job = config::job().filter(|_| !cx.tree.is_over);
    job.map_or(ProcessPlan::Unpreempted, |job| job.plan.for_processes())
}

/// Gives the table this process's clock, which is the latest.
pub(super) fn publish(cx: &mut Cx) {
    reclaim_token(cx);
    lifetime::die_if_abandoned(cx);
    let Table { processes, work_left, .. } = &mut *cx.tree;
    let work = cx.model.now().saturating_sub(processes.now);
    (processes.now, *work_left) = (processes.now + work, work_left.saturating_sub(work));
    processes.full_at = cx.model.share_slack(processes.full_at);
}

/// The time of the run, which a process that has waited has to catch up with.
pub fn now(cx: &Cx) -> u64 {
    cx.tree.processes.now
}

pub(super) fn catch_up(cx: &mut Cx) {
    if now(cx) > cx.model.now() {
        time::skip_to(cx, now(cx));
    }
}

/// The others take the token from a process that the kernel has stopped.
#[inline]
pub fn reclaim_token(cx: &mut Cx) {
    if MEMBER.get().is_some_and(|member| !member.shared.token.is_held_by(member.slot)) {
        await_turn(cx);
    }
}

pub(super) fn update_hook(cx: &Cx) {
    let tree = &*cx.tree;
    hooks::set(hooks::PROCESSES, tree.has_root_exited || tree.processes.may_another_move(own_slot()));
}

/// Called at the watchdog's ticks.
pub fn tick() {
    let Some(Member { shared, slot, .. }) = MEMBER.get() else { return };
    if shared.token.is_held_by(slot) {
        shared.affinity.tick(slot);
        // A process that could not go on may have got a signal from outside.
        if shared.token.any_news() {
            hooks::set(hooks::PROCESSES, true);
        }
    }
    if let Some(header) = channel::header() {
        let _ = header.outlives_root.fetch_update(Relaxed, Relaxed, |beat| (beat != 0).then(|| beat % u32::MAX + 1));
    }
}

pub(super) fn take_news(cx: &mut Cx) {
    if !token().take_any_news() {
        return;
    }
    for slot in cx.tree.processes.living().to_vec().into_iter().filter(|&slot| token().has_news(slot)) {
        lifetime::note_status(cx, slot, status::Status::Alive);
        cx.tree.processes.notify(slot);
    }
}

fn pick(cx: &mut Cx) -> Option<Slot> {
    take_news(cx);
    let plan = match cx.tree.phase {
        Phase::Running => plan(cx),
        Phase::Stalled => ProcessPlan::Unpreempted,
        // The report of the last one leads, so those that say least come first.
        Phase::Deadlocked => {
            let processes = &cx.tree.processes;
            let rank = |&(slot, wait): &(Slot, &Wait)| {
                (processes[slot].has_lock_cycle, wait.lock_holder != 0, !wait.is_for_child)
            };
            return processes.blocked().min_by_key(rank).map(|(slot, _)| slot);
        }
    };
    let tree = &mut *cx.tree;
    let picked = tree.order.pick(plan, &mut tree.processes);
    if let (ProcessPlan::Deviations(deviations), Some(header)) = (plan, channel::header()) {
        header.feedback[ALTERNATIVES].store(tree.order.alternatives(deviations).into(), Relaxed);
    }
    if tree.order.has_begun || picked.is_none() && tree.processes.next_deadline() == NEVER {
        snapshot::before_first_choice(cx);
    }
    picked
}

/// The process to run when this one cannot. If none can go on, a blocked one has to find out what follows from that.
pub(super) fn successor(cx: &mut Cx) -> Option<Slot> {
    pick(cx).or_else(|| cx.tree.processes.blocked().next().map(|(slot, _)| slot))
}

pub(super) fn give(cx: &mut Cx, next: Option<Slot>) {
    if cx.tree.has_root_exited && !cx.tree.is_over && next.is_none() {
        lifetime::end_run(cx);
    }
    next.into_iter().for_each(|next| member().shared.affinity.bring_here(next, cx.tree.processes[next].pid));
    token().give(next);
}

/// Returns when this process has been picked. Its clock is then still its own.
pub(super) fn await_turn(cx: &mut Cx) {
    loop {
        let received = token().wait(own_slot());
        let is_picked = lifetime::settle(cx) && matches!(received, Received::Given);
        if let Received::TakenFrom(slot, status) = received {
            cx.tree.real_waits.has_mattered = true;
            lifetime::lose(cx, slot, status);
        }
        let next = if is_picked { Some(own_slot()) } else { successor(cx) };
        if next == Some(own_slot()) {
            break;
        }
        give(cx, next);
    }
    if ENDS_SEEN.replace(cx.tree.ends) != cx.tree.ends {
        status::has_children();
    }
    token().forget_news(own_slot());
    if cx.tree.is_over {
        channel::detach();
    }
    cx.model.share_slack(cx.tree.processes.full_at);
    update_hook(cx);
    (upcalls::get().got_turn)(cx);
}

/// Says whether another process has run.
pub(super) fn hand_over(cx: &mut Cx, next: Option<Slot>) -> bool {
    let is_another = next != Some(own_slot());
    if is_another {
        give(cx, next);
        await_turn(cx);
    }
    is_another
}

/// This process has been picked, and does something.
pub fn take_step(cx: &mut Cx, step: Step) {
    let (me, plan) = (own_slot(), plan(cx));
    OWN_STEPS.update(|steps| steps + 1);
    let tree = &mut *cx.tree;
    let now = tree.processes.now;
    // A process that waits for the outside has to look now and then, whatever the others do.
    let is_due = now - tree.notified_at >= TIME_SLICE;
    let changes = if is_due { change::BY_CALL } else { step.changes };
    tree.notified_at = if is_due { now } else { tree.notified_at };
    let delay = tree.processes.step(me, changes);
    tree.processes.progress += u64::from(!step.yields);
    OWN_PROGRESS.update(|progress| progress + u64::from(!step.yields));
    tree.real_waits.has_mattered |= tree.phase == Phase::Stalled;
    (tree.phase, tree.stepped_at) = (Phase::Running, now);
    cx.model.share_slack(tree.processes.full_at);
    let tree = &mut *cx.tree;
    match tree.order.stepped(plan, &mut tree.processes, me, step.op.kind) {
        Ok(Some(flags)) => {
            if flags & flag::CHOSEN != 0 {
                channel::note(fact::PROCESS_CHOSEN);
            }
            if let (ProcessPlan::Seed(_), Some(header)) = (plan, channel::header()) {
                header.feedback[FINGERPRINT].fetch_add(tree.order.fingerprint(&tree.processes, me), Relaxed);
            }
            log::step(cx, step, flags, delay);
        }
        Ok(None) => log::local_step(cx),
        // No schedule fixes what comes from outside.
        Err(_) if tree.real_waits.has_mattered || relatives::has_escaped(cx) => {}
        Err(wanted) => diverge(cx, wanted, step.op.kind),
    }
    lifetime::check_limits(cx);
    update_hook(cx);
}

#[cold]
fn diverge(cx: &mut Cx, wanted: &schedule::Step, taken: OpKind) -> ! {
    let path = cx.tree.processes[own_slot()].path();
    let place =
        if wanted.line == 0 { format!("step {}", cx.tree.order.steps) } else { format!("line {}", wanted.line) };
    let mut report = Report::new(format!(
        "diverged from the order of processes at {place}: `{}` should come next, but process {path} does `{}`",
        wanted.kind.name(),
        taken.name()
    ));
    report.help.push("the schedule is for another program, other arguments or other input, or was edited".into());
    end::stop(cx, Stop::Diverged, report)
}

/// A scheduling point between processes. Says whether another has run.
pub fn point(cx: &mut Cx, step: Step) -> bool {
    if step.yields {
        cx.model.enable_spin_checks();
    }
    publish(cx);
    let process = &mut cx.tree.processes[own_slot()];
    (process.yields, process.is_local) = (step.yields, step.is_local);
    cx.tree.processes.make_ready(own_slot());
    let has_waited = run_others(cx);
    take_step(cx, step);
    has_waited
}

fn run_others(cx: &mut Cx) -> bool {
    let next = successor(cx);
    let has_waited = hand_over(cx, next);
    catch_up(cx);
    has_waited
}

/// A count that changes whenever another process does more than give way.
pub fn progress_of_others(cx: &Cx) -> u64 {
    if is_member() { cx.tree.processes.progress.wrapping_sub(OWN_PROGRESS.get()) } else { 0 }
}

pub fn has_another_work(cx: &Cx) -> bool {
    is_contended() && cx.tree.processes.has_another_work(own_slot())
}

/// The earliest deadline of this process, and of those that are blocked.
pub fn next_deadline(cx: &Cx) -> u64 {
    cx.model.next_deadline().min(if is_contended() { cx.tree.processes.next_deadline() } else { NEVER })
}

/// This process only spins. Gives the time before which nothing can happen, unless another process has work.
pub fn note_spinning(cx: &mut Cx) -> Option<u64> {
    let deadline = cx.model.next_deadline();
    if is_contended() { cx.tree.processes.note_spinning(own_slot(), deadline) } else { Some(deadline) }
}

/// Whether this process has run for a time slice since its latest step.
pub fn is_slice_over(cx: &Cx) -> bool {
    cx.model.now().saturating_sub(cx.tree.stepped_at) >= TIME_SLICE
}

/// Lets the other processes get as far as they can.
pub fn defer(cx: &mut Cx, op: Op) {
    publish(cx);
    cx.tree.processes.make_ready(own_slot());
    cx.tree.processes[own_slot()].state = State::Deferring;
    run_others(cx);
    take_step(cx, Step::new(op, change::BY_CALL));
}

/// The running thread has computed for `nanoseconds` of real time without a step, and lets the others have a turn.
/// That happens at no particular place, so it is no step.
pub fn preempt(cx: &mut Cx, nanoseconds: u64) {
    channel::note(fact::OUTSIDE_INPUT);
    time::spend(cx, nanoseconds);
    publish(cx);
    cx.tree.real_waits.has_mattered = true;
    cx.tree.processes.notify_all(change::BY_CALL | change::STEP);
    cx.tree.processes.make_ready(own_slot());
    cx.tree.processes[own_slot()].yields = true;
    lifetime::check_limits(cx);
    run_others(cx);
}

/// No thread of this process can run. Returns when it has something to do.
pub fn block(cx: &mut Cx, wait: Wait) -> Turn {
    publish(cx);
    cx.tree.processes.block(own_slot(), wait);
    loop {
        if let Some(next) = pick(cx) {
            hand_over(cx, Some(next));
            return if cx.tree.phase == Phase::Deadlocked { Turn::Deadlock } else { Turn::Retry };
        }
        if let Some(turn) = when_none_can_go_on(cx) {
            return turn;
        }
    }
}

/// None means that the table has changed, so that a pick is worth another try.
fn when_none_can_go_on(cx: &mut Cx) -> Option<Turn> {
    let sleeps_for_real = relatives::real_sleep_left(cx);
    let tree = &mut *cx.tree;
    let processes = &tree.processes;
    let stopped = processes.find(|process| process.is_stopped).map(|_| WaitScope::Open);
    let scope = processes.blocked().map(|(_, wait)| wait.scope).chain(stopped).max().unwrap_or_default();
    let deadline = processes.next_deadline();
    let span = if deadline == NEVER { NEVER } else { deadline - processes.now };
    let is_ending = tree.has_root_exited && !tree.is_over;
    let may_skip = deadline != NEVER && scope != WaitScope::Outside && !tree.is_over;
    if may_skip && if is_ending { deadline <= tree.last_time } else { sleeps_for_real == 0 } {
        (tree.processes.now, tree.phase) = (deadline, Phase::Running);
    } else if tree.phase == Phase::Running {
        // Each process has a closer look at its waits.
        (tree.phase, tree.real_waits.since, tree.real_waits.is_mentioned) = (Phase::Stalled, real_time(), false);
        tree.processes.notify_if(|process| process.wait.scope > WaitScope::Inside);
    } else if is_ending {
        lifetime::conclude_run(cx);
    } else if deadline != NEVER || scope >= WaitScope::Open || tree.is_over {
        let span = span.saturating_sub(if span == NEVER { 0 } else { tree.real_waits.unapplied });
        return Some(Turn::Watch { scope, span: if may_skip { span.min(sleeps_for_real) } else { span } });
    } else {
        tree.phase = Phase::Deadlocked;
    }
    None
}

/// For how much real time no process has been able to go on.
pub fn stalled_for(cx: &Cx) -> Option<u64> {
    (is_member() && cx.tree.phase != Phase::Running).then(|| real_time() - cx.tree.real_waits.since)
}

/// Says yes once for each time that the run stalls.
pub fn may_mention_stall(cx: &mut Cx) -> bool {
    !core::mem::replace(&mut cx.tree.real_waits.is_mentioned, true) && !cx.tree.is_over
}

/// This process has waited for `nanoseconds` of real time on behalf of all.
pub fn watched(cx: &mut Cx, nanoseconds: u64) {
    let tree = &mut *cx.tree;
    let (waited, span) = (tree.real_waits.unapplied + nanoseconds, tree.processes.next_deadline() - tree.processes.now);
    tree.processes.now += if waited >= span { span } else { waited - waited % TICK };
    tree.real_waits.unapplied = if waited >= span { 0 } else { waited % TICK };
    tree.processes.notify_if(|process| process.wait.scope >= WaitScope::Open);
}

/// Whether another process has yet to say what it waits for in a deadlock.
pub fn has_other_witnesses(cx: &Cx) -> bool {
    is_member() && cx.tree.phase == Phase::Deadlocked && cx.tree.processes.blocked().count() > 1
}

/// Whether another process of a deadlock has said that it waits for more than its children.
pub fn has_other_causes(cx: &Cx) -> bool {
    let is_cause = |process: &Process| process.state == State::Suspended && !process.wait.is_for_child;
    cx.tree.processes.find(is_cause).is_some()
}

/// This process has said what it waits for. The last one ends it.
pub fn call_next_witness(cx: &mut Cx) -> ! {
    cx.tree.processes[own_slot()].state = State::Suspended;
    loop {
        run_others(cx);
    }
}

/// Notes that threads of this process wait for each other's locks. Says whether that need not be the end of the run:
/// a test may expect a child to hang, and kill it.
pub fn tolerate_lock_cycle(cx: &mut Cx) -> bool {
    if !is_member() {
        return false;
    }
    let tree = &mut *cx.tree;
    tree.processes[own_slot()].has_lock_cycle = true;
    is_contended() && !tree.has_root_exited && tree.processes[own_slot()].pid != tree.root_pid
}

/// Whether waiting for a record lock that `holder` has would close a cycle of such waits.
pub fn closes_record_lock_cycle(cx: &Cx, holder: c_int) -> bool {
    is_member() && {
        let processes = &cx.tree.processes;
        processes.waits_for(holder, processes[own_slot()].pid, |wait| wait.is_record_lock)
    }
}
