//! Functions in executable memory, with the unwind tables that a linker would give them.

use std::arch::{asm, naked_asm};
use std::cell::{Cell, RefCell};
use std::slice;

use unthread_rewriter::copy::ThreadWords;
use unthread_rewriter::image::{Image, Segment};
use unthread_rewriter::module::Module;
use unthread_rewriter::patcher::{Coverage, Patcher, Probes, Sizes};
use unthread_rewriter::probe::{Kind, Probe, RETURN_TO_PROBE};

const CODE_SIZE: usize = 4096;
const AREA_OFFSET: usize = 2 * CODE_SIZE;
const MAPPING_SIZE: usize = 1 << 20;

/// A call of the hook: the kind, the instruction's offset in the code, and the address and the size of the access.
pub type Hit = (Kind, u64, u64, u64);

thread_local! {
    /// In the order of [`ThreadWords`].
    pub static WORDS: [Cell<i32>; 4] = const { [const { Cell::new(0) }; 4] };
    static HITS: RefCell<Vec<Hit>> = const { RefCell::new(Vec::new()) };
}

pub struct Loaded {
    memory: *mut u8,
}

impl Loaded {
    /// The functions follow each other with no padding.
    pub fn new(functions: &[&[u8]]) -> Loaded {
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC, libc::MAP_PRIVATE);
        // SAFETY: a new mapping, which nothing else uses.
        let memory = unsafe { libc::mmap(0 as _, MAPPING_SIZE, protection, flags | libc::MAP_ANONYMOUS, -1, 0) };
        let loaded = Loaded { memory: memory.cast() };
        loaded.write(loaded.address(), &functions.concat());
        loaded.write(loaded.address() + CODE_SIZE as u64, &unwind_tables(functions));
        loaded
    }

    pub fn address(&self) -> u64 {
        self.memory as u64
    }

    pub fn module(&self) -> Module<'_> {
        let segment = |offset: usize, is_executable| Segment {
            address: self.address() + offset as u64,
            // SAFETY: within the mapping.
            bytes: unsafe { slice::from_raw_parts(self.memory.add(offset), CODE_SIZE) },
            is_executable,
            is_writable: false,
        };
        let segments = vec![segment(0, true), segment(CODE_SIZE, false)];
        // A bias that is not zero says that the file is position-independent.
        let image = Image { unwind_index: segments[1].address, segments, bias: 1 << 62, ..Image::default() };
        Module::scan(image).expect("the unwind tables are readable")
    }

    pub fn patch(&self, probes: Probes) -> Coverage {
        let module = self.module();
        let (sizes, address) = (Sizes::of(&module, probes), self.address() + AREA_OFFSET as u64);
        let patcher = Patcher { module, address, sizes, thread_words: thread_words() };
        // SAFETY: a part of the mapping that nothing else refers to.
        let area = unsafe { slice::from_raw_parts_mut(address as *mut u8, sizes.area as usize) };
        patcher.set_hook(area, hook as *const () as u64);
        let patches = patcher.rewrite_page(area, self.address(), &|_| probes);
        patches.iter().for_each(|patch| self.write(patch.address, patch.bytes()));
        patcher.coverage(area)
    }

    /// Calls the first function with the address of `data`. Gives its result, and the calls of the hook.
    pub fn call(&self, data: &mut [u64]) -> (u64, Vec<Hit>) {
        // SAFETY: the tests write functions of this type, which stay within `data`.
        let result =
            unsafe { std::mem::transmute::<*mut u8, extern "C" fn(*mut u64) -> u64>(self.memory)(data.as_mut_ptr()) };
        let relative = |(kind, instruction, address, size): Hit| (kind, instruction - self.address(), address, size);
        (result, HITS.take().into_iter().map(relative).collect())
    }

    fn write(&self, address: u64, bytes: &[u8]) {
        // SAFETY: the callers stay within the mapping.
        unsafe { (address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the mapping any more.
        unsafe { libc::munmap(self.memory.cast(), MAPPING_SIZE) };
    }
}

/// `.eh_frame_hdr` and then `.eh_frame`, for code that begins `CODE_SIZE` bytes before them.
fn unwind_tables(functions: &[&[u8]]) -> Vec<u8> {
    const COMMON_ENTRY: [u8; 20] = [16, 0, 0, 0, 0, 0, 0, 0, 1, b'z', b'R', 0, 1, 0x78, 16, 1, 0x1b, 0, 0, 0];
    let frames = 12 + 8 * functions.len() as i32;
    let words = |words: &[i32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let mut index = [vec![1, 0x1b, 0x03, 0x3b], words(&[frames - 4, functions.len() as i32])].concat();
    let (mut entries, mut start) = (COMMON_ENTRY.to_vec(), -(CODE_SIZE as i32));
    for function in functions {
        let offset = entries.len() as i32;
        index.extend(words(&[start, frames + offset]));
        entries.extend(words(&[16, offset + 4, start - (frames + offset + 8), function.len() as i32, 0]));
        start += function.len() as i32;
    }
    [index, entries].concat()
}

fn thread_words() -> ThreadWords {
    let thread_pointer: u64;
    // SAFETY: the first word of a thread's descriptor points to it.
    unsafe { asm!("mov {}, fs:[0]", out(reg) thread_pointer) };
    let first = WORDS.with(|words| words.as_ptr() as u64).wrapping_sub(thread_pointer) as i32;
    ThreadWords {
        round_time_left: first,
        call_time_left: first + 4,
        probes_locked: first + 8,
        probes_plain: first + 12,
    }
}

/// Keeps the flags and the general registers, which are all that the tests' functions use.
#[unsafe(naked)]
extern "C" fn hook() {
    naked_asm!(
        "pushfq",
        ".irp name, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rsp, rbx, rdx, rcx, rax",
        "push \\name",
        ".endr",
        "mov rbx, rsp",
        "mov rdi, rsp",
        "mov rsi, [rsp + 136]",
        "and rsp, -16",
        "call {note}",
        "mov rsp, rbx",
        ".irp name, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
        "pop \\name",
        ".endr",
        "popfq",
        "ret 128",
        note = sym note,
    )
}

/// Sets each countdown to zero again, so that every visit calls the hook.
extern "C" fn note(registers: &[u64; 16], return_address: u64) {
    let at = return_address + RETURN_TO_PROBE as u64;
    // SAFETY: the description is there, and a plain access has a countdown.
    unsafe {
        let probe = (at as *const Probe).read_unaligned();
        match probe.kind() {
            Kind::Loop => WORDS.with(|words| words[0].set(0)),
            Kind::Call => WORDS.with(|words| words[1].set(0)),
            Kind::Locked => {}
            _ => (probe.countdown(at) as *mut i32).write(0),
        }
        let (address, size) = probe.access(at, registers);
        HITS.with_borrow_mut(|hits| hits.push((probe.kind(), probe.instruction(at), address, size)));
    }
}
