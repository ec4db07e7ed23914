//! The images of the states that wait for their turn, each as its difference from the one before.
//!
//! An image is a list of lines and then a zero. A line is a word with the low half of its number and a bit for each
//! of its words that differs, and then those words. A word without such bits gives the high half from there on.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::mirror::Line;

const CHUNK: usize = 64 << 10;
/// The most that a line takes up.
const LONGEST: usize = 2 + 16;

#[derive(Default)]
pub struct Queue {
    chunks: VecDeque<Vec<u32>>,
    /// How much of the first chunk has been taken.
    taken: usize,
    /// Room for the image that is being written.
    draft: Vec<u32>,
}

pub struct Writer<'queue> {
    words: &'queue mut [u32],
    end: usize,
    high: u32,
}

pub struct Reader<'queue> {
    words: &'queue [u32],
    taken: &'queue mut usize,
    high: u32,
    /// The words of the present line that differ.
    mask: u16,
}

impl Queue {
    pub fn bytes(&self) -> usize {
        self.chunks.iter().map(|chunk| size_of_val(&chunk[..])).sum()
    }

    /// Begins an image of at most so many lines.
    #[inline]
    pub fn begin_image(&mut self, lines: usize) -> Writer<'_> {
        self.draft.resize(lines * LONGEST + 1, 0);
        Writer { words: &mut self.draft, end: 0, high: 0 }
    }

    /// Queues the image that has been written.
    #[inline]
    pub fn push(&mut self, length: usize) {
        match self.chunks.back_mut().filter(|chunk| chunk.len() + length <= CHUNK) {
            Some(chunk) => chunk.extend_from_slice(&self.draft[..length]),
            None => {
                let mut chunk = Vec::with_capacity(CHUNK);
                chunk.extend_from_slice(&self.draft[..length]);
                self.chunks.push_back(chunk);
            }
        }
    }

    /// The oldest image, which has to be read to its end.
    #[inline]
    pub fn take_image(&mut self) -> Reader<'_> {
        if self.chunks.front().is_some_and(|chunk| chunk.len() == self.taken) {
            self.chunks.pop_front();
            self.taken = 0;
        }
        let words = self.chunks.front().expect("an image was kept for each state that is opened");
        Reader { words, taken: &mut self.taken, high: 0, mask: 0 }
    }
}

impl Writer<'_> {
    #[inline(always)]
    fn put(&mut self, word: u32) {
        self.words[self.end] = word;
        self.end += 1;
    }

    #[inline(always)]
    pub fn add_line(&mut self, number: u32, mut mask: u16, line: &Line) {
        if number >> 16 != self.high {
            self.high = number >> 16;
            self.put((self.high + 1) << 16);
        }
        self.put(number << 16 | u32::from(mask));
        while mask != 0 {
            self.put(line.0[mask.trailing_zeros() as usize]);
            mask &= mask - 1;
        }
    }

    /// Gives the image's length.
    #[inline(always)]
    pub fn end(mut self) -> usize {
        self.put(0);
        self.end
    }
}

impl Reader<'_> {
    #[inline(always)]
    fn take(&mut self) -> u32 {
        *self.taken += 1;
        self.words[*self.taken - 1]
    }

    /// The number of the next line.
    #[inline(always)]
    pub fn next_line(&mut self) -> Option<usize> {
        let mut header = self.take();
        if header as u16 == 0 {
            self.high = (header >> 16).checked_sub(1)?;
            header = self.take();
        }
        self.mask = header as u16;
        Some((self.high << 16 | header >> 16) as usize)
    }

    /// Changes that line.
    #[inline(always)]
    pub fn apply(&mut self, line: &mut Line) {
        let (mut at, mut mask) = (*self.taken, self.mask);
        while mask != 0 {
            line.0[mask.trailing_zeros() as usize] = self.words[at];
            at += 1;
            mask &= mask - 1;
        }
        *self.taken = at;
    }
}
