//! A search's handle on one worker: it starts the worker, counts its runs, and reports its failures.

use std::mem;
use std::time::{Duration, Instant};

use anyhow::Result;
use unthread_engine::format::ending::Ending;
use unthread_engine::format::schedule::Schedule;
use unthread_engine::job::{Job, Plan, Record};
use unthread_engine::server::protocol::{Batch, Found, SearchSpec};

use super::Campaign;
use super::confirm::{Confirmation, confirm};
use super::shared_state::Restart;
use crate::launch::signals::{self, Interrupted};
use crate::launch::{RunnerKind, Worker, WorkerLost};

/// How long a pause waits for the other workers' batches to end.
const PAUSE_WAIT: Duration = Duration::from_secs(1);
/// After so many killed workers, the program itself is the likely killer, and a slower runner takes over.
const MAX_REPLACEMENTS: u32 = 3;

/// Adds what only the search knows to a failure's schedule, such as the loop of a liveness counterexample.
pub type Amend<'a> = &'a dyn Fn(&mut Schedule);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Going,
    /// This worker's search has no run left.
    Exhausted,
    /// The whole campaign is over.
    Stopped,
}

pub struct WorkerHandle<'campaign> {
    campaign: &'campaign Campaign,
    index: u32,
    worker: Option<Worker>,
    /// The schedules that are set aside for this worker.
    reserved: u64,
}

impl<'campaign> WorkerHandle<'campaign> {
    pub(super) fn new(campaign: &'campaign Campaign, index: u32) -> Self {
        WorkerHandle { campaign, index, worker: None, reserved: 0 }
    }

    pub(super) fn run(mut self, work: impl Fn(&mut WorkerHandle<'_>) -> Result<()>) -> Result<()> {
        let result = work(&mut self);
        self.release();
        result.or_else(|error| self.recover(error.downcast()?)).inspect_err(|_| self.campaign.halt())
    }

    /// The worker's number, from 0.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// The worker, which is started when it is first needed.
    pub fn worker(&mut self) -> Result<&mut Worker> {
        let campaign = self.campaign;
        match &mut self.worker {
            Some(worker) => Ok(worker),
            none => {
                let wanted = campaign.state().runner;
                let worker = Worker::cancellable(&campaign.target, wanted, campaign.cancel.clone())?;
                if let Some(why) = worker.fallback().filter(|_| wanted != RunnerKind::Auto) {
                    campaign.warn(format!("the {} runner stands in for {wanted}: {why}", worker.runner()));
                }
                Ok(none.insert(worker))
            }
        }
    }

    pub fn begin(&mut self, search: SearchSpec) -> Result<()> {
        let rules = self.campaign.rules();
        self.worker()?.begin(search, rules)
    }

    pub fn exchange(&mut self, message: Vec<u8>) -> Result<Vec<u8>> {
        self.worker()?.exchange(message)
    }

    /// Searches for about `time`, counts the runs, and reports a new failure.
    pub fn batch(&mut self, time: Duration) -> Result<Status> {
        let Some(schedules) = self.reserve_schedules() else { return Ok(Status::Stopped) };
        let time = time.min(self.campaign.state().time_left());
        let batch = self.worker()?.batch(schedules, time)?;
        self.record_batch(batch)
    }

    /// Reserves a share of the remaining schedules, until the next [`WorkerHandle::record_batch`]. `None` once the search is
    /// over.
    pub fn reserve_schedules(&mut self) -> Option<u64> {
        self.release();
        let workers = self.campaign.workers;
        let share = self.campaign.wait_until(|state| match state.paused_at {
            _ if state.is_stopped() => Some(None),
            Some(_) => None,
            None => state.reserve(workers).map(Some),
        });
        self.reserved = share?;
        share
    }

    pub fn record_batch(&mut self, mut batch: Batch) -> Result<Status> {
        let (campaign, runner) = (self.campaign, self.worker()?.runner());
        let (found_after, has_room) = campaign.update(|state| {
            state.reserved -= mem::take(&mut self.reserved);
            state.count(&batch, runner);
            (state.counts.schedules, state.counts.outcomes.add(mem::take(&mut batch.outcomes), &campaign.target))
        });
        if let Some(found) = batch.failure {
            self.confirm_and_report(found, found_after, None)?;
        }
        if !has_room {
            campaign.warn("the search stopped, as there are too many distinct outcomes to list");
            campaign.halt();
        }
        let state = campaign.state();
        Ok(match batch.exhausted {
            true if !state.halted => Status::Exhausted,
            _ if state.is_stopped() => Status::Stopped,
            _ => Status::Going,
        })
    }

    /// Reports a failure that the search has worked out for itself. Its schedule is not shrunk.
    pub fn report(&mut self, found: Found, amend: Amend<'_>) -> Result<()> {
        let found_after = self.campaign.state().counts.schedules;
        self.confirm_and_report(found, found_after, Some(amend))
    }

    fn release(&mut self) {
        let reserved = mem::take(&mut self.reserved);
        self.campaign.update(|state| state.reserved -= reserved);
    }

    fn confirm_and_report(&mut self, found: Found, found_after: u64, amend: Option<Amend<'_>>) -> Result<()> {
        let result = self.try_to_confirm(&found, found_after, amend);
        if signals::received().is_some() {
            self.campaign.report_unconfirmed(&found, found_after);
        }
        result
    }

    fn try_to_confirm(&mut self, found: &Found, found_after: u64, amend: Option<Amend<'_>>) -> Result<()> {
        let campaign = self.campaign;
        let key = (found.facts.ending, found.facts.signature);
        self.release();
        let Some(_pause) = SearchPause::open(campaign, Some(key)) else { return Ok(()) };
        let worker = self.worker()?;
        match confirm(&campaign.target, found, worker)? {
            // A check that has failed only after another, and is in that one's report, may just follow from it.
            Confirmation::Failure(run) if run.facts.signature != key.1 && campaign.state().mentioned.contains(&key) => {
                return Ok(());
            }
            Confirmation::Failure(run) => campaign.report(run.preferring(key.1), found_after, amend)?,
            Confirmation::Unrepeatable(difference) => {
                campaign.report_nondeterminism(found, *difference, found_after)?
            }
            Confirmation::RunnerAtFault => {
                let reason = format!("a run that failed on the {} runner passes in a fresh process", worker.runner());
                campaign.restart(Restart { reason: Some(reason), runner: Some(worker.runner().slower()) });
                return Err(Interrupted.into());
            }
        }
        campaign.state().known.insert(key);
        if !campaign.goes_on_after_failure() {
            campaign.halt();
        }
        Ok(())
    }

    /// Asks for a restart after a worker died. The run in which it died is first repeated in a fresh process, since
    /// that run may be a real failure.
    fn recover(&mut self, lost: WorkerLost) -> Result<()> {
        let campaign = self.campaign;
        let runner = self.worker.take().map_or(RunnerKind::Fork, |worker| worker.runner());
        if lost.is_planned {
            let runner = Some(campaign.state().runner);
            campaign.restart(Restart { reason: None, runner });
            return Err(Interrupted.into());
        }
        if let (Some(seed), Some(_pause)) = (lost.seed, SearchPause::open(campaign, None)) {
            let job = Job { plan: Plan::Seed(seed), record: Record::Report };
            let unchecked = format!("{lost} in the run of seed {seed}, which may be a failure");
            let fresh = campaign.target.record(&job).inspect_err(|_| campaign.warn(unchecked))?;
            if campaign.rules().is_failure(fresh.facts.ending) {
                let found_after = campaign.update(|state| state.count_lost(runner));
                campaign.report(fresh, found_after, None)?;
            }
        }
        let from_outside = [libc::SIGKILL, libc::SIGTERM].map(|signal| Ending::Signalled(signal as u8));
        let was_killed_from_outside =
            from_outside.contains(&lost.ending) && campaign.state().replacements < MAX_REPLACEMENTS;
        campaign.restart(Restart {
            reason: Some(lost.to_string()),
            runner: (!was_killed_from_outside).then(|| runner.slower()),
        });
        Err(Interrupted.into())
    }
}

/// Pauses all workers while one failure is confirmed and shrunk, since their runs could disturb that work.
struct SearchPause<'campaign>(&'campaign Campaign);

impl<'campaign> SearchPause<'campaign> {
    /// Waits for any other pause to end. `None` if the failure is known by then, or the search is cancelled.
    fn open(campaign: &'campaign Campaign, key: Option<(Ending, u64)>) -> Option<Self> {
        let began = campaign.wait_until(|state| match state.paused_at {
            Some(_) => None,
            None if campaign.cancel.check().is_err() || key.is_some_and(|key| state.known.contains(&key)) => Some(None),
            None => Some(Some(*state.paused_at.insert(Instant::now()))),
        })?;
        campaign.wait_until(|state| (state.reserved == 0 || began.elapsed() > PAUSE_WAIT).then_some(()));
        Some(SearchPause(campaign))
    }
}

impl Drop for SearchPause<'_> {
    fn drop(&mut self) {
        self.0.update(|state| state.paused_time += state.paused_at.take().map_or(Duration::ZERO, |at| at.elapsed()));
    }
}
