//! Runs a command in a clean environment, under a limit of real time.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{env, fmt, process, thread};

use crate::{TempDir, Value, bin, scratch};

/// Any program.
pub fn command(program: impl Into<OsString>) -> Command {
    Command {
        head: vec![program.into()],
        tail: Vec::new(),
        variables: Vec::new(),
        stdin: Vec::new(),
        directory: None,
        limit: Duration::from_secs(120),
    }
}

/// `bin/unthread` with these arguments.
pub fn unthread(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Command {
    command(bin("unthread")).options(arguments)
}

/// A line for `sh`, with `bin/` first in its path.
pub fn shell(line: &str) -> Command {
    let path = env::var("PATH").unwrap_or_default();
    let commands = crate::root().join("bin");
    command("sh").args(["-c", line]).env("PATH", format!("{}:{path}", commands.display()))
}

/// A command line. It runs with empty input in a directory of its own, unless told otherwise.
#[derive(Clone)]
#[must_use]
pub struct Command {
    head: Vec<OsString>,
    tail: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    stdin: Vec<u8>,
    directory: Option<PathBuf>,
    limit: Duration,
}

impl Command {
    /// Adds arguments ahead of those from [`Self::args`] and [`Self::program`].
    pub fn options(mut self, options: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.head.extend(options.into_iter().map(Into::into));
        self
    }

    /// Adds `-- PROGRAM`.
    pub fn program(self, program: impl Into<OsString>) -> Self {
        self.arg("--").arg(program)
    }

    pub fn arg(self, argument: impl Into<OsString>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.tail.extend(arguments.into_iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    pub fn dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.directory = Some(directory.as_ref().to_owned());
        self
    }

    /// Replaces the limit of two minutes.
    pub fn limit(mut self, limit: Duration) -> Self {
        self.limit = limit;
        self
    }

    pub(crate) fn has_option(&self, prefix: &str) -> bool {
        let mut options = self.head.iter().filter_map(|option| option.to_str());
        options.any(|option| option.starts_with(prefix))
    }

    pub(crate) fn has_exactly(&self, option: &str) -> bool {
        self.head.iter().any(|given| given == option)
    }

    /// The command for std, for a test that signals it or needs pipes. It leads a process
    /// group; its streams and its time are the caller's to manage.
    pub fn to_std(&self) -> process::Command {
        let mut command = process::Command::new(&self.head[0]);
        command.args(&self.head[1..]).args(&self.tail);
        // Cargo's library path holds a libunthread.so that is not the shipped one.
        command.env_remove("LD_LIBRARY_PATH").process_group(0);
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"UNTHREAD_") {
                command.env_remove(name);
            }
        }
        command.envs(self.variables.iter().cloned());
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }

    /// Runs the command to its end. Panics when it passes its limit.
    #[track_caller]
    pub fn output(&self) -> Output {
        let own_directory = Arc::new(scratch());
        let directory = self.directory.as_deref().unwrap_or(own_directory.path());
        // Files, not pipes: a descendant that lives on cannot hold up the test.
        let [stdin, stdout, stderr] = [&self.stdin[..], &[], &[]].map(file_with);
        let share = |file: &File| file.try_clone().expect("a free descriptor");
        let child = self
            .to_std()
            .current_dir(directory)
            .stdin(stdin)
            .stdout(share(&stdout))
            .stderr(share(&stderr))
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {self}: {error}"));
        let (status, in_time) = wait(child, self.limit);
        let stdout_bytes = contents(stdout);
        let output = Output {
            status: status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)),
            stdout: String::from_utf8_lossy(&stdout_bytes).into_owned(),
            stdout_bytes,
            stderr: String::from_utf8_lossy(&contents(stderr)).into_owned(),
            directory: directory.to_owned(),
            command: self.to_string(),
            _own_directory: own_directory,
        };
        assert!(in_time, "still running after {:?}: {output}", self.limit);
        output
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, value) in &self.variables {
            write!(f, "{}={} ", name.display(), value.display())?;
        }
        let words = [&self.head[..], &self.tail].concat();
        write!(f, "{}", words.join(OsStr::new(" ")).display())
    }
}

fn wait(mut child: process::Child, limit: Duration) -> (process::ExitStatus, bool) {
    let group = child.id().cast_signed();
    let (sender, ended) = mpsc::channel();
    thread::spawn(move || sender.send(child.wait().expect("our own child")));
    if let Ok(status) = ended.recv_timeout(limit) {
        return (status, true);
    }
    // SAFETY: `kill` touches no memory, and the group is the one that our child leads.
    unsafe { libc::kill(-group, libc::SIGKILL) };
    (ended.recv().expect("the child was killed"), false)
}

fn file_with(bytes: &[u8]) -> File {
    let mut file = tempfile::tempfile().expect("a temporary file");
    file.write_all(bytes).expect("space for a temporary file");
    file.rewind().expect("a seekable file");
    file
}

fn contents(mut file: File) -> Vec<u8> {
    let mut bytes = Vec::new();
    file.rewind().expect("a seekable file");
    file.read_to_end(&mut bytes).expect("a readable file");
    bytes
}

/// What a command did. Its `Display` is made for assertion messages.
#[derive(Clone)]
pub struct Output {
    /// The exit status, or 128 + N after signal N.
    pub status: i32,
    pub stdout: String,
    pub stdout_bytes: Vec<u8>,
    pub stderr: String,
    /// Where it ran. The directory lasts as long as this value.
    pub directory: PathBuf,
    command: String,
    _own_directory: Arc<TempDir>,
}

impl Output {
    #[track_caller]
    pub fn assert_status(&self, status: i32) -> &Self {
        assert!(self.status == status, "expected status {status}: {self}");
        self
    }

    #[track_caller]
    pub fn assert_stdout(&self, text: &str) -> &Self {
        assert!(self.stdout == text, "expected stdout {text:?}: {self}");
        self
    }

    #[track_caller]
    pub fn assert_stdout_has(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "no {text:?} on stdout: {self}");
        self
    }

    #[track_caller]
    pub fn assert_stderr_has(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "no {text:?} on stderr: {self}");
        self
    }

    /// All of stdout as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON ({error}): {self}"),
        }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` gave status {}", self.command, self.status)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let end = &text[text.ceil_char_boundary(text.len().saturating_sub(4000))..];
            if !end.is_empty() {
                write!(f, "\n--- {name}\n{}", end.trim_end())?;
            }
        }
        Ok(())
    }
}
