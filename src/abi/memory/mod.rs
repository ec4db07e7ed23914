//! What instrumented code calls in place of ThreadSanitizer's runtime, and the C functions whose accesses count too.

use crate::sys::arch;

/// Defines a function, with the attributes given, that saves an entry for a thread under control.
/// Any other thread runs the same body without an entry or, with `else`, jumps to the address that `$route` finds.
macro_rules! entered {
    ($(#[$attribute:meta])* $name:ident($cx:ident $(, $argument:ident: $type:ty)*) -> $result:ty $body:block) => {
        entered!($(#[$attribute])* $name($cx $(, $argument: $type)*) -> $result $body else body, $crate::abi::memory::stay);
    };
    ($(#[$attribute:meta])* $name:ident($cx:ident $(, $argument:ident: $type:ty)*) -> $result:ty $body:block else $real:path, $route:path) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            $crate::sys::arch::entry_shim!(body, $real, $route)
        }

        extern "C" fn body($($argument: $type),*) -> $result {
            // SAFETY: the program has called us. For a thread that is not under control, the body leaves the state alone.
            #[allow(unused_variables)]
            let $cx = &mut unsafe { $crate::cx::Cx::enter() };
            $body
        }
    };
}

/// Exports a function under a name that is made of pieces, for all threads.
macro_rules! hook {
    ([$($piece:expr),+]($cx:ident $(, $argument:ident: $type:ty)*) -> $result:ty $body:block) => {
        const _: () = {
            entered!(#[unsafe(export_name = concat!($($piece),+))] hook($cx $(, $argument: $type)*) -> $result $body);
        };
    };
}

mod accesses;
mod annotations;
mod atomics;
mod guard;
mod library;
mod sanitizer;

/// A route that leaves the body's address where the shim will jump to it.
#[unsafe(naked)]
unsafe extern "C" fn stay() {
    arch::empty_shim!()
}
