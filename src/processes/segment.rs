//! The memory that the processes share: a System V segment. Unlike a descriptor, its id stays valid whatever the
//! program closes.

use core::ffi::c_int;

use super::{Shared, member};
use crate::sys::PAGE;
use crate::sys::address_space::{self, PROCESS_TABLE};
use crate::sys::syscall::{self, check};

pub fn attach(segment: c_int) -> Option<&'static Shared> {
    // SAFETY: without `SHM_REMAP` nothing is replaced.
    let address = check(unsafe { raw_syscall!(libc::SYS_shmat, segment, PROCESS_TABLE, 0) }).ok()?;
    // SAFETY: the segment has the size of this value, began as zeros, and stays mapped while it is used.
    Some(unsafe { &*(address as *const Shared) })
}

/// Makes a segment that goes away with the last process that has it mapped.
pub fn create() -> Option<(&'static Shared, c_int)> {
    // SAFETY: no pointers.
    let segment =
        check(unsafe { raw_syscall!(libc::SYS_shmget, libc::IPC_PRIVATE, size_of::<Shared>(), 0o600) }).ok()?;
    let shared = attach(segment as c_int);
    // SAFETY: no pointers. Linux lets a new program attach a segment that is marked for removal.
    unsafe { raw_syscall!(libc::SYS_shmctl, segment, libc::IPC_RMID, 0) };
    Some((shared?, segment as c_int))
}

/// Copies the segment to a file that an `exec` leaves open.
pub fn save() -> Option<c_int> {
    let start = core::ptr::from_ref(member().shared) as usize;
    // SAFETY: the name is terminated.
    let fd = check(unsafe { raw_syscall!(libc::SYS_memfd_create, c"unthread-processes".as_ptr(), 0) }).ok()? as c_int;
    address_space::each_resident_page(start..start + size_of::<Shared>().next_multiple_of(PAGE), |page| {
        // SAFETY: the kernel reads one page of the segment.
        unsafe {
            raw_syscall!(libc::SYS_write, fd, &raw const page, size_of_val(&page));
            raw_syscall!(libc::SYS_write, fd, page, PAGE);
        }
    });
    Some(fd)
}

/// Makes a segment from what [`save`] has written, and closes the file.
pub fn restore(fd: c_int) -> Option<(&'static Shared, c_int)> {
    let made = create();
    let (mut page, mut offset) = (0_usize, 0);
    let extent = PROCESS_TABLE..PROCESS_TABLE + size_of::<Shared>();
    // SAFETY: the kernel writes one word, and then a page of the new segment, which nothing else uses yet.
    unsafe {
        while made.is_some()
            && raw_syscall!(libc::SYS_pread64, fd, &raw mut page, 8, offset) == 8
            && extent.contains(&page)
        {
            raw_syscall!(libc::SYS_pread64, fd, page, PAGE, offset + 8);
            offset += 8 + PAGE;
        }
    }
    syscall::close(fd);
    made
}

/// # Safety
/// Nothing may use the segment any more.
pub unsafe fn detach(shared: *const Shared) {
    // SAFETY: the caller's promise.
    unsafe { raw_syscall!(libc::SYS_shmdt, shared) };
}
