//! The breadth-first search, which finds the safety failures as it goes.

mod verdict;

use alloc::string::String;
use alloc::vec::Vec;

use super::graph::{Edge, Graph, Move, ROOT};
use super::machine::Machine;
use super::{Counts, Divergence, Finding, Limit, Options, Outcome, liveness};
use crate::Set;
use crate::format::channel::fact;
use crate::format::ending::{Ending, Stop};
use crate::format::facts::Facts;
use crate::job::Runner;
use crate::model::settings::ANY_SLACK;
use crate::strategy::states::notes::{self, Identity, Reading, Traits, flag};
use crate::strategy::states::{Claim, Kind, Plan, Purpose, Turn};

/// State and edge numbers have 32 bits, and the analysis needs room beside them.
const MAX_STATES: u32 = 1 << 29;
const MAX_EDGES: u32 = u32::MAX - 1;
/// The clock and the limits are looked at about this often.
const CHECK_EVERY_MICROSECONDS: u64 = 1_000;

struct Property {
    key: u64,
    kind: Kind,
    name: String,
    outcome: Outcome,
}

pub struct Checker {
    options: Options,
    graph: Graph,
    machine: Machine,
    /// The step to try next from the open state; empty between threads.
    turns: Vec<Turn>,
    /// The threads of the open state that are still to be tried.
    untried: u64,
    /// How many options each choice of the latest step had.
    questions: Vec<u32>,
    traits: Traits,
    /// The first state of the next level.
    level_end: u32,
    /// All but the graph's own.
    counts: Counts,
    limit: Option<Limit>,
    halted: bool,
    properties: Vec<Property>,
    findings: Vec<Finding>,
    /// Endings and signatures of the failures that are not properties.
    known_failures: Set<(Ending, u64)>,
    /// The first counterexample, for the drawing.
    shown: Vec<Edge>,
    divergence: Option<Divergence>,
}

impl Checker {
    pub fn new(mut options: Options) -> Checker {
        // Fairness belongs to one thread, which a loop through symmetric states loses track of.
        options.rules.symmetry &= !options.termination;
        Checker {
            options,
            graph: Graph::default(),
            machine: Machine::new(options.rules),
            turns: Vec::new(),
            untried: 0,
            questions: Vec::new(),
            traits: Traits::default(),
            level_end: 1,
            counts: Counts::default(),
            limit: None,
            halted: false,
            properties: Vec::new(),
            findings: Vec::new(),
            known_failures: Set::default(),
            shown: Vec::new(),
            divergence: None,
        }
    }

    pub fn counts(&self) -> Counts {
        Counts {
            states: u64::from(self.graph.nodes().end - 1),
            observed_states: self.graph.observed_count() as u64,
            transitions: self.graph.edge_count().into(),
            unexpanded: u64::from(self.graph.nodes().end - self.graph.open()),
            depth: self.graph.path_to(self.graph.nodes().end - 1).len().saturating_sub(1) as u64,
            ..self.counts
        }
    }

    /// Searches for a while, and says whether there is more to do.
    pub fn advance(&mut self, runner: &mut dyn Runner, microseconds: u64) -> bool {
        let mut now = runner.microseconds();
        let end = now.saturating_add(microseconds);
        let mut batch = 1;
        loop {
            for _ in 0..batch {
                if self.halted || self.graph.open() == self.graph.nodes().end {
                    return self.start_again_if_unsound(runner);
                }
                self.try_step(runner);
            }
            let bytes = self.graph.bytes() + self.machine.stepper(runner).map_or(0, |stepper| stepper.bytes());
            if self.options.max_bytes.is_some_and(|limit| bytes > limit) {
                self.halt(Limit::Memory);
            }
            let before = core::mem::replace(&mut now, runner.microseconds());
            if now >= end {
                return true;
            }
            batch = if now - before < CHECK_EVERY_MICROSECONDS { (batch * 2).min(256) } else { 1 };
        }
    }

    fn halt(&mut self, limit: Limit) {
        self.limit = Some(limit);
        self.halted = true;
    }

    /// Restored states, symmetry and withheld timeouts are shortcuts that some programs turn out not to allow.
    fn start_again_if_unsound(&mut self, runner: &mut dyn Runner) -> bool {
        let mut options = self.options;
        if self.limit == Some(Limit::Failure) {
            return false;
        }
        let is_settled = self.machine.stepper(runner).is_none_or(|stepper| stepper.settle().is_ok());
        if options.rules.symmetry && self.tells_threads_apart() {
            options.rules.symmetry = false;
        } else if !self.halted && liveness::withholds_for_ever(&self.graph, flag::WITHHELD) {
            options.rules.slack = ANY_SLACK;
        } else if is_settled {
            return false;
        }
        self.start_again(options);
        true
    }

    fn start_again(&mut self, options: Options) {
        *self = Checker { counts: Counts { depth: 0, ..self.counts }, ..Checker::new(options) };
    }

    fn tells_threads_apart(&self) -> bool {
        self.has_liveness()
            || self.graph.all_traits().iter().any(breaks_symmetry)
            || liveness::livelock(&self.graph).is_some()
            || liveness::withholds_for_ever(&self.graph, flag::JOIN_WITHHELD)
    }

    fn has_liveness(&self) -> bool {
        self.properties.iter().any(|property| property.kind != Kind::Always)
    }

    /// Takes one step from the open state, and moves on to the next step.
    fn try_step(&mut self, runner: &mut dyn Runner) {
        if self.options.max_runs.is_some_and(|limit| self.counts.runs >= limit) {
            return self.halt(Limit::Runs);
        }
        if self.graph.nodes().end == MAX_STATES || self.graph.edge_count() == MAX_EDGES {
            return self.halt(Limit::Memory);
        }
        let Checker { machine, graph, turns, questions, traits, .. } = self;
        let probed = machine.probe(runner, graph, turns, |run| {
            questions.clear();
            questions.extend(notes::questions(run.events));
            // A run may fail even after it has noted that it ends.
            let reached = notes::states(run.events).next().filter(|_| !run.facts.ending.is_failure());
            let found = reached.map(|(identity, rest)| {
                graph.find(identity.fingerprint).ok_or(identity).inspect_err(|_| notes::read_traits(rest, traits))
            });
            (run.facts, found)
        });
        let Some((facts, found)) = probed else { return self.start_again(self.options) };
        self.counts.runs += 1;
        self.counts.forked += u64::from(facts.flags & fact::FORKED != 0);
        self.counts.flags |= facts.flags;
        self.counts.threads = self.counts.threads.max(facts.threads);
        let by = self.graph.move_of(&self.turns);
        match found {
            Some(Ok(to)) => self.graph.add_edge(Edge { by, to }),
            Some(Err(identity)) => self.discover(runner, by, &identity),
            None => self.ended(runner, by, facts),
        }
        if !self.next_answers() {
            self.next_thread(runner);
        }
    }

    fn discover(&mut self, runner: &mut dyn Runner, by: Move, identity: &Identity) {
        for (flag, limit) in [(flag::CROWDED, Limit::Threads), (flag::ENDLESS_QUESTIONS, Limit::Questions)] {
            if self.traits.flags & flag != 0 {
                return self.halt(limit);
            }
        }
        if let Some(stepper) = self.machine.stepper(runner).filter(|_| self.traits.enabled != 0) {
            stepper.keep();
        }
        let known_traits = self.graph.all_traits().len();
        let to = self.graph.add_state(by, identity, &self.traits);
        self.graph.count_observed(identity.observed);
        self.graph.add_edge(Edge { by, to });
        if breaks_symmetry(&self.traits) {
            self.halted = true;
            return;
        }
        if self.graph.all_traits().len() > known_traits {
            let path = self.graph.path_to(to);
            self.judge_invariants(runner, &path, &self.traits.readings.clone());
            // The search starts again, without symmetry.
            self.halted |= self.options.rules.symmetry && self.has_liveness();
        }
        if self.traits.enabled == 0 && self.traits.flags & flag::ENDED == 0 && self.options.rules.deadlocks {
            self.show(runner, &self.graph.path_to(to), None);
        }
    }

    /// Learns the names of new properties, and reports the invariants that fail for the first time.
    fn judge_invariants(&mut self, runner: &mut dyn Runner, path: &[Edge], readings: &[Reading]) {
        let known = |properties: &[Property], key| properties.iter().position(|property| property.key == key);
        if readings.iter().any(|reading| known(&self.properties, reading.key()).is_none()) {
            let dump = self.machine.dump(runner, &self.graph.script(path));
            for (reading, (key, name)) in readings.iter().zip(dump.properties) {
                if known(&self.properties, key).is_none() {
                    self.properties.push(Property { key, kind: reading.kind(), name, outcome: Outcome::Unjudged });
                }
            }
        }
        for reading in readings.iter().filter(|reading| reading.breaks_invariant()) {
            if let Some(index) = known(&self.properties, reading.key())
                && !self.is_reported(&self.properties[index])
                && self.limit != Some(Limit::Failure)
            {
                self.properties[index].outcome = Outcome::Violated;
                self.show(runner, path, Some(Claim { property: self.properties[index].name.clone(), lasso: None }));
            }
        }
    }

    /// Properties of one kind and name count as one.
    fn is_reported(&self, property: &Property) -> bool {
        self.properties.iter().any(|other| {
            other.outcome == Outcome::Violated && (other.kind, &other.name) == (property.kind, &property.name)
        })
    }

    /// The step led to no state.
    fn ended(&mut self, runner: &mut dyn Runner, by: Move, facts: Facts) {
        let open = self.graph.open();
        self.graph.mark_leaky();
        if facts.ending == Ending::Stopped(Stop::Discarded) {
            self.counts.discarded += 1;
        } else if !self.known_failures.contains(&(facts.ending, facts.signature)) {
            let mut path = self.graph.path_to(open);
            path.push(Edge { by, to: open });
            if facts.ending.is_failure() {
                self.record(&path, None, facts);
            } else {
                self.diverged(runner, &path);
            }
        }
    }

    /// Runs a counterexample for real, and records its failure.
    fn show(&mut self, runner: &mut dyn Runner, path: &[Edge], claim: Option<Claim>) {
        let facts = self.machine.follow(runner, &self.graph.script(path), Purpose::Show(claim.clone())).facts;
        if facts.ending.is_failure() {
            self.record(path, claim, facts);
        } else {
            self.diverged(runner, path);
        }
    }

    fn record(&mut self, path: &[Edge], claim: Option<Claim>, facts: Facts) {
        if self.limit == Some(Limit::Failure)
            || claim.is_none() && !self.known_failures.insert((facts.ending, facts.signature))
        {
            return;
        }
        if self.findings.is_empty() {
            self.shown = path.to_vec();
        }
        let (script, rules) = (self.graph.script(path), self.options.rules);
        let plan = Plan { script, rules, purpose: Purpose::Show(claim), ..Plan::default() };
        self.findings.push(Finding { plan, facts });
        if !self.options.keep_going {
            self.halt(Limit::Failure);
        }
    }

    /// The last edge of `path` did not lead where it had led before.
    fn diverged(&mut self, runner: &mut dyn Runner, path: &[Edge]) {
        if let (None, Some((last, before))) = (&self.divergence, path.split_last()) {
            let slot = self.graph.mover(last.by).checked_ilog2().map(|slot| slot as u8);
            self.divergence = Some(Divergence { state: self.machine.dump(runner, &self.graph.script(before)), slot });
        }
    }

    /// Counts the answers up like an odometer. False when all have been tried.
    fn next_answers(&mut self) -> bool {
        let first = usize::from(self.graph.open() != ROOT);
        self.turns.resize(first + self.questions.len(), Turn::Answer(0));
        while let Some(options) = self.questions.pop() {
            if let Some(Turn::Answer(answer)) = self.turns.pop()
                && answer + 1 < options
            {
                self.turns.push(Turn::Answer(answer + 1));
                return true;
            }
        }
        false
    }

    fn next_thread(&mut self, runner: &mut dyn Runner) {
        while self.untried == 0 {
            self.graph.close();
            let open = self.graph.open();
            if open == self.graph.nodes().end {
                return;
            }
            if open == self.level_end {
                self.level_end = self.graph.nodes().end;
                self.counts.depth += 1;
            }
            self.untried = self.graph.traits(open).enabled;
            if self.untried != 0 {
                self.machine.move_on(runner);
            }
            // The states after the root's edges are at depth 0.
            if self.untried != 0 && self.options.max_depth.is_some_and(|limit| self.counts.depth > limit) {
                self.limit = self.limit.or(Some(Limit::Depth));
                self.halted = true;
            }
        }
        self.turns.clear();
        self.turns.push(Turn::Pick(self.untried.trailing_zeros() as u8));
        self.untried &= self.untried - 1;
    }
}

/// Whether keeping joins back has changed what the program can do.
fn breaks_symmetry(traits: &Traits) -> bool {
    traits.flags & flag::LOPSIDED != 0 || (traits.flags & flag::JOIN_WITHHELD != 0 && traits.enabled == 0)
}
