//! The orders of processes. Each is searched by a pass of its own, which varies the threads.
//!
//! The steps of processes act on the kernel's objects, so all are taken to conflict, and there is no reduction. The
//! orders with the fewest deviations from a run without preemption come first, since most bugs need only a few.

use std::collections::VecDeque;

use anyhow::Result;
use unthread_engine::strategy::dpor::Rules;

use super::pass::{self, Pass};
use crate::campaign::Campaign;
use crate::search::{ExhaustiveOptions, memory_limit};

/// What an entry of the queue takes, with room for the allocator's and the queue's own needs.
const ENTRY_BYTES: u64 = 128;

/// Searches every order, unless a pass cannot be finished or shows that the search has to start again.
pub fn run(campaign: &Campaign, args: &ExhaustiveOptions, rules: Rules) -> Result<Pass> {
    let mut total = pass::run(campaign, args, rules, Vec::new())?;
    // Orders that have been searched, each with the further deviations that are left to try.
    let mut queue = VecDeque::from([(Vec::new(), 0..total.findings.alternatives)]);
    let mut left = u64::from(total.findings.alternatives);
    while total.is_done
        && total.finer.is_none()
        && !total.needs_other_sites
        && let Some((order, alternatives)) = queue.front_mut()
    {
        let Some(next) = alternatives.next() else {
            queue.pop_front();
            continue;
        };
        let deviations = [&order[..], &[next]].concat();
        let mut pass = pass::run(campaign, args, rules, deviations.clone())?;
        let alternatives = pass.findings.alternatives;
        queue.extend((alternatives > 0).then_some((deviations, 0..alternatives)));
        left = left + u64::from(alternatives) - 1;
        pass.findings.add(total.findings);
        pass.findings.out_of_memory |= queue.len() as u64 * ENTRY_BYTES > memory_limit(args);
        pass.is_done &= !pass.findings.out_of_memory;
        pass.runs_left += left as f64;
        campaign.set_note(pass::estimate(pass.runs_left));
        total = pass;
    }
    Ok(total)
}
