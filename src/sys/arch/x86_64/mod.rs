//! x86-64.

mod context;
mod entry;
mod kernel;
mod page;
mod signal;

pub use context::*;
pub use entry::*;
pub use kernel::*;
pub use page::*;
pub use signal::*;
