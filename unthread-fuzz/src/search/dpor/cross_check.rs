//! Cross-checks the assumption behind DPOR: that threads share only what their operations show.
//!
//! An atomic flag in uninstrumented code breaks the assumption, and DPOR cannot always tell. Random schedules do not
//! rely on it, so some are run before a search counts as complete.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use unthread_engine::job::{Job, Record};
use unthread_engine::model::event::{Event, tag};
use unthread_engine::model::{ChoiceKind, EXPLORED_FAULTS};
use unthread_engine::search::random::{Spec, StrategyName};
use unthread_engine::server::protocol::{Batch, Found, SearchSpec};

use crate::campaign::{Campaign, WorkerHandle};

/// So many schedules are drawn, unless they take longer than [`TIME`].
const SCHEDULES: u64 = 1_000;
const TIME: Duration = Duration::from_secs(1);
const BATCH: Duration = Duration::from_millis(40);

/// Whether a random schedule failed in a way that the search had not found. That failure has then been reported.
pub fn finds_more(campaign: &Campaign) -> Result<bool> {
    let found = AtomicBool::new(false);
    campaign.on_each_worker(|handle| {
        if handle.index() == 0 {
            found.store(sample(campaign, handle)?, Relaxed);
        }
        Ok(())
    })?;
    Ok(found.into_inner())
}

fn sample(campaign: &Campaign, handle: &mut WorkerHandle<'_>) -> Result<bool> {
    let seed = Some(StrategyName::Auto.seed_from([1; 16]));
    handle.begin(SearchSpec::Sample(Spec { seed, level: campaign.target().settings.switch, ..Spec::default() }))?;
    let (started, known) = (Instant::now(), campaign.failures());
    let mut left = SCHEDULES;
    while left > 0 && started.elapsed() < TIME && !campaign.is_stopped() {
        let batch = handle.worker()?.batch(left, BATCH)?;
        left = left.saturating_sub(batch.runs.max(1));
        if let Some(found) = batch.failure
            && is_within_bounds(campaign, &found)?
        {
            handle.record_batch(Batch { failure: Some(found), ..Batch::default() })?;
        }
    }
    Ok(campaign.failures() > known)
}

/// The search leaves out runs with a second spurious wake-up or too many faults, and says so. It also leaves out the
/// idle rounds of loops, with which an unfair schedule can reach a low limit on steps.
fn is_within_bounds(campaign: &Campaign, found: &Found) -> Result<bool> {
    if (1..=found.facts.steps).contains(&campaign.target().settings.max_steps) {
        return Ok(false);
    }
    let run = campaign.target().record(&Job { plan: found.job.plan.clone(), record: Record::Steps })?;
    let is_spurious = |choice: ChoiceKind| matches!(choice, ChoiceKind::Spurious | ChoiceKind::WeakFailure);
    let count = |events: &[Event], is_counted: fn(ChoiceKind) -> bool| {
        let unusual = events.iter().filter(|event| event.tag == tag::CHOICE && event.second != 0);
        unusual.filter(|event| ChoiceKind::from_repr(event.kind).is_some_and(is_counted)).count()
    };
    Ok(run.processes.iter().all(|process| {
        count(&process.events, is_spurious) <= 1
            && count(&process.events, ChoiceKind::is_fault) <= EXPLORED_FAULTS.into()
    }))
}
