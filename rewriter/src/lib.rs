//! Puts probes into loaded x86-64 code. The crate takes bytes and addresses and gives bytes; it changes no memory.
//!
//! A function gets a copy with probes in it, and the original gets a jump to the copy wherever control can arrive.
//! The copy jumps back to the original for each call, so return addresses, exceptions and stack traces stay the
//! program's own. At each instruction the registers and the stack are the same in the copy and in the original.
//!
//! 1. [`module::Module::scan`] lists the functions of a file, and the places that they reach in each other.
//! 2. [`function::Function::decode`] decodes one function, or refuses it.
//! 3. `redirect` finds room in the original for the jumps.
//! 4. [`copy::rewrite`] writes the copy, whose probes call a hook with a [`probe::Probe`].
//! 5. [`patcher::Patcher`] does all that for a page at a time, and remembers what is done.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod copy;
mod cost;
pub mod function;
pub mod image;
mod instruction;
pub mod module;
pub mod patcher;
pub mod probe;
mod redirect;
mod unwind;

pub use self::cost::BYTES_PER_NANOSECOND;
