use std::collections::BTreeMap;

use proptest::prelude::*;
use unthread_engine::memory::clock::Clock;
use unthread_engine::model::ThreadId;

/// On both sides of each boundary of the tree.
const THREADS: [u32; 12] = [0, 6, 7, 8, 31, 32, 100, 511, 512, 8_191, 8_192, 2_000_000];

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn clocks_that_share_nodes_act_as_separate_maps(
        steps in prop::collection::vec((0..4usize, 0..6usize, prop::sample::select(&THREADS[..]), 1..9u32), 1..40),
    ) {
        let mut clocks = vec![Clock::default(); 4];
        let mut maps = vec![BTreeMap::<u32, u32>::new(); 4];
        for (to, from, thread, time) in steps {
            if let Some(other) = clocks.get(from).cloned() {
                clocks[to].join(&other);
                for (thread, time) in maps[from].clone() {
                    let known = maps[to].entry(thread).or_insert(time);
                    *known = time.max(*known);
                }
            } else {
                clocks[to].set(ThreadId(thread), time);
                maps[to].insert(thread, time);
            }
            for (clock, map) in clocks.iter().zip(&maps) {
                let expected = THREADS.map(|thread| map.get(&thread).copied().unwrap_or(0));
                prop_assert_eq!(THREADS.map(|thread| clock.get(ThreadId(thread))), expected);
            }
        }
    }
}
