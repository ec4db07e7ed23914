//! The ways a run ends.

use alloc::format;
use core::ffi::c_int;
use core::fmt::{Display, Write};
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::channel::{fact, option};
use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::report::{Report, Role};
use unthread_engine::job::{Plan, Record};
use unthread_engine::model::event::Event;
use unthread_engine::model::{Op, OpKind};
use unthread_engine::strategy::{Halt, OrHalt};

use super::{
    call_out, channel, checking, config, debugger, explain, finalisers, fuzzers, me, model, op, signal, start, step,
};
use crate::sys::global::Global;
use crate::sys::{glibc, syscall};
use crate::worker;

/// Once this is set nothing is scheduled any more, and system calls go straight to the kernel.
#[unsafe(link_section = ".data.unthread_hot")]
static ENDED: Global<bool> = Global::new(false);

#[inline]
pub fn has_ended() -> bool {
    *ENDED.get()
}

/// Says whether the run had ended before.
#[inline]
fn mark_ended() -> bool {
    start::stand_aside(true);
    core::mem::replace(ENDED.get(), true)
}

/// `exit`, and return from `main`.
pub fn exit(status: c_int) -> ! {
    checking::before_exit();
    if step::strategy().is_some() && !has_ended() {
        step::point(op(OpKind::Exit, 0));
    }
    if worker::is_in_process() && finalisers::are_absent() {
        after_exit_handlers(status);
    }
    call_out(real!(exit), [status as usize]);
    unreachable!("exit returned")
}

/// Lets other threads run before the process ends.
pub fn exit_point() {
    if model().threads.alive() > 1 && !has_ended() {
        step::point(op(OpKind::Exit, 0));
    }
}

/// Runs after every other exit handler and destructor.
pub fn after_exit_handlers(status: c_int) {
    if model().threads.alive() > 1 && !has_ended() {
        step::point(Op::new(OpKind::Exit, 0, 0));
    }
    worker::before_first_choice();
    flush_streams(|_| true);
    conclude(status as u8);
}

/// `_exit`, once its scheduling point is past.
pub fn exit_now(status: c_int) -> ! {
    conclude(status as u8);
    syscall::exit(status as u8)
}

/// Writes what the program has buffered for each descriptor that is `wanted`.
#[inline]
fn flush_streams(wanted: impl Fn(c_int) -> bool) {
    for stream in glibc::streams() {
        let fd = stream.fd;
        let done = stream.unwritten().is_some_and(|bytes| bytes.is_empty() || worker::capture(fd, bytes));
        if !done && wanted(fd) {
            stream.flush();
        }
    }
}

/// The process ends of its own accord. Returns unless it is a worker's.
pub fn conclude(status: u8) {
    if has_ended() {
        return;
    }
    super::process::before_exit();
    if status == 0 {
        checking::at_exit();
    }
    // A schedule that nobody followed has to be noticed.
    if config::job().is_some_and(|job| matches!(job.plan, Plan::Follow(_))) {
        step::begun_strategy();
    }
    worker::before_first_choice();
    if let Err(reason) = publish_facts()
        && status == 0
    {
        halt(*reason);
    }
    mark_ended();
    if status != 0 {
        debugger::failed();
    }
    if config::record() >= Record::Report && (step::strategy().is_some() || channel::is_root()) {
        channel::write_report(&explain::completed(Report::default()), false);
    }
    worker::run_ended(Ending::Exited(status));
}

/// Tells the driver what this process came to, once. An error is the strategy's objection.
#[inline]
pub fn publish_facts() -> OrHalt<()> {
    #[unsafe(link_section = ".data.unthread_hot")]
    static PUBLISHED: Global<bool> = Global::new(false);
    let Some(strategy) = step::strategy().filter(|_| !core::mem::replace(PUBLISHED.get(), true)) else { return Ok(()) };
    if model().threads.log.is_on() {
        model().log_pending();
    }
    let feedback = strategy.finish(&mut model().threads);
    let Some(header) = channel::header() else { return feedback.map(drop) };
    let threads = &mut model().threads;
    let (length, overflowed) = (threads.log.events().len(), threads.log.overflowed());
    threads.log.note(Event::default());
    if channel::has_first_slot() {
        header.log_length.store(length as u32, Relaxed);
        header.steps.store(threads.steps, Relaxed);
    }
    for (sum, &word) in
        header.feedback.iter().zip(feedback.as_ref().into_iter().flatten()).filter(|&(_, &word)| word != 0)
    {
        // Only a run that is a process of its own can have descendants that add to it.
        if worker::is_in_process() { sum.store(word, Relaxed) } else { _ = sum.fetch_add(word, Relaxed) }
    }
    if header.threads.load(Relaxed) < threads.ids().len() as u32 {
        header.threads.store(threads.ids().len() as u32, Relaxed);
    }
    let outlasted = if model().outlasted_slack() { fact::OUTLASTED_SLACK } else { 0 };
    channel::note(outlasted | if overflowed { fact::LOG_OVERFLOWED } else { 0 });
    feedback.map(drop)
}

#[cold]
pub fn halt(halt: Halt) -> ! {
    stop(halt.stop, halt.report)
}

#[cold]
pub fn unsupported(call: &str) -> ! {
    let mut report = Report::new(format!("unsupported: {call}"));
    report.annotations.push(explain::annotation(Role::Culprit, me(), "makes the call".into(), None));
    stop(Stop::Unsupported, report)
}

/// Stops the run.
#[cold]
pub fn stop(stop: Stop, report: Report) -> ! {
    worker::before_first_choice();
    fuzzers::before_stop(stop, &report);
    if mark_ended() {
        leave(stop);
    }
    let _ = publish_facts();
    // A pipe between the program's own threads might never take the bytes.
    flush_streams(|fd| fd <= 2 || syscall::file_type(fd) == Some(libc::S_IFREG));
    if matches!(stop, Stop::Redundant | Stop::Discarded)
        && config::record() < Record::Report
        && channel::has_option(option::QUIET)
    {
        claim(stop);
    } else {
        let report = explain::completed(report);
        announce(claim(stop), &report);
        debugger::failed();
    }
    leave(stop)
}

/// Stops before there is a model.
#[cold]
pub fn stop_at_start(stop: Stop, report: Report) -> ! {
    mark_ended();
    channel::write_report(&report, claim(stop));
    if !channel::has_option(option::QUIET) {
        say(&report);
    }
    leave(stop)
}

/// Makes this the run's stop, unless another process was first.
fn claim(stop: Stop) -> bool {
    channel::header().is_none_or(|header| header.stop.compare_exchange(0, stop.code(), Relaxed, Relaxed).is_ok())
}

fn announce(culprit: bool, report: &Report) {
    if let Some(header) = channel::header().filter(|_| culprit) {
        header.signature.store(explain::signature(report), Relaxed);
    }
    channel::write_report(report, culprit);
    if !channel::has_option(option::QUIET) {
        say(report);
        if !debugger::is_driving() {
            say(&config::how_to_repeat());
        }
    }
}

fn leave(stop: Stop) -> ! {
    if let Some(header) = channel::header().filter(|_| !channel::is_root()) {
        let root = header.root_pid.load(Relaxed) as c_int;
        if root > 0 {
            syscall::kill(root, libc::SIGKILL);
        }
    }
    worker::run_ended(Ending::Stopped(stop));
    if stop.is_bug() && config::get().abort {
        signal::die_of(libc::SIGABRT);
    }
    syscall::exit(stop.status(config::get().status_offset))
}

/// The process dies of a signal. A `report` says why, if that is a crash.
#[cold]
pub fn die(number: c_int, report: impl FnOnce() -> Option<Report>) -> ! {
    worker::before_first_choice();
    if !mark_ended() {
        super::process::robust::abandon_all();
        let _ = publish_facts();
        if let Some(report) = report().map(explain::completed) {
            let first = channel::header().is_none_or(|header| header.culprit_slot.load(Relaxed) == 0);
            announce(first, &report);
            debugger::failed();
        }
    }
    worker::run_ended(Ending::Signalled(number as u8));
    signal::die_of(number)
}

/// Writes a line to stderr, without allocating.
pub fn say(message: &dyn Display) {
    struct Stderr {
        bytes: [u8; 1024],
        length: usize,
    }
    impl Stderr {
        fn flush(&mut self) {
            let bytes = &self.bytes[..core::mem::take(&mut self.length)];
            if !worker::capture(2, bytes) {
                let _ = syscall::write_all(2, bytes);
            }
        }
    }
    impl Write for Stderr {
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
    let mut stderr = Stderr { bytes: [0; 1024], length: 0 };
    let _ = writeln!(stderr, "unthread: {message}");
    stderr.flush();
}

#[cold]
pub fn out_of_memory() -> ! {
    mark_ended();
    say(&"out of memory");
    claim(Stop::Allocation);
    leave(Stop::Allocation)
}

#[cfg(feature = "standalone")]
#[cold]
pub fn internal_fault(info: &core::panic::PanicInfo<'_>) -> ! {
    mark_ended();
    say(&format_args!("a fault in Unthread itself, or in memory that the program overwrote: {info}"));
    claim(Stop::Failure);
    leave(Stop::Failure)
}
