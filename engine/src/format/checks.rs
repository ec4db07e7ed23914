//! The checks that failed in a run, read from its output.
//!
//! Test frameworks report every failed check with the same exit status, so only the output tells their failures apart.

mod frameworks;
mod plain;
#[cfg(test)]
mod tests;

use alloc::string::String;
use alloc::vec::Vec;

pub use self::plain::is_expected_failure;
use super::ending::Ending;
use super::facts::Facts;
use crate::{Set, mix};

const SIGTRAP: u8 = 5;
const SIGABRT: u8 = 6;
/// A shell gives this status, plus the number of the signal, for a child that a signal killed.
const KILLED_CHILD: u8 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckKind {
    /// A check of a test framework, or an `assert`.
    Check,
    /// A Rust panic. Its stack is the same for every panic, or has unwound already.
    Panic,
    /// The last line that the program printed, which need not be about a failure.
    LastLine,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedCheck {
    pub kind: CheckKind,
    /// One line, which may hold control characters.
    pub message: String,
    /// The file as the program spells it, and the line.
    pub location: Option<(String, u32)>,
}

impl FailedCheck {
    fn new(message: impl Into<String>, location: Option<(&str, u32)>) -> FailedCheck {
        let location = location.map(|(file, line)| (file.into(), line));
        FailedCheck { kind: CheckKind::Check, message: message.into(), location }
    }

    /// The same for the same check in any schedule. Without a location it comes from the set of words in the message,
    /// since values and their order vary.
    pub fn signature(&self) -> u64 {
        let hash = |text: &str| text.bytes().map(u64::from).fold(0, mix);
        match &self.location {
            Some((file, line)) => mix(hash(file), u64::from(*line)),
            None => plain::words(&self.message).map(hash).collect::<Set<_>>().into_iter().fold(1, u64::wrapping_add),
        }
    }
}

/// The distinct checks that failed in a run with this ending. The first is the most likely cause of the ending.
pub fn failed_checks(ending: Ending, stdout: &[u8], stderr: &[u8]) -> Vec<FailedCheck> {
    let aborted = match ending {
        Ending::Signalled(SIGABRT | SIGTRAP) => true,
        Ending::Exited(status @ 1..) => status == KILLED_CHILD + SIGABRT,
        _ => return Vec::new(),
    };
    let (stdout, stderr) = (without_colours(stdout), without_colours(stderr));
    let (stdout, stderr): (Vec<&str>, Vec<&str>) = (stdout.lines().collect(), stderr.lines().collect());
    let mut checks = if aborted {
        Vec::from_iter(frameworks::abort_message(&stdout, &stderr).or_else(|| plain::abort_message(&stderr)))
    } else {
        frameworks::checks(&stdout, &stderr)
    };
    if checks.is_empty() && !aborted {
        checks = plain::checks(&stdout, &stderr);
    }
    let mut seen = Set::default();
    checks.retain(|check| seen.insert(check.signature()));
    checks
}

/// The signatures that a run's failure may go by, the default first: one for each failed check, or one for a crash.
/// `facts` are as the library left them.
pub fn signatures(facts: &Facts, stdout: &[u8], stderr: &[u8]) -> Vec<u64> {
    let checks = failed_checks(facts.ending, stdout, stderr);
    let Some(first) = checks.first() else { return alloc::vec![facts.signature] };
    // The library signs a crash with its stack. A framework may go on after a child has crashed, as in a death test.
    let went_on = matches!(facts.ending, Ending::Exited(..KILLED_CHILD)) && first.location.is_some();
    if facts.signature == 0 || first.kind == CheckKind::Panic || went_on {
        return checks.iter().map(FailedCheck::signature).collect();
    }
    // A compiler may give several checks one call of `abort`, and so one stack.
    alloc::vec![if first.location.is_some() { mix(facts.signature, first.signature()) } else { facts.signature }]
}

/// The ending and signature of each failure so far, and whether it was the first to fail in its run.
#[derive(Default)]
pub struct KnownFailures(Set<(Ending, u64, bool)>);

impl KnownFailures {
    /// Adds the first of a run's [`signatures`] that is new, and gives it. Every failed check counts, so that one which
    /// fails in most runs cannot hide the others.
    pub fn add(&mut self, ending: Ending, signatures: &[u64]) -> Option<u64> {
        let new =
            signatures.iter().enumerate().find(|&(rank, &signature)| self.0.insert((ending, signature, rank == 0)));
        new.map(|(_, &signature)| signature)
    }
}

/// Signs a failed run with the `preferred` signature if that check is among those that failed, or else with the default.
pub fn sign(facts: &mut Facts, stdout: &[u8], stderr: &[u8], preferred: Option<u64>) {
    let signatures = signatures(facts, stdout, stderr);
    facts.signature = preferred.filter(|preferred| signatures.contains(preferred)).unwrap_or(signatures[0]);
}

/// The text without the escape sequences that set colours.
pub fn without_colours(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let mut pieces = text.split("\x1b[");
    let mut plain = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let rest = piece.trim_start_matches(|character: char| character.is_ascii_digit() || character == ';');
        plain += rest.strip_prefix('m').unwrap_or(piece);
    }
    plain
}

/// Reads `FILE:LINE`.
fn file_and_line(place: &str) -> Option<(&str, u32)> {
    let (file, line) = place.rsplit_once(':')?;
    Some((file, line.parse().ok()?))
}

/// The lines as one, with single spaces.
fn one_line<'text>(lines: impl IntoIterator<Item = &'text str>) -> String {
    lines.into_iter().flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}
