//! The exhaustive search of schedules, with dynamic partial-order reduction (DPOR) unless that is turned off.
//!
//! A search is one pass, unless the program shows that more steps conflict than its operations say. Then a pass with
//! stricter rules follows. So does a pass with more scheduling points, whenever a run meets two accesses of
//! uninstrumented code that conflict with no step between them.

mod cross_check;
mod orders;
mod pass;
mod verdict;

use std::fmt;

use anyhow::Result;
use unthread_engine::format::channel::fact;
use unthread_engine::model::settings::MemoryModel;
use unthread_engine::model::{CodeSite, SwitchLevel};
use unthread_engine::search::dpor::Findings;
use unthread_engine::strategy::dpor::{Reduction, Rules};

use crate::campaign::{Campaign, Verdict};
use crate::search::ExhaustiveOptions;

/// The program observes its state, so it is searched as a graph.
#[derive(Debug)]
pub struct ObservesState {
    /// Whether the first run did so. Only that run is common to all shards.
    pub in_first_run: bool,
}

impl fmt::Display for ObservesState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("the program observes its state")
    }
}

impl std::error::Error for ObservesState {}

pub fn search(campaign: &Campaign, args: &ExhaustiveOptions) -> Result<Verdict> {
    let is_reduced = args.reduce != Some(false) && args.preemptions.is_none();
    let mut rules = Rules {
        reduction: if is_reduced { Reduction::Dpor } else { Reduction::None },
        preemptions: args.preemptions,
        max_depth: args.max_depth,
        spins: args.spins,
        output: args.search.outcomes,
        weak_memory: campaign.target().settings.memory_model != MemoryModel::Sc,
        ..Rules::default()
    };
    let mut was_surprised = false;
    loop {
        let mut pass = orders::run(campaign, args, rules)?;
        if campaign.flags() & fact::OBSERVES != 0 {
            return Err(ObservesState { in_first_run: pass.first_run_observes }.into());
        }
        // Shards must agree on the rules, and share only their first run, so they cannot change the rules later.
        let is_alone = campaign.shard().count == 1;
        match pass.finer {
            Some(finer) => rules = finer,
            None if pass.needs_other_sites => {}
            None if pass.findings.surprised && pass.is_done && is_alone && !campaign.is_stopped() => {
                campaign.warn(format!("{}; the search starts again without reduction", verdict::UNSEEN_SHARING));
                (rules.reduction, was_surprised) = (Reduction::None, true);
            }
            None => {
                warn_of_unused_options(campaign, args);
                pass.findings.surprised |= was_surprised;
                let verdict = verdict::of(campaign, args, rules, &pass);
                // A bound that the user chose leaves out failures on purpose.
                let is_unbounded = rules.spins.is_none() && rules.max_depth.is_none();
                let needs_cross_check = rules.reduction != Reduction::None && is_unbounded && campaign.threads() > 1;
                if verdict.complete && needs_cross_check && is_alone && cross_check::finds_more(campaign)? {
                    pass.findings.surprised = true;
                    return Ok(verdict::of(campaign, args, rules, &pass));
                }
                return Ok(verdict);
            }
        }
        campaign.reset_counts();
    }
}

/// Stricter rules, if what the program did shows that the present ones miss conflicts.
fn finer_rules(rules: Rules, findings: &Findings, facts: u32) -> Option<Rules> {
    let all_shared = rules.all_shared || facts & fact::PROPERTIES != 0;
    let resumes = rules.resumes || findings.output_follows_release;
    let differ = (all_shared, resumes) != (rules.all_shared, rules.resumes);
    (differ && rules.reduction != Reduction::None).then_some(Rules { all_shared, resumes, ..rules })
}

/// The accesses of uninstrumented code that runs have found to conflict with no step between them. None if the search
/// is not to switch at accesses.
fn shared_sites(campaign: &Campaign) -> Option<Vec<CodeSite>> {
    let marks_steps = campaign.flags() & fact::MARKS_STEPS != 0;
    let switches = campaign.target().settings.switch.map_or(!marks_steps, |level| level == SwitchLevel::Accesses);
    switches.then(|| campaign.state().shared_sites.iter().copied().collect())
}

fn warn_of_unused_options(campaign: &Campaign, args: &ExhaustiveOptions) {
    for (_, option) in [(args.symmetry, "--symmetry"), (args.graph.is_some(), "--graph")].iter().filter(|given| given.0)
    {
        campaign.warn(format!("{option} has no effect, as the program does not call unthread_observe"));
    }
    if args.preemptions.is_some() && args.reduce == Some(true) {
        campaign.warn("--preemptions turns the reduction off, which could otherwise lose a failure within the bound");
    }
}
