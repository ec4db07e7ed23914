//! Entering the library from the program, and calling the program from the library.
//!
//! Nothing may unwind across Rust frames, yet cancellation starts deep inside them and signal
//! handlers run there. So each way in saves the caller's registers in an [`Entry`], and
//! [`call_from`] has unwind tables that lead straight to it, past every Rust frame between:
//!
//! ```text
//!   the program's frames
//!   Entry                 <--+
//!   Rust frames              |  what an unwinder follows
//!   call_from             ---+
//!   a handler, or the unwinder itself
//! ```

use core::arch::{asm, global_asm, naked_asm};

/// The program's state at a call into the library. The export shim pushes it in this order.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Entry {
    /// The address of the entry that this one is nested in. Stale if that was left by a jump.
    pub outer: usize,
    pub spare: usize,
    /// The caller's stack pointer, as it is after the return.
    pub stack: usize,
    /// rbx, rbp and r12 to r15.
    pub registers: [usize; 6],
    pub return_address: usize,
}

impl Entry {
    /// The argument at `index` among those that did not fit in registers.
    ///
    /// # Safety
    /// The call must be under way, and must have that argument.
    pub unsafe fn stack_argument(&self, index: usize) -> usize {
        // SAFETY: the caller's promise; such arguments lie from the caller's stack pointer upwards.
        unsafe { (self.stack as *const usize).add(index).read() }
    }
}

/// Where a call keeps its return address, if the stack pointer is `stack` after the return.
#[inline(always)]
pub fn return_slot(stack: usize) -> usize {
    stack.wrapping_sub(size_of::<usize>())
}

/// The stack pointer after the return of a call that keeps its return address at `slot`.
#[inline(always)]
pub fn stack_after_return(slot: usize) -> usize {
    slot + size_of::<usize>()
}

// Static TLS: the innermost entry, whether this thread is under control, its number, and the bottom of its stack.
global_asm!(
    ".pushsection .tbss.unthread_local, \"awT\", @nobits",
    ".globl unthread_local",
    ".hidden unthread_local",
    ".type unthread_local, @tls_object",
    ".balign 8",
    "unthread_local:",
    ".zero 32",
    ".size unthread_local, 32",
    ".popsection",
);

/// Where those words are, from the thread pointer.
#[inline(always)]
fn local_offset() -> usize {
    let offset;
    // SAFETY: reads an entry of the global offset table.
    unsafe {
        asm!("mov {}, [rip + unthread_local@GOTTPOFF]", out(reg) offset, options(pure, nomem, nostack, preserves_flags))
    };
    offset
}

#[inline(always)]
fn local_word(index: usize) -> usize {
    let word;
    // SAFETY: the running thread's own TLS.
    unsafe {
        asm!("mov {}, fs:[{}]", lateout(reg) word, in(reg) local_offset().wrapping_add(8 * index), options(pure, readonly, nostack, preserves_flags))
    };
    word
}

/// The running thread's innermost entry. Meaningful only inside one.
#[inline(always)]
pub fn entry() -> *const Entry {
    local_word(0) as *const Entry
}

/// Whether the running kernel thread is ours; calls from any other go to glibc.
#[inline(always)]
pub fn is_controlled() -> bool {
    local_word(1) != 0
}

/// The running thread's number; zero for the main thread.
#[inline(always)]
pub fn thread_number() -> u32 {
    local_word(2) as u32
}

/// The lowest address of the running thread's stack; zero for the main thread.
#[inline(always)]
pub fn stack_bottom() -> usize {
    local_word(3)
}

/// The words of the thread with this thread pointer.
#[inline]
pub fn locals_of(thread_pointer: usize) -> *mut [usize; 4] {
    thread_pointer.wrapping_add(local_offset()) as *mut [usize; 4]
}

pub fn set_controlled(controlled: bool) {
    // SAFETY: the running thread's own TLS.
    unsafe { (*locals_of(super::thread_pointer()))[1] = controlled.into() }
}

/// For a thread that will never return from the calls that it is in, so that having no entry means "in the program".
pub fn forget_entry() {
    // SAFETY: the running thread's own TLS.
    unsafe { (*locals_of(super::thread_pointer()))[0] = 0 }
}

/// Makes `entry` the innermost for as long as `body` runs, for ways in that pass no shim.
#[inline(always)]
pub fn with_entry<R>(mut entry: Entry, body: impl FnOnce() -> R) -> R {
    let slot = locals_of(super::thread_pointer()).cast::<usize>();
    // SAFETY: the thread's own TLS; `entry` lives until the old value is back.
    unsafe {
        entry.outer = slot.read();
        slot.write_volatile(&raw const entry as usize);
        let result = body();
        slot.write_volatile((&raw const entry).read_volatile().outer);
        result
    }
}

/// The bytes of [`call_from`] up to and including the address that its call returns to.
pub const CALL_FROM_LENGTH: usize = 36;

/// Calls `function` as though the code that made `entry` had called it.
///
/// # Safety
/// `function` must take these arguments, and `entry` must be a live frame, of any thread.
#[unsafe(naked)]
pub unsafe extern "C" fn call_from(entry: *const Entry, function: usize, arguments: &[usize; 6]) -> usize {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_signal_frame",
        "push rbx",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbx, -16",
        "mov rbx, rdi",
        "mov r11, rsi",
        "mov rdi, [rdx]",
        "mov rsi, [rdx + 8]",
        "mov rcx, [rdx + 24]",
        "mov r8, [rdx + 32]",
        "mov r9, [rdx + 40]",
        "mov rdx, [rdx + 16]",
        "xor eax, eax",
        ".cfi_remember_state",
        // The frame's address is *(rbx + 16).
        ".cfi_escape 0x0f, 3, 0x73, 16, 0x06",
        // rbx, rbp and r12 to r15 are at rbx + 24 and on.
        ".cfi_escape 0x10, 3, 2, 0x73, 24",
        ".cfi_escape 0x10, 6, 2, 0x73, 32",
        ".cfi_escape 0x10, 12, 2, 0x73, 40",
        ".cfi_escape 0x10, 13, 2, 0x73, 48",
        ".cfi_escape 0x10, 14, 2, 0x73, 56",
        ".cfi_escape 0x10, 15, 3, 0x73, 0xc0, 0",
        // rip is *(rbx + 72) - 1: above a signal frame an address is taken as it is, and must be inside the call.
        ".cfi_escape 0x16, 16, 6, 0x73, 0xc8, 0, 0x06, 0x31, 0x1c",
        "call r11",
        ".cfi_restore_state",
        "pop rbx",
        ".cfi_def_cfa_offset 8",
        "ret",
        ".cfi_endproc",
    )
}

/// The body of an exported function: saves an [`Entry`] and calls `$body`, or for a thread
/// that is not under control asks `$route($real, $body)` where to go, with null for "try again".
macro_rules! entry_shim {
    ($body:path, $real:path, $route:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "2:",
            "mov r11, [rip + unthread_local@GOTTPOFF]",
            "cmp qword ptr fs:[r11 + 8], 0",
            "je 3f",
            "lea rax, [rsp + 8]",
            "sub rsp, 72",
            ".cfi_def_cfa_offset 80",
            "mov r10, fs:[r11]",
            "mov [rsp], r10",
            "mov [rsp + 16], rax",
            "mov [rsp + 24], rbx",
            "mov [rsp + 32], rbp",
            "mov [rsp + 40], r12",
            "mov [rsp + 48], r13",
            "mov [rsp + 56], r14",
            "mov [rsp + 64], r15",
            "mov fs:[r11], rsp",
            "call {body}",
            "mov r11, [rip + unthread_local@GOTTPOFF]",
            "mov r10, [rsp]",
            "mov fs:[r11], r10",
            "add rsp, 72",
            ".cfi_def_cfa_offset 8",
            "ret",
            "3:",
            "lea r10, [rip + {real}]",
            "lea r11, [rip + {body}]",
            "call {route}",
            "test r11, r11",
            "jz 2b",
            "jmp r11",
            ".cfi_endproc",
            body = sym $body,
            real = sym $real,
            route = sym $route,
        )
    };
}
pub(crate) use entry_shim;

/// The body of a function for [`entry_shim`] to call: passes r10 and r11 to `$decide`, leaves its
/// answer in r11, and keeps the argument registers.
macro_rules! route_shim {
    ($decide:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "push rdi", "push rsi", "push rdx", "push rcx", "push r8", "push r9", "push rax", "push rax",
            ".cfi_def_cfa_offset 72",
            "mov rdi, r10",
            "mov rsi, r11",
            "call {decide}",
            "mov r11, rax",
            "pop rax", "pop rax", "pop r9", "pop r8", "pop rcx", "pop rdx", "pop rsi", "pop rdi",
            ".cfi_def_cfa_offset 8",
            "ret",
            ".cfi_endproc",
            decide = sym $decide,
        )
    };
}
pub(crate) use route_shim;

/// The body of a function of up to three arguments. `$decide` gets two and the return address, and gives two words:
/// the result, or zero and a function to go on in.
macro_rules! answer_or_jump_shim {
    ($decide:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "push rdi", "push rsi", "push rdx",
            ".cfi_def_cfa_offset 32",
            "mov rdx, [rsp + 24]",
            "call {decide}",
            "mov r11, rdx",
            "pop rdx", "pop rsi", "pop rdi",
            ".cfi_def_cfa_offset 8",
            "test rax, rax",
            "jnz 2f",
            "jmp r11",
            "2: ret",
            ".cfi_endproc",
            decide = sym $decide,
        )
    };
}
pub(crate) use answer_or_jump_shim;
