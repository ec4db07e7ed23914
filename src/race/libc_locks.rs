//! The order that glibc's internal locks give: a stream's, the loader's, and those of the lists of handlers.
//!
//! We see a call begin, but not when it takes its lock, and often not when it returns. So a call counts as holding the
//! lock from its beginning, and for as long as it is under way its thread acquires each release of that lock at once.

use alloc::vec::Vec;

use unthread_engine::model::ThreadId;

use super::State;
use super::calls::{entry_position, site_at};
use crate::cx::Cx;
use crate::sched::{entry, me};
use crate::sys::glibc;

/// The keys of the locks that have no address of their own. No address has a bit this high.
pub const LOADER: u64 = 1 << 62;
pub const MODULE_LIST: u64 = LOADER + 1;
pub const EXIT_HANDLERS: u64 = LOADER + 2;
pub const FORK_HANDLERS: u64 = LOADER + 3;

/// The calls that may be holding a lock.
#[derive(Default)]
pub(super) struct Holders(Vec<Holder>);

#[derive(Clone, Copy)]
struct Holder {
    lock: u64,
    thread: ThreadId,
    /// Whether the thread releases, at the beginning and after each function that the call calls back.
    releases: bool,
    /// The call's position and return address. None for a call that never returns.
    call: Option<(u64, u64)>,
}

impl Holder {
    /// The caller's next call, be it only to the instrumentation, overwrites the return address.
    fn is_under_way(&self) -> bool {
        self.call.is_none_or(|(position, return_address)| site_at(position) == return_address)
    }
}

impl Holders {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forget(&mut self, thread: ThreadId) {
        self.0.retain(|holder| holder.thread != thread);
    }
}

/// The call that is being served is about to take `lock`.
pub fn hold(cx: &mut Cx, lock: u64) {
    begin(cx, lock, true, Some((entry_position(), entry().return_address as u64)));
}

/// Printing must not hide races, so a call on `stdout` or `stderr` comes only after `funlockfile`.
pub fn hold_stream(cx: &mut Cx, stream: usize) {
    let releases = !glibc::standard_streams()[1..].contains(&stream);
    if stream != 0 {
        begin(cx, stream as u64, releases, Some((entry_position(), entry().return_address as u64)));
    }
}

/// The running thread is about to run the exit handlers, also those that are still to be registered.
#[inline]
pub fn before_exit_handlers(cx: &mut Cx) {
    begin(cx, EXIT_HANDLERS, false, None);
}

#[inline]
pub fn release(cx: &mut Cx, lock: u64) {
    if let Some(state) = cx.race.state() {
        state.release_to_holders(lock);
    }
}

#[inline]
fn begin(cx: &mut Cx, lock: u64, releases: bool, call: Option<(u64, u64)>) {
    if let Some(state) = cx.race.state() {
        state.add_holder(Holder { lock, thread: me(), releases, call });
    }
}

impl State {
    fn add_holder(&mut self, new: Holder) {
        self.holders.0.retain(|old| old.is_under_way() && (old.thread, old.call) != (new.thread, new.call));
        self.history.acquire(me(), new.lock);
        if new.releases {
            self.release_to_holders(new.lock);
        }
        self.holders.0.push(new);
    }

    fn release_to_holders(&mut self, lock: u64) {
        let waiting = self.holders.0.iter().filter(|holder| holder.lock == lock && holder.is_under_way());
        waiting.for_each(|holder| self.history.order(me(), holder.thread));
        self.history.release(me(), lock);
    }

    /// An instrumented function has returned, perhaps one that glibc called back under a lock.
    #[cold]
    pub(super) fn after_callback(&mut self) {
        self.holders.0.retain(Holder::is_under_way);
        for index in 0..self.holders.0.len() {
            let Holder { lock, thread, releases, .. } = self.holders.0[index];
            if thread == me() && releases {
                self.release_to_holders(lock);
            }
        }
    }
}
