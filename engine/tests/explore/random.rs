//! Random programs over every primitive, on which all ways of searching must agree.

use std::collections::BTreeSet;

use unthread_engine::mix;
use unthread_engine::model::{Access, ChoiceKind, ThreadId, Threads};
use unthread_engine::strategy::dpor::{Reduction, Rules};
use unthread_engine::strategy::{OrHalt, Strategy};

use crate::machine::Instruction::{self, *};
use crate::machine::{Outcome, Patience, Program, RECURSIVE, run};
use crate::oracles::joined;
use crate::searching::{Searched, Setup, search};

struct SplitMix(u64);

impl SplitMix {
    fn roll(&mut self, sides: u32) -> u32 {
        self.0 = mix(self.0, 1).wrapping_add(self.0);
        (self.0 >> 20) as u32 % sides
    }
}

/// Picks at random, with at most one spurious wake-up.
struct Walk(SplitMix, bool);

impl Strategy for Walk {
    fn pick(&mut self, threads: &mut Threads) -> OrHalt<ThreadId> {
        Ok(threads.candidate(self.0.roll(threads.candidate_count())))
    }

    fn choose(&mut self, _: &mut Threads, choice: ChoiceKind, options: u32) -> OrHalt<u32> {
        let is_spurious = choice == ChoiceKind::Spurious;
        let answer = if is_spurious && self.1 { 0 } else { self.0.roll(options) };
        self.1 |= is_spurious && answer == 1;
        Ok(answer)
    }
}

struct Author {
    rng: SplitMix,
    /// A program uses only a few sorts of statement, so that they meet.
    sorts: Vec<u32>,
    has_timers: bool,
    /// Whether some run may end before its threads do.
    ends_early: bool,
    prints: bool,
}

const SORTS: u32 = 18;

impl Author {
    fn patience(&mut self) -> Patience {
        match self.rng.roll(6) {
            0 => Patience::None,
            1 | 2 if self.has_timers => self.timeout(),
            _ => Patience::Endless,
        }
    }

    /// Within the slack, twice within it, or far beyond; never so near an edge that the cost of steps matters.
    fn timeout(&mut self) -> Patience {
        Patience::Nanoseconds([1_300_000, 18_300_000, 7_000_000_000][self.rng.roll(3) as usize])
    }

    fn guarded(take: Instruction, patience: Patience, inside: Vec<Instruction>) -> Vec<Instruction> {
        let skip = (patience != Patience::Endless).then_some(IfZero(inside.len() as isize + 1));
        [take].into_iter().chain(skip).chain(inside).collect()
    }

    /// A statement; those inside a critical section have a `depth`.
    fn statement(&mut self, depth: u32) -> Vec<Instruction> {
        let (which, patience) = (self.rng.roll(2), self.patience());
        let sort = self.sorts[self.rng.roll(self.sorts.len() as u32) as usize];
        let nests = depth == 0 && self.rng.roll(3) == 0;
        let inner = if nests { self.statement(1) } else { Vec::new() };
        match sort {
            0 => vec![Load(which)],
            1 => vec![[Store(which, 1), Add(which), Load(which)][self.rng.roll(3) as usize]],
            2 | 3 => {
                let mutex = if sort == 2 { 10 + which } else { RECURSIVE };
                let inside = [vec![Sign(mutex + 100)], inner, vec![Unlock(mutex)]].concat();
                Author::guarded(Lock(mutex, patience), patience, inside)
            }
            4 if which == 0 => {
                let patience = if patience == Patience::None { Patience::Endless } else { patience };
                let lock = Lock(12, Patience::Endless);
                vec![lock, CondWait(13, 12), CondWake(13, patience), lock, Sign(112), Unlock(12)]
            }
            4 => vec![if self.rng.roll(3) == 0 { Broadcast(13) } else { Signal(13) }],
            5 | 6 if depth == 0 => {
                let (lock, access) = (9 + sort, [Access::Read, Access::Write][which as usize]);
                let is_preferred = sort == 6 && which == 1 && patience != Patience::None;
                let touch = if which == 0 { Peek(lock + 100) } else { Sign(lock + 100) };
                let inside = [vec![touch], inner, vec![RwUnlock(lock, access)]].concat();
                let arrival = Vec::from_iter(is_preferred.then_some(WriterArrive(lock)));
                [arrival, Author::guarded(RwLock(lock, access, patience), patience, inside)].concat()
            }
            7 => vec![[SemWait(20, patience), SemPost(20), SemPost(20), SemValue(20)][self.rng.roll(4) as usize]],
            8 => vec![BarrierArrive(21, 2), BarrierLeave(21)],
            9 => vec![Once(22), OnceDone(22)],
            10 => vec![[Step, Yield][which as usize], Sign(23)],
            11 => [vec![Choose(2 + which), IfZero(inner.len() as isize + 1)], inner].concat(),
            12 => [vec![Load(which), IfZero(inner.len() as isize + 1)], inner].concat(),
            13 => vec![[Await(0), Store(0, 1), Store(0, 1)][self.rng.roll(3) as usize]],
            14 if let Patience::Nanoseconds(time) = patience => vec![Sleep(time)],
            15 => {
                self.ends_early = true;
                vec![Add(which), IfZero(2), [Fail, Discard, Exit][self.rng.roll(3) as usize]]
            }
            16 => {
                self.prints = true;
                vec![Print]
            }
            _ => vec![Set(which.into()), Store(which, 0)],
        }
    }
}

struct Case {
    program: Program,
    setup: Setup,
    /// Whether its runs fall into traces that every search tells apart in the same way.
    has_exact_count: bool,
}

fn case(seed: u64, threads: u32, statements: u32) -> Case {
    let mut rng = SplitMix(mix(seed, 7));
    let sorts: Vec<_> = (0..=rng.roll(3)).map(|_| rng.roll(SORTS)).collect();
    let has_timers = rng.roll(4) == 0 || sorts.contains(&14);
    let mut author = Author { rng, sorts, has_timers, ends_early: false, prints: false };
    let script = |_| (0..=author.rng.roll(statements)).flat_map(|_| author.statement(0)).collect();
    let mut program = joined((0..threads).map(script).collect::<Vec<_>>());
    let last = threads as usize;
    match author.rng.roll(10) {
        0 => {
            author.ends_early = true;
            program.scripts[0].pop();
        }
        1 => program.scripts[0].insert(last, TryJoin(1)),
        2 => drop(program.scripts[0].splice(last..last, author.statement(0))),
        // The last thread becomes a grandchild, so that ids depend on the schedule.
        3 | 4 if threads > 2 => {
            program.scripts[0].retain(|&instruction| !matches!(instruction, Spawn(at) | Join(at) if at == last));
            program.scripts[1].insert(0, Spawn(last));
            program.scripts[1].push(Join(last));
        }
        _ => {}
    }
    program.values = vec![(20, author.rng.roll(2).into())];
    program.uses_heap = author.rng.roll(2) == 0;
    program.is_relocated = author.rng.roll(8) == 0;
    let rules = Rules { output: author.prints, resumes: author.prints, ..Rules::default() };
    let setup = Setup { rules, max_runs: 20_000, ..Setup::default() };
    Case { program, setup, has_exact_count: !(author.has_timers || author.ends_early || author.prints) }
}

/// What a run prints on the way to a deadlock depends on how soon the deadlock is noticed.
fn comparable(outcomes: impl IntoIterator<Item = Outcome>) -> BTreeSet<Outcome> {
    let kept = outcomes.into_iter().filter(|outcome| outcome.status != 51);
    kept.map(|outcome| if outcome.status == 41 { Outcome { output: Vec::new(), ..outcome } } else { outcome }).collect()
}

/// Checks the other searches against the one with this reduction, unless that takes too long.
fn agrees_with(reduction: Reduction, seed: u64, Case { program, setup, has_exact_count }: Case) -> bool {
    let reference = search(&program, setup.reduced_by(reduction));
    if !reference.is_complete {
        return false;
    }
    let (expected, setup) = (comparable(reference.distinct()), Setup { max_runs: u64::MAX, ..setup });
    let mut shards = Searched::default();
    for shard in 0..3 {
        for (outcome, count) in search(&program, Setup { shard: (shard, 3), workers: 2, batch: 2, ..setup }).outcomes {
            *shards.outcomes.entry(outcome).or_default() += count;
        }
    }
    let (alone, shared) = (search(&program, setup), search(&program, Setup { workers: 3, batch: 1, ..setup }));
    let short = search(&program, Setup { sequence_budget: seed % 4 * 400, ..setup });
    let searches = [("one worker", alone), ("three workers", shared), ("shards", shards), ("short sequences", short)];
    for (name, searched) in searches {
        let context = format!("{name}, seed {seed}: {program:?}");
        assert_eq!(comparable(searched.distinct()), expected, "{context}");
        assert!(!searched.findings.surprised && searched.findings.lost == 0, "{context}");
        if has_exact_count && reduction == Reduction::SleepSets {
            assert_eq!(searched.with_status(0), reference.with_status(0), "{context}");
        }
    }
    let walked = (0..100).map(|walk| run(&program, &mut Walk(SplitMix(mix(seed, walk)), false), |_, _| {}));
    let unexpected: Vec<_> = comparable(walked).difference(&expected).cloned().collect();
    assert_eq!(unexpected, [], "random walk, seed {seed}: {program:?}");
    true
}

fn seeds(count: u64) -> std::ops::Range<u64> {
    let first = std::env::var("UNTHREAD_TEST_SEED").map_or(0, |first| first.parse().unwrap());
    first..first + count
}

#[test]
fn dpor_finds_the_outcomes_of_the_unreduced_search() {
    let checked = seeds(150).filter(|&seed| agrees_with(Reduction::None, seed, case(seed, 2, 2))).count();
    assert!(checked > 75, "only {checked} programs were small enough");
}

#[test]
fn dpor_finds_the_traces_that_sleep_sets_find() {
    let checked = seeds(300).filter(|&seed| agrees_with(Reduction::SleepSets, seed, case(seed, 3, 2))).count();
    assert!(checked > 150, "only {checked} programs were small enough");
}
