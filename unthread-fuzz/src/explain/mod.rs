//! Shrinking a failure, and its report.

pub mod annotated;
pub mod debugger;
mod delay;
mod excerpt;
mod failed_check;
mod faults;
mod guess;
mod pair;
mod remedy;
mod report;
mod shrink;
mod step_table;
mod trial;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::schedule::Schedule;
use unthread_engine::job::{Job, Plan, Record};
use unthread_engine::model::event::{Event, tag};
use unthread_engine::strategy::follow;

use self::annotated::AnnotatedTrace;
use self::delay::Delay;
pub use self::faults::{Fault, faults_of};
pub use self::report::{Diagnostic, headline};
use self::trial::{TrialRun, Trials, fails_alike};
use crate::launch::signals::Interrupted;
use crate::launch::{Recording, RunnerKind, Target};

/// How long a search may spend on shrinking one failure.
pub const SHRINK_TIME: Duration = Duration::from_secs(10);
/// How long a search may spend on finding the two operations that decide a failure.
const PAIR_TIME: Duration = Duration::from_secs(3);
/// Longer runs are neither shrunk nor repeated for their report.
const MOST_STEPS: u64 = 4_000_000;

/// The simplest run that fails as `failure` does, recorded in a fresh process.
pub fn shrink(target: &Target, failure: Recording, runner: RunnerKind) -> Result<Recording> {
    shrink_within(target, failure, runner, SHRINK_TIME)
}

pub fn shrink_within(target: &Target, failure: Recording, runner: RunnerKind, time: Duration) -> Result<Recording> {
    if !can_vary(&failure) {
        return Ok(failure);
    }
    let deadline = Instant::now() + time;
    let simplest = |runner| -> Result<Option<Option<Recording>>> {
        let original = TrialRun::of(target.settings, &failure);
        let cost = original.cost;
        let best = shrink::shrink(&mut Trials::start(target, &failure, runner)?, original, deadline)?;
        if best.cost == cost {
            return Ok(Some(None));
        }
        let confirmed = replay(target, best.schedule, Record::Report)?.preferring(failure.facts.signature);
        Ok(fails_alike(&confirmed.facts, &failure.facts).then_some(Some(confirmed)))
    };
    // If a fresh process does not repeat what a worker found, shrink again with fresh processes for the remaining
    // time.
    match simplest(runner).and_then(|found| if found.is_none() { simplest(RunnerKind::Exec) } else { Ok(found) }) {
        Err(error) if error.is::<Interrupted>() => Ok(failure),
        found => Ok(found?.flatten().unwrap_or(failure)),
    }
}

/// The report on a run, from its recording alone.
pub fn report(target: &Target, failure: &Recording, colour: bool) -> String {
    let delay = Delay::of(failure).filter(|delay| delay.is_early_timeout);
    Diagnostic::new(target, failure, delay, None).render(colour)
}

/// The report on a run, which is repeated for its stacks and varied to find the operations that decide it.
pub fn investigate(target: &Target, failure: &Recording, runner: RunnerKind) -> Diagnostic {
    let repeatable = failure.facts.ending != Ending::TimedOut && failure.facts.steps <= MOST_STEPS;
    let again = (repeatable && failure.job.record < Record::Stacks)
        .then(|| target.record(&Job { record: Record::Stacks, ..failure.job.clone() }));
    let again = again.and_then(Result::ok).map(|again| again.preferring(failure.facts.signature));
    let again = again.filter(|again| fails_alike(&again.facts, &failure.facts));
    let failure = again.as_ref().unwrap_or(failure);
    let decision = || -> Result<_> {
        let schedule = TrialRun::of(target.settings, failure).schedule;
        let mut trials = Trials::start(target, failure, runner)?;
        let Some(pair) = pair::deciding_pair(&mut trials, &schedule, Instant::now() + PAIR_TIME)? else {
            return Ok(None);
        };
        let passing = replay(target, pair.passing.clone(), Record::Stacks)?;
        Ok((passing.facts.ending == Ending::Exited(0)).then_some((pair, passing)))
    };
    // The failure is worth reporting even if no more runs can be made.
    let decision = can_vary(failure).then(decision).and_then(Result::ok).flatten();
    let delay = can_vary(failure).then(|| Delay::needed_by(target, failure, runner)).flatten();
    Diagnostic::new(target, failure, delay, decision.as_ref().map(|(pair, passing)| (pair, passing)))
}

/// How the run ended, in one line.
pub fn verdict(recording: &Recording) -> String {
    match recording.facts.ending {
        Ending::Exited(0) => "the run passed".into(),
        Ending::Stopped(Stop::Discarded) => "`unthread_assume` dropped the run".into(),
        _ => headline(recording),
    }
}

/// Refuses a run that shows nothing of the program: it left its schedule, or could not be carried out.
pub fn check_carried_out(recording: &Recording) -> Result<()> {
    match recording.facts.ending {
        Ending::Stopped(stop) if !stop.is_bug() && stop != Stop::Discarded => bail!(headline(recording)),
        _ => Ok(()),
    }
}

/// The first step at which two runs differ, in words.
pub fn first_difference(one: &Recording, other: &Recording) -> Option<String> {
    let [ones, others] = [one, other].map(AnnotatedTrace::all);
    ones.iter().find_map(|trace| {
        let other_run = others.iter().find(|other_run| other_run.process == trace.process)?;
        // Addresses may differ between the runs, so only threads and kinds are compared.
        let key = |trace: &AnnotatedTrace, index: usize| trace.steps.get(index).map(|step| (step.thread, step.op.kind));
        let index = (0..trace.steps.len().max(other_run.steps.len()))
            .find(|&index| key(trace, index) != key(other_run, index))?;
        let [first, second] = [trace, other_run].map(|trace| match trace.steps.get(index) {
            Some(step) => format!("{} at {}", trace.sentence(step), trace.frame(step).place()),
            None => "the run has ended".into(),
        });
        Some(format!("step {}{}: in one run {first}; in the other {second}", index + 1, trace.of_process()))
    })
}

/// The file for a recorded run. A property's counterexample keeps its loop.
pub fn schedule_of(target: &Target, recording: &Recording) -> Schedule {
    let lasso = followed(recording).filter(|schedule| schedule.property.is_some()).cloned();
    let schedule = lasso.unwrap_or_else(|| TrialRun::of(target.settings, recording).schedule);
    let suppressions = target.suppressions.as_ref().map(|file| file.path.to_string_lossy().into_owned());
    Schedule { suppressions, ..schedule }
}

fn followed(recording: &Recording) -> Option<&Schedule> {
    if let Plan::Follow(plan) = &recording.job.plan { plan.schedule() } else { None }
}

fn replay(target: &Target, schedule: Schedule, record: Record) -> Result<Recording> {
    target.record(&Job { plan: Plan::Follow(follow::Plan::Strict(schedule)), record })
}

/// Whether edited copies of the run can be tried. A property's counterexample is the shortest already, and needs its
/// loop.
fn can_vary(failure: &Recording) -> bool {
    let chose = |event: &Event| matches!(event.tag, tag::SPAWN | tag::CHOICE);
    failure.facts.ending != Ending::TimedOut
        && failure.facts.flags & fact::LOG_OVERFLOWED == 0
        && failure.facts.steps <= MOST_STEPS
        && followed(failure).is_none_or(|schedule| schedule.property.is_none())
        && failure.processes.iter().any(|process| process.events.iter().any(chose))
}
