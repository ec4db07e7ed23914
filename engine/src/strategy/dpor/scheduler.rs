//! The strategy of a DPOR run. It replays a prefix, follows a wakeup sequence, continues with threads that are not in
//! the sleep set, and logs each new step.
//!
//! At the start, and when a parked thread is unparked, only one thread may be runnable. Nothing can race with that
//! thread's steps, so the search treats them as one step, however many there are.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;

use smallvec::SmallVec;

use super::access_set::{AccessSet, Classes, acquires, is_woken, releases, wakes};
use super::backoff::Backoffs;
use super::note::{Flags, Note, Operation, flag, outcome};
use super::plan::{Action, Answer, Check, DEPTH_LIMIT, Move, Plan, Reduction};
use super::spins::{ParkingRule, Spins};
use crate::format::ending::Stop;
use crate::format::facts::Feedback;
use crate::format::report::{Annotation, Report, Role};
use crate::mix;
use crate::model::{ChoiceKind, EXPLORED_FAULTS, NEVER, Op, OpKind, Space, ThreadId, Threads};
use crate::strategy::{Halt, OrHalt, Strategy};

/// The word of a run's feedback that says how much memory the library took for the run.
pub(crate) const RUN_BYTES: usize = 3;
const STEPS_BETWEEN_MEMORY_CHECKS: u64 = 1024;

pub(crate) fn process_hash(path: &[u32]) -> u64 {
    path.iter().fold(1, |hash, &ordinal| mix(hash, ordinal.into()))
}

pub(crate) struct DporScheduler<'plan> {
    plan: &'plan Plan,
    process: u64,
    /// False in other processes, and once the last note is written.
    exploring: bool,
    /// Moves made so far. The first `planned` moves of the plan still apply.
    position: usize,
    planned: usize,
    last_step: u64,
    /// The running step, if it is to be noted.
    step: Option<Operation>,
    output: u64,
    sleepers: SmallVec<[(ThreadId, AccessSet); 4]>,
    spins: Spins,
    backoffs: Backoffs,
    /// By thread: one more than its count of steps when its wake-up was last logged, so that each is logged once.
    woken_at: SmallVec<[u64; 8]>,
    alone: bool,
    timed_out: bool,
    saw_timer: bool,
    eligible_timers: SmallVec<[ThreadId; 4]>,
    preemptions: u32,
    was_spurious: bool,
    faults: u8,
    /// The step at which `run_bytes` is next brought up to date.
    next_memory_check: u64,
    run_bytes: u64,
    outcome: Flags,
}

impl<'plan> DporScheduler<'plan> {
    pub fn new(plan: &'plan Plan, process: &[u32]) -> DporScheduler<'plan> {
        let process = process_hash(process);
        DporScheduler {
            plan,
            process,
            exploring: plan.process.is_none_or(|explored| explored == process),
            position: 0,
            planned: plan.moves.len(),
            last_step: u64::MAX,
            step: None,
            output: 0,
            sleepers: SmallVec::new(),
            spins: Spins::default(),
            backoffs: Backoffs::default(),
            woken_at: SmallVec::new(),
            alone: true,
            timed_out: false,
            saw_timer: false,
            eligible_timers: SmallVec::new(),
            preemptions: 0,
            was_spurious: false,
            faults: 0,
            next_memory_check: STEPS_BETWEEN_MEMORY_CHECKS,
            run_bytes: 0,
            outcome: 0,
        }
    }

    #[inline]
    fn action(&self) -> Action {
        if self.position < self.planned { self.plan.moves[self.position].action } else { Action::Any }
    }

    fn drop_guidance(&mut self) {
        self.planned = self.planned.min(self.position);
    }

    #[inline]
    fn is_asleep(&self, thread: ThreadId) -> bool {
        self.sleepers.iter().any(|&(sleeper, _)| sleeper == thread)
    }

    #[inline]
    fn describe(&self, threads: &Threads, id: ThreadId, mut flags: Flags, width: u32) -> Operation {
        let thread = &threads[id];
        if threads.is_interrupted(id) {
            flags |= flag::GLOBAL_EFFECT;
        } else if threads.is_ready(id) {
            flags |= flag::READY;
        }
        if thread.op.kind == OpKind::Finish && threads.holds_locks(id) {
            flags |= flag::GLOBAL_EFFECT;
        }
        if thread.deadline != NEVER {
            flags |= flag::TIMED;
            if threads.is_woken_early(id) {
                flags |= flag::TIMEOUT_ELIGIBLE | if thread.eligible_at_once { flag::ELIGIBLE_AT_ONCE } else { 0 };
            }
        }
        let Op { kind, object, second, .. } = thread.op;
        let is_fixed = threads.probes.is_fixed;
        let has_two = matches!(kind, OpKind::CondWait | OpKind::FutexWake) && second != 0;
        if matches!(kind.space(), Space::Object | Space::Memory) && is_fixed(object) && (!has_two || is_fixed(second)) {
            flags |= flag::FIXED;
        }
        let classes = Classes::of(thread.op.kind, flags, &self.plan.rules);
        Operation { thread: id, op: thread.op, flags, classes, width }
    }

    /// Starts to note a step.
    #[inline]
    fn open_step(&mut self, threads: &mut Threads, step: Operation) {
        (threads.toggled, threads.skipped_point) = ([false; 2], false);
        if self.plan.rules.output {
            self.output = (threads.probes.output)();
        }
        self.step = Some(step);
    }

    /// Notes the step that is over, and wakes the sleepers that it conflicts with.
    #[inline]
    fn close_step(&mut self, threads: &mut Threads, ends_process: bool) {
        let Some(mut step) = self.step.take() else { return };
        let rules = &self.plan.rules;
        let (kind, next) = (step.op.kind, &threads[threads.current()]);
        let [closed, opened] = threads.toggled;
        step.flags |= (Flags::from(closed) * flag::CLOSED_QUEUE)
            | (Flags::from(opened) * flag::OPENED_QUEUE)
            | (Flags::from(next.no_progress) * flag::NO_PROGRESS);
        if next.deadline != NEVER {
            step.classes |= Classes::SETS_TIMER;
        }
        if ends_process && threads.alive() == 1 && kind != OpKind::Finish || threads.skipped_point {
            // With another thread still alive, there would have been one more step, such as an `Exit`.
            step.classes |= Classes::ALL;
        }
        if rules.output {
            // The end of the process decides what has been printed, too.
            if ends_process || (threads.probes.output)() != self.output {
                step.classes |= Classes::PRINTS;
            }
            if rules.resumes && acquires(next.op.kind) {
                step.classes |= Classes::BEGINS_WAIT;
            } else if !rules.resumes && releases(kind) && threads.alive() > 1 {
                step.flags |= flag::HIDES_RESUME;
            }
        }
        if opened && (wakes(kind) || step.classes.includes(Classes::ALL)) {
            self.woken_at.resize(threads.ids().len(), 0);
            for id in threads.ids() {
                let (thread, woken_at) = (&threads[id], &mut self.woken_at[id.index()]);
                let is_awake = is_woken(thread.op.kind) && !thread.finished && threads.is_ready(id);
                if is_awake && core::mem::replace(woken_at, thread.steps + 1) <= thread.steps {
                    threads.log.note(Note::Woke(id).encode());
                }
            }
        }
        if self.saw_timer && self.update_eligible_timers(threads, step.thread, true) && step.flags & flag::TIMED != 0 {
            // The end of this wait lifted its limit on the clock's jumps.
            step.classes |= Classes::ALL;
        }
        threads.log.note(Note::Step(step).encode());
        if !self.sleepers.is_empty() {
            let Op { object, second, .. } = step.op;
            let access_set = AccessSet::new(kind, object, second, step.flags & flag::TIMED != 0, step.classes);
            self.sleepers.retain(|(_, sleeper)| !sleeper.conflicts(&access_set));
        }
    }

    /// Updates the list of timers that may fire early, and says whether it gained the timer of a thread other than
    /// `ran`.
    fn update_eligible_timers(&mut self, threads: &mut Threads, ran: ThreadId, noting: bool) -> bool {
        let before = core::mem::take(&mut self.eligible_timers);
        let mut gained = false;
        for id in threads.ids() {
            if threads[id].deadline != NEVER && threads.is_woken_early(id) {
                self.eligible_timers.push(id);
                if noting && (id == ran || !before.contains(&id)) {
                    threads.log.note(Note::TimerEligible(id).encode());
                    gained |= id != ran;
                }
            }
        }
        gained
    }

    /// Notes what each thread is waiting to do.
    fn note_pending(&self, threads: &mut Threads) {
        for id in threads.ids() {
            if threads.is_waiting(id) || threads.is_candidate(id) {
                let blocked = !threads.is_candidate(id) && !self.spins.is_parked(id);
                let pending = self.describe(threads, id, Flags::from(blocked) * flag::BLOCKED, 0);
                threads.log.note(Note::Pending(pending).encode());
            }
        }
    }

    /// Writes the last notes.
    fn end(&mut self, threads: &mut Threads, outcome: Flags) {
        self.note_pending(threads);
        let outcome = self.outcome
            | outcome
            | (Flags::from(self.spins.ever_parked) * outcome::PARKED)
            | (Flags::from(self.spins.worn_out) * outcome::WORN_OUT)
            | (Flags::from(self.spins.ever_parked && self.backoffs.has_cycle()) * outcome::RETRY_LIVELOCK);
        let followed = self.planned.min(self.position);
        threads.log.note(Note::End { outcome, followed, process: self.process }.encode());
        self.exploring = false;
    }

    fn abandon(&mut self, threads: &mut Threads, outcome: Flags) -> Box<Halt> {
        self.close_step(threads, false);
        self.end(threads, outcome);
        Box::new(Halt { stop: Stop::Redundant, report: Report::default() })
    }

    /// Ends a run that needs too much memory. The search learns of that from the feedback.
    #[cold]
    fn check_memory(&mut self, threads: &Threads) -> OrHalt<()> {
        self.next_memory_check = threads.steps + STEPS_BETWEEN_MEMORY_CHECKS;
        self.run_bytes = (threads.probes.run_bytes)();
        if self.plan.max_bytes.is_some_and(|limit| self.run_bytes > limit) {
            self.exploring = false;
            return Err(Box::new(Halt { stop: Stop::Redundant, report: Report::default() }));
        }
        Ok(())
    }

    #[cold]
    fn diverge(&mut self, threads: &Threads, thread: ThreadId, now: &str) -> Box<Halt> {
        self.diverge_from(self.action(), threads, thread, now)
    }

    #[cold]
    fn diverge_from(&mut self, known: Action, threads: &Threads, thread: ThreadId, now: &str) -> Box<Halt> {
        self.exploring = false;
        let before = match known {
            Action::Repeat { check, .. } => {
                format!("could {}", OpKind::from_code(check.kind).map_or("run", OpKind::name))
            }
            Action::Answer(Answer { choice, options, .. }) => {
                format!("made a {} choice among {options}", choice.name())
            }
            _ => String::from("went on"),
        };
        let mut report = Report::new(format!(
            "the program did something else after the same {} steps, so it cannot be searched",
            threads.steps
        ));
        let thread = if thread.index() < threads.ids().len() { thread } else { threads.current() };
        let text = format!("{now}, where in an earlier run it {before}");
        let stack = alloc::vec![threads[thread].op.site];
        report.annotations.push(Annotation { role: Role::Culprit, thread, text, object: None, stack });
        report.help.push("look for input that changes from run to run: files, other processes, addresses".into());
        Box::new(Halt { stop: Stop::Diverged, report })
    }

    /// The thread that a run without preemption would pick from those that are free to run, and their number.
    #[inline]
    fn free_choice(&self, threads: &Threads) -> (Option<ThreadId>, u32) {
        let current = threads.current();
        let is_free = |id: ThreadId| !self.is_asleep(id) && !self.spins.is_parked(id);
        let continues = threads.would_preempt() && !self.spins.is_parked(current);
        if continues && self.plan.rules.preemptions.is_some_and(|bound| self.preemptions >= bound) {
            return if is_free(current) { (Some(current), 1) } else { (None, 0) };
        }
        let sleeping = self.sleepers.iter().filter(|&&(id, _)| threads.is_candidate(id) && !self.spins.is_parked(id));
        let width = self.spins.eligible(threads) - sleeping.count() as u32;
        if continues && !self.is_asleep(current) {
            return (Some(current), width);
        }
        let turn = |&id: &ThreadId| (threads.is_early(id), id.0.wrapping_sub(current.0).wrapping_sub(1));
        (threads.candidates().filter(|&id| is_free(id)).min_by_key(turn), width)
    }

    /// The thread that a wakeup sequence names, if it can do what is expected of it.
    #[inline]
    fn guided(&mut self, threads: &Threads, name: u64, check: Check) -> Option<ThreadId> {
        let current = threads.current();
        let named = if threads[current].name == name {
            Some(current)
        } else {
            threads.ids().find(|&id| threads[id].name == name)
        };
        let able = named.filter(|&id| threads.is_candidate(id) && Check::of(&threads[id].op) == check);
        // Time passes with every step, so steps do not quite commute for a program that has timers.
        if able.is_none() && !self.saw_timer {
            self.outcome |= outcome::SURPRISED;
        }
        able.filter(|&id| !self.is_asleep(id))
    }

    #[inline]
    fn repeat(&mut self, threads: &Threads, thread: ThreadId, check: Check, object: u64) -> OrHalt<ThreadId> {
        if thread.index() >= threads.ids().len() || !threads.is_candidate(thread) {
            return Err(self.diverge(threads, thread, "cannot run"));
        }
        let op = &threads[thread].op;
        if Check::of(op) != check {
            return Err(self.diverge(threads, thread, &format!("is about to {}", op.kind.name())));
        }
        if op.object != object {
            self.outcome |= outcome::MOVED;
        }
        Ok(thread)
    }

    fn put_to_sleep(&mut self, threads: &mut Threads) -> OrHalt<()> {
        if self.saw_timer {
            self.update_eligible_timers(threads, threads.current(), false);
        }
        for sleeper in self.plan.sleepers.iter().filter(|sleeper| sleeper.thread.index() < threads.ids().len()) {
            let thread = &threads[sleeper.thread];
            let Op { kind, object, second, .. } = thread.op;
            // A sleeping thread does not run here, so only this check can show that it announced another operation than
            // before.
            if Check::of(&thread.op) != sleeper.check {
                let known = Action::Repeat { thread: sleeper.thread, check: sleeper.check, object };
                return Err(self.diverge_from(known, threads, sleeper.thread, &format!("is about to {}", kind.name())));
            }
            let access_set = AccessSet::new(kind, object, second, thread.deadline != NEVER, sleeper.classes);
            self.sleepers.push((sleeper.thread, access_set));
        }
        Ok(())
    }

    /// Makes a move that is a step.
    #[inline]
    fn take_step(&mut self, threads: &mut Threads, mut flags: Flags) -> OrHalt<ThreadId> {
        self.close_step(threads, false);
        if self.position >= DEPTH_LIMIT {
            self.end(threads, outcome::CUT);
            return Ok(threads.unpreempted());
        }
        let is_new = self.position >= self.plan.branch;
        let noting = is_new || self.plan.notes_all;
        if self.position == self.plan.branch {
            self.put_to_sleep(threads)?;
        }
        self.alone = self.spins.eligible(threads) == 0;
        let (picked, width) = match self.action() {
            Action::Answer(_) => return Err(self.diverge(threads, threads.current(), "makes no choice")),
            action if self.alone => {
                if noting {
                    self.note_pending(threads);
                }
                if let Action::Guide { .. } | Action::Hint(_) = action {
                    self.drop_guidance();
                }
                flags |= flag::UNPARKS;
                (self.spins.unpark(threads), 1)
            }
            Action::Repeat { thread, check, object } => {
                (self.repeat(threads, thread, check, object)?, if is_new { self.free_choice(threads).1 } else { 0 })
            }
            action => {
                let (free, width) = self.free_choice(threads);
                let guided =
                    if let Action::Guide { name, check } = action { self.guided(threads, name, check) } else { None };
                if guided.is_none() {
                    self.drop_guidance();
                }
                (guided.or(free).ok_or_else(|| self.abandon(threads, 0))?, width)
            }
        };
        let current = threads.current();
        if self.plan.rules.preemptions.is_some() && picked != current && !self.spins.is_parked(current) {
            self.preemptions += u32::from(threads.would_preempt());
        }
        self.spins.release(picked);
        if noting {
            let step = self.describe(threads, picked, flags, width);
            self.open_step(threads, step);
        }
        self.position += 1;
        Ok(picked)
    }

    fn go_on_alone(&mut self, threads: &Threads) -> ThreadId {
        if self.spins.none_parked() {
            return threads.candidate(0);
        }
        threads.candidates().find(|&id| !self.spins.is_parked(id)).unwrap_or_else(|| self.spins.unpark(threads))
    }
}

impl Strategy for DporScheduler<'_> {
    fn begin(&mut self, threads: &mut Threads) {
        if !self.exploring {
            return;
        }
        self.last_step = self.plan.rules.max_depth.map_or(u64::MAX, |depth| threads.steps.saturating_add(depth));
        self.position = 1;
        // If the library has been loaded elsewhere, anything may have moved.
        let anchor = threads.probes.locals as usize as u64;
        if matches!(self.plan.moves.first(), Some(Move { action: Action::Repeat { object, .. }, .. }) if *object != anchor)
        {
            self.outcome |= outcome::MOVED;
        }
        if self.plan.branch == 0 || self.plan.notes_all {
            let op = Op::new(OpKind::Start, anchor, 0);
            let step =
                Operation { thread: threads.current(), op, flags: flag::UNPARKS, classes: Classes::ALL, width: 1 };
            self.open_step(threads, step);
        }
    }

    fn spawned(&mut self, threads: &mut Threads, child: ThreadId) {
        if self.step.is_some() {
            let name = threads[child].name;
            threads.log.note(Note::Spawned { name }.encode());
        }
    }

    fn pick(&mut self, threads: &mut Threads) -> OrHalt<ThreadId> {
        if threads.steps >= self.next_memory_check {
            self.check_memory(threads)?;
        }
        if !self.exploring {
            return Ok(threads.unpreempted());
        }
        let (rules, current) = (&self.plan.rules, threads.current());
        let thread = &threads[current];
        let resumes = thread.op.kind == OpKind::Resume;
        // Resume comes and goes with the schedule, so it is part of the release before it.
        if resumes && !rules.resumes && rules.reduction != Reduction::None && threads.is_candidate(current) {
            return Ok(current);
        }
        if threads.steps >= self.last_step {
            return Err(self.abandon(threads, outcome::CUT));
        }
        self.saw_timer |= thread.deadline != NEVER;
        let parking_rule = match self.plan.moves.get(self.position) {
            _ if self.alone => ParkingRule::Counts,
            Some(planned) if self.position <= self.plan.branch => ParkingRule::Record(planned.parks),
            _ => ParkingRule::Locals,
        };
        let parks =
            !resumes && !thread.finished && self.spins.watch(threads, self.timed_out, rules.spins, parking_rule);
        self.backoffs.announced(threads, parks);
        let picked = if self.alone && self.spins.eligible(threads) <= 1 {
            self.go_on_alone(threads)
        } else {
            self.take_step(threads, Flags::from(parks) * flag::PARKS)?
        };
        self.timed_out = self.saw_timer && !threads.is_ready(picked) && threads[picked].op.kind != OpKind::Sleep;
        self.backoffs.picked(picked, &threads[picked].op, self.timed_out);
        Ok(picked)
    }

    fn choose(&mut self, threads: &mut Threads, choice: ChoiceKind, options: u32) -> OrHalt<u32> {
        let is_spurious = matches!(choice, ChoiceKind::Spurious | ChoiceKind::WeakFailure);
        // An unparked thread must make progress, so it gets no spurious failure and no stale read.
        let must_progress = self.alone && self.spins.ever_parked && (is_spurious || choice == ChoiceKind::Store);
        if !self.exploring || must_progress {
            return Ok(0);
        }
        if self.position >= DEPTH_LIMIT {
            self.close_step(threads, false);
            self.end(threads, outcome::CUT);
            return Ok(0);
        }
        let is_past_bound = is_spurious && self.was_spurious || choice.is_fault() && self.faults == EXPLORED_FAULTS;
        let options = if is_past_bound { 1 } else { options };
        let answer = match self.action() {
            Action::Answer(known) if (known.choice, known.options) == (choice, options) => known.answer,
            Action::Answer(_) | Action::Repeat { .. } => {
                let now = format!("makes a {} choice among {options}", choice.name());
                return Err(self.diverge(threads, threads.current(), &now));
            }
            Action::Hint(answer) if answer < options => answer,
            _ => {
                self.drop_guidance();
                0
            }
        };
        self.was_spurious |= is_spurious && answer != 0;
        self.faults += u8::from(choice.is_fault() && answer != 0);
        if self.step.is_some() {
            threads.log.note(Note::Answered(Answer { choice, options, answer }).encode());
        }
        self.position += 1;
        Ok(answer)
    }

    fn finish(&mut self, threads: &mut Threads) -> OrHalt<Feedback> {
        let current = threads.current();
        if self.exploring && self.position > 0 {
            if self.position <= self.plan.branch || matches!(self.action(), Action::Answer(_)) {
                return Err(self.diverge(threads, current, "ends the process"));
            }
            self.close_step(threads, true);
            let abrupt = threads.candidates().any(|id| id != current);
            self.end(threads, Flags::from(abrupt) * outcome::ABRUPT);
        }
        let mut feedback = [self.process, 0, 0, 0];
        feedback[RUN_BYTES] = self.run_bytes;
        Ok(feedback)
    }

    fn forked(&mut self, _threads: &mut Threads, process: &[u32]) {
        self.process = process_hash(process);
        self.exploring = self.position == 0 && self.plan.process.is_none_or(|explored| explored == self.process);
        self.step = None;
    }
}
