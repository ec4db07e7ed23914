//! The machine, the kernel and glibc, with no knowledge of scheduling.

#[macro_use]
pub mod syscall;
#[macro_use]
pub mod real;

pub mod address_space;
pub mod arch;
pub mod call;
pub mod dispatch;
pub mod environment;
pub mod glibc;

pub mod heap;
pub mod layout;
pub mod main_stack;
pub mod modules;
pub mod process_cell;
pub mod signal;
pub mod symbols;
pub mod syscalls;
pub mod user;

pub const PAGE: usize = 4096;
