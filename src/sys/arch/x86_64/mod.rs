//! x86-64.

mod context;
mod crt;
mod entry;
mod kernel;
mod page;
mod signal;

pub use context::*;
pub use crt::*;
pub use entry::*;
pub use kernel::*;
pub use page::*;
pub use signal::*;
