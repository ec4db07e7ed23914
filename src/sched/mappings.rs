//! Which of the program's memory other processes can see.

use alloc::vec::Vec;
use core::cell::OnceCell;
use core::ops::Range;

use crate::cx::Cx;
use crate::sys::{address_space, dispatch};

pub struct Mappings {
    /// The shared mappings, read when first needed after a change.
    shared: OnceCell<Vec<Range<usize>>>,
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

fn read_shared() -> Vec<Range<usize>> {
    let shared = address_space::mappings().into_iter().flatten().filter(|mapping| mapping.shared);
    shared.map(|mapping| mapping.range).collect()
}

pub fn is_shared(cx: &Cx, address: usize) -> bool {
    let contains = |ranges: &[Range<usize>]| ranges.iter().any(|range| range.contains(&address));
    // Without syscall user dispatch a change may go unseen.
    if !dispatch::is_trapping() {
        return contains(&read_shared());
    }
    cx.mappings.any_shared && contains(cx.mappings.shared.get_or_init(read_shared))
}
