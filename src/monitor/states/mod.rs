//! Awaits, observed state and properties, and the library's half of the search of a state graph.

pub(super) mod awaits;
pub(super) mod claim;
mod frame;
pub(super) mod guide;
pub(super) mod identity;
mod joins;
pub(super) mod observed;
pub mod pause;
mod position;
pub(super) mod properties;
pub(super) mod unobserved;

use core::ops::Range;

use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Report, Role};
use unthread_engine::job::{Job, Plan};
use unthread_engine::model::event::text;
use unthread_engine::model::{OpKind, ThreadId};
use unthread_engine::strategy::states::{Kind, Purpose};

use self::frame::Frame;
use crate::cx::Cx;
use crate::race;
use crate::sched::{call_out, channel, config, end, entry, explain, hooks, me, op, step, task};
use crate::sys::process_cell::ProcessCell;
use crate::sys::user::{Callback, User};

pub use self::guide::{after_fork, choose as guided_choice, note_alarm, step as guided_step};
pub use self::identity::{Fairness, set_fairness};
pub use self::joins::join_target;
pub use self::unobserved::note_write as guided_write;

/// The allocator is asked for a block's size only if something of interest is this near.
const LARGEST_BLOCK: usize = 1 << 30;

/// Whether `free` has to tell [`freed`].
#[unsafe(link_section = ".data.unthread_hot")]
pub static WATCHES_FREE: ProcessCell<bool> = ProcessCell::new(false);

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

pub struct Checking {
    judge: Judge,
    in_predicate: bool,
    /// The process whose end is the program's, by the length of its path. A forked child only has a copy of the state.
    generation: Option<usize>,
    /// The thread that runs the exit handlers, which may destroy what the predicates read.
    exiting: Option<ThreadId>,
    /// How many steps came before the strategy began; schedules count from there.
    first_step: u64,
    /// If not zero, the main thread's stack above this address is left alone once `main` has returned.
    pub stack_floor: usize,
}

impl Checking {
    pub const NEW: Checking = Checking {
        judge: Judge::Run,
        in_predicate: false,
        generation: None,
        exiting: None,
        first_step: 0,
        stack_floor: 0,
    };
}

/// A function of the program, and its argument. A null one always holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Predicate {
    pub function: Callback,
    pub argument: usize,
}

impl Predicate {
    #[inline]
    fn holds(self, cx: &mut Cx) -> bool {
        if self.function.is_null() {
            return true;
        }
        cx.checking.in_predicate = true;
        let result = race::unobserved(cx, |cx| call_out(cx, self.function, [self.argument]));
        cx.checking.in_predicate = false;
        result as u8 != 0
    }
}

/// Called as the strategy begins. Sets up what a job needs that looks at the program's memory.
#[inline]
pub fn begin_job(cx: &mut Cx, job: &'static Job) {
    let claim = match &job.plan {
        Plan::States(plan) => {
            guide::begin(cx, plan);
            if let Purpose::Show(claim) = &plan.purpose { claim.clone() } else { None }
        }
        Plan::Follow(plan) => {
            let Some(claim) = plan.schedule().and_then(claim::of_schedule) else { return };
            Some(claim)
        }
        _ => return,
    };
    cx.checking.first_step = cx.model.threads.steps;
    cx.checking.judge = if claim.is_some() { Judge::Claim } else { Judge::Search };
    claim.into_iter().for_each(|claim| claim::begin(cx, claim));
    hooks::set(hooks::CHECKING, true);
}

/// How many steps a schedule of this run would have.
fn steps(cx: &Cx) -> u64 {
    cx.model.threads.steps - cx.checking.first_step
}

/// From here on the run has a log and a strategy, even if it never has a second thread.
#[inline]
fn begin(cx: &mut Cx) {
    step::strategy_or_begin(cx);
    refuse_in_predicate(cx);
}

/// From here on there is work between steps.
fn activate(cx: &mut Cx) {
    begin(cx);
    cx.checking.generation.get_or_insert(config::process().len());
    // Even a write that changes nothing makes the search of states compare that page after each step.
    if !hooks::is_set(hooks::CHECKING) {
        hooks::set(hooks::CHECKING, true);
    }
    if task::stack_bounds(cx, ThreadId::MAIN).contains(&entry().stack) {
        let floor = &mut cx.checking.stack_floor;
        *floor = if *floor == 0 { entry().stack } else { entry().stack.min(*floor) };
    }
}

#[inline]
fn refuse_in_predicate(cx: &mut Cx) {
    if cx.checking.in_predicate {
        let mut report = Report::new("unsupported: a predicate may only read memory");
        report.annotations.push(explain::annotation(
            cx,
            Role::Culprit,
            me(),
            "makes this call from a predicate".into(),
            None,
        ));
        report.help.push("no thread runs while a predicate does, so it needs no lock".into());
        end::stop(cx, Stop::Unsupported, report);
    }
}

/// `unthread_step`, and with a predicate `unthread_await`.
#[inline]
pub fn labelled_step(cx: &mut Cx, label: User<u8>, ready: Option<Predicate>) {
    begin(cx);
    match ready {
        None => step::point(cx, op(OpKind::Step, label.key())),
        Some(ready) => {
            if cx.checking.generation.is_none() {
                activate(cx);
            }
            awaits::wait(cx, op(OpKind::Await, label.key()), ready);
        }
    }
    race::acquire_everything(cx);
    log_text(cx, text::LABEL, label);
}

pub fn event(cx: &mut Cx, propositions: User<u8>) {
    begin(cx);
    log_text(cx, text::PROPOSITIONS, propositions);
}

#[inline]
fn log_text(cx: &mut Cx, sort: u8, text: User<u8>) {
    if cx.model.threads.log.is_on() {
        cx.model.threads.log.push_text(sort, me(), text_at(text));
    }
}

#[inline]
fn text_at<'call>(text: User<u8>) -> &'call [u8] {
    if text.is_null() { b"" } else { text.text() }
}

pub fn observe(cx: &mut Cx, name: User<u8>, bytes: Range<usize>) {
    activate(cx);
    channel::note(fact::OBSERVES);
    if config::job().is_some_and(|job| matches!(job.plan, Plan::Explore(_))) {
        end::stop(cx, Stop::Redundant, Report::default());
    }
    WATCHES_FREE.set(true);
    // Unwinding is slow, and only a state's identity suffers from a dead local.
    let frame = if cx.checking.judge == Judge::Run { None } else { Frame::holding(cx, bytes.start) };
    unobserved::forget_within(cx, &bytes);
    observed::add(cx, text_at(name), bytes, frame);
}

pub fn forget(cx: &mut Cx, address: usize) {
    if !observed::forget(cx, address) {
        unobserved::ignore(cx, address);
    }
}

pub fn declare(cx: &mut Cx, kind: Kind, name: User<u8>, p: Predicate, q: Predicate) {
    activate(cx);
    channel::note(fact::PROPERTIES);
    WATCHES_FREE.set(WATCHES_FREE.get() | (p.argument != 0));
    properties::add(cx, kind, text_at(name), p, q);
}

/// The program is about to free a block. What was observed there is forgotten, and properties of it stay as they were.
pub fn freed(cx: &mut Cx, block: usize, size: impl FnOnce(&mut Cx) -> usize) {
    let watched = observed::ranges(cx).map(|range| range.start).chain(properties::arguments(cx));
    let watched = watched.chain(unobserved::addresses(cx));
    if block != 0 && { watched }.any(|address| address.wrapping_sub(block) < LARGEST_BLOCK) {
        let block = block..block + size(cx);
        observed::forget_within(cx, &block);
        unobserved::forget_within(cx, &block);
        properties::freeze_within(cx, &block);
    }
}

/// Called after each announcement or finish while `hooks::CHECKING` is set.
pub fn between_steps(cx: &mut Cx) {
    refuse_in_predicate(cx);
    if end::has_ended() {
        return;
    }
    observed::forget_dead_frames(cx);
    awaits::update_wait_queues(cx);
    if cx.checking.judge != Judge::Run {
        unobserved::note_step(cx);
        identity::note_step(cx);
    }
    if cx.checking.exiting != Some(me()) {
        look(cx);
    }
    if cx.checking.judge == Judge::Claim {
        claim::between_steps(cx);
    }
}

/// Takes in the present state.
#[inline]
fn look(cx: &mut Cx) {
    if cx.model.threads.log.is_on() {
        observed::log_changes(cx);
    }
    properties::evaluate(cx);
    if cx.checking.judge != Judge::Search {
        properties::check_invariants(cx);
    }
}

/// No thread can run. Unless this makes one runnable, a deadlock is reported.
pub fn when_idle(cx: &mut Cx) {
    guide::when_idle(cx);
}

/// A cycle of waits is then a state like any other.
#[inline]
pub fn tolerates_cycles(cx: &Cx) -> bool {
    match cx.checking.judge {
        Judge::Run => false,
        Judge::Claim => claim::is_under_way(cx) || guide::tolerates_cycles(cx),
        Judge::Search => guide::tolerates_cycles(cx),
    }
}

/// The running thread's start routine, or `main`, has returned or been unwound.
#[inline(always)]
pub fn routine_returned(cx: &mut Cx) {
    if hooks::is_set(hooks::GUIDED) {
        unobserved::forget_within(cx, &task::running_stack());
    }
    if cx.checking.generation.is_some() && cx.tasks[me()].exiting {
        let stack = task::running_stack();
        observed::forget_locals(cx);
        properties::retire(cx, &stack);
        awaits::abandon(cx);
    }
}

/// The running thread is about to run the exit handlers.
#[inline(always)]
pub fn before_exit(cx: &mut Cx) {
    if cx.checking.generation == Some(config::process().len()) && cx.checking.exiting.is_none() && !end::has_ended() {
        cx.checking.exiting = Some(me());
        look(cx);
    }
}

/// The running thread is about to end the process. Steps come before the end, and no program can observe the status.
#[inline(always)]
pub fn note_exit_status(cx: &mut Cx, status: i32) {
    if status as u8 != 0 && hooks::is_set(hooks::GUIDED) {
        identity::set_exit_status(cx, status as u8);
        guide::before_failing_exit(cx);
    }
}

/// The process is about to end with status 0, and its last state lasts for ever.
#[inline(always)]
pub fn at_exit(cx: &mut Cx) {
    before_exit(cx);
    let state = &mut *cx.checking;
    if state.judge == Judge::Search {
        guide::at_exit(cx);
    } else if state.generation == Some(config::process().len()) {
        properties::check_last_state(cx);
    }
}
