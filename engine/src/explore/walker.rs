//! The strategy: it repeats a prefix, follows a wakeup sequence, goes on around the sleepers, and notes what it saw.
//!
//! From the start, and after a revival, one thread may run alone. Nothing can race with those steps, so they are
//! one step to the search, however many there are.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;

use smallvec::SmallVec;

use super::footprint::{Classes, Footprint, acquires, is_woken, releases, wakes};
use super::note::{Flags, Note, Operation, flag, outcome};
use super::plan::{Action, Answer, Check, DEPTH_LIMIT, Move, Plan, Reduction};
use super::spins::{Judge, Spins};
use crate::format::ending::Stop;
use crate::format::report::{Clue, Report, Role};
use crate::mix;
use crate::model::{Board, NEVER, Op, OpKind, Space, ThreadId};
use crate::strategy::{Choice, Feedback, Halt, Question, Strategy};

pub(super) fn process_hash(path: &[u32]) -> u64 {
    path.iter().fold(1, |hash, &ordinal| mix(hash, ordinal.into()))
}

pub(super) struct Walker<'plan> {
    plan: &'plan Plan,
    process: u64,
    /// False in other processes, and once the last note is written.
    exploring: bool,
    /// Moves made so far, and how many of the plan's are still to be trusted.
    position: usize,
    planned: usize,
    last_step: u64,
    /// The running step, if it is to be noted.
    step: Option<Operation>,
    output: u64,
    sleepers: SmallVec<[(ThreadId, Footprint); 4]>,
    spins: Spins,
    alone: bool,
    timed_out: bool,
    saw_timer: bool,
    ripe: SmallVec<[ThreadId; 4]>,
    preemptions: u32,
    was_spurious: bool,
    outcome: Flags,
}

impl<'plan> Walker<'plan> {
    pub fn new(plan: &'plan Plan, process: &[u32]) -> Walker<'plan> {
        let process = process_hash(process);
        Walker {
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
            alone: true,
            timed_out: false,
            saw_timer: false,
            ripe: SmallVec::new(),
            preemptions: 0,
            was_spurious: false,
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
    fn describe(&self, board: &Board, id: ThreadId, mut flags: Flags, width: u32) -> Operation {
        let thread = &board[id];
        if board.is_interrupted(id) {
            flags |= flag::SWEEPING;
        } else if board.is_ready(id) {
            flags |= flag::READY;
        }
        if thread.op.kind == OpKind::Finish && board.holds_locks(id) {
            flags |= flag::SWEEPING;
        }
        if thread.deadline != NEVER {
            flags |= flag::TIMED;
            if board.is_loose(id) {
                flags |= flag::RIPE | if thread.ripe_at_once { flag::RIPE_AT_ONCE } else { 0 };
            }
        }
        let Op { kind, object, second, .. } = thread.op;
        let is_fixed = board.probes.is_fixed;
        let has_two = matches!(kind, OpKind::CondWait | OpKind::FutexWake) && second != 0;
        if matches!(kind.space(), Space::Object | Space::Memory) && is_fixed(object) && (!has_two || is_fixed(second)) {
            flags |= flag::FIXED;
        }
        let classes = Classes::of(thread.op.kind, flags, &self.plan.rules);
        Operation { thread: id, op: thread.op, flags, classes, width }
    }

    /// Starts to note a step.
    #[inline]
    fn open_step(&mut self, board: &mut Board, step: Operation) {
        board.toggled = [false; 2];
        if self.plan.rules.output {
            self.output = (board.probes.output)();
        }
        self.step = Some(step);
    }

    /// Notes the step that is over, and wakes the sleepers that it conflicts with.
    #[inline]
    fn close_step(&mut self, board: &mut Board, ends_process: bool) {
        let Some(mut step) = self.step.take() else { return };
        let rules = &self.plan.rules;
        let (kind, next) = (step.op.kind, &board[board.current()]);
        let [closed, opened] = board.toggled;
        step.flags |= (Flags::from(closed) * flag::CLOSED_GATE)
            | (Flags::from(opened) * flag::OPENED_GATE)
            | (Flags::from(next.futile) * flag::FUTILE);
        if next.deadline != NEVER {
            step.classes |= Classes::SETS_TIMER;
        }
        if ends_process && board.alive() == 1 && kind != OpKind::Finish {
            // With another thread still alive, there would have been a step of kind `Exit`.
            step.classes |= Classes::ALL;
        }
        if rules.output {
            // The end of the process decides what has been printed, too.
            if ends_process || (board.probes.output)() != self.output {
                step.classes |= Classes::PRINTS;
            }
            if rules.resumes && acquires(next.op.kind) {
                step.classes |= Classes::BEGINS_WAIT;
            } else if !rules.resumes && releases(kind) && board.alive() > 1 {
                step.flags |= flag::HIDES_RESUME;
            }
        }
        if opened && (wakes(kind) || step.classes.includes(Classes::ALL)) {
            for id in board.ids() {
                if is_woken(board[id].op.kind) && !board[id].finished && board.is_ready(id) {
                    board.log.note(Note::Woke(id).encode());
                }
            }
        }
        if self.saw_timer && self.find_ripe(board, step.thread, true) && step.flags & flag::TIMED != 0 {
            // The end of this wait lifted its limit on the clock's jumps.
            step.classes |= Classes::ALL;
        }
        board.log.note(Note::Step(step).encode());
        if !self.sleepers.is_empty() {
            let Op { object, second, .. } = step.op;
            let footprint = Footprint::new(kind, object, second, step.flags & flag::TIMED != 0, step.classes);
            self.sleepers.retain(|(_, sleeper)| !sleeper.conflicts(&footprint));
        }
    }

    /// Brings the list of timers that may fire up to date, and says whether it gained one of another thread.
    fn find_ripe(&mut self, board: &mut Board, ran: ThreadId, noting: bool) -> bool {
        let before = core::mem::take(&mut self.ripe);
        let mut gained = false;
        for id in board.ids() {
            if board[id].deadline != NEVER && board.is_loose(id) {
                self.ripe.push(id);
                if noting && (id == ran || !before.contains(&id)) {
                    board.log.note(Note::Ripened(id).encode());
                    gained |= id != ran;
                }
            }
        }
        gained
    }

    /// Notes what each thread is waiting to do.
    fn note_pending(&self, board: &mut Board) {
        for id in board.ids() {
            if board.is_waiting(id) || board.is_candidate(id) {
                let blocked = !board.is_candidate(id) && !self.spins.is_parked(id);
                let pending = self.describe(board, id, Flags::from(blocked) * flag::BLOCKED, 0);
                board.log.note(Note::Pending(pending).encode());
            }
        }
    }

    /// Writes the last notes.
    fn end(&mut self, board: &mut Board, outcome: Flags) {
        self.note_pending(board);
        let outcome = self.outcome
            | outcome
            | (Flags::from(self.spins.ever_parked) * outcome::PARKED)
            | (Flags::from(self.spins.worn_out) * outcome::WORN_OUT);
        let followed = self.planned.min(self.position);
        board.log.note(Note::End { outcome, followed, process: self.process }.encode());
        self.exploring = false;
    }

    fn abandon(&mut self, board: &mut Board, outcome: Flags) -> Box<Halt> {
        self.close_step(board, false);
        self.end(board, outcome);
        Box::new(Halt { stop: Stop::Redundant, report: Report::default() })
    }

    #[cold]
    fn diverge(&mut self, board: &Board, thread: ThreadId, now: &str) -> Box<Halt> {
        self.diverge_from(self.action(), board, thread, now)
    }

    #[cold]
    fn diverge_from(&mut self, known: Action, board: &Board, thread: ThreadId, now: &str) -> Box<Halt> {
        self.exploring = false;
        let before = match known {
            Action::Repeat { check, .. } => {
                format!("could {}", OpKind::from_code(check.kind).map_or("run", OpKind::name))
            }
            Action::Answer(Answer { question, options, .. }) => {
                format!("made a {} choice among {options}", question.name())
            }
            _ => String::from("went on"),
        };
        let mut report = Report::new(format!(
            "the program did something else after the same {} steps, so it cannot be searched",
            board.steps
        ));
        let thread = if thread.index() < board.ids().len() { thread } else { board.current() };
        let text = format!("{now}, where in an earlier run it {before}");
        let stack = alloc::vec![board[thread].op.site];
        report.clues.push(Clue { role: Role::Culprit, thread, text, object: None, stack });
        report.help.push("look for input that changes from run to run: files, other processes, addresses".into());
        Box::new(Halt { stop: Stop::Diverged, report })
    }

    /// The thread that a run without preemption would pick from those that are free to run, and their number.
    #[inline]
    fn free_choice(&self, board: &Board) -> (Option<ThreadId>, u32) {
        let current = board.current();
        let is_free = |id: ThreadId| !self.is_asleep(id) && !self.spins.is_parked(id);
        let holds_on = board.would_preempt() && !self.spins.is_parked(current);
        if holds_on && self.plan.rules.preemptions.is_some_and(|bound| self.preemptions >= bound) {
            return if is_free(current) { (Some(current), 1) } else { (None, 0) };
        }
        let resting = self.sleepers.iter().filter(|&&(id, _)| board.is_candidate(id) && !self.spins.is_parked(id));
        let width = self.spins.eligible(board) - resting.count() as u32;
        if holds_on && !self.is_asleep(current) {
            return (Some(current), width);
        }
        let turn = |&id: &ThreadId| (board.is_early(id), id.0.wrapping_sub(current.0).wrapping_sub(1));
        (board.candidates().filter(|&id| is_free(id)).min_by_key(turn), width)
    }

    /// The thread that a wakeup sequence names, if it can do what is expected of it.
    #[inline]
    fn guided(&mut self, board: &Board, name: u64, check: Check) -> Option<ThreadId> {
        let current = board.current();
        let named =
            if board[current].name == name { Some(current) } else { board.ids().find(|&id| board[id].name == name) };
        let able = named.filter(|&id| board.is_candidate(id) && Check::of(&board[id].op) == check);
        // Time passes with every step, so steps do not quite commute for a program that has timers.
        if able.is_none() && !self.saw_timer {
            self.outcome |= outcome::SURPRISED;
        }
        able.filter(|&id| !self.is_asleep(id))
    }

    #[inline]
    fn repeat(&mut self, board: &Board, thread: ThreadId, check: Check, object: u64) -> Choice<ThreadId> {
        if thread.index() >= board.ids().len() || !board.is_candidate(thread) {
            return Err(self.diverge(board, thread, "cannot run"));
        }
        let op = &board[thread].op;
        if Check::of(op) != check {
            return Err(self.diverge(board, thread, &format!("is about to {}", op.kind.name())));
        }
        if op.object != object {
            self.outcome |= outcome::MOVED;
        }
        Ok(thread)
    }

    fn put_to_sleep(&mut self, board: &mut Board) -> Choice<()> {
        if self.saw_timer {
            self.find_ripe(board, board.current(), false);
        }
        for sleeper in self.plan.sleepers.iter().filter(|sleeper| sleeper.thread.index() < board.ids().len()) {
            let thread = &board[sleeper.thread];
            let Op { kind, object, second, .. } = thread.op;
            // A sleeper does not run here, so nothing else would show that it has changed its mind.
            if Check::of(&thread.op) != sleeper.check {
                let known = Action::Repeat { thread: sleeper.thread, check: sleeper.check, object };
                return Err(self.diverge_from(known, board, sleeper.thread, &format!("is about to {}", kind.name())));
            }
            let footprint = Footprint::new(kind, object, second, thread.deadline != NEVER, sleeper.classes);
            self.sleepers.push((sleeper.thread, footprint));
        }
        Ok(())
    }

    /// Makes a move that is a step.
    #[inline]
    fn take_turn(&mut self, board: &mut Board, mut flags: Flags) -> Choice<ThreadId> {
        self.close_step(board, false);
        if self.position >= DEPTH_LIMIT {
            self.end(board, outcome::CUT);
            return Ok(board.unpreempted());
        }
        let is_new = self.position >= self.plan.branch;
        let noting = is_new || self.plan.notes_all;
        if self.position == self.plan.branch {
            self.put_to_sleep(board)?;
        }
        self.alone = self.spins.eligible(board) == 0;
        let (picked, width) = match self.action() {
            Action::Answer(_) => return Err(self.diverge(board, board.current(), "makes no choice")),
            action if self.alone => {
                if noting {
                    self.note_pending(board);
                }
                if let Action::Guide { .. } | Action::Hint(_) = action {
                    self.drop_guidance();
                }
                flags |= flag::REVIVES;
                (self.spins.revive(board), 1)
            }
            Action::Repeat { thread, check, object } => {
                (self.repeat(board, thread, check, object)?, if is_new { self.free_choice(board).1 } else { 0 })
            }
            action => {
                let (free, width) = self.free_choice(board);
                let guided =
                    if let Action::Guide { name, check } = action { self.guided(board, name, check) } else { None };
                if guided.is_none() {
                    self.drop_guidance();
                }
                (guided.or(free).ok_or_else(|| self.abandon(board, 0))?, width)
            }
        };
        let current = board.current();
        if self.plan.rules.preemptions.is_some() && picked != current && !self.spins.is_parked(current) {
            self.preemptions += u32::from(board.would_preempt());
        }
        self.spins.release(picked);
        if noting {
            let step = self.describe(board, picked, flags, width);
            self.open_step(board, step);
        }
        self.position += 1;
        Ok(picked)
    }

    fn go_on_alone(&mut self, board: &Board) -> ThreadId {
        if self.spins.none_parked() {
            return board.candidate(0);
        }
        board.candidates().find(|&id| !self.spins.is_parked(id)).unwrap_or_else(|| self.spins.revive(board))
    }
}

impl Strategy for Walker<'_> {
    fn begin(&mut self, board: &mut Board) {
        if !self.exploring {
            return;
        }
        self.last_step = self.plan.rules.max_depth.map_or(u64::MAX, |depth| board.steps.saturating_add(depth));
        self.position = 1;
        // If the library has been loaded elsewhere, anything may have moved.
        let anchor = board.probes.locals as usize as u64;
        if matches!(self.plan.moves.first(), Some(Move { action: Action::Repeat { object, .. }, .. }) if *object != anchor)
        {
            self.outcome |= outcome::MOVED;
        }
        if self.plan.branch == 0 || self.plan.notes_all {
            let op = Op::new(OpKind::Start, anchor, 0);
            let step = Operation { thread: board.current(), op, flags: flag::REVIVES, classes: Classes::ALL, width: 1 };
            self.open_step(board, step);
        }
    }

    fn spawned(&mut self, board: &mut Board, child: ThreadId) {
        if self.step.is_some() {
            let name = board[child].name;
            board.log.note(Note::Spawned { name }.encode());
        }
    }

    fn pick(&mut self, board: &mut Board) -> Choice<ThreadId> {
        if !self.exploring {
            return Ok(board.unpreempted());
        }
        let (rules, current) = (&self.plan.rules, board.current());
        let thread = &board[current];
        let resumes = thread.op.kind == OpKind::Resume;
        // Resume comes and goes with the schedule, so it is part of the release before it.
        if resumes && !rules.resumes && rules.reduction != Reduction::None && board.is_candidate(current) {
            return Ok(current);
        }
        if board.steps >= self.last_step {
            return Err(self.abandon(board, outcome::CUT));
        }
        self.saw_timer |= thread.deadline != NEVER;
        let judge = match self.plan.moves.get(self.position) {
            _ if self.alone => Judge::Counts,
            Some(planned) if self.position <= self.plan.branch => Judge::Record(planned.parks),
            _ => Judge::Locals,
        };
        let parks = !resumes && !thread.finished && self.spins.watch(board, self.timed_out, rules.spins, judge);
        let picked = if self.alone && self.spins.eligible(board) <= 1 {
            self.go_on_alone(board)
        } else {
            self.take_turn(board, Flags::from(parks) * flag::PARKS)?
        };
        self.timed_out = self.saw_timer && !board.is_ready(picked) && board[picked].op.kind != OpKind::Sleep;
        Ok(picked)
    }

    fn choose(&mut self, board: &mut Board, question: Question, options: u32) -> Choice<u32> {
        let is_spurious = matches!(question, Question::Spurious | Question::WeakFailure);
        // A thread that had to be revived must get on, so nothing fails it without a reason.
        let needs_luck = self.alone && self.spins.ever_parked && (is_spurious || question == Question::Store);
        if !self.exploring || needs_luck {
            return Ok(0);
        }
        if self.position >= DEPTH_LIMIT {
            self.close_step(board, false);
            self.end(board, outcome::CUT);
            return Ok(0);
        }
        let options = if is_spurious && self.was_spurious { 1 } else { options };
        let answer = match self.action() {
            Action::Answer(known) if (known.question, known.options) == (question, options) => known.answer,
            Action::Answer(_) | Action::Repeat { .. } => {
                let now = format!("makes a {} choice among {options}", question.name());
                return Err(self.diverge(board, board.current(), &now));
            }
            Action::Hint(answer) if answer < options => answer,
            _ => {
                self.drop_guidance();
                0
            }
        };
        self.was_spurious |= is_spurious && answer != 0;
        if self.step.is_some() {
            board.log.note(Note::Answered(Answer { question, options, answer }).encode());
        }
        self.position += 1;
        Ok(answer)
    }

    fn finish(&mut self, board: &mut Board) -> Choice<Feedback> {
        let current = board.current();
        if self.exploring && self.position > 0 {
            if self.position <= self.plan.branch || matches!(self.action(), Action::Answer(_)) {
                return Err(self.diverge(board, current, "ends the process"));
            }
            self.close_step(board, true);
            let abrupt = board.candidates().any(|id| id != current);
            self.end(board, Flags::from(abrupt) * outcome::ABRUPT);
        }
        Ok([self.process, 0, 0, 0])
    }

    fn forked(&mut self, _board: &mut Board, process: &[u32]) {
        self.process = process_hash(process);
        self.exploring = self.position == 0 && self.plan.process.is_none_or(|explored| explored == self.process);
        self.step = None;
    }
}
