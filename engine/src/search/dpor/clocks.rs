//! A vector clock for each step of a trace, in memory that is proportional to the steps.
//!
//! The entries of the first threads are a dense row for each step. Those of the other threads are in a persistent
//! tree, so a step shares all the nodes that it does not change with the steps before it.

use alloc::vec;
use alloc::vec::Vec;

use super::trace::Index;
use crate::model::ThreadId;

/// Rows grow by this many threads at a time, up to [`DENSE_THREADS`].
const ROW_GROWTH: usize = 8;
const DENSE_THREADS: usize = 32;
const FANOUT: usize = 8;
/// Enough levels for more threads than a run can create within the depth limit.
const LEVELS: u32 = 6;

/// The node whose entries are all zero.
const EMPTY: u32 = 0;

pub(super) struct Clocks {
    rows: Vec<Index>,
    row_length: usize,
    /// For each step: its tree, and the length of `nodes` before it. Empty until a run has more than the dense threads.
    trees: Vec<(u32, u32)>,
    /// An inner node holds nodes, and a leaf holds steps.
    nodes: Vec<[u32; FANOUT]>,
}

impl Clocks {
    pub fn new() -> Clocks {
        Clocks { rows: Vec::new(), row_length: ROW_GROWTH, trees: Vec::new(), nodes: vec![[EMPTY; FANOUT]] }
    }

    /// The latest step of `thread` that happens before `step`, or is `step`.
    #[inline]
    pub fn get(&self, step: Index, thread: ThreadId) -> Index {
        if thread.index() < DENSE_THREADS {
            return self.rows[step as usize * self.row_length + thread.index()];
        }
        let root = self.trees[step as usize].0;
        (0..LEVELS).rev().fold(root, |node, level| self.nodes[node as usize][digit(thread, level)])
    }

    /// Adds the clock of `step`, which `thread` takes after its step `previous`, in a run of `threads` threads so far.
    #[inline]
    pub fn push(&mut self, step: Index, thread: ThreadId, previous: Index, threads: usize) {
        if threads.min(DENSE_THREADS) > self.row_length {
            self.widen(threads);
        }
        let length = self.row_length;
        if step == 0 {
            self.rows.resize(length, 0);
        } else {
            self.rows.extend_from_within(previous as usize * length..(previous as usize + 1) * length);
        }
        if threads > DENSE_THREADS || !self.trees.is_empty() {
            self.trees.resize(step as usize, (EMPTY, 1));
            let inherited = self.trees.get(previous as usize).map_or(EMPTY, |&(root, _)| root);
            self.trees.push((inherited, self.nodes.len() as u32));
        }
        if thread.index() < DENSE_THREADS {
            self.rows[step as usize * length + thread.index()] = step;
        } else {
            self.trees[step as usize].0 = self.with_entry(self.trees[step as usize].0, LEVELS - 1, thread, step);
        }
    }

    /// Makes the latest step happen after `earlier`.
    #[inline]
    pub fn join(&mut self, earlier: Index) {
        let latest = self.rows.len() - self.row_length;
        let (before, row) = self.rows.split_at_mut(latest);
        for (mine, theirs) in row.iter_mut().zip(&before[earlier as usize * self.row_length..]) {
            *mine = (*mine).max(*theirs);
        }
        if let Some(latest) = self.trees.len().checked_sub(1) {
            self.trees[latest].0 = self.joined(self.trees[latest].0, self.trees[earlier as usize].0, LEVELS - 1);
        }
    }

    /// Keeps the clocks of the first `steps` steps.
    #[inline]
    pub fn truncate(&mut self, steps: usize) {
        self.rows.truncate(steps * self.row_length);
        if let Some(&(_, nodes)) = self.trees.get(steps) {
            self.nodes.truncate(nodes as usize);
            self.trees.truncate(steps);
        }
    }

    pub fn sizes(&self) -> [usize; 3] {
        [size_of_val(&self.rows[..]), size_of_val(&self.trees[..]), size_of_val(&self.nodes[..])]
    }

    #[cold]
    fn widen(&mut self, threads: usize) {
        let length = threads.next_multiple_of(ROW_GROWTH).min(DENSE_THREADS);
        let padding = core::iter::repeat_n(0, length - self.row_length);
        let rows = self.rows.chunks(self.row_length).flat_map(|row| row.iter().copied().chain(padding.clone()));
        (self.rows, self.row_length) = (rows.collect(), length);
    }

    fn with_entry(&mut self, node: u32, level: u32, thread: ThreadId, step: Index) -> u32 {
        let mut entries = self.nodes[node as usize];
        let entry = &mut entries[digit(thread, level)];
        *entry = if level == 0 { step } else { self.with_entry(*entry, level - 1, thread, step) };
        self.add(entries)
    }

    /// The result is one of the two nodes wherever it can be, which keeps them shared.
    fn joined(&mut self, one: u32, other: u32, level: u32) -> u32 {
        if one == other || one == EMPTY || other == EMPTY {
            return one.max(other);
        }
        let (ones, others) = (self.nodes[one as usize], self.nodes[other as usize]);
        let entries = core::array::from_fn(|index| match level {
            0 => ones[index].max(others[index]),
            _ => self.joined(ones[index], others[index], level - 1),
        });
        match (entries == ones, entries == others) {
            (true, _) => one,
            (_, true) => other,
            _ => self.add(entries),
        }
    }

    fn add(&mut self, entries: [u32; FANOUT]) -> u32 {
        self.nodes.push(entries);
        self.nodes.len() as u32 - 1
    }
}

#[inline]
fn digit(thread: ThreadId, level: u32) -> usize {
    (thread.index() >> (level * FANOUT.ilog2())) % FANOUT
}

const _: () = assert!(FANOUT.pow(LEVELS) > crate::strategy::dpor::DEPTH_LIMIT + 1);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::strategy::follow::SplitMix;

    #[test]
    fn clocks_agree_with_plain_vectors() {
        const THREADS: usize = 150;
        let mut rng = SplitMix(1);
        let (mut clocks, mut expected) = (Clocks::new(), Vec::<[Index; THREADS]>::new());
        for _ in 0..3_000 {
            if rng.below(200) == 0 {
                expected.truncate(rng.below(expected.len() as u64 + 1) as usize);
                clocks.truncate(expected.len());
            }
            let (step, threads) = (expected.len(), (1 + expected.len()).min(THREADS));
            let thread = ThreadId(rng.below(threads as u64) as u32);
            let [previous, earlier] = [(); 2].map(|()| rng.below(step.max(1) as u64) as usize);
            let row = |step: usize| expected.get(step).copied().unwrap_or([0; THREADS]);
            let mut joined: [Index; THREADS] = core::array::from_fn(|at| row(previous)[at].max(row(earlier)[at]));
            joined[thread.index()] = step as Index;
            expected.push(joined);
            clocks.push(step as Index, thread, previous as Index, threads);
            if step > 0 {
                clocks.join(earlier as Index);
            }
            assert!((0..threads).all(|at| clocks.get(step as Index, ThreadId(at as u32)) == joined[at]));
        }
    }
}
