//! What a search has shown, and what it has not.

use serde_json::{Map, json};
use unthread_engine::format::channel::fact;
use unthread_engine::model::settings::{ANY_SLACK, MemoryModel};
use unthread_engine::strategy::dpor::{DEPTH_LIMIT, Reduction, Rules, WORKING_ROUNDS, YIELDING_ROUNDS};

use super::pass::{Pass, estimate};
use super::{finer_rules, shared_sites};
use crate::campaign::{Campaign, Verdict};
use crate::search::caveats::{
    Caveats, UNPROBED, faults_bound, lacks_probes, not_covered, scheduling_points, slack_bound, spurious_bound,
};
use crate::search::{ExhaustiveOptions, memory_limit};
use crate::terminal::{counted, number};

pub const UNSEEN_SHARING: &str = "steps that should commute did not, so the threads share data in a way that \
     is no scheduling point, as within glibc or with `--switch calls`";

const RACE_IN_GLIBC: &str = "threads race in memory that glibc uses for them, as in `memcpy` or `strtok`, and \
     the search cannot switch within such a call; a build with `unthread cc` shows races in buffers";

pub fn of(campaign: &Campaign, args: &ExhaustiveOptions, rules: Rules, pass: &Pass) -> Verdict {
    let limits = limits(campaign, args, rules, pass);
    let complete = limits.is_empty();
    let mut lines: Vec<_> = limits.iter().map(|(_, why)| format!("not complete: {why}")).collect();
    if complete {
        lines.push(format!("complete: {}", extent(args, rules)));
    }
    let racing = pass.shared_sites.as_ref().map(|sites| {
        ("shared", format!("every access that races with another ({})", counted(sites.len() as u64, "instruction")))
    });
    let (accesses, points) = scheduling_points(campaign, racing);
    lines.push(format!("threads switched at {points}"));
    let (bounds, not_covered) = (bounds(campaign, rules, pass), not_covered(pass.findings.retry_livelock));
    lines.extend(bounds.line("bounds").into_iter().chain(not_covered.line("not covered")));
    let options = json!({
        "reduction": if rules.reduction == Reduction::None { "none" } else { "dpor" },
        "preemptions": rules.preemptions,
        "max_depth": rules.max_depth,
        "spins": rules.spins,
        "deadlocks": !args.no_deadlocks,
    });
    let is_weak = campaign.target().settings.memory_model != MemoryModel::Sc;
    let extra = [
        ("options", options),
        ("accesses", json!(accesses)),
        ("memory_model", json!(if is_weak { "c11" } else { "sc" })),
        ("limits", json!(limits.iter().map(|(name, _)| name).collect::<Vec<_>>())),
        ("bounds", bounds.json()),
        ("not_covered", not_covered.json()),
        ("abandoned", json!(pass.findings.redundant)),
    ];
    let extra = Map::from_iter(extra.map(|(name, value)| (name.into(), value)));
    Verdict { complete, lines, extra, ..Verdict::default() }
}

/// Why schedules may be missing: a name for JSON, and a sentence.
fn limits(campaign: &Campaign, args: &ExhaustiveOptions, rules: Rules, pass: &Pass) -> Vec<(&'static str, String)> {
    let (findings, facts) = (pass.findings, campaign.flags());
    let depth = rules.max_depth.unwrap_or(u64::MAX).min(DEPTH_LIMIT as u64);
    let mut limits = Vec::new();
    let mut add = |name, applies: bool, why: String| limits.extend(applies.then_some((name, why)));
    add("stopped", !pass.is_done && !findings.out_of_memory, format!("stopped with {}", estimate(pass.runs_left)));
    add(
        "memory",
        findings.out_of_memory,
        format!("the search needs more than {} bytes of memory; see --max-memory", number(memory_limit(args))),
    );
    add("depth", findings.cut > 0, format!("{} went past {}", counted(findings.cut, "run"), counted(depth, "step")));
    add(
        "spins",
        findings.worn_out && rules.spins.is_none(),
        format!(
            "a thread gave way more than {YIELDING_ROUNDS} times at one place while its variables kept changing, \
             or worked or polled there for {WORKING_ROUNDS} rounds, and had to let the others run; --spins N sets that bound"
        ),
    );
    add("lost", findings.lost > 0, format!("{} ended without a record of the steps", counted(findings.lost, "run")));
    add(
        "processes",
        findings.other_processes,
        "the threads of more than one process had choices, and only those of one were searched".into(),
    );
    add("outside", facts & fact::OUTSIDE_INPUT != 0, "input from outside came at times that were not varied".into());
    if rules.reduction != Reduction::None {
        add("sharing", findings.surprised, format!("{UNSEEN_SHARING}; --reduction none tries every order"));
    } else {
        // Every order of the steps does not make up for a racing access that is none.
        let claims_every_race =
            pass.shared_sites.is_some() && facts & (fact::PROBED | fact::INSTRUMENTED) == fact::PROBED;
        add("sharing", findings.surprised && claims_every_race, UNSEEN_SHARING.into());
    }
    add(
        "shard",
        pass.is_done && (finer_rules(rules, &findings, facts).is_some() || shared_sites(campaign) != pass.shared_sites),
        "more steps conflict than the first run showed; search without --shard".into(),
    );
    let races_in_glibc = facts & fact::RACE_IN_GLIBC != 0;
    add(
        "unprobed",
        races_in_glibc || pass.shared_sites.is_some() && lacks_probes(campaign),
        if races_in_glibc { RACE_IN_GLIBC } else { UNPROBED }.into(),
    );
    limits
}

fn extent(args: &ExhaustiveOptions, rules: Rules) -> String {
    let mut extent = String::from(match rules.reduction {
        Reduction::None => "every schedule",
        _ => "every order of conflicting steps",
    });
    extent.extend(rules.preemptions.map(|bound| format!(" with at most {}", counted(bound.into(), "preemption"))));
    extent.extend(args.search.shard.filter(|shard| shard.count > 1).map(|_| " in this shard"));
    extent + " was tried"
}

fn bounds(campaign: &Campaign, rules: Rules, pass: &Pass) -> Caveats {
    let mut bounds = Caveats::default();
    bounds.add("spurious", true, spurious_bound(campaign));
    bounds.add("faults", campaign.target().settings.faults.any(), faults_bound(campaign));
    let spins = match rules.spins {
        Some(rounds) => format!("a loop that waits let the others run after {}", counted(rounds.into(), "round")),
        None => "a loop whose rounds changed nothing was taken to wait for the others".into(),
    };
    bounds.add("spins", pass.findings.parked, spins);
    let preemptions = counted(rules.preemptions.unwrap_or_default().into(), "preemption");
    bounds.add("preemptions", rules.preemptions.is_some(), format!("at most {preemptions} a run"));
    let slack = campaign.target().settings.slack;
    bounds.add("slack", slack != ANY_SLACK && campaign.flags() & fact::OUTLASTED_SLACK != 0, slack_bound(slack));
    let is_reduced = rules.all_shared && rules.reduction != Reduction::None;
    bounds.add("properties", is_reduced, "properties saw one order of the threads' starts and ends");
    bounds
}
