//! x86-64.

mod context;
mod crt;
mod entry;
mod kernel;
mod restore;
mod signal;
mod vectors;

pub use context::*;
pub use crt::*;
pub use entry::*;
pub use kernel::*;
pub use restore::*;
pub use signal::*;
pub use vectors::*;
