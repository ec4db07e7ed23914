//! What a run has changed in the kernel, and changing it back: descriptors, mappings and the heap's end.

use alloc::vec::Vec;
use core::ffi::{c_int, c_long};
use core::ops::Range;

use crate::sys::syscalls::{self, Effect};
use crate::sys::user::User;
use crate::sys::{PAGE, address_space, syscall};

#[derive(Default)]
pub struct Undo {
    descriptors: Vec<c_int>,
    mappings: Vec<Range<usize>>,
    /// The end of the heap at the start of every run, and now.
    heap_end: Range<usize>,
    /// Where standard input is at the start of every run.
    input_offset: isize,
    pub input_moved: bool,
}

fn seek_input(offset: isize, whence: c_int) -> isize {
    // SAFETY: no pointers.
    unsafe { raw_syscall!(libc::SYS_lseek, 0, offset, whence) }
}

fn set_heap_end(end: usize) -> usize {
    // SAFETY: zero only asks, and any other end is one that the restored allocator expects.
    unsafe { raw_syscall!(libc::SYS_brk, end) as usize }
}

fn pages(start: usize, length: usize) -> Range<usize> {
    start..start.saturating_add(length).checked_next_multiple_of(PAGE).unwrap_or(usize::MAX)
}

impl Undo {
    /// Notes the state that every run starts from.
    pub fn begin(&mut self) {
        let end = set_heap_end(0);
        self.heap_end = end..end;
        self.input_offset = seek_input(0, libc::SEEK_CUR);
    }

    /// Whether the kernel is as the snapshot left it, apart from the heap's end.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.descriptors.is_empty() && self.mappings.is_empty() && !self.input_moved
    }

    #[inline]
    pub fn heap_end(&self) -> usize {
        self.heap_end.end
    }

    /// Moves the heap's end as a run might, and says whether the kernel agreed.
    pub fn move_heap_end(&mut self, end: usize) -> bool {
        self.heap_end.end = set_heap_end(end);
        self.heap_end.end == end
    }

    pub fn first_heap_end(&self) -> usize {
        self.heap_end.start
    }

    /// Whether the run has opened this descriptor.
    pub fn has_opened(&self, fd: c_int) -> bool {
        self.descriptors.contains(&fd)
    }

    #[inline]
    pub fn has_mappings(&self) -> bool {
        !self.mappings.is_empty()
    }

    /// Whether the run has mapped all of this.
    pub fn has_mapped(&self, start: usize, length: usize) -> bool {
        let wanted = pages(start, length);
        let grown = self.heap_end.start.next_multiple_of(PAGE)..self.heap_end.end;
        self.mappings.iter().chain([&grown]).any(|ours| ours.start <= wanted.start && wanted.end <= ours.end)
    }

    /// Records a call that has succeeded.
    pub fn note(&mut self, number: c_long, args: &[usize; 6], result: usize) {
        match syscalls::describe(number, args).effect {
            Effect::Opens | Effect::NewDescriptor | Effect::Duplicates => self.opened(result as c_int),
            Effect::NewPair(at) => {
                // SAFETY: the kernel has just written the two descriptors there.
                self.descriptors.extend(unsafe { User::<[c_int; 2]>::at(args[usize::from(at)]) }.read());
            }
            Effect::Closes => self.descriptors.retain(|&fd| fd != args[0] as c_int),
            Effect::Mapping => self.note_mapping(number, args, result),
            Effect::Nothing | Effect::VaryingAnswer | Effect::OnDescriptor | Effect::Lasting => {}
        }
    }

    #[allow(non_upper_case_globals)]
    fn note_mapping(&mut self, number: c_long, args: &[usize; 6], result: usize) {
        use libc::*;
        match number {
            SYS_brk => self.heap_end.end = result,
            SYS_mmap if !self.has_mapped(result, args[1]) => self.mappings.push(pages(result, args[1])),
            SYS_munmap => self.unmapped(pages(args[0], args[1])),
            SYS_mremap => {
                self.unmapped(pages(args[0], args[1]));
                self.mappings.push(pages(result, args[2]));
            }
            _ => {}
        }
    }

    fn opened(&mut self, fd: c_int) {
        if !self.has_opened(fd) {
            self.descriptors.push(fd);
        }
    }

    fn unmapped(&mut self, gone: Range<usize>) {
        while let Some(index) = self.mappings.iter().position(|ours| ours.start < gone.end && gone.start < ours.end) {
            let ours = self.mappings.swap_remove(index);
            self.mappings
                .extend([ours.start..gone.start, gone.end..ours.end].into_iter().filter(|rest| !rest.is_empty()));
        }
    }

    #[inline]
    pub fn apply(&mut self) {
        self.apply_but_heap();
        if !self.heap_end.is_empty() {
            self.move_heap_end(self.heap_end.start);
        }
    }

    #[inline]
    pub fn apply_but_heap(&mut self) {
        while let Some(fd) = self.descriptors.pop() {
            syscall::close(fd);
        }
        while let Some(range) = self.mappings.pop() {
            // SAFETY: the run that mapped it is over.
            unsafe { address_space::unmap(range) };
        }
        if core::mem::take(&mut self.input_moved) && self.input_offset >= 0 {
            seek_input(self.input_offset, libc::SEEK_SET);
        }
    }
}
