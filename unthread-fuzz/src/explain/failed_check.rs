//! The check that failed, as the program printed it. It says more than the exit status does.

use std::env;
use std::path::{Path, PathBuf};

use unthread_engine::format::checks::{CheckKind, FailedCheck, failed_checks};
use unthread_engine::format::ending::Ending;

use crate::launch::{Recording, Target};
use crate::symbols::Location;
use crate::terminal::printable;

const LONGEST_MESSAGE: usize = 200;

/// The checks that failed in the run. The first is the one that the run's signature stands for.
pub fn checks_of(recording: &Recording) -> Vec<FailedCheck> {
    // A shell around the program may turn its abort into any status.
    let culprit = recording.culprit_report();
    let ending = match recording.facts.ending {
        Ending::Exited(129..) if has_aborted(recording) => Ending::Signalled(libc::SIGABRT as u8),
        ending => ending,
    };
    let mut checks = failed_checks(ending, &recording.stdout, &recording.stderr);
    match checks.iter().position(|check| check.signature() == recording.facts.signature) {
        Some(index) => checks[..=index].rotate_right(1),
        // The run goes by the stack of a crash, and no last line explains that better.
        None if culprit.is_some() => checks.retain(|check| check.kind != CheckKind::LastLine),
        None => {}
    }
    checks
}

fn has_aborted(recording: &Recording) -> bool {
    recording.facts.ending == Ending::Signalled(libc::SIGABRT as u8)
        || recording.culprit_report().is_some_and(|report| report.headline.ends_with("SIGABRT"))
}

pub fn headline(check: &FailedCheck, recording: &Recording) -> String {
    let message = message(check);
    match (check.kind, recording.facts.ending) {
        (CheckKind::LastLine, Ending::Exited(status)) => {
            format!("the program exited with status {status} after printing `{message}`")
        }
        (CheckKind::Check, _) if has_aborted(recording) && check.signature() != recording.facts.signature => {
            format!("{message} (SIGABRT)")
        }
        _ => message,
    }
}

pub fn message(check: &FailedCheck) -> String {
    let kept: String = check.message.chars().take(LONGEST_MESSAGE).collect();
    printable(&kept) + if kept.len() < check.message.len() { "..." } else { "" }
}

/// The check's source line. A relative path is from the folder in which the compiler ran, which is most likely the
/// folder of the run or of the program, or one above those.
pub fn location(check: &FailedCheck, target: &Target) -> Option<Location> {
    let (file, line) = check.location.as_ref()?;
    let here = env::current_dir().unwrap_or_default();
    let starts = [here.join(target.environment.directory.as_deref().unwrap_or(&here)), here.join(&target.program.path)];
    let mut candidates = starts.iter().flat_map(|start| start.ancestors()).map(|folder: &Path| folder.join(file));
    let found = candidates.find_map(|path| path.canonicalize().ok().filter(|path| path.is_file()));
    Some(Location { file: found.unwrap_or_else(|| PathBuf::from(file)), line: *line })
}
