//! Says what a search of states has shown, and what it has not.

use serde_json::{Map, Value, json};
use unthread_engine::format::channel::fact;
use unthread_engine::format::settings::{ANY_SLACK, format_duration};
use unthread_engine::states::{Counts, Divergence, Limit, MAX_THREADS, Options, Verdict};

use crate::campaign::{self, Campaign};
use crate::terminal::{counted, number};

/// A warning lists this many observed values.
const LISTED: usize = 16;

pub fn summarise(campaign: &Campaign, verdict: &Verdict, options: &Options) -> campaign::Verdict {
    let Counts { states, observed_states, transitions, depth, .. } = verdict.counts;
    if options.rules.symmetry && !verdict.rules.symmetry {
        campaign.warn("--symmetry was not used, since fairness has to tell threads apart");
    }
    if let Some(divergence) = &verdict.divergence {
        campaign.warn(unobserved_state(divergence));
    }
    // A search in which every run was dropped has no state.
    let complete = verdict.limit.is_none() && verdict.divergence.is_none() && states > 0;
    let judged = complete && (verdict.findings.is_empty() || options.keep_going);
    let mut lines = vec![format!(
        "{} ({} of the observed variables), {}, depth {}",
        counted(states, "state"),
        counted(observed_states, "value"),
        counted(transitions, "transition"),
        number(depth),
    )];
    let mut properties = Vec::new();
    for (kind, name, violated) in &verdict.properties {
        let outcome = match (violated, judged) {
            (true, _) => "violated",
            (false, true) => "holds",
            (false, false) => "undecided",
        };
        lines.push(format!("{} {name:?}: {outcome}", kind.name()));
        properties.push(json!({"name": name, "kind": kind.name(), "verdict": outcome}));
    }
    match verdict.limit {
        Some(Limit::Failure) => {}
        Some(limit) => {
            let left = counted(verdict.counts.unexpanded, "state");
            lines.push(format!("incomplete: {}, with {left} still to go on from", why(limit, options)));
        }
        None if !complete => lines.push("incomplete: these states do not cover the program".into()),
        None if verdict.findings.is_empty() => lines.push(format!("proved: {}", proved(options))),
        None => {}
    }
    if verdict.limit != Some(Limit::Failure) {
        lines.push(format!("covered: {}", coverage(campaign, verdict)));
    }
    let extra =
        [("transitions", transitions.into()), ("depth", depth.into()), ("properties", Value::Array(properties))];
    let extra: Map<String, Value> = extra.into_iter().map(|(key, value)| (key.into(), value)).collect();
    campaign::Verdict { complete, states: Some(states), observed_states: Some(observed_states), lines, extra }
}

fn why(limit: Limit, options: &Options) -> String {
    match limit {
        Limit::Time => "the search was stopped, or ran out of --time".into(),
        Limit::Runs => "-n was reached".into(),
        Limit::Depth => format!("--max-depth {} was reached", options.max_depth.unwrap_or_default()),
        Limit::Memory => {
            let megabytes = options.max_bytes.unwrap_or_default().div_ceil(1 << 20);
            format!("the memory limit of {} MiB (--max-memory) was reached", number(megabytes))
        }
        Limit::Threads => format!("a state has more than {MAX_THREADS} threads"),
        Limit::Questions => "one step keeps choosing without end".into(),
        Limit::Failure => "something failed".into(),
    }
}

fn proved(options: &Options) -> String {
    let deadlocks = if options.rules.deadlocks { "fails or deadlocks" } else { "fails (deadlocks were allowed)" };
    let ends = if options.termination { ", and every fair run ends" } else { "" };
    format!("no reachable state {deadlocks}{ends}")
}

fn coverage(campaign: &Campaign, verdict: &Verdict) -> String {
    let mut parts: Vec<String> = vec![if campaign.flags() & fact::INSTRUMENTED == 0 {
        "switches at synchronisation and steps only".into()
    } else {
        "switches at memory accesses too, but data races only along one way to each state".into()
    }];
    parts.push("sequential consistency".into());
    parts.extend(campaign.target().settings.spurious.then(|| "at most one spurious wake-up a run".into()));
    parts.extend(verdict.rules.symmetry.then(|| "threads with one routine and argument as interchangeable".into()));
    if verdict.withheld_timeouts && verdict.rules.slack != ANY_SLACK {
        let slack = format_duration(verdict.rules.slack);
        parts.push(format!("waits of over {slack} time out only when nothing else can happen (see --slack any)"));
    }
    parts.join("; ")
}

fn unobserved_state(Divergence { state, slot }: &Divergence) -> String {
    let mover = state.threads.iter().find(|(candidate, ..)| Some(*candidate) == *slot);
    let Some((_, thread, step)) = mover else {
        return "two runs began differently: the program depends on something unobserved, such as a file".into();
    };
    let more = if state.values.len() > LISTED { ", ..." } else { "" };
    format!(
        "two visits to one state behaved differently, so something is unobserved and the search proves nothing\n  \
         thread {thread} took the step {step} from the state {{{}{more}}}\n  \
         help: pass every variable that lives across a step to unthread_observe, loop counters too",
        state.values[..state.values.len().min(LISTED)].join(", ")
    )
}
