//! The exported C symbols, a file for each family: decode, call the runtime, encode.

#[macro_use]
pub mod export;

mod attributes;
mod barrier;
mod c11;
mod cond;
pub mod extension;
pub mod fuzzers;
mod io;
mod lifetime;
mod lookup;
mod machine;
mod memory;
mod mutex;
mod process;
mod requests;
mod rwlock;
mod semaphore;
mod signal;
mod stream;
mod thread;
mod time;
mod timer;

pub use lifetime::{is_second_copy, register_last_exit_handler};

use crate::runtime::sync::Patience;
use crate::sys::user::User;

type Time = User<libc::timespec>;

/// The patience of a timed form. As in glibc, no time means no limit.
fn until(clock: libc::clockid_t, time: Time) -> Patience {
    let Some(time) = time.read_if_given() else { return Patience::ENDLESS };
    crate::runtime::time::deadline(clock, time).map_or(Patience::Malformed, Patience::Until)
}

/// Whether the clock forms accept this clock.
fn is_waitable(clock: libc::clockid_t) -> bool {
    matches!(clock, libc::CLOCK_REALTIME | libc::CLOCK_MONOTONIC)
}

/// Whether an object with these attributes has to be glibc's: `get_shared` reads them.
fn is_for_processes<A>(
    object: usize,
    attributes: User<A>,
    get_shared: unsafe extern "C" fn(*const A, *mut i32) -> i32,
) -> bool {
    let mut sharing = libc::PTHREAD_PROCESS_PRIVATE;
    // SAFETY: the program's attributes, read by glibc's function for them.
    !attributes.is_null()
        && unsafe { get_shared(attributes.as_ptr(), &raw mut sharing) } == 0
        && sharing == libc::PTHREAD_PROCESS_SHARED
        && crate::runtime::shared::is_shared(object)
}
