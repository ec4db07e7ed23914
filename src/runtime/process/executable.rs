//! Programs that our library cannot get into.

use core::ffi::c_int;

use object::NativeEndian;
use object::elf::{ELFMAG, FileHeader64, PT_INTERP};
use object::read::elf::{FileHeader, ProgramHeader};

use crate::sys::{arch, syscall};

fn changes_identity(fd: c_int) -> bool {
    // SAFETY: zeros are a valid `stat`, which the kernel fills in.
    unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        raw_syscall!(libc::SYS_fstat, fd, &raw mut status);
        (status.st_mode & libc::S_ISUID != 0 && status.st_uid as isize != raw_syscall!(libc::SYS_getuid))
            || (status.st_mode & libc::S_ISGID != 0 && status.st_gid as isize != raw_syscall!(libc::SYS_getgid))
    }
}

/// Linkers put the program headers straight after the file's header.
const HEADERS_SIZE: usize = 16 << 10;

/// Whether the file open at `fd` is a static program, one for another machine, or one that gains privileges.
pub fn ignores_preloading(fd: c_int) -> bool {
    let mut start = alloc::vec![0; HEADERS_SIZE];
    let length = syscall::read(fd, &mut start).unwrap_or(0);
    start.starts_with(&ELFMAG) && (!is_dynamic_and_native(&start[..length]) || changes_identity(fd))
}

fn is_dynamic_and_native(start: &[u8]) -> bool {
    let Ok(header) = FileHeader64::<NativeEndian>::parse(start) else { return false };
    let segments = header.program_headers(NativeEndian, start).unwrap_or_default();
    header.e_machine(NativeEndian).0 == arch::ELF_MACHINE
        && segments.iter().any(|segment| segment.p_type(NativeEndian) == PT_INTERP)
}
