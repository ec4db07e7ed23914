//! The frame that the kernel pushes for a signal handler.
//!
//! ```text
//!   floating-point state, 64-byte aligned
//!   siginfo
//!   ucontext
//!   return address: unthread_signal_return
//! ```

use core::arch::naked_asm;
use core::ffi::{c_int, c_long};

use libc::{
    REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI,
    REG_RDX, REG_RIP, REG_RSI, REG_RSP,
};
use unthread_engine::mix;

use crate::sys::arch::Entry;
use crate::sys::syscall::{failure, peek};

pub const RED_ZONE: usize = 128;
const CALLEE_SAVED: [c_int; 6] = [REG_RBX, REG_RBP, REG_R12, REG_R13, REG_R14, REG_R15];
const BY_ENCODING: [c_int; 16] = [
    REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9, REG_R10, REG_R11, REG_R12,
    REG_R13, REG_R14, REG_R15,
];
const SYSCALL: [u8; 2] = [0x0f, 0x05];

/// Within the floating-point state: a mark that it is extended, then its whole size.
const EXTENSION_OFFSET: usize = 464;
const EXTENSION_MARK: u32 = 0x4650_5853;
const LEGACY_SIZE: usize = 512;

pub type Handler = extern "C" fn(c_int, usize, SignalContext);

/// The interrupted state that a handler is given, valid until the handler returns.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct SignalContext(*mut libc::ucontext_t);

impl SignalContext {
    /// # Safety
    /// The address must be that of a live context, as the one in `Origin::Trapped` is.
    pub unsafe fn at(address: usize) -> SignalContext {
        SignalContext(address as *mut libc::ucontext_t)
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub(super) fn get(self, register: c_int) -> usize {
        // SAFETY: the frame is live.
        unsafe { (*self.0).uc_mcontext.gregs[register as usize] as usize }
    }

    #[inline]
    fn set(self, register: c_int, value: usize) {
        // SAFETY: the frame is live.
        unsafe { (*self.0).uc_mcontext.gregs[register as usize] = value as i64 }
    }

    pub fn instruction(self) -> usize {
        self.get(REG_RIP)
    }

    pub fn stack(self) -> usize {
        self.get(REG_RSP)
    }

    pub fn is_write_fault(self) -> bool {
        const PAGE_FAULT: usize = 14;
        const WRITE: usize = 2;
        self.get(libc::REG_TRAPNO) == PAGE_FAULT && self.get(libc::REG_ERR) & WRITE != 0
    }

    /// It covers the instruction pointer, the general registers and the 128-bit vector registers.
    pub fn hash_of_registers(self) -> u64 {
        // SAFETY: the frame is live, and the kernel always includes this state.
        let vectors = unsafe { (&raw const (*(*self.0).uc_mcontext.fpregs)._xmm).cast::<[u64; 32]>().read() };
        let general = BY_ENCODING.map(|register| self.get(register) as u64);
        general.into_iter().chain(vectors).fold(self.instruction() as u64, mix)
    }

    /// The system call that is to be made again after the handler.
    pub fn restarted_call(self) -> Option<c_long> {
        is_system_call(self.instruction()).then(|| self.get(REG_RAX) as c_long)
    }

    /// Whether the signal has made a system call fail.
    pub fn has_ended_a_call(self) -> bool {
        self.get(REG_RAX) as isize == failure(libc::EINTR) && is_system_call(self.instruction() - SYSCALL.len())
    }

    /// The mask that the return from the handler sets.
    pub fn mask(self) -> *mut u64 {
        // SAFETY: the frame is live.
        unsafe { (&raw mut (*self.0).uc_sigmask).cast() }
    }

    pub fn system_call(self) -> (c_long, [usize; 6]) {
        (
            self.get(REG_RAX) as c_long,
            [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(|register| self.get(register)),
        )
    }

    pub fn set_result(self, result: isize) {
        self.set(REG_RAX, result as usize);
    }

    pub fn set_stack(self, address: usize) {
        self.set(REG_RSP, address);
    }

    pub fn jump_to(self, address: usize) {
        self.set(REG_RIP, address);
    }

    /// As an entry, for a context that is just past a call or a `syscall`.
    pub fn entry_after(self) -> Entry {
        let registers = CALLEE_SAVED.map(|register| self.get(register));
        Entry { stack: self.stack(), registers, return_address: self.instruction(), ..Entry::default() }
    }

    /// As an entry, for a context that is about to run its instruction.
    pub fn entry_at(self) -> Entry {
        Entry { return_address: self.instruction() + 1, ..self.entry_after() }
    }

    /// Moves the frame to the stack below `top` and goes on there with `handler`, which leaves the
    /// signal stack free for the next signal. So the handler may switch threads.
    ///
    /// # Safety
    /// `info` must be in this frame, the memory below `top` must be unused, and the running handler must own nothing.
    pub unsafe fn continue_below(self, top: usize, number: c_int, info: usize, handler: Handler) -> ! {
        #[unsafe(naked)]
        unsafe extern "C" fn enter(number: c_int, info: usize, context: usize, frame: usize, handler: Handler) -> ! {
            naked_asm!("mov rsp, rcx", "jmp r8")
        }
        // SAFETY: the caller's promise; the frame runs from the return address to the end of the floating-point state.
        unsafe {
            let state = (*self.0).uc_mcontext.fpregs as usize;
            let [mark, size] = ((state + EXTENSION_OFFSET) as *const [u32; 2]).read();
            let size = if mark == EXTENSION_MARK { size as usize } else { LEGACY_SIZE };
            let shift = ((top - size) & !63).wrapping_sub(state);
            let frame = self.address() - 8;
            core::ptr::copy(frame as *const u8, frame.wrapping_add(shift) as *mut u8, state + size - frame);
            let moved = SignalContext::at(self.address().wrapping_add(shift));
            (*moved.0).uc_mcontext.fpregs = state.wrapping_add(shift) as *mut _;
            enter(number, info.wrapping_add(shift), moved.address(), frame.wrapping_add(shift), handler)
        }
    }
}

fn is_system_call(address: usize) -> bool {
    let mut bytes = [0; 2];
    peek(address, &mut bytes);
    bytes == SYSCALL
}

/// A context for a handler that runs at a scheduling point: the registers that the call preserves.
pub fn context_of(entry: &Entry, context: &mut libc::ucontext_t) {
    let registers = &mut context.uc_mcontext.gregs;
    for (register, value) in CALLEE_SAVED.into_iter().zip(entry.registers) {
        registers[register as usize] = value as i64;
    }
    registers[REG_RIP as usize] = entry.return_address as i64;
    registers[REG_RSP as usize] = entry.stack as i64;
}

/// Calls `function(argument)` on the stack below `top`.
///
/// # Safety
/// The memory below `top` must be unused.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(argument: usize, function: extern "C" fn(usize), top: usize) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "and rdx, -16",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
