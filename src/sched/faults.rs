//! Asking whether a call gets a fault, and telling the report. Each layer knows which results its own calls may give.

use alloc::format;
use alloc::string::String;
use core::ffi::c_int;
use core::fmt::Display;

use unthread_engine::format::channel::fact;
use unthread_engine::job::Record;
use unthread_engine::model::event::{Event, tag, text};
use unthread_engine::model::{ChoiceKind, Faults};

use super::{backtrace, cancel, channel, config, end, entry, hooks, me, step, upcalls};
use crate::cx::Cx;
use crate::sys::call::Call;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscalls;

const STACK_DEPTH: usize = 24;

/// A copy of the setting, which every system call tests.
#[unsafe(link_section = ".data.unthread_hot")]
pub static ENABLED: ProcessCell<Faults> = ProcessCell::new(Faults::NONE);

/// Whether `main` has begun. Before that a program has no way to handle an error, as when a C++ global allocates.
pub static HAS_BEGUN: ProcessCell<bool> = ProcessCell::new(false);

#[inline]
pub fn any() -> bool {
    ENABLED.get().any()
}

#[inline]
pub fn is_on(kind: ChoiceKind) -> bool {
    ENABLED.get().has(kind)
}

/// Which of `variants` faults the running call gets, if any.
pub fn ask(cx: &mut Cx, kind: ChoiceKind, variants: u32) -> Option<u32> {
    if !is_on(kind) || !HAS_BEGUN.get() {
        return None;
    }
    let answer = step::choose(cx, kind, variants + 1);
    channel::note(fact::COULD_FAULT);
    answer.checked_sub(1)
}

/// Logs that the running call, which the program knows as `call`, has had a fault.
pub fn record(cx: &mut Cx, kind: ChoiceKind, call: &str, outcome: impl Display) {
    if hooks::is_set(hooks::VERBOSE) {
        end::say(cx, &format_args!("injected fault: {call} {outcome}"));
    }
    if config::record() < Record::Report {
        return;
    }
    let stack = backtrace::above(&entry(), STACK_DEPTH);
    let log = &mut cx.model.threads.log;
    for frames in stack.chunks(3) {
        let frames = core::array::from_fn(|index| frames.get(index).copied().unwrap_or(0));
        log.push(Event::new(tag::FAULT, kind as u8, me(), frames));
    }
    log.push_text(text::REMARK, me(), format!("{call} {outcome}").as_bytes());
}

/// The running thread is about to wait. Gives a signal if the wait is to end at once, as after that signal's handler.
/// `restarts` says whether the wait would go on after a handler that has `SA_RESTART`.
#[inline]
pub fn interruption(cx: &mut Cx, restarts: bool) -> Option<c_int> {
    if !is_on(ChoiceKind::Interrupt) || cancel::is_due(cx) {
        return None;
    }
    (upcalls::get().ask_with_handler)(cx, ChoiceKind::Interrupt, 1, restarts).map(|(_, signal)| signal)
}

/// Like [`interruption`], for a call that then fails with `EINTR`.
#[inline]
pub fn interrupts(cx: &mut Cx, call: &str, restarts: bool) -> bool {
    interruption(cx, restarts).map(|signal| record_interruption(cx, call, signal)).is_some()
}

#[cold]
pub fn record_interruption(cx: &mut Cx, call: &str, signal: c_int) {
    record(cx, ChoiceKind::Interrupt, call, format_args!("fails with EINTR, as after the handler of signal {signal}"));
}

/// The function that programs usually make this system call with.
#[allow(non_upper_case_globals)]
pub fn function_name(call: &Call) -> String {
    use libc::*;
    String::from(match call.number {
        SYS_recvfrom if call.args[4] == 0 => "recv",
        SYS_sendto if call.args[4] == 0 => "send",
        SYS_openat if call.int(0) == AT_FDCWD => "open",
        SYS_pipe2 if call.int(1) == 0 => "pipe",
        SYS_accept4 if call.int(3) == 0 => "accept",
        SYS_wait4 if call.args[3] == 0 => "waitpid",
        SYS_clone if call.int(0) & CLONE_VFORK == 0 => "fork",
        SYS_clone if call.args[1] != 0 => "posix_spawn",
        SYS_pwrite64 => "pwrite",
        SYS_pselect6 => "pselect",
        SYS_eventfd2 => "eventfd",
        SYS_signalfd4 => "signalfd",
        number => return syscalls::name(number),
    })
}
