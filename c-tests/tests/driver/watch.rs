//! A running command, and every process that descends from it.

use std::fs::{self, File};
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use c_tests::*;

pub struct Watched {
    child: Child,
    /// Its name is in the environment of all the processes, and of no others.
    directory: TempDir,
}

impl Watched {
    pub fn start(command: &Command) -> Watched {
        Watched::with(command, |_| {})
    }

    pub fn with(command: &Command, adjust: impl FnOnce(&mut std::process::Command)) -> Watched {
        let directory = scratch();
        let file = |name| File::create(directory.path().join(name)).unwrap();
        let mut command = command.to_std();
        command.env("WATCHED", directory.path()).current_dir(&directory);
        adjust(command.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr")));
        Watched { child: command.spawn().unwrap(), directory }
    }

    pub fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    /// The living ones, each with its name.
    pub fn processes(&self) -> Vec<(i32, String)> {
        let mark = format!("WATCHED={}", self.directory.path().display());
        let marked = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let environment = fs::read(entry.path().join("environ")).ok()?;
            environment.split(|&byte| byte == 0).find(|variable| *variable == mark.as_bytes())?;
            Some((pid, fs::read_to_string(entry.path().join("comm")).ok()?.trim().to_owned()))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(marked).collect()
    }

    /// Waits for so many processes of this name, and gives them.
    pub fn await_processes(&self, name: &str, count: usize) -> Vec<i32> {
        eventually(&format!("{count} of {name}"), || {
            let named = self.processes().into_iter().filter(|(_, other)| other == name);
            Some(named.map(|(pid, _)| pid).collect::<Vec<_>>()).filter(|pids| pids.len() >= count)
        })
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for the end, and gives the exit code, which death by a signal lacks.
    #[track_caller]
    pub fn code(&mut self) -> Option<i32> {
        let status = eventually("the command to end", || self.child.try_wait().unwrap());
        match status.code() {
            Some(_) => assert_eq!(self.processes(), [], "processes were left behind"),
            None => eventually("its processes to be gone", || self.processes().is_empty().then_some(())),
        }
        status.code()
    }

    pub fn file(&self, name: &str) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap_or_default()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.file("stdout")).unwrap_or_else(|_| panic!("no JSON: {}", self.file("stderr")))
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.processes().into_iter().for_each(|(pid, _)| signal(pid, libc::SIGKILL));
        _ = self.child.wait();
    }
}

pub fn signal(pid: i32, signal: i32) {
    // SAFETY: `kill` touches no memory, and the process is one that the test started.
    unsafe { libc::kill(pid, signal) };
}

#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(started.elapsed() < Duration::from_secs(60), "waited in vain for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
