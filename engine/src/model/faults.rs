//! Which unusual results calls may give. Each fault is a kind of choice, whose answer 0 is "none".

use core::fmt;
use core::str::FromStr;

use serde::{Deserialize, Serialize};

use super::ChoiceKind;

/// The most faults that an exhaustive search gives one run.
pub const EXPLORED_FAULTS: u8 = 2;

const TAKES: &str = "all, none, or some of short-io, interrupt, event-order, resource and allocation, with commas";

/// A set of the kinds in [`ChoiceKind::FAULTS`], written as `--faults` takes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Faults(u16);

impl Faults {
    pub const NONE: Faults = Faults(0);

    fn all() -> Faults {
        ChoiceKind::FAULTS.into_iter().fold(Faults::NONE, Faults::with)
    }

    fn with(self, kind: ChoiceKind) -> Faults {
        Faults(self.0 | 1 << kind as u8)
    }

    #[inline]
    pub fn has(self, kind: ChoiceKind) -> bool {
        self.0 & 1 << kind as u8 != 0
    }

    #[inline]
    pub fn any(self) -> bool {
        self != Faults::NONE
    }
}

impl FromStr for Faults {
    /// What the setting takes.
    type Err = &'static str;

    fn from_str(list: &str) -> Result<Faults, &'static str> {
        let list = list.to_ascii_lowercase().replace('_', "-");
        let is_separator = |character: char| character == ',' || character.is_whitespace();
        let mut names = list.split(is_separator).filter(|name| !name.is_empty()).peekable();
        names.peek().ok_or(TAKES)?;
        names.try_fold(Faults::NONE, |faults, name| match name {
            "all" => Ok(Faults::all()),
            "none" => Ok(faults),
            _ => Ok(faults.with(ChoiceKind::FAULTS.into_iter().find(|kind| kind.name() == name).ok_or(TAKES)?)),
        })
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.any() || *self == Faults::all() {
            return out.write_str(if self.any() { "all" } else { "none" });
        }
        let mut kinds = ChoiceKind::FAULTS.into_iter().filter(|&kind| self.has(kind)).enumerate();
        kinds.try_for_each(|(index, kind)| write!(out, "{}{}", if index == 0 { "" } else { "," }, kind.name()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_set_reads_back() {
        for members in 0..1 << ChoiceKind::FAULTS.len() {
            let kinds = ChoiceKind::FAULTS.into_iter().enumerate().filter(|(index, _)| members >> index & 1 == 1);
            let faults = kinds.map(|(_, kind)| kind).fold(Faults::NONE, Faults::with);
            assert_eq!(faults.to_string().parse(), Ok(faults));
        }
    }

    #[test]
    fn a_list_is_read_as_people_type_it() {
        for list in [" Resource , SHORT-IO,", "short_io resource", "resource,,short-io,resource\r\n"] {
            assert_eq!(list.parse::<Faults>().map(|faults| faults.to_string()), Ok("short-io,resource".into()));
        }
        for list in ["", " , ", "short", "all,spurious", "short-io;resource"] {
            assert_eq!(list.parse::<Faults>(), Err(TAKES));
        }
        assert!(ChoiceKind::FAULTS.iter().all(|kind| TAKES.contains(kind.name())));
    }
}
