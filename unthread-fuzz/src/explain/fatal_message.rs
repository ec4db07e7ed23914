//! What a program's runtime wrote to stderr as it died, which says more than the status does.

use unthread_engine::format::ending::Ending;

use crate::launch::Recording;
use crate::symbols::Location;
use crate::terminal::printable;

const RUST_PANIC_STATUS: u8 = 101;
const LONGEST: usize = 200;

#[derive(Debug, PartialEq, Eq)]
pub struct FatalMessage {
    pub headline: String,
    /// Where a panic began. A panic has unwound by the time the process ends, and so leaves no stack.
    pub location: Option<Location>,
}

pub fn fatal_message(recording: &Recording) -> Option<FatalMessage> {
    let stderr = String::from_utf8_lossy(&recording.stderr);
    // A shell around the program turns its death into a status.
    let aborted = recording.facts.ending == Ending::Signalled(libc::SIGABRT as u8)
        || recording.culprit_report().is_some_and(|report| report.headline.ends_with("SIGABRT"));
    let abortion = aborted.then(|| failed_assertion(&stderr).or_else(|| uncaught_exception(&stderr))).flatten();
    let panicked = aborted || recording.facts.ending == Ending::Exited(RUST_PANIC_STATUS);
    abortion
        .map(|words| FatalMessage { headline: format!("{} (SIGABRT)", shortened(&words)), location: None })
        .or_else(|| panicked.then(|| first_panic(&stderr))?)
}

fn shortened(text: &str) -> String {
    let kept: String = text.chars().take(LONGEST).collect();
    printable(&kept) + if kept.len() < text.len() { "..." } else { "" }
}

/// glibc's message for a failed `assert`. A shell around the program may have added a line after it.
fn failed_assertion(stderr: &str) -> Option<String> {
    let mut last_lines = stderr.lines().rev().take(2);
    let (_, condition) = last_lines.find_map(|line| line.strip_suffix("' failed.")?.split_once(": Assertion `"))?;
    Some(format!("assertion failed: {condition}"))
}

fn uncaught_exception(stderr: &str) -> Option<String> {
    let (_, rest) = stderr.rsplit_once("terminate called after throwing an instance of '")?;
    let (name, rest) = rest.split_once("'\n")?;
    let what = rest.lines().next().and_then(|line| line.strip_prefix("  what():  "));
    Some(format!("uncaught exception {name}{}", what.map(|what| format!(": {what}")).unwrap_or_default()))
}

/// The first Rust panic. Later ones mostly follow from it, through a join or a poisoned lock.
fn first_panic(stderr: &str) -> Option<FatalMessage> {
    let mut lines = stderr.lines().skip_while(|line| !(line.starts_with("thread '") && line.contains(" panicked at ")));
    let (_, place) = lines.next()?.strip_suffix(':')?.split_once(" panicked at ")?;
    let (file, line) = place.rsplit_once(':')?.0.rsplit_once(':')?;
    let location = Some(Location { file: file.into(), line: line.parse().ok()? });
    Some(FatalMessage { headline: format!("panic: {}", shortened(lines.next()?)), location })
}
