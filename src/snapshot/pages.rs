//! Putting back the memory that a run wrote.
//!
//! All that the program can write is made read-only. The first write to a page faults; the page
//! is then copied, made writable, and from then on compared and put back after every run. So the
//! usual run makes no system call. A page that runs have stopped changing is protected again.

use alloc::vec::Vec;
use core::cell::{Cell, OnceCell};
use core::ffi::c_int;
use core::ops::Range;

use super::fixed_list::FixedList;
use super::frozen::Frozen;
use crate::sys::address_space::{self, PRIVATE, READ_WRITE, RUN_HEAP, WORKER_COPIES};
use crate::sys::arch::{self, Blocks};
use crate::sys::{PAGE, main_stack};

/// The most pages that runs may write between them; a run that needs more is made in a fork.
const CAPACITY: usize = 1 << 18;
/// Protecting a page and taking its fault again costs about as much as comparing it this many times.
const IDLE_RUNS: u64 = 512;

/// Only a sanitizer's shadow memory is larger. Its runtime would check the `memcpy` of a restore, and object.
const LARGEST_REGION: usize = 1 << 40;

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
    /// Its first contents: at `copy`, or the page of zeros.
    original: usize,
    blocks: Blocks,
    copy: usize,
    /// The kernel writes it, so it must never be protected.
    pinned: bool,
}

/// A thread's stack, whose lowest `guard` bytes are inaccessible.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stack {
    start: usize,
    end: usize,
    guard: usize,
}

/// The fault handler calls [`Pages::written`] in the middle of any other method, so all take `&self`.
pub struct Pages {
    /// The memory of the snapshot, by address.
    regions: OnceCell<Vec<Region>>,
    /// Its anonymous memory that cannot be written, such as the guard page of a stack.
    guards: OnceCell<Vec<Range<usize>>>,
    /// By address.
    stacks: FixedList<Stack>,
    /// The first `live` are in use, and the others keep their copies.
    written: FixedList<Written>,
    live: Cell<usize>,
    restores: Cell<u64>,
    copies: Cell<usize>,
    /// The lowest page of the main stack. While it is read-only the stack cannot grow unseen.
    stack_floor: Cell<usize>,
    /// How often stacks have been unmapped to make room for others.
    pub stacks_replaced: Cell<u64>,
    pub frozen: Frozen,
    /// What the kernel writes unasked.
    pinned: Cell<(usize, usize)>,
}

fn protect(range: Range<usize>, protection: c_int) -> bool {
    // SAFETY: a write to what this protects is absorbed by `written`, and the kernel's writes are prepared for.
    unsafe { address_space::protect(range, protection) }
}

impl Pages {
    pub fn new() -> Pages {
        Pages {
            regions: OnceCell::new(),
            guards: OnceCell::new(),
            stacks: FixedList::with_capacity(CAPACITY),
            written: FixedList::with_capacity(CAPACITY),
            live: Cell::default(),
            restores: Cell::default(),
            copies: Cell::default(),
            stack_floor: Cell::default(),
            stacks_replaced: Cell::default(),
            frozen: Frozen::default(),
            pinned: Cell::default(),
        }
    }

    fn regions(&self) -> &[Region] {
        self.regions.get().map_or(&[], Vec::as_slice)
    }

    #[inline]
    fn live(&self) -> &[Cell<Written>] {
        &self.written.items()[..self.live.get()]
    }

    #[inline]
    pub fn is_tracking(&self) -> bool {
        self.copies.get() != 0
    }

    /// Starts to track the program's memory and the parts of ours in `own`. `pinned` is what the kernel writes unasked.
    pub fn track(&self, own: &[Range<usize>], pinned: Range<usize>) -> Option<()> {
        self.grow_main_stack()?;
        let (mut regions, mut guards) = (Vec::new(), Vec::new());
        for mapping in address_space::mappings()? {
            if mapping.is_main_stack {
                self.stack_floor.set(mapping.range.start);
            }
            if mapping.protection & libc::PROT_WRITE != 0 && !address_space::ALL.contains(&mapping.range.start) {
                (!mapping.shared && mapping.range.len() <= LARGEST_REGION).then_some(())?;
                regions.push(Region { range: mapping.range, protection: mapping.protection });
            } else if mapping.is_anonymous && mapping.protection & libc::PROT_EXEC == 0 {
                guards.push(mapping.range);
            }
        }
        let own = own.iter().map(|range| range.start..range.end.next_multiple_of(PAGE));
        regions.extend(own.map(|range| Region { range, protection: READ_WRITE }));
        regions.sort_unstable_by_key(|region| region.range.start);
        self.regions.set(regions).ok()?;
        self.guards.set(guards).ok()?;
        self.copies.set(address_space::map(WORKER_COPIES, CAPACITY * PAGE, READ_WRITE)?);
        // Pinned pages are left out from the start: the kernel may write them at any moment.
        let pinned = pinned.start & !(PAGE - 1)..pinned.end.next_multiple_of(PAGE);
        self.pinned.set((pinned.start, pinned.end));
        pinned.clone().step_by(PAGE).try_for_each(|page| self.remember(page, true))?;
        for Region { range, protection } in self.regions() {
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
        let size = main_stack::extent().len().min(MOST) & !(PAGE - 1);
        // SAFETY: the kernel only reads a path there, and an address that it refuses is no harm.
        unsafe { raw_syscall!(libc::SYS_access, mapped.end - size, 0) };
        Some(())
    }

    /// Makes everything writable, in a fork that will never be restored.
    pub fn stop_tracking(&self) {
        for region in self.regions() {
            protect(region.range.clone(), region.protection);
        }
        for stack in self.stacks.iter() {
            protect(stack.start + stack.guard..stack.end, READ_WRITE);
        }
    }

    /// The protection that the program knows `address` to have, if we track it.
    fn protection_of(&self, address: usize) -> Option<c_int> {
        let region = self.regions().get(self.regions().partition_point(|region| region.range.end <= address));
        region.filter(|region| region.range.contains(&address)).map(|region| region.protection).or_else(|| {
            let stack = self.stacks.get(self.stacks.partition_point(|stack| stack.end <= address))?;
            (address >= stack.start + stack.guard).then_some(READ_WRITE)
        })
    }

    pub fn tracks(&self, address: usize) -> bool {
        self.protection_of(address).is_some()
    }

    /// Whether the snapshot has data or a guard at `address`, and not a file's code or constants.
    pub fn holds_data(&self, address: usize) -> bool {
        self.tracks(address) || self.guards.get().into_iter().flatten().any(|guard| guard.contains(&address))
    }

    pub fn may_be_frozen(&self, address: usize) -> bool {
        self.frozen.is_in_use() && RUN_HEAP.contains(&address)
    }

    /// Protects a page that has been written, or one of a heap that has grown, until it is written again or thawed.
    /// Every page has to be thawed before a restore.
    pub fn freeze(&self, page: usize) -> bool {
        let (pinned, protection) = (self.pinned.get(), self.protection_of(page).unwrap_or(READ_WRITE));
        !(pinned.0..pinned.1).contains(&page)
            && self.frozen.freeze(page, || protect(page..page + PAGE, protection & !libc::PROT_WRITE))
    }

    /// Makes a page writable if it is frozen, and then says whether the kernel agreed.
    pub fn thaw(&self, page: usize) -> Option<bool> {
        self.frozen.thaw(page).then(|| protect(page..page + PAGE, self.protection_of(page).unwrap_or(READ_WRITE)))
    }

    /// Deals with a fault at `address`.
    pub fn written(&self, address: usize) -> Fault {
        let page = address & !(PAGE - 1);
        if let Some(is_writable) = self.thaw(page) {
            return if is_writable { Fault::Absorbed } else { Fault::Beyond };
        }
        let floor = self.stack_floor.get();
        if (floor.saturating_sub(1 << 20)..=floor).contains(&page) && self.is_tracking() {
            return Fault::Beyond;
        }
        let Some(protection) = self.protection_of(page) else { return Fault::Foreign };
        if self.remember(page, false).is_some() && protect(page..page + PAGE, protection) {
            Fault::Absorbed
        } else {
            Fault::Beyond
        }
    }

    fn remember(&self, page: usize, pinned: bool) -> Option<()> {
        let live = self.live.get();
        if live == self.written.items().len() {
            let copy = self.copies.get() + live * PAGE;
            self.written.push(Written { page, original: 0, blocks: Blocks::default(), copy, pinned })?;
        }
        let entry = &self.written.items()[live];
        let copy = entry.get().copy;
        // SAFETY: the page is readable, and the copy is this entry's own.
        let (original, blocks) = unsafe {
            let blocks = Blocks::of(&*(page as *const _));
            if blocks.are_all_zero() {
                (ZEROS.0.as_ptr() as usize, blocks)
            } else {
                (copy as *mut u8).copy_from_nonoverlapping(page as *const u8, PAGE);
                (copy, blocks)
            }
        };
        entry.set(Written { page, original, blocks, copy, pinned });
        self.live.set(live + 1);
        Some(())
    }

    #[inline]
    pub fn written_count(&self) -> usize {
        self.live.get()
    }

    /// Each writable page, and where its first contents are. Only a restore changes the order.
    pub fn originals(&self) -> impl Iterator<Item = (usize, usize)> {
        self.live().iter().map(Cell::get).map(|written| (written.page, written.original))
    }

    /// Puts every page back as it first was.
    #[inline]
    pub fn restore(&self) {
        let restore = |written: &Cell<Written>| {
            let written = written.as_ptr();
            // SAFETY: no run is under way, and the page is writable, so no fault handler can touch the entry meanwhile.
            unsafe { arch::restore_page((*written).page, (*written).original, &mut (*written).blocks) };
        };
        // The pages seldom all fit in the cache, but those that the last restore ended with are still there.
        if self.restores.get().is_multiple_of(2) {
            self.live().iter().for_each(restore);
        } else {
            self.live().iter().rev().for_each(restore);
        }
        self.restores.update(|restores| restores + 1);
        if self.restores.get().is_multiple_of(IDLE_RUNS) {
            self.protect_stale();
        }
    }

    #[cold]
    fn protect_stale(&self) {
        for (index, entry) in self.live().iter().enumerate().rev() {
            let mut written = entry.get();
            let (page, is_stale) = (written.page, !written.blocks.cool_down() && !written.pinned);
            entry.set(written);
            let read_only = self.protection_of(page).map(|protection| protection & !libc::PROT_WRITE);
            if is_stale && read_only.is_some_and(|read_only| protect(page..page + PAGE, read_only)) {
                self.forget(index);
            }
        }
    }

    fn forget(&self, index: usize) {
        self.live.update(|live| live - 1);
        self.written.items()[index].swap(&self.written.items()[self.live.get()]);
    }

    #[inline]
    pub fn has_stack(&self, range: &Range<usize>, guard: usize) -> bool {
        let index = self.stacks.partition_point(|known| known.start < range.start);
        self.stacks.get(index) == Some(Stack { start: range.start, end: range.end, guard })
    }

    /// Maps a stack in place of those that earlier runs had from there on.
    pub fn add_stack(&self, range: Range<usize>, guard: usize, tracked: bool) -> bool {
        let kept = self.stacks.partition_point(|known| known.end <= range.start);
        if let (Some(first), Some(last)) = (self.stacks.get(kept), self.stacks.items().last().map(Cell::get)) {
            let dropped = first.start..last.end;
            (0..self.live.get()).rev().for_each(|index| {
                let page = self.live()[index].get().page;
                if dropped.contains(&page) {
                    self.frozen.thaw(page);
                    self.forget(index);
                }
            });
            self.stacks.truncate(kept);
            self.stacks_replaced.update(|count| count + 1);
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
        mapped
            && protect(range.start + guard..range.end, if tracked { libc::PROT_READ } else { READ_WRITE })
            && self.stacks.push(Stack { start: range.start, end: range.end, guard }).is_some()
    }
}
