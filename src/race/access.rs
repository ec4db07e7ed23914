//! Plain accesses: checking them, and which of them are scheduling points.
//!
//! A race is reported in whichever order its accesses run. So while races are reported, a plain access is a point only
//! now and then, to let a spin on a plain flag end. Otherwise the first few accesses with each call stack are points too.

use unthread_engine::format::channel::fact;
use unthread_engine::memory::cell::{Access, Kind, Stamp};
use unthread_engine::memory::stack_depot::StackId;
use unthread_engine::model::OpKind;

use super::calls::entry_position;
use super::{State, report, spin};
use crate::cx::Cx;
use crate::processes;
use crate::sched::{channel, mappings, me, op, step};
use crate::sys::arch::{self, Entry};
use crate::sys::glibc::Descriptor;

/// The number of accesses between two occasional points grows with the thread's count of accesses, within these bounds.
const FIRST_STRIDE: u64 = 2_048;
const LONGEST_STRIDE: u64 = 1 << 18;
const ACCESSES_PER_GROWTH: u64 = 8;
/// The number of accesses between two points of a thread that spins.
const SPINNING_STRIDE: u64 = 16;
/// Virtual nanoseconds for an access, so that a sleeper wakes while another thread computes.
const ACCESS_COST: u64 = 1;
/// How many of a thread's accesses with one call stack are all points. Later, only the powers of two are.
const DENSE_VISITS: u32 = 16;

/// Counts one thread's plain accesses.
#[derive(Default)]
pub(super) struct AccessCounter {
    /// Includes the accesses that the countdown will let through.
    count: u64,
    last_point: u64,
    spinning: bool,
}

impl AccessCounter {
    /// Sends the running thread's next access to the slow path, and gives the number of its accesses so far.
    #[inline]
    pub fn stop_countdown(&mut self) -> u64 {
        self.count = self.count.saturating_sub(arch::countdown());
        arch::set_countdown(0);
        self.count
    }

    fn until_point(&self) -> u64 {
        let growing = (FIRST_STRIDE + self.last_point / ACCESSES_PER_GROWTH).min(LONGEST_STRIDE);
        (self.last_point + if self.spinning { SPINNING_STRIDE } else { growing }).saturating_sub(self.count)
    }
}

/// The fast path, for an access at `position` that the countdown has let through.
pub extern "C" fn quick<const SIZE: u64, const WRITES: bool>(address: u64, position: u64) {
    // SAFETY: instrumented code has called us, and the countdown is positive only on a thread under control.
    let cx = &mut unsafe { Cx::enter() };
    let Some(state) = cx.race.state() else { return };
    let kind = if WRITES { Kind::Write } else { Kind::Read };
    if WRITES {
        state.note_write(address);
    }
    if SIZE > 8 || !state.shadow.includes(address, SIZE, Stamp::new(state.history.epoch(me()), kind)) {
        record_quick::<SIZE, WRITES>(address, position);
    }
}

#[inline(never)]
extern "C" fn record_quick<const SIZE: u64, const WRITES: bool>(address: u64, position: u64) {
    // SAFETY: instrumented code has called us, and the countdown is positive only on a thread under control.
    let cx = &mut unsafe { Cx::enter() };
    let Some(state) = cx.race.observing() else { return };
    let (kind, stack_id) = (if WRITES { Kind::Write } else { Kind::Read }, state.stack_of_access(position));
    if state.record(address, SIZE, kind, stack_id) {
        arch::with_entry(Entry { return_address: 1, ..Entry::default() }, || {
            report::conflicts(cx, SIZE, kind, stack_id)
        });
    }
}

/// When the accesses to memory that other processes share are points. The detector cannot see those processes' accesses.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Sharing {
    #[default]
    None,
    /// The seeds and files of release 0.1 have no such steps of threads.
    UntilFirstChoice,
    Always,
}

/// This process shares memory with others.
pub fn begin_sharing(cx: &mut Cx, sharing: Sharing) {
    if let Some(state) = cx.race.state() {
        channel::note(fact::INSTRUMENTED);
        state.running().counter.stop_countdown();
        state.sharing = sharing;
    }
}

#[cold]
fn is_point_between_processes(cx: &mut Cx, address: u64) -> bool {
    let sharing = cx.race.observing().map_or(Sharing::None, |state| state.sharing);
    let applies = sharing == Sharing::Always || sharing == Sharing::UntilFirstChoice && !step::has_begun(cx);
    applies && mappings::is_shared(cx, address as usize)
}

/// The slow path, from an export that has saved an entry.
pub fn plain(cx: &mut Cx, address: u64, size: u64, kind: Kind) {
    let is_between_processes = processes::is_contended() && is_point_between_processes(cx, address);
    let Some(state) = cx.race.observing().filter(|_| size != 0) else { return };
    state.probes.unmute();
    let stack_id = state.stack_of_access(entry_position());
    let preempts = state.preempts_plain && state.deserves_point(address, kind, stack_id) || is_between_processes;
    let counter = &mut state.running().counter;
    counter.count = counter.stop_countdown() + 1;
    if preempts || counter.until_point() == 0 {
        cx.model.spend((counter.count - counter.last_point) * ACCESS_COST);
        counter.last_point = counter.count;
        spin::point(cx, op(if kind == Kind::Read { OpKind::Read } else { OpKind::Write }, address).with(size));
        let spinning = spin::plain_step(cx, address, size, kind, stack_id);
        cx.race.state().expect("a run keeps its state").running().counter.spinning = spinning;
    }
    let Some(state) = cx.race.observing() else { return };
    if kind != Kind::Read {
        state.note_write(address);
    }
    if state.running().ignoring > 0 {
        return;
    }
    if !state.preempts_plain && state.sharing == Sharing::None {
        let counter = &mut state.running().counter;
        let allowed = counter.until_point().saturating_sub(1);
        counter.count += allowed;
        arch::set_countdown(allowed);
    }
    check(cx, address, size, kind, stack_id);
}

/// An access by `memcpy` or its kin. If a library made the call, the access is no scheduling point, and is
/// attributed to the instrumented code that called the library.
pub fn for_caller(cx: &mut Cx, address: u64, size: u64, kind: Kind) {
    let Some(state) = cx.race.observing() else { return };
    if state.is_called_directly() {
        plain(cx, address, size, kind);
    } else if size != 0 && state.running().ignoring == 0 && state.running().calls.is_inside() {
        let stack_id = state.stack_of_call();
        check(cx, address, size, kind, stack_id);
    }
}

/// An access by one of the [`interceptors`](super::interceptors). It is no scheduling point.
pub(super) fn in_library_call(cx: &mut Cx, address: u64, size: u64, kind: Kind) {
    let Some(state) = cx.race.observing().filter(|_| size != 0) else { return };
    if state.running().ignoring == 0 && state.running().calls.is_inside() {
        let stack_id = state.stack_of_entry();
        check(cx, address, size, kind, stack_id);
    }
}

/// A use of a lock or the like. A use by uninstrumented code is checked only for freed memory.
#[inline(never)]
pub(super) fn object(cx: &mut Cx, address: u64) {
    let Some(state) = cx.race.observing() else { return };
    if state.is_called_directly() && state.running().ignoring == 0 || state.shadow.is_freed(address) {
        let stack_id = state.stack_of_call();
        if state.record(address, 1, Kind::AtomicRead, stack_id) {
            report::conflicts(cx, report::OBJECT, Kind::AtomicRead, stack_id);
        }
    }
}

/// Records an access, and reports its conflicts.
pub(super) fn check(cx: &mut Cx, address: u64, size: u64, kind: Kind, stack_id: StackId) {
    if cx.race.state().is_some_and(|state| state.record(address, size, kind, stack_id)) {
        report::conflicts(cx, size, kind, stack_id);
    }
}

impl State {
    /// Says whether the access conflicts with an earlier one.
    #[inline(always)]
    pub(super) fn record(&mut self, address: u64, size: u64, kind: Kind, stack_id: StackId) -> bool {
        let access = Access { stamp: Stamp::new(self.history.epoch(me()), kind), stack_id };
        self.shadow.record(address, size, access, self.history.clock(me()));
        self.shadow.has_conflicts()
    }

    #[inline(always)]
    fn note_write(&mut self, address: u64) {
        let thread = self.running();
        thread.wrote |= !thread.stack.contains(&address);
    }

    fn deserves_point(&mut self, address: u64, kind: Kind, stack_id: StackId) -> bool {
        if self.threads.len() == 1 {
            return false;
        }
        if self.racy_stacks.contains(&stack_id) {
            return true;
        }
        let thread = &self.threads[me().index()];
        let is_own = thread.stack.contains(&address) && address < thread.escaped_from
            || Descriptor::running().area().contains(&(address as usize));
        let is_foreign = |access: &Access| {
            access.stamp.epoch().thread != me() && (kind != Kind::Read || access.stamp.kind() != Kind::Read)
        };
        if is_own && !self.shadow.accesses(address).any(is_foreign) {
            return false;
        }
        let visits = self.visits.entry((me(), stack_id)).or_default();
        *visits = visits.saturating_add(1);
        *visits <= DENSE_VISITS || visits.is_power_of_two()
    }
}
