//! Start-up, calls and plain accesses. These are by far the most frequent entries, so most save nothing.

use core::arch::naked_asm;
use core::sync::atomic::AtomicU32;

use unthread_engine::memory::cell::Kind;

use crate::runtime::memory::{self, access, calls, guard, local};
use crate::sys::user::User;

#[unsafe(no_mangle)]
extern "C" fn __tsan_init() {
    memory::instrumented();
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn __tsan_func_entry() {
    naked_asm!(".cfi_startproc", "mov rsi, rsp", "jmp {}", ".cfi_endproc", sym calls::enter)
}

#[unsafe(no_mangle)]
extern "C" fn __tsan_func_exit() {
    calls::leave();
}

macro_rules! access {
    ([$($piece:expr),+], $size:literal, $writes:literal) => {
        const _: () = {
            entered!(long_way(address: u64) -> () {
                access::plain(address, $size, if $writes { Kind::Write } else { Kind::Read })
            });

            #[unsafe(export_name = concat!("__tsan_", $($piece),+))]
            #[unsafe(naked)]
            unsafe extern "C" fn hook() {
                naked_asm!(
                    ".cfi_startproc",
                    "mov rax, [rip + unthread_access@GOTTPOFF]",
                    "sub qword ptr fs:[rax + {countdown}], 1",
                    "js {long_way}",
                    "mov rsi, rsp",
                    "jmp {short_way}",
                    ".cfi_endproc",
                    countdown = const local::COUNTDOWN,
                    long_way = sym long_way,
                    short_way = sym access::quick::<$size, $writes>,
                )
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

hook!(["__tsan_read_range"](address: u64, size: u64) -> () { access::plain(address, size, Kind::Read) });
hook!(["__tsan_write_range"](address: u64, size: u64) -> () { access::plain(address, size, Kind::Write) });

// A destructor first stores the pointer that is there already, which no other thread can notice.
hook!(["__tsan_vptr_update"](slot: User<usize>, table: usize) -> () {
    access::plain(slot.key(), 8, if slot.read() == table { Kind::Read } else { Kind::Write })
});

hook!(["__cxa_guard_acquire"](flag: &AtomicU32) -> i32 { guard::begin(flag).into() });
hook!(["__cxa_guard_release"](flag: &AtomicU32) -> () { guard::end(flag, true) });
hook!(["__cxa_guard_abort"](flag: &AtomicU32) -> () { guard::end(flag, false) });
