//! A loaded ELF file, as bytes at addresses.

use alloc::vec::Vec;
use core::ops::Range;

#[derive(Clone, Copy, Debug)]
pub struct Segment<'a> {
    pub address: u64,
    /// The part that the file initialises.
    pub bytes: &'a [u8],
    pub is_executable: bool,
    pub is_writable: bool,
}

impl Segment<'_> {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.bytes.len() as u64
    }
}

#[derive(Clone, Debug, Default)]
pub struct Image<'a> {
    /// In order of address.
    pub segments: Vec<Segment<'a>>,
    /// What the loader has added to the file's addresses.
    pub bias: u64,
    /// The address of `.eh_frame_hdr`.
    pub unwind_index: u64,
    /// Data that only the loader writes, although its segment is writable.
    pub relocated: Range<u64>,
    /// Code that is not the program's. It gets no probes, and does not count for the coverage.
    pub exempt: Range<u64>,
}

impl<'a> Image<'a> {
    /// The bytes from `address` to the end of its segment; none if it is in no segment.
    pub fn bytes_from(&self, address: u64) -> &'a [u8] {
        self.segment_of(address).map_or(&[], |segment| &segment.bytes[(address - segment.address) as usize..])
    }

    /// From the first executable byte to the last.
    pub fn code(&self) -> Range<u64> {
        let executable = self.segments.iter().filter(|segment| segment.is_executable);
        executable.map(Segment::range).reduce(|first, last| first.start..last.end).unwrap_or(0..0)
    }

    pub(crate) fn is_code(&self, address: u64) -> bool {
        self.segment_of(address).is_some_and(|segment| segment.is_executable)
    }

    /// Whether the program cannot write at `address`.
    pub fn is_constant(&self, address: u64) -> bool {
        self.relocated.contains(&address) || self.segment_of(address).is_some_and(|segment| !segment.is_writable)
    }

    fn segment_of(&self, address: u64) -> Option<&Segment<'a>> {
        self.segments.iter().find(|segment| segment.range().contains(&address))
    }
}
