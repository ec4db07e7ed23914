//! The calls whose arguments and effect depend on a command in one argument.

use core::ffi::{c_int, c_long};

use libc::*;

use super::Access::{Read, Update, Write};
use super::Arg::{Fd, Int, Optional, Struct, Text, Tid};
use super::Effect::{Duplicates, Lasting, Nothing, OnDescriptor, Setting};
use super::Family::{Io, Kernel, Memory, Thread};
use super::table::{INT, TIME, size};
use super::{BLOCKS, CANCELS, Syscall, VISIBLE};

const LOCK: u16 = size::<flock>();
/// The kernel's `termios`, which is smaller than glibc's.
const TERMINAL_SETTINGS: u16 = 36;
const THREAD_NAME: u16 = 16;
const F_SETOWN_EX: c_int = 15;
const IOPRIO_WHO_PROCESS: c_int = 1;

macro_rules! row {
    ($name:ident($($arg:expr),*) $family:ident $effect:ident $($flag:ident)*) => {
        &const { Syscall::new(stringify!($name), &[$($arg),*], $family, $effect, 0 $(| $flag)*) }
    };
}

/// None if the call's plain row holds.
#[inline]
#[allow(non_upper_case_globals)]
pub fn refine(number: c_long, args: &[usize; 6]) -> Option<&'static Syscall> {
    let int = |index: usize| args[index] as c_int;
    Some(match number {
        SYS_futex => match int(1) & FUTEX_CMD_MASK {
            FUTEX_WAIT | FUTEX_WAIT_BITSET | FUTEX_WAIT_REQUEUE_PI | FUTEX_LOCK_PI | FUTEX_LOCK_PI2 => {
                row!(futex(Struct(Read, INT), Int, Int, Optional(Read, TIME)) Thread Lasting BLOCKS)
            }
            FUTEX_CMP_REQUEUE | FUTEX_CMP_REQUEUE_PI => row!(futex(Struct(Read, INT)) Thread Lasting),
            FUTEX_TRYLOCK_PI | FUTEX_UNLOCK_PI => row!(futex(Struct(Update, INT)) Thread Lasting),
            FUTEX_WAKE_OP => row!(futex(Int, Int, Int, Int, Struct(Update, INT)) Thread Lasting),
            _ => return None,
        },
        SYS_fcntl => match int(1) {
            F_GETFD | F_GETFL | F_GETPIPE_SZ | F_GET_SEALS => row!(fcntl(Fd) Kernel Nothing),
            F_SETFD | F_SETFL | F_SETPIPE_SZ | F_ADD_SEALS => row!(fcntl(Fd) Kernel OnDescriptor),
            F_SETOWN => row!(fcntl(Fd, Int, Tid) Kernel Lasting),
            F_SETOWN_EX => row!(fcntl(Fd, Int, Struct(Read, 2 * INT)) Thread Lasting),
            F_DUPFD | F_DUPFD_CLOEXEC => row!(fcntl(Fd) Io Duplicates),
            F_GETLK | F_OFD_GETLK => row!(fcntl(Fd, Int, Struct(Update, LOCK)) Kernel OnDescriptor),
            F_SETLK | F_OFD_SETLK => row!(fcntl(Fd, Int, Struct(Read, LOCK)) Io OnDescriptor VISIBLE),
            F_SETLKW | F_OFD_SETLKW => row!(fcntl(Fd, Int, Struct(Read, LOCK)) Io OnDescriptor BLOCKS CANCELS),
            _ => return None,
        },
        SYS_ioctl => match args[1] as u32 as Ioctl {
            TCGETS => row!(ioctl(Fd, Int, Struct(Write, TERMINAL_SETTINGS)) Kernel Nothing),
            TIOCGWINSZ => row!(ioctl(Fd, Int, Struct(Write, size::<winsize>())) Kernel Nothing),
            FIONREAD => row!(ioctl(Fd, Int, Struct(Write, INT)) Kernel Nothing),
            FIONBIO => row!(ioctl(Fd, Int, Struct(Read, INT)) Kernel OnDescriptor),
            FIOCLEX | FIONCLEX => row!(ioctl(Fd) Kernel OnDescriptor),
            _ => return None,
        },
        SYS_prctl => match int(0) {
            PR_SET_NAME => row!(prctl(Int, Text) Thread Lasting),
            PR_GET_NAME => row!(prctl(Int, Struct(Write, THREAD_NAME)) Thread Nothing),
            PR_GET_DUMPABLE | PR_GET_TIMERSLACK | PR_GET_NO_NEW_PRIVS | PR_GET_KEEPCAPS | PR_CAPBSET_READ => {
                row!(prctl() Kernel Nothing)
            }
            PR_SET_DUMPABLE | PR_SET_TIMERSLACK | PR_SET_THP_DISABLE => row!(prctl() Kernel Setting),
            _ => return None,
        },
        SYS_epoll_ctl if int(1) == EPOLL_CTL_DEL => row!(epoll_ctl(Fd, Int, Fd) Io OnDescriptor VISIBLE),
        SYS_setsockopt if (int(1), int(2)) == (SOL_SOCKET, SO_RCVLOWAT) => {
            row!(setsockopt(Fd, Int, Int, Struct(Read, INT)) Io OnDescriptor)
        }
        SYS_prlimit64 if args[2] == 0 => {
            row!(prlimit64(Tid, Int, Int, Optional(Write, size::<rlimit>())) Kernel Nothing)
        }
        SYS_prlimit64 if int(0) == 0 && matches!(args[1] as u32, RLIMIT_CORE | RLIMIT_MEMLOCK | RLIMIT_NOFILE) => {
            row!(prlimit64(Tid, Int, Struct(Read, size::<rlimit>()), Optional(Write, size::<rlimit>())) Kernel Setting)
        }
        SYS_madvise if matches!(int(2), MADV_NORMAL..=MADV_WILLNEED) => row!(madvise() Memory Nothing),
        SYS_close_range if args[2] as u32 & CLOSE_RANGE_CLOEXEC != 0 => row!(close_range() Kernel Lasting),
        SYS_getpriority if int(0) == PRIO_PROCESS as c_int => row!(getpriority(Int, Tid) Thread Nothing),
        SYS_setpriority if int(0) == PRIO_PROCESS as c_int => row!(setpriority(Int, Tid) Thread Lasting),
        SYS_ioprio_get if int(0) == IOPRIO_WHO_PROCESS => row!(ioprio_get(Int, Tid) Thread Nothing),
        SYS_ioprio_set if int(0) == IOPRIO_WHO_PROCESS => row!(ioprio_set(Int, Tid) Thread Lasting),
        _ => return None,
    })
}
