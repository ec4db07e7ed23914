//! A started program whose output we collect.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use unthread_engine::format::ending::Ending;

use super::cleanup::{self, Group};
use super::signals::{self, Interrupted};
use super::{ABORT_VARIABLE, Channel, FILE_VARIABLE, SCHEDULE_VARIABLE, SEED_VARIABLE, Target};

/// How much of the end of each stream is kept.
const KEPT_OUTPUT: usize = 4 << 20;
/// The longest that a wait goes without checking the time and [`Cancel`].
const TICK_MILLISECONDS: i32 = 20;

/// Lets one thread end the waits of others, as Ctrl-C does.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn set(&self, cancelled: bool) {
        self.0.store(cancelled, Relaxed);
    }

    pub fn check(&self) -> Result<(), Interrupted> {
        if self.0.load(Relaxed) || signals::received().is_some() { Err(Interrupted) } else { Ok(()) }
    }
}

/// Why a wait returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Woken {
    Ready,
    Ended,
    Nothing,
}

/// A running program. Dropping it kills the program and its descendants.
pub(super) struct Process {
    group: Group,
    /// Readable once the process has ended. Old kernels and some sandboxes give none.
    end: Option<OwnedFd>,
    streams: [Stream; 2],
}

impl Process {
    /// The target as searches run it: apart from the terminal, and with no core files.
    pub fn command(target: &Target, channel: &Channel) -> Command {
        let mut command = target.command(channel);
        for name in [SEED_VARIABLE, FILE_VARIABLE, SCHEDULE_VARIABLE, ABORT_VARIABLE] {
            command.env_remove(name);
        }
        // SAFETY: the closure makes only system calls, on a value of its own.
        unsafe {
            command.pre_exec(|| {
                let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
                libc::getrlimit(libc::RLIMIT_CORE, &mut limit);
                libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, ..limit });
                Ok(())
            })
        };
        command
    }

    pub fn start(mut command: Command, target: &Target, channel: &Channel) -> Result<Process> {
        cleanup::prepare()?;
        let mut start = || -> io::Result<Process> {
            let ((stdout, out), (stderr, err)) = (io::pipe()?, io::pipe()?);
            let streams = [Stream::new(stdout), Stream::new(stderr)];
            let group = Group::spawn(command.stdin(target.input.reader()?).stdout(out).stderr(err), channel.id())?;
            // SAFETY: the call touches no memory, and gives a new descriptor that nothing else owns.
            let end = unsafe {
                let descriptor = libc::syscall(libc::SYS_pidfd_open, group.leader(), 0);
                (descriptor >= 0).then(|| OwnedFd::from_raw_fd(descriptor as RawFd))
            };
            Ok(Process { group, end, streams })
        };
        start().with_context(|| format!("cannot run {}", target.program.words[0].display()))
    }

    /// Collects output for a short while, or until the process ends or `awaited` is ready for its events.
    pub fn wait(&mut self, awaited: Option<(RawFd, i16)>) -> Woken {
        let reading = |descriptor: Option<RawFd>| (descriptor.unwrap_or(-1), libc::POLLIN);
        let [stdout, stderr] = self.streams.each_ref().map(|stream| stream.pipe.as_ref().map(AsRawFd::as_raw_fd));
        let end = self.end.as_ref().map(AsRawFd::as_raw_fd);
        let mut polled = [reading(stdout), reading(stderr), reading(end), awaited.unwrap_or((-1, 0))]
            .map(|(fd, events)| libc::pollfd { fd, events, revents: 0 });
        let tick = if end.is_some() || awaited.is_some() { TICK_MILLISECONDS } else { 1 };
        // SAFETY: the pointer and the length are those of one array.
        unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as libc::nfds_t, tick) };
        let [stdout, stderr, end, awaited] = polled.map(|entry| entry.revents != 0);
        for (stream, ready) in self.streams.iter_mut().zip([stdout, stderr]) {
            if ready {
                stream.read();
            }
        }
        match () {
            () if awaited => Woken::Ready,
            () if end || (self.end.is_none() && self.group.leader_ending().is_some()) => Woken::Ended,
            () => Woken::Nothing,
        }
    }

    /// Kills whatever still runs, and tells how the first process ended.
    pub fn end(&mut self) -> Ending {
        Ending::from_wait_status(self.group.end())
    }

    /// The program's stdout and stderr, once it has ended.
    pub fn output(self) -> [Vec<u8>; 2] {
        self.streams.map(Stream::finish)
    }
}

struct Stream {
    pipe: Option<PipeReader>,
    bytes: Vec<u8>,
}

impl Stream {
    fn new(pipe: PipeReader) -> Stream {
        // SAFETY: changes a flag of a descriptor that we own.
        unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) };
        Stream { pipe: Some(pipe), bytes: Vec::new() }
    }

    /// Reads at most one pipe's capacity, so that a flood of output cannot delay the timeout.
    fn read(&mut self) {
        const LARGEST_PIPE: usize = 1 << 20;
        let read = self.pipe.as_ref().map(|pipe| pipe.take(LARGEST_PIPE as u64).read_to_end(&mut self.bytes));
        if matches!(read, Some(Ok(..LARGEST_PIPE))) {
            self.pipe = None;
        }
        if self.bytes.len() > 2 * KEPT_OUTPUT {
            self.trim();
        }
    }

    fn trim(&mut self) {
        self.bytes.drain(..self.bytes.len().saturating_sub(KEPT_OUTPUT));
    }

    fn finish(mut self) -> Vec<u8> {
        self.read();
        self.trim();
        self.bytes
    }
}
