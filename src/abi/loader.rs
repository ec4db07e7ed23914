//! Learning that files have been loaded or unloaded, so that their code gets probes.
//!
//! `dlopen` is not replaced, since it goes by its caller's address.

use core::ffi::c_int;

use super::lookup;
use crate::cx::Cx;
use crate::sched::call_out;
use crate::sys::arch;
use crate::{patch, race};

/// The `_init` of every file calls this hook for profilers, after relocation and before the file's constructors.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn __gmon_start__() {
    arch::pass_return_slot_shim!(on_loaded)
}

extern "C" fn on_loaded(_: usize, return_address: &usize) {
    if !arch::is_controlled() {
        return;
    }
    // The files that were loaded at the start have all been bound in the usual order.
    if patch::code::MAIN.get() != 0 {
        lookup::rebind(*return_address);
    }
    // SAFETY: the loader has called us for the program, on the kernel thread under control.
    let cx = &mut unsafe { Cx::enter() };
    if patch::code::is_patched() {
        patch::follow_loader(cx);
    } else if race::unordered::has_watcher() {
        patch::library_calls::watch(cx);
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
