//! The process ends of its own accord.

use core::ffi::c_int;

use unthread_engine::format::ending::Ending;
use unthread_engine::format::report::Report;
use unthread_engine::job::{Plan, Record};
use unthread_engine::model::{Op, OpKind};

use super::{finalisers, process};
use crate::cx::Cx;
use crate::monitor::{debugger, states};
use crate::processes::lifetime;
use crate::race::libc_locks;
use crate::sched::end::{flush_streams, halt, has_ended, mark_ended, publish_facts};
use crate::sched::{call_out, channel, config, explain, op, step};
use crate::sys::syscall;
use crate::sys::user::Callback;
use crate::{io, snapshot};

/// `exit`, and return from `main`.
pub fn exit(cx: &mut Cx, status: c_int) -> ! {
    states::before_exit(cx);
    states::note_exit_status(cx, status);
    if step::has_begun(cx) && !has_ended() {
        step::point(cx, op(OpKind::Exit, 0));
    }
    if snapshot::is_in_process() && finalisers::are_absent(cx) {
        after_exit_handlers(cx, status);
    }
    libc_locks::before_exit_handlers(cx);
    call_out(cx, glibcs_exit(), [status as usize]);
    unreachable!("exit returned")
}

/// A worker asks before its snapshot, so that no run has to look the function up.
pub fn glibcs_exit() -> Callback {
    real!(exit)
}

/// Lets other threads run before the process ends.
pub fn exit_point(cx: &mut Cx, status: c_int) {
    states::note_exit_status(cx, status);
    if cx.model.threads.alive() > 1 && !has_ended() {
        step::point(cx, op(OpKind::Exit, 0));
    }
}

/// Runs after every other exit handler and destructor.
pub fn after_exit_handlers(cx: &mut Cx, status: c_int) {
    if cx.model.threads.alive() > 1 && !has_ended() {
        step::point(cx, Op::new(OpKind::Exit, 0, 0));
    }
    if !has_ended() {
        io::order_of_processes::before_flush(cx);
    }
    snapshot::before_end(cx);
    flush_streams(cx, |_| true);
    conclude(cx, status as u8);
}

/// `_exit`, once its scheduling point is past.
pub fn exit_now(cx: &mut Cx, status: c_int) -> ! {
    conclude(cx, status as u8);
    syscall::exit(status as u8)
}

/// The process ends of its own accord. Returns unless it is a worker's.
pub fn conclude(cx: &mut Cx, status: u8) {
    if has_ended() {
        return;
    }
    process::before_exit(cx);
    if status == 0 {
        states::at_exit(cx);
    }
    // A schedule that nobody followed has to be noticed.
    if config::job().is_some_and(|job| matches!(job.plan, Plan::Follow(_))) {
        step::strategy_or_begin(cx);
    }
    snapshot::before_end(cx);
    if let Err(reason) = publish_facts(cx)
        && status == 0
    {
        halt(cx, *reason);
    }
    mark_ended();
    if status != 0 {
        debugger::failed(cx);
    }
    if config::record() >= Record::Report && (step::has_begun(cx) || channel::is_root()) {
        channel::write_report(&explain::completed(cx, Report::default()), false);
    }
    lifetime::leave(cx, Ending::Exited(status), 0);
    snapshot::run_ended(Ending::Exited(status));
}
