//! `unthread explore` for a program that observes its state: one worker searches the graph of states.

mod picture;
mod verdict;

use std::process::ExitCode;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use unthread_engine::format::schedule::{Part, Schedule};
use unthread_engine::job::{Job, Plan, Record};
use unthread_engine::model::settings::{ANY_SLACK, MemoryModel, Settings};
use unthread_engine::search::states::{Counts, Finding, Options, Outcome, Reply, Request, Verdict};
use unthread_engine::server::protocol::{Batch, Found, decode, encode};
use unthread_engine::strategy::states::{Kind, Purpose, Rules};

use crate::campaign::{self, Campaign, Mode, WorkerHandle};
use crate::files;
use crate::launch::Target;
use crate::search::{ExhaustiveOptions, memory_limit};
use crate::terminal::counted;

/// How long the worker searches between two checks of the time limit and of Ctrl-C.
const SLICE_MICROSECONDS: u64 = 100_000;

pub fn explore(mut target: Target, args: &ExhaustiveOptions) -> Result<ExitCode> {
    let asked = target.settings;
    // The clock is no part of a state, so the search decides for itself when a wait may time out.
    target.settings = Settings { slack: ANY_SLACK, memory_model: MemoryModel::Sc, ..asked };
    let options = Options {
        rules: Rules { symmetry: args.symmetry, deadlocks: !args.no_deadlocks, slack: asked.slack },
        termination: args.termination,
        keep_going: args.search.keep_going || args.search.outcomes,
        max_depth: args.max_depth,
        max_runs: args.search.schedules,
        max_bytes: Some(memory_limit(args)),
    };
    let search =
        campaign::Options { jobs: Some(1), outcomes: false, keep_going: options.keep_going, ..args.search.clone() };
    let campaign = Campaign::new(target, &search, Mode::Exhaustive { allows_deadlocks: args.no_deadlocks })?;
    let ignored = [
        (asked.memory_model != MemoryModel::Sc, "--memory-model c11"),
        (args.search.outcomes, "--outcomes"),
        (args.preemptions.is_some(), "--preemptions"),
    ];
    for (_, option) in ignored.into_iter().filter(|&(given, _)| given) {
        campaign.warn(format!("{option} has no effect on a program that observes its state"));
    }
    if args.search.shard.is_some_and(|shard| shard.count > 1) {
        campaign.warn("a graph of states cannot be divided, so every shard searches all of it");
    }
    let drawn = if args.graph.is_some() { picture::MAX_DRAWN_STATES } else { 0 };
    let concluded = campaign.run(|campaign| {
        let result = OnceLock::new();
        campaign.on_each_worker(|handle| {
            let verdict = search_graph(campaign, handle, options, drawn)?;
            report_findings(campaign, handle, result.get_or_init(|| verdict))
        })?;
        let Some(verdict) = result.get() else { return Ok(Default::default()) };
        if let Some(path) = &args.graph {
            files::save(path, picture::graph(verdict).to_string())?;
        }
        Ok(verdict::summarise(campaign, verdict, &options))
    })?;
    concluded.finish()
}

fn ask(handle: &mut WorkerHandle<'_>, request: Request) -> Result<Reply> {
    decode::<Option<Reply>>(&handle.worker()?.states(encode(&request))?)
        .flatten()
        .context("the worker's reply is damaged")
}

fn search_graph(
    campaign: &Campaign,
    handle: &mut WorkerHandle<'_>,
    mut options: Options,
    drawn: u32,
) -> Result<Verdict> {
    let mut counted_so_far = Counts::default();
    let mut request = Request::Start(options);
    loop {
        let (counts, more) = match ask(handle, request)? {
            // Two visits to a state may have differed only in how long a wait had lasted. Retry with timeouts
            // possible at any moment.
            Reply::Finished(Verdict {
                withheld_timeouts: true, divergence: Some(_), limit: None, findings, ..
            }) if findings.is_empty() => {
                options.rules.slack = ANY_SLACK;
                counted_so_far = Counts::default();
                request = Request::Start(options);
                continue;
            }
            Reply::Finished(verdict) => return Ok(verdict),
            Reply::Searching(counts) => (counts, true),
            Reply::Stopped(counts) => (counts, false),
        };
        let (runs, discarded) = (counts.runs - counted_so_far.runs, counts.discarded - counted_so_far.discarded);
        let (flags, threads, forked) = (counts.flags, counts.threads, counts.forked - counted_so_far.forked);
        handle.record_batch(Batch {
            schedules: runs - discarded,
            runs,
            discarded,
            forked,
            flags,
            threads,
            ..Batch::default()
        })?;
        counted_so_far = counts;
        let (states, waiting) = (counted(counts.states, "state"), counted(counts.unexpanded, "state"));
        campaign.set_note(format!("{states}, depth {}, {waiting} to go on from", counts.depth));
        let goes_on = more && (counts.runs == 0 || !campaign.is_stopped() || options.max_runs == Some(counts.runs));
        request = if goes_on { Request::Advance(SLICE_MICROSECONDS) } else { Request::Finish(drawn) };
    }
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
            let looping = run.iter().flat_map(|run| &run.processes).find(|process| !process.events.is_empty());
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
