//! Pages that the search of states has write-protected again, so that it need not compare them after each step.
//!
//! Unlike the other protected pages, a frozen one need not hold what the snapshot does. A write to it only thaws it.

use alloc::boxed::Box;
use core::cell::{Cell, OnceCell};

use super::fixed_list::FixedList;
use crate::sys::PAGE;

/// The most pages that can ever be frozen. The table has twice as many slots.
const CAPACITY: usize = 1 << 17;
/// Set in a slot, beside the page's address, while the page is frozen.
const IS_FROZEN: usize = 1;

struct Table {
    /// A hash table with linear probing, whose entries are never removed. Zero is a free slot.
    slots: Box<[Cell<usize>]>,
    used: Cell<usize>,
    thawed: FixedList<usize>,
}

/// The fault handler calls [`Frozen::thaw`] in the middle of any other method, so all take `&self`.
#[derive(Default)]
pub struct Frozen(OnceCell<Table>);

impl Table {
    fn slot(&self, page: usize) -> &Cell<usize> {
        let probes = (page / PAGE..).map(|index| &self.slots[index % self.slots.len()]);
        probes.into_iter().find(|slot| [0, page].contains(&(slot.get() & !IS_FROZEN))).expect("half the slots are free")
    }
}

impl Frozen {
    pub fn is_in_use(&self) -> bool {
        self.0.get().is_some()
    }

    /// Records that `page` is frozen, if there is room and `protect` succeeds.
    pub fn freeze(&self, page: usize, protect: impl FnOnce() -> bool) -> bool {
        let table = self.0.get_or_init(|| Table {
            // SAFETY: a cell of zero bits is a valid cell. Fresh zeros cost no memory until they are used.
            slots: unsafe { Box::new_zeroed_slice(2 * CAPACITY).assume_init() },
            used: Cell::new(0),
            thawed: FixedList::with_capacity(CAPACITY),
        });
        let slot = table.slot(page);
        if slot.get() == 0 && table.used.get() == CAPACITY {
            return false;
        }
        table.used.set(table.used.get() + usize::from(slot.get() == 0));
        // The page may be one that this very code writes next.
        slot.set(page | IS_FROZEN);
        let is_protected = protect();
        if !is_protected {
            slot.set(page);
        }
        is_protected
    }

    /// Records that `page` is to be writable again. False if it was not frozen.
    pub fn thaw(&self, page: usize) -> bool {
        let Some(table) = self.0.get().filter(|table| table.slot(page).get() & IS_FROZEN != 0) else { return false };
        table.slot(page).set(page);
        table.thawed.push(page).is_some()
    }

    /// Takes one of the pages that have thawed. They must all be taken before any page is frozen again.
    #[inline]
    pub fn take_thawed(&self) -> Option<usize> {
        let thawed = &self.0.get()?.thawed;
        let last = thawed.items().len().checked_sub(1)?;
        let page = thawed.get(last);
        thawed.truncate(last);
        page
    }
}
