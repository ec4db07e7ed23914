use std::collections::BTreeSet;
use std::ops::Range;

use proptest::prelude::*;
use unthread_engine::memory::cell::{Access, Kind, Stamp};
use unthread_engine::memory::history::History;
use unthread_engine::memory::shadow::Shadow;
use unthread_engine::memory::stack_depot::{StackDepot, StackId};
use unthread_engine::model::ThreadId;

const THREADS: usize = 4;
/// Just below the end of a page of the shadow.
const BASE: u64 = 0x7000_0000 - 8;

#[derive(Clone, Debug)]
enum Step {
    Access(Kind, Range<u64>, u64),
    /// The thread's past happens before that one's future.
    Tell(usize),
    Forget(Range<u64>),
}

fn step() -> impl Strategy<Value = Step> {
    use Kind::*;
    let kind =
        prop_oneof![12 => Just(Read), 6 => Just(AtomicRead), 6 => Just(AtomicWrite), 4 => Just(Write), 1 => Just(Free)];
    let small = (0..24u64, 1..9u64).prop_map(|(start, size)| BASE + start..BASE + start + size);
    let large = (0..600u64, 1..3_000u64).prop_map(|(back, size)| BASE - back..BASE - back + size);
    let cells = (0..400u64, prop_oneof![1..400u64, Just(1 << 20)]);
    prop_oneof![
        20 => (kind, prop_oneof![4 => small, 1 => large], 0..3u64).prop_map(|(kind, at, site)| Step::Access(kind, at, site)),
        30 => (0..THREADS).prop_map(Step::Tell),
        1 => cells.prop_map(|(back, count)| Step::Forget(BASE - 8 * back..BASE - 8 * back + 8 * count)),
    ]
}

struct Past {
    index: usize,
    thread: usize,
    kind: Kind,
    bytes: BTreeSet<u64>,
    stack_id: StackId,
}

fn conflicts(earlier: Kind, later: Kind) -> bool {
    let reads = |kind| matches!(kind, Kind::Read | Kind::AtomicRead);
    let atomic = |kind| matches!(kind, Kind::AtomicRead | Kind::AtomicWrite);
    !(reads(earlier) && reads(later) || atomic(earlier) && atomic(later))
}

proptest! {
    #![proptest_config(crate::seeded(600))]

    /// The model forgets nothing and has no clocks: each thread has the set of accesses that happen before it.
    #[test]
    fn the_first_race_is_reported_and_nothing_before_it(steps in prop::collection::vec((0..THREADS, step()), 1..80)) {
        let (mut shadow, mut history, mut stacks) = (Shadow::default(), History::default(), StackDepot::default());
        history.admit(ThreadId(THREADS as u32));
        let mut past: Vec<Past> = Vec::new();
        let mut before = vec![BTreeSet::new(); THREADS];
        for (index, (thread, step)) in steps.into_iter().enumerate() {
            let id = ThreadId(thread as u32);
            match step {
                Step::Tell(other) => {
                    history.release(id, index as u64);
                    history.acquire(ThreadId(other as u32), index as u64);
                    before[other] = &before[other] | &before[thread];
                }
                Step::Forget(range) => {
                    shadow.forget(range.start, range.end - range.start);
                    past.iter_mut().for_each(|old| old.bytes.retain(|byte| !range.contains(byte)));
                }
                Step::Access(kind, range, site) => {
                    let unordered = |old: &&Past| old.kind == Kind::Free || !before[thread].contains(&old.index);
                    let overlaps = |old: &&Past| old.bytes.range(range.clone()).next().is_some();
                    let racing: Vec<_> = past.iter().filter(unordered).filter(overlaps).filter(|old| conflicts(old.kind, kind)).collect();

                    let (stamp, size) = (Stamp::new(history.epoch(id), kind), range.end - range.start);
                    let stack_id = stacks.extend(StackId::EMPTY, site);
                    let mut trial = shadow.clone();
                    if size > 8 || !trial.includes(range.start, size, stamp) {
                        trial.record(range.start, size, Access { stamp, stack_id }, history.clock(id));
                    }
                    let found = trial.take_conflicts();
                    prop_assert_eq!(found.is_empty(), racing.is_empty());
                    for conflict in &found {
                        let Access { stamp, stack_id } = conflict.earlier;
                        let named = (stamp.epoch().thread.index(), stamp.kind(), stack_id);
                        let is_it = |old: &&Past| (old.thread, old.kind, old.stack_id) == named && old.bytes.contains(&conflict.address);
                        prop_assert!(racing.iter().any(is_it) && range.contains(&conflict.address));
                    }
                    // A racing access is left out, so that the rest of the case is of use.
                    if found.is_empty() {
                        shadow = trial;
                        past.push(Past { index, thread, kind, bytes: range.collect(), stack_id });
                        before[thread].insert(index);
                    }
                }
            }
        }
    }
}
