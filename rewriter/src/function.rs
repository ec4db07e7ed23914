//! Decodes one function, and refuses it unless every way into it is known.

use alloc::vec::Vec;
use core::ops::Range;

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, Mnemonic, OpKind, Register};

use crate::cost;
use crate::image::Image;
use crate::instruction::{self, ALL_FLAGS, Flow, FrameUse, Instruction};
use crate::module::Module;
use crate::probe::{Kind, Operand};

/// How far a two-byte jump reaches, with its own length.
const SHORT_REACH: u64 = 130;
const FUNCTION_ALIGNMENT: u64 = 16;

/// Why a function is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It is a table of jumps to other files, or is empty, and has nothing to probe.
    NothingToProbe,
    UnreadableUnwindEntry,
    /// Some bytes are no instruction that can be moved, or a jump leads into the middle of one.
    Undecodable,
    /// It holds data, or jumps to places that no table lists.
    UnknownEntries,
}

/// What a function calls, or jumps to as its last act.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    Direct(u64),
    /// Whatever the loader puts in this entry of the global offset table.
    Imported(u64),
}

pub struct Function<'a> {
    pub(crate) start: u64,
    /// With the padding after it that nothing else uses.
    pub(crate) bytes: &'a [u8],
    pub(crate) instructions: Vec<Instruction>,
    /// Blocks that nothing is known to lead to. They may be data, so their bytes have to stay.
    pub(crate) orphans: Vec<Range<usize>>,
}

fn decoder(bytes: &[u8], address: u64) -> Decoder<'_> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE)
}

/// Makes the decoder build its tables now, on the heap that is in use, and not at its first use.
pub fn build_decoder_tables() {
    decoder(&[], 0);
}

/// The kind, the address and the size of each access that the instruction in `code` is about to make, in the order of
/// their probes.
pub fn accesses_of(code: &[u8], address: u64, registers: &[u64; 16], thread_pointer: u64) -> Vec<(Kind, u64, u64)> {
    let decoded = decoder(code, address).decode();
    let operands = instruction::accesses(&decoded, &Image::default(), &mut InstructionInfoFactory::new());
    let describe = |operand: Operand| {
        let (address, size) = operand.access(address, registers);
        (operand.kind(), address.wrapping_add(if operand.is_thread_local() { thread_pointer } else { 0 }), size)
    };
    operands.into_iter().rev().flatten().map(describe).collect()
}

impl<'a> Function<'a> {
    /// `original` gives the bytes that [`Module::bytes_of`] had for a function before any were replaced.
    pub fn decode(
        module: &Module<'_>,
        index: usize,
        original: &dyn Fn(usize) -> &'a [u8],
    ) -> Result<Function<'a>, Refusal> {
        let description = module.unwind.describe(index, &module.image).ok_or(Refusal::UnreadableUnwindEntry)?;
        let Range { start, end } = description.range;
        let bytes = original(index);
        let body = bytes.get(..end.wrapping_sub(start) as usize).ok_or(Refusal::UnreadableUnwindEntry)?;
        if body.is_empty() || is_linkage_table(body) {
            return Err(Refusal::NothingToProbe);
        }
        if module.is_computed(start + 1..end) {
            return Err(Refusal::UnknownEntries);
        }
        let mut function = Function { start, bytes: body, instructions: Vec::new(), orphans: Vec::new() };
        let mut entries = function.decode_instructions(module)?;
        entries.extend(description.landing_pads);
        entries.extend(function.short_jumps_from_neighbours(module, index, original));
        function.mark_entries(module, &entries);
        function.link_jumps(module)?;
        function.find_orphans()?;
        function.find_live_flags(module);
        cost::estimate(&mut function.instructions);
        function.claim_padding(bytes);
        Ok(function)
    }

    pub fn range(&self) -> Range<u64> {
        self.start..self.instructions.last().map_or(self.start, Instruction::end)
    }

    /// Whether it has a loop or a locked instruction, which are the probes that every run has.
    pub fn has_loop_or_lock(&self) -> bool {
        self.instructions.iter().any(|instruction| instruction.counts_round) || self.has_lock()
    }

    pub fn has_probes(&self) -> bool {
        self.instructions.iter().any(Instruction::has_probe)
    }

    /// Those that can be told from the code, in order and with repeats.
    pub fn callees(&self, module: &Module<'_>) -> impl Iterator<Item = Callee> {
        self.instructions.iter().filter_map(|instruction| match instruction.flow {
            Flow::Call | Flow::Leave if instruction.relative_at != 0 => Some(Callee::Imported(instruction.target)),
            Flow::Call | Flow::Jump if instruction.target != 0 && instruction.inner_target.is_none() => {
                let slot = imported_slot(module.image.bytes_from(instruction.target), instruction.target);
                Some(slot.map_or(Callee::Direct(instruction.target), Callee::Imported))
            }
            _ => None,
        })
    }

    pub fn has_lock(&self) -> bool {
        self.instructions.iter().flat_map(Instruction::operands).any(|operand| operand.kind() == Kind::Locked)
    }

    pub(crate) fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    pub(crate) fn bytes_of(&self, instruction: &Instruction) -> &'a [u8] {
        &self.bytes[(instruction.address - self.start) as usize..][..instruction.length.into()]
    }

    /// Gives the constants that may be addresses of the function's labels.
    fn decode_instructions(&mut self, module: &Module<'_>) -> Result<Vec<u64>, Refusal> {
        let range = self.start..self.start + self.bytes.len() as u64;
        let (mut decoder, mut decoded) = (decoder(self.bytes, self.start), iced_x86::Instruction::default());
        let (mut factory, mut frame, mut labels) = (InstructionInfoFactory::new(), FrameUse::default(), Vec::new());
        self.instructions.reserve(self.bytes.len() / 3);
        while decoder.can_decode() {
            decoder.decode_out(&mut decoded);
            let mut instruction =
                Instruction::new(&decoded, || decoder.get_constant_offsets(&decoded)).ok_or(Refusal::Undecodable)?;
            if instruction.relative_at != 0 && instruction.target != self.start && range.contains(&instruction.target) {
                return Err(Refusal::UnknownEntries);
            }
            if instruction.flow == Flow::Next {
                instruction.accesses = instruction::accesses(&decoded, &module.image, &mut factory);
                frame.observe(&decoded);
            }
            if instruction.flow == Flow::Call {
                labels.extend(Some(instruction.target).filter(|target| range.contains(target)));
            } else if module.image.bias == 0 && decoded.mnemonic() == Mnemonic::Mov {
                labels.extend(decoded.try_immediate(1).ok().filter(|constant| range.contains(constant)));
            }
            self.instructions.push(instruction);
        }
        for access in self.instructions.iter_mut().flat_map(|instruction| &mut instruction.accesses) {
            access.take_if(|operand| frame.is_private(*operand));
        }
        Ok(labels)
    }

    /// Hand-written functions share their tails. The module's scan cannot see such jumps, as any two bytes might be one.
    fn short_jumps_from_neighbours(
        &self,
        module: &Module<'_>,
        index: usize,
        original: &dyn Fn(usize) -> &'a [u8],
    ) -> Vec<u64> {
        let range = self.range();
        let near = range.start.saturating_sub(SHORT_REACH)..range.end + SHORT_REACH;
        let is_inside = |target: u64| target > range.start && target < range.end && self.index_of(target).is_some();
        let mut targets = Vec::new();
        for neighbour in module.functions_in(near.clone()).filter(|&neighbour| neighbour != index) {
            let (start, bytes) = (module.bytes_of(neighbour).0, original(neighbour));
            let pairs = bytes.windows(2).zip(start..near.end).skip(near.start.saturating_sub(start) as usize);
            let mut jumps = pairs.filter(|(pair, _)| matches!(pair[0], 0x70..=0x7f | 0xe0..=0xe3 | 0xeb));
            if jumps.any(|(pair, at)| is_inside((at + 2).wrapping_add_signed((pair[1] as i8).into()))) {
                let decoded = decoder(bytes, start).into_iter().take_while(|decoded| decoded.ip() < near.end);
                targets.extend(decoded.map(|decoded| decoded.near_branch_target()).filter(|&target| is_inside(target)));
            }
        }
        targets
    }

    fn mark_entries(&mut self, module: &Module<'_>, entries: &[u64]) {
        for &entry in entries {
            if let Some(index) = self.index_of(entry) {
                self.instructions[index].is_entry = true;
            }
        }
        // Such a jump may close a loop whose head we cannot tell, as in an interpreter.
        let has_table = self.instructions[1..].iter().any(|instruction| module.is_referenced(instruction.address));
        let mut follows_call = true;
        for instruction in &mut self.instructions {
            instruction.is_entry |= follows_call || module.is_referenced(instruction.address);
            instruction.counts_round = instruction.flow == Flow::Indirect && has_table;
            follows_call = instruction.flow == Flow::Call;
        }
    }

    /// Also marks the loops. Each has a jump backwards, or a jump up from a cold part that the compiler has split off.
    fn link_jumps(&mut self, module: &Module<'_>) -> Result<(), Refusal> {
        for index in 0..self.instructions.len() {
            let Instruction { flow, target, .. } = self.instructions[index];
            if !flow.has_target() {
                continue;
            }
            if self.range().contains(&target) {
                let inner = self.index_of(target).ok_or(Refusal::Undecodable)?;
                self.instructions[index].inner_target = Some(inner as u32);
                self.instructions[inner].counts_round |= inner <= index;
            } else if target > self.start && is_inside_a_function(module, target) {
                self.instructions[index].counts_round = true;
            }
        }
        Ok(())
    }

    fn find_orphans(&mut self) -> Result<(), Refusal> {
        let mut is_reached: Vec<bool> = self.instructions.iter().map(|instruction| instruction.is_entry).collect();
        for target in self.instructions.iter().filter_map(|instruction| instruction.inner_target) {
            is_reached[target as usize] = true;
        }
        let mut falls_in = true;
        for (index, instruction) in self.instructions.iter().enumerate() {
            let is_reached = is_reached[index] || falls_in;
            match self.orphans.last_mut() {
                _ if is_reached => {}
                Some(orphan) if orphan.end == index => orphan.end += 1,
                _ if instruction.is_padding => {}
                _ => self.orphans.push(index..index + 1),
            }
            falls_in = is_reached && instruction.flow.falls_through();
        }
        // A table of a kind that we do not know may lead to these blocks, and then to others too.
        let jumps_anywhere = self.instructions.iter().any(|instruction| instruction.flow == Flow::Indirect);
        if jumps_anywhere && !self.orphans.is_empty() { Err(Refusal::UnknownEntries) } else { Ok(()) }
    }

    /// No convention passes flags to a function or back.
    fn find_live_flags(&mut self, module: &Module<'_>) {
        let mut has_changed = true;
        while core::mem::take(&mut has_changed) {
            let mut live_after = ALL_FLAGS;
            for index in (0..self.instructions.len()).rev() {
                let instruction = &self.instructions[index];
                let at_target = match (instruction.flow, instruction.inner_target) {
                    (_, Some(target)) => self.instructions[target as usize].live_flags,
                    (Flow::Indirect, _) => ALL_FLAGS,
                    (flow, _) if flow.has_target() && is_inside_a_function(module, instruction.target) => ALL_FLAGS,
                    _ => 0,
                };
                let goes_on = instruction.flow.falls_through() && instruction.flow != Flow::Call;
                let live = (at_target | if goes_on { live_after } else { 0 }) & !instruction.flags_written;
                live_after = live | instruction.flags_read;
                has_changed |= instruction.counts_round && instruction.live_flags != live_after;
                self.instructions[index].live_flags = live_after;
            }
        }
    }

    /// A function of three bytes has room for a jump only with the padding after it.
    fn claim_padding(&mut self, up_to_next: &'a [u8]) {
        let end = self.range().end;
        let aligned = ((end.next_multiple_of(FUNCTION_ALIGNMENT) - self.start) as usize).min(up_to_next.len());
        let is_padding = |decoded: iced_x86::Instruction| matches!(decoded.mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
        let falls_out = self.instructions.last().is_some_and(|last| last.flow.falls_through());
        if !falls_out && decoder(&up_to_next[self.bytes.len()..aligned], end).into_iter().all(is_padding) {
            self.bytes = &up_to_next[..aligned];
        }
    }
}

fn is_inside_a_function(module: &Module<'_>, address: u64) -> bool {
    !module.is_function_start(address) && imported_slot(module.image.bytes_from(address), address).is_none()
}

/// The entry of the global offset table that the code in `bytes` at once jumps through.
fn imported_slot(bytes: &[u8], address: u64) -> Option<u64> {
    let first = first_working_instruction(bytes, address)?;
    (first.mnemonic() == Mnemonic::Jmp && first.memory_base() == Register::RIP).then(|| first.memory_displacement64())
}

/// Whether `bytes` begin as a procedure linkage table does. Its lazy binding would count as a loop in some runs only.
fn is_linkage_table(bytes: &[u8]) -> bool {
    first_working_instruction(bytes, 0).is_some_and(|first| {
        matches!(first.mnemonic(), Mnemonic::Push | Mnemonic::Jmp)
            && first.op0_kind() == OpKind::Memory
            && first.memory_base() == Register::RIP
    })
}

fn first_working_instruction(bytes: &[u8], address: u64) -> Option<iced_x86::Instruction> {
    // mold's stubs put their number in r11.
    let is_prelude = |decoded: &iced_x86::Instruction| {
        decoded.mnemonic() == Mnemonic::Endbr64
            || decoded.op0_register() == Register::R11D && decoded.op1_kind() == OpKind::Immediate32
    };
    decoder(bytes, address).into_iter().find(|decoded| !is_prelude(decoded))
}
