//! What system calls mean to the other processes of the run: which are steps, and which waits those can end.

use core::ffi::c_long;

use unthread_engine::mix;
use unthread_engine::model::processes::{Wait, change};
use unthread_engine::model::{Op, OpKind, Space, ThreadId};

use super::table::{Kind, WaitScope};
use super::waiting::{self, Awaited, WakeSource};
use super::{loopback, outside};
use crate::cx::Cx;
use crate::processes::turns::{self, Step};
use crate::processes::{self, log, relatives};
use crate::sched::{me, op, time};
use crate::signal;
use crate::sys::call::Call;
use crate::sys::glibc;
use crate::sys::syscall::check;
use crate::sys::syscalls::{Arg, Effect, Family};

/// Trapped calls are otherwise free, and a loop of them would keep the clock from ever calling for another process.
const CALL_TIME: u64 = 1_000;
/// A process that asks for its parent or its group more often than this is waiting for a change, and gives way.
const MOST_QUERIES: u32 = 64;

#[allow(non_upper_case_globals)]
fn changes_by_call(number: c_long) -> u8 {
    use libc::*;
    match number {
        SYS_read | SYS_readv | SYS_recvfrom => change::ROOM,
        SYS_write | SYS_writev | SYS_sendto => change::INPUT,
        SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6 | SYS_epoll_wait | SYS_epoll_pwait | SYS_wait4 => 0,
        _ if asks_for_relative(number) => 0,
        _ => change::BY_CALL,
    }
}

/// Which waits of other processes a step may end.
pub fn changes_by(op: Op) -> u8 {
    match op.kind {
        OpKind::Io | OpKind::IoWait => changes_by_call(op.second as c_long),
        OpKind::Shared => change::OTHER,
        kind if kind.space() == Space::Memory => change::OTHER,
        _ => 0,
    }
}

/// A scheduling point between processes. Says whether another has run, and so may have sent a signal.
pub fn point(cx: &mut Cx, step: Step) -> bool {
    let has_waited = turns::point(cx, step);
    if has_waited {
        recheck(cx);
    }
    has_waited
}

/// Looks at the waits that other processes can end.
pub fn recheck(cx: &mut Cx) {
    waiting::recheck_where(cx, |cx, waiter| waiter.scope(cx) != WaitScope::Inside);
}

/// A call has not found its file. If the next one looks for the same name in another folder, that is a search, as of
/// `PATH`. A search is one step, so that a schedule does not depend on how many folders there are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Search {
    thread: ThreadId,
    number: c_long,
    /// Hashes of the last part of the path, and of all of it.
    name: u64,
    path: u64,
    goes_on: bool,
}

impl Search {
    fn of(call: &Call) -> Option<Search> {
        let path = call.describe().path(&call.args)?;
        let hash = |bytes: &[u8]| bytes.iter().map(|&byte| byte.into()).fold(0, mix);
        let name = hash(path.rsplit(|&byte| byte == b'/').next()?);
        Some(Search { thread: me(), number: call.number, name, path: hash(path), goes_on: false })
    }
}

/// Has `make` carry out a call while other processes could go on.
pub fn around_call(cx: &mut Cx, call: &Call, make: impl FnOnce(&mut Cx) -> isize) -> isize {
    let new = Search::of(call);
    let goes_on =
        |old: &Search| new.is_some_and(|new| new.path != old.path && Search { path: old.path, ..new } == *old);
    *cx.search = cx.search.filter(goes_on).map(|old| Search { goes_on: true, ..old });
    let result = make(cx);
    *cx.search = new.filter(|_| matches!(check(result), Err(libc::ENOENT | libc::ENOTDIR | libc::EACCES)));
    result
}

pub fn goes_on_searching(cx: &Cx) -> bool {
    cx.search.is_some_and(|search| search.goes_on && search.thread == me())
}

/// Comes before a call that is no step of a thread.
#[inline]
pub fn before_call(cx: &mut Cx, call: &Call) {
    if processes::is_contended() && is_visible(cx, call) && !goes_on_searching(cx) {
        step_for(cx, call);
    }
}

/// Comes before `fflush` or `exit` flushes `stdout`. Unlike the write, that happens on a terminal and a pipe alike.
#[inline]
pub fn before_flush(cx: &mut Cx) {
    if processes::is_contended() && glibc::has_printed() && super::is_standard_stream(cx, libc::STDOUT_FILENO) {
        step_for(cx, &Call::new(libc::SYS_write, [libc::STDOUT_FILENO as usize]));
    }
}

/// Whether a call only asks for an id that another process can change.
fn asks_for_relative(number: c_long) -> bool {
    matches!(number, libc::SYS_getppid | libc::SYS_getpgid | libc::SYS_getpgrp | libc::SYS_getsid)
}

#[allow(non_upper_case_globals)]
fn is_visible(cx: &Cx, call: &Call) -> bool {
    use libc::*;
    let row = call.describe();
    let has_path = row.path(&call.args).is_some();
    let is_standard = row.args[0] == Arg::Fd && super::is_standard_stream(cx, call.int(0));
    let is_for_itself = match call.number {
        // What these two do depends on which relatives have ended by then.
        SYS_prctl => !matches!(call.int(0), PR_SET_PDEATHSIG | PR_SET_CHILD_SUBREAPER),
        number => matches!(number, SYS_prlimit64 | SYS_lseek | SYS_set_robust_list | SYS_rseq),
    };
    let acts = has_path
        || asks_for_relative(call.number)
        || row.args[0] == Arg::Fd
        || row.effect == Effect::Lasting
        || row.can_block();
    acts && !is_standard && !is_for_itself && row.family != Family::Memory
}

#[cold]
fn step_for(cx: &mut Cx, call: &Call) {
    time::spend(cx, CALL_TIME);
    let op = match call.number {
        libc::SYS_wait4 | libc::SYS_waitid => op(OpKind::WaitChild, 0),
        _ if call.describe().family == Family::Process => op(OpKind::Fork, 0),
        _ => op(OpKind::Io, super::descriptor_of(call) as u64).with(call.number as u64),
    };
    let is_local = op.kind == OpKind::WaitChild && is_local_wait(cx, call);
    let is_query = asks_for_relative(call.number);
    *cx.relative_queries = cx.relative_queries.saturating_add(is_query.into());
    let yields = is_query && *cx.relative_queries > MOST_QUERIES;
    let has_waited = point(cx, Step { is_local, yields, ..Step::new(op, changes_by(op)) });
    log::name_call(cx, call);
    if has_waited {
        signal::deliver_arrivals(cx);
    }
}

/// Whether a wait for a child comes to the same whenever it begins.
pub fn is_local_wait(cx: &Cx, call: &Call) -> bool {
    let is_plain = call.number == libc::SYS_wait4 && call.int(0) > 0 && call.int(2) == 0;
    is_plain && cx.model.threads.alive() == 1 && !signal::has_handlers(cx)
}

/// What this process waits for, when none of its threads can run before `deadline`.
pub fn wait(cx: &mut Cx, deadline: u64) -> Wait {
    let mut wait = Wait { deadline, ..Wait::default() };
    for waiter in waiting::blocked(cx) {
        let scope = waiter.scope(cx);
        wait.scope = wait.scope.max(scope);
        wait.changes |= match &waiter.awaited {
            _ if scope == WaitScope::Inside => 0,
            Awaited::Descriptors(watched) => watched.iter().fold(change::OTHER, |all, watch| {
                let is_set = cx.descriptors.known(watch.fd).is_some_and(|it| matches!(it.kind, Kind::Epoll(_)));
                let wanted = |events, change| if is_set || watch.events & events != 0 { change } else { 0 };
                all | wanted(!libc::POLLOUT, change::INPUT) | wanted(libc::POLLOUT, change::ROOM)
            }),
            Awaited::Condition(condition) => match condition.wake_source {
                WakeSource::Child if scope == WaitScope::Run => 0,
                WakeSource::Futexes(_) => change::END,
                WakeSource::FileLock(_) => change::OTHER,
                _ => change::BY_CALL,
            },
            Awaited::Done(_) => 0,
        };
        let Awaited::Condition(condition) = &waiter.awaited else { continue };
        wait.is_for_child |= matches!(condition.wake_source, WakeSource::Child);
        if let Some(holder) = waiter.lock_holder(cx) {
            wait.lock_holder = holder;
            wait.is_record_lock = matches!(condition.wake_source, WakeSource::FileLock(it) if it.is_record_lock());
        }
    }
    // The network stack has timers of its own, and must not be the cause of a false deadlock.
    let may_be_in_flight = turns::stalled_for(cx).is_some_and(|time| time < loopback::LONGEST_DELAY);
    if may_be_in_flight && loopback::has_connections(cx) {
        wait.scope = wait.scope.max(WaitScope::Open);
    }
    if outside::is_polled(cx)
        || relatives::has_uncontrolled(cx) && signal::able_to_end_a_wait(cx) != 0 && deadline == u64::MAX
    {
        wait.scope = WaitScope::Outside;
    }
    wait
}
