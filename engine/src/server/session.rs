//! Serves the driver's requests, on any runner.

use alloc::boxed::Box;
use alloc::vec::{self, Vec};
use core::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::protocol::{Batch, Finished, Found, Outcome, Request, Rules, SearchSpec, decode, encode};
use crate::format::channel::fact;
use crate::format::checks::{self, KnownFailures};
use crate::format::ending::{Ending, Stop};
use crate::format::facts::Facts;
use crate::format::seed::Seed;
use crate::job::{Job, Plan, Record, Run, Runner};
use crate::model::CodeSite;
use crate::model::event::tag;
use crate::search::Search;
use crate::search::random::{RandomSearch, Spec};
use crate::search::states::Expander;
use crate::strategy::dpor;
use crate::strategy::follow::{self, Outline};

/// A batch ends once its outcomes take this much memory.
const OUTCOME_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Session {
    search: Option<Running>,
    states: Option<Expander>,
}

impl Session {
    /// Carries out an encoded request, and gives the encoded reply. One that makes no sense gets an empty reply.
    pub fn serve(&mut self, request: &[u8], runner: &mut dyn Runner) -> Vec<u8> {
        match (decode(request), &mut self.search) {
            (Some(Request::Start { search, rules }), running) => {
                *running = Some(Running::new(search, rules));
                encode(&())
            }
            (Some(Request::Batch { schedules, microseconds }), Some(running)) => {
                let batch = running.batch(schedules, microseconds, runner);
                encode(&Batch { fork_reason: (batch.forked > 0).then(|| runner.fork_reason()).flatten(), ..batch })
            }
            (Some(Request::Run(job)), _) => encode(&Finished::from(runner.run(&job))),
            (Some(Request::Exchange(message)), Some(running)) => encode(&running.search.exchange(&message)),
            (Some(Request::States(task)), _) => encode(&Expander::serve(&mut self.states, task, runner)),
            _ => Vec::new(),
        }
    }
}

struct Running {
    search: Box<dyn Search>,
    job: Job,
    failures: KnownFailures,
    rules: Rules,
}

impl Running {
    fn new(spec: SearchSpec, rules: Rules) -> Running {
        let mut job = Job { plan: Plan::Seed(Seed::default()), record: Record::Nothing };
        let search: Box<dyn Search> = match spec {
            SearchSpec::Seeds(seeds) => Box::new(Listed(seeds.into_iter())),
            SearchSpec::Sample(spec) => Box::new(RandomSearch::new(spec)),
            SearchSpec::Near(outline, spec) => Box::new(Near::new(outline, spec)),
            SearchSpec::Explore(spec, shared_sites, deviations) => {
                job.plan = Plan::Explore(dpor::Plan::new(shared_sites, deviations));
                spec.start()
            }
        };
        Running { search, job, failures: KnownFailures::default(), rules }
    }

    fn batch(&mut self, schedules: u64, microseconds: u64, runner: &mut dyn Runner) -> Batch {
        let deadline = runner.microseconds().saturating_add(microseconds);
        let mut batch = Batch::default();
        let mut outcomes = Outcomes::default();
        loop {
            if !self.search.next(&mut self.job) {
                batch.exhausted = true;
                break;
            }
            let run = runner.run(&self.job);
            self.search.digest(&self.job, &run);
            let facts = run.facts;
            let ending = if self.search.disowns() { Ending::Stopped(Stop::Redundant) } else { facts.ending };
            batch.runs += 1;
            batch.forked += u64::from(facts.flags & fact::FORKED != 0);
            batch.flags |= facts.flags;
            batch.threads = batch.threads.max(facts.threads);
            batch.coverage.include(facts.coverage);
            if facts.flags & fact::SHARED_SITES != 0 {
                let found = run.events.iter().filter(|event| event.tag == tag::SHARED_SITE);
                batch.shared_sites.extend(found.map(|event| CodeSite(event.object)));
            }
            match ending {
                Ending::Stopped(Stop::Redundant) => {}
                Ending::Stopped(Stop::Discarded) => batch.discarded += 1,
                _ => {
                    batch.schedules += 1;
                    if self.rules.lists_outcomes {
                        outcomes.count(&self.job.plan, &run);
                    }
                }
            }
            if self.rules.is_failure(ending)
                && let Some(signature) = self.failures.add(ending, &checks::signatures(&facts, run.stdout, run.stderr))
            {
                batch.failure = Some(Found { job: self.job.clone(), facts: Facts { signature, ..facts } });
                break;
            }
            if batch.schedules >= schedules || outcomes.bytes > OUTCOME_BYTES || runner.microseconds() >= deadline {
                break;
            }
        }
        batch.outcomes = outcomes.table.into_iter().collect();
        batch
    }
}

#[derive(Default)]
struct Outcomes {
    table: HashTable<Outcome>,
    bytes: usize,
}

impl Outcomes {
    fn count(&mut self, plan: &Plan, run: &Run<'_>) {
        let hash = |stdout: &[u8]| FxBuildHasher.hash_one(stdout);
        let is_same = |outcome: &Outcome| outcome.ending == run.facts.ending && outcome.stdout == run.stdout;
        let entry = self.table.entry(hash(run.stdout), is_same, |outcome| hash(&outcome.stdout)).or_insert_with(|| {
            self.bytes += size_of::<Outcome>() + run.stdout.len();
            Outcome { stdout: run.stdout.into(), ending: run.facts.ending, count: 0, plan: plan.clone() }
        });
        entry.into_mut().add(1, plan);
    }
}

struct Listed(vec::IntoIter<Seed>);

impl Search for Listed {
    fn next(&mut self, job: &mut Job) -> bool {
        self.0.next().map(|seed| job.plan = Plan::Seed(seed)).is_some()
    }

    fn digest(&mut self, _: &Job, _: &Run<'_>) {}

    fn exchange(&mut self, _: &[u8]) -> Vec<u8> {
        Vec::new()
    }
}

struct Near {
    outline: Outline,
    random_search: RandomSearch,
    /// Makes this worker's variations differ from those of others.
    salt: u64,
    /// Near runs have the even turns. The first worker alone has turn 0, which varies nothing.
    turn: u64,
}

impl Near {
    fn new(outline: Outline, spec: Spec) -> Near {
        let worker = u64::from(spec.shard.index) << 32 | u64::from(spec.worker.index);
        let salt = spec.seed.unwrap_or_default().words().into_iter().fold(worker, crate::mix);
        Near { outline, random_search: RandomSearch::new(spec), salt, turn: if worker == 0 { 0 } else { 2 } }
    }
}

impl Search for Near {
    fn next(&mut self, job: &mut Job) -> bool {
        if !self.turn.is_multiple_of(2) {
            return self.random_search.next(job);
        }
        let variation = if self.turn == 0 { 0 } else { crate::mix(self.salt, self.turn).max(1) };
        job.plan = Plan::Follow(follow::Plan::Loose(Outline { variation, ..self.outline.clone() }));
        true
    }

    fn digest(&mut self, job: &Job, run: &Run<'_>) {
        if !self.turn.is_multiple_of(2) {
            self.random_search.digest(job, run);
        }
        self.turn += 1;
    }

    fn exchange(&mut self, message: &[u8]) -> Vec<u8> {
        self.random_search.exchange(message)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Ends each run as the first byte of its seed says, and takes a microsecond.
    #[derive(Default)]
    struct Scripted {
        clock: u64,
        stdout: [u8; 1],
    }

    fn ending(byte: u8) -> Ending {
        match byte {
            0 => Ending::Stopped(Stop::Discarded),
            1 => Ending::Stopped(Stop::Redundant),
            2 => Ending::Stopped(Stop::Deadlock),
            3 => Ending::Exited(41),
            _ => Ending::Exited(0),
        }
    }

    impl Runner for Scripted {
        fn run(&mut self, job: &Job) -> Run<'_> {
            let Plan::Seed(Seed([byte, ..])) = job.plan else { panic!("only seeds were listed") };
            (self.clock, self.stdout) = (self.clock + 1, [byte]);
            let facts = Facts {
                ending: ending(byte),
                flags: 0,
                threads: 2,
                steps: 1,
                busy_time: 0,
                signature: 0,
                feedback: [0; 4],
                coverage: Default::default(),
            };
            Run { facts, events: &[], stdout: &self.stdout, stderr: &[] }
        }

        fn microseconds(&self) -> u64 {
            self.clock
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn batches_count_every_run_once_and_each_failure_once(
            script in prop::collection::vec(0..7u8, 0..60),
            schedules in 1..9u64,
            microseconds in 1..9u64,
        ) {
            let (mut session, mut runner) = (Session::default(), Scripted::default());
            let search = SearchSpec::Seeds(script.iter().map(|&byte| Seed([byte; 16])).collect());
            session.serve(&encode(&Request::Start { search, rules: Rules { lists_outcomes: true, ..Rules::default() } }), &mut runner);
            let mut batches = Vec::<Batch>::new();
            while !batches.last().is_some_and(|batch| batch.exhausted) {
                let reply = session.serve(&encode(&Request::Batch { schedules, microseconds }), &mut runner);
                batches.push(decode(&reply).unwrap());
            }
            let runs_of = |byte| script.iter().filter(|&&other| other == byte).count() as u64;
            prop_assert!(batches.iter().all(|batch| batch.schedules <= schedules && batch.runs <= microseconds));
            prop_assert_eq!(batches.iter().map(|batch| batch.discarded).sum::<u64>(), runs_of(0));
            prop_assert_eq!(batches.iter().map(|batch| batch.schedules).sum::<u64>(), (2..7).map(runs_of).sum());
            for byte in 2..7 {
                let outcomes = batches.iter().flat_map(|batch| &batch.outcomes);
                let count: u64 = outcomes.filter(|outcome| outcome.stdout == [byte]).map(|outcome| outcome.count).sum();
                prop_assert_eq!(count, runs_of(byte));
                let failures = batches.iter().flat_map(|batch| &batch.failure);
                let reported = failures.filter(|found| found.facts.ending == ending(byte)).count() as u64;
                prop_assert_eq!(reported, if byte < 4 { runs_of(byte).min(1) } else { 0 });
            }
        }

        #[test]
        fn a_batch_without_a_search_gets_an_empty_reply(schedules: u64, microseconds: u64, cut in 0..24usize) {
            let request = encode(&Request::Batch { schedules, microseconds });
            let reply = Session::default().serve(&request[..cut.min(request.len())], &mut Scripted::default());
            prop_assert!(reply.is_empty());
        }
    }
}
