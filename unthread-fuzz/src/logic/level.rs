//! The cuts that have the same number of events.

/// 2^64 divided by the golden ratio.
pub(super) const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
const EMPTY: u32 = u32::MAX;

/// Rows of words, each a cut's packed counts (its key) and then its circuit's bits.
pub(super) struct Level {
    key_words: usize,
    row_words: usize,
    len: usize,
    rows: Vec<u64>,
    /// Row numbers, by open addressing.
    table: Vec<u32>,
}

impl Level {
    pub fn new(key_words: usize, bit_words: usize) -> Self {
        Self { key_words, row_words: key_words + bit_words, len: 0, rows: Vec::new(), table: vec![EMPTY; 16] }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Empties the level, ready for about `expected` cuts.
    pub fn reset(&mut self, expected: usize) {
        self.len = 0;
        self.rows.clear();
        self.table.clear();
        self.table.resize((expected * 4).next_power_of_two().max(16), EMPTY);
    }

    #[inline]
    pub fn row(&self, index: usize) -> &[u64] {
        &self.rows[index * self.row_words..][..self.row_words]
    }

    /// The key and the bits.
    #[inline]
    pub fn parts_mut(&mut self, index: usize) -> (&mut [u64], &mut [u64]) {
        self.rows[index * self.row_words..][..self.row_words].split_at_mut(self.key_words)
    }

    /// The slot that has the row's key, or else the free slot for it.
    #[inline(always)]
    fn slot(&self, row: &[u64]) -> usize {
        let key = &row[..self.key_words];
        let hash = key.iter().fold(0u64, |hash, word| (hash.rotate_left(29) ^ word).wrapping_mul(MIXER));
        let mut slot = (hash >> (64 - self.table.len().trailing_zeros())) as usize;
        while self.table[slot] != EMPTY && !key.iter().zip(self.row(self.table[slot] as usize)).all(|(a, b)| a == b) {
            slot = (slot + 1) & (self.table.len() - 1);
        }
        slot
    }

    /// Adds the row, or ORs its bits into the row with the same key. Returns that row's index.
    #[inline(always)]
    pub fn merge(&mut self, row: &[u64]) -> usize {
        let slot = self.slot(row);
        if self.table[slot] != EMPTY {
            let index = self.table[slot] as usize;
            let handed_on = &row[self.key_words..];
            self.parts_mut(index).1.iter_mut().zip(handed_on).for_each(|(bits, more)| *bits |= more);
            return index;
        }
        self.table[slot] = self.len as u32;
        self.rows.extend_from_slice(row);
        self.len += 1;
        if self.len * 2 > self.table.len() {
            self.grow();
        }
        self.len - 1
    }

    #[cold]
    fn grow(&mut self) {
        self.table = vec![EMPTY; self.table.len() * 2];
        for index in 0..self.len {
            let slot = self.slot(self.row(index));
            self.table[slot] = index as u32;
        }
    }
}
