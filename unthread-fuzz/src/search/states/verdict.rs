//! Says what a search of states has shown, and what it has not.

use serde_json::{Map, Value, json};
use unthread_engine::format::channel::fact;
use unthread_engine::model::SwitchLevel;
use unthread_engine::model::settings::ANY_SLACK;
use unthread_engine::search::states::{Counts, Divergence, Limit, Options, Outcome, Verdict};
use unthread_engine::strategy::states::MAX_THREADS;

use crate::campaign::{self, Campaign};
use crate::search::caveats::{
    Caveats, UNPROBED, faults_bound, lacks_probes, not_covered, scheduling_points, slack_bound, spurious_bound,
};
use crate::terminal::{counted, number};

/// A warning lists this many observed values.
const LISTED: usize = 16;

pub fn summarise(campaign: &Campaign, verdict: &Verdict, options: &Options) -> campaign::Verdict {
    let Counts { states, observed_states, transitions, depth, .. } = verdict.counts;
    if options.rules.symmetry && !verdict.rules.symmetry {
        campaign.warn("--symmetry was not used, since fairness or the program's use of its threads tells them apart");
    }
    if options.rules.slack != verdict.rules.slack {
        campaign.warn("the clock is no part of a state, so this program's waits may time out at any moment");
    }
    if let Some(divergence) = verdict.divergence.as_ref().filter(|_| campaign.flags() & fact::OUTSIDE_INPUT == 0) {
        campaign.warn(unobserved_state(divergence));
    }
    let limits = limits(campaign, verdict, options);
    let complete = limits.is_empty() && verdict.limit.is_none();
    let mut lines = vec![format!(
        "{} ({} of the observed variables), {}, depth {}{}",
        counted(states, "state"),
        counted(observed_states, "value"),
        counted(transitions, "transition"),
        number(depth),
        if verdict.is_reduced { ", after reduction" } else { "" },
    )];
    let mut properties = Vec::new();
    for (kind, name, outcome) in &verdict.properties {
        let outcome = match outcome {
            Outcome::Violated => "violated",
            Outcome::Unviolated if complete => "holds",
            _ => "undecided",
        };
        lines.push(format!("{} {name:?}: {outcome}", kind.name()));
        properties.push(json!({"name": name, "kind": kind.name(), "verdict": outcome}));
    }
    let (bounds, not_covered) = (bounds(campaign, verdict), not_covered(verdict.retry_livelock));
    let plain = switches_at_accesses(campaign).then(|| ("all", "every memory access outside glibc".into()));
    let (accesses, points) = scheduling_points(campaign, plain);
    if verdict.limit != Some(Limit::Failure) {
        lines.extend(limits.iter().map(|(_, why)| format!("not complete: {why}")));
        lines.extend((complete && verdict.findings.is_empty()).then(|| format!("proved: {}", proved(options))));
        let extent: String = bounds.phrases().flat_map(|phrase| ["; ", phrase]).collect();
        lines.push(format!("covered: switches at {points}{extent}"));
        lines.extend(not_covered.line("not covered"));
    }
    let extra = [
        ("options", asked(options)),
        ("bounds", bounds.json()),
        ("not_covered", not_covered.json()),
        ("reduced", json!(verdict.is_reduced)),
        ("accesses", json!(accesses)),
        ("memory_model", json!("sc")),
        ("limits", json!(limits.iter().map(|(name, _)| name).collect::<Vec<_>>())),
        ("transitions", json!(transitions)),
        ("depth", json!(depth)),
        ("properties", json!(properties)),
    ];
    let extra = Map::from_iter(extra.map(|(name, value)| (name.into(), value)));
    campaign::Verdict { complete, states: Some(states), observed_states: Some(observed_states), lines, extra }
}

/// A level of the graph needs the whole level before it, so shards, which do not talk, cannot divide the search.
pub fn of_idle_shard(options: &Options) -> campaign::Verdict {
    let lines = vec!["nothing to do: shard 0 searches the whole graph of states, and has the verdict".into()];
    let extra = Map::from_iter([("options".into(), asked(options))]);
    campaign::Verdict { complete: true, states: Some(0), observed_states: Some(0), lines, extra }
}

fn asked(options: &Options) -> Value {
    json!({
        "reduction": if options.rules.reduction { "dpor" } else { "none" },
        "max_depth": options.max_depth,
        "deadlocks": options.rules.deadlocks,
        "termination": options.termination,
        "symmetry": options.rules.symmetry,
    })
}

/// Why behaviours may be missing: a name for JSON, and a sentence.
fn limits(campaign: &Campaign, verdict: &Verdict, options: &Options) -> Vec<(&'static str, String)> {
    let left = counted(verdict.counts.unexpanded, "state");
    let cut = verdict.limit.and_then(|limit| why(limit, options));
    let rest = match verdict.counts.unexpanded {
        0 if verdict.limit == Some(Limit::Time) => "before real runs had confirmed its states".into(),
        _ => format!("with {left} still to go on from"),
    };
    let cut = cut.map(|(name, why)| (name, format!("{why}, {rest}")));
    let saw = |fact| campaign.flags() & fact != 0;
    let others = [
        ("unobserved", verdict.divergence.is_some(), "the observed variables do not decide what the program does"),
        ("empty", verdict.counts.states == 0 && verdict.findings.is_empty(), "no run came to a state"),
        ("timers", verdict.starves_timer, "a timer such as `alarm` may expire while threads loop, which was not tried"),
        ("shared", verdict.has_shared_object, "a lock or semaphore that processes can share is not observed"),
        ("unprobed", switches_at_accesses(campaign) && lacks_probes(campaign), UNPROBED),
        (
            "processes",
            saw(fact::DESCENDANT_CHOSE | fact::PROCESS_CHOSEN),
            "a child process had choices, which were not searched",
        ),
        ("outside", saw(fact::OUTSIDE_INPUT), "input from outside came at times that were not varied"),
    ];
    let others = others.into_iter().filter(|&(_, applies, _)| applies).map(|(name, _, why)| (name, why.into()));
    cut.into_iter().chain(others).collect()
}

fn why(limit: Limit, options: &Options) -> Option<(&'static str, String)> {
    Some(match limit {
        Limit::Time => ("stopped", "the search was interrupted, or ran out of --time".into()),
        Limit::Runs => ("stopped", "-n was reached".into()),
        Limit::Depth => ("depth", format!("--max-depth {} was reached", options.max_depth.unwrap_or_default())),
        Limit::Memory => {
            let bytes = number(options.max_bytes.unwrap_or_default());
            ("memory", format!("the memory limit of {bytes} bytes (--max-memory) was reached"))
        }
        Limit::Threads => ("threads", format!("a state has more than {MAX_THREADS} threads")),
        Limit::Worker => ("worker", "a worker was killed".into()),
        Limit::Choices => ("choices", "one step keeps choosing without end".into()),
        Limit::Atomics => {
            let remedy = "pass it to unthread_observe, or to unthread_forget if it decides nothing";
            ("atomics", format!("an atomic variable that is not observed keeps counting ({remedy})"))
        }
        Limit::Failure => return None,
    })
}

fn proved(options: &Options) -> String {
    let deadlocks = if options.rules.deadlocks { "fails or deadlocks" } else { "fails (deadlocks were allowed)" };
    let ends = if options.termination { ", and every fair run ends" } else { "" };
    format!("no reachable state {deadlocks}{ends}")
}

fn bounds(campaign: &Campaign, verdict: &Verdict) -> Caveats {
    let (rules, mut bounds) = (verdict.rules, Caveats::default());
    bounds.add("spurious", true, spurious_bound(campaign));
    bounds.add("faults", campaign.target().settings.faults.any(), faults_bound(campaign));
    bounds.add("symmetry", rules.symmetry, "threads with one routine and argument as interchangeable");
    let is_instrumented = campaign.flags() & fact::INSTRUMENTED != 0;
    bounds.add("races", is_instrumented && campaign.target().settings.races, "data races along one way to each state");
    let slack = format!("{} (see --slack any)", slack_bound(rules.slack));
    bounds.add("slack", verdict.withheld_timeouts && rules.slack != ANY_SLACK, slack);
    bounds
}

fn switches_at_accesses(campaign: &Campaign) -> bool {
    campaign.target().settings.switch == Some(SwitchLevel::Accesses)
}

fn unobserved_state(Divergence { state, slot }: &Divergence) -> String {
    let mover = state.threads.iter().find(|(candidate, ..)| Some(*candidate) == *slot);
    let Some((_, thread, step)) = mover else {
        return "two runs began differently: the program depends on something unobserved, such as a file".into();
    };
    let more = if state.values.len() > LISTED { ", ..." } else { "" };
    format!(
        "two visits to one state behaved differently, so something is unobserved and the search proves nothing\n  \
         thread {thread} went on from {step}, in the state {{{}{more}}}\n  \
         help: pass every variable that lives across a step to unthread_observe, loop counters too\n  \
         help: in C++, call unlock() before an early return, or a hidden flag says where to go on after the destructor",
        state.values[..state.values.len().min(LISTED)].join(", ")
    )
}
