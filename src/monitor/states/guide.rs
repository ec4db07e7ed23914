//! Follows a script of the search, and tells it about the states that it asks for.

use alloc::string::ToString;
use core::sync::atomic::AtomicU64;

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::Report;
use unthread_engine::mix;
use unthread_engine::model::settings::ANY_SLACK;
use unthread_engine::model::{AlarmId, ChoiceKind, EXPLORED_FAULTS, OpKind, Resumed, ThreadId};
use unthread_engine::strategy::states::notes::{self, Identity, StateDump, Traits, flag};
use unthread_engine::strategy::states::{MAX_THREADS, Plan, Purpose, Rules, Turn};

use super::joins::Aliases;
use super::{identity, observed, pause};
use crate::cx::Cx;
use crate::sched::{end, hooks, me, step, task};
use crate::sys::main_stack;

/// A step that makes more choices than this is taken to choose without end.
const MAX_CHOICES: u32 = 4096;

pub struct Guide {
    /// None when no search guides this process.
    plan: Option<&'static Plan>,
    pub(super) rules: Rules,
    /// The next turn of the script.
    next: usize,
    /// How many choices the running step has made.
    choices: u32,
    /// A run has at most one spurious wake-up or failure, so that no loop consists of them.
    was_spurious: bool,
    /// How many faults the run has had.
    faults: u8,
    /// A hash of the choices that came before anything was observed, since nothing else shows their effect.
    history: u64,
    /// The latest timer that expired in the running step.
    pub(super) rung: Option<AlarmId>,
    /// Whether the running thread takes the steps of its exit at once, with no state between them.
    hastens_exit: bool,
    traits: Traits,
    pub(super) aliases: Aliases,
}

impl Guide {
    pub const NEW: Guide = Guide {
        plan: None,
        rules: Rules { symmetry: false, reduction: false, deadlocks: true, keep_going: false, slack: ANY_SLACK },
        next: 0,
        choices: 0,
        was_spurious: false,
        faults: 0,
        history: 0,
        rung: None,
        hastens_exit: false,
        traits: Traits { enabled: 0, weak: 0, strong: 0, inert: 0, flags: 0, readings: alloc::vec::Vec::new() },
        aliases: Aliases::new(),
    };
}

pub fn begin(cx: &mut Cx, plan: &'static Plan) {
    (cx.guide.plan, cx.guide.rules) = (Some(plan), plan.rules);
    hooks::set(hooks::GUIDED, true);
}

#[inline]
pub fn memo(cx: &Cx) -> &'static [AtomicU64] {
    cx.guide.plan.map_or(&[], |plan| &plan.memo.0)
}

#[inline]
pub fn tolerates_cycles(cx: &Cx) -> bool {
    !cx.guide.rules.deadlocks
}

/// Takes the step that the search picks, and returns when the running thread is picked again. This frame is part of
/// every suspended thread's image, so the work is in functions that are not inlined.
pub fn step(cx: &mut Cx) -> Resumed {
    if is_at_last_state(cx) {
        pause::pause(cx);
    } else {
        follow_script(cx);
    }
    identity::note_read(cx);
    step::resumed(cx)
}

#[inline(never)]
fn follow_script(cx: &mut Cx) {
    if cx.guide.hastens_exit {
        return step::commit(cx, me());
    }
    let next = match next_slot(cx) {
        Some(slot) => pick(cx, slot).unwrap_or_else(|| give_up(cx)),
        None => cx.model.threads.unpreempted(),
    };
    step::commit(cx, next);
    if next != me() {
        task::switch(cx, me(), next);
    }
}

/// Commits the first pick of a new script, in a run that has paused. None if that thread cannot move.
#[inline]
pub(super) fn begin_script(cx: &mut Cx) -> Option<ThreadId> {
    cx.model.threads.log.rewind();
    cx.guide.next = 0;
    let next = next_slot(cx).and_then(|slot| pick(cx, slot))?;
    step::commit(cx, next);
    Some(next)
}

/// Failures are told apart by what they print, and output is no part of a state. So one branch of the search takes the
/// exit in the same step as the code before it, which has most likely printed the reason.
#[cold]
pub fn before_failing_exit(cx: &mut Cx) {
    cx.guide.hastens_exit = cx.guide.rules.keep_going && answer(cx, 2) == 0;
}

pub fn note_alarm(cx: &mut Cx, alarm: AlarmId) {
    cx.guide.rung = Some(alarm);
}

/// The search's answer to a choice.
pub fn choose(cx: &mut Cx, choice: ChoiceKind, options: u32) -> u32 {
    let is_spurious = matches!(choice, ChoiceKind::Spurious | ChoiceKind::WeakFailure);
    let is_past_bound = is_spurious && cx.guide.was_spurious || choice.is_fault() && cx.guide.faults == EXPLORED_FAULTS;
    let answer = if is_past_bound { 0 } else { answer(cx, options) };
    cx.guide.faults += u8::from(choice.is_fault() && answer != 0);
    cx.guide.was_spurious |= is_spurious && answer == 1;
    answer
}

/// Whether this run explores the graph. A run that shows a counterexample has to be an ordinary one.
pub fn is_searching(cx: &Cx) -> bool {
    cx.guide.plan.is_some_and(|plan| !matches!(plan.purpose, Purpose::Show(_)))
}

/// The script's next answer, which is one of `0..options`.
pub fn answer(cx: &mut Cx, options: u32) -> u32 {
    let guide = &mut *cx.guide;
    let Some(plan) = guide.plan else { return 0 };
    let mut answer = 0;
    if let Some(&Turn::Answer(scripted)) = plan.script.get(guide.next) {
        answer = scripted.min(options - 1);
        guide.next += 1;
    }
    note_choice(cx, answer.into());
    if plan.purpose == Purpose::Probe && cx.guide.is_last_step(plan) {
        notes::write_choice(&mut cx.model.threads.log, options);
        cx.guide.choices += 1;
        if cx.guide.choices > MAX_CHOICES {
            let identity = describe_with(cx, identity::describe_end);
            cx.guide.traits.flags = flag::ENDLESS_CHOICES;
            let identity = Identity { fingerprint: identity.fingerprint.and(0), ..identity };
            notes::write_state(&mut cx.model.threads.log, &identity, &cx.guide.traits);
            give_up(cx);
        }
    }
    answer
}

/// The search does not follow the child of a `fork`.
pub fn after_fork(cx: &mut Cx) {
    cx.guide.plan = None;
    hooks::set(hooks::GUIDED, false);
}

#[inline]
fn note_choice(cx: &mut Cx, choice: u64) {
    cx.guide.history = if observed::has_begun(cx) { 0 } else { mix(cx.guide.history, choice) };
}

type Describe = fn(&mut Cx, &mut Traits) -> Identity;

/// Leaves the traits of the state in the guide, whose room for them is used again.
#[inline]
fn describe_with(cx: &mut Cx, describe: Describe) -> Identity {
    let mut traits = core::mem::take(&mut cx.guide.traits);
    let identity = describe(cx, &mut traits);
    cx.guide.traits = traits;
    identity
}

impl Guide {
    #[inline]
    fn is_last_step(&self, plan: &Plan) -> bool {
        plan.script[self.next..].iter().all(|turn| matches!(turn, Turn::Answer(_)))
    }
}

/// Tells the search what it wants to know here, and says whether that is all.
#[inline(never)]
fn is_at_last_state(cx: &mut Cx) -> bool {
    cx.guide.hastens_exit &= cx.model.threads[me()].op.kind == OpKind::Exit;
    let Some(plan) = cx.guide.plan.filter(|_| !cx.guide.hastens_exit) else { return false };
    let is_last = cx.guide.is_last_step(plan);
    if !tell(cx, plan, is_last, describe) && cx.guide.rules.symmetry {
        describe_with(cx, describe);
    }
    let stops = is_last && !matches!(plan.purpose, Purpose::Show(_));
    if stops && !pause::can_pause() {
        give_up(cx);
    }
    stops
}

/// The slot that the script picks. None once the run is to go on by itself.
#[inline]
fn next_slot(cx: &mut Cx) -> Option<u8> {
    let guide = &mut *cx.guide;
    // Answers are left over if the program does not behave as it did before.
    let (skipped, slot) = guide.plan?.script[guide.next..].iter().enumerate().find_map(|(index, turn)| match turn {
        Turn::Pick(slot) => Some((index, *slot)),
        Turn::Answer(_) => None,
    })?;
    guide.next += skipped + 1;
    Some(slot)
}

/// Picks the thread in the slot. None if that thread cannot move, as the program does not behave as it did before.
#[inline]
fn pick(cx: &mut Cx, slot: u8) -> Option<ThreadId> {
    (cx.guide.choices, cx.guide.rung) = (0, None);
    note_choice(cx, slot.into());
    let id = identity::thread_in(cx, slot).filter(|&id| cx.model.threads.is_candidate(id))?;
    identity::note_pick(cx, id);
    Some(id)
}

pub fn when_idle(cx: &mut Cx) {
    if let Some(plan) = cx.guide.plan.filter(|plan| !matches!(plan.purpose, Purpose::Show(_))) {
        tell(cx, plan, cx.guide.is_last_step(plan), describe);
        give_up(cx);
    }
}

pub fn at_exit(cx: &mut Cx) {
    if let Some(plan) = cx.guide.plan {
        tell(cx, plan, cx.guide.is_last_step(plan), identity::describe_end);
    }
}

#[inline]
fn describe(cx: &mut Cx, traits: &mut Traits) -> Identity {
    let mut identity = identity::describe(cx, traits);
    let history = if observed::has_begun(cx) { 0 } else { cx.guide.history };
    let exiting = cx.checking.exiting.is_some();
    let spent = u64::from(cx.guide.was_spurious) ^ u64::from(cx.guide.faults) << 2;
    // Workers whose stacks lie apart would disagree on some states. This way they disagree on all, which is noticed.
    let layout = (main_stack::extent().end as u64) << 16;
    identity.fingerprint = identity.fingerprint.and(history ^ layout ^ spent ^ u64::from(exiting) << 1);
    identity
}

/// Notes the present state if the plan wants it, and says whether it did.
#[inline]
fn tell(cx: &mut Cx, plan: &Plan, is_last: bool, describe: Describe) -> bool {
    let wanted = match plan.purpose {
        Purpose::Probe | Purpose::Dump => is_last,
        Purpose::Survey => true,
        Purpose::Show(_) => false,
    };
    if wanted {
        let identity = describe_with(cx, describe);
        notes::write_state(&mut cx.model.threads.log, &identity, &cx.guide.traits);
        if plan.purpose == Purpose::Dump {
            let dump = dump(cx);
            notes::write_dump(&mut cx.model.threads.log, &dump);
        }
    }
    wanted
}

#[cold]
fn dump(cx: &mut Cx) -> StateDump {
    let threads = (0..MAX_THREADS as u8).filter_map(|slot| {
        let id = identity::thread_in(cx, slot).filter(|&id| !cx.model.threads[id].finished)?;
        Some((slot, cx.model.threads.path(id).to_string(), identity::next_step(cx, id)))
    });
    let properties = cx.properties.iter().map(|property| (property.reading().key(), property.name.clone()));
    StateDump { values: observed::values(cx), threads: threads.collect(), properties: properties.collect() }
}

fn give_up(cx: &mut Cx) -> ! {
    end::stop(cx, Stop::Redundant, Report::default())
}
