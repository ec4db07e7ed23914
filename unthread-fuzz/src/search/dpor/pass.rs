//! One search under one set of rules, on all workers.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use unthread_engine::format::channel::fact;
use unthread_engine::model::CodeSite;
use unthread_engine::search::dpor::{Findings, Order, Pool, Spec};
use unthread_engine::server::protocol::{SearchSpec, decode, encode};
use unthread_engine::strategy::dpor::Rules;

use super::{finer_rules, shared_sites};
use crate::campaign::{Campaign, Status, WorkerHandle};
use crate::search::{ExhaustiveOptions, memory_limit};
use crate::shard::Shard;
use crate::terminal::number;

/// An idle worker waits about this long for work.
const BATCH: Duration = Duration::from_millis(10);
/// Past this, the digits of an estimate mean nothing.
const LARGEST_ESTIMATE: f64 = 1e15;

pub struct Pass {
    pub findings: Findings,
    /// Whether no branch is left.
    pub is_done: bool,
    pub runs_left: f64,
    /// The rules to start again with.
    pub finer: Option<Rules>,
    /// The accesses of uninstrumented code that were scheduling points, if any could be.
    pub shared_sites: Option<Vec<CodeSite>>,
    /// Whether the runs have shown that list to be wrong, early enough to start again.
    pub needs_other_sites: bool,
    pub first_run_observes: bool,
}

struct Shared {
    pool: Pool,
    finer: Option<Rules>,
    needs_other_sites: bool,
    has_run: bool,
    first_run_observes: bool,
    is_over: bool,
}

struct Workers<'search> {
    campaign: &'search Campaign,
    spec: Spec,
    shared_sites: Option<Vec<CodeSite>>,
    deviations: Vec<u32>,
    shared: Mutex<Shared>,
    changed: Condvar,
}

/// `deviations` fix the order of the processes.
pub fn run(campaign: &Campaign, args: &ExhaustiveOptions, rules: Rules, deviations: Vec<u32>) -> Result<Pass> {
    // Another shard may never come to this order.
    let shard = if deviations.is_empty() { campaign.shard() } else { Shard { index: 0, count: 1 } };
    let pool = Pool::new(campaign.workers() as usize, shard.index, shard.count);
    let workers = Workers {
        campaign,
        spec: Spec::new(rules, memory_limit(args) / u64::from(campaign.workers())),
        shared_sites: shared_sites(campaign),
        deviations,
        shared: Mutex::new(Shared {
            pool,
            finer: None,
            needs_other_sites: false,
            has_run: false,
            first_run_observes: false,
            is_over: false,
        }),
        changed: Condvar::new(),
    };
    campaign.on_each_worker(|handle| workers.work(handle))?;
    let Shared { ref pool, finer, needs_other_sites, first_run_observes, .. } = *workers.shared();
    let is_done = pool.is_done() && !pool.findings.out_of_memory;
    let shared_sites = workers.shared_sites.clone();
    Ok(Pass {
        findings: pool.findings,
        is_done,
        runs_left: pool.runs_left(),
        finer,
        shared_sites,
        needs_other_sites,
        first_run_observes,
    })
}

pub fn estimate(runs_left: f64) -> String {
    if runs_left >= LARGEST_ESTIMATE {
        return format!("more than {} runs left", number(LARGEST_ESTIMATE as u64));
    }
    let unit = 10f64.powf((runs_left.max(1.0).log10().floor() - 1.0).max(0.0));
    format!("roughly {} runs left", number(((runs_left / unit).round() * unit).max(1.0) as u64))
}

impl Workers<'_> {
    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, handle: &mut WorkerHandle<'_>) -> Result<()> {
        let mut has_begun = false;
        while let Some(task) = self.next_task(handle.index() as usize) {
            // A search that ends quickly starts only one worker.
            if !std::mem::replace(&mut has_begun, true) {
                handle.begin(SearchSpec::Explore(
                    self.spec.clone(),
                    self.shared_sites.clone(),
                    self.deviations.clone(),
                ))?;
            }
            self.tell(handle, &task)?;
            // The very first run says what kind of program this is.
            let mut time = if self.shared().has_run { BATCH } else { Duration::ZERO };
            loop {
                let status = handle.batch(std::mem::replace(&mut time, BATCH))?;
                let is_first = !self.shared().has_run;
                let order = if is_first { Order::default() } else { self.shared().pool.poll() };
                let is_busy = self.tell(handle, &order)?;
                if !self.may_go_on() || status == Status::Stopped {
                    return Ok(());
                }
                if !is_busy {
                    break;
                }
            }
        }
        Ok(())
    }

    fn next_task(&self, worker: usize) -> Option<Order> {
        let mut shared = self.shared();
        while !shared.is_over && !self.campaign.is_stopped() {
            match shared.pool.assign(worker) {
                None if shared.pool.is_done() => break,
                None => shared = self.changed.wait_timeout(shared, BATCH).unwrap_or_else(PoisonError::into_inner).0,
                task => return task,
            }
        }
        None
    }

    /// Sends an order to the worker and its reply to the pool, and says whether the worker has more to do.
    fn tell(&self, handle: &mut WorkerHandle<'_>, order: &Order) -> Result<bool> {
        let progress = decode(&handle.exchange(encode(order))?).context("a worker's reply is damaged")?;
        let (worker, mut shared) = (handle.index() as usize, self.shared());
        shared.pool.absorb(worker, progress);
        self.changed.notify_all();
        Ok(shared.pool.is_busy(worker))
    }

    fn may_go_on(&self) -> bool {
        let (facts, mut shared) = (self.campaign.flags(), self.shared());
        let findings = shared.pool.findings;
        if (!shared.has_run && self.deviations.is_empty() || self.campaign.shard().count == 1)
            && !self.campaign.is_stopped()
        {
            shared.finer = finer_rules(self.spec.rules, &findings, facts);
            shared.needs_other_sites = shared_sites(self.campaign) != self.shared_sites;
        }
        shared.first_run_observes |= !shared.has_run && self.deviations.is_empty() && facts & fact::OBSERVES != 0;
        shared.has_run = true;
        shared.is_over |=
            shared.finer.is_some() || shared.needs_other_sites || findings.out_of_memory || facts & fact::OBSERVES != 0;
        self.campaign.set_note(estimate(shared.pool.runs_left()));
        !shared.is_over
    }
}
