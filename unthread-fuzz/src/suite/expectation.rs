//! What a build system asks of a test's run, where that is more than an exit status of 0.

use anyhow::Result;
use regex_lite::Regex;
use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::server::protocol::Finished;

use super::tap;
use crate::launch::{Judge, NativeRun, ProcessLog, Recording};

#[derive(Clone, Debug, Default)]
pub struct Expectation {
    /// The test passes by failing.
    pub must_fail: bool,
    /// Whether a crash is such a failure, as in Meson. In CTest a crash never passes.
    pub may_crash: bool,
    /// A status that is no such failure, and never passes.
    pub error_status: Option<u8>,
    /// If there are any, the output must match one, and the exit status does not count.
    pub pass_patterns: Vec<Regex>,
    pub fail_patterns: Vec<Regex>,
    /// The test's stdout is in the Test Anything Protocol.
    pub is_tap: bool,
    pub skip_patterns: Vec<Regex>,
    pub skip_status: Option<u8>,
    /// A run that skips itself counts as one that passes, since other schedules do not skip.
    pub passes_by_skipping: bool,
}

impl Expectation {
    /// Whether the exit status alone does not tell a pass from a failure.
    pub fn judges_runs(&self) -> bool {
        let has_patterns = !self.pass_patterns.is_empty() || !self.fail_patterns.is_empty();
        self.must_fail || self.is_tap || has_patterns || self.passes_by_skipping
    }

    /// Whether the test has skipped itself in this run.
    pub fn is_skip(&self, ending: Ending, stdout: &[u8], stderr: &[u8]) -> bool {
        let Ending::Exited(status) = ending else { return false };
        self.skip_status == Some(status)
            || self.skip_patterns.iter().any(|pattern| pattern.is_match(&joined(stdout, stderr)))
            || (self.is_tap && status == 0 && tap::verdict(stdout) == tap::Verdict::Skipped)
    }

    pub fn passes(&self, run: &NativeRun) -> bool {
        self.verdict(run.ending, &run.stdout, &run.stderr).0 == Ending::Exited(0)
    }

    /// The ending that the build system would see, and the reason if that is a failure of the expectation alone.
    pub fn verdict(&self, ending: Ending, stdout: &[u8], stderr: &[u8]) -> (Ending, Option<String>) {
        let output = joined(stdout, stderr);
        let status = match ending {
            Ending::Signalled(_) if self.must_fail && self.may_crash => return (Ending::Exited(0), None),
            _ if self.is_skip(ending, stdout, stderr) => {
                return (if self.passes_by_skipping { Ending::Exited(0) } else { ending }, None);
            }
            Ending::Exited(status) if self.error_status != Some(status) => status,
            _ => return (ending, None),
        };
        let complaint = if let Some(pattern) = self.fail_patterns.iter().find(|pattern| pattern.is_match(&output)) {
            Some(format!("the output matches `{pattern}`, which fails the test"))
        } else if let Some(tap::Verdict::Failed(why)) = self.is_tap.then(|| tap::verdict(stdout)) {
            Some(why)
        } else {
            let first = self.pass_patterns.first();
            let unmatched = first.filter(|_| !self.pass_patterns.iter().any(|pattern| pattern.is_match(&output)));
            unmatched.map(|pattern| format!("the output does not match `{pattern}`, which the test requires"))
        };
        let fails = complaint.is_some() || (status != 0 && self.pass_patterns.is_empty());
        match (self.must_fail, fails) {
            (true, true) | (false, false) => (Ending::Exited(0), None),
            (true, false) => (Ending::Stopped(Stop::Property), Some("the test passed, but is expected to fail".into())),
            (false, true) if status != 0 => (ending, None),
            (false, true) => (Ending::Stopped(Stop::Property), complaint),
        }
    }
}

fn joined(stdout: &[u8], stderr: &[u8]) -> String {
    String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned()
}

impl Judge for Expectation {
    fn option(&self) -> Option<String> {
        None
    }

    fn judge_run(&self, run: &mut Finished) -> Result<()> {
        let (ending, complaint) = self.verdict(run.facts.ending, &run.stdout, &run.stderr);
        run.facts.ending = ending;
        if complaint.is_some() {
            run.facts.signature = 0;
        }
        Ok(())
    }

    fn judge(&self, recording: &mut Recording) -> Result<()> {
        let (ending, complaint) = self.verdict(recording.facts.ending, &recording.stdout, &recording.stderr);
        recording.facts.ending = ending;
        let Some(complaint) = complaint else { return Ok(()) };
        if recording.processes.is_empty() {
            recording.processes.push(ProcessLog { path: Vec::new(), report: None, events: Vec::new() });
        }
        let report = recording.processes[0].report.get_or_insert_default();
        report.headline = complaint;
        report.help.push("the build system sets this rule, so a replay repeats the run but not the verdict".into());
        (recording.culprit, recording.facts.signature) = (Some(0), 0);
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}
