//! Switching stacks and thread pointers.
//!
//! A suspended context is a stack pointer, with this above it:
//!
//! ```text
//!   +56  return address
//!   +8   r15, r14, r13, r12, rbx, rbp
//!   +0   MXCSR, the x87 control word and the x87 status word
//! ```

use core::arch::{asm, naked_asm};

use crate::sys::process_cell::ProcessCell;

const HWCAP2_FSGSBASE: u64 = 2;
const ARCH_SET_FS: usize = 0x1002;

/// Valgrind and kernels before 5.9 do not allow `wrfsbase`.
static HAS_WRFSBASE: ProcessCell<bool> = ProcessCell::new(false);

pub fn detect_features() {
    // SAFETY: no pointers.
    HAS_WRFSBASE.set(unsafe { libc::getauxval(libc::AT_HWCAP2) } & HWCAP2_FSGSBASE != 0);
}

/// The running thread's descriptor, which is its `pthread_t`.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the first word of a descriptor points to it.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(readonly, nostack, preserves_flags)) };
    pointer
}

/// # Safety
/// `pointer` must be a complete descriptor.
#[inline(always)]
pub unsafe fn set_thread_pointer(pointer: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if HAS_WRFSBASE.get() {
            asm!("wrfsbase {}", in(reg) pointer, options(nostack, preserves_flags));
        } else {
            raw_syscall!(libc::SYS_arch_prctl, ARCH_SET_FS, pointer);
        }
    }
}

/// Suspends the running context into `save`, and resumes `next`.
///
/// # Safety
/// `next` must come from this function or [`new_context`], and its stack must be as it was left.
#[unsafe(naked)]
pub unsafe extern "C" fn switch(save: *mut usize, next: usize) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        "push rbx",
        "push r12",
        "push r13",
        "push r14",
        "push r15",
        "push 0",
        ".cfi_def_cfa_offset 64",
        ".cfi_offset rbp, -16",
        ".cfi_offset rbx, -24",
        ".cfi_offset r12, -32",
        ".cfi_offset r13, -40",
        ".cfi_offset r14, -48",
        ".cfi_offset r15, -56",
        "stmxcsr [rsp]",
        "fnstcw [rsp + 4]",
        "fnstsw ax",
        "mov [rsp + 6], ax",
        "mov edx, eax",
        "mov eax, [rsp]",
        "movzx ecx, word ptr [rsp + 4]",
        "mov [rdi], rsp",
        "mov rsp, rsi",
        // Loading the control words is slow, and they hardly ever differ.
        "xor eax, [rsp]",
        "xor cx, [rsp + 4]",
        // Only the low byte of the status word lasts across a call: it has the exception flags.
        "xor dl, [rsp + 6]",
        "or cl, dl",
        "or eax, ecx",
        "jnz 3f",
        "2:",
        "pop rax",
        "pop r15",
        "pop r14",
        "pop r13",
        "pop r12",
        "pop rbx",
        "pop rbp",
        "ret",
        "3:",
        "ldmxcsr [rsp]",
        // Only a whole environment can set the status word. It goes in the red zone.
        "fnstenv [rsp - 32]",
        "mov cx, [rsp + 4]",
        "mov [rsp - 32], cx",
        "movzx ecx, byte ptr [rsp + 6]",
        "mov [rsp - 28], cx",
        "fldenv [rsp - 32]",
        "jmp 2b",
        ".cfi_endproc",
    )
}

/// The outermost frame of every context, where unwinding ends.
#[unsafe(naked)]
unsafe extern "C" fn outermost() {
    naked_asm!(".cfi_startproc", ".cfi_undefined rip", "nop", "call rbx", "ud2", ".cfi_endproc")
}

/// A context that calls `start` on the stack below `top`, with the caller's floating-point settings.
///
/// # Safety
/// The memory below `top` must be an unused stack.
#[inline]
pub unsafe fn new_context(top: usize, start: unsafe extern "C" fn() -> !) -> usize {
    let context = (top & !15) - 80;
    let (rbx, return_address) = (start as usize, outermost as *const () as usize + 1);
    // SAFETY: the caller's promise.
    unsafe {
        (context as *mut [usize; 10]).write([0, 0, 0, 0, 0, rbx, 0, return_address, 0, 0]);
        asm!("stmxcsr [{0}]", "fnstcw [{0} + 4]", "fnstsw [{0} + 6]", in(reg) context, options(nostack, preserves_flags));
    }
    context
}

/// Starts to fetch memory that is about to be used.
#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch never faults.
    unsafe { asm!("prefetcht0 [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) };
}

/// Calls `function` with the stack pointer lowered to `floor`, unless that is zero or higher.
///
/// # Safety
/// A `floor` that is used must be within the running stack.
#[unsafe(naked)]
pub unsafe extern "C" fn call_below(floor: usize, function: extern "C" fn() -> !) -> ! {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "test rdi, rdi",
        "cmovz rdi, rsp",
        "cmp rdi, rsp",
        "cmovb rsp, rdi",
        "and rsp, -16",
        "call rsi",
        "ud2",
        ".cfi_endproc",
    )
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: reads a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}
