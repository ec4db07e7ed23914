//! Programs whose numbers of traces are known from the literature, or by counting.

use unthread_engine::model::Access;
use unthread_engine::strategy::dpor::{Reduction, Rules};

use crate::machine::Instruction::{self, *};
use crate::machine::Patience::{self, Endless};
use crate::machine::Program;
use crate::searching::{Setup, search};

const DEADLOCK: u8 = 41;

/// A main thread that starts these and joins them.
pub fn joined(threads: impl IntoIterator<Item = Vec<Instruction>>) -> Program {
    let mut scripts: Vec<_> = threads.into_iter().collect();
    let numbers = 1..=scripts.len();
    scripts.insert(0, numbers.clone().map(Spawn).chain(numbers.map(Join)).collect());
    Program { scripts, ..Program::default() }
}

fn copies(count: usize, script: &[Instruction]) -> Program {
    joined(vec![script.to_vec(); count])
}

fn section(mutex: u32) -> [Instruction; 2] {
    [Lock(mutex, Endless), Unlock(mutex)]
}

fn last_zero(size: u32) -> Program {
    let scan = (0..=size).rev().flat_map(|at| [Load(at), IfZero(2 * at as isize + 1)]).collect();
    joined([scan].into_iter().chain((1..=size).map(|at| vec![Load(at - 1), Store(at, 1)])))
}

fn fibonacci(rounds: usize) -> Program {
    let adder = |target| [Load(0), Load(1), Store(target, 1)].repeat(rounds);
    joined([adder(0), adder(1), vec![Load(0), Load(1)]])
}

fn philosophers(count: u32) -> Program {
    joined((0..count).map(|left| {
        let right = (left + 1) % count;
        vec![Lock(left, Endless), Lock(right, Endless), Unlock(right), Unlock(left)]
    }))
}

fn rwlock(writers: usize, readers: usize) -> Program {
    let take = |access| vec![RwLock(0, access, Endless), RwUnlock(0, access)];
    joined([vec![take(Access::Write); writers], vec![take(Access::Read); readers]].concat())
}

fn oracles() -> Vec<(&'static str, Program, u64)> {
    let tries = vec![Lock(0, Patience::None), IfZero(2), Unlock(0)];
    let semaphore_lock = Program { values: vec![(0, 1)], ..copies(4, &[SemWait(0, Endless), SemPost(0)]) };
    let nested = [Choose(2), IfZero(4), Choose(13), Choose(17), Exit, Choose(3), IfZero(2), Choose(5)];
    vec![
        ("mutex(6)", copies(6, &section(0)), 720),
        ("mutex(4, 2)", copies(4, &section(0).repeat(2)), 2_520),
        ("private(5)", joined((0..5).map(|mutex| section(mutex).to_vec())), 1),
        ("philosophers(5)", philosophers(5), 31),
        ("readers(8)", joined([vec![Store(0, 1)]].into_iter().chain(vec![vec![Load(0)]; 8])), 256),
        ("lastzero(10)", last_zero(10), 3_328),
        ("fib_bench(3)", fibonacci(3), 1_698),
        ("lastwrite(5)", copies(5, &[Store(0, 1)]), 120),
        ("binc(4)", copies(4, &[Add(0), Add(1)]), 576),
        ("lost update(4)", copies(4, &[Load(0), Store(0, 1)]), 576),
        ("trylock(2)", joined([section(0).to_vec(), tries.clone(), tries]), 16),
        ("rwlock(2, 3)", rwlock(2, 3), 54),
        ("semaphore lock(4)", semaphore_lock, 24),
        ("semaphore pipe(5)", joined([vec![SemPost(0); 5], vec![SemWait(0, Endless); 5]]), 42),
        ("barrier(2)", copies(2, &[Add(0), BarrierArrive(1, 2), BarrierLeave(1)]), 4),
        ("three steps each", copies(3, &[Step; 3]), 1_680),
        ("five yields each", copies(2, &[Yield; 5]), 252),
        ("nested choice", Program { scripts: vec![nested.to_vec()], ..Program::default() }, 13 * 17 + 1 + 2 * 5),
    ]
}

#[test]
fn dpor_makes_one_run_for_each_trace() {
    for (name, program, traces) in oracles() {
        let searched = search(&program, Setup::default());
        assert_eq!((searched.schedules(), searched.findings), (traces, Default::default()), "{name}");
    }
    assert_eq!(search(&philosophers(5), Setup::default()).with_status(DEADLOCK), 1);
}

#[test]
fn counts_hold_when_addresses_change_between_runs() {
    for (name, program, traces) in oracles() {
        let on_heap = Program { uses_heap: true, ..program.clone() };
        for program in [on_heap, Program { is_relocated: true, ..program }] {
            assert_eq!(search(&program, Setup::default()).schedules(), traces, "{name}");
        }
    }
}

#[test]
fn workers_share_the_traces() {
    for (name, program, traces) in oracles() {
        let searched = search(&program, Setup { workers: 3, batch: 7, ..Setup::default() });
        assert_eq!(searched.schedules(), traces, "{name}");
        assert!(traces < 200 || searched.runs.iter().all(|&runs| runs > traces / 8), "{name}: {:?}", searched.runs);
    }
}

#[test]
fn shards_divide_the_traces() {
    for (name, program, traces) in oracles() {
        for shards in [2, 5] {
            let part = |shard| search(&program, Setup { shard: (shard, shards), ..Setup::default() }).schedules();
            let parts: Vec<_> = (0..shards).map(part).collect();
            assert_eq!(parts.iter().sum::<u64>(), traces, "{name}: {parts:?}");
            assert!(traces < 100 || parts.iter().all(|&part| part < traces), "{name}: {parts:?}");
        }
    }
}

#[test]
fn a_bound_on_preemptions_keeps_every_order_within_it() {
    let program = copies(2, &[Step, Sign(0)].repeat(3));
    for (bound, orders) in [2, 6, 14, 18, 20].into_iter().enumerate() {
        let rules = Rules { reduction: Reduction::None, preemptions: Some(bound as u32), ..Rules::default() };
        assert_eq!(search(&program, Setup { rules, ..Setup::default() }).outcomes.len(), orders);
    }
}

#[test]
fn a_bound_on_depth_finds_what_lies_within_it() {
    let program = joined([vec![Load(0); 12], vec![Load(1), Fail]]);
    let within = |depth| {
        search(&program, Setup { rules: Rules { max_depth: Some(depth), ..Rules::default() }, ..Setup::default() })
    };
    assert_eq!(within(2).with_status(3), 0);
    assert!(within(3).with_status(3) > 0 && within(3).findings.cut > 0);
}

#[test]
fn spin_loops_end_and_hide_no_order() {
    let yielding = vec![Load(0), UnlessZero(3), Yield, IfZero(-3)];
    let trying = vec![Lock(2, Patience::None), IfZero(-1), Unlock(2)];
    let polling = vec![Lock(2, Endless), Load(0), Unlock(2), IfZero(-3)];
    let sleeping = vec![Load(0), UnlessZero(3), Sleep(1_000), IfZero(-3)];
    for wait in [yielding, trying, polling, sleeping] {
        let waiter = [wait, vec![Load(1)]].concat();
        let setter = vec![Lock(2, Endless), Store(0, 1), Unlock(2), Store(1, 1)];
        let passing = search(&joined([waiter.clone(), setter.clone()]), Setup::default());
        assert!(passing.findings.parked && !passing.findings.worn_out && !passing.findings.surprised);
        assert_eq!(passing.with_status(0), passing.schedules());
        let failing = search(&joined([[waiter, vec![UnlessZero(2), Fail]].concat(), setter]), Setup::default());
        assert!(failing.with_status(0) > 0 && failing.with_status(2) > 0);
    }
}

#[test]
fn a_spin_that_nothing_ends_is_a_livelock() {
    let searched = search(&copies(2, &[Load(0), UnlessZero(3), Yield, IfZero(-3)]), Setup::default());
    assert_eq!(searched.with_status(48), searched.schedules());
    assert!(searched.is_complete && searched.schedules() < 100);
}

#[test]
fn unseen_sharing_is_noticed() {
    let peeker = vec![Peek(1), IfZero(2), Load(2), Add(0)];
    let searched = search(&joined([vec![Add(0), Sign(1)], peeker]), Setup::default());
    assert!(searched.findings.surprised);
}
