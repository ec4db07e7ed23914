//! The difference between two images of memory, as the exclusive or of their lines.
//!
//! Such deltas compose in any order, and each undoes itself. An encoded delta is a list of lines and then a zero. A line
//! is a header, with the low half of the line's number and a bit for each word that is not zero, and then those words.
//! A header without such bits gives one more than the high half of the numbers from there on.

use alloc::vec::Vec;

use crate::sys::arch::{Line, Vectors};

/// Appends one delta to a vector.
pub struct Writer<'out> {
    out: &'out mut Vec<u32>,
    high: u32,
}

impl Writer<'_> {
    #[inline(always)]
    pub fn new(out: &mut Vec<u32>) -> Writer<'_> {
        Writer { out, high: 0 }
    }

    /// Appends the words of `difference` whose bits are in `mask`.
    #[inline(always)]
    pub fn line(&mut self, vectors: Vectors, number: u32, difference: &Line, mask: u16) {
        if number >> 16 != self.high {
            self.high = number >> 16;
            self.out.push((self.high + 1) << 16);
        }
        let length = self.out.len();
        self.out.reserve(1 + 16);
        // SAFETY: there is room for a header and a whole line, and the new length covers only what is written. A line
        // without differences is written too, and left beyond the length, which saves a branch.
        unsafe {
            let end = self.out.as_mut_ptr().add(length);
            end.write(number << 16 | u32::from(mask));
            end.add(1).cast::<[u32; 16]>().write(vectors.pack(difference, mask).0);
            self.out.set_len(length + usize::from(mask != 0) + mask.count_ones() as usize);
        }
    }

    #[inline(always)]
    pub fn end(self) {
        self.out.push(0);
    }
}

/// Gives `each` the number and the difference of each line of the delta that `words` begins with. Returns its length.
#[inline(always)]
pub fn read(vectors: Vectors, words: &[u32], mut each: impl FnMut(u32, Line)) -> usize {
    let (mut at, mut high) = (0, 0);
    loop {
        let (header, mask) = (words[at], words[at] as u16);
        at += 1;
        if mask != 0 {
            each(high | header >> 16, vectors.unpack(&words[at..], mask));
            at += mask.count_ones() as usize;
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
    numbers: Vec<u32>,
    lines: Vec<Line>,
}

impl Sum {
    /// Adds the delta that `words` begins with, and returns its length.
    #[inline(always)]
    pub fn add(&mut self, vectors: Vectors, words: &[u32]) -> usize {
        read(
            vectors,
            words,
            #[inline(always)]
            |number, difference| {
                let index = match self.indexes.get(number as usize) {
                    Some(&index @ 1..) => index,
                    _ => self.add_line(number),
                };
                let line = &mut self.lines[index as usize - 1];
                *line = *line ^ difference;
            },
        )
    }

    #[cold]
    fn add_line(&mut self, number: u32) -> u32 {
        self.indexes.resize(self.indexes.len().max(number as usize + 1), 0);
        self.numbers.push(number);
        self.lines.push(Line::default());
        self.indexes[number as usize] = self.lines.len() as u32;
        self.lines.len() as u32
    }

    /// Appends the sum to `out`, and makes it zero. The lines stay listed, as the next deltas mostly have the same.
    #[inline(always)]
    pub fn take(&mut self, vectors: Vectors, out: &mut Vec<u32>) {
        let (mut writer, mut changed) = (Writer::new(out), 0);
        for (&number, line) in self.numbers.iter().zip(&mut self.lines) {
            let mask = vectors.differing_words(line, &Line::default());
            changed += usize::from(mask != 0);
            writer.line(vectors, number, &core::mem::take(line), mask);
        }
        writer.end();
        if self.lines.len() > 4 * changed + 16 {
            self.numbers.drain(..).for_each(|number| self.indexes[number as usize] = 0);
            self.lines.clear();
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.indexes[..]) + self.lines.capacity() * size_of::<Line>()
    }
}
