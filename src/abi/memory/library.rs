//! The allocator, and `memcpy` and its kin.
//!
//! Every program pays for these exports, and so does our own code, so each is a test and a jump to the next
//! library's function. An allocation is looked at only in an instrumented program, and a string function
//! only when instrumented code or libstdc++ calls it: another library may order its calls in ways that we cannot see.

use core::arch::naked_asm;
use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use unthread_engine::memory::cell::Kind;

use crate::runtime::memory::{self, access, heap, libraries, local};
use crate::runtime::{call_out, checking};
use crate::sys::arch::route_shim;
use crate::sys::user::User;

/// The function of this name that the program would have without us.
#[repr(C)]
struct Next {
    address: AtomicUsize,
    name: &'static str,
}

impl Next {
    fn call<const N: usize>(&self, arguments: [usize; N]) -> usize {
        call_out(find(self), arguments)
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
    ($forward:ident; $($test:ident { $($(as $alias:literal)? fn $name:ident($($argument:ident),*) $body:block)* })*) => {
        static ALL: &[&Next] = &[$($(&$name::NEXT,)*)*];
        $($(mod $name {
            use super::*;

            pub static NEXT: Next = Next { address: AtomicUsize::new(0), name: concat!(stringify!($name), "\0") };

            entered!(checked($($argument: usize),*) -> usize {
                #[allow(unused_variables)]
                let $forward = || NEXT.call([$($argument),*]);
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

macro_rules! test_and_jump {
    ($checked:path, $next:path, [$($test:literal),*], $($operand:tt)*) => {
        naked_asm!(
            ".cfi_startproc",
            $($test,)*
            "mov r11, [rip + {next}]",
            "test r11, r11",
            "jz 2f",
            "jmp r11",
            "2:",
            "lea r10, [rip + {next}]",
            "call {route}",
            "jmp r11",
            ".cfi_endproc",
            checked = sym $checked, next = sym $next, route = sym route, $($operand)*
        )
    };
}

macro_rules! if_instrumented {
    ($checked:path, $next:path) => {
        test_and_jump!($checked, $next, ["cmp byte ptr [rip + {flag}], 0", "jne {checked}"], flag = sym memory::INSTRUMENTED)
    };
}

macro_rules! if_instrumented_or_watched {
    ($checked:path, $next:path) => {
        test_and_jump!(
            $checked,
            $next,
            ["movzx r11d, byte ptr [rip + {flag}]", "or r11b, [rip + {watched}]", "jne {checked}"],
            flag = sym memory::INSTRUMENTED,
            watched = sym checking::WATCHES_FREE
        )
    };
}

macro_rules! if_caller_is_instrumented {
    ($checked:path, $next:path) => {
        test_and_jump!(
            $checked,
            $next,
            ["mov r11, [rip + unthread_access@GOTTPOFF]", "cmp rsp, fs:[r11 + {caller}]", "je {checked}", "mov r11, [rsp]", "sub r11, [rip + {cxx}]", "cmp r11, [rip + {cxx} + 8]", "jb {checked}"],
 cxx = sym libraries::CXX_CODE,
            caller = const local::CALLER
        )
    };
}

fn reads(address: usize, size: usize) {
    access::for_caller(address as u64, size as u64, Kind::Read);
}

fn writes(address: usize, size: usize) {
    access::for_caller(address as u64, size as u64, Kind::Write);
}

fn copies(to: usize, from: usize, size: usize) {
    reads(from, size);
    writes(to, size);
}

/// The length of the string at `text`, up to `limit`.
fn length(text: usize, limit: usize) -> usize {
    strnlen::NEXT.call([text, limit])
}

/// Reads a string with its terminator, or its first `limit` bytes, and gives its length.
fn reads_string(text: usize, limit: usize) -> usize {
    let length = length(text, limit);
    reads(text, limit.min(length + 1));
    length
}

fn appends(to: usize, from: usize, limit: usize) {
    let (kept, added) = (reads_string(to, NO_LIMIT), reads_string(from, limit));
    writes(to + kept, added + 1);
}

/// Reads both up to their first difference.
fn compares(left: usize, right: usize, limit: usize, strings: bool) {
    let byte = |address: usize| User::<u8>::at(address).read();
    let end = (0..limit).find(|&at| byte(left + at) != byte(right + at) || strings && byte(left + at) == 0);
    [left, right].into_iter().for_each(|side| reads(side, end.map_or(limit, |end| end + 1)));
}

/// Reads from `start` to what a search has found, or else `size` bytes.
fn searches(start: usize, found: usize, size: impl FnOnce() -> usize) {
    reads(start, if found == 0 { size() } else { found - start + 1 });
}

const NO_LIMIT: usize = isize::MAX as usize;

replace! {
    forward;
    if_instrumented_or_watched {
        fn free(block) {
            checking::freed(block, || malloc_usable_size::NEXT.call([block]));
            if memory::is_instrumented() { heap::free(block, find(&free::NEXT)) } else { forward(); }
            0
        }
    }
    if_instrumented {
        fn malloc(size) { heap::allocated(forward(), size) }
        fn calloc(count, size) { heap::allocated(forward(), count.wrapping_mul(size)) }
        fn realloc(block, size) { heap::reallocate(block, size, [&malloc::NEXT, &NEXT, &free::NEXT].map(|next| find(next))) }
        fn memalign(alignment, size) { heap::allocated(forward(), size) }
        fn aligned_alloc(alignment, size) { heap::allocated(forward(), size) }
        fn valloc(size) { heap::allocated(forward(), size) }
        fn pvalloc(size) { heap::allocated(forward(), size.wrapping_add(crate::sys::PAGE - 1) & !(crate::sys::PAGE - 1)) }
        fn malloc_usable_size(block) { heap::size_of(block).unwrap_or_else(forward) }
        fn posix_memalign(result, alignment, size) {
            let error = forward();
            if error as c_int == 0 {
                heap::allocated(User::at(result).read(), size);
            }
            error
        }
    }
    if_caller_is_instrumented {
        as "__tsan_memcpy" fn memcpy(to, from, size) { copies(to, from, size); forward() }
        as "__tsan_memmove" fn memmove(to, from, size) { copies(to, from, size); forward() }
        as "__tsan_memset" fn memset(to, byte, size) { writes(to, size); forward() }
        fn mempcpy(to, from, size) { copies(to, from, size); forward() }
        fn bzero(to, size) { writes(to, size); forward() }
        fn explicit_bzero(to, size) { writes(to, size); forward() }
        fn __memcpy_chk(to, from, size, room) { copies(to, from, size.min(room)); forward() }
        fn __memmove_chk(to, from, size, room) { copies(to, from, size.min(room)); forward() }
        fn __memset_chk(to, byte, size, room) { writes(to, size.min(room)); forward() }
        fn memcmp(left, right, size) { compares(left, right, size, false); forward() }
        fn bcmp(left, right, size) { compares(left, right, size, false); forward() }
        fn memchr(start, byte, size) { searches(start, forward(), || size); forward() }
        fn strlen(text) { reads_string(text, NO_LIMIT); forward() }
        fn strnlen(text, limit) { reads_string(text, limit); forward() }
        fn strcmp(left, right) { compares(left, right, NO_LIMIT, true); forward() }
        fn strncmp(left, right, limit) { compares(left, right, limit, true); forward() }
        fn strchr(text, byte) { searches(text, forward(), || length(text, NO_LIMIT) + 1); forward() }
        fn strrchr(text, byte) { reads_string(text, NO_LIMIT); forward() }
        fn strdup(text) { reads_string(text, NO_LIMIT); forward() }
        fn strndup(text, limit) { reads_string(text, limit); forward() }
        fn strcpy(to, from) { writes(to, reads_string(from, NO_LIMIT) + 1); forward() }
        fn stpcpy(to, from) { writes(to, reads_string(from, NO_LIMIT) + 1); forward() }
        fn strncpy(to, from, size) { reads_string(from, size); writes(to, size); forward() }
        fn strcat(to, from) { appends(to, from, NO_LIMIT); forward() }
        fn strncat(to, from, limit) { appends(to, from, limit); forward() }
        fn __strcpy_chk(to, from, room) { writes(to, room.min(reads_string(from, NO_LIMIT) + 1)); forward() }
        fn __strncpy_chk(to, from, size, room) { reads_string(from, size); writes(to, size.min(room)); forward() }
        fn __strcat_chk(to, from, room) { appends(to, from, NO_LIMIT); forward() }
    }
}
