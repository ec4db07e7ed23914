//! The only `syscall` instructions that syscall user dispatch lets through.

use core::arch::global_asm;
use core::ffi::c_long;
use core::ops::Range;

global_asm!(
    ".pushsection .text.unthread_kernel, \"ax\", @progbits",
    ".globl unthread_syscall, unthread_signal_return, unthread_kernel_end",
    ".hidden unthread_syscall, unthread_signal_return, unthread_kernel_end",
    ".type unthread_syscall, @function",
    "unthread_syscall:",
    ".cfi_startproc",
    "mov rax, rdi",
    "mov rdi, [rsi]",
    "mov rdx, [rsi + 16]",
    "mov r10, [rsi + 24]",
    "mov r8, [rsi + 32]",
    "mov r9, [rsi + 40]",
    "mov rsi, [rsi + 8]",
    "syscall",
    "ret",
    ".cfi_endproc",
    // Unwinders recognise a signal frame by exactly these bytes, where there is no unwind table.
    "nop",
    "unthread_signal_return:",
    ".byte 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0",
    "syscall",
    "ud2",
    "unthread_kernel_end:",
    ".popsection",
);

unsafe extern "C" {
    fn unthread_syscall(number: c_long, arguments: &[usize; 6]) -> isize;
    /// Not to be called: the return address of every real signal handler.
    pub fn unthread_signal_return();
    fn unthread_kernel_end();
}

/// # Safety
/// The arguments must be what the kernel expects for `number`.
#[inline]
pub unsafe fn syscall(number: c_long, arguments: [usize; 6]) -> isize {
    // SAFETY: the caller's promise.
    unsafe { unthread_syscall(number, &arguments) }
}

pub fn untrapped_code() -> Range<usize> {
    unthread_syscall as *const () as usize..unthread_kernel_end as *const () as usize
}
