//! Reads one event into buffers that serve for all of them.

use std::fmt;
use std::ops::Range;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, SeqAccess, Unexpected, Visitor};

use crate::logic::MAX_PROCESSES;

#[derive(Default)]
pub(super) struct RawEvent {
    pub name: String,
    /// Sorted, each once.
    pub processes: Vec<u32>,
    /// Empty when the event has none.
    pub clock: Vec<i64>,
    orders_only: bool,
    text: String,
    propositions: Vec<Range<usize>>,
}

impl RawEvent {
    pub fn propositions(&self) -> Option<impl Iterator<Item = &str>> {
        (!self.orders_only).then(|| self.propositions.iter().map(|range| &self.text[range.clone()]))
    }
}

/// Lets a visitor read a value of any JSON type, and refuse the wrong ones in its own words.
pub(super) struct Any<V>(pub V);

impl<'de, V: Visitor<'de>> DeserializeSeed<'de> for Any<V> {
    type Value = V::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<V::Value, D::Error> {
        deserializer.deserialize_any(self.0)
    }
}

impl<'de> Visitor<'de> for &mut RawEvent {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an event: [name, participants, propositions] and perhaps a clock")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<(), A::Error> {
        self.name.clear();
        self.processes.clear();
        self.clock.clear();
        self.text.clear();
        self.propositions.clear();
        self.orders_only = false;
        let missing = |what| de::Error::custom(format_args!("it has no {what}"));
        parts.next_element_seed(Any(Scalar(Part::Name, self)))?.ok_or_else(|| missing("name"))?;
        parts.next_element_seed(Any(List(Part::Participant, self)))?.ok_or_else(|| missing("participants"))?;
        parts.next_element_seed(Any(List(Part::Proposition, self)))?.ok_or_else(|| missing("list of propositions"))?;
        if parts.next_element_seed(Any(List(Part::ClockEntry, self)))?.is_some() {
            while parts.next_element::<IgnoredAny>()?.is_some() {}
        }
        self.processes.sort_unstable();
        self.processes.dedup();
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Part {
    Name,
    Participant,
    Proposition,
    ClockEntry,
}

struct List<'a>(Part, &'a mut RawEvent);

impl<'de> Visitor<'de> for List<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.0 {
            Part::Proposition => "a list of propositions, or null",
            Part::ClockEntry => "a vector clock: a list of integers",
            _ => "a list of participants",
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Any(Scalar(self.0, self.1)))?.is_some() {}
        Ok(())
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        match self.0 {
            Part::Proposition => self.1.orders_only = true,
            Part::ClockEntry => {}
            _ => return Err(E::invalid_type(Unexpected::Unit, &self)),
        }
        Ok(())
    }
}

struct Scalar<'a>(Part, &'a mut RawEvent);

fn process_number(id: &str) -> Option<u32> {
    let digits = id.strip_prefix('P').filter(|digits| !digits.starts_with('+'))?;
    let number = digits.parse::<u32>().ok()?.checked_sub(1)?;
    ((number as usize) < MAX_PROCESSES).then_some(number)
}

impl Visitor<'_> for Scalar<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.0 {
            Part::Name => "a name that is not empty",
            Part::Participant => "a participant such as \"P1\"",
            Part::Proposition => "a proposition, as a string",
            Part::ClockEntry => "an integer in the clock",
        })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        match self.0 {
            Part::Name if !text.is_empty() => self.1.name.push_str(text),
            Part::Participant => self.1.processes.push(process_number(text).ok_or_else(|| {
                E::custom(format_args!("unknown process {text:?}: participants are written P1, P2 and so on"))
            })?),
            Part::Proposition => {
                let start = self.1.text.len();
                self.1.text.push_str(text);
                self.1.propositions.push(start..self.1.text.len());
            }
            _ => return Err(E::invalid_value(Unexpected::Str(text), &self)),
        }
        Ok(())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        match self.0 {
            Part::Name => self.1.name = number.to_string(),
            Part::ClockEntry if self.1.clock.len() < MAX_PROCESSES => self.1.clock.push(number),
            Part::ClockEntry => {}
            _ => return Err(E::invalid_type(Unexpected::Signed(number), &self)),
        }
        Ok(())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        match self.0 {
            Part::Name => self.visit_str(&number.to_string()),
            _ => self.visit_i64(number.try_into().unwrap_or(i64::MAX)),
        }
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<(), E> {
        match self.0 {
            Part::Name => self.visit_str(&number.to_string()),
            Part::ClockEntry if number.fract() == 0.0 => self.visit_i64(number as i64),
            _ => Err(E::invalid_type(Unexpected::Float(number), &self)),
        }
    }
}
