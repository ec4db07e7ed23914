//! Where the threads of a binary without instrumentation may switch.

use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

use serde::{Deserialize, Serialize};

use super::ThreadId;
use super::event::{Event, Log, tag};

/// Each level has the scheduling points of those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SwitchLevel {
    #[default]
    Calls,
    /// Locked instructions.
    Atomics,
    /// Loads and stores that other threads may see.
    Accesses,
}

impl SwitchLevel {
    pub const ALL: [SwitchLevel; 3] = [SwitchLevel::Calls, SwitchLevel::Atomics, SwitchLevel::Accesses];

    /// The name in flags and schedule files; it never changes.
    pub const fn name(self) -> &'static str {
        match self {
            SwitchLevel::Calls => "calls",
            SwitchLevel::Atomics => "atomics",
            SwitchLevel::Accesses => "accesses",
        }
    }
}

/// An instruction, named so that every process that loads its file agrees: a hash of the file's name, which is
/// zero for the executable, and the address within the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CodeSite(pub u64);

impl CodeSite {
    #[inline]
    pub fn new(file: u32, offset: u32) -> CodeSite {
        CodeSite(u64::from(file) << 32 | u64::from(offset))
    }
}

impl fmt::Display for CodeSite {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0 >> 32, self.0 as u32) {
            (0, offset) => write!(out, "{offset:x}"),
            (file, offset) => write!(out, "{file:x}+{offset:x}"),
        }
    }
}

impl FromStr for CodeSite {
    type Err = core::num::ParseIntError;

    fn from_str(text: &str) -> Result<CodeSite, Self::Err> {
        let (file, offset) = text.split_once('+').unwrap_or(("0", text));
        Ok(CodeSite::new(u32::from_str_radix(file, 16)?, u32::from_str_radix(offset, 16)?))
    }
}

/// All that decides the scheduling points of one run. The default is what seeds of the families 01 to 08, entropy
/// files and schedule files without these lines mean.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switching {
    pub level: SwitchLevel,
    /// Whether the rounds of loops take virtual time.
    pub compute_time: bool,
    /// Sorted. If there is a list, only these accesses are scheduling points, and they are so at every visit.
    /// At any level above calls, a list also keeps the points of a thread that has outlived one that is not joined.
    pub sites: Option<Vec<CodeSite>>,
}

impl Switching {
    /// Whether release 0.1 could have planned the run, whose threads then take no steps that it lacked.
    pub fn is_of_first_release(&self) -> bool {
        !self.compute_time && self.sites.is_none()
    }

    /// Writes it to a run's log, where it replaces any earlier one.
    pub fn log(&self, log: &mut Log) {
        if log.is_on() {
            let words = [self.compute_time.into(), self.sites.is_some().into(), 0];
            log.push(Event::new(tag::SWITCHING, self.level as u8, ThreadId::MAIN, words));
            for site in self.sites.iter().flatten() {
                log.push(Event::new(tag::SWITCH_SITE, 0, ThreadId::MAIN, [site.0, 0, 0]));
            }
        }
    }

    /// What a run's log says.
    pub fn of_log(events: &[Event]) -> Switching {
        let Some(last) = events.iter().rposition(|event| event.tag == tag::SWITCHING) else {
            return Switching::default();
        };
        let sites = events[last + 1..].iter().take_while(|event| event.tag == tag::SWITCH_SITE);
        let Event { kind, object: compute_time, second: has_sites, .. } = events[last];
        Switching {
            level: SwitchLevel::ALL.get(usize::from(kind)).copied().unwrap_or_default(),
            compute_time: compute_time != 0,
            sites: (has_sites != 0).then(|| sites.map(|event| CodeSite(event.object)).collect()),
        }
    }
}
