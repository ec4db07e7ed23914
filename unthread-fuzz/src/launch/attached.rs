//! One run on the user's own streams and terminal, as if the shell had started it.

use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};
use std::{mem, ptr};

use anyhow::{Context, Result};
use libc::{c_int, pid_t};
use unthread_engine::format::channel::Heartbeat;
use unthread_engine::format::ending::Ending;
use unthread_engine::format::facts::Facts;

use super::{Channel, SCHEDULE_VARIABLE, SEED_VARIABLE, Source, Target, cleanup};

/// Signals that are passed on to the program when another process sends them to the driver.
const FORWARDED: [c_int; 8] = {
    use libc::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH]
};

impl Target {
    /// Runs the channel's job, which comes from `source`, to its end.
    pub fn run_attached(&self, channel: &Channel, source: Option<&Source>, limit: Option<Duration>) -> Result<Facts> {
        cleanup::prepare()?;
        let mut command = self.command(channel);
        match source {
            Some(Source::Seed(seed)) => command.env_remove(SCHEDULE_VARIABLE).env(SEED_VARIABLE, seed.to_string()),
            _ => command.env_remove(SCHEDULE_VARIABLE).env_remove(SEED_VARIABLE),
        };
        let blocked = Blocked::new();
        let before = blocked.before;
        // SAFETY: the closure makes only system calls, on a copy of the mask.
        unsafe {
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::sigprocmask(libc::SIG_SETMASK, &before, ptr::null_mut());
                Ok(())
            })
        };
        let child = command.spawn().with_context(|| format!("cannot run {}", self.program.words[0].display()))?.id();
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        let mut ending = blocked.wait(child.cast_signed(), deadline);
        let mut heartbeat = Heartbeat::default();
        // The signals that were for the program now end the wait for its descendants.
        while ending == Ending::Exited(0)
            && channel.await_descendants(&mut heartbeat)
            && !blocked.has_signal_for_program()
        {
            ending = if deadline.is_some_and(|at| Instant::now() >= at) { Ending::TimedOut } else { ending };
        }
        let facts = channel.header().facts(ending);
        // A program that ends by itself may leave a daemon, as it would without us.
        if !matches!(facts.ending, Ending::Exited(_)) {
            cleanup::kill_descendants();
        }
        drop(blocked);
        self.check_control(channel, ending, &[])?;
        Ok(facts)
    }
}

/// Blocks the signals that the driver waits for, until it is dropped.
struct Blocked {
    signals: libc::sigset_t,
    before: libc::sigset_t,
}

impl Blocked {
    fn new() -> Blocked {
        // SAFETY: zeros are an empty set, and each call gets valid sets.
        unsafe {
            let (mut signals, mut before) = (mem::zeroed(), mem::zeroed());
            FORWARDED.into_iter().chain([libc::SIGCHLD]).for_each(|signal| _ = libc::sigaddset(&mut signals, signal));
            libc::sigprocmask(libc::SIG_BLOCK, &signals, &mut before);
            Blocked { signals, before }
        }
    }

    fn wait(&self, child: pid_t, deadline: Option<Instant>) -> Ending {
        loop {
            while let Some((reaped, status)) = cleanup::wait(-1, libc::WNOHANG) {
                if reaped == child {
                    return Ending::from_wait_status(status);
                }
            }
            let left = deadline.map_or(Duration::from_secs(3600), |at| at.saturating_duration_since(Instant::now()));
            if left.is_zero() {
                return Ending::TimedOut;
            }
            // The terminal signals its whole foreground group, so the program has those already.
            if let Some(info) = self.take(left).filter(|info| info.si_signo != libc::SIGCHLD && info.si_code <= 0) {
                // SAFETY: `kill` touches no memory, and the child is not yet reaped.
                unsafe { libc::kill(child, info.si_signo) };
            }
        }
    }

    fn has_signal_for_program(&self) -> bool {
        while cleanup::wait(-1, libc::WNOHANG).is_some() {}
        self.take(Duration::ZERO).is_some_and(|info| info.si_signo != libc::SIGCHLD)
    }

    fn take(&self, within: Duration) -> Option<libc::siginfo_t> {
        let timeout = libc::timespec { tv_sec: within.as_secs() as _, tv_nsec: within.subsec_nanos().into() };
        // SAFETY: zeros are a valid `siginfo_t`, and all three pointers are to live values.
        unsafe {
            let mut info = mem::zeroed();
            (libc::sigtimedwait(&self.signals, &mut info, &timeout) > 0).then_some(info)
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // What is still pending was meant for the program.
        while self.take(Duration::ZERO).is_some() {}
        // SAFETY: restores the mask that `new` saved.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.before, ptr::null_mut()) };
    }
}
