//! The driver's side of an exhaustive search.
//!
//! A search is one pass, unless the program shows that more steps conflict than its operations say. Then a finer
//! pass follows.

mod doubt;
mod pass;
mod verdict;

use std::{fmt, fs};

use anyhow::Result;
use unthread_engine::format::channel::fact;
use unthread_engine::model::settings::MemoryModel;
use unthread_engine::search::dpor::Findings;
use unthread_engine::strategy::dpor::{Reduction, Rules};

use crate::campaign::{Campaign, Verdict};
use crate::commands::explore::{self, Args};

/// For a machine that does not tell its memory.
const ASSUMED_MEMORY: u64 = 4 << 30;

/// The program observes its state, so it is searched as a graph.
#[derive(Debug)]
pub struct Observes;

impl fmt::Display for Observes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("the program observes its state")
    }
}

impl std::error::Error for Observes {}

pub fn search(campaign: &Campaign, args: &Args) -> Result<Verdict> {
    let is_reduced = args.reduction != Some(explore::Reduction::None) && args.preemptions.is_none();
    let mut rules = Rules {
        reduction: if is_reduced { Reduction::Dpor } else { Reduction::None },
        preemptions: args.preemptions,
        max_depth: args.max_depth,
        spins: args.spins.map(u32::from),
        output: args.search.outcomes,
        weak_memory: campaign.target().settings.memory_model != MemoryModel::Sc,
        ..Rules::default()
    };
    loop {
        let mut pass = pass::run(campaign, args, rules)?;
        if campaign.flags() & fact::OBSERVES != 0 {
            return Err(Observes.into());
        }
        // Shards have to agree on the rules, and all that they have in common is their first run.
        let is_alone = args.search.shard.is_none_or(|shard| shard.count == 1);
        match pass.finer {
            Some(finer) => rules = finer,
            None if pass.findings.surprised && pass.is_done && is_alone && !campaign.is_stopped() => {
                campaign.warn(format!("{}; the search starts again without reduction", verdict::UNSEEN_SHARING));
                rules.reduction = Reduction::None;
            }
            None => {
                warn_of_unused_options(campaign, args);
                let verdict = verdict::of(campaign, args, rules, &pass);
                // A bound that the user chose leaves out failures on purpose.
                let is_unbounded = rules.spins.is_none() && rules.max_depth.is_none();
                let is_in_doubt = rules.reduction != Reduction::None && is_unbounded && campaign.threads() > 1;
                if verdict.complete && is_in_doubt && is_alone && doubt::finds_more(campaign)? {
                    pass.findings.surprised = true;
                    return Ok(verdict::of(campaign, args, rules, &pass));
                }
                return Ok(verdict);
            }
        }
        campaign.reset_counts();
    }
}

/// The rules that a program calls for by what it does, if they are not these.
fn finer_rules(rules: Rules, findings: &Findings, facts: u32) -> Option<Rules> {
    let all_shared = rules.all_shared || facts & fact::PROPERTIES != 0;
    let resumes = rules.resumes || findings.output_follows_release;
    let differ = (all_shared, resumes) != (rules.all_shared, rules.resumes);
    (differ && rules.reduction != Reduction::None).then_some(Rules { all_shared, resumes, ..rules })
}

fn warn_of_unused_options(campaign: &Campaign, args: &Args) {
    for (_, option) in [(args.symmetry, "--symmetry"), (args.graph.is_some(), "--graph")].iter().filter(|given| given.0)
    {
        campaign.warn(format!("{option} has no effect, as the program does not call unthread_observe"));
    }
    if args.preemptions.is_some() && args.reduction == Some(explore::Reduction::Dpor) {
        campaign.warn("--preemptions turns the reduction off, which could otherwise lose a failure within the bound");
    }
}

/// What `--max-memory` says, or half of what the machine or its control group has.
pub fn memory_limit(args: &Args) -> u64 {
    let number = |text: &str| text.split_whitespace().next()?.parse::<u64>().ok();
    let machine = fs::read_to_string("/proc/meminfo").ok().and_then(|info| number(info.strip_prefix("MemTotal:")?));
    let group = fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|text| number(&text));
    let available = machine.map_or(ASSUMED_MEMORY, |kilobytes| kilobytes << 10).min(group.unwrap_or(u64::MAX));
    args.max_memory.unwrap_or(available / 2)
}
