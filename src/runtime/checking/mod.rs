//! Awaits, observed state and properties, and the library's half of the search of a state graph.

mod awaits;
mod claim;
mod frame;
mod guide;
mod identity;
mod joins;
mod observed;
mod position;
mod properties;

use alloc::boxed::Box;
use core::ops::Range;

use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Report, Role};
use unthread_engine::job::{Job, Plan};
use unthread_engine::model::event::text;
use unthread_engine::model::{OpKind, ThreadId};
use unthread_engine::strategy::Strategy;
use unthread_engine::strategy::states::{Kind, Purpose};

use self::frame::Frame;
pub use self::identity::{Fairness, set_fairness};
pub use self::observed::{forget, ranges as observed_ranges};
use super::{call_out, channel, config, end, entry, explain, hooks, me, memory, model, op, step, task};
use crate::sys::global::Global;
use crate::sys::user::User;

/// The allocator is asked for a block's size only if something of interest is this near.
const LARGEST_BLOCK: usize = 1 << 30;

/// If not zero, the main thread's stack above this address is left alone once `main` has returned.
pub static STACK_FLOOR: Global<usize> = Global::new(0);

/// Whether `free` has to tell [`freed`].
pub static WATCHES_FREE: Global<bool> = Global::new(false);

/// What decides the verdicts of this run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Judge {
    /// The run itself, as far as a finite one can.
    Run,
    /// The run, but only for the property that its schedule names.
    Claim,
    /// A search, which is told about states.
    Search,
}

struct Checking {
    judge: Judge,
    in_predicate: bool,
    /// The process whose end is the program's, by the length of its path. A forked child only has a copy of the state.
    generation: Option<usize>,
    /// The thread that runs the exit handlers, which may destroy what the predicates read.
    exiting: Option<ThreadId>,
    /// How many steps came before the strategy began; schedules count from there.
    first_step: u64,
}

const FRESH: Checking =
    Checking { judge: Judge::Run, in_predicate: false, generation: None, exiting: None, first_step: 0 };

static STATE: Global<Checking> = Global::new(FRESH);

/// A function of the program, and its argument. A null one always holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Predicate {
    pub function: usize,
    pub argument: usize,
}

impl Predicate {
    #[inline]
    fn holds(self) -> bool {
        if self.function == 0 {
            return true;
        }
        STATE.get().in_predicate = true;
        let result = memory::unobserved(|| call_out(self.function, [self.argument]));
        STATE.get().in_predicate = false;
        result as u8 != 0
    }
}

/// Forgets everything, for a new model.
pub fn reset() {
    if STATE.get().generation.is_some() {
        *STATE.get() = FRESH;
        hooks::set(hooks::CHECKING, false);
        awaits::reset();
        identity::reset();
        observed::reset();
        properties::reset();
    }
}

/// Called as the strategy begins. Gives the one for a job that needs the program's memory.
#[inline]
pub fn strategy(job: &'static Job) -> Option<Box<dyn Strategy>> {
    let (guide, claim) = match &job.plan {
        Plan::States(plan) => {
            let claim = if let Purpose::Show(claim) = &plan.purpose { claim.clone() } else { None };
            (Some(guide::begin(plan)), claim)
        }
        Plan::Follow(plan) => (None, Some(claim::of_schedule(plan.schedule()?)?)),
        _ => return None,
    };
    let state = STATE.get();
    state.first_step = model().threads.steps;
    state.judge = if claim.is_some() { Judge::Claim } else { Judge::Search };
    claim.into_iter().for_each(claim::begin);
    hooks::set(hooks::CHECKING, true);
    guide
}

/// How many steps a schedule of this run would have.
fn steps() -> u64 {
    model().threads.steps - STATE.get().first_step
}

/// From here on the run has a log and a strategy, even if it never has a second thread.
#[inline]
fn begin() {
    step::begun_strategy();
    refuse_in_predicate();
}

/// From here on there is work between steps.
fn activate() {
    begin();
    STATE.get().generation.get_or_insert(config::get().process.len());
    hooks::set(hooks::CHECKING, true);
    if task::stack_bounds(ThreadId::MAIN).contains(&entry().stack) {
        let floor = STACK_FLOOR.get();
        *floor = if *floor == 0 { entry().stack } else { entry().stack.min(*floor) };
    }
}

#[inline]
fn refuse_in_predicate() {
    if STATE.get().in_predicate {
        let mut report = Report::new("unsupported: a predicate may only read memory");
        report.annotations.push(explain::annotation(
            Role::Culprit,
            me(),
            "makes this call from a predicate".into(),
            None,
        ));
        report.help.push("no thread runs while a predicate does, so it needs no lock".into());
        end::stop(Stop::Unsupported, report);
    }
}

/// `unthread_step`, and with a predicate `unthread_await`.
#[inline]
pub fn labelled_step(label: User<u8>, ready: Option<Predicate>) {
    begin();
    match ready {
        None => step::point(op(OpKind::Step, label.key())),
        Some(ready) => {
            if STATE.get().generation.is_none() {
                activate();
            }
            awaits::wait(op(OpKind::Await, label.key()), ready);
        }
    }
    memory::acquire_everything();
    log_text(text::LABEL, label);
}

pub fn event(propositions: User<u8>) {
    begin();
    log_text(text::PROPOSITIONS, propositions);
}

#[inline]
fn log_text(sort: u8, text: User<u8>) {
    if model().threads.log.is_on() {
        model().threads.log.push_text(sort, me(), text_at(text));
    }
}

#[inline]
fn text_at<'call>(text: User<u8>) -> &'call [u8] {
    if text.is_null() { b"" } else { text.text() }
}

pub fn observe(name: User<u8>, bytes: Range<usize>) {
    activate();
    channel::note(fact::OBSERVES);
    if config::job().is_some_and(|job| matches!(job.plan, Plan::Explore(_))) {
        end::stop(Stop::Redundant, Report::default());
    }
    *WATCHES_FREE.get() = true;
    // Unwinding is slow, and only a state's identity suffers from a dead local.
    let frame = if STATE.get().judge == Judge::Run { None } else { Frame::holding(bytes.start) };
    observed::add(text_at(name), bytes, frame);
}

pub fn declare(kind: Kind, name: User<u8>, p: Predicate, q: Predicate) {
    activate();
    channel::note(fact::PROPERTIES);
    *WATCHES_FREE.get() |= p.argument != 0;
    properties::add(kind, text_at(name), p, q);
}

/// The program is about to free a block. What was observed there is forgotten, and properties of it stay as they were.
pub fn freed(block: usize, size: impl FnOnce() -> usize) {
    let mut watched = observed::ranges().map(|range| range.start).chain(properties::arguments());
    if block != 0 && watched.any(|address| address.wrapping_sub(block) < LARGEST_BLOCK) {
        let block = block..block + size();
        observed::forget_within(&block);
        properties::freeze_within(&block);
    }
}

/// Called after each announcement or finish while `hooks::CHECKING` is set.
pub fn between_steps() {
    refuse_in_predicate();
    if end::has_ended() {
        return;
    }
    observed::forget_dead_frames();
    awaits::update_wait_queues();
    let state = STATE.get();
    if state.judge != Judge::Run {
        identity::note_step();
    }
    if state.exiting != Some(me()) {
        look();
    }
    if STATE.get().judge == Judge::Claim {
        claim::between_steps();
    }
}

/// Takes in the present state.
#[inline]
fn look() {
    if model().threads.log.is_on() {
        observed::log_changes();
    }
    properties::evaluate();
    if STATE.get().judge != Judge::Search {
        properties::check_invariants();
    }
}

/// No thread can run. Unless this makes one runnable, a deadlock is reported.
pub fn when_idle() {
    guide::when_idle();
}

/// A cycle of waits is then a state like any other.
#[inline]
pub fn tolerates_cycles() -> bool {
    match STATE.get().judge {
        Judge::Run => false,
        Judge::Claim => claim::is_under_way() || guide::tolerates_cycles(),
        Judge::Search => guide::tolerates_cycles(),
    }
}

/// The running thread's start routine, or `main`, has returned or been unwound.
#[inline(always)]
pub fn routine_returned() {
    if STATE.get().generation.is_some() && task::running().exiting {
        let stack = task::stack_bounds(me());
        observed::forget_locals();
        properties::retire(&stack);
        awaits::abandon();
    }
}

/// The running thread is about to run the exit handlers.
#[inline(always)]
pub fn before_exit() {
    if STATE.get().generation == Some(config::get().process.len()) && STATE.get().exiting.is_none() && !end::has_ended()
    {
        STATE.get().exiting = Some(me());
        look();
    }
}

/// The process is about to end with status 0, and its last state lasts for ever.
#[inline(always)]
pub fn at_exit() {
    before_exit();
    let state = STATE.get();
    if state.judge == Judge::Search {
        guide::at_exit();
    } else if state.generation == Some(config::get().process.len()) {
        properties::check_last_state();
    }
}
