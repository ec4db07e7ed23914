//! Everything about a run that needs no coroutine and no I/O: what is enabled,
//! what is illegal, who runs next, and how that is written down.
//!
//! The layers, lowest first: [`model`], [`memory`], [`loops`], [`mod@format`], [`strategy`], [`job`], [`search`],
//! [`server`]. A module imports only the layers before it.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod format;
pub mod job;
pub mod memory;
pub mod model;
pub mod search;
pub mod server;
pub mod strategy;

/// A hash map whose layout depends on its keys alone.
pub type Map<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;
/// A hash set whose layout depends on its keys alone.
pub type Set<K> = hashbrown::HashSet<K, rustc_hash::FxBuildHasher>;

/// Folds `value` into the hash `state`. Thread names come from it, so it never changes.
#[inline]
pub const fn mix(state: u64, value: u64) -> u64 {
    let product = (state ^ 0x9e37_79b9_7f4a_7c15) as u128 * (value ^ 0xd6e8_feb8_6659_fd93) as u128;
    (product >> 64) as u64 ^ product as u64
}
