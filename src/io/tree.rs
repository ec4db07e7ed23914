//! The other processes of the run, as `/proc` shows them.
//!
//! Each has its own scheduler and clock. Two rules keep them in step: a thread that waits for a child first
//! lets it get as far as it can, and time is skipped only while all the others are waiting without a deadline.

use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::c_int;

use crate::cx::Cx;
use crate::sched::config;
use crate::sys::process_cell::ProcessCell;
use crate::sys::signal::bit;
use crate::sys::syscall::{self, check, process_id, real_time};

const MILLISECOND: u64 = 1_000_000;
/// How long other threads are held up for a child. It halves whenever it runs out.
const CHILD_WAIT_LIMIT: u64 = 1_000 * MILLISECOND;
const CHILD_POLL_INTERVAL: u64 = MILLISECOND / 10;
/// How much of its sleeps a process spends in real time for the sake of the others, in all.
const REAL_SLEEP_BUDGET: u64 = 3_000 * MILLISECOND;
/// A deadline this far away is only there to catch a hang.
const FAR: u64 = 30_000 * MILLISECOND;
/// An idle process blocks this signal, which glibc lets no program block, so that others can see it.
const IDLE_MARK: u64 = bit(33);
/// Beyond this many processes we do not look.
const MAX_PROCESSES: usize = 256;

pub struct Allowances {
    child_waits_expired: u32,
    real_sleep_spent: u64,
}

impl Allowances {
    pub const NEW: Allowances = Allowances { child_waits_expired: 0, real_sleep_spent: 0 };
}

/// How many children this process has had.
pub static CHILDREN: ProcessCell<u32> = ProcessCell::new(0);

pub fn has_had_children() -> bool {
    CHILDREN.get() > 0
}

pub fn after_fork(cx: &mut Cx) {
    CHILDREN.set(0);
    *cx.allowances = Allowances::NEW;
}

fn read(path: alloc::string::String) -> Vec<u8> {
    CString::new(path).ok().and_then(|path| syscall::read_file(&path, 1 << 20).ok()).unwrap_or_default()
}

fn children_of(pid: c_int) -> Vec<c_int> {
    let list = read(format!("/proc/{pid}/task/{pid}/children"));
    str::from_utf8(&list).unwrap_or_default().split_ascii_whitespace().filter_map(|word| word.parse().ok()).collect()
}

struct Status {
    state: u8,
    parent: c_int,
    blocked: u64,
}

impl Status {
    fn of(pid: c_int) -> Option<Status> {
        let text = read(format!("/proc/{pid}/status"));
        let field = |name: &[u8]| {
            str::from_utf8(text.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name))?).ok()
        };
        Some(Status {
            state: field(b"State:\t")?.bytes().next()?,
            parent: field(b"PPid:\t")?.parse().ok()?,
            blocked: u64::from_str_radix(field(b"SigBlk:\t")?, 16).ok()?,
        })
    }

    fn is_running(&self) -> bool {
        matches!(self.state, b'R' | b'D')
    }

    fn is_idle(&self) -> bool {
        !self.is_running() && (self.state != b'S' || self.blocked & IDLE_MARK != 0)
    }
}

/// Whether `holds` for `top` and all its descendants but this process.
fn all_others(top: c_int, holds: impl Fn(&Status) -> bool) -> bool {
    let pass = || {
        let mut queue = alloc::vec![top];
        for index in 0..MAX_PROCESSES {
            let Some(&pid) = queue.get(index) else { break };
            if pid != process_id() && Status::of(pid).is_some_and(|status| !holds(&status)) {
                return false;
            }
            queue.extend(children_of(pid));
        }
        true
    };
    // A process that the first pass saw as idle may have been woken by a later one, which then blocked.
    pass() && pass()
}

/// How many ancestors of this process are in the run.
fn depth() -> usize {
    config::process().iter().filter(|&&ordinal| ordinal != 0).count()
}

fn first_of_run() -> c_int {
    // An orphan's line ends at a process that is not ours.
    let ancestors =
        core::iter::successors(Some(process_id()), |&pid| Some(Status::of(pid)?.parent).filter(|&parent| parent > 1));
    ancestors.take(depth() + 1).last().unwrap_or_else(process_id)
}

/// Whether one of `signals` may yet come from another process of the run: any signal from a busy process, or `SIGCHLD` from a child.
pub fn may_signal(signals: u64) -> bool {
    if signals == 0 || !has_relatives() {
        return false;
    }
    let is_alive = |child| Status::of(child).is_some_and(|status| status.state != b'Z');
    let may = (signals & bit(libc::SIGCHLD) != 0 && children_of(process_id()).into_iter().any(is_alive))
        || !all_others(first_of_run(), Status::is_idle);
    // A child shows as ended a moment before its signal is sent, and this call waits for that.
    has_children();
    may
}

/// Whether there are children, if only ones that have ended.
fn has_children() -> bool {
    const ANY: c_int = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: no pointers.
    has_had_children() && unsafe { raw_syscall!(libc::SYS_waitid, libc::P_ALL, 0, 0, ANY, 0) } == 0
}

/// Whether a child, or the parent of a forked process, may send a signal.
pub fn has_relatives() -> bool {
    depth() > 0 || has_children()
}

/// A descriptor for each child, which is readable once that has ended. The caller closes them.
pub fn watch_children() -> Vec<c_int> {
    let children = children_of(process_id()).into_iter().take(MAX_PROCESSES);
    // SAFETY: no pointers.
    children
        .filter_map(|pid| check(unsafe { raw_syscall!(libc::SYS_pidfd_open, pid, 0) }).ok())
        .map(|fd| fd as c_int)
        .collect()
}

/// Holds up all threads until something `has_happened` or no descendant is running, and says which.
/// So the schedule does not depend on how fast a child is.
pub fn wait_until_children_block(cx: &mut Cx, mut has_happened: impl FnMut(&mut Cx) -> bool) -> bool {
    if cx.model.threads.alive() == 1 || !has_children() {
        return false;
    }
    let start = real_time();
    loop {
        let are_quiet = all_others(process_id(), |status| !status.is_running());
        if has_happened(cx) {
            return true;
        }
        let (waited, spent) = (real_time() - start, &mut cx.allowances.child_waits_expired);
        if are_quiet {
            return false;
        }
        if waited >= CHILD_WAIT_LIMIT.unbounded_shr(*spent) {
            *spent = spent.saturating_add(1);
            return false;
        }
        let _ = syscall::poll(&mut [], CHILD_POLL_INTERVAL + waited / 8);
    }
}

/// Comes before the clock jumps by `span`. If the jump could overtake another process, calls `wait` and gives its answer.
/// `wait` gets a limit of real time, and a test of whether the jump has become safe.
pub fn before_skipping_time(
    cx: &mut Cx,
    span: u64,
    wait: impl FnOnce(&mut Cx, u64, &mut dyn FnMut() -> bool) -> bool,
) -> bool {
    let limit = span.min(REAL_SLEEP_BUDGET.saturating_sub(cx.allowances.real_sleep_spent));
    if limit == 0 || (depth() == 0 && !has_children()) {
        return false;
    }
    let start = real_time();
    let top = first_of_run();
    let happened = wait(cx, limit, &mut || all_others(top, Status::is_idle));
    cx.allowances.real_sleep_spent += real_time() - start;
    happened
}

/// Whether others may skip time while this process waits for `span`.
pub fn counts_as_idle(span: u64) -> bool {
    span >= FAR
}

/// Marks this process as idle, so that the others may advance their clocks.
pub struct IdleGuard(());

impl IdleGuard {
    pub fn new() -> IdleGuard {
        change_mask(libc::SIG_BLOCK);
        IdleGuard(())
    }
}

impl Drop for IdleGuard {
    fn drop(&mut self) {
        change_mask(libc::SIG_UNBLOCK);
    }
}

fn change_mask(how: c_int) {
    let set = IDLE_MARK;
    // SAFETY: a set of 8 bytes.
    unsafe { raw_syscall!(libc::SYS_rt_sigprocmask, how, &raw const set, 0, 8) };
}
