//! What a probe tells its hook.

use bytemuck::{Pod, Zeroable};

/// The distance from the hook's return address to the [`Probe`]: the jump back into the copy lies between them.
pub const RETURN_TO_PROBE: usize = 5;

/// An access whose addresses a probe cannot work out, such as a gather, is given as a read of no bytes here.
pub const UNKNOWN_ADDRESS: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Kind {
    /// A loop begins a round.
    Loop,
    Read,
    Write,
    /// One instruction reads and then writes, with no lock. Another processor can come between the two.
    Modify,
    /// An atomic read-modify-write.
    Locked,
    /// A call, or the end of a long function. It only counts time.
    Call,
}

/// The encodings of the registers that string instructions and stack frames use.
pub(crate) mod register {
    pub const COUNT: u8 = 1;
    pub const STACK: u8 = 4;
    pub const FRAME: u8 = 5;
    pub const SOURCE: u8 = 6;
    pub const DESTINATION: u8 = 7;
    pub const NONE: u8 = 16;
    /// The displacement counts from the instruction.
    pub const INSTRUCTION: u8 = 17;
}

/// A memory operand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Operand {
    pub displacement: i32,
    pub base: u8,
    pub index: u8,
    /// The index's shift in the low two bits, then two flags, and the [`Kind`] in the high four.
    pub details: u8,
    pub size: u8,
}

impl Operand {
    /// The instruction has a `rep` prefix.
    pub const REPEATED: u8 = 4;
    /// The address counts from the thread pointer.
    pub const THREAD_LOCAL: u8 = 8;
    pub const LOOP: Operand =
        Operand { displacement: 0, base: register::NONE, index: register::NONE, details: 0, size: 0 };
    pub const CALL: Operand = Operand { details: (Kind::Call as u8) << 4, ..Operand::LOOP };
    pub const NO_MEMORY: Operand = Operand { details: (Kind::Read as u8) << 4, ..Operand::LOOP };
    pub const UNKNOWN: Operand = Operand { displacement: UNKNOWN_ADDRESS as i32, ..Operand::NO_MEMORY };

    #[inline]
    pub fn is_thread_local(self) -> bool {
        self.details & Operand::THREAD_LOCAL != 0
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self.details >> 4 {
            0 => Kind::Loop,
            1 => Kind::Read,
            2 => Kind::Write,
            3 => Kind::Modify,
            4 => Kind::Locked,
            _ => Kind::Call,
        }
    }

    #[inline]
    pub fn access(self, instruction: u64, registers: &[u64; 16]) -> (u64, u64) {
        let Operand { displacement, base, index, details, size } = self;
        let value = |register: u8| registers.get(usize::from(register)).copied().unwrap_or(0);
        let base = if base == register::INSTRUCTION { instruction } else { value(base) };
        let address = base.wrapping_add(value(index) << (details & 3)).wrapping_add_signed(displacement.into());
        let count = if details & Operand::REPEATED != 0 { value(register::COUNT) } else { 1 };
        (address, count.saturating_mul(size.into()))
    }
}

/// The description of one probe, which is stored with its code.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Probe {
    /// Both count from the description's own address.
    pub(crate) instruction: i32,
    pub(crate) countdown: i32,
    pub(crate) operand: Operand,
}

impl Probe {
    #[inline]
    pub fn kind(&self) -> Kind {
        self.operand.kind()
    }

    /// Whether the address of the access counts from the thread pointer.
    #[inline]
    pub fn is_thread_local(&self) -> bool {
        self.operand.is_thread_local()
    }

    /// The address of the original instruction, for a description at `at`.
    #[inline]
    pub fn instruction(&self, at: u64) -> u64 {
        at.wrapping_add_signed(self.instruction.into())
    }

    /// The address of the probe's own countdown. Only a plain access has one.
    #[inline]
    pub fn countdown(&self, at: u64) -> u64 {
        at.wrapping_add_signed(self.countdown.into())
    }

    /// The address and the size of the access, given the registers in the order of their encodings.
    #[inline]
    pub fn access(&self, at: u64, registers: &[u64; 16]) -> (u64, u64) {
        self.operand.access(self.instruction(at), registers)
    }
}
