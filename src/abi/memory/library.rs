//! The allocator, and `memcpy` and its kin.
//!
//! Every program pays for these exports, and so does our own code, so each is a test and a jump to the next
//! library's function. An allocation is looked at only in an instrumented program or for a fault, and a string
//! function only when instrumented code or the library of `std::string` calls it, or an executable that has the
//! static library in it and switches at accesses.

use core::ffi::c_int;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::memory::cell::Kind;

use crate::cx::Cx;
use crate::monitor::states;
use crate::patch::freed;
use crate::patch::library_calls::{self, TIMED_CODE};
use crate::race::unordered::WATCHES_ACCESSES;
use crate::race::{self, access, heap, prebuilt};
use crate::runtime::faults;
use crate::sched::call_out;
use crate::sys::arch::{self, route_shim};
use crate::sys::real::set_errno;
use crate::sys::user::{Callback, User};

/// The function of this name that the program would have without us.
#[repr(C)]
struct Next {
    address: AtomicUsize,
    name: &'static str,
}

impl Next {
    fn call<const N: usize>(&self, cx: &mut Cx, arguments: [usize; N]) -> usize {
        call_out(cx, self.function(), arguments)
    }

    fn function(&self) -> Callback {
        // SAFETY: the loader has given it for the name of a function.
        unsafe { Callback::at(find(self)) }
    }
}

extern "C" fn find(next: &Next) -> usize {
    if next.address.load(Relaxed) == 0 {
        // All at once, as `dlsym` may free a message, and so that no run after a snapshot has to.
        for function in ALL {
            let name = function.name.as_ptr().cast();
            // SAFETY: the name is terminated. When glibc comes before us, the default is glibc's.
            let address = unsafe {
                let after_us = libc::dlsym(libc::RTLD_NEXT, name);
                if after_us.is_null() { libc::dlsym(libc::RTLD_DEFAULT, name) } else { after_us }
            };
            function.address.store(address as usize, Relaxed);
        }
    }
    next.address.load(Relaxed)
}

/// Leaves in r11 the address for the `Next` in r10.
#[unsafe(naked)]
unsafe extern "C" fn route() {
    route_shim!(find)
}

macro_rules! replace {
    ($cx:ident, $forward:ident; $($test:ident { $($(as $alias:literal)? fn $name:ident($($argument:ident),*) $body:block)* })*) => {
        static ALL: &[&Next] = &[$($(&$name::NEXT,)*)*];
        $($(mod $name {
            use super::*;

            pub static NEXT: Next = Next { address: AtomicUsize::new(0), name: concat!(stringify!($name), "\0") };

            entered!(checked($cx $(, $argument: usize)*) -> usize {
                #[allow(unused_variables)]
                let $forward = |cx: &mut Cx| NEXT.call(cx, [$($argument),*]);
                $body
            } else NEXT, route);

            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            unsafe extern "C" fn $name() {
                $test!(checked, NEXT)
            }

            $(#[unsafe(export_name = $alias)]
            #[unsafe(naked)]
            unsafe extern "C" fn alias() {
                $test!(checked, NEXT)
            })?
        })*)*
    };
}

macro_rules! if_instrumented_or_failing {
    ($checked:path, $next:path) => {
        arch::forward_shim!($checked, $next, route, if race::INSTRUMENTED, or faults::FAILS_ALLOCATIONS)
    };
}

macro_rules! if_instrumented_or_watched {
    ($checked:path, $next:path) => {
        arch::forward_shim!($checked, $next, route, if race::INSTRUMENTED, or states::WATCHES_FREE, or WATCHES_ACCESSES)
    };
}

macro_rules! if_instrumented_failing_or_watched {
    ($checked:path, $next:path) => {
        arch::forward_shim!($checked, $next, route, if race::INSTRUMENTED, or faults::FAILS_ALLOCATIONS, or WATCHES_ACCESSES)
    };
}

macro_rules! if_caller_is_instrumented {
    ($checked:path, $next:path) => {
        arch::forward_shim!($checked, $next, route, if_called_from_instrumented_code_or prebuilt::STRING_CODE)
    };
}

macro_rules! timed_if_caller_is_instrumented {
    ($checked:path, $next:path) => {
        arch::timed_shim!(
            ["mov r10, rdx"], TIMED_CODE, $checked, $next, route, if_called_from_instrumented_code_or prebuilt::STRING_CODE
        )
    };
}

/// glibc clears a block of up to 1 MiB, and has the kernel map a larger one, which takes about as long.
macro_rules! timed_if_instrumented_or_failing {
    ($checked:path, $next:path) => {
        arch::timed_shim!(
            ["mov r10, rdi", "imul r10, rsi", "mov r11d, 1 << 20", "cmp r10, r11", "cmova r10, r11"],
            TIMED_CODE, $checked, $next, route, if race::INSTRUMENTED, or faults::FAILS_ALLOCATIONS
        )
    };
}

/// Whether a fault makes `function` return null.
fn runs_out(cx: &mut Cx, function: &str, size: usize) -> bool {
    (size != 0 && faults::fails_allocation(cx, function, "returns NULL")).then(|| set_errno(libc::ENOMEM)).is_some()
}

fn allocates(cx: &mut Cx, function: &str, allocate: impl FnOnce(&mut Cx) -> usize, size: usize) -> usize {
    let block = if runs_out(cx, function, size) { 0 } else { allocate(cx) };
    if race::is_instrumented() { heap::allocated(cx, block, size) } else { block }
}

fn uses(cx: &mut Cx, address: usize, size: usize, kind: Kind) {
    let check = if race::is_instrumented() { access::for_caller } else { library_calls::in_export };
    check(cx, address as u64, size as u64, kind);
}

fn reads(cx: &mut Cx, address: usize, size: usize) {
    uses(cx, address, size, Kind::Read);
}

fn writes(cx: &mut Cx, address: usize, size: usize) {
    uses(cx, address, size, Kind::Write);
}

fn copies(cx: &mut Cx, to: usize, from: usize, size: usize) {
    reads(cx, from, size);
    writes(cx, to, size);
}

/// The length of the string at `text`, up to `limit`.
fn length(cx: &mut Cx, text: usize, limit: usize) -> usize {
    strnlen::NEXT.call(cx, [text, limit])
}

/// Reads a string with its terminator, or its first `limit` bytes, and gives its length.
fn reads_string(cx: &mut Cx, text: usize, limit: usize) -> usize {
    let length = length(cx, text, limit);
    reads(cx, text, limit.min(length + 1));
    length
}

fn appends(cx: &mut Cx, to: usize, from: usize, limit: usize) {
    let (kept, added) = (reads_string(cx, to, NO_LIMIT), reads_string(cx, from, limit));
    writes(cx, to + kept, added + 1);
}

/// Reads both up to their first difference.
fn compares(cx: &mut Cx, left: usize, right: usize, limit: usize, strings: bool) {
    // SAFETY: the program has passed both, and they are read only up to their first difference.
    let byte = |address: usize| unsafe { User::<u8>::at(address) }.read();
    let end = (0..limit).find(|&at| byte(left + at) != byte(right + at) || strings && byte(left + at) == 0);
    [left, right].into_iter().for_each(|side| reads(cx, side, end.map_or(limit, |end| end + 1)));
}

/// Reads from `start` to what a search has found, or else `size` bytes.
fn searches(cx: &mut Cx, start: usize, found: usize, size: impl FnOnce(&mut Cx) -> usize) {
    let size = if found == 0 { size(cx) } else { found - start + 1 };
    reads(cx, start, size);
}

unsafe extern "C" {
    fn __libc_free(block: *mut core::ffi::c_void);
}

/// Another allocator than glibc's gets its blocks back at once.
fn holds_freed_blocks() -> bool {
    WATCHES_ACCESSES.get() && find(&free::NEXT) == __libc_free as *const () as usize
}

const NO_LIMIT: usize = isize::MAX as usize;

replace! {
    cx, forward;
    if_instrumented_or_watched {
        fn free(block) {
            states::freed(cx, block, |cx| malloc_usable_size::NEXT.call(cx, [block]));
            if race::is_instrumented() {
                heap::free(cx, block, free::NEXT.function());
            } else if holds_freed_blocks() {
                freed::free(cx, block, [&malloc_usable_size::NEXT, &free::NEXT].map(Next::function));
            } else {
                forward(cx);
            }
            0
        }
    }
    if_instrumented_failing_or_watched {
        fn realloc(block, size) {
            if runs_out(cx, "realloc", size) {
                0
            } else if race::is_instrumented() {
                heap::reallocate(cx, block, size, [&malloc::NEXT, &NEXT, &free::NEXT].map(Next::function))
            } else if holds_freed_blocks() {
                let functions = [&malloc_usable_size::NEXT, &free::NEXT, &malloc::NEXT, &NEXT];
                freed::reallocate(cx, block, size, functions.map(Next::function))
            } else {
                forward(cx)
            }
        }
    }
    if_instrumented_or_failing {
        fn malloc(size) { allocates(cx, "malloc", forward, size) }
        fn memalign(alignment, size) { allocates(cx, "memalign", forward, size) }
        fn aligned_alloc(alignment, size) { allocates(cx, "aligned_alloc", forward, size) }
        fn valloc(size) { allocates(cx, "valloc", forward, size) }
        fn pvalloc(size) { allocates(cx, "pvalloc", forward, size.wrapping_add(crate::sys::PAGE - 1) & !(crate::sys::PAGE - 1)) }
        fn malloc_usable_size(block) { heap::size_of(cx, block).unwrap_or_else(|| forward(cx)) }
        fn posix_memalign(result, alignment, size) {
            let fails = size != 0 && faults::fails_allocation(cx, "posix_memalign", "returns ENOMEM");
            let error = if fails { libc::ENOMEM as usize } else { forward(cx) };
            if error as c_int == 0 && race::is_instrumented() {
                // SAFETY: the program has passed it, and the allocator has written it.
                heap::allocated(cx, unsafe { User::at(result) }.read(), size);
            }
            error
        }
    }
    timed_if_instrumented_or_failing {
        fn calloc(count, size) { allocates(cx, "calloc", forward, count.wrapping_mul(size)) }
    }
    timed_if_caller_is_instrumented {
        as "__tsan_memcpy" fn memcpy(to, from, size) { copies(cx, to, from, size); forward(cx) }
        as "__tsan_memmove" fn memmove(to, from, size) { copies(cx, to, from, size); forward(cx) }
        as "__tsan_memset" fn memset(to, byte, size) { writes(cx, to, size); forward(cx) }
        fn mempcpy(to, from, size) { copies(cx, to, from, size); forward(cx) }
        fn __memcpy_chk(to, from, size, room) { copies(cx, to, from, size.min(room)); forward(cx) }
        fn __memmove_chk(to, from, size, room) { copies(cx, to, from, size.min(room)); forward(cx) }
        fn __memset_chk(to, byte, size, room) { writes(cx, to, size.min(room)); forward(cx) }
    }
    if_caller_is_instrumented {
        fn bzero(to, size) { writes(cx, to, size); forward(cx) }
        fn explicit_bzero(to, size) { writes(cx, to, size); forward(cx) }
        fn memcmp(left, right, size) { compares(cx, left, right, size, false); forward(cx) }
        fn bcmp(left, right, size) { compares(cx, left, right, size, false); forward(cx) }
        fn memchr(start, byte, size) { let found = forward(cx); searches(cx, start, found, |_| size); forward(cx) }
        fn strlen(text) { reads_string(cx, text, NO_LIMIT); forward(cx) }
        fn strnlen(text, limit) { reads_string(cx, text, limit); forward(cx) }
        fn strcmp(left, right) { compares(cx, left, right, NO_LIMIT, true); forward(cx) }
        fn strncmp(left, right, limit) { compares(cx, left, right, limit, true); forward(cx) }
        fn strchr(text, byte) { let found = forward(cx); searches(cx, text, found, |cx| length(cx, text, NO_LIMIT) + 1); forward(cx) }
        fn strrchr(text, byte) { reads_string(cx, text, NO_LIMIT); forward(cx) }
        fn strdup(text) { reads_string(cx, text, NO_LIMIT); forward(cx) }
        fn strndup(text, limit) { reads_string(cx, text, limit); forward(cx) }
        fn strcpy(to, from) { let size = reads_string(cx, from, NO_LIMIT) + 1; writes(cx, to, size); forward(cx) }
        fn stpcpy(to, from) { let size = reads_string(cx, from, NO_LIMIT) + 1; writes(cx, to, size); forward(cx) }
        fn strncpy(to, from, size) { reads_string(cx, from, size); writes(cx, to, size); forward(cx) }
        fn strcat(to, from) { appends(cx, to, from, NO_LIMIT); forward(cx) }
        fn strncat(to, from, limit) { appends(cx, to, from, limit); forward(cx) }
        fn __strcpy_chk(to, from, room) { let size = reads_string(cx, from, NO_LIMIT) + 1; writes(cx, to, room.min(size)); forward(cx) }
        fn __strncpy_chk(to, from, size, room) { reads_string(cx, from, size); writes(cx, to, size.min(room)); forward(cx) }
        fn __strcat_chk(to, from, room) { appends(cx, to, from, NO_LIMIT); forward(cx) }
    }
}
