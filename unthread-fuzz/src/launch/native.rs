//! Runs a command without the library: a listing of tests, a build, a fixture, or a test for comparison.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use unthread_engine::format::ending::Ending;

use super::Cancel;
use super::channel::memory_file;
use super::cleanup::{self, ChannelId, Group};

/// The most that a command may write to each stream.
const MAX_OUTPUT: u64 = 256 << 20;
const LONGEST_SLEEP: Duration = Duration::from_millis(20);

/// A command that has ended. Processes that it left, such as a fixture's server, live until this is dropped.
pub struct NativeRun {
    pub ending: Ending,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    _group: Group,
}

impl NativeRun {
    /// Runs the command with no input, and captures its output.
    pub fn capture(command: &mut Command, timeout: Duration) -> Result<NativeRun> {
        let stderr = memory_file(c"stderr")?;
        command.stderr(stderr.try_clone()?);
        NativeRun::run(command, timeout, &stderr)
    }

    /// The same with no limit of time, and with the command's stderr shown to the user.
    pub fn watch(command: &mut Command) -> Result<NativeRun> {
        NativeRun::run(command, Duration::MAX, &memory_file(c"stderr")?)
    }

    fn run(command: &mut Command, timeout: Duration, stderr: &File) -> Result<NativeRun> {
        cleanup::prepare()?;
        let name = command.get_program().display().to_string();
        // Files and not pipes, so that a process which outlives the command can go on writing.
        let stdout = memory_file(c"stdout")?;
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?);
        let mut group = Group::spawn(command, ChannelId::NONE).with_context(|| format!("cannot run {name}"))?;
        let started = Instant::now();
        let ending = loop {
            let ending = group.leader_ending();
            let length = stdout.metadata()?.len().max(stderr.metadata()?.len());
            ensure!(length <= MAX_OUTPUT, "{name} wrote more than the limit of {} MiB", MAX_OUTPUT >> 20);
            Cancel::default().check()?;
            match ending {
                Some(ending) => break ending,
                None if started.elapsed() >= timeout => {
                    group.end();
                    break Ending::TimedOut;
                }
                None => thread::sleep((started.elapsed() / 8).clamp(Duration::from_micros(200), LONGEST_SLEEP)),
            }
        };
        Ok(NativeRun { ending, stdout: contents(&stdout)?, stderr: contents(stderr)?, _group: group })
    }
}

fn contents(file: &File) -> Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len().min(MAX_OUTPUT) as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}
