//! Recognising the code that compilers add to every file, for when the process ends.

use crate::sys::syscall::peek;

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

fn code_at(function: usize, matches: impl FnOnce(&[u8]) -> bool) -> bool {
    let mut code = [0; 16];
    peek(function, &mut code);
    matches(code.strip_prefix(&ENDBR64).unwrap_or(&code))
}

/// A `_fini` that only moves the stack pointer down and up again.
pub fn is_empty_fini(function: usize) -> bool {
    code_at(function, |code| code.starts_with(&[0x48, 0x83, 0xec, 8, 0x48, 0x83, 0xc4, 8, 0xc3]))
}

/// `__do_global_dtors_aux`, which starts by testing a flag, and runs the file's `atexit` handlers.
pub fn is_standard_destructor(function: usize) -> bool {
    code_at(function, |code| matches!(code, [0x80, 0x3d, _, _, _, _, 0, 0x75, _, 0x55, ..]))
}
