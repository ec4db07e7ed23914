//! Tells a worker which pages its forks have rewritten, so that it does them once for all later forks.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::code;
use crate::sys::address_space::{self, REWRITTEN_PAGES};
use crate::sys::process_cell::ProcessCell;

/// A run that rewrites more pages tells the rest in later runs.
const CAPACITY: usize = 4_095;

/// In memory that the worker shares with its forks. Zeros are a valid value.
struct Pages {
    count: AtomicUsize,
    addresses: [AtomicUsize; CAPACITY],
}

static PAGES: ProcessCell<Option<&Pages>> = ProcessCell::new(None);

/// In a worker, before its snapshot.
pub fn start() {
    let address = address_space::map_for_forks(REWRITTEN_PAGES, size_of::<Pages>()).unwrap_or(0);
    // SAFETY: null, or a mapping of zeros that stays for good.
    PAGES.set(unsafe { (address as *const Pages).as_ref() });
}

pub fn note_page(page: usize) {
    if let Some(address) = PAGES.get().and_then(|pages| pages.addresses.get(pages.count.fetch_add(1, Relaxed))) {
        address.store(page, Relaxed);
    }
}

/// In a worker, before it forks for a run.
pub fn catch_up() {
    if let Some(pages) = PAGES.get() {
        let listed = pages.addresses.iter().take(pages.count.load(Relaxed));
        listed.for_each(|page| _ = code::absorb_fault(page.load(Relaxed)));
        pages.count.store(0, Relaxed);
    }
}
