//! x86-64.

mod access_words;
mod context;
mod crt;
mod entry;
mod kernel;
mod probe;
mod restore;
mod shims;
mod signal;
mod thunks;
mod touch;
mod vectors;
mod word;

pub use access_words::*;
pub use context::*;
pub use crt::*;
pub use entry::*;
pub use kernel::*;
pub use probe::*;
pub use restore::*;
pub(crate) use shims::*;
pub use signal::*;
pub use thunks::*;
pub use touch::*;
pub use vectors::*;
pub use word::*;

pub const ELF_MACHINE: u16 = libc::EM_X86_64;

// The statics that a usual run writes are put in this section, so that a snapshot has one page of them to restore.
// Zeros fill the rest of the page, since those are the quickest to check.
core::arch::global_asm!(
    ".pushsection .data.unthread_hot, \"aw\", @progbits",
    ".subsection 1",
    ".balign 4096",
    ".popsection"
);
