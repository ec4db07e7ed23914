//! Leaving out the parts of `exit` that would do nothing.
//!
//! The loader's part writes to every file's data, each page of which a snapshot would have to put back.
//! Where no file has a destructor, all that it does is to run handlers that `exit` runs next anyway.

use super::call_out;
use crate::sys::global::Global;
use crate::sys::{glibc, modules};
use crate::worker;

struct Finalisers {
    /// The loader's function, which runs the files' destructors.
    loader: usize,
    /// The fingerprint of the loaded files, if none of them has a destructor.
    plain_files: Option<u64>,
    has_handlers: bool,
}

static FINALISERS: Global<Finalisers> = Global::new(Finalisers { loader: 0, plain_files: None, has_handlers: false });

/// Remembers the loader's function, and gives the one for glibc to call in its place.
pub fn replace_loaders(loader: usize, ours: usize) -> usize {
    FINALISERS.get().loader = loader;
    if loader == 0 { 0 } else { ours }
}

pub fn note_handler() {
    FINALISERS.get().has_handlers = true;
}

pub fn survey() {
    let mut any = false;
    modules::each(|info, headers| any |= modules::has_destructors(info, headers));
    FINALISERS.get().plain_files = (!any).then(modules::fingerprint);
}

#[inline]
fn files_are_plain() -> bool {
    FINALISERS.get().plain_files.is_some_and(|files| worker::has_mapped_nothing() || files == modules::fingerprint())
}

pub fn run_for_files() {
    if !files_are_plain() {
        call_out(FINALISERS.get().loader, []);
    }
}

/// Whether `exit` has nothing of the program's to run, once this has destroyed the caller's `thread_local` objects.
#[inline]
pub fn are_absent() -> bool {
    call_out(glibc::tls_destructors(), []);
    !FINALISERS.get().has_handlers && files_are_plain()
}
