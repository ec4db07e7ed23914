//! Running under a debugger or valgrind, and stopping where `unthread debug` asks.

use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::Report;
use unthread_engine::model::ThreadId;
use unthread_engine::model::settings::{bad_value, parse_switch};

use crate::cx::Cx;
use crate::sched::{config, end, hooks, me, step, tick};
use crate::sys::{arch, environment, syscall};

/// Says that the debugger passes signals on.
const VARIABLE: &str = "UNTHREAD_DEBUGGER";
/// Says that the run needs more probes than the debugger can stand in for.
const PATCHES_VARIABLE: &str = "UNTHREAD_DEBUGGER_PATCHES";

#[repr(usize)]
enum Reason {
    Begun,
    AtStep,
    Failed,
    /// The run needs probes, in the files that are loaded by now.
    WantsProbes,
}

/// What the driver's `commands.py` reads, word by word.
#[repr(C)]
struct State {
    /// The debugger writes this. Zero is no step.
    stop_before: u64,
    /// The running step, counted as in the log.
    step: u64,
    running: usize,
    /// For each thread, where its TLS holds the address of its entry; null once it has finished.
    threads: *const usize,
    thread_count: usize,
    /// What the debugger's probes call, and the first bytes of the probed instruction, which it writes.
    probe_hook: usize,
    probed_code: [u8; 16],
}

pub struct Debugger {
    untold: bool,
    state: State,
    threads: Vec<usize>,
    /// The length of the process path, which grows in the child of a `fork`.
    generation: usize,
}

impl Debugger {
    pub const NEW: Debugger = Debugger {
        untold: false,
        state: State {
            stop_before: 0,
            step: 0,
            running: 0,
            threads: core::ptr::null(),
            thread_count: 0,
            probe_hook: 0,
            probed_code: [0; 16],
        },
        threads: Vec::new(),
        generation: 0,
    };

    pub fn probed_code(&self) -> [u8; 16] {
        // SAFETY: a field of `self`, which the debugger writes unseen.
        unsafe { (&raw const self.state.probed_code).read_volatile() }
    }
}

/// Does nothing: the debugger has a breakpoint here, and may write to `state`.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn unthread_debugger_stop(reason: Reason, state: *mut State) {
    arch::empty_shim!()
}

pub fn start(cx: &mut Cx) {
    let told = environment::text(VARIABLE).is_some_and(|value| {
        let refuse = |takes| end::stop_at_start(Stop::Failure, Report::new(bad_value(VARIABLE, &value, takes)));
        parse_switch(&value).unwrap_or_else(refuse)
    });
    let valgrind = environment::text("LD_PRELOAD").is_some_and(|list| list.contains("vgpreload"));
    cx.debugger.untold = valgrind || (!told && has_debugger());
    if told {
        hooks::set(hooks::DEBUGGER, true);
        refresh(cx);
        unthread_debugger_stop(Reason::Begun, &raw mut cx.debugger.state);
    }
}

/// Whether a tracer is attached that would stop at a signal, as `strace` would not.
fn has_debugger() -> bool {
    let status = syscall::read_file(c"/proc/self/status", 1 << 20).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let tracer = status.lines().find_map(|line| line.strip_prefix("TracerPid:")).map_or("0", str::trim);
    let name = || syscall::read_file(&CString::new(format!("/proc/{tracer}/comm")).ok()?, 64).ok();
    tracer != "0" && name().is_none_or(|name| name != b"strace\n")
}

/// Whether the signals of syscall user dispatch and of the watchdog would stop or kill the program.
pub fn forbids_signals(cx: &Cx) -> bool {
    cx.debugger.untold
}

/// Whether `unthread debug` makes this run, from files that last only as long as it does.
pub fn is_driving() -> bool {
    hooks::is_set(hooks::DEBUGGER)
}

/// Whether the debugger stands in for the probes, with breakpoints that call [`offer_probe_hook`]'s function.
pub fn sets_probes() -> bool {
    is_driving() && environment::raw(PATCHES_VARIABLE).is_none()
}

pub fn offer_probe_hook(cx: &mut Cx, hook: usize) {
    // gdb comes to a breakpoint once more if a signal arrives as it steps past.
    tick::pause();
    cx.debugger.state.probe_hook = hook;
    unthread_debugger_stop(Reason::WantsProbes, &raw mut cx.debugger.state);
}

/// Brings the state up to date. Since the last time, only the thread that ran can have finished.
fn refresh(cx: &mut Cx) {
    let Debugger { state, threads, generation, .. } = &mut *cx.debugger;
    if core::mem::replace(generation, config::process().len()) != *generation {
        threads.clear();
        state.step = 0;
    }
    let entry_slot = |id: ThreadId| match cx.model.threads[id].finished {
        true => 0,
        false => arch::locals_of(cx.tasks[id].descriptor.0) as usize,
    };
    threads.extend(cx.model.threads.ids().skip(threads.len()).map(entry_slot));
    threads[state.running] = entry_slot(ThreadId(state.running as u32));
    (state.running, state.threads, state.thread_count) = (me().index(), threads.as_ptr(), threads.len());
}

/// Called on the picked thread before each step, while `hooks::DEBUGGER` is set.
pub fn after_pick(cx: &mut Cx) {
    refresh(cx);
    if step::has_begun(cx) {
        let state = &mut cx.debugger.state;
        state.step += 1;
        if state.step == state.stop_before {
            unthread_debugger_stop(Reason::AtStep, state);
        }
    }
}

/// Called when the run has failed and been reported, before the process ends.
#[inline]
pub fn failed(cx: &mut Cx) {
    if is_driving() {
        refresh(cx);
        unthread_debugger_stop(Reason::Failed, &raw mut cx.debugger.state);
    }
}
