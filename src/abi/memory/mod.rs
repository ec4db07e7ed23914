//! What instrumented code calls in place of ThreadSanitizer's runtime, and the C functions whose accesses count too.

/// Defines a function, with the attributes given, that saves an entry for a thread under control.
/// Any other thread runs the same body, or with `else` goes where that routine says.
macro_rules! entered {
    ($(#[$attribute:meta])* $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block) => {
        entered!($(#[$attribute])* $name($($argument: $type),*) -> $result $body else body, $crate::abi::memory::stay);
    };
    ($(#[$attribute:meta])* $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block else $real:path, $route:path) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            $crate::sys::arch::entry_shim!(body, $real, $route)
        }

        extern "C" fn body($($argument: $type),*) -> $result $body
    };
}

/// Exports a function under a name that is made of pieces, for all threads.
macro_rules! hook {
    ([$($piece:expr),+]($($argument:ident: $type:ty),*) -> $result:ty $body:block) => {
        const _: () = {
            entered!(#[unsafe(export_name = concat!($($piece),+))] hook($($argument: $type),*) -> $result $body);
        };
    };
}

mod accesses;
mod annotations;
mod atomics;
mod library;

/// A route that leaves the body's address where the shim will jump to it.
#[unsafe(naked)]
unsafe extern "C" fn stay() {
    core::arch::naked_asm!(".cfi_startproc", "ret", ".cfi_endproc")
}
