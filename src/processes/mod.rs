//! One scheduler and one clock for all the processes of a run.
//!
//! From the first `fork` on, the processes share a [`Table`], and only the one that holds the [`token`] runs. Kernel
//! objects stay real: a process that has to wait looks again once another has taken a step that may concern it.
//!
//! A program that ignores preloading is not in the table, and neither is any process where system calls cannot be
//! trapped. Those are *uncontrolled*, and are waited for in real time.

mod affinity;
pub mod futexes;
pub mod kernel_signals;
pub mod lifetime;
pub mod log;
pub mod relatives;
mod segment;
mod status;
mod token;
pub mod turns;

use core::cell::UnsafeCell;
use core::ffi::c_int;

use arrayvec::ArrayVec;
use unthread_engine::model::processes::{Processes, Slot};
use unthread_engine::strategy::processes::ProcessOrder;

use self::token::Token;
use crate::cx::Cx;
use crate::sched::hooks;
use crate::sys::process_cell::ProcessCell;

/// The memory that the processes share. Zeros are a valid value.
#[repr(C)]
struct Shared {
    /// Only the holder of the token uses it.
    table: UnsafeCell<Table>,
    token: Token,
    affinity: affinity::Affinity,
    futexes: futexes::Waiters,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum Phase {
    Running,
    /// No process could go on, and none has taken a step since. Picks then draw no random numbers, since how many
    /// there are depends on real time.
    Stalled,
    /// Each process in turn says what it waits for, and the last one stops the run.
    Deadlocked,
}

#[repr(C)]
pub struct Table {
    phase: Phase,
    /// The first process, and whether it has exited.
    root_pid: c_int,
    has_root_exited: bool,
    /// The virtual time at which the run then ends, and how much of the time until then processes may spend working.
    last_time: u64,
    work_left: u64,
    /// The run has ended. Any process that is left goes on in real time, and reports nothing.
    is_over: bool,
    /// Whether some process has asked for [`kernel_signals`].
    has_kernel_signals: bool,
    /// The virtual time of the latest step, and of the latest one that has notified every waiting process.
    stepped_at: u64,
    notified_at: u64,
    /// The process that has passed the token on just before it ends or stops.
    unsettled: lifetime::Unsettled,
    /// How many processes have ended.
    ends: u32,
    real_waits: turns::RealWaits,
    log: log::State,
    relatives: relatives::Shared,
    crashes: ArrayVec<lifetime::Crash, 32>,
    processes: Processes,
    order: ProcessOrder,
}

#[derive(Clone, Copy)]
struct Member {
    shared: &'static Shared,
    segment: c_int,
    slot: Slot,
}

static MEMBER: ProcessCell<Option<Member>> = ProcessCell::new(None);

lend!(tree: Table = *member().shared.table.get());

fn member() -> Member {
    MEMBER.get().expect("only a process in the table uses it")
}

fn own_slot() -> Slot {
    member().slot
}

fn token() -> &'static Token {
    &member().shared.token
}

/// Whether this process takes turns with others, or has done so.
#[inline]
pub fn is_member() -> bool {
    MEMBER.get().is_some()
}

pub fn has_others(cx: &Cx) -> bool {
    is_member() && cx.tree.processes.living().len() > 1
}

/// Whether this process's steps are scheduling points for the processes: another could go on, or the run is ending.
#[inline]
pub fn is_contended() -> bool {
    hooks::is_set(hooks::PROCESSES)
}

pub fn has_children(cx: &Cx) -> bool {
    is_member() && cx.tree.processes.living().iter().any(|&slot| cx.tree.processes.parent_of(slot) == Some(own_slot()))
}

/// The process ids of the others in the table.
pub fn others(cx: &Cx) -> impl Iterator<Item = c_int> {
    let processes = &cx.tree.processes;
    processes.living().iter().filter(|&&slot| slot != own_slot()).map(|&slot| processes[slot].pid)
}

/// What messages call a process. None if it is not in the table.
pub fn name_of(cx: &Cx, pid: c_int) -> Option<alloc::string::String> {
    let slot = is_member().then(|| cx.tree.processes.find(|process| process.pid == pid)).flatten()?;
    Some(alloc::format!("process {}", cx.tree.processes[slot].path()))
}

/// The process whose thread has this id. `Some(0)` if that process has ended, and None if the id is none of ours.
pub fn owner_of_thread(cx: &Cx, tid: c_int) -> Option<c_int> {
    let processes = is_member().then(|| &cx.tree.processes)?;
    match crate::sched::virtual_inputs::range_of_tid(tid) {
        Some(range) => {
            let slot = processes.living().iter().find(|slot| slot.index() == range);
            Some(slot.map_or(0, |&slot| processes[slot].pid))
        }
        None => processes.find(|process| process.pid == tid).map(|_| tid),
    }
}
