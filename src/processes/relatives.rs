//! Who else can end a wait: the processes in the table, and relatives that are not under control.

use core::ffi::c_int;

use arrayvec::ArrayVec;
use unthread_engine::mix;
use unthread_engine::model::processes::WaitScope;

use super::status::{self, Status};
use super::{is_member, lifetime};
use crate::cx::Cx;
use crate::sched::{config, mappings};
use crate::sys::process_cell::ProcessCell;

/// How much of its sleeps a process spends in real time for the sake of uncontrolled descendants, in all.
const REAL_SLEEP_BUDGET: u64 = 3_000_000_000;

/// How many children this program has had.
pub static CHILDREN: ProcessCell<u32> = ProcessCell::new(0);
/// What sets this process's random numbers apart from those of its relatives that run the same program.
pub static VARIATION: ProcessCell<u64> = ProcessCell::new(0);
/// Whether its children have all been under control, in a table that is gone.
pub(super) static HAD_TABLE: ProcessCell<bool> = ProcessCell::new(false);
static REAL_SLEEP_SPENT: ProcessCell<u64> = ProcessCell::new(0);

#[repr(C)]
pub struct Shared {
    /// Whether a process has ever left the table alive. It may have left descendants, which we do not know.
    has_escaped: bool,
    /// Those that are still alive.
    uncontrolled: ArrayVec<c_int, 64>,
    /// The hashes of the names that the run's sockets have, and whether another of its sockets has used each.
    socket_names: ArrayVec<(u64, bool), 128>,
    /// The hashes of the objects of the run that are on their way through a socket.
    passed: ArrayVec<u64, 256>,
}

pub fn has_had_children() -> bool {
    CHILDREN.get() > 0
}

pub fn after_fork() {
    VARIATION.set(mix(VARIATION.get(), u64::from(CHILDREN.get()) + 1));
    CHILDREN.set(0);
}

pub(super) fn note_escape(cx: &mut Cx, pid: c_int) {
    let shared = &mut cx.tree.relatives;
    shared.has_escaped = true;
    let _ = shared.uncontrolled.try_push(pid);
}

pub(super) fn has_escaped(cx: &Cx) -> bool {
    cx.tree.relatives.has_escaped
}

/// Forgets the uncontrolled processes that have ended. The caller then has to look at its waits.
pub fn forget_ended(cx: &mut Cx) {
    if !is_member() || cx.tree.relatives.uncontrolled.is_empty() {
        return;
    }
    let alive = &mut cx.tree.relatives.uncontrolled;
    let before = alive.clone();
    alive.retain(|&mut pid| status::of(pid) != Status::Ended);
    if alive.len() < before.len() {
        status::has_children();
        let root = cx.tree.root_pid;
        if before.contains(&root) && !cx.tree.relatives.uncontrolled.contains(&root) {
            lifetime::root_has_ended(cx, false);
        }
        cx.tree.processes.notify_if(|_| true);
    }
}

fn has_had_uncontrolled_children() -> bool {
    has_had_children() && !HAD_TABLE.get()
}

fn has_uncontrolled_descendants(cx: &Cx) -> bool {
    if is_member() {
        !cx.tree.relatives.uncontrolled.is_empty()
    } else {
        has_had_uncontrolled_children() && status::has_children()
    }
}

fn has_uncontrolled_parent() -> bool {
    !is_member() && config::process().iter().any(|&ordinal| ordinal != 0)
}

/// Whether a relative runs in real time, and may act or send a signal at any moment.
pub fn has_uncontrolled(cx: &Cx) -> bool {
    has_uncontrolled_parent() || has_uncontrolled_descendants(cx)
}

/// Who can end a wait on an object that only this process and its relatives have.
pub fn scope(cx: &Cx) -> WaitScope {
    match is_member() {
        false if has_had_uncontrolled_children() || has_uncontrolled_parent() => WaitScope::Outside,
        true if !cx.tree.relatives.uncontrolled.is_empty() => WaitScope::Outside,
        true if has_escaped(cx) => WaitScope::Open,
        _ => WaitScope::Run,
    }
}

/// Who can end a wait on an object that any process could reach by its name.
pub fn scope_of_named(cx: &Cx) -> WaitScope {
    if config::settings().isolation && super::has_others(cx) {
        scope(cx).max(WaitScope::Open)
    } else {
        WaitScope::Outside
    }
}

/// Who can change the shared memory at `address`.
pub fn scope_of_memory(cx: &Cx, address: usize) -> WaitScope {
    match () {
        () if !is_member() => WaitScope::Outside,
        () if config::settings().isolation || mappings::is_only_inherited(cx, address) => scope(cx),
        () if super::has_others(cx) => scope(cx).max(WaitScope::Open),
        () => WaitScope::Outside,
    }
}

/// How much of a sleep has to take real time, so that the clock does not overtake an uncontrolled descendant.
pub fn real_sleep_left(cx: &Cx) -> u64 {
    if has_uncontrolled_descendants(cx) { REAL_SLEEP_BUDGET.saturating_sub(REAL_SLEEP_SPENT.get()) } else { 0 }
}

pub fn spend_real_sleep(nanoseconds: u64) {
    REAL_SLEEP_SPENT.update(|spent| spent + nanoseconds);
}

/// A socket of this process has the name with this hash.
pub fn note_socket_name(cx: &mut Cx, name: u64) {
    if is_member() && cx.tree.relatives.socket_names.iter().all(|&(known, _)| known != name) {
        let names = &mut cx.tree.relatives.socket_names;
        if names.is_full() {
            names.remove(0);
        }
        names.push((name, false));
    }
}

/// A socket of this process addresses that name. Says whether a socket of the run has it.
pub fn use_socket_name(cx: &mut Cx, name: u64) -> bool {
    is_member() && {
        let entry = cx.tree.relatives.socket_names.iter_mut().find(|(known, _)| *known == name);
        entry.map(|(_, is_used)| *is_used = true).is_some()
    }
}

pub fn is_socket_name_used(cx: &Cx, name: u64) -> bool {
    is_member() && cx.tree.relatives.socket_names.contains(&(name, true))
}

/// This process sends a descriptor for the object with this hash, which only the run can reach.
pub fn note_passed(cx: &mut Cx, object: u64) {
    let passed = &mut cx.tree.relatives.passed;
    if passed.is_full() {
        passed.remove(0);
    }
    passed.push(object);
}

/// Whether a process of the run has sent the object that this one has received.
pub fn take_passed(cx: &mut Cx, object: u64) -> bool {
    let passed = &mut cx.tree.relatives.passed;
    passed.iter().position(|&known| known == object).map(|index| passed.remove(index)).is_some()
}
