//! Annotations for GitHub Actions, whose runner reads commands from a job's output.

use std::env;
use std::path::{self, Path};

use super::suite::TestResult;
use crate::terminal::{self, printable};

fn is_active() -> bool {
    env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// The text with nothing in it that the runner would take for a command.
pub fn as_text(text: &str) -> String {
    if !is_active() {
        return text.into();
    }
    let line = |line: &str| {
        // The older form of a command may begin anywhere in a line.
        let line = line.replace("##[", "## [");
        if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line }
    };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// Marks the source line of each test's failure.
pub(super) fn annotate<'a>(failed: impl Iterator<Item = &'a TestResult>) {
    for test in failed.filter(|_| is_active()) {
        let failure = test.failures.first();
        let place = failure.and_then(|failure| failure.place());
        let place = place.map(|(file, line)| format!("file={},line={line},", property(&in_workspace(file))));
        let mut message = test.remark();
        message.extend(failure.and_then(|failure| failure.replay.as_ref()).map(|replay| format!("\nreplay: {replay}")));
        let title = property(&printable(&test.name));
        terminal::show(format_args!("::error {}title={title}::{}", place.unwrap_or_default(), data(&message)));
    }
}

/// GitHub knows files by their path from the top of the checkout.
fn in_workspace(file: &str) -> String {
    let inside = || {
        let workspace = Path::new(&env::var_os("GITHUB_WORKSPACE")?).canonicalize().ok()?;
        Some(path::absolute(file).ok()?.strip_prefix(workspace).ok()?.to_string_lossy().into_owned())
    };
    inside().unwrap_or_else(|| file.into())
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
