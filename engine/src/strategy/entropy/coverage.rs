//! Schedule coverage, for a fuzzer's own map.

use alloc::boxed::Box;

use crate::model::{Board, ThreadId};
use crate::strategy::guided::{Access, Accesses};
use crate::strategy::{Choice, Feedback, Question, Strategy};
use crate::{Map, mix};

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
    fn begin(&mut self, board: &mut Board) {
        self.inner.begin(board);
    }

    fn spawned(&mut self, board: &mut Board, child: ThreadId) {
        self.inner.spawned(board, child);
    }

    fn pick(&mut self, board: &mut Board) -> Choice<ThreadId> {
        let id = self.inner.pick(board)?;
        if let Some(pair) = self.accesses.record(board, id).filter(|pair| pair.crosses_threads) {
            // A fuzzer's own buckets cannot tell 8 alternations from 15, so each of the first is a feature.
            let places = mix(pair.from.anywhere().bits().into(), pair.to.anywhere().bits().into());
            let times = self.times.entry(places).or_default();
            *times = (*times + 1).min(COUNTED);
            (self.count)(mix(places, *times));
            (self.count)(mix(pair.from.bits().into(), pair.to.bits().into()));
        }
        Ok(id)
    }

    fn choose(&mut self, board: &mut Board, question: Question, options: u32) -> Choice<u32> {
        let answer = self.inner.choose(board, question, options)?;
        if answer != 0 && question != Question::Value {
            let access = Access::of(&board[board.current()]);
            (self.count)(mix(access.anywhere().bits().into(), question as u64));
        }
        Ok(answer)
    }

    fn finish(&mut self, board: &mut Board) -> Choice<Feedback> {
        self.inner.finish(board)
    }

    fn forked(&mut self, board: &mut Board, process: &[u32]) {
        self.inner.forked(board, process);
    }
}
