//! Stacks, heap blocks and spins.

use proptest::prelude::*;
use unthread_engine::memory::heap::{AccessSite, Heap, QUARANTINE};
use unthread_engine::memory::spin::{Novelty, Reading, Spin};
use unthread_engine::memory::stack_depot::{StackDepot, StackId};
use unthread_engine::model::ThreadId;

proptest! {
    #![proptest_config(crate::seeded(50))]

    #[test]
    fn a_stack_has_one_place_which_gives_it_back(stacks in prop::collection::vec(prop::collection::vec(0..6u64, 0..8), 200)) {
        let mut depot = StackDepot::default();
        let mut name = |stack: &Vec<u64>| stack.iter().rfold(StackId::EMPTY, |caller, &site| depot.extend(caller, site));
        let named: Vec<_> = stacks.iter().map(&mut name).collect();
        prop_assert_eq!(&stacks.iter().map(name).collect::<Vec<_>>(), &named);
        prop_assert_eq!(named.iter().map(|&stack_id| depot.stack(stack_id).collect()).collect::<Vec<Vec<_>>>(), stacks);
    }

    #[test]
    fn a_loop_is_a_spin_from_its_second_round_until_a_value_changes(length in 1..100u64, changed in 0..100u64) {
        let mut spin = Spin::default();
        let mut round = |change: Option<u64>| -> Vec<Novelty> {
            let reading = |address| Reading { stack_id: StackId::EMPTY, size: 8, address, value: (change == Some(address)).into() };
            (0..length).map(|address| spin.read(reading(address))).collect()
        };
        let repeats = |count| (0..length).map(move |at| match at {
            _ if at >= count => Novelty::New,
            0 => Novelty::Round,
            _ => Novelty::Repeat,
        });
        prop_assert!(repeats(0).eq(round(None)));
        prop_assert!(repeats(length).eq(round(None)));
        prop_assert!(repeats(length).eq(round(None)));
        prop_assert!(repeats(changed).eq(round(Some(changed))));
    }
}

#[test]
fn freed_blocks_are_let_go_oldest_first() {
    let (mut heap, size) = (Heap::default(), QUARANTINE / 3 + 1);
    let deed = AccessSite { thread: ThreadId::MAIN, stack_id: StackId::EMPTY };
    let evicted = [1, 2, 3, 4].map(|number| {
        heap.add(number * size, size, deed);
        heap.hold(number * size, deed);
        heap.evict().map(|block| block.address / size)
    });
    assert_eq!(evicted, [None, None, Some(1), Some(2)]);
    assert_eq!(heap.containing(3 * size - 1), None);
    assert_eq!(heap.containing(5 * size - 1).and_then(|block| block.freed), Some(deed));
}
