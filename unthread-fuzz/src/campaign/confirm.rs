//! Confirms a worker's failure in a fresh process, to rule out a fault of the runner.

use std::time::{Duration, Instant};

use anyhow::Result;
use unthread_engine::format::channel::fact;
use unthread_engine::job::{Job, Record};
use unthread_engine::server::protocol::Found;

use crate::explain;
use crate::launch::{Recording, RunnerKind, Target, Worker, WorkerLost};

/// At most so many more fresh runs look for a difference, within `RETRY_TIME`. At least one is made.
const RETRIES: usize = 8;
const RETRY_TIME: Duration = Duration::from_secs(2);

pub enum Confirmation {
    Failure(Box<Recording>),
    Unrepeatable(Box<Difference>),
    /// Fresh processes agree that the run passes, and nothing suggests that the program is nondeterministic.
    RunnerAtFault,
}

/// The evidence that the same choices gave different runs.
pub struct Difference {
    /// A fresh run: a failing one, if any failed.
    pub run: Recording,
    pub description: String,
}

pub fn confirm(target: &Target, found: &Found, worker: &mut Worker) -> Result<Confirmation> {
    let job = Job { plan: found.job.plan.clone(), record: Record::Report };
    let first = target.record(&job)?;
    if first.facts.ending == found.facts.ending {
        return Ok(Confirmation::Failure(first.into()));
    }
    let unrepeatable = |run, description| Ok(Confirmation::Unrepeatable(Difference { run, description }.into()));
    let started = Instant::now();
    let mut difference = None;
    for _ in 0..RETRIES {
        let again = target.record(&job)?;
        difference = explain::first_difference(&first, &again).or(difference);
        if again.facts.ending != first.facts.ending {
            let description = difference.unwrap_or_else(|| same_steps(first.facts.steps));
            return unrepeatable(if again.facts.ending.is_failure() { again } else { first }, description);
        }
        if first.facts.ending.is_failure() {
            return Ok(Confirmation::Failure(first.into()));
        }
        if started.elapsed() > RETRY_TIME {
            break;
        }
    }
    if let Some(description) = difference {
        return unrepeatable(first, description);
    }
    if worker.runner() != RunnerKind::Exec && is_runner_at_fault(found, worker)? {
        return Ok(Confirmation::RunnerAtFault);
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

/// Whether the runner, and not the outside world, made the run fail. A snapshot run that did not fork touched
/// nothing outside. Any other run blames the runner only if the worker fails it again.
fn is_runner_at_fault(found: &Found, worker: &mut Worker) -> Result<bool> {
    if found.facts.flags & fact::FORKED == 0 && worker.runner() == RunnerKind::Snapshot {
        return Ok(true);
    }
    match worker.try_run(&found.job) {
        Ok(again) => Ok(again.facts.ending == found.facts.ending),
        Err(error) => error.downcast::<WorkerLost>().map(|_| true),
    }
}

fn same_steps(steps: u64) -> String {
    format!("the runs took the same number of steps, and differed after step {steps}")
}
