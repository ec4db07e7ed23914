//! One instruction, reduced to what copying and probing need.

use iced_x86::{ConstantOffsets, FlowControl, InstructionInfoFactory, InstructionInfoOptions, Mnemonic, OpAccess};
use iced_x86::{OpKind, Register, RflagsBits};

use crate::image::Image;
use crate::probe::{Kind, Operand, register};

/// The status flags, as bits of [`RflagsBits`].
pub const ALL_FLAGS: u8 =
    (RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF) as u8;
pub const CARRY_FLAG: u8 = RflagsBits::CF as u8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// A call or a system call. It runs in the original, since others see the address after it.
    Call,
    /// A return, a trap, or a jump through the global offset table.
    Leave,
    /// A jump to a computed address.
    Indirect,
    Jump,
    /// A conditional jump, with the encoding of its condition.
    Branch(u8),
    /// `loop` or `jrcxz`, which have no long form.
    ShortBranch,
}

impl Flow {
    pub fn falls_through(self) -> bool {
        !matches!(self, Flow::Leave | Flow::Indirect | Flow::Jump)
    }

    pub fn has_target(self) -> bool {
        matches!(self, Flow::Jump | Flow::Branch(_) | Flow::ShortBranch)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
    /// Where a direct jump or call leads, or else what the instruction addresses relative to itself.
    pub target: u64,
    /// The index of the instruction at `target`, for a jump within the function.
    pub inner_target: Option<u32>,
    /// Where the displacement is within the instruction, if that counts from the instruction; otherwise zero.
    pub relative_at: u8,
    pub flags_read: u8,
    pub flags_written: u8,
    /// The flags whose values before the instruction may still be used.
    pub live_flags: u8,
    /// It does nothing or only traps, so it hides no code if nothing leads to it.
    pub is_padding: bool,
    /// Control can come here from outside the function's own jumps.
    pub is_entry: bool,
    pub counts_round: bool,
    /// The nanoseconds that are charged here for a round, and for the way to a call or a return. Zero is no charge.
    pub round_time: u16,
    pub call_time: u16,
    pub accesses: [Option<Operand>; 2],
}

impl Instruction {
    /// None for an instruction that cannot be moved.
    pub fn new(decoded: &iced_x86::Instruction, offsets: impl FnOnce() -> ConstantOffsets) -> Option<Instruction> {
        let is_relative = decoded.memory_base() == Register::RIP;
        let flow = match decoded.flow_control() {
            _ if decoded.is_invalid() || decoded.memory_base() == Register::EIP => return None,
            FlowControl::Next if decoded.mnemonic() == Mnemonic::Hlt => Flow::Leave,
            FlowControl::Next | FlowControl::Interrupt => Flow::Next,
            FlowControl::Call | FlowControl::IndirectCall => Flow::Call,
            FlowControl::Return | FlowControl::Exception => Flow::Leave,
            FlowControl::IndirectBranch if is_relative => Flow::Leave,
            FlowControl::IndirectBranch => Flow::Indirect,
            FlowControl::UnconditionalBranch => Flow::Jump,
            FlowControl::ConditionalBranch if decoded.is_jcc_short_or_near() => {
                Flow::Branch(decoded.condition_code() as u8 - 1)
            }
            FlowControl::ConditionalBranch => Flow::ShortBranch,
            FlowControl::XbeginXabortXend => return None,
        };
        // A shift by a count of zero keeps the flags.
        let may_keep_flags = decoded.op_count() > 1 && decoded.op_register(decoded.op_count() - 1) == Register::CL;
        Some(Instruction {
            address: decoded.ip(),
            length: decoded.len() as u8,
            flow,
            target: if is_relative { decoded.memory_displacement64() } else { decoded.near_branch_target() },
            inner_target: None,
            relative_at: if is_relative { offsets().displacement_offset() as u8 } else { 0 },
            flags_read: decoded.rflags_read() as u8 & ALL_FLAGS,
            flags_written: if may_keep_flags { 0 } else { decoded.rflags_modified() as u8 & ALL_FLAGS },
            live_flags: 0,
            is_padding: matches!(decoded.mnemonic(), Mnemonic::Nop | Mnemonic::Int3 | Mnemonic::Ud2),
            is_entry: false,
            counts_round: false,
            round_time: 0,
            call_time: 0,
            accesses: [None; 2],
        })
    }

    pub fn end(&self) -> u64 {
        self.address + u64::from(self.length)
    }

    /// Whether it calls a fixed address, or one that is stored at a fixed address.
    pub fn is_plain_call(&self) -> bool {
        self.flow == Flow::Call && self.target != 0
    }

    pub fn operands(&self) -> impl Iterator<Item = Operand> {
        self.accesses.into_iter().flatten()
    }

    /// The size of the items that it moves or fills, if it has a `rep` prefix.
    pub fn repeated_size(&self) -> Option<u8> {
        self.operands().find(|operand| operand.details & Operand::REPEATED != 0).map(|operand| operand.size)
    }

    pub fn has_probe(&self) -> bool {
        self.counts_round || self.operands().next().is_some()
    }
}

fn encoding(register: Register) -> Option<u8> {
    match register {
        Register::None => Some(register::NONE),
        Register::RIP => Some(register::INSTRUCTION),
        _ => register.is_gpr64().then(|| register.number() as u8),
    }
}

/// The accesses of an instruction to memory that another thread could change or see.
pub fn accesses(
    decoded: &iced_x86::Instruction,
    image: &Image<'_>,
    factory: &mut InstructionInfoFactory,
) -> [Option<Operand>; 2] {
    use Mnemonic::{Rdpid, Rdpmc, Rdrand, Rdseed, Rdtsc, Rdtscp};
    // A loop that reads these may end although no memory changes, so each gets a probe, as a read of nothing.
    if matches!(decoded.mnemonic(), Rdtsc | Rdtscp | Rdpmc | Rdpid | Rdrand | Rdseed) {
        return [Some(Operand::NO_MEMORY), None];
    }
    let is_memory = |&operand: &u32| {
        matches!(decoded.op_kind(operand), OpKind::Memory | OpKind::MemorySegRSI | OpKind::MemoryESRDI)
    };
    let mut operands = (0..decoded.op_count()).filter(is_memory).peekable();
    // Variables lie below the thread pointer. Above it are glibc's own words, such as the stack's canary.
    let is_private = match decoded.segment_prefix() {
        Register::FS => {
            let is_fixed = (decoded.memory_base(), decoded.memory_index()) == (Register::None, Register::None);
            is_fixed && decoded.memory_displacement64() as i64 >= 0
        }
        segment => segment == Register::GS,
    };
    if operands.peek().is_none() || is_private || matches!(decoded.mnemonic(), Mnemonic::Lea | Mnemonic::Nop) {
        return [None; 2];
    }
    let options = InstructionInfoOptions::NO_MEMORY_USAGE | InstructionInfoOptions::NO_REGISTER_USAGE;
    let info = factory.info_options(decoded, options);
    core::array::from_fn(|_| {
        let operand = operands.next()?;
        describe(decoded, decoded.op_kind(operand), kind_of(decoded, info.op_access(operand))?, image)
    })
}

fn kind_of(decoded: &iced_x86::Instruction, access: OpAccess) -> Option<Kind> {
    // `lock or $0, (%rsp)` is how compilers write a fence.
    let is_fence = decoded.memory_base() == Register::RSP
        && matches!(decoded.mnemonic(), Mnemonic::Or | Mnemonic::Add)
        && decoded.try_immediate(1).is_ok_and(|value| value == 0);
    // These may reach far beyond their operand, by a bit offset in a register.
    let is_bit_string = matches!(decoded.mnemonic(), Mnemonic::Bts | Mnemonic::Btr | Mnemonic::Btc);
    Some(match access {
        OpAccess::None | OpAccess::NoMemAccess => return None,
        _ if is_fence => return None,
        _ if decoded.has_lock_prefix() || decoded.mnemonic() == Mnemonic::Xchg => Kind::Locked,
        OpAccess::Read | OpAccess::CondRead => Kind::Read,
        OpAccess::ReadWrite | OpAccess::ReadCondWrite if !is_bit_string => Kind::Modify,
        _ => Kind::Write,
    })
}

fn describe(decoded: &iced_x86::Instruction, operand: OpKind, kind: Kind, image: &Image<'_>) -> Option<Operand> {
    let size = decoded.memory_size().size().clamp(1, u8::MAX.into()) as u8;
    let details = (kind as u8) << 4;
    if operand != OpKind::Memory {
        let base = if operand == OpKind::MemorySegRSI { register::SOURCE } else { register::DESTINATION };
        // A comparison or a search may stop long before its count runs out.
        let is_repeated = decoded.has_rep_prefix() && decoded.rflags_modified() == 0;
        let details = details | if is_repeated { Operand::REPEATED } else { 0 };
        return Some(Operand { displacement: 0, base, index: register::NONE, details, size });
    }
    let (Some(base), Some(index)) = (encoding(decoded.memory_base()), encoding(decoded.memory_index())) else {
        return Some(Operand::UNKNOWN);
    };
    let details = details | if decoded.segment_prefix() == Register::FS { Operand::THREAD_LOCAL } else { 0 };
    let displacement = decoded.memory_displacement64();
    if matches!(base, register::NONE | register::INSTRUCTION)
        && index == register::NONE
        && image.is_constant(displacement)
    {
        return None;
    }
    let origin = if base == register::INSTRUCTION { decoded.ip() } else { 0 };
    let Ok(displacement) = i32::try_from(displacement.wrapping_sub(origin) as i64) else {
        return Some(Operand::UNKNOWN);
    };
    Some(Operand { displacement, base, index, details: details | decoded.memory_index_scale().ilog2() as u8, size })
}

/// What an instruction does with the address of its function's stack frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct FrameUse {
    has_frame_pointer: bool,
    copies_stack_pointer: bool,
    copies_frame_pointer: bool,
}

impl FrameUse {
    pub fn observe(&mut self, decoded: &iced_x86::Instruction) {
        let source = match decoded.mnemonic() {
            Mnemonic::Lea => decoded.memory_base(),
            Mnemonic::Mov | Mnemonic::Add | Mnemonic::Movq | Mnemonic::Vmovq => decoded.op1_register(),
            _ => return,
        };
        match (decoded.op0_register(), source) {
            (Register::RSP, _) => {}
            (Register::RBP, Register::RSP) if decoded.mnemonic() == Mnemonic::Mov => self.has_frame_pointer = true,
            (_, Register::RSP) => self.copies_stack_pointer = true,
            (_, Register::RBP) => self.copies_frame_pointer = true,
            _ => {}
        }
    }

    /// Whether `operand` is in a frame whose address the function never takes, so that no other thread can know it.
    pub fn is_private(self, operand: Operand) -> bool {
        let is_shown = self.copies_stack_pointer || self.has_frame_pointer && self.copies_frame_pointer;
        let is_in_frame = operand.base == register::STACK || self.has_frame_pointer && operand.base == register::FRAME;
        is_in_frame && !is_shown && !operand.is_thread_local() && operand.kind() != Kind::Locked
    }
}
