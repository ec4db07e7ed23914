//! After the search: the liveness properties and the drawing.

use alloc::string::String;
use alloc::vec::Vec;

use super::Checker;
use crate::format::ending::{Ending, Stop};
use crate::job::Runner;
use crate::search::states::lasso::Lasso;
use crate::search::states::{Drawing, Limit, Outcome, Verdict, liveness};
use crate::strategy::states::notes::{Traits, flag};
use crate::strategy::states::{Claim, Kind, Purpose, Truth, Turn};

/// A loop is believed only after about this many steps of it, as a counter that is not observed may end it.
const LOOP_TRIAL: usize = 4_096;

impl Checker {
    /// Looks for loops in what has been found, and draws up to `drawn` states.
    pub fn finish(&mut self, runner: &mut dyn Runner, drawn: u32) -> Verdict {
        // Something is left out even at the last state, unless the limit is a failure.
        let limit = self.limit.filter(|&limit| self.frontier.len() > 0 || limit != Limit::Failure);
        self.fall_back_on_longer_finding();
        let is_safe = !self.has_failed();
        for property in &mut self.properties {
            if is_safe && (property.kind, property.outcome) == (Kind::Always, Outcome::Unjudged) {
                property.outcome = Outcome::Unviolated;
            }
        }
        if !self.options.rules.symmetry {
            self.find_loops(runner);
        }
        let mut properties: Vec<(Kind, String, Outcome)> = Vec::new();
        for property in &self.properties {
            match properties.iter_mut().find(|(kind, name, _)| *kind == property.kind && *name == property.name) {
                Some((.., outcome)) => *outcome = property.outcome.max(*outcome),
                None => properties.push((property.kind, property.name.clone(), property.outcome)),
            }
        }
        Verdict {
            counts: self.counts(),
            rules: self.options.rules,
            withheld_timeouts: self.withholds_timeouts(),
            starves_timer: liveness::withholds_for_ever(&self.graph, flag::TIMER),
            has_shared_object: self.seen_flags & flag::SHARED_OBJECT != 0,
            is_reduced: self.has_pruned,
            retry_livelock: self.findings.is_empty() && liveness::has_retry_loop(&self.graph),
            limit,
            drawing: self.draw(runner, drawn),
            findings: self.findings.clone(),
            divergence: self.divergence.clone(),
            properties,
        }
    }

    fn fall_back_on_longer_finding(&mut self) {
        let Some(finding) = self.longer_finding.take().filter(|_| self.findings.is_empty()) else { return };
        if let Purpose::Show(Some(claim)) = &finding.plan.purpose {
            let named = self.properties.iter_mut().filter(|property| property.name == claim.property);
            named.for_each(|property| property.outcome = Outcome::Violated);
        }
        self.findings.push(finding);
    }

    fn find_loops(&mut self, runner: &mut dyn Runner) {
        for index in 0..self.properties.len() {
            let property = &self.properties[index];
            if property.kind != Kind::Always && !self.has_failed() && !self.is_reported(property) {
                let lasso = liveness::violation(&self.graph, property.kind, |traits| traits.truth(property.key));
                let name = property.name.clone();
                self.properties[index].outcome = match lasso {
                    None => Outcome::Unviolated,
                    Some(_) if self.show_lasso(runner, lasso, &name) => Outcome::Violated,
                    Some(_) => Outcome::Unjudged,
                };
            }
        }
        if !self.has_failed() && self.show_lasso(runner, liveness::livelock(&self.graph), Claim::PROGRESS) {
            return;
        }
        if self.options.termination && !self.has_failed() {
            let ended = |traits: &Traits| Some(Truth { p: traits.flags & flag::ENDED != 0, q: false });
            self.show_lasso(runner, liveness::violation(&self.graph, Kind::Eventually, ended), Claim::TERMINATION);
        }
    }

    /// Reports the lasso if a real run goes round it, and says whether one did.
    fn show_lasso(&mut self, runner: &mut dyn Runner, lasso: Option<Lasso>, property: &str) -> bool {
        let Some(Lasso { prefix, cycle }) = lasso else { return false };
        let rounds = LOOP_TRIAL.checked_div(cycle.len()).map_or(0, |rounds| rounds.max(2));
        let walk = [&prefix[..], &cycle.repeat(rounds)].concat();
        let Some(steps) = self.retrace(runner, &walk) else { return false };
        let once = prefix.len() + cycle.len();
        // A run that ends needs no mark, since its last state lasts for ever anyway.
        let ends = self.graph.traits(walk[once - 1].to).flags & flag::ENDED != 0;
        let lasso = (!ends).then(|| (steps[prefix.len() - 1].into(), steps[once - 1].into()));
        let before = self.findings.len();
        self.show(
            runner,
            &walk[..once],
            Some(Claim { property: property.into(), lasso }),
            Ending::Stopped(Stop::Property),
        );
        self.findings.len() > before
    }

    fn draw(&self, runner: &mut dyn Runner, most: u32) -> Drawing {
        let mut drawing = Drawing::default();
        let graph = &self.graph;
        let drawn = 1..graph.nodes().end.min(most.saturating_add(1));
        for state in drawn.clone() {
            let (path, flags) = (graph.path_to(state), graph.traits(state).flags);
            let dump = self.dump(runner, &path);
            drawing.states.push((dump, flags, self.shown.iter().any(|edge| edge.to == state)));
            for edge in graph.edges(state).filter(|edge| drawn.contains(&edge.to)) {
                let answer = |turn: &Turn| if let Turn::Answer(answer) = *turn { Some(answer) } else { None };
                let answers = graph.turns(edge.by).iter().filter_map(answer).collect();
                let shown = self.shown.windows(2).any(|pair| pair[0].to == state && pair[1] == edge);
                drawing.edges.push((
                    state - 1,
                    edge.to - 1,
                    graph.mover(edge.by).trailing_zeros() as u8,
                    answers,
                    shown,
                ));
            }
        }
        drawing
    }
}
