//! Facts about the process, which need no [`Cx`](crate::cx::Cx) since they are only ever copied.

use core::cell::Cell;
use core::ops::Deref;

/// A static [`Cell`] for the kernel thread under control. A new run does not reset it, and signal handlers may read it.
#[repr(transparent)]
pub struct ProcessCell<T>(Cell<T>);

// SAFETY: the export shims send other kernel threads to glibc before they reach any of these.
unsafe impl<T> Sync for ProcessCell<T> {}

impl<T> ProcessCell<T> {
    pub const fn new(value: T) -> ProcessCell<T> {
        ProcessCell(Cell::new(value))
    }
}

impl<T> Deref for ProcessCell<T> {
    type Target = Cell<T>;

    #[inline(always)]
    fn deref(&self) -> &Cell<T> {
        &self.0
    }
}
