//! A list that a fault handler may read and grow while the code that it interrupted is using it.

use alloc::boxed::Box;
use core::cell::Cell;
use core::mem::MaybeUninit;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// It never allocates after it is made, and never lends a mutable reference.
pub struct FixedList<T> {
    slots: Box<[MaybeUninit<Cell<T>>]>,
    length: Cell<usize>,
}

impl<T: Copy> FixedList<T> {
    pub fn with_capacity(capacity: usize) -> FixedList<T> {
        FixedList { slots: Box::new_uninit_slice(capacity), length: Cell::new(0) }
    }

    #[inline]
    pub fn items(&self) -> &[Cell<T>] {
        // SAFETY: `push` has written each slot below the length.
        unsafe { core::slice::from_raw_parts(self.slots.as_ptr().cast(), self.length.get()) }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.items().iter().map(Cell::get)
    }

    /// None if the list is full.
    pub fn push(&self, value: T) -> Option<()> {
        let slot = self.slots.get(self.length.get())?;
        // SAFETY: the slot is a cell, so it may be written through a shared reference, and `T` needs no drop.
        unsafe { slot.as_ptr().cast::<T>().cast_mut().write(value) };
        compiler_fence(SeqCst);
        self.length.set(self.length.get() + 1);
        Some(())
    }

    pub fn truncate(&self, length: usize) {
        self.length.set(length.min(self.length.get()));
    }

    /// The number of leading items for which `is_before` holds, in a list that is sorted that way.
    #[inline]
    pub fn partition_point(&self, is_before: impl Fn(T) -> bool) -> usize {
        self.items().partition_point(|item| is_before(item.get()))
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<T> {
        self.items().get(index).map(Cell::get)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_stays_valid_while_the_list_grows_to_its_capacity() {
        let list = FixedList::with_capacity(3);
        list.push(10);
        let view = list.items();
        assert_eq!([list.push(20), list.push(30), list.push(40)], [Some(()), Some(()), None]);
        assert_eq!((view.len(), view[0].get(), list.partition_point(|item| item < 25)), (1, 10, 2));
        list.truncate(5);
        assert_eq!(list.get(2), Some(30));
        list.truncate(1);
        assert_eq!(list.get(1), None);
    }
}
