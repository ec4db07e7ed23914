//! The functions of a loaded file, and the places inside them that other code or data refers to.
//!
//! Decoding a whole file would take too long, and most of its functions never run. So the scan looks for byte
//! patterns. It finds every reference and a few that are none, which cost a needless jump and do no harm.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use crate::image::Image;
use crate::unwind::UnwindIndex;

pub struct Module<'a> {
    pub image: Image<'a>,
    pub(crate) unwind: UnwindIndex<'a>,
    code: Range<u64>,
    /// A bit for each byte of `code`: whether a jump from another function, a table or a pointer may lead there.
    referenced: Vec<u64>,
    /// Sorted: the addresses in `code` that some `lea` computes.
    computed: Vec<u64>,
}

impl<'a> Module<'a> {
    /// None if the file has no unwind tables that we can read.
    pub fn scan(image: Image<'a>) -> Option<Module<'a>> {
        let (unwind, code) = (UnwindIndex::read(&image)?, image.code());
        let referenced = vec![0; (code.end - code.start).div_ceil(64) as usize];
        let mut module = Module { image, unwind, code, referenced, computed: Vec::new() };
        let mut computed = Vec::new();
        (0..module.function_count()).for_each(|function| module.scan_function(function, &mut computed));
        computed.sort_unstable();
        computed.dedup();
        module.scan_jump_tables(&computed);
        module.scan_pointers();
        computed.retain(|address| module.code.contains(address));
        module.computed = computed;
        Some(module)
    }

    pub fn function_count(&self) -> usize {
        self.unwind.len()
    }

    /// The functions that may have bytes in `range`.
    pub fn functions_in(&self, range: Range<u64>) -> Range<usize> {
        self.unwind.count_up_to(range.start).saturating_sub(1)..self.unwind.count_up_to(range.end.saturating_sub(1))
    }

    /// The function whose unwind entry covers `address`.
    pub fn function_at(&self, address: u64) -> Option<usize> {
        let function = self.unwind.count_up_to(address).checked_sub(1)?;
        self.unwind.range(function)?.contains(&address).then_some(function)
    }

    /// The address of a function, and the bytes from there to the next one.
    pub fn bytes_of(&self, function: usize) -> (u64, &'a [u8]) {
        let start = self.unwind.start(function).unwrap_or(0);
        let bytes = if self.image.is_code(start) { self.image.bytes_from(start) } else { &[] };
        let distance = self.unwind.start(function + 1).map_or(u64::MAX, |next| next.saturating_sub(start));
        (start, &bytes[..distance.min(bytes.len() as u64) as usize])
    }

    pub(crate) fn is_function_start(&self, address: u64) -> bool {
        self.unwind.count_up_to(address).checked_sub(1).and_then(|last| self.unwind.start(last)) == Some(address)
    }

    pub(crate) fn is_referenced(&self, address: u64) -> bool {
        let bit = address.wrapping_sub(self.code.start) as usize;
        self.referenced.get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 != 0)
    }

    /// Whether some instruction computes an address within `range`.
    pub(crate) fn is_computed(&self, range: Range<u64>) -> bool {
        let next = self.computed.get(self.computed.partition_point(|&address| address < range.start));
        next.is_some_and(|address| range.contains(address))
    }

    fn mark(&mut self, address: u64) {
        if self.code.contains(&address) {
            let bit = (address - self.code.start) as usize;
            self.referenced[bit / 64] |= 1 << (bit % 64);
        }
    }

    /// Marks the targets of calls and of long jumps out of the function, and lists what its `lea`s compute.
    fn scan_function(&mut self, function: usize, computed: &mut Vec<u64>) {
        let (start, bytes) = self.bytes_of(function);
        let own = start..start + bytes.len() as u64;
        let image_end = self.image.segments.last().map_or(0, |segment| segment.range().end);
        let image = self.image.segments.first().map_or(0, |segment| segment.address)..image_end;
        let mut previous = [0; 2];
        for (offset, window) in bytes.windows(5).enumerate() {
            let [before_last, last] = previous;
            let byte = window[0];
            previous = [last, byte];
            let is_jump = (byte & 0xfe == 0xe8) | (last == 0x0f) & (byte & 0xf0 == 0x80);
            let is_lea = (before_last & 0xf8 == 0x48) & (last == 0x8d) & (byte & 0xc7 == 0x05);
            if is_jump | is_lea {
                let distance = i32::from_le_bytes([window[1], window[2], window[3], window[4]]);
                let target = (start + offset as u64 + 5).wrapping_add_signed(distance.into());
                if is_lea && image.contains(&target) {
                    computed.push(target);
                } else if !own.contains(&target) {
                    self.mark(target);
                }
            }
        }
    }

    /// Position-independent code has tables of offsets from the table's own address.
    fn scan_jump_tables(&mut self, computed: &[u64]) {
        for (index, &table) in computed.iter().enumerate().filter(|(_, table)| table.is_multiple_of(4)) {
            let length = computed.get(index + 1).map_or(usize::MAX, |next| (next - table) as usize / 4);
            for &offset in self.image.bytes_from(table).as_chunks().0.iter().take(length) {
                let target = table.wrapping_add_signed(i32::from_le_bytes(offset).into());
                if !self.code.contains(&target) {
                    break;
                }
                self.mark(target);
            }
        }
    }

    /// A file that can be moved has pointers only where the loader can write them. Its first segment has the
    /// exported symbols, without the bias.
    fn scan_pointers(&mut self) {
        for (index, segment) in self.image.segments.clone().into_iter().enumerate() {
            let bias = if index == 0 && !segment.is_writable { self.image.bias } else { 0 };
            if index == 0 || segment.is_writable || self.image.bias == 0 {
                let aligned = segment.bytes.get((segment.address.wrapping_neg() % 8) as usize..).unwrap_or_default();
                aligned.as_chunks().0.iter().for_each(|&word| self.mark(u64::from_le_bytes(word).wrapping_add(bias)));
            }
        }
    }
}
