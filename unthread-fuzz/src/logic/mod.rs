//! Past-time CTL over the executions equivalent to one trace.
//!
//! The trace format and the logic are those of PoET (`moraneus/PoET`);
//! `docs/check.md` defines them and lists the departures.
//!
//! ```
//! use unthread_fuzz::logic::{DEFAULT_MAX_WIDTH, Formula, Trace, check};
//!
//! let mut trace = Trace::default();
//! let (left, right) = (trace.add_process("left")?, trace.add_process("right")?);
//! trace.push("enter", &[left], Some(&["a"]))?;
//! trace.push("leave", &[left], Some(&[]))?;
//! trace.push("enter", &[right], Some(&["b"]))?;
//!
//! let outcome = check(&trace, &Formula::parse("AH !(a & b)")?, DEFAULT_MAX_WIDTH)?;
//! assert!(!outcome.verdict);
//! let witness = outcome.witness.unwrap();
//! assert_eq!(witness.events(&trace).map(|event| event.index).collect::<Vec<_>>(), [0, 2]);
//! # anyhow::Ok(())
//! ```

#![forbid(unsafe_code)]

mod circuit;
mod columns;
mod delivery;
mod formula;
mod level;
pub mod log;
pub mod picture;
mod poet;
mod probe;
pub mod report;
pub mod svg;
mod sweep;
mod trace;
mod width;

pub use formula::{Formula, MAX_FORMULA_BYTES, MAX_NESTING, SyntaxError};
pub use poet::{read_poet, write_poet};
pub use sweep::{Outcome, Sweep, check};
pub use trace::{Cut, Event, MAX_PROCESSES, Trace};
pub use width::{DEFAULT_MAX_WIDTH, TooWide};

fn refuse_utf16(start: &[u8]) -> anyhow::Result<()> {
    let marked = matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    anyhow::ensure!(!marked, "the file is UTF-16; save it as UTF-8");
    Ok(())
}
