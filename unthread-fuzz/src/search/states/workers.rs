//! Carries tasks from the engine's checker to the workers, and their replies back.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Error, Result};
use unthread_engine::format::ending::Ending;
use unthread_engine::job::Runner;
use unthread_engine::search::states::{Checker, Counts, Options, Task, Verdict};
use unthread_engine::server::protocol::Batch;

use crate::campaign::{Campaign, WorkerHandle};
use crate::launch::{DriverRunner, WorkerLost};
use crate::terminal::counted;

/// The longest that an idle worker waits without checking the time limit and Ctrl-C.
const TICK: Duration = Duration::from_millis(50);

/// Confirms and reports the failures of a verdict.
type Report = fn(&Campaign, &mut WorkerHandle<'_>, &Verdict) -> Result<()>;

struct Shared {
    checker: Checker,
    /// The counts that the campaign has been given.
    recorded: Counts,
    /// Whether a worker's thread has ended with an error, so that its task will never be done.
    is_abandoned: bool,
    verdict: Option<Verdict>,
}

struct Workers<'search> {
    campaign: &'search Campaign,
    options: Options,
    shared: Mutex<Shared>,
    changed: Condvar,
}

/// Searches on all workers, and draws up to `drawn` states. None means that the search was interrupted.
pub fn search(campaign: &Campaign, options: Options, drawn: u32, report: Report) -> Result<Option<Verdict>> {
    let shared =
        Shared { checker: Checker::new(options), recorded: Counts::default(), is_abandoned: false, verdict: None };
    let workers = Workers { campaign, options, shared: Mutex::new(shared), changed: Condvar::new() };
    let finish = |handle: &mut WorkerHandle<'_>| {
        let mut shared = workers.shared();
        if handle.index() > 0 || shared.is_abandoned || shared.verdict.is_some() {
            return Ok(());
        }
        let verdict = with_runner(handle, |runner| shared.checker.finish(runner, drawn))?;
        report(campaign, handle, shared.verdict.insert(verdict))
    };
    campaign.on_each_worker(|handle| match workers.work(handle) {
        Ok(()) => finish(handle),
        Err(error) => workers.give_up(error),
    })?;
    // A new worker takes the place of a first one that was killed.
    campaign.on_each_worker(finish)?;
    Ok(workers.shared().verdict.take())
}

/// Lets the checker make runs on a worker.
fn with_runner<T>(handle: &mut WorkerHandle<'_>, work: impl FnOnce(&mut dyn Runner) -> T) -> Result<T> {
    let worker = handle.worker()?;
    let mut runner = DriverRunner::new(|job| worker.try_run(job));
    let result = work(&mut runner);
    runner.error.map_or(Ok(result), Err)
}

impl Workers<'_> {
    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until `ready` gives a value. None means that the search is over.
    fn wait_for<T>(&self, mut ready: impl FnMut(&mut Checker) -> Option<T>) -> Option<T> {
        let mut shared = self.shared();
        loop {
            // The checker itself stops at `-n`, and knows whether that left anything out.
            let runs = shared.recorded.runs;
            if runs > 0 && self.options.max_runs != Some(runs) && self.campaign.is_stopped() {
                shared.checker.stop();
            }
            if shared.checker.is_done() || shared.is_abandoned {
                return None;
            }
            if let Some(value) = ready(&mut shared.checker) {
                return Some(value);
            }
            shared = self.changed.wait_timeout(shared, TICK).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn work(&self, handle: &mut WorkerHandle<'_>) -> Result<()> {
        let index = handle.index() as usize;
        if index > 0 {
            if self.wait_for(|checker| checker.wants_more_workers().then_some(())).is_none() {
                return Ok(());
            }
            handle.worker()?;
            if !with_runner(handle, |runner| self.shared().checker.admits(runner))? {
                self.campaign.warn("the program's addresses or input differ between workers, so fewer are used");
                return Ok(());
            }
        }
        while let Some(task) = self.wait_for(|checker| checker.assign(index)) {
            self.carry_out(handle, task)?;
        }
        Ok(())
    }

    fn carry_out(&self, handle: &mut WorkerHandle<'_>, task: Task) -> Result<()> {
        let index = handle.index() as usize;
        let reply = handle.worker()?.states(task)?;
        let mut shared = self.shared();
        with_runner(handle, |runner| shared.checker.absorb(index, reply, runner))?;
        self.changed.notify_all();
        let counts = shared.checker.counts();
        let mut before = std::mem::replace(&mut shared.recorded, counts);
        if before.attempt != counts.attempt {
            self.campaign.reset_counts();
            before = Counts::default();
        }
        let (runs, discarded) = (counts.runs - before.runs, counts.discarded - before.discarded);
        let (flags, threads, forked) = (counts.flags, counts.threads, counts.forked - before.forked);
        let batch = Batch { schedules: runs - discarded, runs, discarded, forked, flags, threads, ..Batch::default() };
        handle.record_batch(batch)?;
        let (states, waiting) = (counted(counts.states, "state"), counted(counts.unexpanded, "state"));
        self.campaign.set_note(format!("{states}, depth {}, {waiting} to go on from", counts.depth));
        Ok(())
    }

    /// A worker that was killed, perhaps for lack of memory, ends the search as incomplete. The campaign deals with any
    /// other error, and may start again on a slower runner.
    fn give_up(&self, error: Error) -> Result<()> {
        let killed = [libc::SIGKILL, libc::SIGTERM].map(|signal| Ending::Signalled(signal as u8));
        let was_killed = error.downcast_ref::<WorkerLost>().is_some_and(|lost| killed.contains(&lost.ending));
        let mut shared = self.shared();
        self.changed.notify_all();
        if was_killed {
            shared.checker.lose_worker();
            return Ok(());
        }
        shared.is_abandoned = true;
        Err(error)
    }
}
