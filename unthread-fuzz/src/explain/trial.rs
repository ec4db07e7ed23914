//! Runs of edited schedules, on the fastest runner that shows all of a run.

use std::time::Duration;

use anyhow::Result;
use unthread_engine::format::channel::fact;
use unthread_engine::format::checks;
use unthread_engine::format::facts::Facts;
use unthread_engine::format::schedule::Schedule;
use unthread_engine::job::{Job, Plan, Record};
use unthread_engine::model::Op;
use unthread_engine::model::event::{Event, tag};
use unthread_engine::model::settings::Settings;
use unthread_engine::strategy::follow::{self, Outline};

use super::guess::OpSites;
use super::shrink::Cost;
use crate::launch::{Recording, RunnerKind, Target, Worker};

/// An edited schedule may hang. Its timeout is `LEAST_TIMEOUT` plus `SLOWDOWN` times what the original run took.
const LEAST_TIMEOUT: Duration = Duration::from_secs(1);
const SLOWDOWN: u32 = 10;

/// A run, reduced to what shrinking compares.
pub struct TrialRun {
    pub facts: Facts,
    pub schedule: Schedule,
    pub cost: Cost,
}

type Logs<'run> = [(&'run [u32], &'run [Event])];

fn logs_of(recording: &Recording) -> Vec<(&[u32], &[Event])> {
    recording.processes.iter().map(|process| (&process.path[..], &process.events[..])).collect()
}

impl TrialRun {
    pub fn of(settings: Settings, recording: &Recording) -> TrialRun {
        TrialRun::from_logs(settings, recording.facts, &logs_of(recording))
    }

    fn from_logs(settings: Settings, facts: Facts, logs: &Logs<'_>) -> TrialRun {
        let mut cost = Cost::default();
        logs.iter().for_each(|(_, events)| cost.add(events));
        TrialRun { facts, schedule: Schedule::from_logs(settings, logs.iter().copied()), cost }
    }
}

pub struct Trials {
    target: Target,
    /// `None` if a descendant process makes choices, since a worker gives only the first process's log.
    worker: Option<Worker>,
    /// The original run's. A trial in which several checks fail goes by this one if it can.
    signature: u64,
}

impl Trials {
    pub fn start(target: &Target, original: &Recording, runner: RunnerKind) -> Result<Trials> {
        let timeout = target.timeout.min(LEAST_TIMEOUT + original.elapsed * SLOWDOWN);
        let target = Target { timeout, ..target.clone() };
        let schedule = TrialRun::of(target.settings, original).schedule;
        let alone = original.facts.flags & fact::DESCENDANT_CHOSE == 0
            && schedule.parts.iter().all(|part| part.process.is_empty());
        let worker = (alone && runner != RunnerKind::Exec).then(|| Worker::start(&target, runner)).transpose()?;
        Ok(Trials { target, worker, signature: original.facts.signature })
    }

    /// Follows `outline`, and shows `visit` the facts of the run with the path and the log of each process.
    fn run<Made>(&mut self, outline: Outline, visit: impl FnOnce(Facts, &Logs<'_>) -> Made) -> Result<Made> {
        let job = Job { plan: Plan::Follow(follow::Plan::Loose(outline)), record: Record::Steps };
        Ok(match &mut self.worker {
            Some(worker) => {
                let mut run = worker.run(&job)?;
                checks::sign(&mut run.facts, &run.stdout, &run.stderr, Some(self.signature));
                visit(run.facts, &[(&[], &run.events)])
            }
            None => {
                let recording = self.target.record(&job)?.preferring(self.signature);
                visit(recording.facts, &logs_of(&recording))
            }
        })
    }

    /// The run that follows `outline`, if it is `wanted`.
    pub fn run_if(&mut self, outline: Outline, wanted: impl FnOnce(&Facts) -> bool) -> Result<Option<TrialRun>> {
        let settings = self.target.settings;
        self.run(outline, |facts, logs| wanted(&facts).then(|| TrialRun::from_logs(settings, facts, logs)))
    }

    /// The schedule of the run that follows `outline`, if it is `wanted`, and the operation of each step of `process`.
    pub fn operations_if(
        &mut self,
        outline: Outline,
        process: &[u32],
        wanted: impl FnOnce(&Facts) -> bool,
    ) -> Result<Option<(Schedule, Vec<Op>)>> {
        let settings = self.target.settings;
        self.run(outline, |facts, logs| {
            let schedule = wanted(&facts).then(|| Schedule::from_logs(settings, logs.iter().copied()))?;
            let steps = schedule.part(process)?.steps.len();
            let operations = |events: &[Event]| -> Vec<Op> {
                events.iter().filter(|event| event.tag == tag::STEP).filter_map(Event::op).collect()
            };
            // A process that runs another program has a log for each, and the schedule has only one of them.
            let mut own = logs.iter().filter(|(path, _)| *path == process).map(|(_, events)| operations(events));
            Some((schedule, own.find(|operations| operations.len() == steps)?))
        })
    }

    /// Where the threads go in the run that follows `outline`.
    pub fn op_sites(&mut self, outline: Outline) -> Result<OpSites> {
        let mut op_sites = OpSites::default();
        self.run(outline, |_, logs| logs.iter().for_each(|(_, events)| op_sites.add(events)))?;
        Ok(op_sites)
    }
}

/// Whether two runs fail in one way and at one place.
pub fn fails_alike(one: &Facts, other: &Facts) -> bool {
    (one.ending, one.signature) == (other.ending, other.signature)
}
