//! Finds the accesses of uninstrumented code that nothing orders, for a search that makes those scheduling points.

use alloc::vec::Vec;
use core::ops::Range;

use unthread_engine::memory::cell::Kind;
use unthread_engine::memory::stack_depot::StackId;

use super::{State, interceptors};
use crate::cx::Cx;
use crate::sched::entry;
use crate::sys::modules;
use crate::sys::process_cell::ProcessCell;

/// What a call of glibc does to some memory.
#[derive(Clone, Copy)]
pub struct Use {
    pub address: u64,
    pub size: u64,
    pub kind: Kind,
    /// Whether glibc or the kernel locks the memory, so that the call is atomic on a real machine too.
    pub is_locked: bool,
}

/// Takes the place of the check for races in a program with no instrumented code.
pub struct Watcher {
    /// Called before the call, with as much of a buffer as is known without reading it. May switch threads.
    pub announce: fn(&mut Cx, Use),
    /// Called with the exact bytes of a buffer.
    pub record: fn(&mut Cx, u64, u64, Kind),
}

static WATCHER: ProcessCell<Option<&Watcher>> = ProcessCell::new(None);

/// Whether this run switches at the accesses of uninstrumented code. The thunks and the export of `free` test it.
#[unsafe(link_section = ".data.unthread_hot")]
pub static WATCHES_ACCESSES: ProcessCell<bool> = ProcessCell::new(false);

/// Shows `watcher` the buffers of system calls, and of the calls of glibc in each file whose start `is_watched`.
pub fn watch_buffers(cx: &mut Cx, is_watched: impl Fn(usize) -> bool, watcher: &'static Watcher) {
    WATCHER.set(Some(watcher));
    interceptors::install(cx, &modules::list(), |file| is_watched(file.extent.start) && !file.imports_hooks());
}

pub fn has_watcher() -> bool {
    WATCHER.get().is_some()
}

/// The watcher, in a run that needs it.
#[inline]
pub(super) fn buffer_watcher() -> Option<&'static Watcher> {
    if WATCHES_ACCESSES.get() && !super::is_instrumented() { WATCHER.get() } else { None }
}

/// Keeps track of the order between threads from here on. No race is reported.
pub fn start(cx: &mut Cx) {
    cx.race.0 = Some(State::of_threads(cx));
}

/// Whether the system call that is being served is the loader's. Those are no steps of the search, so they must not
/// order the accesses around them.
#[inline]
pub fn is_unseen_call(cx: &Cx) -> bool {
    cx.race.0.is_some() && !super::is_instrumented() && modules::is_loader(entry().return_address)
}

/// The parts of `range` in which accesses may be on record.
pub fn used_parts(cx: &mut Cx, range: Range<u64>) -> Vec<Range<u64>> {
    let state = cx.race.observing().filter(|_| !range.is_empty());
    state.map_or_else(Vec::new, |state| state.shadow.used_parts(range).collect())
}

/// Records an access by the instruction at `site`. Gives the sites of the earlier ones that race with it.
#[inline]
pub fn record(cx: &mut Cx, address: u64, size: u64, kind: Kind, site: u64) -> Vec<u64> {
    let Some(state) = cx.race.observing().filter(|_| size != 0) else { return Vec::new() };
    let stack_id = state.stacks.extend(StackId::default(), site);
    if !state.record(address, size, kind, stack_id) {
        return Vec::new();
    }
    let conflicts = state.shadow.take_conflicts();
    conflicts.iter().filter_map(|conflict| state.stacks.stack(conflict.earlier.stack_id).next()).collect()
}
