//! Whether a failing run is the program's fault. Only a fresh process can show that.

use std::time::{Duration, Instant};

use anyhow::Result;
use unthread_engine::format::channel::fact;
use unthread_engine::job::{Job, Record};
use unthread_engine::server::protocol::Found;

use crate::explain;
use crate::launch::{Lost, Recording, RunnerKind, Target, Worker};

/// How many more fresh processes look for a difference, if they are quick. One always does.
const RETRIES: usize = 8;
const RETRY_TIME: Duration = Duration::from_secs(2);

pub enum Finding {
    Failure(Box<Recording>),
    Unrepeatable(Box<Difference>),
    /// Fresh processes agree that the run passes, and nothing suggests that the program is erratic.
    RunnersFault,
}

/// The evidence that the same choices gave different runs.
pub struct Difference {
    /// A fresh run: a failing one, if any failed.
    pub run: Recording,
    pub description: String,
}

pub fn confirm(target: &Target, found: &Found, worker: &mut Worker) -> Result<Finding> {
    let job = Job { plan: found.job.plan.clone(), record: Record::Report };
    let first = target.record(&job)?;
    if first.facts.ending == found.facts.ending {
        return Ok(Finding::Failure(first.into()));
    }
    let unrepeatable = |run, description| Ok(Finding::Unrepeatable(Difference { run, description }.into()));
    let started = Instant::now();
    let mut astray = None;
    for _ in 0..RETRIES {
        let again = target.record(&job)?;
        astray = explain::first_difference(&first, &again).or(astray);
        if again.facts.ending != first.facts.ending {
            let description = astray.unwrap_or_else(|| same_steps(first.facts.steps));
            return unrepeatable(if again.facts.ending.is_failure() { again } else { first }, description);
        }
        if first.facts.ending.is_failure() {
            return Ok(Finding::Failure(first.into()));
        }
        if started.elapsed() > RETRY_TIME {
            break;
        }
    }
    if let Some(description) = astray {
        return unrepeatable(first, description);
    }
    if worker.runner() != RunnerKind::Exec && is_runners_fault(found, worker)? {
        return Ok(Finding::RunnersFault);
    }
    let description = match (found.facts.steps, first.facts.steps) {
        (failing, passing) if failing == passing => same_steps(passing),
        (failing, passing) => format!(
            "the runs had parted by step {}: the failing one took {failing} steps, and the others {passing}",
            failing.min(passing) + 1
        ),
    };
    unrepeatable(first, description)
}

/// A run that never left its process met nothing that could change. One that did may have met
/// a changing model, unless the worker fails it again where fresh processes do not.
fn is_runners_fault(found: &Found, worker: &mut Worker) -> Result<bool> {
    if found.facts.flags & fact::FORKED == 0 && worker.runner() == RunnerKind::Snapshot {
        return Ok(true);
    }
    match worker.try_run(&found.job) {
        Ok(again) => Ok(again.facts.ending == found.facts.ending),
        Err(error) => error.downcast::<Lost>().map(|_| true),
    }
}

fn same_steps(steps: u64) -> String {
    format!("the runs took the same number of steps, and differed after step {steps}")
}
