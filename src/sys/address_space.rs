//! Where the library keeps its own memory.
//!
//! All of it is at fixed addresses far from where the kernel places things, so that the program's
//! mappings and its threads' ids are the same under every runner, with or without a driver.

use alloc::vec::Vec;
use core::ffi::c_int;
use core::ops::Range;

use super::PAGE;
use super::syscall::{self, check, read_file};

const GIB: usize = 1 << 30;
/// Some caches tell lines apart by the middle bits of their addresses, so regions must differ in those too.
const SKEW: usize = 21 << 12;
const BASE: usize = 0x2000_0000_0000;

pub const RUN_HEAP: Range<usize> = BASE + 13 * SKEW..BASE + 512 * GIB;
pub const STACKS: Range<usize> = RUN_HEAP.end..RUN_HEAP.end + 8192 * GIB;
/// What a snapshot leaves alone: everything from here on.
pub const WORKER_HEAP: Range<usize> = STACKS.end + SKEW..STACKS.end + SKEW + 512 * GIB;
pub const WORKER_STACK: usize = WORKER_HEAP.end + GIB + SKEW;
pub const WORKER_COPIES: usize = WORKER_STACK + GIB + SKEW;
pub const SIGNAL_STACK: usize = WORKER_COPIES + 2 * GIB + SKEW;
pub const WATCHDOG: usize = SIGNAL_STACK + GIB + SKEW;
pub const WATCHDOG_SAMPLES: usize = WATCHDOG + (1 << 20);
pub const ARRIVALS: usize = WATCHDOG + (256 << 20);
pub const REWRITTEN_PAGES: usize = WATCHDOG + (512 << 20);
pub const CHANNEL_HEADER: usize = WATCHDOG + GIB + SKEW;
pub const CHANNEL_JOB: usize = CHANNEL_HEADER + GIB + SKEW;
pub const CHANNEL_SLOT: usize = CHANNEL_JOB + GIB + SKEW;
pub const CHANNEL_PROCESS_LOG: usize = CHANNEL_SLOT + 16 * GIB + SKEW;
pub const PROCESS_TABLE: usize = CHANNEL_SLOT + 24 * GIB + SKEW;
pub const CLONE_STACK: usize = CHANNEL_SLOT + 28 * GIB + SKEW;
pub const ISOLATION_STATE: usize = CHANNEL_SLOT + 32 * GIB + SKEW;
pub const STDOUT_BUFFER: usize = CHANNEL_SLOT + 64 * GIB + SKEW;
pub const SET_ASIDE: Range<usize> = STDOUT_BUFFER + GIB + SKEW..STDOUT_BUFFER + 65 * GIB + SKEW;
pub const ALL: Range<usize> = BASE..SET_ASIDE.end;

pub const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
pub const PRIVATE: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// Maps fresh zeros, at `wanted` if that is free and otherwise wherever the kernel likes.
pub fn map(wanted: usize, length: usize, protection: c_int) -> Option<usize> {
    // SAFETY: without `MAP_FIXED` nothing is replaced.
    check(unsafe { raw_syscall!(libc::SYS_mmap, wanted, length, protection, PRIVATE, -1isize, 0) }).ok()
}

/// Maps part of a file that other processes see too, at `wanted` if that is free.
pub fn map_shared(wanted: usize, length: usize, fd: c_int, offset: u64) -> Option<usize> {
    // SAFETY: as in `map`.
    check(unsafe { raw_syscall!(libc::SYS_mmap, wanted, length, READ_WRITE, libc::MAP_SHARED, fd, offset) }).ok()
}

/// Maps fresh zeros that this process shares with its forks, at `wanted` if that is free.
pub fn map_for_forks(wanted: usize, length: usize) -> Option<usize> {
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    // SAFETY: as in `map`.
    check(unsafe { raw_syscall!(libc::SYS_mmap, wanted, length, READ_WRITE, flags, -1isize, 0) }).ok()
}

/// # Safety
/// Nothing may use the range any more.
pub unsafe fn unmap(range: Range<usize>) {
    // SAFETY: the caller's promise.
    unsafe { raw_syscall!(libc::SYS_munmap, range.start, range.len()) };
}

/// # Safety
/// Whatever uses the range must cope with the new protection.
pub unsafe fn protect(range: Range<usize>, protection: c_int) -> bool {
    // SAFETY: the caller's promise.
    unsafe { raw_syscall!(libc::SYS_mprotect, range.start, range.len(), protection) == 0 }
}

/// Visits the pages of a mapping that are in memory. Most of a large mapping has often never been touched.
pub fn each_resident_page(range: Range<usize>, mut visit: impl FnMut(usize)) {
    const BATCH: usize = 4_096;
    let mut flags = alloc::vec![0_u8; BATCH.min(range.len() / PAGE)];
    for start in range.clone().step_by(BATCH * PAGE) {
        let pages = start..range.end.min(start + BATCH * PAGE);
        // SAFETY: the kernel writes a byte for each page.
        let is_known = unsafe { raw_syscall!(libc::SYS_mincore, start, pages.len(), flags.as_mut_ptr()) } == 0;
        let resident = pages.step_by(PAGE).zip(&flags).filter(|&(_, flag)| !is_known || flag & 1 != 0);
        resident.for_each(|(page, _)| visit(page));
    }
}

/// The pages in these ranges that no other process maps. In the child of a `fork`, those are the ones that it has written.
pub fn unshared_pages(ranges: impl Iterator<Item = Range<usize>>) -> Vec<usize> {
    const BATCH: usize = 4_096;
    const EXCLUSIVE: u64 = 1 << 56;
    const FROM_FILE: u64 = 1 << 61;
    let Ok(fd) = syscall::open(c"/proc/self/pagemap", libc::O_RDONLY) else { return Vec::new() };
    let (mut entries, mut unshared) = (alloc::vec![0_u64; BATCH], Vec::new());
    for range in ranges {
        for start in range.clone().step_by(BATCH * PAGE) {
            let (size, offset) = (BATCH.min((range.end - start) / PAGE) * 8, start / PAGE * 8);
            // SAFETY: the kernel writes within the buffer.
            let read = check(unsafe { raw_syscall!(libc::SYS_pread64, fd, entries.as_mut_ptr(), size, offset) });
            let pages = (start..).step_by(PAGE).zip(&entries[..read.unwrap_or(0) / 8]);
            unshared
                .extend(pages.filter(|&(_, entry)| entry & (EXCLUSIVE | FROM_FILE) == EXCLUSIVE).map(|(page, _)| page));
        }
    }
    syscall::close(fd);
    unshared
}

/// A line of `/proc/self/maps`.
pub struct Mapping {
    pub range: Range<usize>,
    pub protection: c_int,
    pub shared: bool,
    pub is_main_stack: bool,
    /// Whether it is shared and has no file, so that only the process's forks can have it.
    pub is_only_inherited: bool,
    pub is_anonymous: bool,
    /// A hash of the device and the inode, and where in that file the mapping begins.
    pub file: u64,
    pub offset: u64,
    /// The path of the file, if the mapping is shared.
    pub shared_path: Option<Vec<u8>>,
}

pub fn mappings() -> Option<Vec<Mapping>> {
    let text = read_file(c"/proc/self/maps", 1 << 28).ok()?;
    text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).map(parse_mapping).collect()
}

fn parse_mapping(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.split(|&byte| byte == b' ').map(|field| core::str::from_utf8(field).unwrap_or(""));
    let (start, end) = fields.next()?.split_once('-')?;
    let access = fields.next()?;
    let bits = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
    let (offset, device, inode) = (fields.next()?, fields.next()?, fields.next()?.parse().ok()?);
    Some(Mapping {
        range: usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?,
        protection: bits.iter().filter(|(letter, _)| access.contains(*letter)).map(|(_, bit)| bit).sum(),
        shared: access.ends_with('s'),
        is_anonymous: inode == 0,
        is_main_stack: inode == 0 && line.ends_with(b"[stack]"),
        is_only_inherited: line.ends_with(b" /dev/zero (deleted)"),
        file: device.bytes().fold(inode, |hash, byte| unthread_engine::mix(hash, byte.into())),
        offset: u64::from_str_radix(offset, 16).ok()?,
        shared_path: line.iter().position(|&byte| access.ends_with('s') && byte == b'/').map(|at| line[at..].into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_anonymous_mapping_is_the_main_stack() {
        let stack = parse_mapping(b"7ffd1000-7ffd3000 rw-p 00000000 00:00 0      [stack]").unwrap();
        assert_eq!((stack.range, stack.protection), (0x7ffd_1000..0x7ffd_3000, READ_WRITE));
        assert!(stack.is_main_stack && !stack.shared);
        let file = parse_mapping(b"1000-2000 r--s 00000000 fe:00 42   /tmp/a [stack]").unwrap();
        assert!(file.shared && !file.is_main_stack && file.protection == libc::PROT_READ);
        assert!(parse_mapping(b"1000 r--s").is_none());
    }
}
