//! The exported C symbols, a file for each family: decode, call the runtime, encode.

#[macro_use]
pub mod export;

mod aio;
mod attributes;
mod barrier;
mod c11;
mod cond;
mod control;
mod extension;
mod fuzzers;
mod io;
mod lifetime;
mod loader;
mod lookup;
mod machine;
mod memory;
mod mutex;
mod process;

mod rwlock;
mod semaphore;
mod signal;
mod stepless;
mod stream;
mod thread;
mod time;
mod timer;

use crate::cx::Cx;
use crate::sched::mappings;
use crate::sync::Timeout;
use crate::sys::user::User;

type Time = User<libc::timespec>;

/// The timeout of a timed call. As in glibc, no time means no limit.
fn until(cx: &Cx, clock: libc::clockid_t, time: Time) -> Timeout {
    let Some(time) = time.read_if_given() else { return Timeout::ENDLESS };
    crate::sched::time::deadline(cx, clock, time).map_or(Timeout::Malformed, Timeout::Until)
}

/// Whether the clock forms accept this clock.
fn is_waitable(clock: libc::clockid_t) -> bool {
    matches!(clock, libc::CLOCK_REALTIME | libc::CLOCK_MONOTONIC)
}

/// Whether an object with these attributes has to be glibc's: `get_shared` reads them.
fn is_for_processes<A>(
    cx: &mut Cx,
    object: usize,
    attributes: User<A>,
    get_shared: unsafe extern "C" fn(*const A, *mut i32) -> i32,
) -> bool {
    let mut sharing = libc::PTHREAD_PROCESS_PRIVATE;
    // SAFETY: the program's attributes, read by glibc's function for them.
    !attributes.is_null()
        && unsafe { get_shared(attributes.as_ptr(), &raw mut sharing) } == 0
        && sharing == libc::PTHREAD_PROCESS_SHARED
        && mappings::is_shared(cx, object)
}
