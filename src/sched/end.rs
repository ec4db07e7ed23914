//! The ways a run ends.

use alloc::format;
use core::ffi::c_int;
use core::fmt::{Display, Write};
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::channel::{fact, option};
use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::report::{Report, Role};
use unthread_engine::format::schedule::process_name;
use unthread_engine::job::Record;
use unthread_engine::model::event::Event;
use unthread_engine::strategy::{Halt, OrHalt};

use super::{bypass_library, channel, config, explain, hooks, me, step, upcalls};
use crate::cx::Cx;
use crate::snapshot;
use crate::sys::process_cell::ProcessCell;
use crate::sys::{glibc, syscall};

/// Once this is set nothing is scheduled any more, and system calls go straight to the kernel.
#[unsafe(link_section = ".data.unthread_hot")]
static ENDED: ProcessCell<bool> = ProcessCell::new(false);

#[inline]
pub fn has_ended() -> bool {
    ENDED.get()
}

/// Says whether the run had ended before.
#[inline]
pub fn mark_ended() -> bool {
    bypass_library(true);
    ENDED.replace(true)
}

/// Writes what the program has buffered for each descriptor that is `wanted`.
#[inline]
pub fn flush_streams(cx: &mut Cx, wanted: impl Fn(c_int) -> bool) {
    for stream in glibc::streams() {
        let fd = stream.fd();
        let done = stream.unwritten().is_some_and(|bytes| bytes.is_empty() || snapshot::capture(cx, fd, bytes));
        if !done && wanted(fd) {
            stream.flush();
        }
    }
}

/// Tells the driver what this process came to, once. An error is the strategy's objection.
#[inline]
pub fn publish_facts(cx: &mut Cx) -> OrHalt<()> {
    #[unsafe(link_section = ".data.unthread_hot")]
    static PUBLISHED: ProcessCell<bool> = ProcessCell::new(false);
    if !step::has_begun(cx) || PUBLISHED.replace(true) {
        return Ok(());
    }
    if cx.model.threads.log.is_on() {
        cx.model.log_pending();
    }
    let (strategy, threads) = step::strategy_or_begin(cx);
    let feedback = strategy.finish(threads);
    let Some(header) = channel::header() else { return feedback.map(drop) };
    let threads = &mut cx.model.threads;
    let (length, overflowed) = (threads.log.events().len(), threads.log.overflowed());
    threads.log.note(Event::default());
    if channel::has_first_slot() {
        header.log_length.store(length as u32, Relaxed);
        header.steps.store(threads.steps, Relaxed);
        header.busy_time.store(cx.clocks.busy, Relaxed);
    }
    for (sum, &word) in
        header.feedback.iter().zip(feedback.as_ref().into_iter().flatten()).filter(|&(_, &word)| word != 0)
    {
        // Only a run that is a process of its own can have descendants that add to it.
        if snapshot::is_in_process() { sum.store(word, Relaxed) } else { _ = sum.fetch_add(word, Relaxed) }
    }
    publish_thread_count(cx);
    let outlasted = if cx.model.outlasted_slack() { fact::OUTLASTED_SLACK } else { 0 };
    channel::note(outlasted | if overflowed { fact::LOG_OVERFLOWED } else { 0 });
    feedback.map(drop)
}

#[inline]
pub fn publish_thread_count(cx: &Cx) {
    let count = cx.model.threads.ids().len() as u32;
    channel::header().filter(|it| it.threads.load(Relaxed) < count).inspect(|it| it.threads.store(count, Relaxed));
}

#[cold]
pub fn halt(cx: &mut Cx, halt: Halt) -> ! {
    stop(cx, halt.stop, halt.report)
}

#[cold]
pub fn unsupported(cx: &mut Cx, call: &str) -> ! {
    let mut report = Report::new(format!("unsupported: {call}"));
    report.annotations.push(explain::annotation(cx, Role::Culprit, me(), "makes the call".into(), None));
    stop(cx, Stop::Unsupported, report)
}

/// Stops the run.
#[cold]
pub fn stop(cx: &mut Cx, stop: Stop, report: Report) -> ! {
    snapshot::before_first_choice(cx);
    let report = (upcalls::get().stopping)(cx, stop, report);
    if mark_ended() {
        leave(stop);
    }
    let _ = publish_facts(cx);
    // A pipe between the program's own threads might never take the bytes.
    flush_streams(cx, |fd| fd <= 2 || syscall::file_type(fd) == Some(libc::S_IFREG));
    if matches!(stop, Stop::Redundant | Stop::Discarded)
        && config::record() < Record::Report
        && channel::has_option(option::QUIET)
    {
        claim(stop);
    } else {
        let report = explain::completed(cx, report);
        announce(cx, claim(stop), &report);
        (upcalls::get().failed)(cx);
    }
    leave(stop)
}

/// Stops before there is a model.
#[cold]
pub fn stop_at_start(stop: Stop, report: Report) -> ! {
    // SAFETY: this never returns, so no caller uses the state again.
    let cx = &mut unsafe { Cx::enter() };
    mark_ended();
    channel::write_report(&report, claim(stop));
    if !channel::has_option(option::QUIET) {
        say(cx, &report);
    }
    leave(stop)
}

/// Makes this the run's stop, unless another process was first.
fn claim(stop: Stop) -> bool {
    channel::header().is_none_or(|header| header.stop.compare_exchange(0, stop.code(), Relaxed, Relaxed).is_ok())
}

fn announce(cx: &mut Cx, culprit: bool, report: &Report) {
    if let Some(header) = channel::header().filter(|_| culprit) {
        header.signature.store(explain::signature(cx, report), Relaxed);
    }
    channel::write_report(report, culprit);
    if !channel::has_option(option::QUIET) {
        say(cx, report);
        if !hooks::is_set(hooks::DEBUGGER) {
            say(cx, &config::how_to_repeat());
        }
    }
}

/// Leaves this process's share of the report on a deadlock that another process will announce.
pub fn testify(cx: &mut Cx, report: Report) {
    mark_ended();
    let _ = publish_facts(cx);
    flush_streams(cx, |fd| syscall::file_type(fd) == Some(libc::S_IFREG));
    let report = explain::completed(cx, report);
    channel::write_report(&report, false);
    if !channel::has_option(option::QUIET) {
        say(cx, &format_args!("process {}: {report}", process_name(config::process())));
    }
}

fn leave(stop: Stop) -> ! {
    // SAFETY: this never returns, so no caller uses the state again.
    (upcalls::get().leaving)(&mut unsafe { Cx::enter() }, Ending::Stopped(stop), 0);
    if let Some(header) = channel::header().filter(|_| !channel::is_root()) {
        let root = header.root_pid.load(Relaxed) as c_int;
        if root > 0 {
            syscall::kill(root, libc::SIGKILL);
        }
    }
    snapshot::run_ended(Ending::Stopped(stop));
    if stop.is_bug() && config::ABORT.get() {
        crate::sys::signal::die_of(libc::SIGABRT);
    }
    syscall::exit(stop.status(config::STATUS_OFFSET.get()))
}

/// The process dies of a signal. A `report` says why, if that is a crash.
#[cold]
pub fn die(cx: &mut Cx, number: c_int, report: impl FnOnce(&mut Cx) -> Option<Report>) -> ! {
    snapshot::before_first_choice(cx);
    let mut signature = 0;
    if !mark_ended() {
        (upcalls::get().dying)(cx);
        let _ = publish_facts(cx);
        if let Some(report) = report(cx).map(|report| explain::completed(cx, report)) {
            let first = channel::header().is_none_or(|header| header.culprit_slot.load(Relaxed) == 0);
            signature = explain::signature(cx, &report);
            announce(cx, first || channel::is_root(), &report);
            (upcalls::get().failed)(cx);
        }
    }
    (upcalls::get().leaving)(cx, Ending::Signalled(number as u8), signature);
    snapshot::run_ended(Ending::Signalled(number as u8));
    crate::sys::signal::die_of(number)
}

/// Writes a line to stderr, without allocating.
pub fn say(cx: &mut Cx, message: &dyn Display) {
    struct Stderr<'cx> {
        cx: &'cx mut Cx,
        bytes: [u8; 1024],
        length: usize,
    }
    impl Stderr<'_> {
        fn flush(&mut self) {
            let bytes = &self.bytes[..core::mem::take(&mut self.length)];
            if !snapshot::capture(self.cx, 2, bytes) {
                let _ = syscall::write_all(2, bytes);
            }
        }
    }
    impl Write for Stderr<'_> {
        fn write_str(&mut self, text: &str) -> core::fmt::Result {
            for &byte in text.as_bytes() {
                if self.length == self.bytes.len() {
                    self.flush();
                }
                self.bytes[self.length] = byte;
                self.length += 1;
            }
            Ok(())
        }
    }
    let mut stderr = Stderr { cx, bytes: [0; 1024], length: 0 };
    let _ = writeln!(stderr, "unthread: {message}");
    stderr.flush();
}

#[cold]
pub fn out_of_memory() -> ! {
    // SAFETY: this never returns, so no caller uses the state again.
    let cx = &mut unsafe { Cx::enter() };

    mark_ended();
    say(cx, &"out of memory");
    claim(Stop::Allocation);
    leave(Stop::Allocation)
}

#[cfg(feature = "standalone")]
#[cold]
pub fn internal_fault(info: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: this never returns, so no caller uses the state again.
    let cx = &mut unsafe { Cx::enter() };

    mark_ended();
    say(cx, &format_args!("a fault in Unthread itself, or in memory that the program overwrote: {info}"));
    claim(Stop::Failure);
    leave(Stop::Failure)
}
