//! Programs that our library cannot get into.

use core::ffi::c_int;
use core::mem::MaybeUninit;

use libc::{Elf64_Ehdr, Elf64_Phdr};

/// `T` is plain numbers.
fn read_at<T>(fd: c_int, offset: u64) -> Option<T> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the kernel writes at most one `T`, and it is used only if that is whole.
    unsafe {
        let length = raw_syscall!(libc::SYS_pread64, fd, value.as_mut_ptr(), size_of::<T>(), offset);
        (length == size_of::<T>() as isize).then(|| value.assume_init())
    }
}

fn changes_identity(fd: c_int) -> bool {
    // SAFETY: zeros are a valid `stat`, which the kernel fills in.
    unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        raw_syscall!(libc::SYS_fstat, fd, &raw mut status);
        (status.st_mode & libc::S_ISUID != 0 && status.st_uid as isize != raw_syscall!(libc::SYS_getuid))
            || (status.st_mode & libc::S_ISGID != 0 && status.st_gid as isize != raw_syscall!(libc::SYS_getgid))
    }
}

/// Whether the file open at `fd` is a static program, one for another machine, or one that gains privileges.
pub fn ignores_preloading(fd: c_int) -> bool {
    let Some(header) = read_at::<Elf64_Ehdr>(fd, 0).filter(|header| header.e_ident.starts_with(b"\x7fELF")) else {
        return false;
    };
    let segment = |index: u16| {
        read_at::<Elf64_Phdr>(fd, header.e_phoff.wrapping_add(u64::from(index) * u64::from(header.e_phentsize)))
    };
    header.e_ident[libc::EI_CLASS] != libc::ELFCLASS64
        || header.e_machine != crate::sys::arch::ELF_MACHINE
        || !(0..header.e_phnum).map_while(segment).any(|segment| segment.p_type == libc::PT_INTERP)
        || changes_identity(fd)
}
