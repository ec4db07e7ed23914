//! `libunthread`: all that lives inside the tested program.
//!
//! The modules are layers, listed here from the lowest. Each imports only those before it, which
//! `mk/layers.sh` checks. The few calls upwards go through [`sched::upcalls`].

#![no_std]
// Unit tests are an ordinary program, which must keep its own threads and allocator.
#![cfg_attr(test, allow(dead_code, unused_imports, unused_macros))]

extern crate alloc;
#[cfg(not(feature = "standalone"))]
extern crate std;

#[macro_use]
mod cx;

#[macro_use]
mod sys;

mod snapshot;

mod sched;

mod processes;

mod isolation;

mod race;

mod signal;

mod io;

mod sync;

mod monitor;

mod patch;

mod runtime;

#[cfg(not(test))]
mod abi;

#[cfg(not(test))]
mod allocator;

#[cfg(feature = "standalone")]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    sched::end::internal_fault(info)
}
