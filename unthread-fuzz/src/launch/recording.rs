//! All that one run in a fresh process left behind.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use unthread_engine::format::checks::{self, FailedCheck};
use unthread_engine::format::facts::Facts;
use unthread_engine::format::report::Report;
use unthread_engine::format::schedule::ALL_PROCESSES;
use unthread_engine::job::Job;
use unthread_engine::model::event::Event;

use super::Channel;

#[derive(Clone, Debug)]
pub struct Recording {
    pub job: Job,
    pub facts: Facts,
    /// Each process that wrote a log or a report, in the order in which they began to.
    pub processes: Vec<ProcessLog>,
    /// The index of the process that stopped the run or crashed.
    pub culprit: Option<usize>,
    /// The end of each stream. Both are empty for a run on the user's own streams.
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub elapsed: Duration,
}

#[derive(Clone, Debug)]
pub struct ProcessLog {
    /// Empty for the first process; `[2, 1]` is the first child of its second.
    pub path: Vec<u32>,
    /// A process that was killed, or that ran another program, may have left none.
    pub report: Option<Report>,
    pub events: Vec<Event>,
}

impl ProcessLog {
    /// Whether this is no process, but the order of all. It has a thread for each.
    pub fn is_order(&self) -> bool {
        self.path == ALL_PROCESSES
    }
}

impl Recording {
    /// Reads the channel of a run that has ended.
    pub fn read(channel: &Channel, job: Job, facts: Facts, elapsed: Duration) -> Result<Recording> {
        let processes: Result<Vec<_>, _> = (0..channel.slots_taken()).map(|slot| channel.process(slot)).collect();
        let processes = processes.context("cannot read the log of the run")?;
        let culprit = (channel.header().culprit_slot.load(Relaxed) as usize).checked_sub(1);
        let culprit = culprit.filter(|&slot| slot < processes.len());
        Ok(Recording { job, facts, processes, culprit, stdout: Vec::new(), stderr: Vec::new(), elapsed })
    }

    /// Adds the program's output, and signs a failure with the check that the output shows to have failed.
    pub(super) fn with_output(mut self, [stdout, stderr]: [Vec<u8>; 2]) -> Recording {
        checks::sign(&mut self.facts, &stdout, &stderr, None);
        Recording { stdout, stderr, ..self }
    }

    /// Makes the run go by this signature, if it is that of one of its failed checks.
    pub fn preferring(mut self, signature: u64) -> Recording {
        if self.check_signatures().contains(&signature) {
            self.facts.signature = signature;
        }
        self
    }

    /// The signatures of the checks that failed.
    pub fn check_signatures(&self) -> Vec<u64> {
        checks::failed_checks(self.facts.ending, &self.stdout, &self.stderr)
            .iter()
            .map(FailedCheck::signature)
            .collect()
    }

    /// The report that explains a stop or a crash.
    pub fn culprit_report(&self) -> Option<&Report> {
        self.processes[self.culprit?].report.as_ref()
    }
}
