//! The exec runner: a new process for each run.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Error, Result, bail};
use unthread_engine::format::channel::{Heartbeat, option};
use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::facts::Facts;
use unthread_engine::job::{Job, Plan, Run, Runner};
use unthread_engine::server::protocol::Finished;

use super::process::{Process, Woken};
use super::{Cancel, Channel, Recording, SEED_VARIABLE, Target, judge};

/// How many lines of the program's stderr an error quotes.
const QUOTED_LINES: usize = 5;

impl Target {
    /// Runs the job in a fresh process, with [`Target::input`] and its output captured.
    pub fn record(&self, job: &Job) -> Result<Recording> {
        self.record_with(job, 0)
    }

    /// The same, with a log of only the start of a long run.
    pub fn record_start(&self, job: &Job) -> Result<Recording> {
        self.record_with(job, option::SHORT_LOG)
    }

    fn record_with(&self, job: &Job, options: u32) -> Result<Recording> {
        let started = Instant::now();
        let job = if self.property.is_some() { judge::with_log(job) } else { job.clone() };
        let (channel, facts, output) = self.execute(&job, options, &Cancel::default())?;
        let mut recording = Recording::read(&channel, job, facts, started.elapsed())?.with_output(output);
        self.property.as_ref().map_or(Ok(()), |property| property.judge(&mut recording))?;
        Ok(recording)
    }

    fn execute(&self, job: &Job, options: u32, cancel: &Cancel) -> Result<(Channel, Facts, [Vec<u8>; 2])> {
        cancel.check()?;
        let channel = self.channel(option::QUIET | option::LEAVES_NO_PROCESS | options, Some(job))?;
        let mut command = Process::command(self, &channel);
        if let Plan::Seed(seed) = job.plan {
            command.env(SEED_VARIABLE, seed.to_string());
        }
        let mut process = Process::start(command, self, &channel)?;
        let started = Instant::now();
        let (mut late, mut heartbeat) = (false, Heartbeat::default());
        // Check once more after the deadline, which may have passed while the driver was suspended.
        let ending = loop {
            match process.wait(None) {
                Woken::Ended if !channel.await_descendants(&mut heartbeat) => break process.end(),
                _ if late => break Ending::TimedOut,
                _ => late = started.elapsed() >= self.timeout,
            }
            cancel.check()?;
        };
        process.end();
        let output = process.output();
        self.check_control(&channel, ending, &output[1])?;
        let facts = channel.header().facts(ending);
        Ok((channel, facts, output))
    }

    /// A run that the library never joined says nothing about the program.
    pub(super) fn check_control(&self, channel: &Channel, ending: Ending, stderr: &[u8]) -> Result<()> {
        if channel.header().attached.load(Relaxed) > 0 {
            return Ok(());
        }
        let stderr = String::from_utf8_lossy(stderr);
        let skipped = stderr.lines().count().saturating_sub(QUOTED_LINES);
        let said: String = stderr.lines().skip(skipped).map(|line| format!("\n  {line}")).collect();
        let name = self.program.words[0].display();
        match ending {
            Ending::TimedOut => bail!("{name} was not yet under control when --timeout ended it{said}"),
            _ => bail!(
                "{name} was not under control: it ended with status {} before the library had started{said}",
                self.status(ending)
            ),
        }
    }

    /// One run of the exec runner.
    pub(super) fn run_in_new_process(&self, job: &Job, cancel: &Cancel) -> Result<Finished> {
        let (channel, facts, [stdout, stderr]) = self.execute(job, 0, cancel)?;
        let events = if channel.slots_taken() > 0 { channel.events(0)? } else { Vec::new() };
        Ok(Finished { facts, events, stdout, stderr })
    }
}

/// The runner of a search that lives in the driver. `make` performs each run.
pub struct DriverRunner<Make> {
    make: Make,
    started: Instant,
    last: Finished,
    /// Why a run could not be made. It ends the batch, whose reply then counts for nothing.
    pub error: Option<Error>,
}

impl<Make: FnMut(&Job) -> Result<Finished>> DriverRunner<Make> {
    pub fn new(make: Make) -> Self {
        DriverRunner { make, started: Instant::now(), last: no_run(), error: None }
    }
}

impl<Make: FnMut(&Job) -> Result<Finished>> Runner for DriverRunner<Make> {
    fn run(&mut self, job: &Job) -> Run<'_> {
        self.last = (self.make)(job).unwrap_or_else(|error| {
            self.error = Some(error);
            no_run()
        });
        self.last.as_run()
    }

    fn microseconds(&self) -> u64 {
        if self.error.is_some() { u64::MAX } else { self.started.elapsed().as_micros() as u64 }
    }
}

fn no_run() -> Finished {
    let ending = Ending::Stopped(Stop::Redundant);
    let facts = Facts {
        ending,
        flags: 0,
        threads: 0,
        steps: 0,
        busy_time: 0,
        signature: 0,
        feedback: Default::default(),
        coverage: Default::default(),
    };
    Finished { facts, events: Vec::new(), stdout: Vec::new(), stderr: Vec::new() }
}
