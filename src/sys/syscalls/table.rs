//! One row for each system call: its arguments, its family, its effect, and its flags.
//!
//! A call without a row may do anything to any argument. Those are the calls for administrators, and obsolete ones.

use core::ffi::{c_int, c_long};

use libc::*;

use super::Access::{Read, Update, Write};
use super::Arg::{self, *};
use super::Effect::*;
use super::Family::*;
use super::Follow::*;
use super::PathUse::*;
use super::{BLOCKS, CANCELS, Syscall, VISIBLE};
use crate::sys::signal::{Action, Info};

pub const fn size<T>() -> u16 {
    size_of::<T>() as u16
}

pub const INT: u16 = size::<c_int>();
pub const TIME: u16 = size::<timespec>();
const WORD: u16 = size::<usize>();
const TIMES: u16 = size::<itimerspec>();
const INFO: u16 = size::<Info>();

const TIMEOUT: Arg = Optional(Read, TIME);
const SIGNAL_SET: Arg = Struct(Read, WORD);
const MASK: Arg = Optional(Read, WORD);
const STATUS: Arg = Struct(Write, size::<stat>());
const USAGE: Arg = Optional(Write, size::<rusage>());
const OFFSET: Arg = Optional(Update, WORD);
const ENDS: Arg = Struct(Write, 2 * INT);
const ID_OUT: Arg = Struct(Write, INT);
const EVENTS: Arg = Array(Write, 2, size::<epoll_event>());
const WATCHED: Arg = Array(Update, 1, size::<pollfd>());
const OPERATIONS: Arg = Array(Read, 2, size::<sembuf>());
/// The first version of `sched_attr`.
const SCHEDULING: u16 = 48;
/// The kernel's `struct futex_waitv`.
const FUTEX_WAITER: u16 = 24;

const UNKNOWN: Syscall = Syscall::new("", &[Unknown; 6], Kernel, Lasting, BLOCKS);

macro_rules! rows {
    ($($family:ident: { $($number:ident($($arg:expr),*) $effect:ident $(($at:literal))? $($flag:ident)*;)* })*) => {
        const LISTED: &[(c_long, Syscall)] = &[$($((
            $number,
            Syscall::new(stringify!($number).split_at("SYS_".len()).1, &[$($arg),*], $family, $effect $(($at))?, 0 $(| $flag)*),
        ),)*)*];
    };
}

/// Every call has a number below this.
const NUMBERS: usize = 512;

static ROWS: [Syscall; NUMBERS] = {
    let (mut rows, mut index) = ([UNKNOWN; NUMBERS], 0);
    while index < LISTED.len() {
        let (number, row) = LISTED[index];
        assert!(rows[number as usize].name[0] == 0, "a call has two rows");
        rows[number as usize] = row;
        index += 1;
    }
    rows
};

#[inline]
pub fn row(number: c_long) -> &'static Syscall {
    ROWS.get(number as usize).unwrap_or(&UNKNOWN)
}

rows! {
    Thread: {
        SYS_futex() Lasting;
        SYS_futex_waitv(Array(Read, 1, FUTEX_WAITER), Int, Int, TIMEOUT) Lasting BLOCKS;
        SYS_exit() Lasting;
        SYS_exit_group() Lasting;
        SYS_gettid() VaryingAnswer;
        SYS_getcpu(Optional(Write, INT), Optional(Write, INT)) VaryingAnswer;
        SYS_getrandom(Bytes(Write)) VaryingAnswer;
        SYS_membarrier() Nothing;
        SYS_capget(Struct(Update, 2 * INT), Unknown) Nothing;
        SYS_sched_yield() Nothing;
        SYS_sched_getaffinity(Tid, Int, Array(Write, 1, 1)) VaryingAnswer;
        SYS_sched_setaffinity(Tid, Int, Array(Read, 1, 1)) Lasting;
        SYS_sched_getscheduler(Tid) VaryingAnswer;
        SYS_sched_setscheduler(Tid, Int, Optional(Read, INT)) Lasting;
        SYS_sched_getparam(Tid, Optional(Write, INT)) VaryingAnswer;
        SYS_sched_setparam(Tid, Optional(Read, INT)) Lasting;
        SYS_sched_getattr(Tid, Optional(Write, SCHEDULING)) VaryingAnswer;
        SYS_sched_setattr(Tid, Optional(Read, SCHEDULING)) Lasting;
    }
    Clock: {
        SYS_clock_gettime(Int, Struct(Write, TIME)) VaryingAnswer;
        SYS_clock_getres(Int, Optional(Write, TIME)) Nothing;
        SYS_gettimeofday(Optional(Write, TIME), Optional(Write, 2 * INT)) VaryingAnswer;
        SYS_time(Optional(Write, WORD)) VaryingAnswer;
        SYS_times(Optional(Write, size::<tms>())) VaryingAnswer;
        SYS_getrusage(Int, Struct(Write, size::<rusage>())) Nothing;
        SYS_nanosleep(Struct(Read, TIME), Optional(Write, TIME)) VaryingAnswer BLOCKS CANCELS;
        SYS_clock_nanosleep(Int, Int, Struct(Read, TIME), Optional(Write, TIME)) VaryingAnswer BLOCKS CANCELS;
    }
    Signal: {
        SYS_rt_sigaction(Int, Optional(Read, size::<Action>()), Optional(Write, size::<Action>())) Lasting;
        SYS_rt_sigprocmask(Int, MASK, Optional(Write, WORD)) Lasting;
        SYS_rt_sigpending(Struct(Write, WORD)) VaryingAnswer;
        SYS_rt_sigsuspend(SIGNAL_SET) Lasting BLOCKS CANCELS;
        SYS_rt_sigtimedwait(SIGNAL_SET, Optional(Write, INFO), TIMEOUT) Lasting BLOCKS CANCELS;
        SYS_pause() Lasting BLOCKS CANCELS;
        SYS_sigaltstack(Optional(Read, size::<stack_t>()), Optional(Write, size::<stack_t>())) Lasting;
        SYS_kill(Tid) Lasting;
        SYS_tkill(Tid) Lasting;
        SYS_tgkill(Int, Tid) Lasting;
        SYS_rt_sigqueueinfo(Tid, Int, Struct(Read, INFO)) Lasting;
        SYS_rt_tgsigqueueinfo(Int, Tid, Int, Struct(Read, INFO)) Lasting;
        SYS_alarm() Lasting;
        SYS_getitimer(Int, Struct(Write, TIMES)) VaryingAnswer;
        SYS_setitimer(Int, Optional(Read, TIMES), Optional(Write, TIMES)) Lasting;
        SYS_timer_create(Int, Optional(Read, size::<sigevent>()), ID_OUT) Lasting;
        SYS_timer_settime(Int, Int, Optional(Read, TIMES), Optional(Write, TIMES)) Lasting;
        SYS_timer_gettime(Int, Struct(Write, TIMES)) VaryingAnswer;
        SYS_timer_getoverrun() VaryingAnswer;
        SYS_timer_delete() Lasting;
    }
    Io: {
        SYS_read(Fd, Bytes(Write)) OnDescriptor BLOCKS CANCELS;
        SYS_readv(Fd, Vectors(Write)) OnDescriptor BLOCKS CANCELS;
        SYS_pread64(Fd, Bytes(Write)) OnDescriptor CANCELS;
        SYS_preadv(Fd, Vectors(Write)) OnDescriptor CANCELS;
        SYS_preadv2(Fd, Vectors(Write)) OnDescriptor BLOCKS CANCELS;
        SYS_recvfrom(Fd, Bytes(Write), Int, Int, AddressOut) OnDescriptor BLOCKS CANCELS;
        SYS_recvmsg(Fd, Message(Write)) OnDescriptor BLOCKS CANCELS;
        SYS_recvmmsg(Fd, Messages(Write), Int, Int, Optional(Update, TIME)) OnDescriptor BLOCKS CANCELS;
        SYS_write(Fd, Bytes(Read)) OnDescriptor BLOCKS CANCELS;
        SYS_writev(Fd, Vectors(Read)) OnDescriptor BLOCKS CANCELS;
        SYS_pwrite64(Fd, Bytes(Read)) OnDescriptor CANCELS;
        SYS_pwritev(Fd, Vectors(Read)) OnDescriptor CANCELS;
        SYS_pwritev2(Fd, Vectors(Read)) OnDescriptor BLOCKS CANCELS;
        SYS_sendto(Fd, Bytes(Read), Int, Int, Address) OnDescriptor BLOCKS CANCELS;
        SYS_sendmsg(Fd, Message(Read)) OnDescriptor BLOCKS CANCELS;
        SYS_sendmmsg(Fd, Messages(Read)) OnDescriptor BLOCKS CANCELS;
        SYS_sendfile(Fd, Fd, OFFSET) Lasting BLOCKS VISIBLE;
        SYS_splice(Fd, OFFSET, Fd, OFFSET) Lasting BLOCKS CANCELS;
        SYS_tee(Fd, Fd) Lasting BLOCKS CANCELS;
        SYS_vmsplice(Fd, Vectors(Update)) Lasting BLOCKS;
        SYS_copy_file_range(Fd, OFFSET, Fd, OFFSET) Lasting;
        SYS_fsync(Fd) OnDescriptor CANCELS;
        SYS_fdatasync(Fd) OnDescriptor CANCELS;

        SYS_poll(WATCHED) VaryingAnswer BLOCKS CANCELS;
        SYS_ppoll(WATCHED, Int, Optional(Update, TIME), MASK) VaryingAnswer BLOCKS CANCELS;
        SYS_select(Int, FdSet, FdSet, FdSet, Optional(Update, TIME)) VaryingAnswer BLOCKS CANCELS;
        SYS_pselect6(Int, FdSet, FdSet, FdSet, Optional(Update, TIME), Optional(Read, 2 * WORD)) VaryingAnswer BLOCKS CANCELS;
        SYS_epoll_create() NewDescriptor;
        SYS_epoll_create1() NewDescriptor;
        SYS_epoll_ctl(Fd, Int, Fd, Optional(Read, size::<epoll_event>())) OnDescriptor VISIBLE;
        SYS_epoll_wait(Fd, EVENTS) OnDescriptor BLOCKS CANCELS;
        SYS_epoll_pwait(Fd, EVENTS, Int, Int, MASK) OnDescriptor BLOCKS CANCELS;
        SYS_epoll_pwait2(Fd, EVENTS, Int, TIMEOUT, MASK) OnDescriptor BLOCKS CANCELS;

        SYS_socket() NewDescriptor;
        SYS_socketpair(Int, Int, Int, ENDS) NewPair(3);
        SYS_bind(Fd, Address) Lasting VISIBLE;
        SYS_listen(Fd) Lasting VISIBLE;
        SYS_connect(Fd, Address) Lasting BLOCKS CANCELS;
        SYS_accept(Fd, AddressOut) NewDescriptor BLOCKS CANCELS;
        SYS_accept4(Fd, AddressOut) NewDescriptor BLOCKS CANCELS;
        SYS_shutdown(Fd) OnDescriptor VISIBLE;

        SYS_open(Path(ByOpenFlags, Open)) Opens BLOCKS CANCELS;
        SYS_openat(Fd, PathAt(ByOpenFlags, Open)) Opens BLOCKS CANCELS;
        SYS_close(Fd) Closes CANCELS;
        SYS_close_range() Lasting VISIBLE;
        SYS_dup(Fd) Duplicates;
        SYS_dup2(Fd, Fd) Duplicates VISIBLE;
        SYS_dup3(Fd, Fd) Duplicates VISIBLE;
        SYS_pipe(ENDS) NewPair(0);
        SYS_pipe2(ENDS) NewPair(0);
        SYS_eventfd() NewDescriptor;
        SYS_eventfd2() NewDescriptor;
        SYS_timerfd_create() NewDescriptor;
        SYS_timerfd_settime(Fd, Int, Struct(Read, TIMES), Optional(Write, TIMES)) OnDescriptor VISIBLE;
        SYS_timerfd_gettime(Fd, Struct(Write, TIMES)) VaryingAnswer VISIBLE;
        SYS_signalfd(Fd, SIGNAL_SET) Lasting VISIBLE;
        SYS_signalfd4(Fd, SIGNAL_SET) Lasting VISIBLE;

        SYS_flock(Fd) OnDescriptor BLOCKS VISIBLE;
        SYS_msgsnd(Int, TypedBytes(Read)) Lasting BLOCKS CANCELS;
        SYS_msgrcv(Int, TypedBytes(Write)) Lasting BLOCKS CANCELS;
        SYS_semop(Int, OPERATIONS) Lasting BLOCKS VISIBLE;
        SYS_semtimedop(Int, OPERATIONS, Int, TIMEOUT) Lasting BLOCKS VISIBLE;
        SYS_mq_timedsend(Fd, Bytes(Read), Int, Int, TIMEOUT) Lasting BLOCKS CANCELS;
        SYS_mq_timedreceive(Fd, Bytes(Write), Int, Optional(Write, INT), TIMEOUT) Lasting BLOCKS CANCELS;
    }
    Process: {
        SYS_fork() Lasting;
        SYS_vfork() Lasting;
        SYS_clone(Int, Int, Unknown, Unknown) Lasting;
        SYS_clone3(Unknown) Lasting;
        SYS_execve(Path(Always, Inspect), Unknown, Unknown) Lasting;
        SYS_execveat(Fd, PathAt(UnlessFlag(4), Inspect), Unknown, Unknown) Lasting;
        SYS_wait4(Int, Optional(Write, INT), Int, USAGE) Lasting BLOCKS CANCELS;
        SYS_waitid(Int, Int, Optional(Write, INFO), Int, USAGE) Lasting BLOCKS CANCELS;
    }
    Memory: {
        SYS_brk() Mapping;
        SYS_mmap(Int, Int, Int, Int, Fd) Mapping;
        SYS_munmap() Mapping;
        SYS_mremap() Mapping;
        SYS_mprotect() Mapping;
        SYS_madvise() Mapping;
        SYS_shmat() Lasting;
        SYS_shmdt() Lasting;
    }
    Kernel: {
        SYS_stat(Path(Always, Inspect), STATUS) Nothing;
        SYS_lstat(Path(Never, Inspect), STATUS) Nothing;
        SYS_fstat(Fd, STATUS) Nothing;
        SYS_newfstatat(Fd, PathAt(UnlessFlag(3), Inspect), STATUS) Nothing;
        SYS_statx(Fd, PathAt(UnlessFlag(2), Inspect), Int, Int, Struct(Write, size::<statx>())) Nothing;
        SYS_statfs(Path(Always, Inspect), Struct(Write, size::<statfs>())) Nothing;
        SYS_fstatfs(Fd, Struct(Write, size::<statfs>())) Nothing;
        SYS_access(Path(Always, Inspect)) Nothing;
        SYS_faccessat(Fd, PathAt(Always, Inspect)) Nothing;
        SYS_faccessat2(Fd, PathAt(UnlessFlag(3), Inspect)) Nothing;
        SYS_readlink(Path(Never, Inspect), Bytes(Write)) Nothing;
        SYS_readlinkat(Fd, PathAt(Never, Inspect), Bytes(Write)) Nothing;
        SYS_getxattr(Path(Always, Inspect), Text, Bytes(Write)) Nothing;
        SYS_lgetxattr(Path(Never, Inspect), Text, Bytes(Write)) Nothing;
        SYS_fgetxattr(Fd, Text, Bytes(Write)) Nothing;
        SYS_listxattr(Path(Always, Inspect), Bytes(Write)) Nothing;
        SYS_llistxattr(Path(Never, Inspect), Bytes(Write)) Nothing;
        SYS_flistxattr(Fd, Bytes(Write)) Nothing;
        SYS_name_to_handle_at(Fd, PathAt(IfFlag(4), Inspect), Unknown, Unknown) Lasting;
        SYS_getcwd(Bytes(Write)) Nothing;
        SYS_chdir(Path(Always, Inspect)) Lasting;
        SYS_fchdir(Fd) Lasting;
        SYS_chroot(Path(Always, Inspect)) Lasting;

        SYS_creat(Path(ByOpenFlags, Open)) Opens BLOCKS CANCELS;
        SYS_openat2(Fd, PathAt(ByOpenFlags, Open), Bytes(Read)) Opens BLOCKS;
        SYS_mkdir(Path(Never, Create)) Lasting;
        SYS_mkdirat(Fd, PathAt(Never, Create)) Lasting;
        SYS_mknod(Path(Never, Create)) Lasting;
        SYS_mknodat(Fd, PathAt(Never, Create)) Lasting;
        SYS_symlink(Text, Path(Never, Create)) Lasting;
        SYS_symlinkat(Text, Fd, PathAt(Never, Create)) Lasting;
        SYS_link(Path(Never, Change), Path(Never, Create)) Lasting;
        SYS_linkat(Fd, PathAt(IfFlag(4), Change), Fd, PathAt(Never, Create)) Lasting;
        SYS_rename(Path(Never, Remove), Path(Never, Replace)) Lasting;
        SYS_renameat(Fd, PathAt(Never, Remove), Fd, PathAt(Never, Replace)) Lasting;
        SYS_renameat2(Fd, PathAt(Never, Remove), Fd, PathAt(Never, Replace)) Lasting;
        SYS_unlink(Path(Never, Remove)) Lasting;
        SYS_unlinkat(Fd, PathAt(Never, Remove)) Lasting;
        SYS_rmdir(Path(Never, Remove)) Lasting;
        SYS_truncate(Path(Always, Change)) Lasting;
        SYS_chmod(Path(Always, Change)) Lasting;
        SYS_fchmod(Fd) Lasting;
        SYS_fchmodat(Fd, PathAt(Always, Change)) Lasting;
        SYS_fchmodat2(Fd, PathAt(UnlessFlag(3), Change)) Lasting;
        SYS_chown(Path(Always, Change)) Lasting;
        SYS_lchown(Path(Never, Change)) Lasting;
        SYS_fchown(Fd) Lasting;
        SYS_fchownat(Fd, PathAt(UnlessFlag(4), Change)) Lasting;
        SYS_utime(Path(Always, Change), Optional(Read, size::<utimbuf>())) Lasting;
        SYS_utimes(Path(Always, Change), Optional(Read, TIMES)) Lasting;
        SYS_futimesat(Fd, PathAt(Always, Change), Optional(Read, TIMES)) Lasting;
        SYS_utimensat(Fd, PathAt(UnlessFlag(3), Change), Optional(Read, TIMES)) Lasting;
        SYS_setxattr(Path(Always, Change), Text, Bytes(Read)) Lasting;
        SYS_lsetxattr(Path(Never, Change), Text, Bytes(Read)) Lasting;
        SYS_fsetxattr(Fd, Text, Bytes(Read)) Lasting;
        SYS_removexattr(Path(Always, Change), Text) Lasting;
        SYS_lremovexattr(Path(Never, Change), Text) Lasting;
        SYS_fremovexattr(Fd, Text) Lasting;

        SYS_lseek(Fd) OnDescriptor;
        SYS_getdents(Fd, Bytes(Write)) OnDescriptor;
        SYS_getdents64(Fd, Bytes(Write)) OnDescriptor;
        SYS_ftruncate(Fd) OnDescriptor;
        SYS_fallocate(Fd) OnDescriptor;
        SYS_fadvise64(Fd) OnDescriptor;
        SYS_readahead(Fd) OnDescriptor;
        SYS_sync_file_range(Fd) OnDescriptor;
        SYS_syncfs(Fd) Lasting;
        SYS_sync() Lasting;
        SYS_fcntl(Fd, Int, Unknown) Lasting;
        SYS_ioctl(Fd, Int, Unknown) Lasting BLOCKS;
        SYS_memfd_create(Text) NewDescriptor;
        SYS_inotify_init() Lasting;
        SYS_inotify_init1() Lasting;
        SYS_inotify_add_watch(Fd, Path(Always, Inspect)) Lasting;
        SYS_inotify_rm_watch(Fd) Lasting;
        SYS_io_getevents(Int, Int, Int, Unknown, TIMEOUT) Lasting BLOCKS;
        SYS_io_uring_enter(Fd, Int, Int, Int, Unknown) Lasting BLOCKS;

        SYS_getsockname(Fd, AddressOut) Nothing;
        SYS_getpeername(Fd, AddressOut) Nothing;
        SYS_getsockopt(Fd, Int, Int, OptionOut) Nothing;
        SYS_setsockopt(Fd, Int, Int, Array(Read, 4, 1)) OnDescriptor;

        SYS_mq_open(Text, Int, Int, Optional(Read, size::<mq_attr>())) Lasting;
        SYS_mq_unlink(Text) Lasting;
        SYS_mq_notify(Fd, Optional(Read, size::<sigevent>())) Lasting;
        SYS_mq_getsetattr(Fd, Optional(Read, size::<mq_attr>()), Optional(Write, size::<mq_attr>())) Lasting;
        SYS_msgget() Lasting;
        SYS_msgctl(Int, Int, Unknown) Lasting;
        SYS_semget() Lasting;
        SYS_semctl(Int, Int, Int, Unknown) Lasting;
        SYS_shmget() Lasting;
        SYS_shmctl(Int, Int, Unknown) Lasting;

        SYS_msync() Nothing;
        SYS_mincore(Int, Int, Unknown) Mapping;
        SYS_mlock() Mapping;
        SYS_mlock2() Mapping;
        SYS_munlock() Mapping;
        SYS_mlockall() Lasting;
        SYS_munlockall() Lasting;

        SYS_getpid() VaryingAnswer;
        SYS_getppid() VaryingAnswer;
        SYS_getpgrp() VaryingAnswer;
        SYS_getpgid(Tid) VaryingAnswer;
        SYS_getsid(Tid) VaryingAnswer;
        SYS_setpgid() Lasting;
        SYS_setsid() Lasting;
        SYS_getuid() Nothing;
        SYS_geteuid() Nothing;
        SYS_getgid() Nothing;
        SYS_getegid() Nothing;
        SYS_getresuid(ID_OUT, ID_OUT, ID_OUT) Nothing;
        SYS_getresgid(ID_OUT, ID_OUT, ID_OUT) Nothing;
        SYS_getgroups(Int, Array(Write, 0, INT)) Nothing;
        SYS_setuid() Lasting;
        SYS_setgid() Lasting;
        SYS_setreuid() Lasting;
        SYS_setregid() Lasting;
        SYS_setresuid() Lasting;
        SYS_setresgid() Lasting;
        SYS_setgroups(Int, Array(Read, 0, INT)) Lasting;
        SYS_setfsuid() Lasting;
        SYS_setfsgid() Lasting;
        SYS_capset(Struct(Update, 2 * INT), Unknown) Lasting;
        SYS_unshare() Lasting;
        SYS_setns(Fd) Lasting;
        SYS_seccomp(Int, Int, Unknown) Lasting;
        SYS_landlock_restrict_self(Fd) Lasting;
        SYS_umask() Setting;
        SYS_uname(Struct(Write, size::<utsname>())) Nothing;
        SYS_sysinfo(Struct(Write, size::<sysinfo>())) Nothing;
        SYS_syslog(Int, Unknown) Lasting BLOCKS;
        SYS_getrlimit(Int, Struct(Write, size::<rlimit>())) Nothing;
        SYS_setrlimit(Int, Struct(Read, size::<rlimit>())) Lasting;
        SYS_prlimit64(Tid, Int, Optional(Read, size::<rlimit>()), Optional(Write, size::<rlimit>())) Lasting;
        SYS_prctl(Int, Unknown, Unknown, Unknown, Unknown) Lasting;
        SYS_getpriority() Nothing;
        SYS_setpriority() Lasting;
        SYS_ioprio_get() Nothing;
        SYS_ioprio_set() Lasting;
        SYS_sched_get_priority_min() Nothing;
        SYS_sched_get_priority_max() Nothing;
        SYS_sched_rr_get_interval(Tid, Struct(Write, TIME)) Nothing;
        SYS_get_robust_list(Tid, Struct(Write, WORD), Struct(Write, WORD)) Nothing;
        SYS_process_vm_readv(Tid, Vectors(Write), Int, Unknown) Lasting;
        SYS_process_vm_writev(Tid, Vectors(Read), Int, Unknown) Lasting;
        SYS_kcmp(Tid, Tid, Int, Int, Unknown) Lasting;
        SYS_migrate_pages(Tid, Int, Unknown, Unknown) Lasting;
        SYS_move_pages(Tid, Int, Unknown, Unknown, Unknown) Lasting;
        SYS_perf_event_open(Unknown, Tid) Lasting;
        SYS_pidfd_open() Lasting;
        SYS_pidfd_getfd(Fd) Lasting;
        SYS_pidfd_send_signal(Fd, Int, Optional(Read, INFO)) Lasting;
    }
}
