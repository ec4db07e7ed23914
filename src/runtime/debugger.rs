//! Running under a debugger or valgrind.

use unthread_engine::format::channel::option;

use super::channel;
use crate::sys::global::Global;
use crate::sys::{environment, syscall};

static UNTOLD: Global<bool> = Global::new(false);

pub fn start() {
    let valgrind = environment::text("LD_PRELOAD").is_some_and(|list| list.contains("vgpreload"));
    *UNTOLD.get() = valgrind || (has_debugger() && !channel::has_option(option::DEBUGGER_KNOWS));
}

/// Whether a tracer is attached that would stop at a signal, as `strace` would not.
fn has_debugger() -> bool {
    let status = syscall::read_file(c"/proc/self/status", 1 << 20).unwrap_or_default();
    let status = alloc::string::String::from_utf8_lossy(&status);
    let tracer = status.lines().find_map(|line| line.strip_prefix("TracerPid:")).map_or("0", str::trim);
    let name = || syscall::read_file(&alloc::ffi::CString::new(alloc::format!("/proc/{tracer}/comm")).ok()?, 64).ok();
    tracer != "0" && name().is_none_or(|name| name != b"strace\n")
}

/// Whether the signals of syscall user dispatch and of the watchdog would stop or kill the program.
pub fn forbids_signals() -> bool {
    *UNTOLD.get()
}

/// Called on the picked thread before each step, while `hooks::DEBUGGER` is set.
pub fn step() {}

/// Called when the run has failed and been reported, before the process ends.
pub fn failed() {}
