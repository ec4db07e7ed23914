//! Rewrites a module a few functions at a time, as the program comes to them.
//!
//! All that changes is kept in the *area*, a block of zeros near the module that also takes the new code:
//!
//! ```text
//!   Header
//!   a Record for each function
//!   a byte for each page of the module's code: whether its functions are done
//!   for each copied function: its original bytes, then its new code
//! ```
//!
//! So a caller that restores the rest of memory after a run keeps what has been rewritten.

use alloc::vec::Vec;
use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::copy::{self, ALIGNMENT, Layout, Patch, Rewritten, ThreadWords, WORD_SIZE};
use crate::function::{Callee, Function, Refusal};
use crate::module::Module;

pub const PAGE: u64 = 4096;
/// The most that the new code has been seen to need for a byte of the old is about half of these.
const LIGHT_GROWTH: u64 = 10;
const FULL_GROWTH: u64 = 32;
const SMALLEST_AREA: u64 = 64 << 10;
const LARGEST_AREA: u64 = 512 << 20;

/// Which probes a function gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probes {
    None,
    /// At loops and at locked instructions.
    Light,
    /// At plain accesses too, in a second copy.
    Full,
}

/// What has come of the functions that the program has come near.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Coverage {
    pub probed: u32,
    /// Wholly or in part.
    pub left_alone: u32,
    /// The address of the latest that was left alone.
    pub example: u64,
}

impl Coverage {
    fn leave_alone(&mut self, address: u64) {
        self.left_alone += u32::from(self.example != address);
        self.example = address;
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    hook: u64,
    /// The bytes of copies so far, and their countdowns.
    used: u32,
    countdowns: u32,
    coverage: Coverage,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Record {
    /// Where in the area its original bytes are; zero unless it is copied.
    offset: u32,
    first_countdown: u32,
    state: u32,
}

/// The values of [`Record::state`].
mod state {
    pub const UNSEEN: u32 = 0;
    pub const REFUSED: u32 = 1;
    pub const UNCHANGED: u32 = 2;
    pub const LIGHT: u32 = 3;
    pub const FULL: u32 = 4;
}

/// The sizes of the memory that a module needs.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub area: u64,
    /// Writable zeros, right after the area.
    pub countdowns: u64,
}

impl Sizes {
    /// `most` is the most that any function is to get.
    pub fn of(module: &Module<'_>, most: Probes) -> Sizes {
        let code = module.image.code();
        let (length, is_full) = (code.end - code.start, most == Probes::Full);
        let copies = (SMALLEST_AREA + length * if is_full { FULL_GROWTH } else { LIGHT_GROWTH }).min(LARGEST_AREA);
        Sizes {
            area: (tables_size(module) as u64 + copies).next_multiple_of(PAGE),
            countdowns: if is_full { (length * WORD_SIZE / 2).next_multiple_of(PAGE) } else { 0 },
        }
    }
}

fn page_flags_offset(module: &Module<'_>) -> usize {
    size_of::<Header>() + module.function_count() * size_of::<Record>()
}

fn tables_size(module: &Module<'_>) -> usize {
    let code = module.image.code();
    (page_flags_offset(module) + (code.end / PAGE - code.start / PAGE + 1) as usize)
        .next_multiple_of(ALIGNMENT as usize)
}

pub struct Patcher<'a> {
    pub module: Module<'a>,
    /// The address of the area.
    pub address: u64,
    pub sizes: Sizes,
    pub thread_words: ThreadWords,
}

/// A copied function, decoded and rewritten once more to find places in it.
pub struct Copied<'a> {
    function: Function<'a>,
    rewritten: Rewritten,
    address: u64,
}

impl Copied<'_> {
    /// The original address of the instruction at `address` in the new code.
    pub fn original_of(&self, address: u64) -> u64 {
        self.rewritten.original_of(&self.function, address.saturating_sub(self.address))
    }

    /// Where the instruction at the original `address` is in the full copy, if there is one, or in the light copy.
    pub fn copy_of(&self, address: u64, full: bool) -> Option<u64> {
        Some(self.address + self.rewritten.copy_of(&self.function, address, full)?)
    }
}

impl Patcher<'_> {
    pub fn set_hook(&self, area: &mut [u8], hook: u64) {
        header(area).hook = hook;
    }

    pub fn coverage(&self, area: &[u8]) -> Coverage {
        bytemuck::from_bytes::<Header>(&area[..size_of::<Header>()]).coverage
    }

    /// The addresses in the area that a change may write: the tables, and the room that no copy has taken.
    pub fn changeable(&self, area: &[u8]) -> [Range<u64>; 2] {
        let copies = self.address + tables_size(&self.module) as u64;
        let used = bytemuck::from_bytes::<Header>(&area[..size_of::<Header>()]).used;
        [self.address..copies, copies + u64::from(used)..self.address + self.sizes.area]
    }

    pub fn is_page_done(&self, area: &[u8], address: u64) -> bool {
        area[self.page_flag(address)] != 0
    }

    /// Rewrites the functions with bytes in the page at `address`, and gives what to write over their originals.
    pub fn rewrite_page(&self, area: &mut [u8], address: u64, choose: &dyn Fn(&Function<'_>) -> Probes) -> Vec<Patch> {
        let page = address / PAGE * PAGE;
        let (mut patches, mut coverage) = (Vec::new(), self.coverage(area));
        for index in self.module.functions_in(page..page + PAGE) {
            if self.record(area, index).state == state::UNSEEN {
                let record = self.rewrite_function(area, index, choose, &mut coverage, &mut patches);
                bytemuck::cast_slice_mut(&mut area[self.records()])[index] = record;
            }
        }
        area[self.page_flag(address)] = 1;
        header(area).coverage = coverage;
        patches
    }

    /// Whether the original at `address` is in a function that has whatever probes it needs.
    pub fn is_probed(&self, area: &[u8], address: u64) -> bool {
        self.module.function_at(address).is_some_and(|index| self.record(area, index).state >= state::UNCHANGED)
    }

    /// The copied function whose new code has `address`.
    pub fn copy_at<'a>(&'a self, area: &'a [u8], address: u64) -> Option<Copied<'a>> {
        let offset = address.checked_sub(self.address).filter(|&offset| offset < self.sizes.area)?;
        let offsets = (0..self.module.function_count()).map(|index| (self.record(area, index).offset, index));
        self.copied(area, offsets.filter(|&(start, _)| u64::from(start) <= offset).max()?.1)
    }

    /// The copied function whose original has `address`.
    pub fn copy_for<'a>(&'a self, area: &'a [u8], address: u64) -> Option<Copied<'a>> {
        self.copied(area, self.module.function_at(address)?)
    }

    fn copied<'a>(&'a self, area: &'a [u8], index: usize) -> Option<Copied<'a>> {
        let record = Some(self.record(area, index)).filter(|record| record.offset != 0)?;
        let function = Function::decode(&self.module, index, &|index| self.original(area, index)).ok()?;
        let layout = self.layout(index, record);
        Some(Copied { rewritten: copy::rewrite(&function, &layout)?, function, address: layout.code })
    }

    fn rewrite_function(
        &self,
        area: &mut [u8],
        index: usize,
        choose: &dyn Fn(&Function<'_>) -> Probes,
        coverage: &mut Coverage,
        patches: &mut Vec<Patch>,
    ) -> Record {
        let (start, original) = self.module.bytes_of(index);
        let without_copy = |state| Record { state, ..Record::zeroed() };
        if self.module.image.exempt.contains(&start) {
            return without_copy(state::UNCHANGED);
        }
        let Header { used, countdowns, .. } = *header(area);
        let function = match Function::decode(&self.module, index, &|index| self.original(area, index)) {
            Ok(function) => function,
            Err(Refusal::NothingToProbe) => return without_copy(state::UNCHANGED),
            Err(_) => {
                coverage.leave_alone(start);
                return without_copy(state::REFUSED);
            }
        };
        for callee in function.callees(&self.module) {
            if let Callee::Direct(address) = callee
                && self.module.function_at(address).is_none()
                && !self.module.image.exempt.contains(&address)
            {
                coverage.leave_alone(address);
            }
        }
        let state = match choose(&function) {
            Probes::Full if function.has_probes() => state::FULL,
            Probes::Light if function.has_loop_or_lock() => state::LIGHT,
            _ => {
                coverage.probed += 1;
                return without_copy(state::UNCHANGED);
            }
        };
        let record = Record { offset: tables_size(&self.module) as u32 + used, first_countdown: countdowns, state };
        let layout = self.layout(index, record);
        let code_offset = (layout.code - self.address) as usize;
        let fits = |rewritten: &Rewritten| {
            code_offset + rewritten.code.len() <= area.len()
                && u64::from(countdowns + rewritten.countdowns) * WORD_SIZE <= self.sizes.countdowns
        };
        let Some(rewritten) = copy::rewrite(&function, &layout).filter(fits) else {
            coverage.leave_alone(start);
            return without_copy(state::REFUSED);
        };
        area[record.offset as usize..][..original.len()].copy_from_slice(original);
        area[code_offset..][..rewritten.code.len()].copy_from_slice(&rewritten.code);
        let end = (code_offset + rewritten.code.len()).next_multiple_of(ALIGNMENT as usize);
        header(area).used = (end - tables_size(&self.module)) as u32;
        header(area).countdowns += rewritten.countdowns;
        if rewritten.misses_probes {
            coverage.leave_alone(start)
        } else {
            coverage.probed += 1
        }
        patches.extend(rewritten.patches);
        record
    }

    fn layout(&self, index: usize, record: Record) -> Layout {
        let original_length = self.module.bytes_of(index).1.len() as u64;
        let first_countdown = self.address + self.sizes.area + u64::from(record.first_countdown) * WORD_SIZE;
        Layout {
            code: (self.address + u64::from(record.offset) + original_length).next_multiple_of(ALIGNMENT),
            countdowns: (record.state == state::FULL).then_some(first_countdown),
            hook: self.address,
            thread_words: self.thread_words,
        }
    }

    fn original<'a>(&'a self, area: &'a [u8], index: usize) -> &'a [u8] {
        let (offset, now) = (self.record(area, index).offset as usize, self.module.bytes_of(index).1);
        if offset == 0 { now } else { &area[offset..][..now.len()] }
    }

    fn records(&self) -> Range<usize> {
        size_of::<Header>()..page_flags_offset(&self.module)
    }

    fn record(&self, area: &[u8], index: usize) -> Record {
        bytemuck::cast_slice(&area[self.records()])[index]
    }

    fn page_flag(&self, address: u64) -> usize {
        page_flags_offset(&self.module) + (address / PAGE - self.module.image.code().start / PAGE) as usize
    }
}

fn header(area: &mut [u8]) -> &mut Header {
    bytemuck::from_bytes_mut(&mut area[..size_of::<Header>()])
}
