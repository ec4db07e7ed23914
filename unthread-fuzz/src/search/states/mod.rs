//! `unthread explore` for a program that observes its state: a search of the graph of states.

mod picture;
mod verdict;
mod workers;

use std::process::ExitCode;

use anyhow::Result;
use unthread_engine::format::schedule::{Part, Schedule};
use unthread_engine::job::{Job, Plan, Record};
use unthread_engine::model::settings::{ANY_SLACK, MemoryModel, Settings};
use unthread_engine::search::states::{Finding, Options, Outcome, Verdict, WIDE_LEVEL};
use unthread_engine::server::protocol::Found;
use unthread_engine::strategy::states::{Kind, Purpose, Rules};

use crate::campaign::{self, Campaign, Mode, WorkerHandle};
use crate::files;
use crate::launch::Target;
use crate::search::{ExhaustiveOptions, memory_limit};

/// The search is left to shard 0 if that is sure to know that the program observes its state.
pub fn explore(mut target: Target, args: &ExhaustiveOptions, every_shard_knows: bool) -> Result<ExitCode> {
    let asked = target.settings;
    // The clock is no part of a state, so the search decides for itself when a wait may time out.
    target.settings = Settings { slack: ANY_SLACK, memory_model: MemoryModel::Sc, ..asked };
    let keep_going = args.search.keep_going || args.search.outcomes;
    let search = campaign::Options { outcomes: false, keep_going, ..args.search.clone() };
    let campaign = Campaign::new(target, &search, Mode::Exhaustive { allows_deadlocks: args.no_deadlocks })?;
    let options = Options {
        rules: Rules {
            symmetry: args.symmetry,
            reduction: args.reduce != Some(false),
            deadlocks: !args.no_deadlocks,
            keep_going,
            slack: asked.slack,
        },
        termination: args.termination,
        max_depth: args.max_depth,
        max_runs: args.search.schedules,
        max_bytes: Some(memory_limit(args)),
        workers: campaign.workers() as usize,
        wide_level: WIDE_LEVEL,
    };
    let ignored = [
        (asked.memory_model != MemoryModel::Sc, "--memory-model c11"),
        (args.search.outcomes, "--outcomes"),
        (args.preemptions.is_some(), "--preemptions"),
    ];
    for (_, option) in ignored.into_iter().filter(|&(given, _)| given) {
        campaign.warn(format!("{option} has no effect on a program that observes its state"));
    }
    let drawn = if args.graph.is_some() { picture::MAX_DRAWN_STATES } else { 0 };
    let concluded = campaign.run(|campaign| {
        if campaign.shard().index > 0 && every_shard_knows {
            return Ok(verdict::of_idle_shard(&options));
        }
        let Some(verdict) = workers::search(campaign, options, drawn, report_findings)? else {
            return Ok(Default::default());
        };
        if let Some(path) = &args.graph {
            files::save(path, picture::graph(&verdict).to_string())?;
        }
        Ok(verdict::summarise(campaign, &verdict, &options))
    })?;
    concluded.finish()
}

fn report_findings(campaign: &Campaign, handle: &mut WorkerHandle<'_>, verdict: &Verdict) -> Result<()> {
    let broken_invariant =
        verdict.properties.iter().any(|&(kind, _, outcome)| (kind, outcome) == (Kind::Always, Outcome::Violated));
    for Finding { plan, facts, .. } in &verdict.findings {
        let claim = if let Purpose::Show(claim) = &plan.purpose { claim.as_ref() } else { None };
        let job = Job { plan: Plan::States(plan.clone()), record: Record::Report };
        // A process without choices has no part in a schedule file, but a lasso needs one to hold its loop.
        let lasso = claim.and_then(|claim| claim.lasso);
        let run = lasso.map(|_| campaign.target().record(&job)).transpose()?;
        let amend = |schedule: &mut Schedule| {
            // A schedule that names a property checks only that one, so an invariant that fails on the way does not
            // end the replay.
            let other = broken_invariant.then(|| facts.ending.kind().into());
            schedule.property = claim.map(|claim| claim.property.clone()).or(other);
            let looping = run
                .iter()
                .flat_map(|run| &run.processes)
                .find(|process| !process.events.is_empty() && !process.is_order());
            if let (Some((start, _)), Some(process)) = (lasso, looping) {
                schedule.parts.retain(|part| part.process != process.path);
                let part = Part { loop_start: Some(start as usize), ..Part::from_log(&process.path, &process.events) };
                schedule.parts.insert(0, part);
            }
        };
        handle.report(Found { job: job.clone(), facts: *facts }, &amend)?;
    }
    Ok(())
}
