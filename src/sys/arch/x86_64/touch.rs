//! Accesses that may fault. The handler of the fault makes the function return false.

use core::arch::global_asm;

use super::SignalContext;

global_asm!(
    ".pushsection .text.unthread_touch, \"ax\", @progbits",
    ".globl unthread_can_read, unthread_can_write, unthread_touch_failed",
    ".hidden unthread_can_read, unthread_can_write, unthread_touch_failed",
    "unthread_can_read:",
    ".cfi_startproc",
    "mov al, [rdi]",
    "mov eax, 1",
    "ret",
    "unthread_can_write:",
    // Atomic, since another process may be writing the byte.
    "lock or byte ptr [rdi], 0",
    "mov eax, 1",
    "ret",
    "unthread_touch_failed:",
    "xor eax, eax",
    "ret",
    ".cfi_endproc",
    ".popsection",
);

unsafe extern "C" {
    #[link_name = "unthread_can_read"]
    pub safe fn can_read(address: usize) -> bool;
    #[link_name = "unthread_can_write"]
    pub safe fn can_write(address: usize) -> bool;
    fn unthread_touch_failed();
}

/// If the fault is in [`can_read`] or [`can_write`], makes that function fail. Says whether it was.
pub fn recover_from_touch(context: SignalContext) -> bool {
    let failed = unthread_touch_failed as *const () as usize;
    let is_touch = (can_read as *const () as usize..failed).contains(&context.instruction());
    if is_touch {
        context.jump_to(failed);
    }
    is_touch
}
