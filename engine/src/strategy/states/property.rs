//! The five temporal properties.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u8)]
pub enum Kind {
    Always,
    Eventually,
    AlwaysEventually,
    EventuallyAlways,
    LeadsTo,
}

impl Kind {
    pub const ALL: [Kind; 5] =
        [Kind::Always, Kind::Eventually, Kind::AlwaysEventually, Kind::EventuallyAlways, Kind::LeadsTo];

    pub const fn name(self) -> &'static str {
        match self {
            Kind::Always => "always",
            Kind::Eventually => "eventually",
            Kind::AlwaysEventually => "always-eventually",
            Kind::EventuallyAlways => "eventually-always",
            Kind::LeadsTo => "leads-to",
        }
    }

    /// Whether one state of a loop that [`Monitor::Owing`] is enough to violate it, or only all of them.
    pub const fn fails_once_a_loop(self) -> bool {
        matches!(self, Kind::Always | Kind::EventuallyAlways)
    }
}

/// A property's predicates in one state. Only leads-to has a `q`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Truth {
    pub p: bool,
    pub q: bool,
}

/// All that a property needs to know of the states so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Monitor {
    #[default]
    Content,
    /// To stay in this state for ever would violate the property.
    Owing,
    /// Nothing can violate it any more.
    Settled,
}

impl Monitor {
    /// After one more state. A property that is not registered there has no truth.
    pub fn after(self, kind: Kind, truth: Option<Truth>) -> Monitor {
        let Some(Truth { p, q }) = truth else { return self };
        let owing = match kind {
            Kind::Eventually if p || self == Monitor::Settled => return Monitor::Settled,
            Kind::LeadsTo => (p || self == Monitor::Owing) && !q,
            _ => !p,
        };
        if owing { Monitor::Owing } else { Monitor::Content }
    }
}
