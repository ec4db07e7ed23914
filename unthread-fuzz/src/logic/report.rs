//! An outcome as text and as JSON. A witness may be as long as its trace, so both are streamed.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use serde::{Serialize, Serializer};

use super::poet::process_id;
use super::{Cut, Event, Outcome, Trace};

/// A user's text, with control characters escaped so that it cannot forge a line or steer a terminal.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.contains(char::is_control) {
            return f.write_str(self.0);
        }
        self.0.chars().try_for_each(
            |c| {
                if c.is_control() { write!(f, "{}", c.escape_default()) } else { f.write_char(c) }
            },
        )
    }
}

fn write_list(f: &mut impl Write, items: impl IntoIterator<Item = impl AsRef<str>>) -> fmt::Result {
    let separators = [""].into_iter().chain(std::iter::repeat(", "));
    separators.zip(items).try_for_each(|(separator, item)| write!(f, "{separator}{}", Printable(item.as_ref())))
}

pub(super) fn set_of(propositions: &BTreeSet<String>) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        f.write_char('{')?;
        write_list(f, propositions)?;
        f.write_char('}')
    })
}

pub fn truth(value: bool) -> &'static str {
    if value { "TRUE" } else { "FALSE" }
}

impl fmt::Display for Cut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.counts, set_of(&self.propositions))
    }
}

/// Such as `client, server: meet {done} (event 3)`.
pub fn event_line(trace: &Trace, event: Event) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        write_list(f, event.processes().map(|process| trace.process_name(process)))?;
        write!(f, ": {}", Printable(event.name()))?;
        if let Some(propositions) = event.propositions() {
            f.write_str(" {")?;
            write_list(f, propositions)?;
            f.write_char('}')?;
        }
        write!(f, " (event {})", event.index)
    })
}

/// The order of events that leads to a witness, one to a line.
pub fn witness_lines(trace: &Trace, witness: &Cut) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let propositions = set_of(&witness.propositions);
        if witness.counts.iter().all(|&count| count == 0) {
            return write!(f, "[WITNESS]: the initial cut, with the propositions {propositions}");
        }
        f.write_str("[WITNESS]: the events can happen in this order")?;
        for (step, event) in (1..).zip(witness.events(trace)) {
            write!(f, "\n{step:>4}. {}", event_line(trace, event))?;
        }
        write!(f, "\n      and then the propositions are {propositions}")
    })
}

/// The object that `check --json` prints.
#[derive(Serialize)]
pub struct Json<'a> {
    format: u32,
    verdict: bool,
    cuts: u64,
    width: usize,
    events: usize,
    processes: usize,
    warnings: &'a [String],
    witness: Option<JsonWitness<'a>>,
}

impl<'a> Json<'a> {
    pub fn new(trace: &'a Trace, outcome: &'a Outcome, warnings: &'a [String]) -> Self {
        let witness =
            |cut: &'a Cut| JsonWitness { cut: &cut.counts, propositions: &cut.propositions, events: (trace, cut) };
        Self {
            format: 1,
            verdict: outcome.verdict,
            cuts: outcome.cuts,
            width: outcome.width,
            events: trace.len(),
            processes: trace.processes(),
            warnings,
            witness: outcome.witness.as_ref().map(witness),
        }
    }
}

#[derive(Serialize)]
struct JsonWitness<'a> {
    cut: &'a [u32],
    propositions: &'a BTreeSet<String>,
    #[serde(serialize_with = "events_to")]
    events: (&'a Trace, &'a Cut),
}

#[derive(Serialize)]
struct JsonEvent<'a> {
    index: usize,
    name: &'a str,
    participants: Vec<String>,
    propositions: Option<Vec<&'a str>>,
}

fn events_to<S: Serializer>((trace, cut): &(&Trace, &Cut), serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(cut.events(trace).map(|event| JsonEvent {
        index: event.index,
        name: event.name(),
        participants: event.processes().map(process_id).collect(),
        propositions: event.propositions().map(Vec::from_iter),
    }))
}
