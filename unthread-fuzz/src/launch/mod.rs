//! Starting the program under control: once, or as a worker that makes many runs.

mod attached;
mod build;
mod channel;
pub mod cleanup;
mod environment;
mod exec;
mod input;
mod judge;
mod native;
mod private_folder;
mod process;
mod program;
mod recording;
mod replay;
pub mod signals;
mod worker;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Result, anyhow};
use unthread_engine::format::channel::{PROCESS_VARIABLE, VARIABLE};
use unthread_engine::format::ending::{DEFAULT_OFFSET, Ending, parse_offset};
use unthread_engine::format::isolation;
use unthread_engine::job::Job;
use unthread_engine::model::settings::{Settings, bad_value, parse_switch};
use unthread_engine::server::protocol::WORKER_VARIABLE;

pub use self::channel::Channel;
pub use self::environment::Environment;
pub use self::exec::DriverRunner;
pub use self::input::Input;
pub use self::judge::Judge;
pub use self::native::NativeRun;
pub use self::process::Cancel;
pub use self::program::{Program, check_executable, locate};
pub use self::recording::{ProcessLog, Recording};
pub use self::replay::{Source, quote};
pub use self::worker::{RunnerKind, Worker, WorkerLost};
use crate::compile::suppressions::{self, Suppressions};
use crate::home::Home;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

pub const SEED_VARIABLE: &str = "UNTHREAD_SEED";
pub const FILE_VARIABLE: &str = "UNTHREAD_FILE";
pub const SCHEDULE_VARIABLE: &str = "UNTHREAD_SCHEDULE";
pub const SUPPRESSIONS_VARIABLE: &str = "UNTHREAD_SUPPRESSIONS";
const OFFSET_VARIABLE: &str = "UNTHREAD_RET_OFFSET";
const ABORT_VARIABLE: &str = "UNTHREAD_ABORT";
const VERBOSE_VARIABLE: &str = "UNTHREAD_VERBOSE";

/// A program, with all that is the same in each of its runs.
#[derive(Clone, Debug)]
pub struct Target {
    pub program: Program,
    pub settings: Settings,
    pub environment: Environment,
    pub input: Input,
    /// Real time for one run.
    pub timeout: Duration,
    /// The first of the exit statuses with which the library stops a run.
    pub offset: u8,
    pub home: Home,
    pub suppressions: Option<SuppressionFile>,
    /// What a run must satisfy to pass.
    pub property: Option<Arc<dyn Judge>>,
    /// Set once a worker has found that the whole set-up cannot come before the snapshot. Copies of a target share it.
    pub snapshots_early: Arc<AtomicBool>,
}

/// A file of races to overlook.
#[derive(Clone, Debug)]
pub struct SuppressionFile {
    /// Absolute, since the program and a schedule file may be in other folders.
    pub path: PathBuf,
}

impl SuppressionFile {
    pub fn load(path: PathBuf) -> Result<SuppressionFile> {
        Suppressions::load(&path)?;
        Ok(SuppressionFile { path: std::path::absolute(path)? })
    }
}

impl Target {
    /// Refuses a program that cannot be controlled. The input is empty, and the timeout is the default.
    pub fn new(words: &[OsString], settings: Settings) -> Result<Target> {
        Ok(Target {
            offset: offset_from_environment()?,
            program: Program::find(words)?,
            settings,
            environment: Environment::default(),
            input: Input::empty()?,
            timeout: DEFAULT_TIMEOUT,
            home: Home::find()?,
            suppressions: None,
            property: None,
            snapshots_early: Arc::default(),
        })
    }

    /// The status that a shell shows for this ending.
    pub fn status(&self, ending: Ending) -> u8 {
        ending.status(self.offset)
    }

    /// A channel for runs of this program, with a private folder if they are isolated.
    pub fn channel(&self, options: u32, job: Option<&Job>) -> Result<Channel> {
        let channel = Channel::new(options, job)?;
        if self.settings.isolation { channel.with_private_folder() } else { Ok(channel) }
    }

    /// What to set, or with `None` remove, in [`Target::environment`] to put the program under control.
    pub fn control_variables(&self, channel: &Channel) -> Vec<(&'static str, Option<OsString>)> {
        let mut variables = vec![
            ("LD_PRELOAD", Some(self.environment.prepended("LD_PRELOAD", self.home.library()))),
            ("LD_LIBRARY_PATH", Some(self.environment.prepended("LD_LIBRARY_PATH", self.home.tsan_directory()))),
            // AddressSanitizer would refuse to come after us, and its leak check stops threads that do not exist.
            (
                "ASAN_OPTIONS",
                Some(self.environment.prepended("ASAN_OPTIONS", "verify_asan_link_order=0:detect_leaks=0")),
            ),
            // Without this UBSan only prints its finding, and a search shows no output of a run that passes.
            ("UBSAN_OPTIONS", Some(self.environment.prepended("UBSAN_OPTIONS", "halt_on_error=1"))),
            // OpenMP's idle threads would spin with no call at which to switch.
            ("GOMP_SPINCOUNT", self.environment.get("GOMP_SPINCOUNT").or(Some("0".into()))),
            (VARIABLE, Some(channel.path().into())),
            (isolation::VARIABLE, channel.allotment()),
            (PROCESS_VARIABLE, None),
            (WORKER_VARIABLE, None),
        ];
        variables.push(("UNTHREAD_COMMAND", suppressions::command()));
        variables.extend(self.suppressions.iter().map(|file| (SUPPRESSIONS_VARIABLE, Some(file.path.clone().into()))));
        let changed = self.settings.changed();
        variables.extend(Settings::NAMES.map(|(_, variable)| {
            let setting = changed.iter().find(|(_, other, _)| *other == variable);
            (variable, setting.map(|(_, _, value)| value.into()))
        }));
        variables
    }

    /// The program under control, with the same addresses every time. Its streams are the caller's to set.
    pub fn command(&self, channel: &Channel) -> Command {
        let mut command = Command::new(&self.program.path);
        command.arg0(&self.program.words[0]).args(&self.program.words[1..]);
        self.environment.apply(&mut command);
        for (name, value) in self.control_variables(channel) {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        // SAFETY: the closure makes only system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                // Some sandboxes refuse this. Schedules do not depend on it unless the program looks at addresses.
                let personality = libc::personality(0xffff_ffff);
                if personality != -1 {
                    libc::personality((personality | libc::ADDR_NO_RANDOMIZE) as libc::c_ulong);
                }
                signals::reset_job_control();

                Ok(())
            })
        };
        command
    }
}

/// The value of one of our variables. An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

/// Checks the variables that have no flag, so that a bad one is not taken for a failure of the program.
pub fn offset_from_environment() -> Result<u8> {
    fn parsed<T>(name: &str, parse: fn(&str) -> Result<T, &'static str>) -> Result<Option<T>> {
        let parse = |value: String| parse(&value).map_err(|takes| anyhow!(bad_value(name, &value, takes)));
        variable(name).map(parse).transpose()
    }
    parsed(ABORT_VARIABLE, parse_switch)?;
    parsed(VERBOSE_VARIABLE, parse_switch)?;
    Ok(parsed(OFFSET_VARIABLE, parse_offset)?.unwrap_or(DEFAULT_OFFSET))
}

/// Whether the user wants SIGABRT in place of the status of a bug.
pub fn aborts() -> bool {
    variable(ABORT_VARIABLE).is_some_and(|value| parse_switch(&value) == Ok(true))
}
