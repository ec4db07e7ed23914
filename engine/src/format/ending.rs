//! How a run ends.

use serde::{Deserialize, Serialize};

/// The status of the first stop, unless `UNTHREAD_RET_OFFSET` moves it.
pub const DEFAULT_OFFSET: u8 = 40;
/// The last stop's distance from the first.
pub const STATUS_SPAN: u8 = 11;

/// Why the library stopped a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::FromRepr)]
#[repr(u8)]
pub enum Stop {
    Entropy,
    Deadlock,
    Illegal,
    Allocation,
    Failure,
    Io,
    Unsupported,
    Race,
    Memory,
    Livelock,
    Property,
    Diverged,
    Discarded,
    /// The search has no use for the rest of this run. It is neither counted nor shown.
    Redundant,
}

impl Stop {
    pub const fn status(self, offset: u8) -> u8 {
        offset
            + match self {
                Stop::Entropy => 0,
                Stop::Deadlock => 1,
                Stop::Illegal => 2,
                Stop::Allocation => 3,
                Stop::Failure => 4,
                Stop::Io => 5,
                Stop::Unsupported => 6,
                Stop::Race | Stop::Memory => 7,
                Stop::Livelock => 8,
                Stop::Property => 9,
                Stop::Diverged => 10,
                Stop::Discarded | Stop::Redundant => STATUS_SPAN,
            }
    }

    /// The kind in JSON.
    pub const fn kind(self) -> &'static str {
        match self {
            Stop::Entropy => "entropy",
            Stop::Deadlock => "deadlock",
            Stop::Illegal => "illegal",
            Stop::Allocation | Stop::Failure | Stop::Io => "error",
            Stop::Unsupported => "unsupported",
            Stop::Race => "race",
            Stop::Memory => "memory",
            Stop::Livelock => "livelock",
            Stop::Property => "property",
            Stop::Diverged => "diverged",
            Stop::Discarded | Stop::Redundant => "discarded",
        }
    }

    /// Whether this is a fault of the program, which `UNTHREAD_ABORT` turns into SIGABRT.
    pub const fn is_bug(self) -> bool {
        matches!(self, Stop::Deadlock | Stop::Illegal | Stop::Race | Stop::Memory | Stop::Livelock | Stop::Property)
    }

    /// Zero stands for no stop.
    pub const fn code(self) -> u32 {
        self as u32 + 1
    }

    pub fn from_code(code: u32) -> Option<Stop> {
        Stop::from_repr(code.checked_sub(1)?.try_into().ok()?)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ending {
    Exited(u8),
    Signalled(u8),
    Stopped(Stop),
    /// It took more real time than one schedule may.
    TimedOut,
}

impl Ending {
    /// Decodes what `waitpid` gives.
    pub const fn from_wait_status(status: i32) -> Ending {
        match status & 0x7f {
            0 => Ending::Exited((status >> 8) as u8),
            signal => Ending::Signalled(signal as u8),
        }
    }

    /// The status that a shell would show; a run that timed out was killed.
    pub const fn status(self, offset: u8) -> u8 {
        match self {
            Ending::Exited(status) => status,
            Ending::Signalled(signal) => 128 + signal,
            Ending::Stopped(stop) => stop.status(offset),
            Ending::TimedOut => 128 + 9,
        }
    }

    /// The kind in JSON.
    pub const fn kind(self) -> &'static str {
        match self {
            Ending::Exited(_) => "exit",
            Ending::Signalled(_) => "signal",
            Ending::Stopped(stop) => stop.kind(),
            Ending::TimedOut => "timeout",
        }
    }

    #[inline]
    pub const fn is_failure(self) -> bool {
        !matches!(self, Ending::Exited(0) | Ending::Stopped(Stop::Discarded | Stop::Redundant))
    }
}

/// Reads `UNTHREAD_RET_OFFSET`.
pub fn parse_offset(value: &str) -> Result<u8, &'static str> {
    let fits = |offset: &u8| (1..=u8::MAX - STATUS_SPAN).contains(offset);
    value.trim().parse().ok().filter(fits).ok_or("a number from 1 to 244, so that every status is from 1 to 255")
}
