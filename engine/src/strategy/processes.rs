//! Which process goes on. The strategies for threads know nothing of this choice, so a seed gives a program's threads
//! the same schedule whether or not a shell has started it.
//!
//! Whichever process runs makes the pick, so all state is plain data that the processes share.

mod sampling;
#[cfg(test)]
mod tests;

use alloc::vec::Vec;

use self::sampling::Sampling;
use super::follow::{Outline, ProcessOutline, Progress, SplitMix};
use crate::format::schedule::{Part, Step};
use crate::format::seed::Seed;
use crate::mix;
use crate::model::event::flag;
use crate::model::processes::{MOST_PROCESSES, Processes, Slot, State};
use crate::model::{NEVER, OpKind};

/// The word of a run's feedback that has [`ProcessOrder::alternatives`], in an exhaustive search.
pub const ALTERNATIVES: usize = 1;
/// The word that has the hash of the schedule, in a random search.
pub const FINGERPRINT: usize = 0;

/// Where the picks come from.
#[derive(Clone, Copy)]
pub enum ProcessPlan<'plan> {
    /// A process runs until it waits or gives way, and then the next in turn does.
    Unpreempted,
    Seed(Seed),
    Strict(&'plan Part),
    Loose(&'plan Outline, &'plan ProcessOutline),
    /// A branch of an exhaustive search. Each pick offers *alternatives* to the unpreempted one. The run passes over as
    /// many as the first number says and takes the next, and then does the same for the second number, and so on.
    Deviations(&'plan [u32]),
}

/// What a plan remembers of one process.
#[derive(Clone, Copy, Debug, Default)]
struct Record {
    /// One more than the id of the process that the record is for.
    owner: u32,
    priority: u64,
    progress: Progress,
    /// No earlier turn of the outline is left for it.
    turn: usize,
}

/// Zeros are the state at the start of a run.
#[derive(Debug)]
#[repr(C)]
pub struct ProcessOrder {
    /// Whether some pick has had several options. Only the steps from then on belong to the schedule.
    pub has_begun: bool,
    /// The [`flag`]s of the latest pick.
    flags: u16,
    pub steps: u64,
    /// The process that took the latest step.
    last: Slot,
    /// Whether that step has been followed by a pick that came to nothing.
    has_picked: bool,
    rng: SplitMix,
    /// How many processes have dropped to the lowest priority.
    demotions: u64,
    deviations_made: usize,
    /// Whether the latest pick was a deviation, and whether one has come to nothing.
    is_deviating: bool,
    is_redundant: bool,
    alternatives: u32,
    records: [Record; MOST_PROCESSES],
}

impl Default for ProcessOrder {
    fn default() -> ProcessOrder {
        ProcessOrder {
            has_begun: false,
            flags: 0,
            steps: 0,
            last: Slot(0),
            has_picked: false,
            rng: SplitMix(0),
            demotions: 0,
            deviations_made: 0,
            is_deviating: false,
            is_redundant: false,
            alternatives: 0,
            records: [Record::default(); MOST_PROCESSES],
        }
    }
}

/// The options of one pick.
struct Options {
    /// The first is the pick of a run without preemption.
    candidates: Vec<Slot>,
    /// The processes whose timers may fire early.
    early: Vec<Slot>,
    /// Whether the first candidate took the latest step, and could go on.
    continues: bool,
}

impl Options {
    fn of(processes: &Processes, last: Slot) -> Options {
        let living = processes.living();
        let (older, younger) = living.split_at(living.partition_point(|&it| processes[it].id <= processes[last].id));
        let mut candidates: Vec<Slot> =
            younger.iter().chain(older).copied().filter(|&slot| processes.is_candidate(slot)).collect();
        let is_ready = candidates.last() == Some(&last) && processes[last].state == State::Ready;
        let continues = is_ready && !processes[last].yields;
        if continues {
            candidates.rotate_right(1);
        } else if is_ready && candidates.len() > 1 {
            candidates.pop();
        }
        let sleepers =
            processes.blocked().filter(|&(slot, wait)| !processes.is_candidate(slot) && wait.deadline != NEVER);
        let mut early: Vec<Slot> = sleepers.map(|(slot, _)| slot).collect();
        if !early.is_empty() {
            let horizon = processes.jump_horizon();
            early.retain(|&slot| processes[slot].wait.deadline <= horizon);
        }
        Options { candidates, early, continues }
    }

    fn all(&self) -> impl Iterator<Item = Slot> {
        self.candidates.iter().chain(&self.early).copied()
    }
}

impl ProcessOrder {
    /// Picks a process, and moves the clock if its timer has to fire early for that. None if no process can go on.
    pub fn pick(&mut self, plan: ProcessPlan<'_>, processes: &mut Processes) -> Option<Slot> {
        self.is_redundant |= core::mem::take(&mut self.is_deviating);
        self.flags = 0;
        let is_local = |&slot: &Slot| processes[slot].is_local && processes[slot].state == State::Ready;
        if let Some(local) = processes.living().iter().copied().find(|it| is_local(it) && !processes[*it].is_stopped) {
            return Some(local);
        }
        let options = Options::of(processes, self.last);
        let Some(&usual) = options.candidates.first() else {
            return processes.find(|process| process.state == State::Deferring && !process.is_stopped);
        };
        let is_contested = options.all().nth(1).is_some();
        self.has_begun |= is_contested;
        let planned = match plan {
            ProcessPlan::Strict(part) if self.has_begun => self.named(part, processes),
            ProcessPlan::Loose(outline, part) if self.has_begun => self.by_turns(outline, part, processes, &options),
            _ => None,
        };
        let picked = planned.or_else(|| self.overdue(processes)).unwrap_or_else(|| match plan {
            _ if !is_contested => usual,
            ProcessPlan::Seed(seed) => Sampling::of(seed).pick(self, processes, &options),
            ProcessPlan::Loose(outline, part) if self.strays(outline, part) => {
                let sampling = Sampling::of(Seed::from_words([outline.variation, 0]));
                if outline.punctual { sampling.punctual() } else { sampling }.pick(self, processes, &options)
            }
            ProcessPlan::Deviations(deviations) => self.deviate(deviations, &options),
            _ => usual,
        });
        self.has_picked = true;
        let is_early = processes[picked].state == State::Blocked && !processes.is_candidate(picked);
        if is_early {
            processes.now = processes[picked].wait.deadline;
        }
        let flags = [
            (flag::CHOSEN, is_contested),
            (flag::PREEMPTS, options.continues && picked != usual),
            (flag::DEVIATES, picked != usual),
            (flag::EARLY, is_early),
        ];
        self.flags = flags.iter().fold(0, |all, &(flag, is_set)| if is_set { all | flag } else { all });
        Some(picked)
    }

    /// The process has taken a step. Gives the step's [`flag`]s if it belongs to the schedule. An error is the step that a
    /// strict plan has in its place.
    pub fn stepped<'plan>(
        &mut self,
        plan: ProcessPlan<'plan>,
        processes: &mut Processes,
        slot: Slot,
        kind: OpKind,
    ) -> Result<Option<u16>, &'plan Step> {
        if core::mem::take(&mut processes[slot].is_local) {
            return Ok(None);
        }
        (self.last, self.has_picked, self.is_deviating) = (slot, false, false);
        if !self.has_begun {
            return Ok(None);
        }
        self.steps += 1;
        let record = self.record(processes, slot);
        record.progress = record.progress.after(kind);
        if let ProcessPlan::Strict(part) = plan
            && let Some(step) = part.steps.get(self.steps as usize - 1)
            && (step.kind, part.threads[step.thread as usize].name()) != (kind, processes[slot].name)
        {
            return Err(step);
        }
        Ok(Some(core::mem::take(&mut self.flags)))
    }

    /// How many alternatives the picks after the last deviation have offered. Zero if the run repeats another branch.
    pub fn alternatives(&self, deviations: &[u32]) -> u32 {
        if self.deviations_made == deviations.len() && !self.is_redundant { self.alternatives } else { 0 }
    }

    /// A term of the hash of the order, for the step that `slot` has just taken.
    pub fn fingerprint(&self, processes: &Processes, slot: Slot) -> u64 {
        mix(processes[slot].name, self.steps)
    }

    fn record(&mut self, processes: &Processes, slot: Slot) -> &mut Record {
        let (record, owner) = (&mut self.records[slot.index()], processes[slot].id + 1);
        if record.owner != owner {
            *record = Record { owner, ..Record::default() };
        }
        record
    }

    /// A process that has been held back for too long. It goes first from now on, so that it gets more than one step.
    fn overdue(&mut self, processes: &Processes) -> Option<Slot> {
        let slot = processes.overdue()?;
        self.record(processes, slot).priority = sampling::PROMOTED + self.steps;
        Some(slot)
    }

    fn named(&self, part: &Part, processes: &Processes) -> Option<Slot> {
        let step = part.steps.get(self.steps as usize)?;
        let name = part.threads[step.thread as usize].name();
        let slot = processes.find(|process| process.name == name && !process.is_stopped)?;
        let can_wake = step.early && processes.blocked().any(|(it, wait)| it == slot && wait.deadline != NEVER);
        let is_overdue = processes.overdue() == Some(slot);
        (processes.is_candidate(slot) || can_wake || is_overdue).then_some(slot)
    }

    /// Whether a random run near an outline has left it.
    fn strays(&self, outline: &Outline, part: &ProcessOutline) -> bool {
        let length: u64 =
            part.turns.iter().map(|turn| turn.until.steps()).filter(|&it| it < 1 << 32).max().unwrap_or(0);
        outline.variation != 0 && self.steps >= mix(outline.variation, 0) % (2 * length + 1)
    }

    /// As for threads, the process goes on that has the earliest turn which is not over.
    fn by_turns(
        &mut self,
        outline: &Outline,
        part: &ProcessOutline,
        all: &Processes,
        options: &Options,
    ) -> Option<Slot> {
        if outline.variation != 0 && self.strays(outline, part) {
            return None;
        }
        let (last, has_picked) = (self.last, self.has_picked);
        let mut turn_of = |slot: Slot| {
            let record = self.record(all, slot);
            let (before, can_go_on) = (record.turn, slot != last || options.continues || has_picked);
            record.turn += part.turns[before..]
                .iter()
                .zip(before..)
                .take_while(|&(turn, index)| {
                    let is_given_up = turn.until == Progress::OPEN && index == before && !can_go_on;
                    part.threads[turn.thread as usize] != all[slot].name || turn.until <= record.progress || is_given_up
                })
                .count();
            part.turns.get(record.turn).map(|turn| (record.turn, record.turn == before, turn.early))
        };
        if !has_picked
            && all[last].state != State::Vacant
            && turn_of(last).is_some_and(|(_, is_same, _)| is_same)
            && options.continues
        {
            return Some(last);
        }
        // A notified process holds the clock back until it has looked, even if it finds nothing. So it goes before a sleeper.
        let notified = all.blocked().find(|&(slot, wait)| all.is_candidate(slot) && wait.deadline > all.now);
        let possible = all.living().iter().filter_map(|&slot| {
            let (index, _, is_early) = turn_of(slot)?;
            if options.candidates.contains(&slot) || is_early && !outline.punctual && options.early.contains(&slot) {
                return Some((index, slot));
            }
            let sleeps = all[slot].state == State::Blocked && all[slot].wait.deadline != NEVER;
            notified.filter(|_| sleeps).map(|(first, _)| (index, first))
        });
        possible.min_by_key(|&(index, _)| index).map(|(_, slot)| slot)
    }

    fn deviate(&mut self, deviations: &[u32], options: &Options) -> Slot {
        // The pick before has offered the same alternatives.
        let offered = if self.has_picked { 0 } else { options.all().count() as u32 - 1 };
        let passed = self.alternatives;
        self.alternatives = passed.saturating_add(offered);
        match deviations.get(self.deviations_made) {
            Some(&wanted) if wanted < self.alternatives => {
                (self.deviations_made, self.alternatives, self.is_deviating) = (self.deviations_made + 1, 0, true);
                options.all().nth((wanted - passed) as usize + 1).unwrap_or(options.candidates[0])
            }
            _ => options.candidates[0],
        }
    }
}
