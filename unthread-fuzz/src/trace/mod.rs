//! A run step by step: as text, for Perfetto, and as a page.

pub mod html;
pub mod perfetto;
mod relations;
pub mod text;

use unthread_engine::format::ending::{Ending, Stop};

use crate::explain;
use crate::launch::Recording;

/// How the run ended, in one line.
fn verdict(recording: &Recording) -> String {
    match recording.facts.ending {
        Ending::Exited(0) => "the run passed".into(),
        Ending::Stopped(Stop::Discarded) => "`unthread_assume` dropped the run".into(),
        _ => explain::headline(recording),
    }
}
