//! The images of the states that wait for their turn, each as its delta from the image before it.
//!
//! When a step is taken, it is not yet known whether its state is new. So the step's delta first goes into a journal,
//! together with every move of the open state. The journal is turned into images once the search has decided.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::delta::{self, Sum};
use crate::sys::PAGE;
use crate::sys::arch::{Vectors, vectorised};

const CHUNK_WORDS: usize = 32 << 10;
/// So many empty chunks keep their memory for later images.
const SPARE_CHUNKS: usize = 4;

/// Enough for a usual task. A journal that grew by doubling would leave as much again behind in the heap.
const JOURNAL_WORDS: usize = 512 << 10;

/// The first word of an entry in the journal, before its delta.
const MOVE: u32 = 0;
const STEP: u32 = 1;

#[derive(Default)]
pub struct Queue {
    journal: Vec<u32>,
    longest_journal: usize,
    /// How much of the journal has been turned into images.
    journal_read: usize,
    /// The delta from the newest image to the state that was open at that point of the journal.
    to_open: Sum,
    /// Room for the image that is being made.
    draft: Vec<u32>,
    chunks: VecDeque<Vec<u32>>,
    /// How much of the first chunk has been taken.
    taken: usize,
    spare: Vec<Vec<u32>>,
}

impl Queue {
    pub fn bytes(&self) -> usize {
        let words = self.chunks.iter().map(Vec::len).sum::<usize>() + self.longest_journal;
        words * size_of::<u32>() + self.to_open.bytes()
    }

    /// Notes that the open state has changed by this delta.
    #[inline]
    pub fn note_move(&mut self, delta: &[u32]) {
        self.journal.push(MOVE);
        self.journal.extend_from_slice(delta);
    }

    /// Notes a step from the open state. Its delta has to be appended to the result.
    #[inline]
    pub fn note_step(&mut self) -> &mut Vec<u32> {
        self.journal.push(STEP);
        &mut self.journal
    }

    /// Makes an image of each step in the journal that is `accepted`, and empties the journal.
    pub fn confirm(&mut self, accepted: &[bool]) {
        vectorised(
            #[inline(always)]
            |vectors| {
                for &is_accepted in accepted {
                    self.read_step(vectors, is_accepted);
                }
                while self.journal_read < self.journal.len() {
                    self.read_step(vectors, false);
                }
            },
        );
        self.longest_journal = self.longest_journal.max(self.journal.len());
        self.journal.clear();
        self.journal.reserve(JOURNAL_WORDS);
        self.journal_read = 0;
    }

    /// Reads the journal up to the end of its next step.
    #[inline(always)]
    fn read_step(&mut self, vectors: Vectors, is_accepted: bool) {
        while let Some((&kind, rest)) = self.journal[self.journal_read..].split_first() {
            let applies = kind == MOVE || is_accepted;
            self.journal_read +=
                1 + if applies { self.to_open.add(vectors, rest) } else { delta::read(vectors, rest, |_, _| {}) };
            if kind == STEP && is_accepted {
                self.draft.clear();
                self.to_open.take(vectors, &mut self.draft);
                self.to_open.add(vectors, rest);
                self.push_draft();
            }
            if kind == STEP {
                return;
            }
        }
    }

    #[inline]
    fn push_draft(&mut self) {
        match self.chunks.back_mut().filter(|chunk| chunk.len() + self.draft.len() <= CHUNK_WORDS) {
            Some(chunk) => chunk.extend_from_slice(&self.draft),
            None => {
                let mut chunk = self.spare.pop().unwrap_or_else(|| Vec::with_capacity(CHUNK_WORDS));
                chunk.extend_from_slice(&self.draft);
                self.chunks.push_back(chunk);
            }
        }
    }

    /// Takes the oldest image, which is a move of the open state. `apply` makes that move, and returns its length. If
    /// there is no image, the oldest step in the journal is accepted.
    #[inline(always)]
    pub fn take(&mut self, vectors: Vectors, apply: impl FnOnce(&[u32]) -> usize) {
        if self.chunks.len() <= 1 && self.chunks.front().is_none_or(|chunk| chunk.len() == self.taken) {
            self.read_step(vectors, true);
        }
        if let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.len() == self.taken) {
            self.taken = 0;
            self.recycle(chunk);
        }
        let words = &self.chunks.front().expect("a step was kept for each state that is opened")[self.taken..];
        let image = &words[..apply(words)];
        self.taken += image.len();
        self.journal.push(MOVE);
        self.journal.extend_from_slice(image);
    }

    /// The queue shrinks while the graph still grows, in another process, so the kernel gets the memory back.
    #[cold]
    fn recycle(&mut self, mut chunk: Vec<u32>) {
        if self.spare.len() < SPARE_CHUNKS {
            chunk.clear();
            self.spare.push(chunk);
        } else {
            let words = chunk.as_mut_ptr_range();
            let pages = (words.start as usize).next_multiple_of(PAGE)..words.end as usize & !(PAGE - 1);
            // SAFETY: the pages lie within the chunk, which is not read again.
            unsafe { raw_syscall!(libc::SYS_madvise, pages.start, pages.len(), libc::MADV_DONTNEED) };
        }
    }
}
