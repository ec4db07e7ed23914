//! Runs of edited schedules, on the fastest runner that shows all of a run.

use std::time::Duration;

use anyhow::Result;
use unthread_engine::format::channel::fact;
use unthread_engine::format::event::Event;
use unthread_engine::format::schedule::Schedule;
use unthread_engine::format::settings::Settings;
use unthread_engine::job::{Facts, Job, Plan, Record};
use unthread_engine::strategy::follow::{self, Outline};

use super::shrink::Cost;
use crate::launch::{Recording, RunnerKind, Target, Worker};

/// An edited schedule may hang. It gets this long, and this many times what the original took.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
const SLOWDOWN: u32 = 10;

/// A run, reduced to what shrinking compares.
pub struct Sample {
    pub facts: Facts,
    pub schedule: Schedule,
    pub cost: Cost,
}

impl Sample {
    pub fn of(settings: Settings, recording: &Recording) -> Sample {
        let logs = recording.processes.iter().map(|process| (&process.path[..], &process.events[..]));
        Sample::from_logs(settings, recording.facts, logs)
    }

    fn from_logs<'run>(
        settings: Settings,
        facts: Facts,
        logs: impl IntoIterator<Item = (&'run [u32], &'run [Event])>,
    ) -> Sample {
        let mut cost = Cost::default();
        let schedule = Schedule::from_logs(settings, logs.into_iter().inspect(|(_, events)| cost.add(events)));
        Sample { facts, schedule, cost }
    }
}

pub struct Trials {
    target: Target,
    /// A worker gives only the first process's log, so runs in which others choose do without.
    worker: Option<Worker>,
}

impl Trials {
    pub fn start(target: &Target, original: &Recording, runner: RunnerKind) -> Result<Trials> {
        let timeout = target.timeout.min(LEAST_PATIENCE + original.elapsed * SLOWDOWN);
        let target = Target { timeout, ..target.clone() };
        let schedule = Sample::of(target.settings, original).schedule;
        let alone = original.facts.flags & fact::DESCENDANT_CHOSE == 0
            && schedule.parts.iter().all(|part| part.process.is_empty());
        let worker = (alone && runner != RunnerKind::Exec).then(|| Worker::start(&target, runner)).transpose()?;
        Ok(Trials { target, worker })
    }

    /// The run that follows `outline`, if it is `wanted`.
    pub fn sample_if(&mut self, outline: Outline, wanted: impl Fn(&Facts) -> bool) -> Result<Option<Sample>> {
        let job = Job { plan: Plan::Follow(follow::Plan::Loose(outline)), record: Record::Steps };
        let settings = self.target.settings;
        let Some(worker) = &mut self.worker else {
            let recording = self.target.record(&job)?;
            return Ok(wanted(&recording.facts).then(|| Sample::of(settings, &recording)));
        };
        let run = worker.run(&job)?;
        Ok(wanted(&run.facts).then(|| Sample::from_logs(settings, run.facts, [(&[][..], &run.events[..])])))
    }
}

/// Whether two runs fail in one way and at one place.
pub fn fails_alike(one: &Facts, other: &Facts) -> bool {
    (one.ending, one.signature) == (other.ending, other.signature)
}
