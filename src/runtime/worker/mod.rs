//! The server in a worker process, which takes the driver's requests and makes the runs.

mod fork;
mod resume;
mod serve;

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::channel::{fact, option};
use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Report, Role};
use unthread_engine::server::protocol::WORKER_VARIABLE;

use crate::cx::Cx;
use crate::sched::{channel, config, end, explain, me};
use crate::snapshot;
use crate::sys::{dispatch, environment, syscall, syscalls};

fn parse_options(text: &str) -> Option<snapshot::Options> {
    let mut fields = text.split(',');
    Some(snapshot::Options {
        socket: fields.next()?.parse::<c_int>().ok()?,
        may_snapshot: fields.next()? != "fork",
        timeout: fields.next()?.parse::<u64>().ok()?.saturating_mul(1_000_000),
        is_late: fields.next() == Some("late") && dispatch::is_trapping(),
    })
}

fn explain_fork(cx: &mut Cx, number: core::ffi::c_long) -> alloc::vec::Vec<u8> {
    let mut report = Report::new(syscalls::name(number));
    report.annotations.push(explain::annotation(cx, Role::Culprit, me(), "makes the call".into(), None));
    postcard::to_allocvec(&explain::completed(cx, report)).unwrap_or_default()
}

/// Notes whether this process descends from a worker that has yet to take its snapshot.
pub fn note_prefix() {
    fn restart() {
        let Some(header) = channel::header() else { return };
        header.flags.store(fact::NEEDS_EARLY_SNAPSHOT, Relaxed);
        syscall::kill(header.root_pid.load(Relaxed) as c_int, libc::SIGKILL);
        syscall::exit(0)
    }
    if channel::has_option(option::IN_PREFIX) && !channel::is_root() {
        snapshot::RESTART_WORKER.set(Some(restart));
        // The worker's runs could not place faults here.
        if config::settings().faults.any() {
            restart();
        }
    }
}

/// Makes this process a worker, if the driver asks for that.
pub fn start() {
    note_prefix();
    let Some(request) = environment::text(WORKER_VARIABLE).filter(|_| channel::is_root()) else { return };
    let Some(options) = parse_options(&request) else {
        end::stop_at_start(Stop::Failure, Report::new(alloc::format!("{WORKER_VARIABLE} is for the commands to set")));
    };
    environment::hide(WORKER_VARIABLE);
    channel::header().into_iter().for_each(|header| _ = header.options.fetch_or(option::IN_PREFIX, Relaxed));
    if environment::raw("UNTHREAD_BOUND").is_some() {
        ["UNTHREAD_BOUND", "LD_BIND_NOW"].into_iter().for_each(environment::hide);
    }
    snapshot::arm(options, snapshot::Server { begin: serve::begin, explain_fork })
        .unwrap_or_else(|| end::out_of_memory());
}
