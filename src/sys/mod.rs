//! The machine, the kernel and glibc, with no knowledge of scheduling.

#[macro_use]
pub mod syscall;
#[macro_use]
pub mod real;

pub mod address_space;
pub mod arch;
pub mod environment;
pub mod glibc;
pub mod global;
pub mod heap;
pub mod modules;
pub mod user;

pub const PAGE: usize = 4096;
