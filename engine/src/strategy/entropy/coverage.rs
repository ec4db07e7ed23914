//! Schedule coverage, for a fuzzer's own map.

use alloc::boxed::Box;

use crate::Map;
use crate::format::facts::Feedback;
use crate::mix;
use crate::model::{ChoiceKind, ThreadId, Threads};
use crate::strategy::guided::{Access, Accesses};
use crate::strategy::{OrHalt, Strategy};

const COUNTED: u64 = 32;

/// Tells `count` a hash for each step that follows another thread's on one object, and for each surprising answer.
pub fn with_coverage<'plan>(inner: Box<dyn Strategy + 'plan>, count: fn(u64)) -> Box<dyn Strategy + 'plan> {
    Box::new(Covered { inner, count, accesses: Accesses::default(), times: Map::default() })
}

struct Covered<'plan> {
    inner: Box<dyn Strategy + 'plan>,
    count: fn(u64),
    accesses: Accesses,
    /// How often each pair of places has come.
    times: Map<u64, u64>,
}

impl Strategy for Covered<'_> {
    fn begin(&mut self, threads: &mut Threads) {
        self.inner.begin(threads);
    }

    fn spawned(&mut self, threads: &mut Threads, child: ThreadId) {
        self.inner.spawned(threads, child);
    }

    fn pick(&mut self, threads: &mut Threads) -> OrHalt<ThreadId> {
        let id = self.inner.pick(threads)?;
        if let Some(pair) = self.accesses.record(threads, id).filter(|pair| pair.crosses_threads) {
            // A fuzzer's own buckets cannot tell 8 alternations from 15, so each of the first is a feature.
            let places = mix(pair.from.anywhere().bits().into(), pair.to.anywhere().bits().into());
            let times = self.times.entry(places).or_default();
            *times = (*times + 1).min(COUNTED);
            (self.count)(mix(places, *times));
            (self.count)(mix(pair.from.bits().into(), pair.to.bits().into()));
        }
        Ok(id)
    }

    fn choose(&mut self, threads: &mut Threads, choice: ChoiceKind, options: u32) -> OrHalt<u32> {
        let answer = self.inner.choose(threads, choice, options)?;
        if answer != 0 && choice != ChoiceKind::Value {
            let access = Access::of(&threads[threads.current()]);
            (self.count)(mix(access.anywhere().bits().into(), choice as u64));
        }
        Ok(answer)
    }

    fn finish(&mut self, threads: &mut Threads) -> OrHalt<Feedback> {
        self.inner.finish(threads)
    }

    fn forked(&mut self, threads: &mut Threads, process: &[u32]) {
        self.inner.forked(threads, process);
    }
}
