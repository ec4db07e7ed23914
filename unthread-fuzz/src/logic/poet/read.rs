//! Reads a trace as a stream, so that the file's text is never in memory.

use std::fmt;
use std::io::{BufReader, Read};

use anyhow::{Context, Result, bail, ensure};
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::event::{Any, RawEvent};
use super::process_id;
use crate::logic::delivery::{NO_RANK, deliver};
use crate::logic::trace::{MAX_PROCESSES, Participant, Trace};

const MAX_TRACE_BYTES: u64 = 2 << 30;

/// Reads a trace of either generation. Returns it with warnings for the user.
pub fn read_poet(mut input: impl Read) -> Result<(Trace, Vec<String>)> {
    let mut start = Vec::new();
    input.by_ref().take(3).read_to_end(&mut start)?;
    crate::logic::refuse_utf16(&start)?;
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start);
    let mut limited = start.chain(input).take(MAX_TRACE_BYTES + 1);

    let mut reader = Reader::default();
    let mut json = serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 16, &mut limited));
    let parsed = json.deserialize_map(&mut reader).and_then(|()| json.end());
    ensure!(limited.limit() > 0, "the trace is larger than the limit of {} GiB", MAX_TRACE_BYTES >> 30);
    match (parsed, reader.current) {
        (Ok(()), _) => reader.finish(),
        (Err(error), None) if error.is_syntax() || error.is_eof() => {
            bail!("not valid JSON: {error}")
        }
        (Err(error), Some(index)) if error.is_syntax() || error.is_eof() => {
            bail!("event {index}: not valid JSON: {error}")
        }
        (Err(error), Some(index)) => bail!("event {index}: {error}"),
        (Err(error), None) => Err(error.into()),
    }
}

#[derive(Default)]
struct Reader {
    trace: Trace,
    warnings: Vec<String>,
    processes: Option<usize>,
    names: Value,
    has_events: bool,
    /// The index of the event being read.
    current: Option<usize>,
    /// Each event that names a higher process than all before it, with that process.
    /// `processes` may follow `events`, so unknown processes are found at the end.
    highest: Vec<(usize, u32)>,
    late_init: Option<usize>,
    ranked: Vec<Participant>,
}

impl Reader {
    fn add(&mut self, index: usize, event: &RawEvent) -> Result<()> {
        if let Some(&last) = event.processes.last()
            && last as usize >= self.trace.processes()
        {
            self.highest.push((index, last));
            self.grow_to(last as usize + 1)?;
        }
        if event.name == "INIT" {
            if !self.trace.is_empty() {
                self.late_init.get_or_insert(index);
            }
            event.propositions().into_iter().flatten().for_each(|name| self.trace.add_initial(name));
            return Ok(());
        }
        ensure!(!event.processes.is_empty(), "it has no participants");
        self.ranked.clear();
        self.ranked.extend(event.processes.iter().map(|&process| {
            let rank = if event.clock.is_empty() {
                self.trace.lengths[process as usize]
            } else {
                let entry = event.clock.get(process as usize).copied().unwrap_or(0);
                u32::try_from(entry.saturating_sub(1)).unwrap_or(NO_RANK)
            };
            Participant { process, rank }
        }));
        self.trace.append(index, &event.name, &self.ranked, event.propositions())
    }

    fn grow_to(&mut self, processes: usize) -> Result<()> {
        for process in self.trace.processes()..processes {
            self.trace.add_process(&process_id(process))?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<(Trace, Vec<String>)> {
        let processes = self.processes.context("the key \"processes\" is missing")?;
        ensure!(self.has_events, "the key \"events\" is missing");
        if let Some(&(index, process)) = self.highest.iter().find(|(_, process)| *process as usize >= processes) {
            bail!("event {index}: unknown process \"{}\": \"processes\" is {processes}", process_id(process as usize));
        }
        self.grow_to(processes)?;
        match serde_json::from_value::<Option<Vec<String>>>(self.names) {
            Ok(None) => {}
            Ok(Some(names)) if names.len() == processes => self.trace.process_names = names,
            _ => self.warnings.push(format!("\"process_names\" is ignored: it is not a list of {processes} names")),
        }
        if let Some(index) = self.late_init {
            self.warnings
                .push(format!("event {index}: INIT should come first; it labels the initial cut all the same"));
        }
        deliver(&mut self.trace)?;
        Ok((self.trace, self.warnings))
    }
}

fn process_count(value: &Value) -> Result<usize> {
    let count = value.as_f64().filter(|count| count.fract() == 0.0 && *count >= 1.0);
    let count = count.context("\"processes\" must be a whole number, at least 1")? as usize;
    ensure!(count <= MAX_PROCESSES, "{value} processes are more than the limit of {MAX_PROCESSES}");
    Ok(count)
}

impl<'de> Visitor<'de> for &mut Reader {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a trace: an object with \"processes\" and \"events\"")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "processes" if self.processes.is_some() => {
                    return Err(de::Error::duplicate_field("processes"));
                }
                "processes" => self.processes = Some(process_count(&map.next_value()?).map_err(de::Error::custom)?),
                "events" if self.has_events => return Err(de::Error::duplicate_field("events")),
                "events" => map.next_value_seed(Any(Events(self)))?,
                "process_names" => self.names = map.next_value()?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

struct Events<'a>(&'a mut Reader);

impl<'de> Visitor<'de> for Events<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<(), A::Error> {
        let mut event = RawEvent::default();
        for index in 0.. {
            self.0.current = Some(index);
            if events.next_element_seed(Any(&mut event))?.is_none() {
                break;
            }
            self.0.add(index, &event).map_err(de::Error::custom)?;
        }
        self.0.current = None;
        self.0.has_events = true;
        Ok(())
    }
}
