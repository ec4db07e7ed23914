//! Containers for many millions of small things.

use alloc::vec;
use alloc::vec::Vec;
use core::hash::Hash;
use core::ops::{Index, IndexMut};

use crate::Map;
use crate::model::Fingerprint;

const CHUNK: usize = 1 << 16;

/// A vector that grows without moving, so that it never needs twice its size.
pub struct Pile<T> {
    chunks: Vec<Vec<T>>,
    length: u32,
}

impl<T> Default for Pile<T> {
    fn default() -> Self {
        Pile { chunks: Vec::new(), length: 0 }
    }
}

impl<T> Pile<T> {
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

impl<T> Index<u32> for Pile<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: u32) -> &T {
        &self.chunks[index as usize / CHUNK][index as usize % CHUNK]
    }
}

impl<T> IndexMut<u32> for Pile<T> {
    #[inline]
    fn index_mut(&mut self, index: u32) -> &mut T {
        &mut self.chunks[index as usize / CHUNK][index as usize % CHUNK]
    }
}

#[derive(Clone, Copy, Default)]
struct Entry {
    hash: u64,
    check: u32,
    /// Zero marks a free entry.
    number: u32,
}

/// Gives 96 bits of each fingerprint a number above zero. An entry is one cache miss away.
pub struct Numbering {
    entries: Vec<Entry>,
    used: usize,
}

impl Default for Numbering {
    fn default() -> Self {
        Numbering { entries: vec![Entry::default(); 1 << 10], used: 0 }
    }
}

impl Numbering {
    /// Where the entry is, or belongs. The top bits decide, so that growing reads and writes in order.
    #[inline]
    fn place(&self, hash: u64, check: u32) -> usize {
        let mask = self.entries.len() - 1;
        let mut place = (hash >> mask.leading_zeros()) as usize;
        loop {
            let entry = self.entries[place];
            if entry.number == 0 || (entry.hash, entry.check) == (hash, check) {
                return place;
            }
            place = (place + 1) & mask;
        }
    }

    #[inline]
    pub fn find(&self, fingerprint: Fingerprint) -> Option<u32> {
        Some(self.entries[self.place(fingerprint.short(), fingerprint.1 as u32)].number).filter(|&number| number != 0)
    }

    /// Adds a fingerprint that is not there.
    #[inline]
    pub fn add(&mut self, fingerprint: Fingerprint, number: u32) {
        self.put(Entry { hash: fingerprint.short(), check: fingerprint.1 as u32, number });
        self.used += 1;
        if self.used * 4 > self.entries.len() * 3 {
            let larger = vec![Entry::default(); self.entries.len() * 2];
            let entries = core::mem::replace(&mut self.entries, larger);
            entries.into_iter().filter(|entry| entry.number != 0).for_each(|entry| self.put(entry));
        }
    }

    #[inline]
    fn put(&mut self, entry: Entry) {
        let place = self.place(entry.hash, entry.check);
        self.entries[place] = entry;
    }

    pub fn bytes(&self) -> u64 {
        size_of_val(&self.entries[..]) as u64
    }
}

/// Keeps one copy of each value, under a number.
pub struct Pool<T> {
    pub values: Vec<T>,
    numbers: Map<T, u32>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Pool { values: Vec::new(), numbers: Map::default() }
    }
}

impl<T: Clone + Eq + Hash> Pool<T> {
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
