//! The interface that all sanitizers share: `<sanitizer/common_interface_defs.h>` and `allocator_interface.h`.

use core::ffi::c_int;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::memory::cell::Kind;

use crate::race::{self, access, heap};
use crate::sched::{backtrace, me};
use crate::sys::real::Real;
use crate::sys::user::User;
use crate::sys::{arch, modules, syscall};

/// The first word is the address for `forward_shim`, which stays zero so that [`route`] is always asked.
#[repr(C)]
struct Next {
    address: usize,
    real: Real,
    ours: unsafe extern "C" fn(),
}

#[unsafe(naked)]
unsafe extern "C" fn route() {
    extern "C" fn find(next: &Next) -> usize {
        next.real.find().unwrap_or(next.ours as usize)
    }
    arch::route_shim!(find)
}

/// As `hook`. A program with no instrumented code may have another sanitizer, whose function it then gets.
macro_rules! shared {
    ([$($piece:expr),+]($cx:ident $(, $argument:ident: $type:ty)*) -> $result:ty $body:block) => {
        const _: () = {
            entered!(ours($cx $(, $argument: $type)*) -> $result $body);
            static NEXT: Next = Next { address: 0, real: Real::new(concat!($($piece),+, "\0")), ours };

            #[unsafe(export_name = concat!($($piece),+))]
            #[unsafe(naked)]
            unsafe extern "C" fn export() {
                arch::forward_shim!(ours, NEXT, route, if race::INSTRUMENTED)
            }
        };
    };
}

macro_rules! unaligned {
    ($($bits:literal $word:ty,)*) => {$(
        shared!(["__sanitizer_unaligned_load", $bits](cx, at: User<$word>) -> $word {
            access::plain(cx, at.key(), $bits / 8, Kind::Read);
            at.read()
        });
        shared!(["__sanitizer_unaligned_store", $bits](cx, at: User<$word>, value: $word) -> () {
            access::plain(cx, at.key(), $bits / 8, Kind::Write);
            at.write(value)
        });
    )*};
}
unaligned!(16 u16, 32 u32, 64 u64,);

shared!(["__sanitizer_print_stack_trace"](cx) -> () {
    let stack = if arch::is_controlled() { backtrace::of(cx, me()) } else { alloc::vec![] };
    for (depth, address) in stack.into_iter().enumerate() {
        let line = alloc::format!("    #{depth} {address:#x} ({})\n", modules::describe(address as usize));
        _ = syscall::write_all(libc::STDERR_FILENO, line.as_bytes());
    }
});

// The library has no symbols, so these give what a sanitizer gives without its symbolizer: a file and an offset.
shared!(["__sanitizer_symbolize_pc"](cx, address: usize, _format: usize, text: User<u8>, room: usize) -> () {
    copy_text(describe(address).as_bytes(), text, room)
});
shared!(["__sanitizer_symbolize_global"](cx, address: usize, _format: usize, text: User<u8>, room: usize) -> () {
    copy_text(describe(address).as_bytes(), text, room)
});
shared!(["__sanitizer_get_module_and_offset_for_pc"](cx, address: u64, path: User<u8>, room: usize, offset: User<u64>) -> c_int {
    let modules = if arch::is_controlled() { modules::list() } else { alloc::vec![] };
    let Some(module) = modules.iter().find(|module| (module.start..module.end).contains(&address)) else { return 0 };
    copy_text(&module.path, path, room);
    offset.write_if_given(address - module.bias);
    1
});

/// Only a thread under control may use the library's heap.
fn describe(address: usize) -> alloc::string::String {
    if arch::is_controlled() { modules::describe(address) } else { alloc::string::String::new() }
}

/// Fills the rest of the buffer with zeros, since an empty string ends the list of frames.
fn copy_text(text: &[u8], mut to: User<u8>, room: usize) {
    let (buffer, length) = (to.bytes_mut(room), text.len().min(room.saturating_sub(1)));
    buffer[..length].copy_from_slice(&text[..length]);
    buffer[length..].fill(0);
}

shared!(["__sanitizer_acquire_crash_state"](cx) -> c_int {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    (!IS_TAKEN.swap(true, Relaxed)).into()
});

shared!(["__sanitizer_get_estimated_allocated_size"](cx, size: usize) -> usize { size });
shared!(["__sanitizer_get_ownership"](cx, block: usize) -> c_int { heap::live_size(cx, block).is_some().into() });
shared!(["__sanitizer_get_allocated_size"](cx, block: usize) -> usize { heap::live_size(cx, block).unwrap_or(0) });
shared!(["__sanitizer_get_current_allocated_bytes"](cx) -> u64 { heap::live_bytes(cx) });
shared!(["__sanitizer_get_heap_size"](cx) -> u64 { heap::live_bytes(cx) });

macro_rules! zeros {
    ($($name:literal)*) => {$(shared!([$name](cx) -> usize { 0 });)*};
}

// Reports go to the command, whatever these say, and a report runs none of the program's code.
zeros! {
    "__sanitizer_set_report_path" "__sanitizer_set_report_fd" "__sanitizer_get_report_path"
    "__sanitizer_report_error_summary" "__sanitizer_sandbox_on_notify" "__sanitizer_set_death_callback"
}

// Zero also says that no hook has been installed, and that this is not Valgrind.
zeros! {
    "__sanitizer_get_free_bytes" "__sanitizer_get_unmapped_bytes" "__sanitizer_install_malloc_and_free_hooks"
    "RunningOnValgrind"
}

/// gcc's AddressSanitizer comes after us, and so knows no thread but the first. It cannot unwind the others' stacks,
/// and fails a check of its own when it reports a block that one of them freed. Up to two frames take no unwinding.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const core::ffi::c_char {
    c"malloc_context_size=2".as_ptr()
}
