//! The ways in which a library could get past us to glibc's thread functions: `dlsym`, as jemalloc uses it,
//! `dlvsym` and `RTLD_DEEPBIND`.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_void};

use once_cell::race::OnceNonZeroUsize;

use super::control;
use crate::cx::Cx;
use crate::patch;
use crate::race::{self, Import, Imports};
use crate::sys::{arch, modules, symbols};

const FAMILIES: [&str; 6] = ["pthread_", "sem_", "thrd_", "mtx_", "cnd_", "call_once"];

/// Either our answer or, with zero for that, the function that is to give one.
#[repr(C)]
struct Decision {
    answer: usize,
    function: usize,
}

/// glibc's function goes by its caller's address, so this jumps to it.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn dlsym() {
    arch::answer_or_jump_shim!(decide_for_dlsym)
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn dlvsym() {
    arch::answer_or_jump_shim!(decide_for_dlvsym)
}

extern "C" fn decide_for_dlsym(handle: *mut c_void, name: *const c_char, caller: usize) -> Decision {
    static REAL: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let decision = decide(handle, name, caller, REAL.get_or_init(|| symbols::in_libc(c"dlsym")).get());
    // The program may compare the answer with the address that it has imported.
    let has_thunks = race::unordered::has_watcher() && !race::is_instrumented() && !modules::is_own_code(caller);
    // SAFETY: the name is terminated.
    let thunk = || race::thunk_for(handle, unsafe { CStr::from_ptr(name) });
    let thunk = (has_thunks && handle != libc::RTLD_NEXT).then(thunk).flatten();
    Decision { answer: thunk.unwrap_or(decision.answer), ..decision }
}

extern "C" fn decide_for_dlvsym(handle: *mut c_void, name: *const c_char, caller: usize) -> Decision {
    static REAL: OnceNonZeroUsize = OnceNonZeroUsize::new();
    decide(handle, name, caller, REAL.get_or_init(|| symbols::in_libc(c"dlvsym")).get())
}

/// A byte at a time: `strlen` and `memcmp` are ours, and come here to find glibc's.
fn begins_with(name: *const c_char, prefix: &str) -> bool {
    // SAFETY: the string is terminated, and the first byte that differs ends the reading.
    prefix.bytes().enumerate().all(|(index, byte)| unsafe { name.add(index).read_volatile() } as u8 == byte)
}

fn decide(handle: *mut c_void, name: *const c_char, caller: usize, function: usize) -> Decision {
    if patch::code::is_patched()
        && arch::is_controlled()
        && patch::code::has_missed_files()
        && !modules::is_own_code(caller)
    {
        // SAFETY: the program has called us, on the kernel thread under control.
        patch::follow_loader(&mut unsafe { Cx::enter() });
    }
    let is_for_threads = FAMILIES.iter().any(|family| begins_with(name, family));
    let answer = if is_for_threads { replacement(handle, name, caller).unwrap_or(0) } else { 0 };
    Decision { answer, function }
}

/// Our function, if the lookup would give the one that it replaces.
fn replacement(handle: *mut c_void, name: *const c_char, caller: usize) -> Option<usize> {
    let ours = modules::containing(decide as *const () as usize)?;
    if ours.contains(&caller) || !control::is_under_control() {
        return None;
    }
    // SAFETY: the name is terminated, and the handle is special or the one that the caller gave.
    let find = |handle| unsafe { libc::dlsym(handle, name) } as usize;
    let (first, next) = (find(libc::RTLD_DEFAULT), find(libc::RTLD_NEXT));
    // A wrapper that asks for the function beneath its own must get that.
    let is_passing_us =
        if handle == libc::RTLD_NEXT { !modules::containing(caller)?.contains(&next) } else { find(handle) == next };
    (ours.contains(&first) && is_passing_us).then_some(first)
}

/// These take no system call that could be trapped.
const CLOCKS: [&CStr; 4] = [c"clock_gettime", c"gettimeofday", c"time", c"timespec_get"];

/// Gives our functions to the file that has just been loaded at `address`, where the file would get glibc's.
pub fn rebind(address: usize) {
    // SAFETY: the loader is initialising the file.
    let Some(file) = (unsafe { Imports::of_file_at(address) }) else { return };
    let Some(ours) = modules::containing(decide as *const () as usize) else { return };
    let change = |import: &Import<'_>| {
        let name = import.name.as_ptr();
        let is_wanted = FAMILIES.iter().any(|family| begins_with(name, family)) || CLOCKS.contains(&import.name);
        let bound = import.slot.read();
        if !is_wanted || import.is_defined_here || bound == 0 || ours.contains(&bound) {
            return None;
        }
        // SAFETY: the name is terminated, and the handles are special.
        let find = |handle| unsafe { libc::dlsym(handle, name) } as usize;
        let first = Some(find(libc::RTLD_DEFAULT)).filter(|first| ours.contains(first))?;
        let is_unbound = import.is_for_calls && file.extent.contains(&bound);
        (is_unbound || bound == find(libc::RTLD_NEXT)).then_some((import.slot, first))
    };
    // SAFETY: each function replaces the one of the same name.
    unsafe { file.redirect(&Vec::from_iter(file.list.iter().filter_map(change))) };
}
