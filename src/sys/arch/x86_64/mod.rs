//! x86-64.

mod context;
mod entry;
mod kernel;
mod signal;

pub use context::*;
pub use entry::*;
pub use kernel::*;
pub use signal::*;
