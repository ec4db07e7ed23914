//! The images of the states that wait for their turn, each as its difference from the one before.
//!
//! An image is a list of lines and then a zero. A line is its number and a bit for each word that differs,
//! followed for each such word by a length and that many low bytes of the difference.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::mirror::Line;

const CHUNK: usize = 256 << 10;

#[derive(Default)]
pub struct Queue {
    chunks: VecDeque<Vec<u8>>,
    /// How much of the first chunk has been taken.
    taken: usize,
    /// The image that is being written.
    image: Vec<u8>,
}

impl Queue {
    pub fn bytes(&self) -> usize {
        self.chunks.len() * CHUNK
    }

    #[inline]
    pub fn add_line(&mut self, number: u32, difference: &Line) {
        let mut bytes = [0; 4 + 8 * 9];
        let (mut end, mut mask) = (4, 0);
        for (index, &word) in difference.0.iter().enumerate() {
            let length = 8 - word.leading_zeros() as usize / 8;
            bytes[end] = length as u8;
            bytes[end + 1..end + 9].copy_from_slice(&word.to_le_bytes());
            end += length + usize::from(word != 0);
            mask |= u32::from(word != 0) << index;
        }
        bytes[..4].copy_from_slice(&(number << 8 | mask).to_le_bytes());
        // A copy of fixed length is quicker than one of the right length.
        let before = self.image.len();
        self.image.extend_from_slice(&bytes);
        self.image.truncate(before + end);
    }

    #[inline]
    pub fn end_image(&mut self) {
        // Words are read eight bytes at a time, so the last has room after it.
        self.image.extend_from_slice(&[0; 8]);
        if self.chunks.back().is_none_or(|chunk| chunk.len() + self.image.len() > CHUNK) {
            self.chunks.push_back(Vec::with_capacity(CHUNK));
        }
        if let Some(chunk) = self.chunks.back_mut() {
            chunk.extend_from_slice(&self.image);
        }
        self.image.clear();
    }

    /// Takes the oldest image, and tells `change` the line, the word and the difference of each of its words.
    #[inline]
    pub fn take_image(&mut self, mut change: impl FnMut(u32, usize, u64)) {
        if self.chunks.front().is_some_and(|chunk| chunk.len() == self.taken) {
            self.chunks.pop_front();
            self.taken = 0;
        }
        let chunk = self.chunks.front().expect("an image was kept for each state that is opened");
        let word_at = |at: usize| u64::from_le_bytes(*chunk[at..].first_chunk().expect("an image ends with a zero"));
        let mut at = self.taken;
        while let header @ 1.. = word_at(at) as u32 {
            at += 4;
            let mut mask = header as u8;
            while mask != 0 {
                let length = usize::from(chunk[at]);
                change(header >> 8, mask.trailing_zeros() as usize, word_at(at + 1) & u64::MAX >> (64 - 8 * length));
                at += 1 + length;
                mask &= mask - 1;
            }
        }
        self.taken = at + 8;
    }
}
