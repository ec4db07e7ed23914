//! Which system calls a run may make in the worker's own process. Any with a lasting effect needs a fork.
//!
//! A run that needs one starts again, so up to then it must have had no effect outside the process either.

use core::ffi::{c_int, c_long};

use libc::*;

use super::undo::Undo;
use super::{Phase, Worker, capture, program_break};
use crate::cx::Cx;
use crate::sys::syscall::{self, failure};
use crate::sys::syscalls::{self, Access, Arg, Effect, Syscall, vectors};
use crate::sys::user::{self, User};
use crate::sys::{PAGE, address_space};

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

/// Files in `/proc/self` that say nothing of a worker. Runtimes read them to count the processors, or to find themselves.
const SAME_IN_WORKER: [&[u8]; 8] =
    [b"cgroup", b"cpuset", b"mountinfo", b"mounts", b"exe", b"cmdline", b"auxv", b"limits"];

fn undoable_if(condition: bool) -> Verdict {
    if condition { Verdict::Undoable } else { Verdict::Lasting }
}

fn capture_all(cx: &mut Cx, fd: c_int, pieces: impl Iterator<Item = iovec>) -> Verdict {
    let capture_one = |piece: iovec| {
        // SAFETY: the program has passed it to the system call.
        capture(cx, fd, unsafe { User::<u8>::at(piece.iov_base as usize) }.bytes(piece.iov_len));
        piece.iov_len as isize
    };
    Verdict::Answered(pieces.map(capture_one).sum())
}

/// The file in `/proc/self` that a call opens, unless that says nothing of a worker.
pub fn own_process_file<'call>(number: c_long, args: &[usize; 6]) -> Option<&'call [u8]> {
    let row = Some(syscalls::describe(number, args)).filter(|row| row.effect == Effect::Opens)?;
    row.path(args)?.strip_prefix(b"/proc/self/").filter(|file| !SAME_IN_WORKER.contains(file))
}

fn judge_open(number: c_long, args: &[usize; 6], is_prefix: bool) -> Verdict {
    let path = syscalls::describe(number, args).path(args).unwrap_or_default();
    let reads_only = Syscall::open_flags(number, args) & (O_ACCMODE | O_CREAT | O_TRUNC) == O_RDONLY;
    // Before the snapshot only its socket gives a worker away. Afterwards so do its protected pages, and its earlier runs.
    let shows_worker = own_process_file(number, args).is_some_and(|file| !is_prefix || file.starts_with(b"fd"));
    let about_us = shows_worker || path.starts_with(b"/dev/fd") || path.starts_with(b"/dev/std");
    undoable_if((reads_only && !about_us) || SINKS.contains(&path))
}

/// The worker needs descriptors of its own.
fn allows_fewer_descriptors(number: c_long, args: &[usize; 6]) -> bool {
    // SAFETY: the program has passed it to the system call.
    let wanted = || unsafe { User::<rlimit>::at(args[2]) }.read().rlim_cur as usize;
    number == SYS_prlimit64
        && args[1] as u32 == RLIMIT_NOFILE
        && (!user::is_readable(args[2], size_of::<rlimit>()) || wanted() < syscall::limit(RLIMIT_NOFILE))
}

#[allow(non_upper_case_globals)]
pub fn judge(cx: &mut Cx, worker: &Worker, number: c_long, args: &[usize; 6], is_private: bool) -> Verdict {
    let fd = args[0] as c_int;
    let undo = &*cx.undo;
    let is_prefix = worker.phase.get() == Phase::Prefix;
    let is_hidden = || fd == worker.options.socket || undo.prefix.spares().any(|spare| spare == fd);
    match number {
        SYS_write if matches!(fd, 1 | 2) && user::is_readable(args[1], args[2]) => {
            capture_all(cx, fd, [iovec { iov_base: args[1] as *mut _, iov_len: args[2] }].into_iter())
        }
        SYS_writev if matches!(fd, 1 | 2) => capture_all(cx, fd, vectors(args[1], args[2])),
        // Both are pipes under every runner, so the call fails.
        SYS_lseek if matches!(fd, 1 | 2) => Verdict::Harmless,
        SYS_fstat | SYS_fcntl | SYS_ioctl | SYS_close if is_hidden() => Verdict::Answered(failure(EBADF)),
        SYS_brk if is_prefix => Verdict::Harmless,
        // The worker starts again if the child has a choice, or outlives the prefix.
        SYS_clone | SYS_wait4 if is_prefix && worker.options.is_late && undo.prefix.allows_children() => {
            Verdict::Harmless
        }
        // A run that has a child is made in a fork.
        SYS_wait4 if !is_prefix && args[2] as c_int & !WNOHANG == 0 => Verdict::Answered(failure(ECHILD)),
        SYS_brk if args[0] == 0 || args[0] >= undo.first_heap_end() || worker.pages.tracks(args[0]) => {
            Verdict::Answered(program_break::answer(&mut cx.undo, args[0]) as isize)
        }
        // The snapshot takes the mappings as they are then.
        SYS_munmap | SYS_mprotect | SYS_mremap | SYS_madvise | SYS_mlock | SYS_munlock if is_prefix => {
            Verdict::Harmless
        }
        SYS_mmap if is_prefix && can_map_before_snapshot(args) => Verdict::Harmless,
        SYS_munmap if is_snapshot_memory(undo, worker, args[0], args[1]) => {
            let range = args[0]..args[0] + args[1].next_multiple_of(PAGE);
            if worker.on_own_heap(|| cx.undo.set_aside.take(range)) { Verdict::Answered(0) } else { Verdict::Lasting }
        }
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv2 | SYS_lseek if fd == 0 => {
            cx.undo.input_moved = true;
            Verdict::Undoable
        }
        // A message may carry descriptors.
        // SAFETY: the program has passed it to the system call.
        SYS_sendmsg if unsafe { User::<msghdr>::at(args[1]) }.read().msg_controllen != 0 => Verdict::Lasting,
        _ if is_private => judge_private(undo, number, args),
        // A socket may send to an address outside the process, or come to have a port.
        SYS_socket | SYS_accept | SYS_accept4 => Verdict::Lasting,
        _ => judge_by_effect(undo, number, args, is_prefix),
    }
}

/// Whether a call that a run could undo may also come before the snapshot.
pub fn can_precede_snapshot(cx: &Cx, number: c_long, args: &[usize; 6]) -> bool {
    (number != SYS_mmap || can_map_before_snapshot(args)) && cx.undo.prefix.can_precede_snapshot(number, args)
}

fn can_map_before_snapshot(args: &[usize; 6]) -> bool {
    let (is_writable, flags) = (args[2] as c_int & PROT_WRITE != 0, args[3] as c_int);
    // No restore could put shared memory back, and anonymous memory may be made writable later.
    let is_shared_memory = flags & MAP_SHARED != 0 && (is_writable || flags & MAP_ANONYMOUS != 0);
    !is_shared_memory && flags & MAP_GROWSDOWN == 0
}

/// Whether these pages are the program's, from before the snapshot.
fn is_snapshot_memory(undo: &Undo, worker: &Worker, start: usize, length: usize) -> bool {
    start.is_multiple_of(PAGE)
        && length > 0
        && !address_space::ALL.contains(&start)
        && worker.pages.holds_data(start)
        && worker.pages.holds_data(start.saturating_add(length - 1))
        && !undo.overlaps(start, length)
}

fn is_undone(undo: &Undo, fd: c_int) -> bool {
    fd < 0 || undo.has_opened(fd) || undo.prefix.holds(fd)
}

/// Only what the call does to descriptors and mappings is left to undo.
fn judge_private(undo: &Undo, number: c_long, args: &[usize; 6]) -> Verdict {
    let row = syscalls::describe(number, args);
    match row.effect {
        Effect::Mapping => judge_mapping(undo, number, &[args[0], args[1], PROT_READ as usize, args[3], 0, 0]),
        Effect::Opens => Verdict::Undoable,
        _ if row.paths(number, args).next().is_some() => Verdict::Harmless,
        _ => undoable_if(row.positions(Arg::Fd).all(|index| is_undone(undo, args[index] as c_int))),
    }
}

fn judge_by_effect(undo: &Undo, number: c_long, args: &[usize; 6], is_prefix: bool) -> Verdict {
    let row = syscalls::describe(number, args);
    let is_ours = |index: usize| is_undone(undo, args[index] as c_int);
    match row.effect {
        Effect::Nothing => Verdict::Harmless,
        Effect::VaryingAnswer | Effect::NewDescriptor | Effect::NewPair(_) => Verdict::Undoable,
        Effect::OnDescriptor | Effect::Closes => undoable_if(is_ours(0)),
        Effect::Duplicates => undoable_if(row.positions(Arg::Fd).all(is_ours)),
        Effect::Opens => judge_open(number, args, is_prefix),
        Effect::Setting if is_prefix && !allows_fewer_descriptors(number, args) => Verdict::Harmless,
        Effect::Setting => undoable_if(number == SYS_umask),
        Effect::Mapping => judge_mapping(undo, number, args),
        Effect::Lasting => Verdict::Lasting,
    }
}

#[allow(non_upper_case_globals)]
fn judge_mapping(undo: &Undo, number: c_long, args: &[usize; 6]) -> Verdict {
    match number {
        SYS_brk => Verdict::Lasting,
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
        SYS_mremap => undoable_if(undo.has_mapped(args[0], args[1]) && args[3] as c_int & !MREMAP_MAYMOVE == 0),
        _ => undoable_if(undo.has_mapped(args[0], args[1])),
    }
}

/// Whether an `EFAULT` may be our doing. It is not where every pointer is null, as when Rust asks whether `statx` exists.
pub fn may_meet_protected_page(number: c_long, args: &[usize; 6]) -> bool {
    let kinds = syscalls::describe(number, args).args;
    kinds.into_iter().zip(args).any(|(kind, &argument)| !matches!(kind, Arg::Int | Arg::Fd) && argument != 0)
}

/// Makes writable what the kernel may write for this call, since it takes no fault that we could absorb.
/// Where the table does not know an argument, the call gives `EFAULT` and the run is made again in a fork.
pub fn prepare_buffers(worker: &Worker, number: c_long, args: &[usize; 6]) {
    syscalls::describe(number, args).buffers(args, None, |buffer| {
        if buffer.access == Access::Read {
            return;
        }
        let end = buffer.address.saturating_add(buffer.length.min(1 << 31));
        for page in (buffer.address & !(PAGE - 1)..end).step_by(PAGE).filter(|&page| worker.pages.tracks(page)) {
            // SAFETY: the page is the program's to write, and gets the byte that it had.
            unsafe { (page as *mut u8).write_volatile((page as *const u8).read_volatile()) };
        }
    });
}
