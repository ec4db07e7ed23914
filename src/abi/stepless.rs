//! Common functions on files and mappings that are no scheduling points at the level of calls. They are exported only
//! to save the trap, which costs more than most of the calls do.

use libc::*;

use super::export::from_kernel;
use crate::runtime::syscall;
use crate::sys::call::{Call, Origin};

/// Exports functions whose bodies are a system call with these arguments, handled as though it had been trapped.
macro_rules! stepless_calls {
    ($($name:ident $(| $alias:ident)* ($($parameter:ident),*) => $number:ident($($argument:expr),*);)*) => {
        export! {
            |cx|
            $(fn $name $(| $alias)* ($($parameter: usize),*) -> isize {
                let call = Call::new($number, [$($argument as usize),*]);
                from_kernel(syscall::dispatch(cx, &Call { origin: Origin::Trapped(0), ..call }))
            })*
        }
    };
}

stepless_calls! {
    stat | stat64(path, status) => SYS_newfstatat(AT_FDCWD, path, status, 0);
    lstat | lstat64(path, status) => SYS_newfstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
    fstat | fstat64(fd, status) => SYS_fstat(fd, status);
    access(path, mode) => SYS_access(path, mode);
    lseek | lseek64(fd, offset, whence) => SYS_lseek(fd, offset, whence);
    mkdir(path, mode) => SYS_mkdir(path, mode);
    rmdir(path) => SYS_rmdir(path);
    unlink(path) => SYS_unlink(path);
    rename(from, to) => SYS_rename(from, to);

    mmap | mmap64(address, length, protection, flags, fd, offset) => SYS_mmap(address, length, protection, flags, fd, offset);
    munmap(address, length) => SYS_munmap(address, length);
    mprotect(address, length, protection) => SYS_mprotect(address, length, protection);
}
