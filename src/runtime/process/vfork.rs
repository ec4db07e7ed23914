//! The memory that the child of a `vfork` shares with its parent.
//!
//! That memory holds the scheduler, so the child gets a copy. Before the child ends or executes a program, it leaves
//! what it has written in a buffer, from which the parent takes it.

use alloc::vec::Vec;
use core::ffi::c_int;
use core::ops::Range;

use crate::cx::Cx;
use crate::io::inheritance;
use crate::processes::relatives;
use crate::sched::{entry, mappings, task};
use crate::sys::address_space::{self, ALL};
use crate::sys::glibc::Descriptor;
use crate::sys::process_cell::ProcessCell;
use crate::sys::user::{self, User};
use crate::sys::{PAGE, modules};

/// The kernel fills the buffer's pages only as they are used.
const MOST_PAGES: usize = 1024;
/// So much above the stack pointer is passed on even where the kernel does not say which pages have been written.
const FRAMES: usize = 32 << 10;
/// Larger mappings are reserves, such as a sanitizer's, and take too long to look through.
const LARGEST_MAPPING: usize = 4 << 30;

#[repr(C)]
struct Writes {
    is_written: bool,
    /// How many of `held` count; more than fit stands for all.
    held_count: usize,
    held: [u32; 1024],
    count: usize,
    pieces: [Piece; MOST_PAGES],
}

/// Bytes within one page.
#[repr(C)]
struct Piece {
    address: usize,
    length: usize,
    bytes: [u8; PAGE],
}

/// A mapping of [`Writes`] that parent and child share.
#[derive(Clone, Copy)]
pub struct Buffer {
    address: usize,
    /// The program's stack pointer at the call. The library's frames are below it.
    stack: usize,
    mapping_changes: u64,
}

static IN_CHILD: ProcessCell<Option<Buffer>> = ProcessCell::new(None);

impl Buffer {
    pub fn new(cx: &Cx) -> Result<Buffer, c_int> {
        let address = address_space::map_for_forks(0, size_of::<Writes>()).ok_or(libc::ENOMEM)?;
        Ok(Buffer { address, stack: entry().stack, mapping_changes: mappings::changes(cx) })
    }

    /// Makes the child's writes, and gives the descriptions that the child still holds, or None for all.
    pub fn apply(self) -> Option<Vec<u32>> {
        // SAFETY: a mapping of this size that began as zeros, and that the child has done with.
        let writes = unsafe { &*(self.address as *const Writes) };
        for piece in writes.pieces.iter().take(writes.count).filter(|it| user::is_writable(it.address, it.length)) {
            // SAFETY: it is the program's memory, and no thread of this process has run since the child got its copy.
            let mut place = unsafe { User::at(piece.address) };
            place.bytes_mut(piece.length).copy_from_slice(&piece.bytes[..piece.length]);
        }
        let held = writes.held.get(..writes.held_count).filter(|_| writes.is_written).map(Vec::from);
        // SAFETY: the buffer has been read.
        unsafe { address_space::unmap(self.address..self.address + size_of::<Writes>()) };
        held
    }

    /// The parts of the program's memory that this process may have written since the `vfork`.
    fn written(self, cx: &Cx) -> Vec<Range<usize>> {
        let stack = task::running_stack();
        let (data, thread_area) = (modules::own_data(), Descriptor::running().area());
        // A stack that the program has made has no known end, and the library's state may lie just above it.
        let ends = [stack.end, data.start, thread_area.start].into_iter().filter(|&end| end > self.stack);
        let frames_end = ends.fold(self.stack + FRAMES, usize::min);

        let mut written = Vec::from_iter(core::iter::once(self.stack..frames_end));
        // The parent lacks what has been mapped since, and the allocator's variables may point there.
        if mappings::changes(cx) == self.mapping_changes {
            let ours = [ALL, data, thread_area, self.stack - FRAMES * 8..frames_end];
            let is_programs =
                |page: &Range<usize>| ours.iter().all(|own| own.end <= page.start || page.end <= own.start);
            let ranges = address_space::mappings().into_iter().flatten().filter(|mapping| {
                let is_writable = !mapping.shared && mapping.protection & libc::PROT_WRITE != 0;
                is_writable && mapping.range.len() <= LARGEST_MAPPING && !ALL.contains(&mapping.range.start)
            });
            let pages = address_space::unshared_pages(ranges.map(|mapping| mapping.range));
            written.extend(pages.into_iter().map(|page| page..page + PAGE).filter(is_programs));
        }
        written
    }
}

/// In a new process, whose parent waits in `vfork` if there is a `buffer`.
pub fn start_child(buffer: Option<Buffer>) {
    IN_CHILD.set(buffer);
}

pub fn is_in_child() -> bool {
    IN_CHILD.get().is_some()
}

/// The process is about to end or to be replaced. If it came from `vfork`, its parent is waiting for that.
#[inline]
pub fn pass_writes_to_parent(cx: &Cx) {
    IN_CHILD.get().into_iter().for_each(|buffer| fill(cx, buffer));
}

#[cold]
fn fill(cx: &Cx, buffer: Buffer) {
    // SAFETY: the mapping of a buffer, which the parent reads only after this process has ended or been replaced.
    let writes = unsafe { &mut *(buffer.address as *mut Writes) };
    let held = inheritance::surviving_exec(cx);
    writes.held.iter_mut().zip(&held).for_each(|(slot, &id)| *slot = id);
    writes.held_count = if relatives::has_had_children() { usize::MAX } else { held.len() };
    let by_page = |range: Range<usize>| {
        let pages = (range.start & !(PAGE - 1)..range.end).step_by(PAGE);
        pages.map(move |page| page.max(range.start)..(page + PAGE).min(range.end))
    };
    let pieces = buffer.written(cx).into_iter().flat_map(by_page).filter(|it| user::is_writable(it.start, it.len()));
    writes.count = 0;
    for (piece, range) in writes.pieces.iter_mut().zip(pieces) {
        (piece.address, piece.length) = (range.start, range.len());
        // SAFETY: the range is mapped.
        piece.bytes[..range.len()].copy_from_slice(unsafe { User::at(range.start) }.bytes(range.len()));
        writes.count += 1;
    }
    writes.is_written = true;
}
