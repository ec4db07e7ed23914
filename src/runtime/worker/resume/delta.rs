//! The difference between two images of memory, as the exclusive or of their lines.
//!
//! Such deltas compose in any order, and each undoes itself. An encoded delta is a list of lines and then a zero. A line
//! is a header, with the low half of the line's number and a bit for each word that is not zero, and then those words.
//! A header without such bits names an entry of the [`Dictionary`], or else gives one more than the high half of the
//! numbers from there on.

use alloc::vec::Vec;
use core::hint::select_unpredictable;

use super::dictionary::Dictionary;
use crate::sys::arch::{Line, Vectors};

/// Set in a header whose high half is an index into the dictionary.
const IN_DICTIONARY: u32 = 1 << 31;

/// A difference of so many words is not worth a look into the dictionary, which mostly misses the processor's cache.
const SHORT_WORDS: u32 = 3;

/// The most words that a line takes: a change of the high half, a header, and all the line's words.
const LONGEST_LINE: usize = 2 + 16;

/// Appends one delta to a vector.
pub struct Writer<'out> {
    out: &'out mut Vec<u32>,
    /// The vector's length, which is set only at the end, and its room. Copies can stay in registers.
    length: usize,
    capacity: usize,
    start: *mut u32,
    high: u32,
}

impl Writer<'_> {
    /// For a delta of at most so many lines.
    #[inline(always)]
    pub fn new(out: &mut Vec<u32>, lines: usize) -> Writer<'_> {
        out.reserve(lines * LONGEST_LINE + 1);
        Writer { length: out.len(), capacity: out.capacity(), start: out.as_mut_ptr(), out, high: 0 }
    }

    /// Appends the words of `difference` whose bits are in `mask`.
    #[inline(always)]
    pub fn line(&mut self, vectors: Vectors, number: u32, difference: &Line, mask: u16) {
        assert!(self.length + LONGEST_LINE <= self.capacity);
        // SAFETY: there is room for the longest line. A line without differences is written too, and left beyond the
        // length, which saves a branch.
        unsafe {
            if number >> 16 != self.high {
                self.high = number >> 16;
                self.start.add(self.length).write((self.high + 1) << 16);
                self.length += 1;
            }
            let end = self.start.add(self.length);
            end.write(number << 16 | u32::from(mask));
            vectors.pack(difference, mask, &mut *end.add(1).cast());
        }
        self.length += usize::from(mask != 0) + mask.count_ones() as usize;
    }

    /// Appends an entry of the dictionary.
    #[inline(always)]
    fn entry(&mut self, index: usize) {
        assert!(self.length < self.capacity);
        // SAFETY: there is room for the word.
        unsafe { self.start.add(self.length).write(IN_DICTIONARY | (index as u32) << 16) };
        self.length += 1;
    }

    #[inline(always)]
    pub fn end(self) {
        // SAFETY: the length covers only what has been written.
        unsafe { self.out.set_len(self.length) };
        self.out.push(0);
    }
}

/// Gives `each` the number and the difference of each line of the delta that `words` begins with. Returns its length.
#[inline(always)]
pub fn read(vectors: Vectors, words: &[u32], dictionary: &Dictionary, mut each: impl FnMut(u32, Line)) -> usize {
    let (mut at, mut high) = (0, 0);
    loop {
        let (header, mask) = (words[at], words[at] as u16);
        at += 1;
        if mask != 0 {
            each(high | header >> 16, vectors.unpack(&words[at..], mask));
            at += mask.count_ones() as usize;
        } else if header & IN_DICTIONARY != 0 {
            let (number, difference) = dictionary.entry((header & !IN_DICTIONARY) as usize >> 16);
            each(number, difference);
        } else if header == 0 {
            return at;
        } else {
            high = header - (1 << 16);
        }
    }
}

/// The composition of some deltas.
#[derive(Default)]
pub struct Sum {
    /// By a line's number: one more than its index in `lines`, or zero.
    indexes: Vec<u32>,
    lines: Vec<Line>,
    /// For each of the lines: its number, and whether it is among the first `touched_count` of `touched`.
    numbers: Vec<(u32, bool)>,
    /// The indexes of the lines that may not be zero, in a list with room for one more than all lines.
    touched: Vec<u32>,
    touched_count: usize,
    /// Takes a write that is not wanted, in place of a branch.
    unused: Line,
}

impl Sum {
    /// Adds the delta that `words` begins with, and returns its length.
    #[inline(always)]
    pub fn add(&mut self, vectors: Vectors, words: &[u32], dictionary: &Dictionary) -> usize {
        let mut count = self.touched_count;
        let length = read(
            vectors,
            words,
            dictionary,
            #[inline(always)]
            |number, difference| {
                let index = match self.indexes.get(number as usize) {
                    Some(&index @ 1..) => index,
                    _ => self.add_line(number),
                } as usize
                    - 1;
                self.lines[index] = self.lines[index] ^ difference;
                // An index that is not counted is overwritten, which saves a branch.
                self.touched[count] = index as u32;
                count += usize::from(!core::mem::replace(&mut self.numbers[index].1, true));
            },
        );
        self.touched_count = count;
        length
    }

    #[cold]
    fn add_line(&mut self, number: u32) -> u32 {
        self.indexes.resize(self.indexes.len().max(number as usize + 1), 0);
        self.numbers.push((number, false));
        self.lines.push(Line::default());
        self.touched.resize(self.lines.len() + 1, 0);
        self.indexes[number as usize] = self.lines.len() as u32;
        self.lines.len() as u32
    }

    /// Appends the sum to `out`, and makes it zero.
    #[inline(always)]
    pub fn take(&mut self, vectors: Vectors, dictionary: &mut Dictionary, out: &mut Vec<u32>) {
        let touched = &mut self.touched[..core::mem::take(&mut self.touched_count)];
        let (mut writer, mut long_count) = (Writer::new(out, touched.len()), 0);
        // Short differences are written at once, and long ones gathered at the front of the list, both without a branch.
        for at in 0..touched.len() {
            let index = touched[at];
            let (line, (number, is_touched)) = (&mut self.lines[index as usize], &mut self.numbers[index as usize]);
            let mask = vectors.differing_words(line, &Line::default());
            let is_long = mask.count_ones() > SHORT_WORDS;
            writer.line(vectors, *number, line, select_unpredictable(is_long, 0, mask));
            (touched[long_count], *is_touched) = (index, false);
            long_count += usize::from(is_long);
            *select_unpredictable(is_long, &mut self.unused, line) = Line::default();
        }
        for &index in &touched[..long_count] {
            let (line, number) = (core::mem::take(&mut self.lines[index as usize]), self.numbers[index as usize].0);
            match dictionary.index_of(vectors, number, &line) {
                Some(entry) => writer.entry(entry),
                None => writer.line(vectors, number, &line, vectors.differing_words(&line, &Line::default())),
            }
        }
        writer.end();
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.indexes[..]) + self.lines.capacity() * size_of::<Line>()
    }
}
