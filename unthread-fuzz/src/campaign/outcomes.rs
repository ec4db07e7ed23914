//! The distinct pairs of stdout and status that a search has seen.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem;

use anyhow::Result;
use unthread_engine::format::channel::fact;
use unthread_engine::format::schedule::Schedule;
use unthread_engine::job::{Job, Plan, Record};
use unthread_engine::server::protocol::Outcome;

use super::Campaign;
use crate::explain;
use crate::launch::signals::Interrupted;
use crate::launch::{RunnerKind, Source, Target, Worker};
use crate::summary;

const MAX_OUTCOMES: usize = 1_000_000;
const MAX_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Outcomes {
    by_result: BTreeMap<(Vec<u8>, u8), Outcome>,
    bytes: usize,
}

impl Outcomes {
    /// Gives false once the outcomes exceed the limits on their number and size.
    pub fn add(&mut self, outcomes: Vec<Outcome>, target: &Target) -> bool {
        for mut outcome in outcomes {
            match self.by_result.entry((mem::take(&mut outcome.stdout), target.status(outcome.ending))) {
                Entry::Occupied(known) => known.into_mut().add(outcome.count, &outcome.plan),
                Entry::Vacant(new) => {
                    self.bytes += new.key().0.len();
                    new.insert(outcome);
                }
            }
        }
        self.by_result.len() <= MAX_OUTCOMES && self.bytes <= MAX_BYTES
    }
}

impl Campaign {
    /// An outcome that no seed gave gets a schedule file.
    pub(super) fn list_outcomes(&self) -> Result<Vec<summary::Outcome>> {
        let outcomes = mem::take(&mut self.state().counts.outcomes);
        let target = self.replay_target();
        let mut worker = None;
        let mut listed = Vec::new();
        for ((stdout, status), Outcome { ending, count, plan, .. }) in outcomes.by_result {
            let source = match plan {
                Plan::Seed(seed) => Some(Source::Seed(seed)),
                plan => match self.schedule_of(Job { plan, record: Record::Steps }, &mut worker) {
                    Ok(schedule) => self.save_schedule("outcome", &schedule).map(Source::Schedule),
                    Err(error) => error.downcast::<Interrupted>().map(|_| None)?,
                },
            };
            listed.push(summary::Outcome::new(stdout, status, count, source.map(|run| target.replay(&run, ending))));
        }
        Ok(listed)
    }

    fn schedule_of(&self, job: Job, worker: &mut Option<Worker>) -> Result<Schedule> {
        let runner = self.state().runner;
        // A worker gives the log of one process only.
        if runner == RunnerKind::Exec || self.flags() & (fact::DESCENDANT_CHOSE | fact::REPLACED) != 0 {
            return Ok(explain::schedule_of(&self.target, &self.target.record(&job)?));
        }
        let worker = match worker {
            Some(worker) => worker,
            None => worker.insert(Worker::start(&self.target, runner)?),
        };
        Ok(Schedule::from_logs(self.target.settings, [(&[][..], &worker.run(&job)?.events[..])]))
    }
}
