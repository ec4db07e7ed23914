//! Hashes of the program's state, which tell a loop that waits from a loop that works.
//!
//! A loop *waits* if a round leaves the thread's registers and stack, and all other memory, as it found them. Every
//! verdict on a loop rests on this one definition. The memory includes libc's, and excludes the library's own.

use alloc::vec::Vec;
use core::ops::Range;

use unthread_engine::mix;
use unthread_engine::model::ThreadId;

use super::{entry, task};
use crate::cx::Cx;
use crate::snapshot::{self, Phase};
use crate::sys::address_space::{self, ALL, STACKS};
use crate::sys::glibc::Descriptor;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscalls::{Arg, Syscall};
use crate::sys::{PAGE, arch, modules};

const WORD: usize = size_of::<u64>();

/// The program's system calls, and those of them that moved data. Only changes of these counts matter.
#[unsafe(link_section = ".data.unthread_hot")]
static CALLS: ProcessCell<(u64, u64)> = ProcessCell::new((0, 0));

#[inline]
pub fn count_call(row: &Syscall, result: isize) {
    let is_data = |arg: &Arg| matches!(arg, Arg::Bytes(_) | Arg::Vectors(_) | Arg::Message(_) | Arg::Messages(_));
    let moved_data = result > 0 && row.args.iter().any(is_data);
    CALLS.update(|(calls, transfers)| (calls + 1, transfers + u64::from(moved_data)));
}

#[inline]
pub fn system_calls() -> u64 {
    CALLS.get().0
}

/// A hash of the registers that the running thread has entered the library with, and of the top `depth` bytes of its
/// stack. It leaves out the vector registers.
#[inline]
pub fn locals(depth: usize) -> u64 {
    let entry = entry();
    let probed = arch::with_probed_state(entry.stack, |state| fold(0, state));
    fold(stack(0..depth) ^ probed, &entry.registers.map(|register| register as u64))
}

/// A hash of the running thread's stack, and of the registers that outlast a call. The others may hold the library's values.
pub fn lasting_locals() -> u64 {
    fold(stack(0..usize::MAX), &entry().registers.map(|register| register as u64))
}

/// A hash of what [`locals`] leaves out of the running thread's own state.
pub fn other_locals(depth: usize) -> u64 {
    arch::with_probed_vectors(entry().stack, |vectors| fold(stack(depth..usize::MAX), vectors))
}

#[inline]
fn fold(start: u64, words: &[u64]) -> u64 {
    words.iter().fold(start, |hash, &word| mix(hash, word).wrapping_add(hash))
}

/// A hash of the running thread's stack, between two distances from its stack pointer.
#[inline]
fn stack(distances: Range<usize>) -> u64 {
    let (pointer, bounds) = (entry().stack, task::running_stack());
    // A signal handler or a coroutine may be on another stack, which then counts as ordinary memory.
    let size = if bounds.contains(&pointer) { bounds.end - pointer } else { 0 };
    (distances.start / WORD..distances.end.min(size) / WORD).fold(pointer as u64, |hash, index| {
        // SAFETY: the word is between the stack pointer and the top of the running thread's stack.
        mix(hash, unsafe { (pointer as *const u64).add(index).read_unaligned() }).wrapping_add(hash)
    })
}

/// A hash of the program's writable memory without the stacks of `threads`, and of its count of reads and writes
/// through the kernel.
///
/// It is a sum with a term for each word. So the difference of two hashes depends only on the words that changed
/// between them, and the differences of changes that undo each other add up to zero.
pub fn memory(cx: &Cx, threads: &[ThreadId]) -> u64 {
    let mut left_out = Vec::from([
        ALL.start..STACKS.start,
        STACKS.end..ALL.end,
        modules::own_data(),
        cx.tasks[ThreadId::MAIN].descriptor.written_by_kernel(),
    ]);
    for &id in threads {
        left_out.push(task::stack_bounds(cx, id));
        left_out.extend(arch::own_tls(cx.tasks[id].descriptor.0));
    }
    let mut sum = 0_u64;
    let mut add_page = |page: usize, original: Option<usize>| {
        // SAFETY: both callers below give a page that is readable, and an original of the same size.
        let (now, original) =
            unsafe { (&*(page as *const Page), original.map_or(&ZEROS, |original| &*(original as *const Page))) };
        sum = sum.wrapping_add(page_terms(page, now, original, &left_out));
    };
    // A run from a snapshot knows the few pages that it has written.
    let worker = snapshot::in_phase(Phase::InProcess);
    if let Some(worker) = worker {
        worker.pages.originals().for_each(|(page, original)| add_page(page, Some(original)));
    }
    if !snapshot::has_mapped_nothing(cx) || cx.undo.heap_end() != cx.undo.first_heap_end() {
        let is_tracked = |address| worker.is_some() && snapshot::is_tracked(address);
        let mappings = address_space::mappings();
        // Memory that cannot be listed has to count as changed.
        CALLS.update(|(calls, transfers)| (calls, transfers + u64::from(mappings.is_none())));
        for mapping in mappings.into_iter().flatten() {
            let Range { start, end } = mapping.range;
            let is_left_out = left_out.iter().any(|range| range.start <= start && end <= range.end);
            if mapping.protection & libc::PROT_WRITE != 0 && !is_left_out {
                address_space::each_resident_page(start..end, |page| {
                    if !is_tracked(page) && arch::can_read(page) {
                        add_page(page, None);
                    }
                });
            }
        }
    }
    sum.wrapping_add(CALLS.get().1)
}

/// The terms of [`memory`] for the running thread's static TLS.
pub fn thread_locals() -> u64 {
    let descriptor = Descriptor::running();
    let own = arch::own_tls(descriptor.0);
    let addresses = (descriptor.area().start.next_multiple_of(WORD)..descriptor.0).step_by(WORD);
    addresses.filter(|address| !own.iter().any(|range| range.contains(address))).fold(0, |sum, address| {
        // SAFETY: the word is in the running thread's TLS.
        sum.wrapping_add(term(address, unsafe { (address as *const u64).read() }))
    })
}

#[inline]
fn term(address: usize, word: u64) -> u64 {
    if word == 0 { 0 } else { mix(mix(address as u64, word), word) }
}

type Page = [u64; PAGE / WORD];
static ZEROS: Page = [0; _];

/// The sum of the terms of the words in `now`, less that of those in `original`.
fn page_terms(page: usize, now: &Page, original: &Page, left_out: &[Range<usize>]) -> u64 {
    const LINE: usize = 8;
    let overlapping = || left_out.iter().filter(|range| range.start < page + PAGE && page < range.end);
    if overlapping().any(|range| range.start <= page && page + PAGE <= range.end) {
        return 0;
    }
    let is_whole = overlapping().next().is_none();
    let mut sum = 0_u64;
    let lines = now.as_chunks::<LINE>().0.iter().zip(original.as_chunks::<LINE>().0);
    for (line, (now, original)) in lines.enumerate() {
        if now.iter().zip(original).fold(0, |differences, (now, original)| differences | now ^ original) == 0 {
            continue;
        }
        for index in (0..LINE).filter(|&index| now[index] != original[index]) {
            let address = page + (line * LINE + index) * WORD;
            if is_whole || !overlapping().any(|range| range.start < address + WORD && address < range.end) {
                sum = sum.wrapping_add(term(address, now[index]).wrapping_sub(term(address, original[index])));
            }
        }
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_has_the_same_difference_whatever_else_the_page_holds() {
        let with = |words: &[(usize, u64)]| {
            let mut page = ZEROS;
            words.iter().for_each(|&(index, word)| page[index] = word);
            page
        };
        let terms = |words, original: &Page| page_terms(PAGE, &with(words), original, &[0..PAGE + WORD, 0..0]);
        let difference = terms(&[(9, 2)], &ZEROS).wrapping_sub(terms(&[(9, 1)], &ZEROS));
        assert_ne!(difference, 0);
        assert_eq!(terms(&[(9, 2), (10, 7)], &with(&[(9, 1), (10, 7)])), difference);
        assert_ne!(terms(&[(9, 1), (10, 2)], &with(&[(9, 2), (10, 1)])), 0);
        assert_eq!(terms(&[(0, 5)], &ZEROS), 0);
    }
}
