//! Schedules: the steps and answers of a run, by thread path and operation name, and their files.

mod read;
mod write;

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::Map;
use crate::model::event::{Event, flag, tag};
use crate::model::settings::Settings;
use crate::model::{ChoiceKind, OpKind, SwitchLevel, Switching, ThreadPath};

/// Files larger than this are refused.
pub const MAX_BYTES: usize = 256 << 20;
/// So are files with more steps and answers than a log can hold.
pub const MAX_STEPS: usize = super::channel::LOG_CAPACITY;
/// The format that this build writes, and the newest that it reads.
pub const VERSION: u32 = 1;

/// Stands for a path in the part and the log that hold the order of the processes. Their "threads" are the processes.
pub const ALL_PROCESSES: &[u32] = &[u32::MAX];

/// A process's path as files and reports show it.
pub fn process_name(process: &[u32]) -> String {
    if process == ALL_PROCESSES { "all".into() } else { alloc::format!("{}", ThreadPath(process.into())) }
}

/// Its `Display` is the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    /// Its `switch` is always `auto`, since `switching` has the level.
    pub settings: Settings,
    pub switching: Switching,
    /// The property that the run violates, if only its loop shows that.
    pub property: Option<String>,
    /// The file of races that the run overlooked.
    pub suppressions: Option<String>,
    pub parts: Vec<Part>,
}

/// What one process did, from its first choice or second thread on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub process: Vec<u32>,
    /// The first is `main`: in the child of a `fork`, the thread that forked.
    pub threads: Vec<ThreadPath>,
    pub steps: Vec<Step>,
    /// In order. A choice that finds no answer here gets 0.
    pub answers: Vec<Answer>,
    /// The steps from this index on repeat for ever.
    pub loop_start: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// An index into [`Part::threads`].
    pub thread: u32,
    pub kind: OpKind,
    /// Its timer fired while other threads could run.
    pub early: bool,
    /// A file says so only in a comment, since an edit could make it untrue.
    pub preempts: bool,
    /// In the file, or 0.
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// How many steps come before it.
    pub after: usize,
    pub choice: ChoiceKind,
    pub value: u32,
    /// In the file, or 0.
    pub line: u32,
}

impl Schedule {
    /// The schedule of a recorded run, from the path and the log of each of its processes.
    pub fn from_logs<'run>(
        settings: Settings,
        logs: impl IntoIterator<Item = (&'run [u32], &'run [Event])>,
    ) -> Schedule {
        let is_choice = |process: &[u32], event: &Event| {
            event.tag == tag::CHOICE
                || event.tag == tag::SPAWN && process != ALL_PROCESSES
                || event.tag == tag::STEP && event.flags & flag::CHOSEN != 0
        };
        let (mut parts, mut switching) = (Vec::new(), Switching::default());
        for (process, events) in logs {
            let own = Switching::of_log(events);
            // A process that is instrumented, or cannot be patched, stays at calls whatever the others do.
            if (own.level, own.compute_time) > (switching.level, switching.compute_time) {
                switching = own;
            }
            parts.extend(events.iter().any(|event| is_choice(process, event)).then(|| Part::from_log(process, events)));
        }
        parts.sort_by(|one, other| one.process.cmp(&other.process));
        parts.dedup_by(|later, earlier| later.process == earlier.process);
        Schedule { settings: Settings { switch: None, ..settings }, switching, parts, ..Schedule::default() }
    }

    /// Reads a file. An error names the line.
    pub fn parse(bytes: &[u8]) -> Result<Schedule, String> {
        read::schedule(bytes)
    }

    /// Without the steps that only a finer level than `level` has.
    pub fn at_level(&self, level: SwitchLevel) -> Schedule {
        let stays = |step: &Step| match step.kind {
            OpKind::Update => level >= SwitchLevel::Atomics,
            OpKind::Read | OpKind::Write | OpKind::Free => level >= SwitchLevel::Accesses,
            _ => true,
        };
        let mut schedule = Schedule { switching: Switching { level, sites: None, ..self.switching }, ..self.clone() };
        for part in &mut schedule.parts {
            let (mut counted, mut kept) = (0, 0);
            for answer in &mut part.answers {
                kept += part.steps[counted..answer.after].iter().filter(|step| stays(step)).count();
                counted = core::mem::replace(&mut answer.after, kept);
            }
            part.steps.retain(stays);
        }
        schedule
    }

    pub fn part(&self, process: &[u32]) -> Option<&Part> {
        self.parts.iter().find(|part| part.process == process)
    }

    pub fn steps(&self) -> usize {
        self.parts.iter().map(|part| part.steps.len()).sum()
    }

    /// Zero for a schedule that was read from a file.
    pub fn preemptions(&self) -> usize {
        self.parts.iter().flat_map(|part| &part.steps).filter(|step| step.preempts).count()
    }
}

impl Part {
    pub fn new(process: &[u32]) -> Part {
        let threads = vec![ThreadPath::default()];
        Part { process: process.into(), threads, steps: Vec::new(), answers: Vec::new(), loop_start: None }
    }

    pub fn from_log(process: &[u32], events: &[Event]) -> Part {
        let mut part = Part::new(process);
        let mut indices: Map<u32, u32> = Map::default();
        let mut children = vec![0];
        for event in events {
            let thread = indices.get(&event.thread).copied().unwrap_or(0);
            match (event.tag, OpKind::from_code(event.kind), ChoiceKind::from_repr(event.kind)) {
                (tag::STEP, Some(kind), _) => {
                    let (early, preempts) = (event.flags & flag::EARLY != 0, event.flags & flag::PREEMPTS != 0);
                    part.steps.push(Step { thread, kind, early, preempts, line: 0 });
                }
                (tag::CHOICE, _, Some(choice)) => {
                    let (after, value) = (part.steps.len(), event.second as u32);
                    part.answers.push(Answer { after, choice, value, line: 0 });
                }
                (tag::SPAWN, ..) => {
                    children[thread as usize] += 1;
                    let mut path = part.threads[thread as usize].clone();
                    path.0.push(children[thread as usize]);
                    indices.insert(event.object as u32, part.threads.len() as u32);
                    part.threads.push(path);
                    children.push(0);
                }
                _ => {}
            }
        }
        part.drop_implied_answers();
        part
    }

    /// A zero has to be written only to hold the place before another answer to the same choice.
    /// The program's own choices always stay, for the reader.
    fn drop_implied_answers(&mut self) {
        let mut needed_in = [usize::MAX; ChoiceKind::ALL.len()];
        self.answers.reverse();
        self.answers.retain(|answer| {
            if answer.value != 0 || answer.choice == ChoiceKind::Value {
                needed_in[answer.choice as usize] = answer.after;
            }
            needed_in[answer.choice as usize] == answer.after
        });
        self.answers.reverse();
    }
}
