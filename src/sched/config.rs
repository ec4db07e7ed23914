//! What the environment and the driver ask of this process.

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};

use unthread_engine::format::channel::PROCESS_VARIABLE;
use unthread_engine::format::ending::{DEFAULT_OFFSET, Stop, parse_offset};
use unthread_engine::format::report::Report;
use unthread_engine::format::schedule;
use unthread_engine::job::{Job, Plan, Record};
use unthread_engine::model::settings::{Settings, bad_value, parse_switch};
use unthread_engine::strategy::follow;

use super::{channel, end, hooks};
use crate::sys::process_cell::ProcessCell;
use crate::sys::{environment, syscall};

/// Where the choices come from.
#[derive(Clone, Copy)]
pub enum Source {
    Job(&'static Job),
    File(&'static CStr),
    Stdin,
}

#[unsafe(link_section = ".data.unthread_hot")]
static SOURCE: ProcessCell<Source> = ProcessCell::new(Source::Stdin);
static SETTINGS: ProcessCell<Option<&Settings>> = ProcessCell::new(None);
/// This process's place in the run's tree of processes.
pub static PROCESS_PATH: ProcessCell<&[u32]> = ProcessCell::new(&[]);
pub static STATUS_OFFSET: ProcessCell<u8> = ProcessCell::new(DEFAULT_OFFSET);
/// Whether a bug ends the process with `SIGABRT`.
pub static ABORT: ProcessCell<bool> = ProcessCell::new(false);

#[inline]
pub fn source() -> Source {
    SOURCE.get()
}

#[inline]
pub fn set_source(source: Source) {
    SOURCE.set(source);
}

#[inline]
pub fn process() -> &'static [u32] {
    PROCESS_PATH.get()
}

#[inline]
pub fn settings() -> &'static Settings {
    SETTINGS.get().expect("settings are read at start-up")
}

#[inline]
pub fn job() -> Option<&'static Job> {
    match source() {
        Source::Job(job) => Some(job),
        Source::File(_) | Source::Stdin => None,
    }
}

#[inline]
pub fn record() -> Record {
    job().map_or(Record::Nothing, |job| job.record)
}

/// Reads every variable, and stops at a bad one.
pub fn read() {
    STATUS_OFFSET.set(variable("UNTHREAD_RET_OFFSET", parse_offset).unwrap_or(DEFAULT_OFFSET));
    ABORT.set(variable("UNTHREAD_ABORT", parse_switch).unwrap_or(false));
    hooks::set(hooks::VERBOSE, variable("UNTHREAD_VERBOSE", parse_switch).unwrap_or(false));
    PROCESS_PATH.set(variable(PROCESS_VARIABLE, parse_process).unwrap_or_default().leak());
    let mut settings = Settings::default();
    settings.apply_environment(environment::text).unwrap_or_else(|message| refuse(Stop::Failure, message));
    let seed = variable("UNTHREAD_SEED", |text| text.parse().map_err(|_| "32 hexadecimal digits"));

    let of_plan = |plan| Source::Job(Box::leak(Box::new(Job { plan, record: Record::Nothing })));
    let source = if let Some(job) = channel::job() {
        Source::Job(Box::leak(Box::new(job)))
    } else if let Some(path) = environment::raw("UNTHREAD_SCHEDULE") {
        let plan;
        (settings, plan) = load_schedule(path);
        of_plan(Plan::Follow(plan))
    } else if let Some(seed) = seed {
        of_plan(Plan::Seed(seed))
    } else if let Some(path) = environment::raw("UNTHREAD_FILE") {
        Source::File(Box::leak(absolute(path).into_boxed_c_str()))
    } else {
        Source::Stdin
    };
    set_source(source);
    SETTINGS.set(Some(Box::leak(Box::new(settings))));
}

pub fn variable<T>(name: &str, parse: impl FnOnce(&str) -> Result<T, &'static str>) -> Option<T> {
    let text = environment::text(name)?;
    Some(parse(&text).unwrap_or_else(|takes| refuse(Stop::Failure, bad_value(name, &text, takes))))
}

fn parse_process(text: &str) -> Result<Vec<u32>, &'static str> {
    text.split('.').map(|ordinal| ordinal.parse().map_err(|_| "numbers with dots between them")).collect()
}

fn refuse(stop: Stop, message: String) -> ! {
    end::stop_at_start(stop, Report::new(message))
}

pub fn unreadable(variable: &str, path: &CStr, error: c_int) -> Report {
    Report::new(format!("cannot read {variable} {path:?}: {}", syscall::describe(error)))
}

fn load_schedule(path: &CStr) -> (Settings, follow::Plan) {
    let bytes = syscall::read_file(path, schedule::MAX_BYTES)
        .unwrap_or_else(|error| end::stop_at_start(Stop::Io, unreadable("UNTHREAD_SCHEDULE", path, error)));
    follow::load(&bytes).unwrap_or_else(|error| refuse(Stop::Failure, format!("UNTHREAD_SCHEDULE {path:?}: {error}")))
}

/// The program may change its directory before the file is read.
fn absolute(path: &CStr) -> CString {
    let mut directory = [0u8; libc::PATH_MAX as usize];
    // SAFETY: the kernel writes within the buffer.
    let length = unsafe { raw_syscall!(libc::SYS_getcwd, directory.as_mut_ptr(), directory.len()) };
    if path.to_bytes().starts_with(b"/") || length <= 1 {
        return path.into();
    }
    CString::new([&directory[..length as usize - 1], b"/", path.to_bytes()].concat()).unwrap_or_else(|_| path.into())
}

/// The last line of a message: how to get this run again.
pub fn how_to_repeat() -> String {
    let assign = |name: &str, value: &[u8]| format!("{name}={} ", quote(value));
    let mut command = match (source(), environment::raw("UNTHREAD_SCHEDULE")) {
        (Source::Job(Job { plan: Plan::Seed(seed), .. }), _) => assign("UNTHREAD_SEED", seed.to_string().as_bytes()),
        (Source::Job(_), Some(path)) => assign("UNTHREAD_SCHEDULE", path.to_bytes()),
        (Source::Job(_), None) => return "the command that made this run tells how to repeat it".into(),
        (Source::File(path), _) => assign("UNTHREAD_FILE", path.to_bytes()),
        (Source::Stdin, _) => return "to repeat this run, give it the same bytes on standard input".into(),
    };
    for (_, variable, value) in settings().changed() {
        command += &assign(variable, value.as_bytes());
    }
    let preloaded = environment::raw("LD_PRELOAD").filter(|list| list.to_string_lossy().contains("libunthread"));
    command.extend(preloaded.map(|list| assign("LD_PRELOAD", list.to_bytes())));
    let line = syscall::read_file(c"/proc/self/cmdline", 1 << 24).unwrap_or_default();
    let words: Vec<String> = line.strip_suffix(&[0]).unwrap_or(&line).split(|&byte| byte == 0).map(quote).collect();
    format!("to repeat this run: {command}{}", words.join(" "))
}

/// One word for a POSIX shell.
fn quote(word: &[u8]) -> String {
    shlex::try_quote(&String::from_utf8_lossy(word)).expect("a C string has no zero byte").into_owned()
}
