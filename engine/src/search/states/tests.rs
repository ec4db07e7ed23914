//! Random graphs, played as programs, against a checker that tries every set of states.

use alloc::format;
use alloc::vec::Vec;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::Set;
use crate::format::ending::{Ending, Stop};
use crate::format::facts::Facts;
use crate::job::{self, Job, Run, Runner};
use crate::mix;
use crate::model::Fingerprint;
use crate::model::event::{Event, Log};
use crate::strategy::states::notes::{self, Identity, Reading, StateDump, Traits};
use crate::strategy::states::{Claim, Kind, Plan, Purpose, Truth, Turn};

const THREADS: usize = 3;

#[derive(Clone, Debug)]
struct Automaton {
    /// For each state and thread, the states that its step may lead to.
    steps: Vec<[Vec<usize>; THREADS]>,
    truths: Vec<Truth>,
    /// 0 is none, 1 weak and 2 strong.
    fairness: [u8; THREADS],
    kind: Kind,
}

fn automata() -> impl Strategy<Value = Automaton> {
    (1..8usize).prop_flat_map(|size| {
        let targets = prop_oneof![4 => Just(vec![]), 5 => prop::collection::vec(0..size, 1..3)];
        let steps = prop::collection::vec(prop::array::uniform3(targets), size);
        let truths = prop::collection::vec(any::<(bool, bool)>().prop_map(|(p, q)| Truth { p, q }), size);
        (steps, truths, prop::array::uniform3(0..3u8), prop::sample::select(&Kind::ALL[..]))
            .prop_map(|(steps, truths, fairness, kind)| Automaton { steps, truths, fairness, kind })
    })
}

impl Automaton {
    fn enabled(&self, state: usize, thread: usize) -> bool {
        !self.steps[state][thread].is_empty()
    }

    fn traits(&self, state: usize) -> Traits {
        let mask = |wanted: &dyn Fn(u8) -> bool| {
            (0..THREADS).filter(|&t| self.enabled(state, t) && wanted(self.fairness[t])).map(|t| 1 << t).sum()
        };
        let readings = vec![Reading::new(1, self.kind, self.truths[state])];
        Traits { enabled: mask(&|_| true), weak: mask(&|f| f == 1), strong: mask(&|f| f == 2), flags: 0, readings }
    }

    /// The states that `from` reaches without leaving `within`, as bits.
    fn reach(&self, from: u32, within: u32) -> u32 {
        (0..self.steps.len()).fold(from & within, |seen, _| {
            let targets = self.members(seen).flat_map(|state| self.steps[state].concat());
            targets.fold(seen, |seen, to| seen | 1 << to & within)
        })
    }

    fn members(&self, set: u32) -> impl Iterator<Item = usize> + Clone {
        (0..self.steps.len()).filter(move |state| set >> state & 1 != 0)
    }

    fn set(&self, wanted: impl Fn(Truth) -> bool) -> u32 {
        self.members(!0).filter(|&state| wanted(self.truths[state])).map(|state| 1 << state).sum()
    }

    fn is_fair(&self, states: impl Iterator<Item = usize> + Clone, moves: impl Fn(usize) -> bool) -> bool {
        (0..THREADS).filter(|&thread| !moves(thread)).all(|thread| match self.fairness[thread] {
            1 => states.clone().any(|state| !self.enabled(state, thread)),
            2 => states.clone().all(|state| !self.enabled(state, thread)),
            _ => true,
        })
    }

    /// Straight from the definitions: some set of states is a fair loop that violates the property.
    fn is_violated(&self) -> bool {
        let (reachable, not_p, not_q) = (self.reach(1, !0), self.set(|t| !t.p), self.set(|t| !t.q));
        let mut loops = (1..1u32 << self.steps.len()).filter(|&set| {
            let moves = |t: usize| self.members(set).any(|s| self.steps[s][t].iter().any(|to| set >> to & 1 != 0));
            self.members(set).all(|state| self.reach(1 << state, set) == set) && self.is_fair(self.members(set), moves)
        });
        let mut within = |region: u32| loops.any(|set| set & !region == 0);
        match self.kind {
            Kind::Always => reachable & not_p != 0,
            Kind::Eventually => within(self.reach(1, not_p)),
            Kind::AlwaysEventually => within(reachable & not_p),
            Kind::LeadsTo => within(self.reach(reachable & !not_p, not_q)),
            Kind::EventuallyAlways => loops.any(|set| set & !reachable == 0 && set & not_p != 0),
        }
    }

    /// The states on the way, and who moved to each but the first.
    fn play(&self, script: &[Turn]) -> (Vec<usize>, Vec<usize>) {
        let (mut states, mut movers) = (vec![0], vec![]);
        for (index, &turn) in script.iter().enumerate() {
            if let Turn::Pick(thread) = turn {
                let answer = if let Some(&Turn::Answer(answer)) = script.get(index + 1) { answer } else { 0 };
                states.push(self.steps[states[states.len() - 1]][usize::from(thread)][answer as usize]);
                movers.push(thread.into());
            }
        }
        (states, movers)
    }

    fn assert_counterexample(&self, plan: &Plan) {
        let (states, movers) = self.play(&plan.script);
        let truths: Vec<Truth> = states.iter().map(|&state| self.truths[state]).collect();
        let Purpose::Show(Some(Claim { lasso: Some((from, to)), .. })) = plan.purpose else {
            let mut level = vec![0];
            for _ in &movers {
                assert!(level.iter().all(|&state| self.truths[state].p), "a shorter counterexample exists");
                level =
                    level.iter().flat_map(|&state| self.steps[state].concat()).collect::<Set<_>>().drain().collect();
            }
            return assert!(!truths[movers.len()].p);
        };
        let from = from as usize;
        assert_eq!((to as usize, states[from]), (movers.len(), states[movers.len()]));
        assert!(self.is_fair(states[from..].iter().copied(), |thread| movers[from..].contains(&thread)));
        assert!(match self.kind {
            Kind::Always => false,
            Kind::Eventually => truths.iter().all(|truth| !truth.p),
            Kind::AlwaysEventually => truths[from..].iter().all(|truth| !truth.p),
            Kind::EventuallyAlways => truths[from..].iter().any(|truth| !truth.p),
            Kind::LeadsTo => (0..truths.len()).any(|at| truths[at].p && truths[at.min(from)..].iter().all(|t| !t.q)),
        });
    }
}

struct Player {
    automaton: Automaton,
    /// What the search is told of a state; telling less than all breaks the promise.
    observe: fn(usize) -> usize,
    log: Log,
}

impl Runner for Player {
    fn run(&mut self, job: &Job) -> Run<'_> {
        let job::Plan::States(plan) = &job.plan else { panic!("not a plan of this search") };
        let (states, movers) = self.automaton.play(&plan.script);
        self.log.rewind();
        let skipped = if plan.purpose == Purpose::Survey { 0 } else { movers.len() };
        if let Some(&mover) = movers.last().filter(|&&t| self.automaton.steps[states[movers.len() - 1]][t].len() > 1) {
            notes::write_question(&mut self.log, self.automaton.steps[states[movers.len() - 1]][mover].len() as u32);
        }
        for (steps, &state) in states.iter().enumerate().skip(skipped) {
            let observed = (self.observe)(state) as u64;
            let identity = Identity { fingerprint: Fingerprint::START.and(observed), observed, steps: steps as u32 };
            notes::write_state(&mut self.log, &identity, &self.automaton.traits(state));
        }
        let properties = vec![(self.automaton.traits(0).readings[0].key(), format!("{:?}", self.automaton.kind))];
        notes::write_dump(&mut self.log, &StateDump { properties, ..StateDump::default() });
        let stop = if matches!(plan.purpose, Purpose::Show(_)) { Stop::Property } else { Stop::Redundant };
        let facts = Facts {
            ending: Ending::Stopped(stop),
            flags: 0,
            threads: 3,
            steps: 0,
            signature: 0,
            feedback: [0; 4],
            coverage: Default::default(),
        };
        Run { facts, events: self.log.events(), stdout: &[], stderr: &[] }
    }

    fn microseconds(&self) -> u64 {
        0
    }
}

fn check(automaton: &Automaton, options: Options, observe: fn(usize) -> usize) -> Verdict {
    thread_local!(static LOG: core::cell::Cell<Option<Log>> = const { core::cell::Cell::new(None) });
    let log = LOG.take().unwrap_or_else(|| Log::new(vec![Event::default(); 1 << 15].leak(), true));
    let mut player = Player { automaton: automaton.clone(), observe, log };
    let mut service = Service::default();
    service.answer(Request::Start(options), &mut player);
    while let Some(Reply::Searching(_)) = service.answer(Request::Advance(1), &mut player) {}
    let Some(Reply::Finished(verdict)) = service.answer(Request::Finish(0), &mut player) else { panic!("no verdict") };
    LOG.set(Some(player.log));
    verdict
}

/// One thread that goes from each state to the next, and stays in the last.
fn chain(length: usize) -> Automaton {
    let steps = (0..length).map(|state| [vec![(state + 1).min(length - 1)], vec![], vec![]]).collect();
    Automaton { steps, truths: vec![Truth { p: true, q: true }; length], fairness: [1; THREADS], kind: Kind::Always }
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn verdicts_and_counterexamples_follow_the_definitions(automaton in automata()) {
        let verdict = check(&automaton, Options { keep_going: true, ..Options::default() }, |state| state);
        prop_assert_eq!(verdict.counts.states, u64::from(automaton.reach(1, !0).count_ones()));
        prop_assert!(verdict.limit.is_none() && verdict.divergence.is_none());
        prop_assert_eq!(verdict.findings.len(), usize::from(automaton.is_violated()));
        verdict.findings.iter().for_each(|finding| automaton.assert_counterexample(&finding.plan));
    }
}

#[test]
fn limits_are_reported_only_when_they_leave_something_out() {
    let at_depth = |depth| check(&chain(5), Options { max_depth: Some(depth), ..Options::default() }, |state| state);
    assert_eq!((at_depth(3).limit, at_depth(3).counts.states), (Some(Limit::Depth), 4));
    assert_eq!((at_depth(5).limit, at_depth(5).counts.depth), (None, 4));
    let small = Options { max_bytes: Some(1), ..Options::default() };
    assert_eq!(check(&chain(5), small, |state| state).limit, Some(Limit::Memory));
}

#[test]
fn a_hidden_counter_is_noticed() {
    assert!(check(&chain(300), Options::default(), |state| usize::from(state == 299)).divergence.is_some());
}

#[test]
fn fingerprints_of_similar_states_differ() {
    let mut numbering = store::Numbering::default();
    for number in 1..200_000u32 {
        let parts = [number % 64, number / 64 % 64, number / 4096].into_iter().zip(0..);
        let hash = |(value, place): (u32, u64)| Fingerprint::START.and(mix(place, 0)).and_bytes(&value.to_le_bytes());
        let fingerprint = parts.map(hash).fold(Fingerprint::ZERO, Fingerprint::plus);
        assert_eq!(numbering.find(fingerprint), None);
        numbering.add(fingerprint, number);
        assert_eq!(numbering.find(fingerprint), Some(number));
    }
}
