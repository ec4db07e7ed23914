//! Follows a script of the search, and tells it about the states that it asks for.

use alloc::boxed::Box;
use alloc::string::ToString;
use core::sync::atomic::AtomicU64;

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::Report;
use unthread_engine::mix;
use unthread_engine::model::settings::ANY_SLACK;
use unthread_engine::model::{ChoiceKind, ThreadId, Threads};
use unthread_engine::strategy::states::notes::{self, Identity, StateDump, Traits, flag};
use unthread_engine::strategy::states::{MAX_THREADS, Plan, Purpose, Rules, Turn};
use unthread_engine::strategy::{OrHalt, Strategy};

use super::{STATE, identity, observed, properties};
use crate::runtime::{end, me, model};
use crate::sys::global::Global;
use crate::worker::resume;

/// A step that asks more than this is taken to ask without end.
const MAX_QUESTIONS: u32 = 4096;

struct Guide {
    /// None when no search guides this process.
    plan: Option<&'static Plan>,
    rules: Rules,
    /// The next turn of the script.
    next: usize,
    /// The questions of the running step.
    asked: u32,
    /// A run has at most one spurious wake-up or failure, so that no loop consists of them.
    surprised: bool,
    /// A hash of the choices that came before anything was observed, since nothing else shows their effect.
    history: u64,
    traits: Traits,
}

static GUIDE: Global<Guide> = Global::new(Guide {
    plan: None,
    rules: Rules { symmetry: false, deadlocks: true, slack: ANY_SLACK },
    next: 0,
    asked: 0,
    surprised: false,
    history: 0,
    traits: Traits { enabled: 0, weak: 0, strong: 0, flags: 0, readings: alloc::vec::Vec::new() },
});

/// It works on the whole model, and leaves the thread table that it is given alone.
struct Follower;

pub fn begin(plan: &'static Plan) -> Box<dyn Strategy> {
    (GUIDE.get().plan, GUIDE.get().rules) = (Some(plan), plan.rules);
    Box::new(Follower)
}

#[inline]
pub fn rules() -> &'static Rules {
    &GUIDE.get().rules
}

#[inline]
pub fn memo() -> &'static [AtomicU64] {
    GUIDE.get().plan.map_or(&[], |plan| &plan.memo.0)
}

#[inline]
pub fn tolerates_cycles() -> bool {
    !rules().deadlocks
}

impl Strategy for Follower {
    fn pick(&mut self, _: &mut Threads) -> OrHalt<ThreadId> {
        // The search changes the plan during a pause, so no reference to it may last across one.
        if GUIDE.get().plan.is_some_and(reach_state) {
            if !resume::can_pause() {
                give_up();
            }
            resume::pause(identity::position(me()));
            GUIDE.get().next = 0;
        }
        Ok(GUIDE.get().plan.and_then(next_pick).unwrap_or_else(|| model().threads.unpreempted()))
    }

    fn choose(&mut self, _: &mut Threads, choice: ChoiceKind, options: u32) -> OrHalt<u32> {
        let guide = GUIDE.get();
        let is_surprise = matches!(choice, ChoiceKind::Spurious | ChoiceKind::WeakFailure);
        let Some(plan) = guide.plan.filter(|_| !(is_surprise && guide.surprised)) else { return Ok(0) };
        let mut answer = 0;
        if let Some(&Turn::Answer(scripted)) = plan.script.get(guide.next) {
            answer = scripted.min(options - 1);
            guide.next += 1;
        }
        guide.surprised |= is_surprise && answer == 1;
        guide.note_choice(answer.into());
        if plan.purpose == Purpose::Probe && guide.is_last_step(plan) {
            notes::write_question(&mut model().threads.log, options);
            guide.asked += 1;
            if guide.asked > MAX_QUESTIONS {
                let identity = identity::describe_end(&mut guide.traits);
                guide.traits.flags = flag::ENDLESS_QUESTIONS;
                notes::write_state(
                    &mut model().threads.log,
                    &Identity { fingerprint: identity.fingerprint.and(0), ..identity },
                    &guide.traits,
                );
                give_up();
            }
        }
        Ok(answer)
    }

    fn forked(&mut self, _: &mut Threads, _: &[u32]) {
        GUIDE.get().plan = None;
    }
}

impl Guide {
    #[inline]
    fn is_last_step(&self, plan: &Plan) -> bool {
        plan.script[self.next..].iter().all(|turn| matches!(turn, Turn::Answer(_)))
    }

    #[inline]
    fn note_choice(&mut self, choice: u64) {
        self.history = if observed::has_begun() { 0 } else { mix(self.history, choice) };
    }
}

/// Tells the search what it wants to know here, and says whether that is all.
#[inline]
fn reach_state(plan: &Plan) -> bool {
    let guide = GUIDE.get();
    let is_last = guide.is_last_step(plan);
    if !tell(plan, is_last, describe) && guide.rules.symmetry {
        describe(&mut guide.traits);
    }
    is_last && !matches!(plan.purpose, Purpose::Show(_))
}

/// The thread that the script picks. None once the run is to go on by itself.
#[inline]
fn next_pick(plan: &Plan) -> Option<ThreadId> {
    let guide = GUIDE.get();
    // Answers are left over, and threads are missing, if the program does not behave as it did before.
    let (skipped, slot) = plan.script[guide.next..].iter().enumerate().find_map(|(index, turn)| match turn {
        Turn::Pick(slot) => Some((index, *slot)),
        Turn::Answer(_) => None,
    })?;
    guide.next += skipped + 1;
    guide.asked = 0;
    guide.note_choice(slot.into());
    let id = identity::thread_in(slot).filter(|&id| model().threads.is_candidate(id)).unwrap_or_else(|| give_up());
    identity::note_pick(id);
    resume::note_move(mix(identity::position(id), id.0.into()));
    Some(id)
}

pub fn when_idle() {
    if let Some(plan) = GUIDE.get().plan.filter(|plan| !matches!(plan.purpose, Purpose::Show(_))) {
        tell(plan, GUIDE.get().is_last_step(plan), describe);
        give_up();
    }
}

pub fn at_exit() {
    if let Some(plan) = GUIDE.get().plan {
        tell(plan, GUIDE.get().is_last_step(plan), identity::describe_end);
    }
}

#[inline]
fn describe(traits: &mut Traits) -> Identity {
    let mut identity = identity::describe(traits);
    let history = if observed::has_begun() { 0 } else { GUIDE.get().history };
    let exiting = STATE.get().exiting.is_some();
    identity.fingerprint =
        identity.fingerprint.and(history ^ u64::from(GUIDE.get().surprised) ^ u64::from(exiting) << 1);
    identity
}

/// Notes the present state if the plan wants it, and says whether it did.
#[inline]
fn tell(plan: &Plan, is_last: bool, describe: fn(&mut Traits) -> Identity) -> bool {
    let wanted = match plan.purpose {
        Purpose::Probe | Purpose::Dump => is_last,
        Purpose::Survey => true,
        Purpose::Show(_) => false,
    };
    if wanted {
        let traits = &mut GUIDE.get().traits;
        let identity = describe(traits);
        notes::write_state(&mut model().threads.log, &identity, traits);
        if plan.purpose == Purpose::Dump {
            notes::write_dump(&mut model().threads.log, &dump());
        }
    }
    wanted
}

#[cold]
fn dump() -> StateDump {
    let threads = (0..MAX_THREADS as u8).filter_map(|slot| {
        let id = identity::thread_in(slot).filter(|&id| !model().threads[id].finished)?;
        Some((slot, model().threads.path(id).to_string(), identity::next_step(id)))
    });
    let properties = properties::all().iter().map(|property| (property.reading().key(), property.name.clone()));
    StateDump { values: observed::values(), threads: threads.collect(), properties: properties.collect() }
}

fn give_up() -> ! {
    end::stop(Stop::Redundant, Report::default())
}
