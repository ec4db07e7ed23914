//! How a run tells the search about states.

use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::{Kind, Rules, Truth};
use crate::model::event::{Event, Log, read_text, tag};
use crate::model::{Fingerprint, ThreadId};

/// Kinds of note and a sort of text, apart from those of other searches.
const CHOICE: u8 = 200;
const STATE: u8 = 201;
const THREADS: u8 = 202;
const PROPERTY: u8 = 203;
const DUMP: u8 = 204;

/// Bits of [`Traits::flags`].
pub mod flag {
    /// The process has ended.
    pub const ENDED: u16 = 1;
    /// An enabled thread is at `unthread_step` or `unthread_await`.
    pub const LABELLED: u16 = 1 << 1;
    /// An enabled thread is about to yield, sleep, try or look.
    pub const POLLING: u16 = 1 << 2;
    /// A long wait may not time out yet.
    pub const WITHHELD: u16 = 1 << 3;
    /// There are more threads than slots.
    pub const TOO_MANY_THREADS: u16 = 1 << 4;
    /// The last step made more choices than can be explored.
    pub const ENDLESS_CHOICES: u16 = 1 << 5;
    /// Under symmetry, a variable or an operation other than a join names one of several interchangeable threads.
    pub const ASYMMETRIC: u16 = 1 << 6;
    /// Under reduction, a thread is about to do something that inert steps may not commute with.
    pub const IRREDUCIBLE: u16 = 1 << 7;
    /// A timer such as `alarm` is set, and did not expire in the last step.
    pub const TIMER: u16 = 1 << 8;
    /// An atomic variable that is not observed seems to count for ever.
    pub const ENDLESS_ATOMIC: u16 = 1 << 9;
    /// A thread is about to use an object that processes share, whose state only glibc knows.
    pub const SHARED_OBJECT: u16 = 1 << 10;
    /// The search cannot go on from a state with any of these.
    pub const BEYOND_LIMIT: u16 = TOO_MANY_THREADS | ENDLESS_CHOICES | ENDLESS_ATOMIC;
}

/// A property, by a hash that every run agrees on, and its truth in one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reading(u64);

impl Reading {
    #[inline]
    pub fn new(hash: u64, kind: Kind, truth: Truth) -> Reading {
        Reading(hash << 5 | (kind as u64) << 2 | u64::from(truth.q) << 1 | u64::from(truth.p))
    }

    /// Tells properties apart.
    pub fn key(self) -> u64 {
        self.0 >> 2
    }

    pub fn kind(self) -> Kind {
        Kind::ALL[(self.key() & 7) as usize % Kind::ALL.len()]
    }

    pub fn truth(self) -> Truth {
        Truth { p: self.0 & 1 != 0, q: self.0 & 2 != 0 }
    }

    pub fn breaks_invariant(self) -> bool {
        self.kind() == Kind::Always && !self.truth().p
    }

    #[inline]
    pub fn bits(self) -> u64 {
        self.0
    }
}

/// What the search needs to know of a state besides its identity. Many states share them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Traits {
    /// The slots of the threads that may move.
    pub enabled: u64,
    /// Those of them, and of the threads whose timeouts are withheld, that are weakly fair.
    pub weak: u64,
    pub strong: u64,
    /// Under reduction, the slot of a thread whose next step runs none of the program's code, and commutes with all
    /// that the other threads can do before it. See [`Model::is_inert`](crate::model::Model::is_inert).
    pub inert: u64,
    pub flags: u16,
    pub readings: Vec<Reading>,
}

impl Traits {
    fn has_liveness(&self) -> bool {
        self.readings.iter().any(|reading| reading.kind() != Kind::Always)
    }

    pub fn rules_out_symmetry(&self) -> bool {
        self.flags & flag::ASYMMETRIC != 0 || self.has_liveness()
    }

    pub fn rules_out_reduction(&self) -> bool {
        self.flags & flag::IRREDUCIBLE != 0 || self.has_liveness()
    }

    /// Whether a search with these rules may stop or change its rules at a state with these traits.
    pub fn may_end_search(&self, rules: &Rules) -> bool {
        self.flags & flag::BEYOND_LIMIT != 0
            || self.readings.iter().any(|reading| reading.breaks_invariant())
            || (rules.symmetry && self.rules_out_symmetry())
            || (rules.reduction && self.rules_out_reduction())
    }

    pub fn truth(&self, key: u64) -> Option<Truth> {
        self.readings.iter().find(|reading| reading.key() == key).map(|reading| reading.truth())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Identity {
    pub fingerprint: Fingerprint,
    /// A hash of the observed variables alone.
    pub observed: u64,
    /// How many steps the run took to get here.
    pub steps: u32,
}

/// A state in words.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StateDump {
    /// Each as `name = value`.
    pub values: Vec<String>,
    /// The slot, the name and the next step of each unfinished thread.
    pub threads: Vec<(u8, String, String)>,
    /// The key and the name of each property.
    pub properties: Vec<(u64, String)>,
}

#[inline]
fn note(kind: u8, words: [u64; 3]) -> Event {
    Event::new(tag::NOTE, kind, ThreadId::MAIN, words)
}

#[inline]
pub fn write_choice(log: &mut Log, options: u32) {
    log.note(note(CHOICE, [options.into(), 0, 0]));
}

#[inline]
pub fn write_state(log: &mut Log, identity: &Identity, traits: &Traits) {
    let Identity { fingerprint, observed, steps } = *identity;
    log.note(Event { thread: steps, ..note(STATE, [fingerprint.0, fingerprint.1, observed]) });
    let inert = traits.inert.trailing_zeros();
    log.note(Event {
        flags: traits.flags,
        thread: inert,
        ..note(THREADS, [traits.enabled, traits.weak, traits.strong])
    });
    for reading in &traits.readings {
        log.note(note(PROPERTY, [reading.0, 0, 0]));
    }
}

/// The log must be on.
pub fn write_dump(log: &mut Log, dump: &StateDump) {
    log.push_text(DUMP, ThreadId::MAIN, &postcard::to_allocvec(dump).unwrap_or_default());
}

/// How many options each choice had.
pub fn choices(events: &[Event]) -> impl Iterator<Item = u32> {
    events.iter().filter(|event| (event.tag, event.kind) == (tag::NOTE, CHOICE)).map(|event| event.object as u32)
}

/// Each state, with the notes that [`read_traits`] takes.
pub fn states(events: &[Event]) -> impl Iterator<Item = (Identity, &[Event])> {
    let starts = events.iter().enumerate().filter(|(_, event)| (event.tag, event.kind) == (tag::NOTE, STATE));
    starts.map(|(index, event)| {
        let fingerprint = Fingerprint(event.object, event.second);
        (Identity { fingerprint, observed: event.site, steps: event.thread }, &events[index + 1..])
    })
}

pub fn read_traits(events: &[Event], traits: &mut Traits) {
    let Some((threads, rest)) = events.split_first() else { return };
    (traits.enabled, traits.weak, traits.strong) = (threads.object, threads.second, threads.site);
    (traits.flags, traits.inert) = (threads.flags, 1u64.checked_shl(threads.thread).unwrap_or(0));
    let readings = rest.iter().take_while(|event| (event.tag, event.kind) == (tag::NOTE, PROPERTY));
    traits.readings.clear();
    traits.readings.extend(readings.map(|event| Reading(event.object)));
}

pub fn read_dump(events: &[Event]) -> Option<StateDump> {
    let start = events.iter().position(|event| (event.tag, event.kind) == (tag::TEXT, DUMP))?;
    postcard::from_bytes(&read_text(&events[start..]).0).ok()
}
