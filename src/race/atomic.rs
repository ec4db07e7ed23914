//! Atomic operations. Memory always holds the newest store, and is changed with real atomic
//! instructions, for the sake of other processes and of threads that are not under control.

use alloc::vec::Vec;
use core::sync::atomic::{self, Ordering};

use unthread_engine::Map;
use unthread_engine::memory::atomic::Atomic;
use unthread_engine::memory::cell::{Access, Kind, Stamp};
use unthread_engine::memory::clock::Clock;
use unthread_engine::memory::history::Order;
use unthread_engine::memory::stack_depot::StackId;
use unthread_engine::model::{ChoiceKind, OpKind};

use super::calls::entry_position;
use super::{State, prebuilt, report, spin};
use crate::cx::Cx;
use crate::sched::{config, me, op, step};
use crate::sys::arch::Word;
use crate::sys::user::User;

/// The atomic objects of a run.
#[derive(Default)]
pub(super) struct Atomics {
    objects: Vec<(Target, Atomic)>,
    /// Each address's index in `objects`.
    indices: Map<u64, usize>,
}

pub fn load<T: Word>(cx: &mut Cx, at: User<T>, order: Order) -> T {
    let observed = announce(cx, OpKind::Load, at);
    let newest = T::load(at);
    if !observed {
        return newest;
    }
    T::truncate(read(cx, Target::of(at), newest.into(), order, true))
}

pub fn store<T: Word>(cx: &mut Cx, at: User<T>, value: T, order: Order) {
    modify(cx, OpKind::Store, at, order, |_| value);
}

/// Gives the old value.
#[inline]
pub fn update<T: Word>(cx: &mut Cx, at: User<T>, order: Order, change: impl Fn(T) -> T) -> T {
    modify(cx, OpKind::Update, at, order, change)
}

#[inline]
fn modify<T: Word>(cx: &mut Cx, kind: OpKind, at: User<T>, order: Order, change: impl Fn(T) -> T) -> T {
    let observed = announce(cx, kind, at);
    let old = loop {
        let old = T::load(at);
        if T::compare_exchange(at, old, change(old)) == old {
            break old;
        }
    };
    if observed {
        write(cx, kind, Target::of(at), old.into(), change(old).into(), order);
    }
    old
}

/// An error has the value that was found.
pub fn compare_exchange<T: Word>(
    cx: &mut Cx,
    at: User<T>,
    expected: T,
    new: T,
    [success, failure]: [Order; 2],
    weak: bool,
) -> Result<(), T> {
    let observed = announce(cx, OpKind::Update, at);
    let spurious = observed && weak && T::load(at) == expected && fails_spuriously(cx);
    let found = if spurious { expected } else { T::compare_exchange(at, expected, new) };
    let succeeds = found == expected && !spurious;
    if observed && succeeds {
        write(cx, OpKind::Update, Target::of(at), found.into(), new.into(), success);
    } else if observed {
        read(cx, Target::of(at), found.into(), failure, false);
    }
    if succeeds { Ok(()) } else { Err(found) }
}

/// A weak compare-exchange never fails spuriously twice in a row, so that its loop ends under every strategy.
fn fails_spuriously(cx: &mut Cx) -> bool {
    let is_free =
        |state: &mut State| !core::mem::take(&mut state.running().failed_spuriously) && state.threads.len() > 1;
    let fails = config::settings().spurious
        && cx.race.observing().is_some_and(is_free)
        && step::choose(cx, ChoiceKind::WeakFailure, 2) == 1;
    if fails && let Some(state) = cx.race.observing() {
        state.running().failed_spuriously = true;
    }
    fails
}

pub fn fence(cx: &mut Cx, order: Order) {
    // Only seq_cst fences have an order among themselves for a schedule to choose.
    if order == Order::SeqCst && cx.race.observing().is_some_and(|state| state.weak) {
        spin::point(cx, op(OpKind::Fence, 0));
    }
    match cx.race.observing() {
        Some(state) => state.history.fence(me(), order),
        None => atomic::fence(Ordering::SeqCst),
    }
}

/// The running thread has stored `value` to the byte at `at` with release order, outside instrumented code.
pub fn published(cx: &mut Cx, at: User<u8>, value: u8) {
    if let Some(state) = cx.race.observing() {
        let released = state.history.clock(me()).clone();
        let (index, stack_id) = (state.replace_object(Target::of(at), value.into(), released), state.stack_of_call());
        if state.record_atomic(index, Target::of(at), Kind::AtomicWrite, stack_id) {
            report::conflicts(cx, 1, Kind::AtomicWrite, stack_id);
        }
        super::release(cx, at.key());
    }
}

#[inline]
fn announce<T>(cx: &mut Cx, kind: OpKind, at: User<T>) -> bool {
    let observed = cx.race.observing().is_some();
    if observed {
        spin::point(cx, op(kind, at.key()).with(size_of::<T>() as u64));
    }
    observed
}

/// The size of an object that uninstrumented code has stored to. The next atomic access starts the object afresh.
const OUTDATED: u64 = 0;

#[derive(Clone, Copy, PartialEq)]
struct Target {
    address: u64,
    size: u64,
}

impl Target {
    #[inline]
    fn of<T>(at: User<T>) -> Target {
        Target { address: at.key(), size: size_of::<T>() as u64 }
    }
}

/// Gives the value that the running thread sees, where memory holds `newest`.
fn read(cx: &mut Cx, target: Target, newest: u128, order: Order, may_be_stale: bool) -> u128 {
    let Some(state) = cx.race.state() else { return newest };
    let index = state.object(target, newest);
    let visible = if may_be_stale { state.atomics.objects[index].1.visible(&state.history, me(), order) } else { 1 };
    let age = if visible > 1 && !prebuilt::is_missed() { step::choose(cx, ChoiceKind::Store, visible) } else { 0 };
    let Some(state) = cx.race.state() else { return newest };
    let value = state.atomics.objects[index].1.load(&mut state.history, me(), order, age);
    let stack_id = state.stack_of_access(entry_position());
    if state.record_atomic(index, target, Kind::AtomicRead, stack_id) {
        report::conflicts(cx, target.size, Kind::AtomicRead, stack_id);
    }
    spin::read(cx, target.address, target.size, value, stack_id);
    value
}

fn write(cx: &mut Cx, kind: OpKind, target: Target, old: u128, new: u128, order: Order) {
    step::note_write(cx, target.address as usize, target.size as usize);
    let Some(state) = cx.race.state() else { return };
    let (stack_id, index) = (state.stack_of_access(entry_position()), state.object(target, old));
    // An update is checked after its acquire, and recorded before its release starts a new epoch.
    if kind == OpKind::Update {
        state.atomics.objects[index].1.begin_update(&mut state.history, me(), order);
    }
    let conflicts = state.record_atomic(index, target, Kind::AtomicWrite, stack_id);
    let object = &mut state.atomics.objects[index].1;
    if kind == OpKind::Update {
        object.end_update(&mut state.history, me(), order, new);
    } else {
        object.store(&mut state.history, me(), order, new);
    }
    state.running().wrote |= old != new;
    if conflicts {
        report::conflicts(cx, target.size, Kind::AtomicWrite, stack_id);
    }
    if old == new {
        spin::read(cx, target.address, target.size, old, stack_id);
    }
}

impl State {
    /// The index of the object at `target`, brought up to date with `newest`, which is what memory holds.
    #[inline(always)]
    fn object(&mut self, target: Target, newest: u128) -> usize {
        if let Some(&index) = self.atomics.indices.get(&target.address) {
            let (known, object) = &self.atomics.objects[index];
            if *known == target && object.value() == newest && self.shadow.is_current(index, target.address) {
                return index;
            }
        }
        self.renew_object(target, newest)
    }

    #[inline(never)]
    fn renew_object(&mut self, target: Target, newest: u128) -> usize {
        let known = self.atomics.indices.get(&target.address).map(|&index| self.atomics.objects[index].0);
        // Without an atomic access on record, a plain write or a reuse of the memory has replaced every store.
        let is_unexplained = self.shadow.is_atomic(target.address) && known.is_none_or(|known| known.size != OUTDATED);
        // A store of another size, or by the kernel or code without probes, may have released anything.
        let released = if is_unexplained && !prebuilt::is_missed() {
            self.history.everything()
        } else {
            self.history.released(prebuilt::word_key(target.address))
        };
        self.replace_object(target, newest, released)
    }

    /// Uninstrumented code is about to access `address`, where instrumented code may have an atomic object.
    #[inline]
    pub(super) fn prebuilt_access_to_atomic(&mut self, address: u64, reads: bool, writes: bool) {
        let Some(&index) = self.atomics.indices.get(&address) else { return };
        let (target, object) = &mut self.atomics.objects[index];
        if reads && target.size != OUTDATED && self.shadow.is_current(index, address) {
            object.load(&mut self.history, me(), Order::Acquire, 0);
        }
        if writes {
            target.size = OUTDATED;
        }
    }

    #[inline(never)]
    fn replace_object(&mut self, target: Target, value: u128, released: Clock) -> usize {
        let (Atomics { objects, indices }, object) =
            (&mut self.atomics, (target, Atomic::new(value, released, self.weak)));
        let index = *indices.entry(target.address).or_insert(objects.len());
        match objects.get_mut(index) {
            Some(old) => *old = object,
            None => objects.push(object),
        }
        self.shadow.open_atomic(index, target.address, target.size);
        index
    }

    /// Says whether the access conflicts with an earlier one.
    #[inline(always)]
    fn record_atomic(&mut self, index: usize, target: Target, kind: Kind, stack_id: StackId) -> bool {
        let access = Access { stamp: Stamp::new(self.history.epoch(me()), kind), stack_id };
        self.shadow.record_atomic(index, target.address, target.size, access, self.history.clock(me()));
        self.shadow.has_conflicts()
    }
}
