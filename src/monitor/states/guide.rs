//! Follows a script of the search, and tells it about the states that it asks for.

use alloc::string::ToString;
use core::sync::atomic::AtomicU64;

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::Report;
use unthread_engine::mix;
use unthread_engine::model::settings::ANY_SLACK;
use unthread_engine::model::{ChoiceKind, EXPLORED_FAULTS, ThreadId};
use unthread_engine::strategy::states::notes::{self, Identity, StateDump, Traits, flag};
use unthread_engine::strategy::states::{MAX_THREADS, Plan, Purpose, Rules, Turn};

use super::joins::Aliases;
use super::{identity, observed, pause};
use crate::cx::Cx;
use crate::sched::{end, hooks};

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
    traits: Traits,
    pub(super) aliases: Aliases,
}

impl Guide {
    pub const NEW: Guide = Guide {
        plan: None,
        rules: Rules { symmetry: false, reduction: false, deadlocks: true, slack: ANY_SLACK },
        next: 0,
        choices: 0,
        was_spurious: false,
        faults: 0,
        history: 0,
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

/// The search's pick, at the state that the run has reached.
pub fn pick(cx: &mut Cx) -> ThreadId {
    // The search changes the plan during a pause, so no reference to it may last across one.
    if cx.guide.plan.is_some_and(|plan| reach_state(cx, plan)) {
        if !pause::can_pause() {
            give_up(cx);
        }
        pause::pause(cx);
        cx.guide.next = 0;
    }
    cx.guide.plan.and_then(|plan| next_pick(cx, plan)).unwrap_or_else(|| cx.model.threads.unpreempted())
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

/// Tells the search what it wants to know here, and says whether that is all. It is not inlined, so that the hashes
/// that it leaves on the stack lie below the paused thread's frames, and so in no image.
#[inline(never)]
fn reach_state(cx: &mut Cx, plan: &Plan) -> bool {
    let is_last = cx.guide.is_last_step(plan);
    if !tell(cx, plan, is_last, describe) && cx.guide.rules.symmetry {
        describe_with(cx, describe);
    }
    is_last && !matches!(plan.purpose, Purpose::Show(_))
}

/// The thread that the script picks. None once the run is to go on by itself.
#[inline]
fn next_pick(cx: &mut Cx, plan: &Plan) -> Option<ThreadId> {
    let guide = &mut *cx.guide;
    // Answers are left over, and threads are missing, if the program does not behave as it did before.
    let (skipped, slot) = plan.script[guide.next..].iter().enumerate().find_map(|(index, turn)| match turn {
        Turn::Pick(slot) => Some((index, *slot)),
        Turn::Answer(_) => None,
    })?;
    guide.next += skipped + 1;
    guide.choices = 0;
    note_choice(cx, slot.into());
    let id =
        identity::thread_in(cx, slot).filter(|&id| cx.model.threads.is_candidate(id)).unwrap_or_else(|| give_up(cx));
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
    identity.fingerprint = identity.fingerprint.and(history ^ spent ^ u64::from(exiting) << 1);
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
