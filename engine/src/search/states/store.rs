//! Containers for many millions of small things.

use alloc::collections::TryReserveError;
use alloc::vec;
use alloc::vec::Vec;
use core::hash::Hash;
use core::ops::{Index, IndexMut};

use crate::Map;

const CHUNK: usize = 1 << 16;

/// A vector that grows without moving, so that it never needs twice its size.
pub struct ChunkedVec<T> {
    chunks: Vec<Vec<T>>,
    length: u32,
}

impl<T> Default for ChunkedVec<T> {
    fn default() -> Self {
        ChunkedVec { chunks: Vec::new(), length: 0 }
    }
}

impl<T> ChunkedVec<T> {
    #[inline]
    pub fn len(&self) -> u32 {
        self.length
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        let chunk = self.length as usize / CHUNK;
        if chunk == self.chunks.len() {
            self.chunks.push(Vec::with_capacity(CHUNK));
        }
        self.chunks[chunk].push(item);
        self.length += 1;
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.length) * size_of::<T>() as u64
    }
}

impl<T> Index<u32> for ChunkedVec<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: u32) -> &T {
        &self.chunks[index as usize / CHUNK][index as usize % CHUNK]
    }
}

impl<T> IndexMut<u32> for ChunkedVec<T> {
    #[inline]
    fn index_mut(&mut self, index: u32) -> &mut T {
        &mut self.chunks[index as usize / CHUNK][index as usize % CHUNK]
    }
}

/// A vector of numbers that are mostly below `MAX`, the largest `Small`, and then take no more room than that.
#[derive(Default)]
pub struct SmallNumbers<Small, const MAX: u32> {
    small: ChunkedVec<Small>,
    /// The index and the value of each larger number, in order.
    large: Vec<(u32, u32)>,
}

pub type ByteNumbers = SmallNumbers<u8, 0xff>;
pub type ShortNumbers = SmallNumbers<u16, 0xffff>;

impl<Small: Copy + Default + Into<u32> + TryFrom<u32>, const MAX: u32> SmallNumbers<Small, MAX> {
    #[inline]
    pub fn push(&mut self, number: u32) {
        if number >= MAX {
            self.large.push((self.small.len(), number));
        }
        self.small.push(number.min(MAX).try_into().unwrap_or_default());
    }

    #[inline]
    pub fn get(&self, index: u32) -> u32 {
        match self.small[index].into() {
            small if small < MAX => small,
            _ => self.large[self.large.partition_point(|&(at, _)| at < index)].1,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.small.bytes() + (self.large.capacity() * size_of::<(u32, u32)>()) as u64
    }
}

/// A hash table of words other than zero, with linear probing. The high half of a word is its hash.
pub struct WordTable {
    words: Vec<u64>,
    used: usize,
}

impl Default for WordTable {
    fn default() -> Self {
        WordTable { words: vec![0; 1 << 10], used: 0 }
    }
}

impl WordTable {
    pub fn len(&self) -> usize {
        self.used
    }

    /// Positions follow the order of the hashes, so growing reads and writes memory in order.
    #[inline]
    fn home(&self, word: u64) -> usize {
        (((word >> 32) * self.words.len() as u64) >> 32) as usize
    }

    /// The word at which a search for this hash begins. Reading many in a row overlaps their cache misses.
    #[inline]
    pub fn first_probe(&self, word: u64) -> u64 {
        self.words[self.home(word)]
    }

    /// The word with the hash of `word` that `matches`, or else the free position for `word`.
    #[inline]
    pub fn find(&self, word: u64, matches: impl Fn(u64) -> bool) -> Result<u64, usize> {
        let mut position = self.home(word);
        loop {
            match self.words[position] {
                0 => return Err(position),
                found if found >> 32 == word >> 32 && matches(found) => return Ok(found),
                _ => position = if position + 1 == self.words.len() { 0 } else { position + 1 },
            }
        }
    }

    /// Fills a position that `find` has just given. There must be room: see [`WordTable::reserve`].
    #[inline]
    pub fn fill(&mut self, position: usize, word: u64) {
        self.words[position] = word;
        self.used += 1;
    }

    /// The length that the table must grow to before it takes `more` words, if it is too short.
    fn grown_length(&self, more: usize) -> Option<usize> {
        let needed = (self.used + more) * 5 / 4;
        (needed >= self.words.len()).then_some(needed * 4 / 3)
    }

    /// Grows in place, so that the old table and the new never exist side by side.
    pub fn reserve(&mut self, more: usize) -> Result<(), TryReserveError> {
        let Some(length) = self.grown_length(more) else { return Ok(()) };
        let old_length = self.words.len();
        self.words.try_reserve_exact(length - old_length)?;
        self.words.resize(length, 0);
        // Nearly every word moves up, into the part that is done. A search that starts lower, or wraps round, has to wait.
        let mut waiting = Vec::new();
        for old in (0..old_length).rev() {
            let word = core::mem::take(&mut self.words[old]);
            if word != 0 {
                match self.find(word, |_| false) {
                    Err(new) if (old..=new).contains(&self.home(word)) => self.words[new] = word,
                    _ => waiting.push(word),
                }
            }
        }
        for word in waiting {
            if let Err(position) = self.find(word, |_| false) {
                self.words[position] = word;
            }
        }
        Ok(())
    }

    /// The bytes that the table takes once it has room for `more` words.
    pub fn bytes(&self, more: usize) -> u64 {
        (self.grown_length(more).unwrap_or(self.words.len()) * size_of::<u64>()) as u64
    }
}

/// Keeps one copy of each value, under a number.
pub struct Interner<T> {
    pub values: Vec<T>,
    numbers: Map<T, u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Interner { values: Vec::new(), numbers: Map::default() }
    }
}

impl<T: Clone + Eq + Hash> Interner<T> {
    #[inline]
    pub fn number(&mut self, value: &T) -> u32 {
        if let Some(&number) = self.numbers.get(value) {
            return number;
        }
        self.numbers.insert(value.clone(), self.values.len() as u32);
        self.values.push(value.clone());
        self.values.len() as u32 - 1
    }

    /// Roughly, as values have parts on the heap.
    pub fn bytes(&self) -> u64 {
        (self.values.len() * 2 * (size_of::<T>() + 48)) as u64
    }
}
