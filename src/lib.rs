//! `libunthread`: all that lives inside the tested program.
//!
//! Imports run one way: `abi` decodes a call for `runtime`, which asks the engine and uses `sys`.
//! The one exception is `worker`, which runs the runtime many times and is told when a run ends.

#![no_std]

extern crate alloc;
#[cfg(not(feature = "standalone"))]
extern crate std;

#[macro_use]
mod sys;
#[macro_use]
mod runtime;
#[macro_use]
mod abi;
mod worker;

#[global_allocator]
static ALLOCATOR: sys::heap::Allocator = sys::heap::Allocator;

#[cfg(feature = "standalone")]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    runtime::end::internal_fault(info)
}
