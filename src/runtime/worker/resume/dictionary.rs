//! The differences of lines that images have had, so that a later image can give each in one word.
//!
//! Threads move between the same few calls, so most differences in stacks and in the library's state recur.

use alloc::vec;
use alloc::vec::Vec;

use crate::sys::arch::{Line, Vectors};

/// Entries are never removed, since waiting images refer to them. Once there are so many, new differences are spelt out.
pub const CAPACITY: usize = 1 << 13;
const SLOT_BITS: u32 = 15;

/// Unrelated odd numbers, one for each word of a line.
const MULTIPLIERS: [u32; 16] = {
    let (mut multipliers, mut word) = ([0; 16], 0);
    while word < multipliers.len() {
        multipliers[word] = unthread_engine::mix(word as u64, 0) as u32 | 1;
        word += 1;
    }
    multipliers
};

#[derive(Default)]
pub struct Dictionary {
    /// A hash table with linear probing. A slot has one more than the index of an entry, or zero.
    slots: Vec<u16>,
    numbers: Vec<u32>,
    differences: Vec<Line>,
}

impl Dictionary {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..]) + size_of_val(&self.numbers[..]) + size_of_val(&self.differences[..])
    }

    /// The line's number, and the difference.
    #[inline(always)]
    pub fn entry(&self, index: usize) -> (u32, Line) {
        (self.numbers[index], self.differences[index])
    }

    /// The index of this difference in the line with this number. None if it is new, and there is no room.
    #[inline(always)]
    pub fn index_of(&mut self, vectors: Vectors, number: u32, difference: &Line) -> Option<usize> {
        let products = difference.0.iter().zip(MULTIPLIERS).map(|(word, multiplier)| word.wrapping_mul(multiplier));
        let hash = products.fold(number, u32::wrapping_add).wrapping_mul(MULTIPLIERS[0]);
        let mut slot = (hash >> (u32::BITS - SLOT_BITS)) as usize;
        while let Some(&entry @ 1..) = self.slots.get(slot) {
            let index = usize::from(entry) - 1;
            if self.numbers[index] == number && vectors.differing_words(&self.differences[index], difference) == 0 {
                return Some(index);
            }
            slot = (slot + 1) % (1 << SLOT_BITS);
        }
        (self.numbers.len() < CAPACITY).then(|| self.add(slot, number, *difference))
    }

    #[cold]
    fn add(&mut self, slot: usize, number: u32, difference: Line) -> usize {
        if self.slots.is_empty() {
            (self.slots, self.differences) = (vec![0; 1 << SLOT_BITS], Vec::with_capacity(CAPACITY));
        }
        self.numbers.push(number);
        self.differences.push(difference);
        self.slots[slot] = self.numbers.len() as u16;
        self.numbers.len() - 1
    }
}
