//! Mutable statics for code that has one kernel thread.

use core::cell::UnsafeCell;

// The statics that a usual run writes are put in this section, so that a snapshot has one page of them to restore.
core::arch::global_asm!(".pushsection .data.unthread_hot, \"aw\", @progbits", ".balign 4096", ".popsection");

/// A static that only the controlled kernel thread uses.
///
/// A reference from [`Global::get`] must not be kept across a scheduling point, a call into the
/// program, or another `get` of the same static: take it again afterwards.
#[repr(transparent)]
pub struct Global<T>(UnsafeCell<T>);

// SAFETY: other kernel threads are sent to glibc by the export shims before they reach any of these.
unsafe impl<T> Sync for Global<T> {}

impl<T> Global<T> {
    pub const fn new(value: T) -> Global<T> {
        Global(UnsafeCell::new(value))
    }

    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub fn get(&'static self) -> &'static mut T {
        // SAFETY: there is one kernel thread, and callers keep the rule in the type's documentation.
        unsafe { &mut *self.0.get() }
    }
}
