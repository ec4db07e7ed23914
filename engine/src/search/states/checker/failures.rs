//! Turns what the graph suggests into failures, by real runs from the start.

use alloc::vec::Vec;

use super::{Checker, Property};
use crate::format::ending::{Ending, Stop};
use crate::format::facts::Facts;
use crate::job::{self, Job, Record, Run, Runner};
use crate::search::states::graph::{Edge, Graph, Move};
use crate::search::states::messages::Ended;
use crate::search::states::{Divergence, Finding, Limit, Outcome, audit};
use crate::strategy::states::notes::{self, Reading, StateDump, Traits};
use crate::strategy::states::{Claim, Plan, Purpose, Rules};

const KILLED: Ending = Ending::Signalled(9);

impl Checker {
    fn plan(&self, path: &[Edge], purpose: Purpose) -> Plan {
        Plan { script: self.graph.script(path), rules: self.options.rules, purpose, ..Plan::default() }
    }

    fn follow<'run>(&self, runner: &'run mut dyn Runner, path: &[Edge], purpose: Purpose) -> Run<'run> {
        let record = if purpose == Purpose::Dump { Record::Steps } else { Record::Nothing };
        runner.run(&Job { plan: job::Plan::States(self.plan(path, purpose)), record })
    }

    /// A run that notes each state of the path.
    pub(super) fn survey<'run>(&self, runner: &'run mut dyn Runner, path: &[Edge]) -> Run<'run> {
        self.follow(runner, path, Purpose::Survey)
    }

    pub(super) fn dump(&self, runner: &mut dyn Runner, path: &[Edge]) -> StateDump {
        notes::read_dump(self.follow(runner, path, Purpose::Dump).events).unwrap_or_default()
    }

    /// Learns the names of new properties, and reports the invariants that fail for the first time.
    pub(super) fn judge_invariants(&mut self, runner: &mut dyn Runner, path: &[Edge], readings: &[Reading]) {
        let known = |properties: &[Property], key| properties.iter().position(|property| property.key == key);
        if readings.iter().any(|reading| known(&self.properties, reading.key()).is_none()) {
            for (reading, (key, name)) in readings.iter().zip(self.dump(runner, path).properties) {
                if known(&self.properties, key).is_none() {
                    self.properties.push(Property { key, kind: reading.kind(), name, outcome: Outcome::Unjudged });
                }
            }
        }
        for reading in readings.iter().filter(|reading| reading.breaks_invariant()) {
            match known(&self.properties, reading.key()) {
                Some(index) if !self.is_reported(&self.properties[index]) && !self.has_failed() => {
                    self.properties[index].outcome = Outcome::Violated;
                    let claim = Claim { property: self.properties[index].name.clone(), lasso: None };
                    self.show(runner, path, Some(claim), Ending::Stopped(Stop::Property));
                }
                Some(_) => {}
                // The run that was to name the property did not come to this state.
                None => self.diverged(runner, path),
            }
        }
    }

    /// Properties of one kind and name count as one.
    pub(super) fn is_reported(&self, property: &Property) -> bool {
        self.properties.iter().any(|other| {
            other.outcome == Outcome::Violated && (other.kind, &other.name) == (property.kind, &property.name)
        })
    }

    /// The move from `from` led to no state.
    #[cold]
    pub(super) fn ended(&mut self, runner: &mut dyn Runner, from: u32, by: Move, ended: &Ended) {
        let ending = ended.facts.ending;
        let path = |graph: &Graph| [graph.path_to(from), Vec::from([Edge { by, to: from }])].concat();
        if !ending.is_failure() {
            if self.divergence.is_none() {
                self.diverged(runner, &path(&self.graph));
            }
        } else if ending == KILLED && self.survey(runner, &path(&self.graph)).facts.ending != KILLED {
            // The signal came from outside, as when memory is full.
            self.limit.get_or_insert(Limit::Worker);
        } else if let Some(facts) = self.new_failure(ended) {
            self.failed(runner, &path(&self.graph), facts);
        }
    }

    /// The run's facts, signed by a check that is not yet known to fail, if the run has one.
    fn new_failure(&mut self, Ended { facts, signatures }: &Ended) -> Option<Facts> {
        let signature = self.known_failures.add(facts.ending, signatures).filter(|_| !self.has_failed())?;
        Some(Facts { signature, ..*facts })
    }

    /// The last step of `path` has failed in a new way, in a run of the search.
    fn failed(&mut self, runner: &mut dyn Runner, path: &[Edge], facts: Facts) {
        if !self.options.rules.symmetry || self.run_as_ordinary(runner, path, None, facts.ending).is_some() {
            self.record(path, None, facts);
        }
    }

    #[cold]
    pub(super) fn deadlocked(&mut self, runner: &mut dyn Runner, state: u32) {
        if !self.has_failed() && self.restart.is_none() {
            self.show(runner, &self.graph.path_to(state), None, Ending::Stopped(Stop::Deadlock));
        }
    }

    /// Runs a counterexample as an ordinary run, and records its failure.
    pub(super) fn show(&mut self, runner: &mut dyn Runner, path: &[Edge], claim: Option<Claim>, expected: Ending) {
        let Some(ended) = self.run_as_ordinary(runner, path, claim.clone(), expected) else { return };
        if !ended.facts.ending.is_failure() {
            self.diverged(runner, path);
        } else if let Some(facts) = if claim.is_some() { Some(ended.facts) } else { self.new_failure(&ended) } {
            self.record(path, claim, facts);
        }
    }

    /// None if the search has to start again without symmetry.
    fn run_as_ordinary(
        &mut self,
        runner: &mut dyn Runner,
        path: &[Edge],
        claim: Option<Claim>,
        expected: Ending,
    ) -> Option<Ended> {
        let ended = Ended::of(&self.follow(runner, path, Purpose::Show(claim)));
        if self.options.rules.symmetry && ended.facts.ending != expected {
            // The path may join threads in another order than the program can.
            self.restart = Some(Rules { symmetry: false, ..self.options.rules });
            return None;
        }
        Some(ended)
    }

    fn record(&mut self, path: &[Edge], claim: Option<Claim>, facts: Facts) {
        if self.has_failed() {
            return;
        }
        if self.findings.is_empty() {
            self.shown = path.to_vec();
        }
        let finding = Finding { plan: self.plan(path, Purpose::Show(claim)), facts };
        // A reduced search may take steps that the failure does not need. The audit's walks are long anyway.
        if matches!(self.phase, super::Phase::Search) && self.options.rules.reduction {
            self.longer_finding = Some(finding.clone());
            self.give_up_reduction();
        }
        self.findings.push(finding);
        if !self.options.rules.keep_going {
            self.limit = Some(Limit::Failure);
        }
    }

    /// The last edge of `path` did not lead where it had led before.
    pub(super) fn diverged(&mut self, runner: &mut dyn Runner, path: &[Edge]) {
        if let (None, Some((last, before))) = (&self.divergence, path.split_last()) {
            let slot = self.graph.mover(last.by).checked_ilog2().map(|slot| slot as u8);
            self.divergence = Some(Divergence { state: self.dump(runner, before), slot });
        }
    }

    /// Runs a walk for real. If it goes as the graph says, gives the run's count of steps at each state.
    pub(super) fn retrace(&mut self, runner: &mut dyn Runner, walk: &[Edge]) -> Option<Vec<u32>> {
        let run = self.survey(runner, walk);
        let agreed = audit::agreement(&self.graph, walk, &run);
        if agreed == walk.len() {
            return Some(notes::states(run.events).map(|(identity, _)| identity.steps).collect());
        }
        // The run has left the graph, but it is a real run, so its failures are real.
        let ended = Ended::of(&run);
        let mut traits = Traits::default();
        let broken = notes::states(run.events).position(|(_, rest)| {
            notes::read_traits(rest, &mut traits);
            traits.readings.iter().any(|reading| reading.breaks_invariant())
        });
        let reached = notes::states(run.events).count();
        self.diverged(runner, &walk[..=agreed]);
        if let Some(last) = broken.filter(|&last| last < walk.len()) {
            self.judge_invariants(runner, &walk[..=last], &traits.readings);
        } else if ended.facts.ending.is_failure()
            && let Some(facts) = self.new_failure(&ended)
        {
            self.failed(runner, &walk[..walk.len().min(reached + 1)], facts);
        }
        None
    }
}
