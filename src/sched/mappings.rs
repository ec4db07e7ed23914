//! Which of the program's memory other processes can see.

use alloc::vec::Vec;
use core::cell::OnceCell;

use crate::cx::Cx;
use crate::sys::address_space::{self, Mapping};
use crate::sys::dispatch;

pub struct Mappings {
    /// The shared mappings, read when first needed after a change.
    shared: OnceCell<Vec<Mapping>>,
    /// Whether the program has been seen to map memory that others may share.
    any_shared: bool,
    any_shared_writable: bool,
    /// How often the program has mapped or unmapped memory, or moved the end of its heap.
    changes: u64,
}

impl Mappings {
    pub const fn new() -> Mappings {
        Mappings { shared: OnceCell::new(), any_shared: false, any_shared_writable: false, changes: 0 }
    }
}

/// The program has mapped or unmapped memory.
pub fn changed(cx: &mut Cx, is_shared: bool, is_writable: bool) {
    cx.mappings.any_shared |= is_shared;
    cx.mappings.any_shared_writable |= is_shared && is_writable;
    cx.mappings.changes += 1;
    cx.mappings.shared.take();
}

pub fn changes(cx: &Cx) -> u64 {
    cx.mappings.changes
}

/// Whether the program has mapped memory through which it may talk to another process.
#[inline]
pub fn any_shared_writable(cx: &Cx) -> bool {
    cx.mappings.any_shared_writable
}

/// Whether only this process's forks can have the shared mapping at `address`.
pub fn is_only_inherited(cx: &Cx, address: usize) -> bool {
    find(cx, address, |mapping| mapping.is_only_inherited).unwrap_or(false)
}

fn read_shared() -> Vec<Mapping> {
    address_space::mappings().into_iter().flatten().filter(|mapping| mapping.shared).collect()
}

pub fn is_shared(cx: &Cx, address: usize) -> bool {
    offset_in_file(cx, address).is_some()
}

/// The file that is mapped at `address`, and the offset in it, if the mapping is shared.
pub fn offset_in_file(cx: &Cx, address: usize) -> Option<(u64, u64)> {
    find(cx, address, |mapping| (mapping.file, mapping.offset + (address - mapping.range.start) as u64))
}

fn find<R>(cx: &Cx, address: usize, read: impl FnOnce(&Mapping) -> R) -> Option<R> {
    let find = |mappings: &[Mapping]| mappings.iter().find(|mapping| mapping.range.contains(&address)).map(read);
    // Without syscall user dispatch a change may go unseen.
    if !dispatch::is_trapping() {
        return find(&read_shared());
    }
    if cx.mappings.any_shared { find(cx.mappings.shared.get_or_init(read_shared)) } else { None }
}
