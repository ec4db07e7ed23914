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
}

impl Mappings {
    pub const fn new() -> Mappings {
        Mappings { shared: OnceCell::new(), any_shared: false }
    }
}

/// The program has mapped or unmapped memory.
pub fn changed(cx: &mut Cx, is_shared: bool) {
    cx.mappings.any_shared |= is_shared;
    cx.mappings.shared.take();
}

fn read_shared() -> Vec<Mapping> {
    address_space::mappings().into_iter().flatten().filter(|mapping| mapping.shared).collect()
}

pub fn is_shared(cx: &Cx, address: usize) -> bool {
    offset_in_file(cx, address).is_some()
}

/// The file that is mapped at `address`, and the offset in it, if the mapping is shared.
pub fn offset_in_file(cx: &Cx, address: usize) -> Option<(u64, u64)> {
    let find = |mappings: &[Mapping]| {
        let mapping = mappings.iter().find(|mapping| mapping.range.contains(&address))?;
        Some((mapping.file, mapping.offset + (address - mapping.range.start) as u64))
    };
    // Without syscall user dispatch a change may go unseen.
    if !dispatch::is_trapping() {
        return find(&read_shared());
    }
    if cx.mappings.any_shared { find(cx.mappings.shared.get_or_init(read_shared)) } else { None }
}
