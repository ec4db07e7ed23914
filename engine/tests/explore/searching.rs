//! Whole searches, with workers that take turns.

use std::collections::{BTreeMap, BTreeSet};

use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::seed::Seed;
use unthread_engine::job::{Job, Plan, Record, Run};
use unthread_engine::search::Search;
use unthread_engine::search::dpor::{Findings, Order, Pool, Spec};
use unthread_engine::strategy::dpor::{Reduction, Rules};

use crate::machine::{Outcome, Program, run};

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub rules: Rules,
    pub workers: usize,
    /// The runs that a worker makes before the next has its turn.
    pub batch: usize,
    pub shard: (u32, u32),
    pub max_runs: u64,
    pub sequence_budget: u64,
}

impl Default for Setup {
    fn default() -> Setup {
        Setup {
            rules: Rules::default(),
            workers: 1,
            batch: 1_000,
            shard: (0, 1),
            max_runs: u64::MAX,
            sequence_budget: 1 << 30,
        }
    }
}

impl Setup {
    pub fn reduced_by(self, reduction: Reduction) -> Setup {
        Setup { rules: Rules { reduction, ..self.rules }, ..self }
    }
}

#[derive(Debug, Default)]
pub struct Searched {
    pub outcomes: BTreeMap<Outcome, u64>,
    pub findings: Findings,
    /// How many runs each worker made.
    pub runs: Vec<u64>,
    pub is_complete: bool,
}

impl Searched {
    pub fn schedules(&self) -> u64 {
        self.outcomes.values().sum()
    }

    pub fn with_status(&self, status: u8) -> u64 {
        self.outcomes.iter().filter(|(outcome, _)| outcome.status == status).map(|(_, count)| count).sum()
    }

    pub fn distinct(&self) -> BTreeSet<Outcome> {
        self.outcomes.keys().cloned().collect()
    }
}

fn tell(search: &mut dyn Search, pool: &mut Pool, worker: usize, order: &Order) {
    let reply = search.exchange(&postcard::to_allocvec(order).unwrap());
    pool.absorb(worker, postcard::from_bytes(&reply).unwrap());
}

pub fn search(program: &Program, setup: Setup) -> Searched {
    let mut pool = Pool::new(setup.workers, setup.shard.0, setup.shard.1);
    let job = Job { plan: Plan::Seed(Seed::default()), record: Record::Nothing };
    let start = |_| {
        (Spec { rules: setup.rules, max_memory: 1 << 30, sequence_budget: setup.sequence_budget }.start(), job.clone())
    };
    let mut workers: Vec<_> = (0..setup.workers).map(start).collect();
    let mut searched = Searched { runs: vec![0; setup.workers], ..Searched::default() };
    while !pool.is_done() && searched.runs.iter().sum::<u64>() < setup.max_runs {
        for (worker, (search, job)) in workers.iter_mut().enumerate() {
            if !pool.is_busy(worker) {
                let Some(order) = pool.assign(worker) else { continue };
                tell(&mut **search, &mut pool, worker, &order);
            }
            for _ in 0..setup.batch {
                if !search.next(job) {
                    break;
                }
                searched.runs[worker] += 1;
                let mut counts = false;
                let outcome = run(program, &mut *job.plan.strategy(&[], 0), |facts, events| {
                    search.digest(job, &Run { facts, events, stdout: &[], stderr: &[] });
                    let is_dropped = matches!(facts.ending, Ending::Stopped(Stop::Redundant | Stop::Discarded));
                    counts = !is_dropped && !search.disowns();
                });
                if counts {
                    *searched.outcomes.entry(outcome).or_default() += 1;
                }
            }
            let order = pool.poll();
            tell(&mut **search, &mut pool, worker, &order);
        }
    }
    Searched { findings: pool.findings, is_complete: pool.is_done(), ..searched }
}
