//! Finds the accesses of uninstrumented code that nothing orders, for a search that makes those scheduling points.

use alloc::vec::Vec;

use unthread_engine::memory::cell::Kind;
use unthread_engine::memory::stack_depot::StackId;

use super::{State, interceptors};
use crate::cx::Cx;
use crate::sys::modules;
use crate::sys::process_cell::ProcessCell;

/// Takes the address and the size of a buffer that glibc or the kernel reads or writes for the program.
pub type OnBuffer = fn(&mut Cx, u64, u64, Kind);

static ON_BUFFER: ProcessCell<Option<OnBuffer>> = ProcessCell::new(None);

/// Shows `on_buffer` the buffers of system calls, and of the calls of glibc in each file whose start `is_watched`.
pub fn watch_buffers(cx: &mut Cx, is_watched: fn(u64) -> bool, on_buffer: OnBuffer) {
    ON_BUFFER.set(Some(on_buffer));
    interceptors::install(cx, &modules::list(), |file| is_watched(file.extent.start as u64));
}

/// What takes buffers in place of the check for races.
#[inline]
pub(super) fn buffer_watcher() -> Option<OnBuffer> {
    ON_BUFFER.get().filter(|_| !super::is_instrumented())
}

/// Keeps track of the order between threads from here on. No race is reported.
pub fn start(cx: &mut Cx) {
    cx.race.0 = Some(State::of_threads(cx));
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
