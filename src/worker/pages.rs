//! Putting back the memory that a run wrote.
//!
//! All that the program can write is made read-only. The first write to a page faults; the page
//! is then copied, made writable, and from then on compared and put back after every run. So the
//! usual run makes no system call. A page that runs have stopped changing is protected again.

use alloc::vec::Vec;
use core::ffi::c_int;
use core::ops::Range;

use crate::sys::PAGE;
use crate::sys::address_space::{self, PRIVATE, READ_WRITE, WORKER_COPIES};
use crate::sys::arch::{self, Blocks};

/// The most pages that runs may write between them; a run that needs more is made in a fork.
const CAPACITY: usize = 1 << 18;
/// Protecting a page and taking its fault again costs about as much as comparing it this many times.
const IDLE_RUNS: u64 = 256;

#[repr(align(4096))]
struct ZeroPage([u8; PAGE]);
static ZEROS: ZeroPage = ZeroPage([0; PAGE]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Absorbed,
    /// It is the program's own.
    Foreign,
    /// It is ours, but we cannot keep track of it.
    Beyond,
}

struct Region {
    range: Range<usize>,
    protection: c_int,
}

/// A page that is writable now.
#[derive(Clone, Copy)]
struct Written {
    page: usize,
    /// Its first contents: at `room`, or the page of zeros.
    original: usize,
    blocks: Blocks,
    room: usize,
    /// The kernel writes it, so it must never be protected.
    pinned: bool,
}

#[derive(Default)]
pub struct Pages {
    /// The memory of the snapshot, by address.
    regions: Vec<Region>,
    /// Threads' stacks with the size of their guards, by address.
    stacks: Vec<(Range<usize>, usize)>,
    /// The first `live` are in use, and the others keep their rooms. It never grows past its capacity, as faults cannot allocate.
    written: Vec<Written>,
    live: usize,
    restores: u64,
    rooms: usize,
    /// The lowest page of the main stack. While it is read-only the stack cannot grow unseen.
    stack_floor: usize,
    /// How often stacks have been unmapped to make room for others.
    pub stacks_replaced: u64,
}

fn protect(range: Range<usize>, protection: c_int) -> bool {
    // SAFETY: a write to what this protects is absorbed by `written`, and the kernel's writes are prepared for.
    unsafe { address_space::protect(range, protection) }
}

impl Pages {
    #[inline]
    pub fn is_tracking(&self) -> bool {
        self.rooms != 0
    }

    /// Starts to track the program's memory and the parts of ours in `own`. `pinned` is what the kernel writes unasked.
    pub fn track(&mut self, own: &[Range<usize>], pinned: Range<usize>) -> Option<()> {
        self.grow_main_stack()?;
        for mapping in address_space::mappings()? {
            if mapping.is_main_stack {
                self.stack_floor = mapping.range.start;
            }
            if mapping.protection & libc::PROT_WRITE != 0 && !address_space::ALL.contains(&mapping.range.start) {
                (!mapping.shared).then_some(())?;
                self.regions.push(Region { range: mapping.range, protection: mapping.protection });
            }
        }
        let own = own.iter().map(|range| range.start..range.end.next_multiple_of(PAGE));
        self.regions.extend(own.map(|range| Region { range, protection: READ_WRITE }));
        self.regions.sort_unstable_by_key(|region| region.range.start);
        self.written.reserve_exact(CAPACITY);
        self.rooms = address_space::map(WORKER_COPIES, CAPACITY * PAGE, READ_WRITE)?;
        // Pinned pages are left out from the start: the kernel may write them at any moment.
        let pinned = pinned.start & !(PAGE - 1)..pinned.end.next_multiple_of(PAGE);
        pinned.clone().step_by(PAGE).try_for_each(|page| self.remember(page, true))?;
        for Region { range, protection } in &self.regions {
            for part in [range.start..range.end.min(pinned.start), range.start.max(pinned.end)..range.end] {
                if !part.is_empty() && !protect(part, protection & !libc::PROT_WRITE) {
                    self.stop_tracking();
                    return None;
                }
            }
        }
        Some(())
    }

    /// The kernel maps the main stack as it is used, so use its far end now.
    fn grow_main_stack(&self) -> Option<()> {
        const MOST: usize = 64 << 20;
        let mapped = address_space::mappings()?.into_iter().find(|mapping| mapping.is_main_stack)?.range;
        let size = crate::runtime::stack::of_main().len().min(MOST) & !(PAGE - 1);
        // SAFETY: the kernel only reads a path there, and an address that it refuses is no harm.
        unsafe { raw_syscall!(libc::SYS_access, mapped.end - size, 0) };
        Some(())
    }

    /// Makes everything writable, in a fork that will never be restored.
    pub fn stop_tracking(&self) {
        for region in &self.regions {
            protect(region.range.clone(), region.protection);
        }
        for (range, guard) in &self.stacks {
            protect(range.start + guard..range.end, READ_WRITE);
        }
    }

    /// The protection that the program knows `address` to have, if we track it.
    fn protection_of(&self, address: usize) -> Option<c_int> {
        let region = self.regions.get(self.regions.partition_point(|region| region.range.end <= address));
        region.filter(|region| region.range.contains(&address)).map(|region| region.protection).or_else(|| {
            let (range, guard) = self.stacks.get(self.stacks.partition_point(|(range, _)| range.end <= address))?;
            (address >= range.start + guard).then_some(READ_WRITE)
        })
    }

    pub fn tracks(&self, address: usize) -> bool {
        self.protection_of(address).is_some()
    }

    /// Deals with a fault at `address`.
    pub fn written(&mut self, address: usize) -> Fault {
        let page = address & !(PAGE - 1);
        if (self.stack_floor.saturating_sub(1 << 20)..=self.stack_floor).contains(&page) && self.is_tracking() {
            return Fault::Beyond;
        }
        let Some(protection) = self.protection_of(page) else { return Fault::Foreign };
        if self.remember(page, false).is_some() && protect(page..page + PAGE, protection) {
            Fault::Absorbed
        } else {
            Fault::Beyond
        }
    }

    fn remember(&mut self, page: usize, pinned: bool) -> Option<()> {
        if self.live == self.written.len() {
            (self.live < CAPACITY).then_some(())?;
            self.written.push(Written {
                page,
                original: 0,
                blocks: Blocks::default(),
                room: self.rooms + self.live * PAGE,
                pinned,
            });
        }
        let room = self.written[self.live].room;
        // SAFETY: the page is readable, and the room is this entry's own.
        let (original, blocks) = unsafe {
            let blocks = Blocks::of(&*(page as *const _));
            if blocks.are_all_zero() {
                (ZEROS.0.as_ptr() as usize, blocks)
            } else {
                (room as *mut u8).copy_from_nonoverlapping(page as *const u8, PAGE);
                (room, blocks)
            }
        };
        self.written[self.live] = Written { page, original, blocks, room, pinned };
        self.live += 1;
        Some(())
    }

    #[inline]
    pub fn written_count(&self) -> usize {
        self.live
    }

    /// Each writable page, and where its first contents are. Only a restore changes the order.
    pub fn originals(&self) -> impl Iterator<Item = (usize, usize)> {
        self.written[..self.live].iter().map(|written| (written.page, written.original))
    }

    /// Puts every page back as it first was.
    #[inline]
    pub fn restore(&mut self) {
        for written in &mut self.written[..self.live] {
            // SAFETY: no run is under way, and the page has been made writable, unless it is still as it was.
            unsafe { arch::restore_page(written.page, written.original, &mut written.blocks) };
        }
        self.restores += 1;
        if self.restores.is_multiple_of(IDLE_RUNS) {
            self.protect_stale();
        }
    }

    #[cold]
    fn protect_stale(&mut self) {
        for index in (0..self.live).rev() {
            let Written { page, pinned, ref mut blocks, .. } = self.written[index];
            let is_stale = !blocks.cool_down() && !pinned;
            let read_only = self.protection_of(page).map(|protection| protection & !libc::PROT_WRITE);
            if is_stale && read_only.is_some_and(|read_only| protect(page..page + PAGE, read_only)) {
                self.forget(index);
            }
        }
    }

    fn forget(&mut self, index: usize) {
        self.live -= 1;
        self.written.swap(index, self.live);
    }

    #[inline]
    pub fn has_stack(&self, range: &Range<usize>, guard: usize) -> bool {
        let index = self.stacks.partition_point(|(known, _)| known.start < range.start);
        self.stacks.get(index).is_some_and(|known| known.0 == *range && known.1 == guard)
    }

    /// Maps a stack in place of those that earlier runs had from there on.
    pub fn add_stack(&mut self, range: Range<usize>, guard: usize, tracked: bool) -> bool {
        let kept = self.stacks.partition_point(|(known, _)| known.end <= range.start);
        if let (Some((first, _)), Some((last, _))) = (self.stacks.get(kept), self.stacks.last()) {
            let dropped = first.start..last.end;
            (0..self.live).rev().for_each(|index| {
                if dropped.contains(&self.written[index].page) {
                    self.forget(index);
                }
            });
            self.stacks.truncate(kept);
            self.stacks_replaced += 1;
            // SAFETY: a run takes stacks in order of address, so this run has none of these.
            unsafe { address_space::unmap(dropped) };
        }
        // SAFETY: the range is in the part of the address space that is kept for stacks, and is now free.
        let mapped = unsafe {
            let start = raw_syscall!(
                libc::SYS_mmap,
                range.start,
                range.len(),
                libc::PROT_NONE,
                PRIVATE | libc::MAP_FIXED,
                -1isize,
                0
            );
            raw_syscall!(libc::SYS_madvise, range.start, range.len(), libc::MADV_NOHUGEPAGE);
            start as usize == range.start
        };
        let added =
            mapped && protect(range.start + guard..range.end, if tracked { libc::PROT_READ } else { READ_WRITE });
        self.stacks.extend(added.then_some((range, guard)));
        added
    }
}
