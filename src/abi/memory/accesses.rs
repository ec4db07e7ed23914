//! Start-up, calls and plain accesses. These are by far the most frequent entries, so most save nothing.

use core::sync::atomic::AtomicU32;

use unthread_engine::memory::cell::Kind;

use super::guard;
use crate::abi::control;
use crate::cx::Cx;
use crate::race::{self, access, calls};
use crate::sys::arch;
use crate::sys::user::User;

#[unsafe(no_mangle)]
extern "C" fn __tsan_init() {
    race::INSTRUMENTED.store(true, core::sync::atomic::Ordering::Relaxed);
    if control::is_under_control() {
        // SAFETY: the program has called us, on the kernel thread under control.
        race::attach(&mut unsafe { Cx::enter() });
    }
}

/// A program may define this function. Since the library has it too, the linker exports the program's.
#[unsafe(no_mangle)]
extern "C" fn __tsan_default_suppressions() -> *const core::ffi::c_char {
    core::ptr::null()
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn __tsan_func_entry() {
    arch::pass_return_slot_shim!(calls::enter)
}

#[unsafe(no_mangle)]
extern "C" fn __tsan_func_exit() {
    calls::leave();
}

macro_rules! access {
    ([$($piece:expr),+], $size:literal, $writes:literal) => {
        const _: () = {
            entered!(slow_path(cx, address: u64) -> () {
                access::plain(cx, address, $size, if $writes { Kind::Write } else { Kind::Read })
            });

            #[unsafe(export_name = concat!("__tsan_", $($piece),+))]
            #[unsafe(naked)]
            unsafe extern "C" fn hook() {
                arch::countdown_shim!(access::quick::<$size, $writes>, slow_path)
            }
        };
    };
}

macro_rules! accesses {
    ($($size:literal)*) => {$(
        accesses!("", $size);
        accesses!("unaligned_", $size);
    )*};
    ($prefix:literal, $size:literal) => {
        access!([$prefix, "read", $size], $size, false);
        access!([$prefix, "write", $size], $size, true);
        access!([$prefix, "read_write", $size], $size, true);
        access!([$prefix, "volatile_read", $size], $size, false);
        access!([$prefix, "volatile_write", $size], $size, true);
    };
}
accesses!(1 2 4 8 16);
access!(["vptr_read"], 8, false);

hook!(["__tsan_read_range"](cx, address: u64, size: u64) -> () { access::plain(cx, address, size, Kind::Read) });
hook!(["__tsan_write_range"](cx, address: u64, size: u64) -> () { access::plain(cx, address, size, Kind::Write) });

// A destructor first stores the pointer that is there already, which no other thread can notice.
hook!(["__tsan_vptr_update"](cx, slot: User<usize>, table: usize) -> () {
    access::plain(cx, slot.key(), 8, if slot.read() == table { Kind::Read } else { Kind::Write })
});

hook!(["__cxa_guard_acquire"](cx, flag: &AtomicU32) -> i32 { guard::begin(cx, flag).into() });
hook!(["__cxa_guard_release"](cx, flag: &AtomicU32) -> () { guard::end(cx, flag, true) });
hook!(["__cxa_guard_abort"](cx, flag: &AtomicU32) -> () { guard::end(cx, flag, false) });
