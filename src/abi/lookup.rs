//! `dlsym`, through which a library could get past us to glibc's thread functions, as jemalloc does.

use core::ffi::{c_char, c_void};
use core::num::NonZeroUsize;

use once_cell::race::OnceNonZeroUsize;

use super::control;
use crate::sys::{arch, modules};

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
    arch::answer_or_jump_shim!(decide)
}

fn real_dlsym() -> usize {
    static ADDRESS: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let find = || {
        // SAFETY: both strings are terminated.
        let address = unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.34".as_ptr()) };
        NonZeroUsize::new(address as usize).expect("glibc is 2.34 or later")
    };
    ADDRESS.get_or_init(find).get()
}

/// A byte at a time: `strlen` and `memcmp` are ours, and come here to find glibc's.
fn begins_with(name: *const c_char, prefix: &str) -> bool {
    // SAFETY: the string is terminated, and the first byte that differs ends the reading.
    prefix.bytes().enumerate().all(|(index, byte)| unsafe { name.add(index).read_volatile() } as u8 == byte)
}

extern "C" fn decide(handle: *mut c_void, name: *const c_char, caller: usize) -> Decision {
    let is_for_threads = FAMILIES.iter().any(|family| begins_with(name, family));
    let answer = if is_for_threads { replacement(handle, name, caller).unwrap_or(0) } else { 0 };
    Decision { answer, function: real_dlsym() }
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
