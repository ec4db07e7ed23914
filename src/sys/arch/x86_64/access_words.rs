//! Two words of static TLS, which the exports test before they enter any Rust code. Both start at zero.

use core::arch::{asm, global_asm};

global_asm!(
    ".pushsection .tbss.unthread_access, \"awT\", @nobits",
    ".globl unthread_access",
    ".hidden unthread_access",
    ".type unthread_access, @tls_object",
    ".balign 8",
    "unthread_access:",
    ".zero 16",
    ".size unthread_access, 16",
    ".popsection",
);

/// The offset of the number of plain accesses that may still take the short way.
pub const COUNTDOWN: usize = 0;
/// The offset of the stack pointer with which the innermost instrumented function enters its callees.
/// A function that finds it equal to its own was called by instrumented code.
pub const CALLER: usize = 8;

/// Where the two words are, from the thread pointer.
pub(super) fn access_words_offset() -> usize {
    let offset;
    // SAFETY: reads an entry of the global offset table.
    unsafe {
        asm!("mov {}, [rip + unthread_access@GOTTPOFF]", out(reg) offset, options(pure, nomem, nostack, preserves_flags))
    };
    offset
}

#[inline(always)]
fn set<const OFFSET: usize>(value: u64) {
    // SAFETY: the running thread's own TLS.
    unsafe {
        asm!(
            "mov {at}, [rip + unthread_access@GOTTPOFF]",
            "mov fs:[{at} + {offset}], {value}",
            at = out(reg) _, offset = const OFFSET, value = in(reg) value, options(nostack, preserves_flags),
        )
    }
}

#[inline(always)]
pub fn countdown() -> u64 {
    let value: i64;
    // SAFETY: the running thread's own TLS.
    unsafe {
        asm!(
            "mov {value}, [rip + unthread_access@GOTTPOFF]",
            "mov {value}, fs:[{value} + {offset}]",
            value = out(reg) value, offset = const COUNTDOWN, options(readonly, nostack, preserves_flags),
        )
    }
    value.max(0) as u64
}

#[inline(always)]
pub fn set_countdown(accesses: u64) {
    set::<COUNTDOWN>(accesses);
}

#[inline(always)]
pub fn set_caller(stack: u64) {
    set::<CALLER>(stack);
}
