//! One worker of a campaign, as its search sees it.

use std::mem;
use std::time::{Duration, Instant};

use anyhow::Result;
use unthread_engine::format::ending::Ending;
use unthread_engine::format::schedule::Schedule;
use unthread_engine::job::{Job, Plan, Record};
use unthread_engine::server::protocol::{Batch, Found, SearchSpec};

use super::Campaign;
use super::confirm::{Finding, confirm};
use super::ledger::Restart;
use crate::launch::signals::Interrupted;
use crate::launch::{Lost, RunnerKind, Worker};

/// How long an inquiry waits for other workers' runs to end.
const QUIET_TIME: Duration = Duration::from_secs(1);
/// Past this many, it is likelier that the program kills its workers than that somebody else does.
const MAX_REPLACEMENTS: u32 = 3;

/// Adds to the schedule of a failure what its run alone does not show.
pub type Amend<'a> = &'a dyn Fn(&mut Schedule);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Going,
    /// This worker's search has no run left.
    Exhausted,
    /// The whole campaign is over.
    Stopped,
}

pub struct Lane<'campaign> {
    campaign: &'campaign Campaign,
    index: u32,
    worker: Option<Worker>,
    /// The schedules that are set aside for this worker.
    reserved: u64,
}

impl<'campaign> Lane<'campaign> {
    pub(super) fn new(campaign: &'campaign Campaign, index: u32) -> Self {
        Lane { campaign, index, worker: None, reserved: 0 }
    }

    pub(super) fn carry_out(mut self, work: impl Fn(&mut Lane<'_>) -> Result<()>) -> Result<()> {
        let result = work(&mut self);
        self.release();
        result.or_else(|error| self.recover(error.downcast()?)).inspect_err(|_| self.campaign.halt())
    }

    /// From 0.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// The worker, which is started when it is first needed.
    pub fn worker(&mut self) -> Result<&mut Worker> {
        let campaign = self.campaign;
        match &mut self.worker {
            Some(worker) => Ok(worker),
            none => {
                let wanted = campaign.ledger().runner;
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

    /// Searches for about so long, counts the runs, and reports a new failure.
    pub fn batch(&mut self, time: Duration) -> Result<Status> {
        let Some(schedules) = self.allowance() else { return Ok(Status::Stopped) };
        let time = time.min(self.campaign.ledger().time_left());
        let batch = self.worker()?.batch(schedules, time)?;
        self.account(batch)
    }

    /// How many schedules this worker may make before [`Lane::account`]. None once the campaign is over.
    pub fn allowance(&mut self) -> Option<u64> {
        self.release();
        let workers = self.campaign.workers;
        let share = self.campaign.until(|ledger| match ledger.inquiry {
            _ if ledger.is_stopped() => Some(None),
            Some(_) => None,
            None => ledger.reserve(workers).map(Some),
        });
        self.reserved = share?;
        share
    }

    pub fn account(&mut self, mut batch: Batch) -> Result<Status> {
        let (campaign, runner) = (self.campaign, self.worker()?.runner());
        let (found_after, has_room) = campaign.update(|ledger| {
            ledger.reserved -= mem::take(&mut self.reserved);
            ledger.count(&batch, runner);
            (ledger.counts.schedules, ledger.counts.outcomes.add(mem::take(&mut batch.outcomes), &campaign.target))
        });
        if let Some(found) = batch.failure {
            self.look_into(found, found_after, None)?;
        }
        if !has_room {
            campaign.warn("the search stopped, as there are too many distinct outcomes to list");
            campaign.halt();
        }
        let ledger = campaign.ledger();
        Ok(match batch.exhausted {
            true if !ledger.halted => Status::Exhausted,
            _ if ledger.is_stopped() => Status::Stopped,
            _ => Status::Going,
        })
    }

    /// Reports a failure that the search has worked out for itself. Its schedule is not shrunk.
    pub fn report(&mut self, found: Found, amend: Amend<'_>) -> Result<()> {
        let found_after = self.campaign.ledger().counts.schedules;
        self.look_into(found, found_after, Some(amend))
    }

    fn release(&mut self) {
        let reserved = mem::take(&mut self.reserved);
        self.campaign.update(|ledger| ledger.reserved -= reserved);
    }

    fn look_into(&mut self, found: Found, found_after: u64, amend: Option<Amend<'_>>) -> Result<()> {
        let campaign = self.campaign;
        let key = (found.facts.ending, found.facts.signature);
        self.release();
        let Some(_inquiry) = Inquiry::open(campaign, Some(key)) else { return Ok(()) };
        let worker = self.worker()?;
        match confirm(&campaign.target, &found, worker)? {
            Finding::Failure(confirmed) => campaign.report(*confirmed, found_after, amend)?,
            Finding::Unrepeatable(difference) => campaign.report_nondeterminism(&found, *difference, found_after),
            Finding::RunnersFault => {
                let reason = format!("a run that failed on the {} runner passes in a fresh process", worker.runner());
                campaign.restart(Restart { reason, runner: Some(worker.runner().slower()) });
                return Err(Interrupted.into());
            }
        }
        campaign.ledger().known.insert(key);
        if !campaign.goes_on_after_failure() {
            campaign.halt();
        }
        Ok(())
    }

    /// The run that a worker died of may be a failure that a fresh process shows.
    fn recover(&mut self, lost: Lost) -> Result<()> {
        let campaign = self.campaign;
        let runner = self.worker.take().map_or(RunnerKind::Fork, |worker| worker.runner());
        if let (Some(seed), Some(_inquiry)) = (lost.seed, Inquiry::open(campaign, None)) {
            let job = Job { plan: Plan::Seed(seed), record: Record::Report };
            let fresh = campaign.target.record(&job)?;
            if campaign.rules().is_failure(fresh.facts.ending) {
                let found_after = campaign.update(|ledger| ledger.count_lost(runner));
                campaign.report(fresh, found_after, None)?;
            }
        }
        let from_outside = [libc::SIGKILL, libc::SIGTERM].map(|signal| Ending::Signalled(signal as u8));
        let is_innocent = from_outside.contains(&lost.ending) && campaign.ledger().replacements < MAX_REPLACEMENTS;
        campaign.restart(Restart { reason: lost.to_string(), runner: (!is_innocent).then(|| runner.slower()) });
        Err(Interrupted.into())
    }
}

/// Holds the search still while one failure is looked into.
struct Inquiry<'campaign>(&'campaign Campaign);

impl<'campaign> Inquiry<'campaign> {
    /// Waits its turn. None if the failure is of no interest by then.
    fn open(campaign: &'campaign Campaign, key: Option<(Ending, u64)>) -> Option<Self> {
        let began = campaign.until(|ledger| match ledger.inquiry {
            Some(_) => None,
            None if campaign.cancel.check().is_err() || key.is_some_and(|key| ledger.known.contains(&key)) => {
                Some(None)
            }
            None => Some(Some(*ledger.inquiry.insert(Instant::now()))),
        })?;
        campaign.until(|ledger| (ledger.reserved == 0 || began.elapsed() > QUIET_TIME).then_some(()));
        Some(Inquiry(campaign))
    }
}

impl Drop for Inquiry<'_> {
    fn drop(&mut self) {
        self.0.update(|ledger| ledger.inquiry_time += ledger.inquiry.take().map_or(Duration::ZERO, |at| at.elapsed()));
    }
}
