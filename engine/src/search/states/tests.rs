//! Random graphs, played as programs, against a checker that tries every set of states.

use alloc::collections::VecDeque;
use alloc::format;
use alloc::vec::Vec;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::Set;
use crate::format::ending::{Ending, Stop};
use crate::format::facts::Facts;
use crate::job::{self, Job, Run, Runner, Stepper};
use crate::mix;
use crate::model::Fingerprint;
use crate::model::event::{Event, Log};
use crate::strategy::follow::SplitMix;
use crate::strategy::states::notes::{self, Identity, Reading, StateDump, Traits};
use crate::strategy::states::{Claim, Kind, Plan, Purpose, Rules, Truth, Turn};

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
        Traits {
            enabled: mask(&|_| true),
            weak: mask(&|f| f == 1),
            strong: mask(&|f| f == 2),
            inert: 0,
            flags: 0,
            readings,
        }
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
    fn play(&self, start: usize, script: &[Turn]) -> (Vec<usize>, Vec<usize>) {
        let (mut states, mut movers) = (vec![start], vec![]);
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
        let (states, movers) = self.play(0, &plan.script);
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
    /// How many more steps it can take from restored states.
    restores_left: u32,
    /// The open state, and those that were open before each descent.
    open: Vec<usize>,
    reached: usize,
    queue: VecDeque<usize>,
    unconfirmed: VecDeque<usize>,
}

impl Player {
    fn run_from(&mut self, start: usize, job: &Job) -> Run<'_> {
        let job::Plan::States(plan) = &job.plan else { panic!("not a plan of this search") };
        let (states, movers) = self.automaton.play(start, &plan.script);
        self.reached = states[movers.len()];
        self.log.rewind();
        let skipped = if plan.purpose == Purpose::Survey { 0 } else { movers.len() };
        if let Some(&mover) = movers.last().filter(|&&t| self.automaton.steps[states[movers.len() - 1]][t].len() > 1) {
            notes::write_choice(&mut self.log, self.automaton.steps[states[movers.len() - 1]][mover].len() as u32);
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
            busy_time: 0,
            signature: 0,
            feedback: [0; 4],
            coverage: Default::default(),
        };
        Run { facts, events: self.log.events(), stdout: &[], stderr: &[] }
    }
}

impl Runner for Player {
    fn run(&mut self, job: &Job) -> Run<'_> {
        self.run_from(0, job)
    }

    fn microseconds(&self) -> u64 {
        0
    }

    fn stepper(&mut self) -> Option<&mut dyn Stepper> {
        Some(self)
    }
}

impl Stepper for Player {
    fn begin(&mut self) -> bool {
        (self.open, self.queue, self.unconfirmed) = (vec![usize::MAX], VecDeque::new(), VecDeque::new());
        self.restores_left > 0
    }

    fn step(&mut self, job: &Job, from_start: bool) -> Option<Run<'_>> {
        self.restores_left = self.restores_left.checked_sub(1)?;
        Some(self.run_from(if from_start { 0 } else { *self.open.last()? }, job))
    }

    fn keep(&mut self) {
        self.unconfirmed.push_back(self.reached);
    }

    fn confirm(&mut self, accepted: &[bool]) {
        assert!(accepted.len() <= self.unconfirmed.len());
        self.queue
            .extend(self.unconfirmed.drain(..).zip(accepted).filter_map(|(state, &is_new)| is_new.then_some(state)));
    }

    fn open_next(&mut self) {
        assert_eq!(self.open.len(), 1);
        self.open[0] = self.queue.pop_front().or_else(|| self.unconfirmed.pop_front()).expect("a kept state");
    }

    fn descend(&mut self) {
        self.open.push(self.reached);
    }

    fn ascend(&mut self) {
        self.open.pop();
    }

    fn bytes(&self) -> u64 {
        0
    }
}

const OPTIONS: Options = Options {
    rules: Rules { symmetry: false, reduction: false, deadlocks: false, keep_going: false, slack: 0 },
    termination: false,
    max_depth: None,
    max_runs: None,
    max_bytes: None,
    workers: 1,
    wide_level: 2,
};

const KEEP_GOING: Rules = Rules { keep_going: true, ..OPTIONS.rules };

/// A whole search. `seed` decides the order of the workers' replies, their lengths, and which workers restore states.
fn check_with(automaton: &Automaton, options: Options, observe: fn(usize) -> usize, seed: u64) -> Verdict {
    thread_local!(static LOGS: core::cell::RefCell<Vec<Log>> = const { core::cell::RefCell::new(Vec::new()) });
    let mut rng = SplitMix(seed);
    let new_worker = |_| {
        let log =
            LOGS.with_borrow_mut(Vec::pop).unwrap_or_else(|| Log::new(vec![Event::default(); 1 << 15].leak(), true));
        let restores_left = [0, rng.below(100) as u32, u32::MAX, u32::MAX][rng.below(4) as usize];
        let (open, queue, unconfirmed) = Default::default();
        let player =
            Player { automaton: automaton.clone(), observe, log, restores_left, open, reached: 0, queue, unconfirmed };
        (player, None, None)
    };
    let mut workers: Vec<(Player, Option<Expander>, Option<Reply>)> = (0..options.workers).map(new_worker).collect();
    let mut checker = Checker::new(options);
    while !checker.is_done() {
        let index = rng.below(options.workers as u64) as usize;
        let (player, expander, reply) = &mut workers[index];
        if let Some(reply) = reply.take() {
            checker.absorb(index, reply, player);
        } else if let Some(mut task) = checker.assign(index) {
            task.max_steps = task.max_steps.min(1 << rng.below(10));
            *reply = Some(Expander::serve(expander, task, player));
        }
    }
    let verdict = checker.finish(&mut workers[0].0, 0);
    LOGS.with_borrow_mut(|logs| logs.extend(workers.into_iter().map(|(player, ..)| player.log)));
    verdict
}

fn check(automaton: &Automaton, options: Options, observe: fn(usize) -> usize) -> Verdict {
    check_with(automaton, options, observe, 0)
}

/// One thread that goes from each state to the next, and stays in the last.
fn chain(length: usize) -> Automaton {
    let steps = (0..length).map(|state| [vec![(state + 1).min(length - 1)], vec![], vec![]]).collect();
    Automaton { steps, truths: vec![Truth { p: true, q: true }; length], fairness: [1; THREADS], kind: Kind::Always }
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn verdicts_and_counterexamples_follow_the_definitions(automaton in automata(), workers in 1..4usize, seed: u64) {
        let verdict = check_with(&automaton, Options { rules: KEEP_GOING, workers, ..OPTIONS }, |state| state, seed);
        prop_assert_eq!(verdict.counts.states, u64::from(automaton.reach(1, !0).count_ones()));
        prop_assert!(verdict.limit.is_none() && verdict.divergence.is_none());
        prop_assert_eq!(verdict.findings.len(), usize::from(automaton.is_violated()));
        verdict.findings.iter().for_each(|finding| automaton.assert_counterexample(&finding.plan));
    }
}

#[test]
fn limits_are_reported_only_when_they_leave_something_out() {
    let at_depth = |depth| check(&chain(5), Options { max_depth: Some(depth), ..OPTIONS }, |state| state);
    assert_eq!((at_depth(3).limit, at_depth(3).counts.states), (Some(Limit::Depth), 4));
    assert_eq!((at_depth(5).limit, at_depth(5).counts.depth), (None, 4));
    let small = Options { max_bytes: Some(1), ..OPTIONS };
    assert_eq!(check(&chain(5_000), small, |state| state).limit, Some(Limit::Memory));
}

#[test]
fn a_hidden_counter_is_noticed() {
    assert!(check(&chain(300), OPTIONS, |state| usize::from(state == 299)).divergence.is_some());
}

#[test]
fn workers_share_a_wide_graph_without_changing_it() {
    for seed in 0..24 {
        let (mut rng, size) = (SplitMix(seed), 1_500);
        let mut targets = |_| (0..rng.below(3)).map(|_| rng.below(size as u64) as usize).collect();
        let mut automaton = chain(size);
        automaton.steps[1..].iter_mut().for_each(|steps| *steps = core::array::from_fn(&mut targets));
        let (mut distances, mut queue) = (crate::Map::from_iter([(0, 0)]), VecDeque::from([0]));
        let (mut transitions, mut farthest) = (1, 0);
        while let Some(state) = queue.pop_front() {
            farthest = state;
            for to in automaton.steps[state].concat() {
                transitions += 1;
                let distance = distances[&state] + 1;
                queue.extend(distances.try_insert(to, distance).is_ok().then_some(to));
            }
        }
        automaton.truths[farthest].p = false;
        let options = Options { rules: KEEP_GOING, workers: 1 + seed as usize % 4, wide_level: 16, ..OPTIONS };
        let Verdict { counts, limit, divergence, findings, .. } = check_with(&automaton, options, |state| state, seed);
        assert_eq!(
            (counts.states, counts.transitions, counts.depth),
            (distances.len() as u64, transitions, distances[&farthest])
        );
        assert!(limit.is_none() && divergence.is_none() && findings.len() == 1);
        automaton.assert_counterexample(&findings[0].plan);
    }
}

#[test]
fn fingerprints_of_similar_states_differ() {
    let keys = (0..200_000u32).map(|number| {
        let parts = [number % 64, number / 64 % 64, number / 4096].into_iter().zip(0..);
        let hash = |(value, place): (u32, u64)| Fingerprint::START.and(mix(place, 0)).and_bytes(&value.to_le_bytes());
        messages::Key::from(parts.map(hash).fold(Fingerprint::ZERO, Fingerprint::plus)).check
    });
    assert_eq!(keys.collect::<Set<_>>().len(), 200_000);
}

#[test]
fn a_table_keeps_its_words_as_it_grows() {
    // Crowding the hashes at either end makes searches long, and makes them wrap round.
    for crowd in [|word: u64| word, |word: u64| word >> 4, |word: u64| !(word >> 4)] {
        let (mut table, mut rng) = (store::WordTable::default(), SplitMix(1));
        let words: Vec<u64> = (1..4_000).map(|low| crowd(rng.below(1 << 32) << 32) >> 32 << 32 | low).collect();
        for &word in &words {
            table.reserve(1).unwrap();
            table.fill(table.find(word, |found| found == word).unwrap_err(), word);
        }
        assert!(words.iter().all(|&word| table.find(word, |found| found == word) == Ok(word)));
    }
}
