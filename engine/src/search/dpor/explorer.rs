//! One worker's depth-first search.

use alloc::vec::Vec;

use super::Spec;
use super::races::Race;
use super::reversal::{Reversal, independent};
use super::shard::Share;
use super::sharing::{Findings, Progress, Request, Work};
use super::stack::Stack;
use super::trace::{Index, Trace};
use crate::Set;
use crate::format::channel::fact;
use crate::format::ending::{Ending, Stop};
use crate::job::{self, Job, Run};
use crate::search::Search;
use crate::strategy::dpor::access_set::Classes;
use crate::strategy::dpor::note::{Flags, Note, flag, outcome};
use crate::strategy::dpor::plan::{Plan, Reduction};
use crate::strategy::dpor::scheduler::{RUN_BYTES, process_hash};
use crate::strategy::processes::ALTERNATIVES;

/// The memory limit is checked this often while a long run is read.
const NOTES_BETWEEN_CHECKS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Idle,
    /// The top of the stack is the next run.
    Prepared,
    /// The stack is the latest run.
    Explored,
}

pub(super) struct Explorer {
    pub spec: Spec,
    pub phase: Phase,
    pub stack: Stack,
    pub trace: Trace,
    reversal: Reversal,
    pub share: Share,
    pub process: Option<u64>,
    /// Whether the trace is of another task, or empty.
    pub is_fresh: bool,
    pub disowns: bool,
    /// Whether the pool has yet to learn the step that the task began with.
    pub owes_start: bool,
    /// Runs since the task began.
    pub runs: u64,
    /// For frozen frames, the names of threads that some worker will run from there.
    pub claimed: Set<(usize, u64)>,
    pub progress: Progress,
    /// The size of the longest log so far, whose pages stay in memory.
    log_bytes: usize,
    /// The most that the library has taken within a run, which stays in memory too.
    run_bytes: usize,
}

impl Explorer {
    pub fn new(spec: Spec) -> Explorer {
        Explorer {
            spec,
            phase: Phase::Idle,
            stack: Stack::default(),
            trace: Trace::new(),
            reversal: Reversal::default(),
            share: Share::WHOLE,
            process: None,
            is_fresh: true,
            disowns: false,
            owes_start: false,
            runs: 0,
            claimed: Set::default(),
            progress: Progress::default(),
            log_bytes: 0,
            run_bytes: 0,
        }
    }

    fn findings(&mut self) -> &mut Findings {
        &mut self.progress.findings
    }

    /// Marks a frame so that every thread outside its sleep set is explored from it.
    fn want_rest(&mut self, depth: usize) {
        let frame = &mut self.stack.frames[depth];
        if frame.width > 1
            && !frame.sealed
            && !core::mem::replace(&mut frame.wants_rest, true)
            && depth < self.stack.frozen
        {
            self.progress.requests.push(Request { depth, work: Work::Rest });
        }
    }

    /// Reads the notes of a run, and gives the first step that is new. None means that memory has run out.
    fn read(&mut self, run: &Run<'_>, followed: usize, notes_all: bool) -> Option<Index> {
        let from = if notes_all { 0 } else { self.stack.frames[self.stack.branch()].step };
        self.trace.truncate(from);
        let (from, finds_races) = (self.trace.len(), self.spec.rules.reduction == Reduction::Dpor);
        self.log_bytes = self.log_bytes.max(size_of_val(run.events));
        for (index, events) in run.events.chunks(NOTES_BETWEEN_CHECKS).enumerate() {
            if index > 0 && self.is_out_of_memory() {
                return None;
            }
            events.iter().filter_map(Note::decode).for_each(|note| self.trace.add(note, finds_races));
        }
        self.stack.absorb(&mut self.trace, from, followed);
        Some(from)
    }

    /// Marks the frames from which all threads must be explored, because races do not reveal their other branches.
    fn widen(&mut self, from: Index, outcome: Flags) {
        if outcome & outcome::CUT != 0 && self.spec.rules.max_depth.is_some() {
            // A race shows only once both of its steps have run, and the bound may keep one out.
            self.trace.maybe_racing.extend(0..self.trace.len());
        } else if self.spec.rules.reduction != Reduction::Dpor {
            self.trace.maybe_racing.extend(from..self.trace.len());
        }
        while let Some(index) = self.trace.maybe_racing.pop() {
            if !self.trace.step(index).is_pending {
                self.want_rest(self.trace.step(index).frame as usize);
            }
        }
        if outcome & outcome::ABRUPT != 0 {
            // The run hides what the other threads would have done, so they get to run with the last step held back.
            let last = self.stack.branch();
            self.want_rest(last);
            self.stack.frames[last].explored.iter_mut().for_each(|step| step.foreign = true);
        }
    }

    /// Every race is looked at again, since its reversal takes in the later steps that are independent of it.
    fn reverse_races(&mut self, from: Index) {
        for rank in 0..self.trace.races.len() {
            let mut race = self.trace.races[rank];
            if race.settled {
                continue;
            }
            let depth = self.trace.step(race.first).frame as usize;
            let is_same = (1..from).contains(&race.reach)
                && independent(&self.trace, race.first, from, self.trace.len()).next().is_none();
            if self.stack.frames[depth].sealed {
                race.settled = true;
            } else if depth < self.stack.frozen {
                self.request_reversal(&race, depth);
                race.settled = true;
            } else if !is_same {
                self.plan_reversal(&mut race, depth);
            }
            self.trace.races[rank] = race;
        }
    }

    #[inline]
    fn plan_reversal(&mut self, race: &mut Race, depth: usize) {
        let (trace, reversal) = (&self.trace, &mut self.reversal);
        race.reach = reversal.fill(trace, race, trace.len());
        for sleeper in self.stack.sleepers_of(depth) {
            match reversal.find(trace, |step| step.thread == sleeper.thread) {
                Some(position) if reversal.is_initial(trace, position) => {
                    race.settled = reversal.steps()[position] <= race.second;
                    return;
                }
                None if !sleeper.foreign && reversal.commutes_with(trace, &sleeper.access_set) => return,
                _ => {}
            }
        }
        let budget = self.spec.sequence_budget as usize;
        self.stack.trees.insert(&mut self.stack.frames[depth].pending, trace, reversal, budget);
    }

    /// As in source-set DPOR, some thread that can start the reversal has to run from the frame.
    fn request_reversal(&mut self, race: &Race, depth: usize) {
        let (trace, reversal) = (&self.trace, &mut self.reversal);
        reversal.fill(trace, race, race.second);
        let is_taken = |position: usize| {
            let step = trace.step(reversal.steps()[position]);
            let asleep = self.stack.sleepers_of(depth).iter().any(|sleeper| sleeper.thread == step.thread);
            (asleep || self.claimed.contains(&(depth, step.name))) && reversal.is_initial(trace, position)
        };
        if !(0..reversal.steps().len()).any(is_taken) {
            self.claimed.insert((depth, trace.step(reversal.steps()[0]).name));
            let actions = reversal.actions(trace).map(|(action, _)| action).collect();
            self.progress.requests.push(Request { depth, work: Work::Sequence(actions) });
        }
    }

    #[inline]
    fn is_out_of_memory(&mut self) -> bool {
        let sizes = self.trace.sizes().chain(self.stack.sizes());
        let (total, largest) = sizes
            .fold((self.log_bytes + self.run_bytes, 0), |(total, largest), size| (total + size, size.max(largest)));
        // A vector that grows exists twice while it is copied.
        let is_out = (total + largest) as u64 > self.spec.max_memory;
        if is_out {
            self.findings().out_of_memory = true;
            self.phase = Phase::Idle;
        }
        is_out
    }

    fn update_findings(&mut self, run: &Run<'_>, from: Index, outcome: Flags, process: u64) {
        let ending = run.facts.ending;
        let findings = &mut self.progress.findings;
        if outcome & outcome::CUT != 0 {
            findings.cut += 1;
        } else if ending == Ending::Stopped(Stop::Redundant) {
            findings.redundant += 1;
        }
        findings.parked |= outcome & outcome::PARKED != 0;
        findings.worn_out |= outcome & outcome::WORN_OUT != 0;
        findings.retry_livelock |= outcome & outcome::RETRY_LIVELOCK != 0;
        findings.surprised |= outcome & outcome::SURPRISED != 0;
        findings.other_processes |= if process == process_hash(&[]) {
            run.facts.flags & fact::DESCENDANT_CHOSE != 0
        } else {
            ![0, process].contains(&run.facts.feedback[0])
        };
        if self.spec.rules.output && self.spec.rules.reduction != Reduction::None {
            // A deadlock counts as output, but comes only once the thread has announced its next operation.
            let last = self.stack.frames[self.stack.branch()].step;
            let until = if ending == Ending::Stopped(Stop::Deadlock) { last } else { self.trace.len() };
            findings.output_follows_release |= (from..until)
                .map(|index| self.trace.step(index))
                .any(|step| step.has(flag::HIDES_RESUME) && step.access_set.classes.includes(Classes::PRINTS));
        }
    }
}

impl Search for Explorer {
    fn next(&mut self, job: &mut Job) -> bool {
        if self.phase == Phase::Idle || (self.phase == Phase::Explored && !self.stack.backtrack()) {
            self.phase = Phase::Idle;
            return false;
        }
        self.phase = Phase::Prepared;
        if !matches!(job.plan, job::Plan::Explore(_)) {
            job.plan = job::Plan::Explore(Plan::default());
        }
        if let job::Plan::Explore(plan) = &mut job.plan {
            (plan.rules, plan.process) = (self.spec.rules, self.process);
            plan.max_bytes = Some(self.spec.max_memory);
            plan.notes_all = self.is_fresh || self.trace.addresses_move;
            self.stack.write(plan);
        }
        true
    }

    fn digest(&mut self, _job: &Job, run: &Run<'_>) {
        (self.phase, self.disowns) = (Phase::Explored, false);
        let findings = self.findings();
        findings.alternatives = findings.alternatives.max(run.facts.feedback[ALTERNATIVES] as u32);
        let run_bytes = run.facts.feedback[RUN_BYTES] as usize;
        if run_bytes > self.run_bytes {
            self.run_bytes = run_bytes;
            if self.is_out_of_memory() {
                return;
            }
        }
        let notes_all = self.is_fresh || self.trace.addresses_move;
        let end = run.events.iter().rev().find_map(Note::decode);
        let whole = run.facts.flags & fact::LOG_OVERFLOWED == 0;
        let Some(Note::End { outcome, followed, process }) = end.filter(|_| whole) else {
            // A program that never has a choice leaves no notes.
            let had_choices = !self.stack.frames.is_empty() || run.facts.threads > 1 || end.is_some();
            self.findings().lost += u64::from(had_choices);
            self.stack.drop_guide();
            self.report_start();
            return self.keep_if_first();
        };
        if outcome & outcome::MOVED != 0 && !notes_all {
            (self.trace.addresses_move, self.disowns, self.phase) = (true, true, Phase::Prepared);
            return;
        }
        let Some(from) = self.read(run, followed, notes_all) else { return };
        (self.process, self.is_fresh) = (Some(process), false);
        self.runs += 1;
        self.report_start();
        self.update_findings(run, from, outcome, process);
        self.widen(from, outcome);
        if self.narrow() && !self.is_out_of_memory() {
            self.reverse_races(from);
        }
    }

    fn disowns(&self) -> bool {
        self.disowns
    }

    fn exchange(&mut self, message: &[u8]) -> Vec<u8> {
        let progress = postcard::from_bytes(message).ok().map(|order| self.apply(order));
        progress.and_then(|progress| postcard::to_allocvec(&progress).ok()).unwrap_or_default()
    }
}
