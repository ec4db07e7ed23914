//! Without syscall user dispatch we do not see glibc's own calls, and cannot make them private. A run that changes
//! no file and binds no port needs none of that, so a seccomp filter lets it go on, and stops any other in time.

use alloc::vec::Vec;
use core::ffi::{c_int, c_long};
use core::mem::offset_of;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};

use super::{NO_DISPATCH, folder, host};
use crate::cx::Cx;
use crate::sys::syscall::{self, failure};
use crate::sys::syscalls::{self, Arg, PathUse};
use crate::sys::user;

/// Above the number of every system call.
const CALLS: c_long = 512;

fn instruction(code: u32, value: u32, skips: [u8; 2]) -> sock_filter {
    sock_filter { code: code as u16, jt: skips[0], jf: skips[1], k: value }
}

/// Whether the call may change a file or take a port, whatever its arguments are.
#[allow(non_upper_case_globals)]
fn always_changes(number: c_long) -> bool {
    use libc::*;
    let changes_path = |arg: &Arg| matches!(arg, Arg::Path(_, usage) | Arg::PathAt(_, usage) if !matches!(usage, PathUse::Inspect | PathUse::Open));
    matches!(number, SYS_bind | SYS_creat | SYS_openat2 | SYS_fchmod | SYS_fchown | SYS_fsetxattr | SYS_fremovexattr)
        || super::NEWER_CHANGES.contains(&number)
        || syscalls::describe(number, &[0; 6]).args.iter().any(changes_path)
}

/// Has each such call raise `SIGSYS`, in this process and its descendants. False if the kernel refuses.
pub fn install() -> bool {
    let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, [0; 2]);
    let skip_unless = |value: u32, count| instruction(BPF_JMP | BPF_JEQ | BPF_K, value, [0, count]);
    let [trap, allow] = [libc::SECCOMP_RET_TRAP, libc::SECCOMP_RET_ALLOW].map(|it| instruction(BPF_RET, it, [0; 2]));
    let writes =
        instruction(BPF_JMP | BPF_JSET | BPF_K, (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) as u32, [0, 1]);
    let argument = |index: usize| load(offset_of!(seccomp_data, args) + index * size_of::<u64>());
    let mut filter = Vec::from([load(offset_of!(seccomp_data, nr))]);
    filter.extend((0..CALLS).filter(|&it| always_changes(it)).flat_map(|it| [skip_unless(it as u32, 1), trap]));
    filter.extend([skip_unless(libc::SYS_openat as u32, 4), argument(2), writes, trap, allow]);
    // The library opens the driver's channel in this way. glibc uses only `openat`.
    let opens_channel = skip_unless((libc::O_RDWR | libc::O_CLOEXEC) as u32, 1);
    filter.extend([skip_unless(libc::SYS_open as u32, 5), argument(1), opens_channel, allow, writes, trap, allow]);
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel reads the program and its instructions.
    unsafe {
        raw_syscall!(libc::SYS_prctl, libc::PR_SET_NO_NEW_PRIVS, 1) == 0
            && raw_syscall!(libc::SYS_prctl, libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) == 0
    }
}

/// Gives the result of a call that the filter has stopped, if that was harmless after all.
pub fn stopped_by_guard(cx: &mut Cx, number: c_long, [_, path, flags, ..]: [usize; 6]) -> isize {
    if number != libc::SYS_openat || user::text_if_readable(path) != Some(b"/dev/null") {
        folder::refuse(cx, format_args!("it is about to change a file or to bind a port, and {NO_DISPATCH}"));
    }
    syscall::open(c"/dev/null", libc::O_RDWR).map_or_else(failure, |fd| {
        let closes_on_exec = flags as c_int & libc::O_CLOEXEC != 0;
        _ = host::plain(libc::SYS_fcntl, [fd as isize, libc::F_SETFD as isize, closes_on_exec.into()]);
        fd as isize
    })
}
