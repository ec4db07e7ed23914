//! The functions of a file according to its unwind tables, which a stripped file keeps.

use alloc::vec::Vec;
use core::ops::Range;

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, EhFrameOffset, EndianSlice, LittleEndian, Pointer, Reader};
use gimli::{UnwindSection, constants};

use crate::image::Image;

/// How every linker begins `.eh_frame_hdr`: version 1, a relative pointer to `.eh_frame`, a 32-bit count, and a
/// sorted table of 32-bit offsets.
const INDEX_FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const INDEX_HEADER_SIZE: usize = 12;

/// The sorted table in `.eh_frame_hdr`. gimli can search it by address only, and we number the functions.
pub struct UnwindIndex<'a> {
    address: u64,
    /// For each function: its start, then its entry in `.eh_frame`.
    rows: &'a [[u8; 8]],
    frames_address: u64,
    frames: EhFrame<EndianSlice<'a, LittleEndian>>,
}

/// What the unwind tables say of one function.
pub struct Description {
    pub range: Range<u64>,
    /// Where an exception enters the function.
    pub landing_pads: Vec<u64>,
}

impl<'a> UnwindIndex<'a> {
    pub fn read(image: &Image<'a>) -> Option<UnwindIndex<'a>> {
        let (address, bytes) = (image.unwind_index, image.bytes_from(image.unwind_index));
        let (header, rows) = bytes.split_first_chunk::<INDEX_HEADER_SIZE>()?;
        header.starts_with(&INDEX_FORMAT).then_some(())?;
        let count = u32::from_le_bytes(*header.last_chunk()?) as usize;
        let bases = BaseAddresses::default().set_eh_frame_hdr(address);
        let frames_address =
            EhFrameHdr::new(bytes, LittleEndian).parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()?;
        let frames = EhFrame::new(image.bytes_from(frames_address), LittleEndian);
        Some(UnwindIndex { address, rows: rows.as_chunks().0.get(..count)?, frames_address, frames })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn start(&self, function: usize) -> Option<u64> {
        self.rows.get(function).map(|row| self.field(row, 0))
    }

    /// How many functions start at or before `address`.
    pub fn count_up_to(&self, address: u64) -> usize {
        self.rows.partition_point(|row| self.field(row, 0) <= address)
    }

    pub fn range(&self, function: usize) -> Option<Range<u64>> {
        self.entry(function).map(|entry| entry.initial_address()..entry.end_address())
    }

    pub fn describe(&self, function: usize, image: &Image<'_>) -> Option<Description> {
        let entry = self.entry(function)?;
        let range = entry.initial_address()..entry.end_address();
        let landing_pads = match entry.lsda() {
            None => Vec::new(),
            Some(Pointer::Direct(table)) => landing_pads(image.bytes_from(table), range.start)?,
            Some(Pointer::Indirect(_)) => return None,
        };
        Some(Description { range, landing_pads })
    }

    fn entry(&self, function: usize) -> Option<gimli::FrameDescriptionEntry<EndianSlice<'a, LittleEndian>>> {
        let offset = self.field(self.rows.get(function)?, 1).checked_sub(self.frames_address)?;
        let bases = BaseAddresses::default().set_eh_frame(self.frames_address);
        let entry =
            self.frames.fde_from_offset(&bases, EhFrameOffset(offset as usize), EhFrame::cie_from_offset).ok()?;
        (Some(entry.initial_address()) == self.start(function)).then_some(entry)
    }

    fn field(&self, row: &[u8; 8], index: usize) -> u64 {
        self.address.wrapping_add_signed(i32::from_le_bytes(row.as_chunks().0[index]).into())
    }
}

/// Reads the call-site table of the Itanium C++ ABI, which gcc, clang and rustc all write. None if it is unusual.
fn landing_pads(table: &[u8], start: u64) -> Option<Vec<u64>> {
    let mut table = EndianSlice::new(table, LittleEndian);
    let omitted = constants::DW_EH_PE_omit.0;
    (table.read_u8().ok()? == omitted).then_some(())?;
    if table.read_u8().ok()? != omitted {
        table.read_uleb128().ok()?;
    }
    let (encoding, length) = (constants::DwEhPe(table.read_u8().ok()?), table.read_uleb128().ok()?);
    let mut sites = table.split(length as usize).ok()?;
    let field = |sites: &mut EndianSlice<'_, LittleEndian>| match encoding {
        constants::DW_EH_PE_uleb128 => sites.read_uleb128().ok(),
        constants::DW_EH_PE_udata4 | constants::DW_EH_PE_sdata4 => sites.read_u32().ok().map(u64::from),
        _ => None,
    };
    let mut pads = Vec::new();
    while !sites.is_empty() {
        let [_start, _length, pad] = [field(&mut sites)?, field(&mut sites)?, field(&mut sites)?];
        let _action = sites.read_uleb128().ok()?;
        pads.extend((pad != 0).then(|| start.wrapping_add(pad)));
    }
    Some(pads)
}
