//! Making a run in a fork of the worker.

use alloc::vec::Vec;
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::channel::{Header, Heartbeat};
use unthread_engine::format::ending::{Ending, Stop};

use crate::cx::Cx;
use crate::sched::{config, end, tick};
use crate::snapshot::{Phase, Worker, program_break};
use crate::sys::signal::{self, Action};
use crate::sys::syscall::{self, check};
use crate::sys::{arch, dispatch, heap};

/// How often to look for the child's end on a kernel without `pidfd_open`.
const POLL_INTERVAL: u64 = 200_000;

fn pipe() -> Result<[c_int; 2], c_int> {
    let mut ends = [0; 2];
    // SAFETY: the kernel writes two descriptors.
    check(unsafe { raw_syscall!(libc::SYS_pipe2, ends.as_mut_ptr(), 0) }).map(|_| ends)
}

/// Returns in the worker alone.
pub fn run(cx: &mut Cx, worker: &'static Worker, header: &Header) -> Ending {
    // The program's set-up may catch `SIGCHLD`, which would reach the worker, or ignore it, which loses the run's status.
    let programs_action = signal::exchange(libc::SIGCHLD, Some(Action::default()));
    let restore_action = || _ = signal::exchange(libc::SIGCHLD, Some(programs_action));
    let start = || -> Result<_, c_int> {
        let pipes = [pipe()?, pipe()?];
        // SAFETY: a plain fork, of a process with one kernel thread.
        Ok((pipes, check(unsafe { raw_syscall!(libc::SYS_fork) })? as c_int))
    };
    let (pipes, child) = start().unwrap_or_else(|error| {
        end::say(cx, &format_args!("cannot start a run: {}", syscall::describe(error)));
        syscall::exit(Stop::Failure.status(config::STATUS_OFFSET.get()))
    });
    if child == 0 {
        restore_action();
        become_the_run(cx, worker, header, pipes);
    }
    // SAFETY: no pointers. Both sides set the group, so that it exists whichever is first.
    unsafe { raw_syscall!(libc::SYS_setpgid, child, child) };
    pipes.iter().for_each(|&[_, write_end]| syscall::close(write_end));
    let ending = supervise(cx, worker, header, child, pipes.map(|[read_end, _]| read_end));
    restore_action();
    ending
}

fn become_the_run(cx: &Cx, worker: &'static Worker, header: &Header, pipes: [[c_int; 2]; 2]) -> ! {
    worker.phase.set(Phase::Forked);
    worker.pages.stop_tracking();
    program_break::give_up_reserve();
    cx.undo.prefix.reopen_files();
    cx.undo.prefix.spares().chain([worker.options.socket]).for_each(syscall::close);
    // SAFETY: no pointers.
    unsafe {
        raw_syscall!(libc::SYS_setpgid, 0, 0);
        raw_syscall!(libc::SYS_prctl, libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        for (fd, [_, write_end]) in [1, 2].into_iter().zip(pipes) {
            raw_syscall!(libc::SYS_dup2, write_end, fd);
        }
    }
    pipes.into_iter().flatten().for_each(syscall::close);
    header.root_pid.store(syscall::process_id() as u32, Relaxed);
    dispatch::resume_trapping();
    tick::after_fork();
    // SAFETY: the worker's values are not touched again, and the program's context is as the snapshot left it.
    unsafe {
        heap::use_heap(core::ptr::null_mut());
        arch::switch(worker.server_context.as_ptr(), worker.start_context.get());
    }
    unreachable!("a fork came back to the worker")
}

/// Collects the child's output until it ends or its time is up, and then ends all that it has started.
fn supervise(cx: &mut Cx, worker: &'static Worker, header: &Header, child: c_int, streams: [c_int; 2]) -> Ending {
    // SAFETY: no pointers.
    let end = unsafe { raw_syscall!(libc::SYS_pidfd_open, child, 0) }.max(-1) as c_int;
    let mut polled = [streams[0], streams[1], end].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
    let deadline = syscall::real_time().saturating_add(worker.options.timeout);
    let mut heartbeat = Heartbeat::default();
    let in_time = loop {
        let Some(left) = deadline.checked_sub(syscall::real_time()) else { break false };
        collect(cx, &mut polled, if end < 0 { POLL_INTERVAL } else { left });
        let has_root_ended = polled[2].revents != 0 || (end < 0 && has_ended(child));
        if has_root_ended
            && !heartbeat.goes_on(header, |word, beat, limit| _ = syscall::wait_on_futex(word, beat, limit))
        {
            break true;
        }
    };
    // The child is not reaped yet, so its group's id cannot have passed to another.
    syscall::kill(-child, libc::SIGKILL);
    syscall::kill(child, libc::SIGKILL);
    let mut status = 0 as c_int;
    // SAFETY: the kernel writes one status.
    while unsafe { raw_syscall!(libc::SYS_wait4, child, &raw mut status, 0, 0) } == syscall::failure(libc::EINTR) {}
    // A descendant that has left the group may write for ever, and a pipe holds at most 1 MiB.
    (0..=16).find(|_| !collect(cx, &mut polled[..2], 0));
    streams.into_iter().chain((end >= 0).then_some(end)).for_each(syscall::close);
    if in_time { Ending::from_wait_status(status) } else { Ending::TimedOut }
}

fn has_ended(child: c_int) -> bool {
    let mut info = [0 as c_int; 32];
    // SAFETY: the kernel writes one `siginfo_t`, whose first word stays zero while the child lives.
    unsafe {
        raw_syscall!(
            libc::SYS_waitid,
            libc::P_PID,
            child,
            info.as_mut_ptr(),
            libc::WEXITED | libc::WNOHANG | libc::WNOWAIT,
            0
        )
    };
    info[0] != 0
}

/// Waits once, reads what the two streams have, and says whether there may be more.
fn collect(cx: &mut Cx, polled: &mut [libc::pollfd], timeout: u64) -> bool {
    polled.iter_mut().for_each(|entry| entry.revents = 0);
    let mut more = syscall::poll(polled, timeout).is_err();
    for (stream, entry) in polled.iter_mut().take(2).enumerate().filter(|(_, entry)| entry.revents != 0) {
        // On the stack, each page of so large a buffer would be probed, and so copied after each fork.
        let mut buffer = Vec::<u8>::with_capacity(if entry.revents & libc::POLLIN == 0 { 1 } else { 1 << 16 });
        // SAFETY: the kernel writes within the buffer, and only the bytes that it wrote are read.
        unsafe {
            match raw_syscall!(libc::SYS_read, entry.fd, buffer.as_mut_ptr(), buffer.capacity()) {
                length @ 1.. => cx.output.append(stream, core::slice::from_raw_parts(buffer.as_ptr(), length as usize)),
                _ => entry.fd = -1,
            }
        }
        more = true;
    }
    more
}
