//! Everything that depends on the processor.

#[cfg(not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")))]
compile_error!("Unthread runs on x86-64 Linux with glibc");

mod x86_64;

pub use x86_64::*;
