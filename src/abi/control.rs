//! Taking control at the first call into the library, which may come before any constructor.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use super::lifetime;
use crate::cx::Cx;
use crate::runtime::{fuzzers, start};
use crate::sched;
use crate::sys::arch;
use crate::sys::process_cell::ProcessCell;

const NOT_STARTED: u8 = 0;

const STARTING: u8 = 1;

const STARTED: u8 = 2;

/// Another copy of the library is in control, or the program takes it only within `unthread_run`.
const DORMANT: u8 = 3;

/// Atomic because in a dormant library any kernel thread reads it.
static STAGE: AtomicU8 = AtomicU8::new(NOT_STARTED);

/// The thread pointer of the kernel thread that was taken.
static FIRST_THREAD: ProcessCell<usize> = ProcessCell::new(0);

/// Whether the calling thread is under control. Starts the library unless that is done.
#[inline]
pub fn is_under_control() -> bool {
    arch::is_controlled() || ensure_started()
}

fn ensure_started() -> bool {
    match STAGE.load(Relaxed) {
        NOT_STARTED => {
            STAGE.store(STARTING, Relaxed);
            let dormant = lifetime::is_second_copy() || fuzzers::controls_only_within_run();
            if !dormant {
                // SAFETY: this is the first call into the library.
                let cx = &mut unsafe { Cx::enter() };
                start::prepare(cx);
                FIRST_THREAD.set(arch::thread_pointer());
                lifetime::register_last_exit_handler();
                start::take_control(cx);
            }
            STAGE.store(if dormant { DORMANT } else { STARTED }, Relaxed);
            !dormant
        }
        // The loader clears the main thread's TLS once, which may be after our first call.
        STARTED if arch::thread_pointer() == FIRST_THREAD.get() && !sched::is_bypassed() => {
            arch::set_controlled(true);
            true
        }
        _ => false,
    }
}
