//! What passes through the kernel orders threads, as a lock does; the race detector has to know.

use super::table::{Description, Reach};
use crate::runtime::memory;

/// Stands for all that the kernel carries. No address has the top bit.
const ANYTHING: u64 = 1 << 63;

fn key(description: &Description) -> u64 {
    ANYTHING + 1 + u64::from(description.channel().0)
}

/// Before a call whose effect another thread can see.
pub fn publish() {
    memory::release(ANYTHING);
}

/// After a call that may have seen anybody's effect.
pub fn observe() {
    memory::acquire(ANYTHING);
}

/// Printing must not hide races, so the standard streams order nothing.
pub fn publish_to(description: &Description) {
    if !description.standard {
        memory::release(key(description));
        publish();
    }
}

pub fn observe_from(description: &Description) {
    if description.peer.is_some() && description.reach() == Reach::Inside {
        memory::acquire(key(description));
    } else {
        observe();
    }
}
