//! Leaving out the parts of `exit` that would do nothing.
//!
//! The loader's part writes to every file's data, each page of which a snapshot would have to put back.
//! Where no file has a destructor, all that it does is to run handlers that `exit` runs next anyway.

use crate::cx::Cx;
use crate::race::libc_locks;
use crate::sched::call_out;
use crate::snapshot;
use crate::sys::process_cell::ProcessCell;
use crate::sys::user::Callback;
use crate::sys::{glibc, modules};

/// The loader's function, which runs the files' destructors.
static LOADER: ProcessCell<Callback> = ProcessCell::new(Callback::NULL);
/// The fingerprint of the loaded files, if none of them has a destructor.
static PLAIN_FILES: ProcessCell<Option<u64>> = ProcessCell::new(None);
static HAS_HANDLERS: ProcessCell<bool> = ProcessCell::new(false);

/// Remembers the loader's function, and gives the one for glibc to call in its place.
pub fn replace_loaders(loader: Callback, ours: Callback) -> Callback {
    LOADER.set(loader);
    if loader.is_null() { loader } else { ours }
}

pub fn note_handler(cx: &mut Cx) {
    libc_locks::release(cx, libc_locks::EXIT_HANDLERS);
    HAS_HANDLERS.set(true);
}

pub fn survey() {
    let mut any = false;
    modules::each(|info, headers| any |= modules::has_destructors(info, headers));
    PLAIN_FILES.set((!any).then(modules::fingerprint));
}

#[inline]
fn files_are_plain(cx: &Cx) -> bool {
    PLAIN_FILES.get().is_some_and(|files| snapshot::has_mapped_nothing(cx) || files == modules::fingerprint())
}

pub fn run_for_files(cx: &mut Cx) {
    if !files_are_plain(cx) {
        call_out(cx, LOADER.get(), []);
    }
}

/// Whether `exit` has nothing of the program's to run, once this has destroyed the caller's `thread_local` objects.
#[inline]
pub fn are_absent(cx: &mut Cx) -> bool {
    call_out(cx, glibc::tls_destructors(), []);
    !HAS_HANDLERS.get() && files_are_plain(cx)
}
