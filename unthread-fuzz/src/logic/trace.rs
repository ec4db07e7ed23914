//! A trace in memory, in flat arrays: some tens of bytes for each event.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

pub const MAX_PROCESSES: usize = 10_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Participant {
    pub process: u32,
    /// How many events of the process come before this one.
    pub rank: u32,
}

#[derive(Clone, Debug)]
struct Record {
    index: u32,
    /// The name, then the propositions.
    words: Range<u32>,
    participants: Range<u32>,
    orders_only: bool,
}

/// Events of numbered processes. Process 0 is the one that files call `P1`.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub(super) process_names: Vec<String>,
    /// The number of events of each process.
    pub(super) lengths: Vec<u32>,
    pub(super) initial: BTreeSet<String>,
    /// Event numbers, in an order in which they can happen.
    pub(super) order: Vec<u32>,
    pub(super) participants: Vec<Participant>,
    records: Vec<Record>,
    text: String,
    word_ends: Vec<u32>,
}

fn offset(length: usize) -> Result<u32> {
    u32::try_from(length).context("the trace is too large")
}

impl Trace {
    /// Adds a process, with a name for display, and returns its number.
    pub fn add_process(&mut self, name: &str) -> Result<usize> {
        ensure!(self.processes() < MAX_PROCESSES, "the trace has more than the limit of {MAX_PROCESSES} processes");
        self.process_names.push(name.into());
        self.lengths.push(0);
        Ok(self.processes() - 1)
    }

    /// Makes a proposition hold in the initial cut, as `INIT` does.
    pub fn add_initial(&mut self, proposition: &str) {
        self.initial.insert(proposition.into());
    }

    /// Appends an event that follows the earlier events of its participants.
    /// With `None` it only orders, and leaves their propositions as they were.
    pub fn push(&mut self, name: &str, participants: &[usize], propositions: Option<&[&str]>) -> Result<()> {
        ensure!(!name.is_empty() && name != "INIT", "an event cannot be called {name:?}");
        ensure!(!participants.is_empty(), "an event needs a participant");
        ensure!(participants.iter().all(|&process| process < self.processes()), "unknown process");
        let mut processes = participants.to_vec();
        processes.sort_unstable();
        processes.dedup();
        let ranked: Vec<_> = processes
            .iter()
            .map(|&process| Participant { process: process as u32, rank: self.lengths[process] })
            .collect();
        self.append(self.len(), name, &ranked, propositions.map(|list| list.iter().copied()))
    }

    /// Appends an event whatever its ranks say; `delivery` then finds the order.
    pub(super) fn append<'a>(
        &mut self,
        index: usize,
        name: &'a str,
        participants: &[Participant],
        propositions: Option<impl Iterator<Item = &'a str>>,
    ) -> Result<()> {
        let orders_only = propositions.is_none();
        let first_word = offset(self.word_ends.len())?;
        for word in [name].into_iter().chain(propositions.into_iter().flatten()) {
            self.text.push_str(word);
            self.word_ends.push(offset(self.text.len())?);
        }
        let first_participant = offset(self.participants.len())?;
        self.participants.extend_from_slice(participants);
        for participant in participants {
            self.lengths[participant.process as usize] += 1;
        }
        self.order.push(offset(self.records.len())?);
        self.records.push(Record {
            index: offset(index)?,
            words: first_word..offset(self.word_ends.len())?,
            participants: first_participant..offset(self.participants.len())?,
            orders_only,
        });
        Ok(())
    }

    pub fn processes(&self) -> usize {
        self.lengths.len()
    }

    pub fn process_name(&self, process: usize) -> &str {
        &self.process_names[process]
    }

    /// The number of events. `INIT` is not one.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// The events in an order in which they can happen: the listed one, if that is such an order.
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        self.order.iter().map(|&number| self.event(number))
    }

    pub(super) fn event(&self, number: u32) -> Event<'_> {
        let record = &self.records[number as usize];
        Event { index: record.index as usize, trace: self, record }
    }

    pub(super) fn participants_of(&self, number: u32) -> &[Participant] {
        self.event(number).participants()
    }

    fn word(&self, word: u32) -> &str {
        let start = word.checked_sub(1).map_or(0, |previous| self.word_ends[previous as usize]);
        &self.text[start as usize..self.word_ends[word as usize] as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// The place in the file's list of events, or among the calls of `push`, from 0.
    pub index: usize,
    trace: &'a Trace,
    record: &'a Record,
}

impl<'a> Event<'a> {
    pub fn name(self) -> &'a str {
        self.trace.word(self.record.words.start)
    }

    pub fn processes(self) -> impl Iterator<Item = usize> + 'a {
        self.participants().iter().map(|participant| participant.process as usize)
    }

    /// `None` for an event that only orders.
    pub fn propositions(self) -> Option<impl Iterator<Item = &'a str>> {
        let words = self.record.words.clone().skip(1);
        (!self.record.orders_only).then(|| words.map(move |word| self.trace.word(word)))
    }

    pub(super) fn participants(self) -> &'a [Participant] {
        let Range { start, end } = self.record.participants;
        &self.trace.participants[start as usize..end as usize]
    }
}

/// A consistent cut.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cut {
    /// How many events of each process it contains.
    pub counts: Vec<u32>,
    pub propositions: BTreeSet<String>,
}

impl Cut {
    /// An order of events that leads from the initial cut to this one.
    pub fn events<'a>(&'a self, trace: &'a Trace) -> impl Iterator<Item = Event<'a>> {
        trace.events().filter(|event| {
            let first = event.participants()[0];
            first.rank < self.counts[first.process as usize]
        })
    }
}
