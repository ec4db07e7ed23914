//! The images of the states that wait for their turn, each as its delta from the image before it.
//!
//! When a step is taken, it is not yet known whether its state is new. So the step's delta first goes into a journal,
//! together with every move of the open state. The journal is turned into images once the search has decided.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::delta::{self, Sum};
use super::dictionary::Dictionary;
use crate::sys::PAGE;
use crate::sys::arch::{Vectors, vectorised};

const CHUNK_WORDS: usize = 32 << 10;
/// So many empty chunks keep their memory for later images.
const SPARE_CHUNKS: usize = 2;

/// Enough for a usual task. A journal that grew by doubling would leave as much again behind in the heap.
const JOURNAL_WORDS: usize = 512 << 10;

/// The first word of an entry in the journal, before its delta.
const MOVE: u32 = 0;
const STEP: u32 = 1;

#[derive(Default)]
struct Journal {
    words: Vec<u32>,
    /// How many of the words have been turned into images.
    read: usize,
    /// The delta from the newest image to the state that was open at that point of the journal.
    to_open: Sum,
    dictionary: Dictionary,
}

impl Journal {
    #[inline(always)]
    fn note_move(&mut self, vectors: Vectors, delta: &[u32]) {
        // A worker that drops thousands of images in a row must not copy them all.
        if self.read == self.words.len() {
            self.to_open.add(vectors, delta, &self.dictionary);
        } else {
            self.words.push(MOVE);
            self.words.extend_from_slice(delta);
        }
    }
}

#[derive(Default)]
pub struct Queue {
    journal: Journal,
    longest_journal: usize,
    /// Room for the image that is being made.
    draft: Vec<u32>,
    chunks: VecDeque<Vec<u32>>,
    /// How much of the first chunk has been taken.
    taken: usize,
    /// Empty chunks, and those whose pages the kernel has got back. The heap would hand these out for messages, which
    /// would touch the pages again.
    spare: Vec<Vec<u32>>,
    returned: Vec<Vec<u32>>,
}

impl Queue {
    pub fn bytes(&self) -> usize {
        let words = self.chunks.iter().map(Vec::len).sum::<usize>() + self.longest_journal;
        words * size_of::<u32>() + self.journal.to_open.bytes() + self.journal.dictionary.bytes()
    }

    pub fn dictionary(&self) -> &Dictionary {
        &self.journal.dictionary
    }

    /// Notes that the open state has changed by this delta.
    #[inline(always)]
    pub fn note_move(&mut self, vectors: Vectors, delta: &[u32]) {
        self.journal.note_move(vectors, delta);
    }

    /// Notes a step from the open state. Its delta has to be appended to the result.
    #[inline]
    pub fn note_step(&mut self) -> &mut Vec<u32> {
        self.journal.words.push(STEP);
        &mut self.journal.words
    }

    /// Makes an image of each step in the journal that is `accepted`, and empties the journal.
    pub fn confirm(&mut self, accepted: &[bool]) {
        vectorised(
            #[inline(always)]
            |vectors| {
                for &is_accepted in accepted {
                    self.read_step(vectors, is_accepted);
                }
                while self.journal.read < self.journal.words.len() {
                    self.read_step(vectors, false);
                }
            },
        );
        self.longest_journal = self.longest_journal.max(self.journal.words.len());
        self.journal.words.clear();
        self.journal.words.reserve(JOURNAL_WORDS);
        self.journal.read = 0;
    }

    /// Reads the journal up to the end of its next step.
    #[inline(always)]
    fn read_step(&mut self, vectors: Vectors, is_accepted: bool) {
        let Journal { words, read, to_open, dictionary } = &mut self.journal;
        while let Some((&kind, rest)) = words[*read..].split_first() {
            let applies = kind == MOVE || is_accepted;
            *read += 1 + if applies {
                to_open.add(vectors, rest, dictionary)
            } else {
                delta::read(vectors, rest, dictionary, |_, _| {})
            };
            if kind == STEP && is_accepted {
                self.draft.clear();
                to_open.take(vectors, dictionary, &mut self.draft);
                to_open.add(vectors, rest, dictionary);
                return self.push_draft();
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
                let mut chunk =
                    self.spare.pop().or_else(|| self.returned.pop()).unwrap_or_else(|| Vec::with_capacity(CHUNK_WORDS));
                chunk.extend_from_slice(&self.draft);
                self.chunks.push_back(chunk);
            }
        }
    }

    /// Takes the oldest image, which is a move of the open state. `apply` makes that move, and returns its length. If
    /// there is no image, the oldest step in the journal is accepted.
    #[inline(always)]
    pub fn take(&mut self, vectors: Vectors, apply: impl FnOnce(&[u32], &Dictionary) -> usize) {
        if self.chunks.len() <= 1 && self.chunks.front().is_none_or(|chunk| chunk.len() == self.taken) {
            self.read_step(vectors, true);
        }
        if let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.len() == self.taken) {
            self.taken = 0;
            self.recycle(chunk);
        }
        let words = &self.chunks.front().expect("a step was kept for each state that is opened")[self.taken..];
        let image = &words[..apply(words, &self.journal.dictionary)];
        self.taken += image.len();
        self.journal.note_move(vectors, image);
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
            // SAFETY: the pages lie within the chunk, whose words are not read again.
            unsafe { raw_syscall!(libc::SYS_madvise, pages.start, pages.len(), libc::MADV_DONTNEED) };
            chunk.clear();
            self.returned.push(chunk);
        }
    }
}

#[cfg(test)]
mod tests {
    use unthread_engine::mix;

    use super::*;
    use crate::runtime::worker::resume::dictionary::CAPACITY;
    use crate::sys::arch::Line;

    /// The numbers of the lines of a memory, some of which need the high half.
    const NUMBERS: [u32; 6] = [0, 1, 77, 0xffff, 0x1_0000, 0x3_0005];
    type Memory = [[u32; 16]; NUMBERS.len()];

    fn apply(vectors: Vectors, memory: &mut Memory, words: &[u32], dictionary: &Dictionary) -> usize {
        delta::read(vectors, words, dictionary, |number, difference| {
            let line = &mut memory[NUMBERS.iter().position(|&known| known == number).unwrap()];
            *line = (Line(*line) ^ difference).0;
        })
    }

    /// Appends a step of two lines. Half of all differences recur, and the others fill the dictionary.
    fn take_step(vectors: Vectors, mut memory: Memory, out: &mut Vec<u32>, seed: u64) -> Memory {
        let mut writer = delta::Writer::new(out, 2);
        for draw in [mix(seed, 1), mix(seed, 2)] {
            let (index, pattern) = (draw as usize % NUMBERS.len(), if draw >> 63 == 0 { draw % 7 } else { draw });
            let words = core::array::from_fn(|word| mix(pattern, word as u64) as u32);
            let difference = Line(words.map(|word| if word % 4 == 0 { word } else { 0 }));
            writer.line(vectors, NUMBERS[index], &difference, vectors.differing_words(&difference, &Line::default()));
            memory[index] = (Line(memory[index]) ^ difference).0;
        }
        writer.end();
        memory
    }

    #[test]
    fn accepted_states_come_back_in_order() {
        vectorised(|vectors| {
            let (mut queue, mut open, mut waiting) = (Queue::default(), Memory::default(), VecDeque::new());
            for task in 0..150 {
                let (mut accepted, ready) = (Vec::new(), waiting.len().min(40));
                for state in 0..ready.max(1) as u64 {
                    if ready > 0 {
                        queue.take(vectors, |image, dictionary| apply(vectors, &mut open, image, dictionary));
                        assert_eq!(Some(open), waiting.pop_front());
                    }
                    for seed in (0..3).map(|step| mix(mix(task, state), step)) {
                        let reached = take_step(vectors, open, queue.note_step(), seed);
                        accepted.push(seed % 3 != 0);
                        waiting.extend((seed % 3 != 0).then_some(reached));
                    }
                }
                queue.confirm(&accepted);
            }
            assert!(queue.dictionary().bytes() > CAPACITY * size_of::<Line>());
        });
    }
}
