//! Thunks that stand between the program and a C function of any signature, and the arguments that they save.

use super::Entry;
use crate::sys::user::User;

/// The types of relocation that put a function's address into a word: `JUMP_SLOT`, `GLOB_DAT` and `64`.
pub const CALL_SLOT: u32 = 7;
pub const ADDRESS_SLOTS: [u32; 2] = [6, 1];

/// The distance between two thunks.
pub const THUNK_SIZE: usize = 11;

const INTEGER_BYTES: u32 = 48;
const REGISTER_BYTES: u32 = 176;

/// What a thunk has saved. It begins with the ABI's register save area.
#[repr(C)]
pub struct ThunkFrame {
    /// The first arguments that are integers or pointers.
    pub arguments: [usize; 6],
    vectors: [u128; 8],
    vector_count: usize,
    /// Which thunk it is.
    pub index: usize,
    entry: Entry,
}

/// What the handler of a thunk gives: the call's result, or else the function that is to make the call.
#[repr(C)]
pub struct ThunkResult {
    pub result: usize,
    pub go_on_in: usize,
}

impl ThunkFrame {
    /// `va_start`, for a function with so many named arguments, all of them integers or pointers.
    pub fn variadic(&self, named: usize) -> VaList {
        VaList {
            next_integer: 8 * named as u32,
            next_vector: INTEGER_BYTES,
            stack: self.entry.stack,
            registers: &raw const *self as usize,
        }
    }
}

/// C's `va_list`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct VaList {
    next_integer: u32,
    next_vector: u32,
    stack: usize,
    registers: usize,
}

impl VaList {
    /// The next argument, which is an integer or a pointer.
    ///
    /// # Safety
    /// The call must be under way, and must have that argument.
    pub unsafe fn word(&mut self) -> usize {
        let address = if self.next_integer < INTEGER_BYTES {
            self.next_integer += 8;
            self.registers + self.next_integer as usize - 8
        } else {
            self.stack += 8;
            self.stack - 8
        };
        // SAFETY: the caller's promise.
        unsafe { User::at(address) }.read()
    }

    pub fn skip_double(&mut self) {
        if self.next_vector < REGISTER_BYTES { self.next_vector += 16 } else { self.stack += 8 }
    }

    pub fn skip_long_double(&mut self) {
        self.stack = self.stack.next_multiple_of(16) + 16;
    }
}

/// The body of a function that consists of `$count` thunks. Each saves a [`ThunkFrame`], which has an [`Entry`], and
/// calls `$handler` with it. A thread that is not under control jumps to the thunk's word in the array `$targets`, and
/// so does every thread unless one of two flags, each a byte, is set.
macro_rules! thunks_shim {
    ($count:expr, $handler:path, $targets:path, if $flag:path, or $other:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "2:",
            ".rept {count}",
            // `mov r10d, index` and `jmp 3f`, in their long forms.
            ".byte 0x41, 0xba", ".long (. - 2b) / {size}",
            ".byte 0xe9", ".long 3f - . - 4",
            ".endr",
            "3:",
            "movzx r11d, byte ptr [rip + {flag}]",
            "or r11b, [rip + {other}]",
            "jz 6f",
            "mov r11, [rip + unthread_local@GOTTPOFF]",
            "cmp qword ptr fs:[r11 + 8], 0",
            "jne 4f",
            "6:",
            "lea r11, [rip + {targets}]",
            "jmp [r11 + 8 * r10]",
            "4:",
            "sub rsp, 264",
            ".cfi_def_cfa_offset 272",
            "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
            "mov [rsp + 24], rcx", "mov [rsp + 32], r8", "mov [rsp + 40], r9",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movups [rsp + 48 + 16 * \\n], xmm\\n", ".endr",
            "mov [rsp + 176], rax", "mov [rsp + 184], r10",
            // The entry, as `entry_shim` saves it.
            "lea rdi, [rsp + 192]",
            "mov rax, fs:[r11]", "mov [rdi], rax",
            "lea rax, [rsp + 272]", "mov [rdi + 16], rax",
            "mov [rdi + 24], rbx", "mov [rdi + 32], rbp", "mov [rdi + 40], r12",
            "mov [rdi + 48], r13", "mov [rdi + 56], r14", "mov [rdi + 64], r15",
            "mov fs:[r11], rdi",
            "mov rdi, rsp",
            "call {handler}",
            "mov r11, [rip + unthread_local@GOTTPOFF]",
            "mov r10, [rsp + 192]",
            "mov fs:[r11], r10",
            "mov r11, rdx",
            "test r11, r11",
            "jz 5f",
            "mov rdi, [rsp]", "mov rsi, [rsp + 8]", "mov rdx, [rsp + 16]",
            "mov rcx, [rsp + 24]", "mov r8, [rsp + 32]", "mov r9, [rsp + 40]",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movups xmm\\n, [rsp + 48 + 16 * \\n]", ".endr",
            "mov rax, [rsp + 176]",
            "add rsp, 264",
            ".cfi_def_cfa_offset 8",
            "jmp r11",
            ".cfi_def_cfa_offset 272",
            "5:",
            "add rsp, 264",
            ".cfi_def_cfa_offset 8",
            "ret",
            ".cfi_endproc",
            count = const $count,
            size = const $crate::sys::arch::THUNK_SIZE,
            handler = sym $handler,
            targets = sym $targets,
            flag = sym $flag,
            other = sym $other,
        )
    };
}
pub(crate) use thunks_shim;
