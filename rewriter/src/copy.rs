//! Writes the probed copies of a function.
//!
//! The *light* copy has probes at loops, calls and locked instructions. The *full* copy has one at every plain access
//! too. A word of the running thread's TLS selects the copy at each entry, so a run chooses without changing code.
//!
//! A probe is a countdown or a test in line. Its rare branch leads to a stub after the copies:
//!
//! ```text
//!   lea  rsp, [rsp - 128]      step over the red zone
//!   call [hook]                keeps every register, and returns with `ret 128`
//!   jmp  the copy
//!   the Probe's description
//! ```

use alloc::vec::Vec;

use crate::cost::BYTES_PER_NANOSECOND;
use crate::function::Function;
use crate::instruction::{CARRY_FLAG, Flow, Instruction};
use crate::probe::{Kind, Operand, Probe, RETURN_TO_PROBE};
use crate::redirect::{self, LONG_JUMP, Redirect, SHORT_JUMP};

/// The size of a countdown, and of each word in [`Layout::thread_words`].
pub const WORD_SIZE: u64 = 4;
/// Copies start at multiples of this.
pub const ALIGNMENT: u64 = 16;

const JUMP: &[u8] = &[0xe9];
const SHORT_JUMP_OPCODE: u8 = 0xeb;
const JUMP_IF_NEGATIVE: &[u8] = &[0x0f, 0x88];
const JUMP_IF_NOT_ZERO: &[u8] = &[0x0f, 0x85];
const JUMP_IF_RCX_IS_ZERO: u8 = 0xe3;
const CALL_THROUGH_POINTER: &[u8] = &[0xff, 0x15];
const JUMP_THROUGH_POINTER: &[u8] = &[0xff, 0x25];
const PUSH_CONSTANT: &[u8] = &[0x68];
/// `mov dword [rsp + 4], constant`
const SET_HIGH_HALF_OF_TOP: &[u8] = &[0xc7, 0x44, 0x24, 0x04];
/// `lea rsp, [rsp - 128]`
const SKIP_RED_ZONE: &[u8] = &[0x48, 0x8d, 0x64, 0x24, 0x80];
const PUSH_RCX: &[u8] = &[0x51];
/// `pop rcx; lea rsp, [rsp + 128]`
const RESTORE_RCX: &[u8] = &[0x59, 0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0];
/// `lea ecx, [rcx - 1]`
const DECREMENT_ECX: &[u8] = &[0x8d, 0x49, 0xff];
/// `shr rcx, constant`
const SHIFT_RCX_RIGHT: &[u8] = &[0x48, 0xc1, 0xe9];

/// Instructions on a word in memory: the opcode, and the register field of the byte after it.
const DECREMENT: [u8; 2] = [0xff, 1];
const SUBTRACT_BYTE: [u8; 2] = [0x83, 5];
const SUBTRACT: [u8; 2] = [0x81, 5];
const SUBTRACT_ECX: [u8; 2] = [0x29, 1];
const COMPARE_WITH_BYTE: [u8; 2] = [0x83, 7];
const LOAD_ECX: [u8; 2] = [0x8b, 1];
const STORE_ECX: [u8; 2] = [0x89, 1];

/// The words that each thread has for the probes, as offsets from its thread pointer.
#[derive(Clone, Copy, Debug)]
pub struct ThreadWords {
    /// For how many more nanoseconds rounds of loops pass before one calls the hook.
    pub round_time_left: i32,
    /// The same for calls.
    pub call_time_left: i32,
    /// Unless it is zero, locked instructions call the hook.
    pub probes_locked: i32,
    /// Unless it is zero, the thread runs the full copies.
    pub probes_plain: i32,
}

/// Where things are. All of the addresses have to be within 2 GiB of the function and of what it refers to.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub code: u64,
    /// Room for a countdown for each plain access, in memory that starts as zeros. None leaves out the full copy.
    /// A probe whose countdown is zero calls the hook, which has to set it again, to zero or more.
    pub countdowns: Option<u64>,
    /// The address of a pointer to the hook.
    pub hook: u64,
    pub thread_words: ThreadWords,
}

/// Bytes to write over the original.
#[derive(Clone, Copy, Debug)]
pub struct Patch {
    pub address: u64,
    bytes: [u8; LONG_JUMP],
    length: usize,
}

impl Patch {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

pub struct Rewritten {
    /// To be put at [`Layout::code`].
    pub code: Vec<u8>,
    pub patches: Vec<Patch>,
    /// How many countdowns the full copy uses.
    pub countdowns: u32,
    /// Whether some instruction may run without its probe.
    pub misses_probes: bool,
    /// For each instruction of each copy in turn.
    positions: Vec<Position>,
}

/// Offsets in the new code.
#[derive(Clone, Copy)]
struct Position {
    probes: u32,
    instruction: u32,
}

impl Rewritten {
    /// The original address of the instruction that `offset` in the new code is part of, or is a probe for.
    pub fn original_of(&self, function: &Function<'_>, offset: u64) -> u64 {
        let position = self.positions.partition_point(|position| u64::from(position.probes) <= offset);
        function.instructions[position.saturating_sub(1) % function.instructions.len()].address
    }

    /// The offset of the instruction at the original `address`, past its probes, in the full or the light copy.
    pub fn copy_of(&self, function: &Function<'_>, address: u64, full: bool) -> Option<u64> {
        let first = if full { self.positions.len() - function.instructions.len() } else { 0 };
        Some(self.positions[first + function.index_of(address)?].instruction.into())
    }
}

/// None if some address is out of reach.
pub fn rewrite(function: &Function<'_>, layout: &Layout) -> Option<Rewritten> {
    let plan = redirect::plan(function);
    let code = Vec::with_capacity(function.bytes.len() * if layout.countdowns.is_some() { 8 } else { 2 });
    let mut writer = Writer { function, layout, code, stubs: Vec::new(), countdowns: 0, is_in_reach: true };
    let mut positions = writer.write_copy(&plan.stays, false);
    if layout.countdowns.is_some() {
        positions.extend(writer.write_copy(&plan.stays, true));
    }
    let mut patches = Vec::new();
    plan.redirects.iter().for_each(|&redirect| writer.write_redirect(redirect, &positions, &mut patches));
    core::mem::take(&mut writer.stubs).into_iter().for_each(|stub| writer.write_stub(stub));
    let Writer { code, countdowns, is_in_reach, .. } = writer;
    is_in_reach.then_some(Rewritten { code, patches, countdowns, misses_probes: plan.misses_probes, positions })
}

#[derive(Clone, Copy)]
enum Word {
    OfThread(i32),
    At(u64),
}

struct Stub {
    /// Where the jump to the stub ends, and where the copy goes on.
    jump_end: usize,
    resume: usize,
    instruction: u64,
    countdown: u64,
    operand: Operand,
}

struct Writer<'a> {
    function: &'a Function<'a>,
    layout: &'a Layout,
    code: Vec<u8>,
    stubs: Vec<Stub>,
    countdowns: u32,
    is_in_reach: bool,
}

impl Writer<'_> {
    fn address_of(&self, offset: usize) -> u64 {
        self.layout.code + offset as u64
    }

    fn put(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    fn distance(&mut self, from: u64, to: u64) -> i32 {
        let distance = i32::try_from(to.wrapping_sub(from) as i64);
        self.is_in_reach &= distance.is_ok();
        distance.unwrap_or(0)
    }

    /// Writes an instruction that ends with a distance to `target`, and gives the offset of its end.
    fn put_relative(&mut self, opcode: &[u8], target: u64) -> usize {
        self.put(opcode);
        let distance = self.distance(self.address_of(self.code.len() + 4), target);
        self.put(&distance.to_le_bytes());
        self.code.len()
    }

    /// Writes a jump whose target [`Writer::aim`] sets later.
    fn put_open_jump(&mut self, opcode: &[u8]) -> usize {
        self.put_relative(opcode, self.layout.code)
    }

    fn aim(&mut self, jump_end: usize, target: usize) {
        self.code[jump_end - 4..jump_end].copy_from_slice(&(target.wrapping_sub(jump_end) as i32).to_le_bytes());
    }

    fn put_on_word(&mut self, [opcode, register]: [u8; 2], word: Word) {
        match word {
            Word::OfThread(offset) => {
                self.put(&[0x64, opcode, register << 3 | 4, 0x25]);
                self.put(&offset.to_le_bytes());
            }
            Word::At(address) => _ = self.put_relative(&[opcode, register << 3 | 5], address),
        }
    }

    /// Loads `word` into rcx, which can be tested without a change to the flags.
    fn put_borrow_rcx(&mut self, word: Word) {
        self.put(SKIP_RED_ZONE);
        self.put(PUSH_RCX);
        self.put_on_word(LOAD_ECX, word);
    }

    /// Writes an open jump that is taken unless the thread's word is zero.
    fn put_test(&mut self, offset: i32, live_flags: u8) -> usize {
        if live_flags == 0 {
            self.put_on_word(COMPARE_WITH_BYTE, Word::OfThread(offset));
            self.put(&[0]);
            return self.put_open_jump(JUMP_IF_NOT_ZERO);
        }
        self.put_borrow_rcx(Word::OfThread(offset));
        self.put(&[JUMP_IF_RCX_IS_ZERO, (RESTORE_RCX.len() + LONG_JUMP) as u8]);
        self.put(RESTORE_RCX);
        let jump_end = self.put_open_jump(JUMP);
        self.put(RESTORE_RCX);
        jump_end
    }

    /// Counts `word` down, and writes an open jump that is taken if it was zero.
    fn put_countdown(&mut self, word: Word, live_flags: u8) -> usize {
        if live_flags & !CARRY_FLAG == 0 {
            self.put_on_word(DECREMENT, word);
            return self.put_open_jump(JUMP_IF_NEGATIVE);
        }
        self.put_borrow_rcx(word);
        self.put(&[JUMP_IF_RCX_IS_ZERO, 0]);
        let skipped_from = self.code.len();
        self.put(DECREMENT_ECX);
        self.put_on_word(STORE_ECX, word);
        self.put(RESTORE_RCX);
        self.put(&[SHORT_JUMP_OPCODE, (RESTORE_RCX.len() + LONG_JUMP) as u8]);
        self.code[skipped_from - 1] = (self.code.len() - skipped_from) as u8;
        self.put(RESTORE_RCX);
        self.put_open_jump(JUMP)
    }

    /// Takes `time` off the thread's word, and writes an open jump that is taken if less was left.
    fn put_charge(&mut self, offset: i32, time: u16, live_flags: u8) -> usize {
        let word = Word::OfThread(offset);
        match i8::try_from(time) {
            // A subtraction would change flags that the code still needs. Such loops are rare, and short.
            _ if live_flags != 0 => return self.put_countdown(word, live_flags),
            Ok(time) => {
                self.put_on_word(SUBTRACT_BYTE, word);
                self.put(&time.to_le_bytes());
            }
            Err(_) => {
                self.put_on_word(SUBTRACT, word);
                self.put(&u32::from(time).to_le_bytes());
            }
        }
        self.put_open_jump(JUMP_IF_NEGATIVE)
    }

    /// Takes the time for rcx items of `size` bytes off the thread's word for calls. The flags must be dead.
    fn put_charge_for_repeats(&mut self, size: u8) {
        self.put(SKIP_RED_ZONE);
        self.put(PUSH_RCX);
        self.put(SHIFT_RCX_RIGHT);
        self.put(&[(BYTES_PER_NANOSECOND / u32::from(size)).ilog2() as u8]);
        self.put_on_word(SUBTRACT_ECX, Word::OfThread(self.layout.thread_words.call_time_left));
        self.put(RESTORE_RCX);
    }

    fn put_probe(&mut self, instruction: &Instruction, operand: Operand, is_full: bool) {
        let (words, live_flags) = (self.layout.thread_words, instruction.live_flags);
        let mut countdown = instruction.address;
        let jump_end = match (operand.kind(), self.layout.countdowns) {
            (Kind::Loop, _) => self.put_charge(words.round_time_left, instruction.round_time, live_flags),
            (Kind::Call, _) => self.put_charge(words.call_time_left, instruction.call_time, live_flags),
            (Kind::Locked, _) => self.put_test(words.probes_locked, live_flags),
            (_, Some(first)) if is_full => {
                countdown = first + u64::from(self.countdowns) * WORD_SIZE;
                self.countdowns += 1;
                self.put_countdown(Word::At(countdown), live_flags)
            }
            _ => return,
        };
        self.stubs.push(Stub {
            jump_end,
            resume: self.code.len(),
            instruction: instruction.address,
            countdown,
            operand,
        });
    }

    fn write_copy(&mut self, stays: &[bool], is_full: bool) -> Vec<Position> {
        let function = self.function;
        let (mut positions, mut jumps) = (Vec::with_capacity(2 * function.instructions.len()), Vec::new());
        for (instruction, &stays) in function.instructions.iter().zip(stays) {
            let probes = self.code.len() as u32;
            if instruction.counts_round {
                self.put_probe(instruction, Operand::LOOP, is_full);
            }
            if instruction.call_time != 0 {
                instruction.repeated_size().inspect(|&size| self.put_charge_for_repeats(size));
                self.put_probe(instruction, Operand::CALL, is_full);
            }
            // A string move reads its second operand before it writes its first.
            for operand in instruction.accesses.into_iter().rev().flatten() {
                self.put_probe(instruction, operand, is_full);
            }
            positions.push(Position { probes, instruction: self.code.len() as u32 });
            self.put_instruction(instruction, stays);
            jumps.extend(instruction.inner_target.map(|target| (self.code.len(), target as usize)));
        }
        self.put_relative(JUMP, function.range().end);
        jumps.into_iter().for_each(|(jump_end, target)| self.aim(jump_end, positions[target].probes as usize));
        positions
    }

    fn put_instruction(&mut self, instruction: &Instruction, stays: bool) {
        let bytes = self.function.bytes_of(instruction);
        match instruction.flow {
            Flow::Call if stays => _ = self.put_relative(JUMP, instruction.address),
            Flow::Call => {
                let return_address = instruction.end().to_le_bytes();
                let (low, high) = return_address.split_at(4);
                [PUSH_CONSTANT, low, SET_HIGH_HALF_OF_TOP, high].into_iter().for_each(|part| self.put(part));
                let jump = if instruction.relative_at == 0 { JUMP } else { JUMP_THROUGH_POINTER };
                self.put_relative(jump, instruction.target);
            }
            Flow::Jump => _ = self.put_relative(JUMP, instruction.target),
            Flow::Branch(condition) => _ = self.put_relative(&[0x0f, 0x80 | condition], instruction.target),
            Flow::ShortBranch => {
                self.put(&bytes[..bytes.len() - 1]);
                self.put(&[SHORT_JUMP as u8, SHORT_JUMP_OPCODE, LONG_JUMP as u8]);
                self.put_relative(JUMP, instruction.target);
            }
            Flow::Next | Flow::Leave | Flow::Indirect => {
                let displacement = self.code.len() + usize::from(instruction.relative_at);
                self.put(bytes);
                if instruction.relative_at != 0 {
                    let distance = self.distance(self.address_of(self.code.len()), instruction.target);
                    self.code[displacement..][..4].copy_from_slice(&distance.to_le_bytes());
                }
            }
        }
    }

    fn write_redirect(
        &mut self,
        Redirect { entry, offset }: Redirect,
        positions: &[Position],
        patches: &mut Vec<Patch>,
    ) {
        let instructions = &self.function.instructions;
        let mut target = self.address_of(positions[entry].probes as usize);
        if let Some(full) = positions.get(instructions.len() + entry) {
            let selector = self.address_of(self.code.len());
            let jump_end = self.put_test(self.layout.thread_words.probes_plain, instructions[entry].live_flags);
            self.aim(jump_end, full.probes as usize);
            self.put_relative(JUMP, target);
            target = selector;
        }
        let address = self.function.start + offset as u64;
        let [a, b, c, d] = self.distance(address + LONG_JUMP as u64, target).to_le_bytes();
        patches.push(Patch { address, bytes: [JUMP[0], a, b, c, d], length: LONG_JUMP });
        let entry = instructions[entry].address;
        if entry != address {
            let distance = address.wrapping_sub(entry + SHORT_JUMP as u64) as u8;
            patches.push(Patch { address: entry, bytes: [SHORT_JUMP_OPCODE, distance, 0, 0, 0], length: SHORT_JUMP });
        }
    }

    fn write_stub(&mut self, Stub { jump_end, resume, instruction, countdown, operand }: Stub) {
        self.aim(jump_end, self.code.len());
        self.put(SKIP_RED_ZONE);
        let return_offset = self.put_relative(CALL_THROUGH_POINTER, self.layout.hook);
        self.put_relative(JUMP, self.address_of(resume));
        let at = self.address_of(return_offset + RETURN_TO_PROBE);
        let probe =
            Probe { instruction: self.distance(at, instruction), countdown: self.distance(at, countdown), operand };
        self.put(bytemuck::bytes_of(&probe));
    }
}
