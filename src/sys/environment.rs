//! The environment, which we may need before glibc has set `environ`.

use alloc::string::String;
use core::ffi::{CStr, c_char};

use super::process_cell::ProcessCell;

unsafe extern "C" {
    static environ: *mut *const c_char;
    static __libc_stack_end: *mut usize;
}

fn entries() -> impl Iterator<Item = (*mut *const c_char, &'static CStr)> {
    // SAFETY: the kernel left argc, argv and envp at the stack's end; either array ends with null, and holds C strings.
    unsafe {
        let first = if environ.is_null() { __libc_stack_end.add(*__libc_stack_end + 2).cast() } else { environ };
        (0..)
            .map(move |index| first.add(index))
            .map_while(|slot| (!(*slot).is_null()).then(|| (slot, CStr::from_ptr(*slot))))
    }
}

/// Every `NAME=value`.
pub fn all() -> impl Iterator<Item = &'static CStr> {
    entries().map(|(_, entry)| entry)
}

fn value_in<'entry>(entry: &'entry CStr, name: &str) -> Option<&'entry CStr> {
    let rest = entry.to_bytes_with_nul().strip_prefix(name.as_bytes())?.strip_prefix(b"=")?;
    CStr::from_bytes_with_nul(rest).ok()
}

/// A variable's value, unless it is unset or empty.
pub fn raw(name: &str) -> Option<&'static CStr> {
    entries().find_map(|(_, entry)| value_in(entry, name)).filter(|value| !value.is_empty())
}

pub fn text(name: &str) -> Option<String> {
    raw(name).map(|value| value.to_string_lossy().into_owned())
}

/// Puts `assignment` in the place of a variable that is set.
pub fn replace(name: &str, assignment: &'static CStr) {
    for (slot, _) in entries().filter(|(_, entry)| value_in(entry, name).is_some()) {
        // SAFETY: the slot is in the environment's array, and the string is static.
        unsafe { *slot = assignment.as_ptr() };
    }
}

/// Keeps a variable from the program and its children. The array keeps its length, as some look past it for the auxiliary vector.
pub fn hide(name: &str) {
    /// Writable like the kernel's strings: bash cuts each at its `=` for a moment.
    static PLACEHOLDER: ProcessCell<[u8; 17]> = ProcessCell::new(*b"UNTHREAD_HIDDEN=\0");

    for (slot, _) in entries().filter(|(_, entry)| value_in(entry, name).is_some()) {
        // SAFETY: the slot is in the environment's array, and the string is static.
        unsafe { *slot = PLACEHOLDER.as_ptr().cast() };
    }
}
