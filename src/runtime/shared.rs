//! Objects in memory that other processes see. The model cannot hold their state, so glibc works on
//! them, and what it waits for reaches us as trapped futex calls.

use alloc::vec::Vec;
use core::ops::Range;

use unthread_engine::model::OpKind;

use super::{call_out, memory, op, step};
use crate::sys::address_space;
use crate::sys::global::Global;

/// The shared mappings; None when they may have changed.
static MAPPINGS: Global<Option<Vec<Range<usize>>>> = Global::new(None);
static SPIN_LOCKS: Global<bool> = Global::new(false);

pub fn mappings_changed() {
    *MAPPINGS.get() = None;
}

pub fn is_shared(address: usize) -> bool {
    if !super::kernel::is_trapping() {
        mappings_changed();
    } else if !super::kernel::has_shared_mappings() {
        return false;
    }
    let read = || address_space::mappings().into_iter().flatten().filter(|mapping| mapping.shared);
    let mappings = MAPPINGS.get().get_or_insert_with(|| read().map(|mapping| mapping.range).collect());
    mappings.iter().any(|range| range.contains(&address))
}

pub fn expect_spin_locks() {
    *SPIN_LOCKS.get() = true;
}

/// A spin lock has no room for a mark, so where calls are not trapped only one made here counts as shared.
pub fn is_shared_spin_lock(address: usize) -> bool {
    (super::kernel::is_trapping() || *SPIN_LOCKS.get()) && is_shared(address)
}

/// Lets glibc's `function` act on the object that is its first argument, as one step.
pub fn call<const N: usize>(function: usize, arguments: [usize; N]) -> core::ffi::c_int {
    let key = arguments[0] as u64;
    step::point(op(OpKind::Shared, key));
    super::process::robust::prepare();
    memory::release(key);
    let result = call_out(function, arguments) as core::ffi::c_int;
    memory::acquire(key);
    if result != 0 {
        super::model().mark_no_progress();
    }
    result
}
