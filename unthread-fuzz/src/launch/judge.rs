//! A test of a run's log, which can fail a run that ended well.

use std::fmt::Debug;
use std::path::Path;

use anyhow::Result;
use unthread_engine::format::facts::Facts;
use unthread_engine::job::{Job, Record};
use unthread_engine::model::event::Event;

use super::Recording;

pub trait Judge: Debug + Send + Sync {
    /// The user's file that defines the test, for replay commands.
    fn path(&self) -> &Path;

    /// Judges the log of a run with one process. A failure changes the ending in `facts`.
    fn judge_log(&self, facts: &mut Facts, events: &[Event]) -> Result<()>;

    /// Judges a whole recording. A failure changes its ending and adds a report.
    fn judge(&self, recording: &mut Recording) -> Result<()>;

    /// What the user should know about the runs judged so far.
    fn warnings(&self) -> Vec<String>;
}

/// The same job, with the log that a judge needs.
pub(super) fn with_log(job: &Job) -> Job {
    Job { plan: job.plan.clone(), record: job.record.max(Record::Steps) }
}
