//! What a run has changed in the kernel, and changing it back: descriptors, mappings, the heap's end and the umask.

use alloc::vec::Vec;
use core::ffi::{c_int, c_long};
use core::ops::Range;

use super::journal::descriptors_made;
use super::prefix::Prefix;
use super::program_break;
use super::set_aside::SetAside;
use crate::sys::syscalls::{self, Effect};
use crate::sys::{PAGE, address_space, syscall};

#[derive(Default)]
pub struct Undo {
    descriptors: Vec<c_int>,
    /// Whether any of the descriptors may be a connection.
    has_sockets: bool,
    mappings: Vec<Range<usize>>,
    /// The end of the heap at the start of every run, and now.
    heap_end: Range<usize>,
    /// Where standard input is at the start of every run.
    input_offset: isize,
    pub input_moved: bool,
    /// The mask for new files at the start of every run, once the run has set another.
    umask: Option<usize>,
    pub prefix: Prefix,
    pub set_aside: SetAside,
    /// Something could not be put back, so no further run may start from the snapshot.
    pub has_failed: bool,
    /// Whether a call has changed the memory map since the search of states last cleared this.
    pub has_remapped: bool,
}

fn seek_input(offset: isize, whence: c_int) -> isize {
    // SAFETY: no pointers.
    unsafe { raw_syscall!(libc::SYS_lseek, 0, offset, whence) }
}

fn pages(start: usize, length: usize) -> Range<usize> {
    start..start.saturating_add(length).checked_next_multiple_of(PAGE).unwrap_or(usize::MAX)
}

impl Undo {
    /// Notes the state that every run starts from.
    pub fn begin(&mut self) {
        let end = program_break::set_real(0);
        self.heap_end = end..end;
        (self.input_offset, self.input_moved) = (seek_input(0, libc::SEEK_CUR), false);
    }

    /// Whether the kernel is as the snapshot left it, apart from the heap's end.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.descriptors.is_empty()
            && self.mappings.is_empty()
            && !self.input_moved
            && self.umask.is_none()
            && self.prefix.is_untouched()
            && self.set_aside.is_empty()
    }

    #[inline]
    pub fn heap_end(&self) -> usize {
        self.heap_end.end
    }

    /// Moves the heap's end as a run might, and says whether the kernel agreed.
    pub fn move_heap_end(&mut self, end: usize) -> bool {
        (self.heap_end.end, self.has_remapped) = (program_break::set_real(end), true);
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
        !self.mappings.is_empty() || !self.set_aside.is_empty()
    }

    /// Whether the run has mapped all of this.
    pub fn has_mapped(&self, start: usize, length: usize) -> bool {
        let wanted = pages(start, length);
        let grown = self.heap_end.start.next_multiple_of(PAGE)..self.heap_end.end;
        self.mappings.iter().chain([&grown]).any(|ours| ours.start <= wanted.start && wanted.end <= ours.end)
    }

    /// Whether the run has mapped any of this.
    pub fn overlaps(&self, start: usize, length: usize) -> bool {
        let wanted = pages(start, length);
        self.mappings.iter().any(|ours| ours.start < wanted.end && wanted.start < ours.end)
    }

    /// Records a call that has succeeded.
    pub fn note(&mut self, number: c_long, args: &[usize; 6], result: usize) {
        let row = syscalls::describe(number, args);
        descriptors_made(row, args, result).into_iter().for_each(|fd| self.opened(fd));
        self.has_sockets |= matches!(number, libc::SYS_socket | libc::SYS_accept | libc::SYS_accept4);
        match row.effect {
            Effect::Closes => self.descriptors.retain(|&fd| fd != args[0] as c_int),
            Effect::Mapping => self.note_mapping(number, args, result),
            Effect::Setting if number == libc::SYS_umask => _ = self.umask.get_or_insert(result),
            _ => {}
        }
    }

    #[allow(non_upper_case_globals)]
    fn note_mapping(&mut self, number: c_long, args: &[usize; 6], result: usize) {
        use libc::*;
        self.has_remapped = true;
        match number {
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
        if !self.is_empty() {
            self.apply_but_heap();
        }
        if !self.heap_end.is_empty() {
            self.move_heap_end(self.heap_end.start);
        }
    }

    #[inline]
    pub fn apply_but_heap(&mut self) {
        if core::mem::take(&mut self.has_sockets) {
            self.descriptors.iter().copied().for_each(syscall::reset_at_close);
        }
        while let Some(fd) = self.descriptors.pop() {
            syscall::close(fd);
        }
        while let Some(range) = self.mappings.pop() {
            // SAFETY: the run that mapped it is over.
            unsafe { address_space::unmap(range) };
        }
        if let Some(umask) = self.umask.take() {
            // SAFETY: no pointers.
            unsafe { raw_syscall!(libc::SYS_umask, umask) };
        }
        self.set_aside.put_back();
        self.has_failed |= self.prefix.restore().is_err();
        if core::mem::take(&mut self.input_moved) && self.input_offset >= 0 {
            seek_input(self.input_offset, libc::SEEK_SET);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unmapping_the_middle_of_a_mapping_leaves_its_two_ends() {
        let mut undo = Undo::default();
        undo.note(libc::SYS_mmap, &[0, 4 * PAGE - 1, 0, 0, 0, 0], 16 * PAGE);
        undo.note(libc::SYS_munmap, &[17 * PAGE, 2 * PAGE, 0, 0, 0, 0], 0);
        let mapped: Vec<usize> = (15..22).filter(|page| undo.has_mapped(page * PAGE, PAGE)).collect();
        assert_eq!(mapped, [16, 19]);
        assert!(undo.overlaps(16 * PAGE, 4 * PAGE) && !undo.has_mapped(16 * PAGE, 4 * PAGE));
        assert!(!undo.overlaps(17 * PAGE, 2 * PAGE));
    }
}
