//! A rule that decides whether a run has passed, in place of its exit status alone.

use std::fmt::Debug;

use anyhow::Result;
use unthread_engine::job::{Job, Record};
use unthread_engine::server::protocol::Finished;

use super::Recording;

pub trait Judge: Debug + Send + Sync {
    /// The quoted option that gives a replay command the same rule, if there is one.
    fn option(&self) -> Option<String>;

    /// Judges a run in which only the first process made choices, and changes its ending to match.
    fn judge_run(&self, run: &mut Finished) -> Result<()>;

    /// Judges a whole recording. A failure changes its ending and adds a report.
    fn judge(&self, recording: &mut Recording) -> Result<()>;

    /// What the user should know about the runs judged so far.
    fn warnings(&self) -> Vec<String>;
}

/// The same job, with the log that a judge needs.
pub(super) fn with_log(job: &Job) -> Job {
    Job { plan: job.plan.clone(), record: job.record.max(Record::Steps) }
}
