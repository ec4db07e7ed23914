//! Clocks and the shadow, against versions that keep everything.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::cell::{Access, Kind, Stamp};
use super::clock::Clock;
use super::history::History;
use super::shadow::Shadow;
use super::stack_depot::StackId;
use crate::model::ThreadId;

/// Three with a place in a [`AtomicAccesses`], and one without.
const THREADS: [u32; 4] = [0, 1, 2, 9];
/// A few words before the end of a line.
const BASE: u64 = 0x1000 - 16;

#[derive(Clone, Copy, Debug)]
enum Action {
    Access { thread: u32, address: u64, size: u64, kind: Kind },
    Order(u32, u32),
    Forget(u64),
}

fn action() -> impl Strategy<Value = Action> {
    use Kind::*;
    let thread = || prop::sample::select(&THREADS);
    let kinds = prop::sample::select(&[Read, Read, Write, AtomicRead, AtomicRead, AtomicWrite, AtomicWrite]);
    let access =
        (thread(), 0..8u64, prop::sample::select(&[4, 4, 8, 16u64]), kinds).prop_map(|(thread, at, size, kind)| {
            // Each atomic object has one size.
            let size = if matches!(kind, AtomicRead | AtomicWrite) { 4 } else { size };
            Action::Access { thread, address: BASE + 4 * at, size, kind }
        });
    prop_oneof![
        5 => access,
        4 => (thread(), thread()).prop_map(|(earlier, later)| Action::Order(earlier, later)),
        1 => (0..4u64).prop_map(|cell| Action::Forget(BASE + 8 * cell)),
    ]
}

fn can_race(one: Kind, other: Kind) -> bool {
    use Kind::*;
    let (reads, is_atomic) =
        (|kind| matches!(kind, Read | AtomicRead), |kind| matches!(kind, AtomicRead | AtomicWrite));
    !(reads(one) && reads(other) || is_atomic(one) && is_atomic(other))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_first_race_is_found_and_none_before_it(actions in prop::collection::vec(action(), 0..40)) {
        let (mut shadow, mut history) = (Shadow::default(), History::default());
        let (mut objects, mut all) = (BTreeMap::new(), Vec::<(u64, Stamp)>::new());
        history.admit(ThreadId(9));
        for action in actions {
            match action {
                Action::Order(earlier, later) => history.order(ThreadId(earlier), ThreadId(later)),
                Action::Forget(cell) => {
                    shadow.forget(cell, 8);
                    all.retain(|&(byte, _)| !(cell..cell + 8).contains(&byte));
                }
                Action::Access { thread, address, size, kind } => {
                    let (clock, bytes) = (history.clock(ThreadId(thread)), address..address + size);
                    let access = Access { stamp: Stamp::new(history.epoch(ThreadId(thread)), kind), stack_id: StackId(1) };
                    if matches!(kind, Kind::AtomicRead | Kind::AtomicWrite) {
                        let next = objects.len();
                        let object = *objects.entry(address).or_insert(next);
                        if object == next || !shadow.is_current(object, address) {
                            shadow.open_atomic(object, address, size);
                        }
                        shadow.record_atomic(object, address, size, access, clock);
                    } else {
                        shadow.record(address, size, access, clock);
                    }
                    let races = all.iter().any(|(byte, earlier)| {
                        bytes.contains(byte) && can_race(earlier.kind(), kind) && !clock.covers(earlier.epoch())
                    });
                    prop_assert_eq!(shadow.has_conflicts(), races);
                    if races {
                        break;
                    }
                    all.extend(bytes.map(|byte| (byte, access.stamp)));
                }
            }
        }
    }

    #[test]
    fn a_join_has_the_later_time_of_each_thread(
        sides in prop::array::uniform2(prop::collection::btree_map(prop_oneof![0..12u32, 0..20_000u32], 1..9u32, 0..8)),
    ) {
        let [mut joined, other] = sides.each_ref().map(|times| {
            let mut clock = Clock::default();
            times.iter().for_each(|(&thread, &time)| clock.set(ThreadId(thread), time));
            clock
        });
        joined.join(&other);
        for thread in sides.iter().flat_map(BTreeMap::keys).flat_map(|&thread| [thread, thread + 1]) {
            let later = sides.iter().filter_map(|times| times.get(&thread)).max();
            prop_assert_eq!(joined.get(ThreadId(thread)), later.copied().unwrap_or(0));
            prop_assert_eq!(other.get(ThreadId(thread)), sides[1].get(&thread).copied().unwrap_or(0));
        }
    }
}
