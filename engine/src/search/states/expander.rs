//! A worker's side of the search: it takes every step from the states that the checker assigns.

use alloc::collections::VecDeque;
use alloc::vec;
use alloc::vec::Vec;

use super::checker::WIDE_LEVEL;
use super::messages::{
    Assigned, Ended, Expansion, Key, Path, Reply, Step, Task, Walk, Work, digest, step, visible_hash,
};
use super::store::Interner;
use crate::format::channel::fact;
use crate::format::checks::KnownFailures;
use crate::format::ending::{Ending, Stop};
use crate::job::{self, Job, Record, Run, Runner, Stepper};
use crate::model::event::Event;
use crate::strategy::states::notes::{self, Traits};
use crate::strategy::states::plan::Memo;
use crate::strategy::states::{MAX_THREADS, Plan, Purpose, Rules, Turn};

const MEMO_WORDS: usize = 1 << 16;
/// The slots in the cache of recent states. It is small enough to stay near the processor.
const RECENT_STATES: usize = 1 << 14;
/// A worker replies after about this long, so that the driver can check the time limit and Ctrl-C.
const REPLY_MICROSECONDS: u64 = 50_000;

/// The state whose steps are being taken.
struct OpenState {
    state: Assigned,
    /// The threads that are still to be tried, after the one in `Expander::turns`.
    untried: u64,
    /// Whether the step in `Expander::turns` is the inert one, which may make the others needless.
    tries_inert: bool,
}

pub struct Expander {
    attempt: u32,
    rules: Rules,
    job: Job,
    /// Whether states are restored from images. Otherwise each step replays the path to its state.
    restores: bool,
    assigned: VecDeque<Assigned>,
    paths: VecDeque<Path>,
    /// The moves that lead to the open state, if that came with a path.
    path: Vec<Vec<Turn>>,
    /// The states whose images this task has kept and not yet opened.
    kept: VecDeque<Assigned>,
    runs_ahead: bool,
    open: Option<OpenState>,
    /// The step to take next from the open state.
    turns: Vec<Turn>,
    /// How many options each choice of the latest step had.
    choices: Vec<u32>,
    traits: Traits,
    known_traits: Interner<Traits>,
    /// The number of the traits of the latest state, which the next often shares.
    latest_traits: u32,
    known_moves: Interner<Vec<Turn>>,
    known_failures: KnownFailures,
    /// A direct-mapped cache of states that the checker has been told of. They are not new, so they need no image. A
    /// false hit only makes some worker replay the path to the state.
    recent: Vec<u32>,
    reply: Reply,
    /// Whether something has happened that the checker must see before any further step is taken.
    must_reply: bool,
}

impl Expander {
    /// Carries out a task. `expander` is what the tasks before have left.
    pub fn serve(expander: &mut Option<Expander>, task: Task, runner: &mut dyn Runner) -> Reply {
        expander.take_if(|expander| expander.attempt != task.attempt);
        expander.get_or_insert_with(|| Expander::new(task.attempt, runner)).carry_out(task, runner)
    }

    fn new(attempt: u32, runner: &mut dyn Runner) -> Expander {
        let plan = Plan { memo: Memo((0..MEMO_WORDS).map(|_| 0.into()).collect()), ..Plan::default() };
        Expander {
            attempt,
            rules: Rules::default(),
            job: Job { plan: job::Plan::States(plan), record: Record::Nothing },
            restores: runner.stepper().is_some_and(Stepper::begin),
            assigned: VecDeque::new(),
            paths: VecDeque::new(),
            path: Vec::new(),
            kept: VecDeque::new(),
            runs_ahead: false,
            open: None,
            turns: Vec::new(),
            choices: Vec::new(),
            traits: Traits::default(),
            known_traits: Interner::default(),
            latest_traits: 0,
            known_moves: Interner::default(),
            known_failures: KnownFailures::default(),
            recent: vec![0; RECENT_STATES],
            reply: Reply::default(),
            must_reply: false,
        }
    }

    fn carry_out(&mut self, task: Task, runner: &mut dyn Runner) -> Reply {
        (self.rules, self.runs_ahead, self.must_reply) = (task.rules, false, false);
        self.kept.clear();
        if let Some(stepper) = self.stepper(runner) {
            stepper.confirm(&task.accepted);
        }
        match task.work {
            Work::Audit(walks) => self.reply.failed_walk = self.audit(&walks, runner),
            Work::Continue => self.expand(task.max_steps, runner),
            Work::Expand(Expansion { skip, states, paths, runs_ahead }) => {
                self.open = None;
                self.ascend_to(0, runner);
                if let Some(stepper) = self.stepper(runner) {
                    (0..skip).for_each(|_| stepper.open_next());
                }
                (self.assigned, self.paths, self.runs_ahead) = (states.into(), paths.into(), runs_ahead);
                self.expand(task.max_steps, runner);
            }
        }
        let images = self.stepper(runner).map_or(0, |stepper| stepper.bytes());
        let image_bytes = images + self.known_traits.bytes() + self.known_moves.bytes();
        Reply { attempt: self.attempt, has_images: self.restores, image_bytes, ..core::mem::take(&mut self.reply) }
    }

    #[inline]
    fn stepper<'runner>(&self, runner: &'runner mut dyn Runner) -> Option<&'runner mut dyn Stepper> {
        if self.restores { runner.stepper() } else { None }
    }

    /// Prepares the job, and gives its empty script.
    #[inline]
    fn prepare(job: &mut Job, rules: Rules, purpose: Purpose) -> &mut Vec<Turn> {
        let job::Plan::States(plan) = &mut job.plan else { unreachable!("the plan never changes its kind") };
        (plan.purpose, plan.rules) = (purpose, rules);
        plan.script.clear();
        &mut plan.script
    }

    fn audit(&mut self, walks: &[Walk], runner: &mut dyn Runner) -> Option<u32> {
        let failed = walks.iter().position(|walk| {
            Expander::prepare(&mut self.job, self.rules, Purpose::Survey).extend_from_slice(&walk.script);
            let states = notes::states(runner.run(&self.job).events).take(walk.length as usize);
            digest(states.map(|(identity, _)| Key::from(identity.fingerprint).check)) != walk.digest
        });
        failed.map(|index| index as u32)
    }

    fn expand(&mut self, max_steps: u32, runner: &mut dyn Runner) {
        let deadline = runner.microseconds().saturating_add(REPLY_MICROSECONDS);
        self.reply.steps.reserve(max_steps as usize);
        if self.assigned.len() >= WIDE_LEVEL {
            // The processor's caches have lost it since the last task, and fetch it much faster in order than at random.
            core::hint::black_box(self.recent.iter().fold(0, |sum, check| sum ^ check));
        }
        while !self.must_reply && self.reply.steps.len() < max_steps as usize {
            if self.open.is_none() && !self.open_next(runner) {
                break;
            }
            self.take_step(runner);
            let checks_time = !self.restores || self.reply.steps.len() % 8 == 1;
            self.must_reply |= checks_time && runner.microseconds() >= deadline;
        }
    }

    /// Moves on to the next state. False if there is none.
    #[inline]
    fn open_next(&mut self, runner: &mut dyn Runner) -> bool {
        let may_run_ahead = self.runs_ahead && self.kept.len() < WIDE_LEVEL;
        let Some(state) = self.assigned.pop_front().or_else(|| self.kept.pop_front_if(|_| may_run_ahead)) else {
            return false;
        };
        if let Some(path) = self.paths.pop_front() {
            let Some(has_arrived) = self.follow(path, state.check, runner) else {
                self.lose_images();
                return false;
            };
            if !has_arrived {
                self.reply.steps.push(Step { flags: step::ASTRAY | step::LAST, ..Step::default() });
                return true;
            }
        } else {
            self.ascend_to(0, runner);
            if let Some(stepper) = self.stepper(runner) {
                stepper.open_next();
            }
        }
        let inert = if self.rules.reduction { state.inert } else { 0 };
        let first = if inert != 0 { inert } else { state.enabled & state.enabled.wrapping_neg() };
        self.turns.clear();
        self.turns.extend(first.checked_ilog2().map(|slot| Turn::Pick(slot as u8)));
        self.open = Some(OpenState { state, untried: state.enabled & !first, tries_inert: inert != 0 });
        true
    }

    /// Undoes the moves of the path beyond the first `length`.
    #[inline]
    fn ascend_to(&mut self, length: usize, runner: &mut dyn Runner) {
        while self.path.len() > length {
            self.path.pop();
            if let Some(stepper) = self.stepper(runner) {
                stepper.ascend();
            }
        }
    }

    /// Opens the state at the end of a path. False if that is not the state with this check, and None if the runner
    /// cannot restore states after all.
    fn follow(&mut self, path: Path, check: u64, runner: &mut dyn Runner) -> Option<bool> {
        let mut is_on_track = self.path.len() >= path.shared as usize;
        self.ascend_to(path.shared as usize, runner);
        let mut reached = None;
        for turns in path.rest {
            if let Some(stepper) = self.stepper(runner).filter(|_| is_on_track) {
                Expander::prepare(&mut self.job, self.rules, Purpose::Probe).extend_from_slice(&turns);
                let run = stepper.step(&self.job, self.path.is_empty())?;
                reached = reached_state(&run).map(|(identity, _)| Key::from(identity.fingerprint).check);
                is_on_track = reached.is_some() && run.facts.ending == Ending::Stopped(Stop::Redundant);
                if is_on_track {
                    stepper.descend();
                }
            }
            self.path.extend(is_on_track.then_some(turns));
        }
        Some(is_on_track && reached.is_none_or(|reached| reached == check))
    }

    /// The runner cannot restore this program's states after all. The checker hands out the states again, with paths.
    #[cold]
    fn lose_images(&mut self) {
        (self.restores, self.must_reply, self.open) = (false, true, None);
        self.assigned.clear();
        self.paths.clear();
        self.kept.clear();
    }

    /// Takes one step from the open state, and moves on to the next step.
    #[inline]
    fn take_step(&mut self, runner: &mut dyn Runner) {
        let Some(OpenState { state: from, tries_inert, .. }) = self.open else { return };
        let script = Expander::prepare(&mut self.job, self.rules, Purpose::Probe);
        let mut step = if self.restores {
            script.extend_from_slice(&self.turns);
            match runner.stepper().and_then(|stepper| stepper.step(&self.job, from.enabled == 0)) {
                Some(run) => self.read(&run),
                None => return self.lose_images(),
            }
        } else {
            script.extend(self.path.iter().flatten().chain(&self.turns));
            let run = runner.run(&self.job);
            self.read(&run)
        };
        if step.has(step::REACHED) {
            let visible = visible_hash(step.observed, &self.traits);
            step.flags |= u32::from(visible != from.visible) * step::VISIBLE;
            let recent = &mut self.recent[step.tag as usize % RECENT_STATES];
            if self.traits.enabled != 0
                && core::mem::replace(recent, step.check as u32) != step.check as u32
                && let Some(stepper) = self.stepper(runner)
            {
                stepper.keep();
                step.flags |= step::KEPT;
                let Traits { enabled, inert, .. } = self.traits;
                self.kept.extend(self.runs_ahead.then_some(Assigned { check: step.check, visible, enabled, inert }));
            }
        }
        let is_enough = tries_inert && self.choices.is_empty() && step.has(step::REACHED) && !step.has(step::VISIBLE);
        if is_enough || !self.next_step() {
            let is_pruned = self.open.take().is_some_and(|open| open.untried != 0);
            step.flags |= step::LAST | (u32::from(is_pruned) * step::PRUNED);
        }
        self.reply.steps.push(step);
    }

    /// Reads the notes of a step.
    #[inline]
    fn read(&mut self, run: &Run<'_>) -> Step {
        let (reply, facts) = (&mut self.reply, &run.facts);
        reply.forked += u64::from(facts.flags & fact::FORKED != 0);
        reply.flags |= facts.flags;
        reply.threads = reply.threads.max(facts.threads);
        self.choices.clear();
        self.choices.extend(notes::choices(run.events));
        let by = match self.turns[..] {
            [Turn::Pick(slot)] => slot.into(),
            _ => MAX_THREADS as u32 + number_of(&self.turns, &mut self.known_moves, &mut reply.new_moves),
        };
        let Some((identity, rest)) = reached_state(run) else {
            if facts.ending == Ending::Stopped(Stop::Discarded) {
                return Step { by, flags: step::DISCARDED, ..Step::default() };
            }
            let ended = Ended::of(run);
            self.must_reply |= self.known_failures.add(facts.ending, &ended.signatures).is_some();
            reply.endings.push(ended);
            return Step { by, flags: step::ENDED, ..Step::default() };
        };
        notes::read_traits(rest, &mut self.traits);
        let known = reply.new_traits.len();
        if self.known_traits.values.get(self.latest_traits as usize) != Some(&self.traits) {
            self.latest_traits = number_of(&self.traits, &mut self.known_traits, &mut reply.new_traits);
        }
        // The program may hang or crash past a violated invariant, and the checker may stop or start again there.
        self.must_reply |= reply.new_traits.len() > known && self.traits.may_end_search(&self.rules);
        let Key { tag, check } = identity.fingerprint.into();
        Step { check, observed: identity.observed, tag, traits: self.latest_traits, by, flags: step::REACHED }
    }

    /// Moves on to the next answers, counting like an odometer, or else to the next thread. False after the last.
    #[inline]
    fn next_step(&mut self) -> bool {
        let Some(open) = &mut self.open else { return false };
        open.tries_inert = false;
        self.turns.resize(usize::from(open.state.enabled != 0) + self.choices.len(), Turn::Answer(0));
        while let Some(options) = self.choices.pop() {
            if let Some(Turn::Answer(answer)) = self.turns.pop()
                && answer + 1 < options
            {
                self.turns.push(Turn::Answer(answer + 1));
                return true;
            }
        }
        let has_thread = open.untried != 0;
        self.turns.clear();
        self.turns.push(Turn::Pick(open.untried.trailing_zeros() as u8));
        open.untried &= open.untried.wrapping_sub(1);
        has_thread
    }
}

/// A run may fail even after it has noted that it ends.
#[inline]
fn reached_state<'run>(run: &Run<'run>) -> Option<(notes::Identity, &'run [Event])> {
    notes::states(run.events).next().filter(|_| !run.facts.ending.is_failure())
}

/// The number of `value`. A value that has none yet goes into `unsent` too.
#[inline]
fn number_of<T: Clone + Eq + core::hash::Hash>(value: &T, known: &mut Interner<T>, unsent: &mut Vec<T>) -> u32 {
    let count = known.values.len();
    let number = known.number(value);
    unsent.extend((number as usize == count).then(|| value.clone()));
    number
}
