//! What passes through the kernel orders threads, as a lock does; the race detector has to know.

use core::ffi::c_int;

use super::table::{Description, WaitScope};
use crate::cx::Cx;
use crate::race;

/// Stands for all that the kernel carries. No address has the top bit.
const ANYTHING: u64 = 1 << 63;

fn key(description: &Description) -> u64 {
    ANYTHING + 1 + u64::from(description.channel().0)
}

/// Before a call whose effect another thread can see.
pub fn publish(cx: &mut Cx) {
    race::release(cx, ANYTHING);
}

/// After a call that may have seen anybody's effect.
pub fn observe(cx: &mut Cx) {
    race::acquire(cx, ANYTHING);
}

/// Printing must not hide races, so the standard streams order nothing.
pub fn publish_to(cx: &mut Cx, fd: c_int) {
    if let Some(key) = cx.descriptors.known(fd).filter(|description| !description.standard).map(key) {
        race::release(cx, key);
        publish(cx);
    }
}

pub fn observe_from(cx: &mut Cx, fd: c_int) {
    let is_private =
        |description: &&Description| description.peer.is_some() && description.scope(cx) == WaitScope::Inside;
    let key = cx.descriptors.known(fd).filter(is_private).map_or(ANYTHING, key);
    race::acquire(cx, key);
}
