//! Which system calls a run may make in the worker's own process. Any that is not listed needs a fork.
//!
//! A run that needs one starts again, so up to then it must have had no effect outside the process either.

use core::ffi::{c_int, c_long};

use libc::*;

use super::{Phase, Worker, capture};
use crate::cx::Cx;
use crate::sys::PAGE;
use crate::sys::syscall::failure;
use crate::sys::user::User;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The worker has dealt with it, and this is the result.
    Answered(isize),
    /// It changes nothing in the kernel, or nothing that a snapshot does not hold.
    Harmless,
    Undoable,
    Lasting,
}

/// Devices that nobody can tell have been written.
const SINKS: [&[u8]; 2] = [b"/dev/null", b"/dev/zero"];

fn undoable_if(condition: bool) -> Verdict {
    if condition { Verdict::Undoable } else { Verdict::Lasting }
}

fn vectors(address: usize, count: usize) -> impl Iterator<Item = iovec> {
    // SAFETY: the program has passed it to the system call.
    (0..count.min(UIO_MAXIOV as usize))
        .map(move |index| unsafe { User::<iovec>::at(address) }.field(index * size_of::<iovec>()).read())
}

fn capture_all(cx: &mut Cx, fd: c_int, pieces: impl Iterator<Item = iovec>) -> Verdict {
    let capture_one = |piece: iovec| {
        // SAFETY: the program has passed it to the system call.
        capture(cx, fd, unsafe { User::<u8>::at(piece.iov_base as usize) }.bytes(piece.iov_len));
        piece.iov_len as isize
    };
    Verdict::Answered(pieces.map(capture_one).sum())
}

fn judge_open(path: usize, flags: c_int) -> Verdict {
    // SAFETY: the program has passed it to the system call.
    let is = |wanted: &dyn Fn(&[u8]) -> bool| path != 0 && wanted(unsafe { User::<u8>::at(path) }.text());
    let reads_only = flags & (O_ACCMODE | O_CREAT | O_TRUNC) == O_RDONLY;
    // What the kernel says of this process would show the worker.
    let about_us =
        is(&|path| path.starts_with(b"/proc/self/") || path.starts_with(b"/dev/fd") || path.starts_with(b"/dev/std"));
    undoable_if((reads_only && !about_us) || is(&|path| SINKS.contains(&path)))
}

#[allow(non_upper_case_globals)]
pub fn judge(cx: &mut Cx, worker: &Worker, number: c_long, args: &[usize; 6]) -> Verdict {
    let fd = args[0] as c_int;
    let undo = &*cx.undo;
    match number {
        SYS_write if matches!(fd, 1 | 2) && (args[1] >= PAGE || args[2] == 0) => {
            capture_all(cx, fd, [iovec { iov_base: args[1] as *mut _, iov_len: args[2] }].into_iter())
        }
        SYS_writev if matches!(fd, 1 | 2) => capture_all(cx, fd, vectors(args[1], args[2])),
        SYS_fstat | SYS_fcntl | SYS_ioctl | SYS_close if fd == worker.options.socket => {
            Verdict::Answered(failure(EBADF))
        }

        SYS_stat
        | SYS_lstat
        | SYS_fstat
        | SYS_newfstatat
        | SYS_statx
        | SYS_statfs
        | SYS_fstatfs
        | SYS_access
        | SYS_faccessat
        | SYS_faccessat2
        | SYS_readlink
        | SYS_readlinkat
        | SYS_getcwd
        | SYS_uname
        | SYS_sysinfo
        | SYS_getuid
        | SYS_geteuid
        | SYS_getgid
        | SYS_getegid
        | SYS_getgroups
        | SYS_getresuid
        | SYS_getresgid
        | SYS_getrlimit
        | SYS_getrusage
        | SYS_getpriority
        | SYS_clock_getres
        | SYS_sched_get_priority_min
        | SYS_sched_get_priority_max
        | SYS_membarrier
        | SYS_getsockname
        | SYS_getpeername
        | SYS_getsockopt => Verdict::Harmless,
        SYS_prlimit64 if args[2] == 0 => Verdict::Harmless,
        SYS_fcntl if matches!(args[1] as c_int, F_GETFD | F_GETFL | F_GETPIPE_SZ) => Verdict::Harmless,
        SYS_ioctl if matches!(args[1] as u32 as Ioctl, TCGETS | TIOCGWINSZ | FIONREAD) => Verdict::Harmless,
        SYS_madvise if matches!(args[2] as c_int, MADV_NORMAL..=MADV_WILLNEED) => Verdict::Harmless,
        SYS_brk if worker.phase.get() == Phase::Prefix => Verdict::Harmless,

        // These differ in a fork, or may wait, so they must not come before the point that all runs start from.
        SYS_getpid | SYS_getppid | SYS_getpgrp | SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6 => Verdict::Undoable,

        SYS_brk => undoable_if(args[0] == 0 || args[0] >= undo.first_heap_end()),
        SYS_mmap => {
            let flags = args[3] as c_int;
            let writes_a_file =
                flags & MAP_SHARED != 0 && flags & MAP_ANONYMOUS == 0 && args[2] as c_int & PROT_WRITE != 0;
            undoable_if(
                !writes_a_file
                    && flags & MAP_GROWSDOWN == 0
                    && (flags & MAP_FIXED == 0 || undo.has_mapped(args[0], args[1])),
            )
        }
        SYS_munmap | SYS_mprotect | SYS_madvise | SYS_mincore => undoable_if(undo.has_mapped(args[0], args[1])),
        SYS_mremap => undoable_if(undo.has_mapped(args[0], args[1]) && args[3] as c_int & !MREMAP_MAYMOVE == 0),

        SYS_open => judge_open(args[0], args[1] as c_int),
        SYS_openat => judge_open(args[1], args[2] as c_int),
        SYS_pipe | SYS_pipe2 | SYS_socketpair | SYS_eventfd | SYS_eventfd2 | SYS_epoll_create | SYS_epoll_create1
        | SYS_memfd_create => Verdict::Undoable,
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv2 | SYS_lseek if fd == 0 => {
            cx.undo.input_moved = true;
            Verdict::Undoable
        }
        SYS_dup2 | SYS_dup3 => undoable_if(undo.has_opened(fd) && undo.has_opened(args[1] as c_int)),
        // A message may carry descriptors.
        SYS_sendmsg => {
            // SAFETY: the program has passed it to the system call.
            undoable_if(undo.has_opened(fd) && unsafe { User::<msghdr>::at(args[1]) }.read().msg_controllen == 0)
        }
        SYS_fcntl if matches!(args[1] as c_int, F_SETOWN | F_SETLEASE | F_NOTIFY) => Verdict::Lasting,
        SYS_ioctl if !matches!(args[1] as u32 as Ioctl, FIONBIO | FIOCLEX | FIONCLEX) => Verdict::Lasting,
        SYS_close | SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_write | SYS_writev
        | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_lseek | SYS_getdents64 | SYS_dup | SYS_fcntl | SYS_ioctl
        | SYS_flock | SYS_fadvise64 | SYS_ftruncate | SYS_fsync | SYS_fdatasync | SYS_sendto | SYS_recvfrom
        | SYS_recvmsg | SYS_shutdown | SYS_setsockopt | SYS_epoll_ctl | SYS_epoll_wait | SYS_epoll_pwait
        | SYS_epoll_pwait2 => undoable_if(undo.has_opened(fd) || fd < 0),
        _ => Verdict::Lasting,
    }
}

/// Makes writable what the kernel may write for this call, since it takes no fault that we could absorb.
#[allow(non_upper_case_globals)]
pub fn prepare_buffers(worker: &Worker, number: c_long, args: &[usize; 6]) {
    let touch = |start: usize, length: usize| {
        let pages = (start & !(PAGE - 1)..start.saturating_add(length.min(1 << 31))).step_by(PAGE);
        for page in pages.filter(|&page| worker.pages.tracks(page)) {
            // SAFETY: the page is the program's to write, and gets the byte that it had.
            unsafe { (page as *mut u8).write_volatile((page as *const u8).read_volatile()) };
        }
    };
    let touch_vectors =
        |address, count| vectors(address, count).for_each(|piece| touch(piece.iov_base as usize, piece.iov_len));
    match number {
        SYS_brk | SYS_mmap | SYS_munmap | SYS_mprotect | SYS_madvise | SYS_open | SYS_openat | SYS_write
        | SYS_writev | SYS_pwritev2 | SYS_sendto | SYS_close => return,
        SYS_read | SYS_pread64 | SYS_getdents64 | SYS_readlink => return touch(args[1], args[2]),
        SYS_recvfrom => touch(args[1], args[2]),
        SYS_readlinkat => touch(args[2], args[3]),
        SYS_getcwd => touch(args[0], args[1]),
        SYS_poll | SYS_ppoll => touch(args[0], args[1].saturating_mul(size_of::<pollfd>())),
        SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 => {
            touch(args[1], args[2] as u32 as usize * size_of::<epoll_event>())
        }
        SYS_readv | SYS_preadv | SYS_preadv2 => touch_vectors(args[1], args[2]),
        SYS_recvmsg => {
            // SAFETY: the program has passed it to the system call.
            let message = unsafe { User::<msghdr>::at(args[1]) }.read();
            touch_vectors(message.msg_iov as usize, message.msg_iovlen);
            touch(message.msg_name as usize, message.msg_namelen as usize);
            touch(message.msg_control as usize, message.msg_controllen);
        }
        _ => {}
    }
    // Any argument may point to a structure, and none of those is larger than this.
    args.iter().for_each(|&argument| touch(argument, 512));
}
