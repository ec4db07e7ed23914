//! The way into the library from a probe in patched code, and the words of TLS that the probes test.
//!
//! A probe may stand before any instruction, so its hook keeps every register:
//!
//! ```text
//!   the program's frames, and their red zone
//!   ProbeFrame: the return address into the stub, the flags, the general registers
//!   the vector registers
//!   Rust frames
//! ```

use core::arch::x86_64::{__cpuid, __cpuid_count, _xgetbv};
use core::arch::{asm, global_asm, naked_asm};
use core::cell::Cell;
use core::ops::Range;

use unthread_rewriter::copy::ThreadWords;
use unthread_rewriter::probe::{Probe, RETURN_TO_PROBE};

use super::{Entry, RED_ZONE, SignalContext};
use crate::sys::process_cell::ProcessCell;

/// What the probes know of one thread. A new thread has zeros.
#[derive(Clone, Default)]
#[repr(C)]
pub struct ProbeWords {
    /// For how many more nanoseconds rounds of loops pass before one calls the hook.
    pub round_time_left: Cell<i32>,
    /// The same for calls.
    pub call_time_left: Cell<i32>,
    /// Unless it is zero, locked instructions call the hook.
    pub probes_locked: Cell<u32>,
    /// Unless it is zero, the thread runs the copies that probe plain accesses.
    pub probes_plain: Cell<u32>,
    /// The address of the innermost [`ProbeFrame`]. Stale if that was left by a jump.
    frame: Cell<usize>,
}

global_asm!(
    ".pushsection .tbss.unthread_probe, \"awT\", @nobits",
    ".globl unthread_probe",
    ".hidden unthread_probe",
    ".type unthread_probe, @tls_object",
    ".balign 8",
    "unthread_probe:",
    ".zero {size}",
    ".size unthread_probe, {size}",
    ".popsection",
    size = const size_of::<ProbeWords>(),
);

#[inline(always)]
fn words_offset() -> usize {
    let offset;
    // SAFETY: reads an entry of the global offset table.
    unsafe {
        asm!("mov {}, [rip + unthread_probe@GOTTPOFF]", out(reg) offset, options(pure, nomem, nostack, preserves_flags))
    };
    offset
}

/// Lends the running thread's words.
#[inline(always)]
pub fn with_probe_words<R>(body: impl FnOnce(&ProbeWords) -> R) -> R {
    // SAFETY: the running thread's own TLS, which outlasts the call.
    body(unsafe { &*(super::thread_pointer().wrapping_add(words_offset()) as *const ProbeWords) })
}

/// Runs code of the program so that its probes neither call the hook nor count.
#[inline]
pub fn without_probes<R>(body: impl FnOnce() -> R) -> R {
    let swap = |other: &ProbeWords| {
        with_probe_words(|words| {
            words.round_time_left.swap(&other.round_time_left);
            words.call_time_left.swap(&other.call_time_left);
            words.probes_locked.swap(&other.probes_locked);
            words.probes_plain.swap(&other.probes_plain);
        })
    };
    let saved =
        ProbeWords { round_time_left: i32::MAX.into(), call_time_left: i32::MAX.into(), ..ProbeWords::default() };
    swap(&saved);
    let result = body();
    swap(&saved);
    result
}

/// All of the library's TLS in the thread with this thread pointer.
pub fn own_tls(thread_pointer: usize) -> [Range<usize>; 3] {
    [
        (super::locals_of(thread_pointer) as usize, size_of::<[usize; 4]>()),
        (thread_pointer.wrapping_add(super::access_words_offset()), size_of::<[u64; 2]>()),
        (thread_pointer.wrapping_add(words_offset()), size_of::<ProbeWords>()),
    ]
    .map(|(start, size)| start..start + size)
}

pub fn probe_word_offsets() -> ThreadWords {
    let offset = |field: usize| words_offset().wrapping_add(field) as i32;
    ThreadWords {
        round_time_left: offset(core::mem::offset_of!(ProbeWords, round_time_left)),
        call_time_left: offset(core::mem::offset_of!(ProbeWords, call_time_left)),
        probes_locked: offset(core::mem::offset_of!(ProbeWords, probes_locked)),
        probes_plain: offset(core::mem::offset_of!(ProbeWords, probes_plain)),
    }
}

/// The program's state before the probed instruction.
#[repr(C)]
pub struct ProbeFrame {
    /// In the order of their encodings.
    pub registers: [u64; 16],
    pub flags: u64,
    pub return_address: u64,
}

impl ProbeFrame {
    /// The probe's description, and its address.
    #[inline(always)]
    pub fn probe(&self) -> (Probe, u64) {
        let at = self.return_address + RETURN_TO_PROBE as u64;
        // SAFETY: only a stub calls the hook, and each has its description there.
        (unsafe { (at as *const Probe).read_unaligned() }, at)
    }

    #[inline(always)]
    pub fn stack(&self) -> u64 {
        self.registers[4]
    }

    /// Has the thread go on at `address`, and not in the copy that the probe is in.
    pub fn resume_at(&mut self, address: u64) {
        self.return_address = address;
    }

    /// Runs `body` as if the original of the probed instruction had called the library.
    #[inline(always)]
    pub fn enter(&self, instruction: u64, body: impl FnOnce()) {
        let registers = [3, 5, 12, 13, 14, 15].map(|encoding| self.registers[encoding] as usize);
        let (stack, return_address) = (self.stack() as usize, instruction as usize + 1);
        let outer = with_probe_words(|words| words.frame.replace(core::ptr::from_ref(self) as usize));
        super::with_entry(Entry { stack, registers, return_address, ..Entry::default() }, body);
        with_probe_words(|words| words.frame.set(outer));
    }
}

/// Lends what an entry at `stack` leaves out if a probe has made it: all general registers, the flags, and the red
/// zone, where a function that calls no other keeps its variables. For any other entry the slice is empty.
pub fn with_probed_state<R>(stack: usize, body: impl FnOnce(&[u64]) -> R) -> R {
    const LENGTH: usize = size_of::<ProbeFrame>() + RED_ZONE;
    let frame = with_probe_words(|words| words.frame.get());
    if frame + LENGTH != stack {
        return body(&[]);
    }
    // SAFETY: the frame lies right below the red zone, on the running thread's stack.
    body(unsafe { core::slice::from_raw_parts(frame as *const u64, LENGTH / 8) })
}

/// Like [`with_probed_state`], for the floating-point and vector registers.
pub fn with_probed_vectors<R>(stack: usize, body: impl FnOnce(&[u64]) -> R) -> R {
    #[repr(align(64))]
    struct Area([u64; VECTOR_ROOM / 8]);
    /// The words with the address of the latest x87 instruction, and those that say which parts are in use.
    const BOOKKEEPING: [Range<usize>; 2] = [1..3, 64..72];

    let Some(frame) = with_probed_state(stack, |state| state.first().map(|first| &raw const *first as usize)) else {
        return body(&[]);
    };
    let (saved, mut area) = ((frame - VECTOR_ROOM) & !63, Area([0; _]));
    // The hook leaves gaps in what it saves. Loading that and saving it again into zeros fills them.
    // SAFETY: the hook has saved the registers there, and loads them again itself before the program goes on.
    unsafe {
        match VECTOR_SAVING.get() {
            VectorSaving::Legacy => {
                asm!("fxrstor64 [{}]", "fxsave64 [{}]", in(reg) saved, in(reg) &raw mut area, clobber_abi("C"))
            }
            _ => asm!(
                "xrstor64 [{}]", "xsave64 [{}]",
                in(reg) saved, in(reg) &raw mut area, in("eax") VECTOR_COMPONENTS, in("edx") 0, clobber_abi("C"),
            ),
        }
    }
    BOOKKEEPING.into_iter().for_each(|words| area.0[words].fill(0));
    body(&area.0)
}

/// How the hook saves the vector registers. The numbers are tested in its code.
#[derive(Clone, Copy)]
#[repr(u8)]
enum VectorSaving {
    Legacy = 0,
    Extended = 1,
    /// Leaves out the registers that are not in use.
    Compact = 2,
    /// Writes the compact form with plain stores, which is five times as fast, unless x87 or the upper parts of the first
    /// 16 registers are in use.
    Stores = 3,
    /// The same, with the masks and the other 16 registers of AVX-512.
    StoresAvx512 = 4,
}

static VECTOR_SAVING: ProcessCell<VectorSaving> = ProcessCell::new(VectorSaving::Legacy);
static HANDLER: ProcessCell<Option<extern "C" fn(&mut ProbeFrame)>> = ProcessCell::new(None);

/// x87, SSE, AVX and AVX-512.
const VECTOR_COMPONENTS: u32 = 0xe7;
const UP_TO_AVX: u32 = 0x07;
/// x87, and the upper parts of the first 16 vector registers.
const RARE_COMPONENTS: u32 = 0x45;
/// The room for [`VECTOR_COMPONENTS`].
const VECTOR_ROOM: usize = 2_688;

/// Gives the address for probes to call, from where `handler` is called.
pub fn probe_hook(handler: extern "C" fn(&mut ProbeFrame)) -> usize {
    const OSXSAVE: u32 = 1 << 27;
    const XSAVEC: u32 = 1 << 1;
    const TELLS_USE: u32 = 1 << 2;
    // `cpuid` is slow in a virtual machine.
    if HANDLER.replace(Some(handler)).is_none() && __cpuid(1).ecx & OSXSAVE != 0 {
        let features = __cpuid_count(0xd, 1).eax;
        // SAFETY: `xgetbv` exists where `OSXSAVE` is set.
        VECTOR_SAVING.set(match unsafe { _xgetbv(0) } as u32 & VECTOR_COMPONENTS {
            _ if features & XSAVEC == 0 => VectorSaving::Extended,
            UP_TO_AVX if features & TELLS_USE != 0 => VectorSaving::Stores,
            VECTOR_COMPONENTS if features & TELLS_USE != 0 => VectorSaving::StoresAvx512,
            _ => VectorSaving::Compact,
        });
    }
    hook as *const () as usize
}

#[unsafe(naked)]
unsafe extern "C" fn hook() {
    naked_asm!(
        ".cfi_startproc",
        // For gdb's `next`, which looks here. Later on, unwinders get past the probe by way of its `Entry`.
        ".cfi_def_cfa_offset 136",
        ".cfi_offset rip, -136",
        // gdb steps over this instruction, and a `pushfq` here would save its trap flag.
        "nop",
        "pushfq",
        ".cfi_undefined rip",
        ".irp name, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rsp, rbx, rdx, rcx, rax",
        "push \\name",
        ".endr",
        "lea rax, [rsp + {frame} + {red_zone}]",
        "mov [rsp + 32], rax",
        "mov rbx, rsp",
        "sub rsp, {room}",
        "and rsp, -64",
        "cld",
        "xor edx, edx",
        // `xrstor` wants zeros in the rest of the header.
        ".irp offset, 512, 520, 528, 536, 544, 552, 560, 568",
        "mov [rsp + \\offset], rdx",
        ".endr",
        "mov rdi, rbx",
        "cmp byte ptr [rip + {saving}], 3",
        "jb 4f",
        "mov ecx, 1",
        "xgetbv",
        "test al, {rare}",
        "jnz 4f",
        "stmxcsr [rsp + 24]",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movaps [rsp + 160 + 16 * \\index], xmm\\index",
        ".endr",
        "mov eax, 0x02",
        "cmp byte ptr [rip + {saving}], 4",
        "jb 7f",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7",
        "kmovq [rsp + 576 + 8 * \\index], k\\index",
        ".endr",
        ".irp index, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
        "vmovaps [rsp + 640 + 64 * (\\index - 16)], zmm\\index",
        ".endr",
        "mov eax, 0xa2",
        "7:",
        // The header: which components have values, and which have room in the compact form.
        "mov [rsp + 512], rax",
        "bts rax, 63",
        "mov [rsp + 520], rax",
        "call [rip + {handler}]",
        "vzeroupper",
        "ldmxcsr [rsp + 24]",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movaps xmm\\index, [rsp + 160 + 16 * \\index]",
        ".endr",
        "cmp byte ptr [rip + {saving}], 4",
        "jb 3f",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7",
        "kmovq k\\index, [rsp + 576 + 8 * \\index]",
        ".endr",
        ".irp index, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
        "vmovaps zmm\\index, [rsp + 640 + 64 * (\\index - 16)]",
        ".endr",
        "3:",
        "mov rsp, rbx",
        // The slot of rsp goes to rbp, which then gets its own.
        ".irp name, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
        "pop \\name",
        ".endr",
        "popfq",
        "ret {red_zone}",
        "4:",
        "mov eax, {components}",
        "xor edx, edx",
        "cmp byte ptr [rip + {saving}], 1",
        "jb 5f",
        "je 8f",
        "xsavec64 [rsp]",
        "jmp 2f",
        "8:",
        "xsave64 [rsp]",
        "jmp 2f",
        "5:",
        "fxsave64 [rsp]",
        "2:",
        // Another thread must find the x87 stack empty.
        "test byte ptr [rsp + 512], 1",
        "jz 9f",
        "emms",
        "9:",
        "call [rip + {handler}]",
        "cmp byte ptr [rip + {saving}], 0",
        "je 6f",
        "mov eax, {components}",
        "xor edx, edx",
        "xrstor64 [rsp]",
        "jmp 3b",
        "6:",
        "fxrstor64 [rsp]",
        "jmp 3b",
        ".cfi_endproc",
        frame = const size_of::<ProbeFrame>(),
        red_zone = const RED_ZONE,
        room = const VECTOR_ROOM,
        components = const VECTOR_COMPONENTS,
        rare = const RARE_COMPONENTS,
        saving = sym VECTOR_SAVING,
        handler = sym HANDLER,
    )
}

/// Reads up to eight bytes that the program is about to use. None if the program is about to fault there.
#[inline]
pub fn try_load(address: u64, size: u64) -> Option<u64> {
    let bytes = address as usize..(address + size) as usize;
    // SAFETY: both ends can be read, and no page lies between them.
    let append = |value, byte| value << 8 | u64::from(unsafe { (byte as *const u8).read_volatile() });
    (super::can_read(bytes.start) && super::can_read(bytes.end - 1)).then(|| bytes.rev().fold(0, append))
}

impl SignalContext {
    /// Whether the processor could not fetch an instruction.
    pub fn is_fetch_fault(self) -> bool {
        const PAGE_FAULT: usize = 14;
        const FETCH: usize = 1 << 4;
        self.get(libc::REG_TRAPNO) == PAGE_FAULT && self.get(libc::REG_ERR) & FETCH != 0
    }
}

/// The library's own code, if it is linked into the program's file: `mk/prelink.sh` puts that in one section.
pub fn linked_code() -> Range<usize> {
    let (start, end);
    // SAFETY: reads two entries of the global offset table, which are null without that section.
    unsafe {
        asm!(
            ".weak __start_unthread_text, __stop_unthread_text",
            ".hidden __start_unthread_text, __stop_unthread_text",
            "mov {}, [rip + __start_unthread_text@GOTPCREL]",
            "mov {}, [rip + __stop_unthread_text@GOTPCREL]",
            out(reg) start, out(reg) end, options(pure, nomem, nostack, preserves_flags),
        )
    };
    start..end
}

/// The same for the library's variables, and else the address of its own ELF header.
pub fn linked_data() -> Result<Range<usize>, usize> {
    let (start, end, header): (usize, _, _);
    // SAFETY: as in `linked_code`.
    unsafe {
        asm!(
            ".weak __start_unthread_data, __stop_unthread_data",
            ".hidden __start_unthread_data, __stop_unthread_data, __ehdr_start",
            "mov {}, [rip + __start_unthread_data@GOTPCREL]",
            "mov {}, [rip + __stop_unthread_data@GOTPCREL]",
            "lea {}, [rip + __ehdr_start]",
            out(reg) start, out(reg) end, out(reg) header, options(pure, nomem, nostack, preserves_flags),
        )
    };
    if start == 0 { Err(header) } else { Ok(start..end) }
}
