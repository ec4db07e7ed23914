//! Makes many runs of the program, in the same way on every runner.

use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{error, fmt};

use anyhow::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use unthread_engine::format::channel::{fact, option};
use unthread_engine::format::ending::Ending;
use unthread_engine::format::seed::Seed;
use unthread_engine::job::Job;
use unthread_engine::search::states;
use unthread_engine::server::protocol::{
    Batch, Finished, Hello, MAX_MESSAGE, Request, Rules, SearchSpec, WORKER_VARIABLE, decode, encode,
};
use unthread_engine::server::session::Session;

use super::exec::DriverRunner;
use super::process::{Process, Woken};
use super::{Cancel, Channel, Judge, Target, cleanup, judge, variable};

/// A worker ends a run that times out by itself. The driver waits this much longer for the worker to say so.
const GRACE: Duration = Duration::from_secs(3);
/// Where the worker's socket goes, if the limit on descriptors allows: out of the program's way.
const SOCKET_DESCRIPTOR: libc::rlim_t = 1000;

/// How runs are made, from the fastest way to the plainest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunnerKind {
    /// The fastest that is sound for the program
    Auto,
    /// Copy back the memory that the last run wrote
    Snapshot,
    /// Fork a process that has started up already
    Fork,
    /// Start a new process
    Exec,
}

impl RunnerKind {
    pub fn slower(self) -> RunnerKind {
        if self < RunnerKind::Fork { RunnerKind::Fork } else { RunnerKind::Exec }
    }
}

impl fmt::Display for RunnerKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(["auto", "snapshot", "fork", "exec"][*self as usize])
    }
}

/// The error of a worker that died or stopped answering. Its search is gone with it.
#[derive(Clone, Copy, Debug)]
pub struct WorkerLost {
    /// How the worker ended; `TimedOut` if it hung.
    pub ending: Ending,
    /// The seed that it was running.
    pub seed: Option<Seed>,
    /// It has ended by itself, and the next worker for the target takes its snapshot earlier.
    pub is_planned: bool,
}

impl fmt::Display for WorkerLost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ending {
            Ending::Signalled(signal) => write!(out, "a worker was killed by signal {signal}"),
            Ending::Exited(status) => write!(out, "a worker ended with status {status}"),
            _ => out.write_str("a worker stopped answering"),
        }
    }
}

impl error::Error for WorkerLost {}

pub struct Worker {
    target: Target,
    cancel: Cancel,
    runner: RunnerKind,
    /// Why the runner is slower than the one that was asked for.
    fallback: Option<String>,
    server: Server,
}

enum Server {
    InProgram(Box<Remote>),
    /// The search lives in the driver. Each run is a new process, or is made by the inner worker and then judged
    /// here.
    InDriver(Box<Session>, Option<Box<Worker>>),
}

impl Worker {
    /// Starts the runner that is wanted, or the next slower one that works.
    pub fn start(target: &Target, wanted: RunnerKind) -> Result<Worker> {
        Worker::cancellable(target, wanted, Cancel::default())
    }

    pub fn cancellable(target: &Target, wanted: RunnerKind, cancel: Cancel) -> Result<Worker> {
        if target.property.is_some() {
            let plain = Worker::cancellable(&Target { property: None, ..target.clone() }, wanted, cancel.clone())?;
            let (runner, fallback) = (plain.runner, plain.fallback.clone());
            let server = Server::InDriver(Box::default(), Some(Box::new(plain)));
            return Ok(Worker { target: target.clone(), cancel, runner, fallback, server });
        }
        let server = Server::InDriver(Box::default(), None);
        let mut worker = Worker { target: target.clone(), cancel, runner: RunnerKind::Exec, fallback: None, server };
        if wanted == RunnerKind::Exec {
            return Ok(worker);
        }
        // Binding every symbol at the start saves doing so in each run, but fails if one is missing.
        for bind_now in [true, false] {
            match Remote::start(target, wanted, bind_now, &worker.cancel) {
                Ok((remote, Hello { no_snapshot })) => {
                    let forks = wanted == RunnerKind::Fork || no_snapshot.is_some();
                    worker.runner = if forks { RunnerKind::Fork } else { RunnerKind::Snapshot };
                    worker.fallback = no_snapshot.filter(|_| wanted != RunnerKind::Fork);
                    worker.server = Server::InProgram(Box::new(remote));
                    break;
                }
                Err(error) => {
                    let lost: WorkerLost = error.downcast()?;
                    if lost.is_planned {
                        return Worker::cancellable(target, wanted, worker.cancel);
                    }
                    worker.fallback = Some(format!("{lost} before its first run"));
                    if lost.ending == Ending::TimedOut {
                        break;
                    }
                }
            }
        }
        Ok(worker)
    }

    /// Never `Auto`. A snapshot worker still forks for a run that it could not undo.
    pub fn runner(&self) -> RunnerKind {
        self.runner
    }

    pub fn fallback(&self) -> Option<&str> {
        self.fallback.as_deref()
    }

    /// Makes one run. If that loses the worker, a slower one takes its place.
    pub fn run(&mut self, job: &Job) -> Result<Finished> {
        loop {
            match self.try_run(job) {
                Err(error) if error.is::<WorkerLost>() => {
                    let is_planned = error.downcast::<WorkerLost>()?.is_planned;
                    let runner = if is_planned { self.runner } else { self.runner.slower() };
                    *self = Worker::cancellable(&self.target, runner, self.cancel.clone())?;
                }
                finished => return finished,
            }
        }
    }

    /// Makes one run. Like each of the following, it fails with [`WorkerLost`] if the worker dies.
    pub fn try_run(&mut self, job: &Job) -> Result<Finished> {
        self.request(&Request::Run(job.clone()))
    }

    pub fn begin(&mut self, search: SearchSpec, rules: Rules) -> Result<()> {
        self.request(&Request::Start { search, rules })
    }

    /// Searches on until either limit or a new failure.
    pub fn batch(&mut self, schedules: u64, time: Duration) -> Result<Batch> {
        self.request(&Request::Batch { schedules, microseconds: time.as_micros() as u64 })
    }

    pub fn exchange(&mut self, message: Vec<u8>) -> Result<Vec<u8>> {
        self.request(&Request::Exchange(message))
    }

    pub fn states(&mut self, task: states::Task) -> Result<states::Reply> {
        self.request(&Request::States(task))
    }

    fn judged_run(&mut self, job: &Job, target: &Target, property: &dyn Judge) -> Result<Finished> {
        let mut run = self.try_run(&judge::with_log(job))?;
        if run.facts.flags & fact::DESCENDANT_CHOSE == 0 {
            property.judge_run(&mut run)?;
        } else {
            // Only a fresh run gives the log of every process.
            let fresh = target.record(job)?.facts;
            (run.facts.ending, run.facts.signature) = (fresh.ending, fresh.signature);
        }
        Ok(run)
    }

    fn request<Reply: DeserializeOwned>(&mut self, request: &Request) -> Result<Reply> {
        match &mut self.server {
            Server::InProgram(remote) => {
                let makes_runs = matches!(request, Request::Batch { .. } | Request::Run(_));
                let timeout = if makes_runs { self.target.timeout.saturating_add(GRACE) } else { Duration::MAX };
                remote.send(&encode(request), &self.cancel)?;
                let reply = remote.receive(timeout, &self.cancel)?;
                if matches!(request, Request::Batch { .. }) {
                    cleanup::sweep(remote.channel.id());
                }
                Ok(reply)
            }
            Server::InDriver(session, plain) => {
                let mut runner = DriverRunner::new(|job| match plain.as_mut().zip(self.target.property.as_deref()) {
                    Some((plain, property)) => plain.judged_run(job, &self.target, property),
                    None => self.target.run_in_new_process(job, &self.cancel),
                });
                let reply = session.serve(&encode(request), &mut runner);
                runner.error.map_or_else(|| decode(&reply).ok_or_else(|| Error::msg("no search has begun")), Err)
            }
        }
    }
}

/// The connection to a search that lives inside the program.
struct Remote {
    /// The target's flag, if this worker was asked for a late snapshot.
    snapshots_early: Option<Arc<AtomicBool>>,
    process: Process,
    socket: UnixStream,
    channel: Channel,
}

impl Remote {
    fn start(target: &Target, runner: RunnerKind, bind_now: bool, cancel: &Cancel) -> Result<(Remote, Hello)> {
        let channel = target.channel(option::QUIET | option::LEAVES_NO_PROCESS, None)?;
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let theirs = raised(theirs.into());
        let descriptor = theirs.as_raw_fd();
        let mut command = Process::command(target, &channel);
        let milliseconds = target.timeout.as_millis().clamp(1, u32::MAX.into());
        let is_late = runner != RunnerKind::Fork && !target.snapshots_early.load(Relaxed);
        let snapshots_early = is_late.then(|| target.snapshots_early.clone());
        let when = if is_late { "late" } else { "early" };
        command.env(WORKER_VARIABLE, format!("{descriptor},{runner},{milliseconds},{when}"));
        if bind_now && variable("LD_BIND_NOW").is_none() {
            command.env("LD_BIND_NOW", "1").env("UNTHREAD_BOUND", "1");
        }
        // SAFETY: the closure makes one system call, which lets this child alone inherit the socket.
        unsafe {
            command.pre_exec(move || match libc::fcntl(descriptor, libc::F_SETFD, 0) {
                -1 => Err(io::Error::last_os_error()),
                _ => Ok(()),
            })
        };
        let mut remote =
            Remote { snapshots_early, process: Process::start(command, target, &channel)?, socket, channel };
        drop(theirs);
        let hello = remote.receive(target.timeout, cancel)?;
        Ok((remote, hello))
    }

    fn send(&mut self, message: &[u8], cancel: &Cancel) -> Result<()> {
        let framed = [&(message.len() as u32).to_le_bytes(), message].concat();
        self.transfer(framed.len(), libc::POLLOUT, Duration::MAX, cancel, |mut socket, done| {
            socket.write(&framed[done..])
        })
    }

    fn receive<Message: DeserializeOwned>(&mut self, timeout: Duration, cancel: &Cancel) -> Result<Message> {
        let mut length = [0; 4];
        self.transfer(4, libc::POLLIN, timeout, cancel, |mut socket, done| socket.read(&mut length[done..]))?;
        let mut bytes = vec![0; (u32::from_le_bytes(length) as usize).min(MAX_MESSAGE)];
        self.transfer(bytes.len(), libc::POLLIN, timeout, cancel, |mut socket, done| socket.read(&mut bytes[done..]))?;
        decode(&bytes).ok_or_else(|| self.lose(Some(Ending::TimedOut)))
    }

    /// Repeats `step` until `length` bytes have moved. The worker is lost if it starts no run for `timeout`.
    fn transfer(
        &mut self,
        length: usize,
        events: i16,
        timeout: Duration,
        cancel: &Cancel,
        mut step: impl FnMut(&UnixStream, usize) -> io::Result<usize>,
    ) -> Result<()> {
        let mut done = 0;
        let mut progress = (self.runs_started(), Instant::now());
        while done < length {
            match self.process.wait(Some((self.socket.as_raw_fd(), events))) {
                Woken::Ready => match step(&self.socket, done) {
                    Ok(moved @ 1..) => done += moved,
                    Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
                    _ => return Err(self.lose(None)),
                },
                Woken::Ended => return Err(self.lose(None)),
                Woken::Nothing if self.runs_started() != progress.0 => progress = (self.runs_started(), Instant::now()),
                Woken::Nothing if progress.1.elapsed() > timeout => return Err(self.lose(Some(Ending::TimedOut))),
                Woken::Nothing => {}
            }
            cancel.check()?;
        }
        Ok(())
    }

    fn runs_started(&self) -> u64 {
        self.channel.header().runs_started.load(Relaxed)
    }

    fn lose(&mut self, ending: Option<Ending>) -> Error {
        let ended = self.process.end();
        let header = self.channel.header();
        let is_planned = header.flags.load(Relaxed) == fact::NEEDS_EARLY_SNAPSHOT && self.snapshots_early.is_some();
        self.snapshots_early.iter().filter(|_| is_planned).for_each(|early| early.store(true, Relaxed));
        let seed = Seed::from_words(header.seed.each_ref().map(|word| word.load(Relaxed)));
        WorkerLost {
            ending: ending.unwrap_or(ended),
            seed: (header.has_seed.load(Relaxed) != 0).then_some(seed),
            is_planned,
        }
        .into()
    }
}

/// The same open file under a high number, or under its own if none is free.
fn raised(file: OwnedFd) -> OwnedFd {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for the write, and a duplicate is a new descriptor that nothing else owns.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        let lowest = SOCKET_DESCRIPTOR.min(limit.rlim_cur / 8 * 7) as RawFd;
        match libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest) {
            -1 => file,
            duplicate => OwnedFd::from_raw_fd(duplicate),
        }
    }
}
