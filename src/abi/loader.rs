//! Learning that files have been loaded or unloaded, so that their code gets probes.
//!
//! `dlopen` is not replaced, since it goes by its caller's address.

use core::ffi::c_int;

use crate::cx::Cx;
use crate::patch;
use crate::sched::call_out;
use crate::sys::arch;

/// The `_init` of every file calls this hook for profilers, after relocation and before the file's constructors.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    if patch::code::is_patched() && arch::is_controlled() {
        // SAFETY: the loader has called us for the program, on the kernel thread under control.
        patch::follow_loader(&mut unsafe { Cx::enter() });
    }
}

export! {
    |cx|
    fn dlclose(handle: usize) -> c_int {
        let result = call_out(cx, real!(dlclose), [handle]) as c_int;
        patch::follow_loader(cx);
        result
    }
}
