//! A processor's state, and what one instruction does to it.

/// A bit for each general register, in the order of their encoding, and then these.
pub type Places = u32;

pub const CARRY: Places = 1 << 16;
/// The other arithmetic flags.
pub const FLAGS: Places = 1 << 17;
/// All vector registers as one.
pub const VECTORS: Places = 1 << 18;
/// The time-stamp counter, which always varies.
pub const TIME: Places = 1 << 19;

pub const STACK_POINTER: usize = 4;

const CARRY_BIT: u64 = 1;
const OTHER_FLAG_BITS: u64 = 0x8d4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Machine {
    /// In the order of their encoding.
    pub registers: [u64; 16],
    pub vectors: [u64; 32],
    pub flags: u64,
    pub instruction: u64,
    pub thread_pointer: u64,
}

impl Machine {
    pub fn stack(&self) -> u64 {
        self.registers[STACK_POINTER]
    }

    pub(super) fn differences(&self, other: &Machine) -> Places {
        let flags = self.flags ^ other.flags;
        let general = (0..16).map(|index| (1 << index, self.registers[index] != other.registers[index]));
        let special = [
            (CARRY, flags & CARRY_BIT != 0),
            (FLAGS, flags & OTHER_FLAG_BITS != 0),
            (VECTORS, self.vectors != other.vectors),
        ];
        general.chain(special).filter(|&(_, differs)| differs).fold(0, |all, (place, _)| all | place)
    }
}

/// Up to 16 bytes of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub address: u64,
    pub size: u8,
}

impl Span {
    pub(super) fn is_empty(self) -> bool {
        self.size == 0
    }

    pub(super) fn overlaps(self, other: Span) -> bool {
        self.address.wrapping_sub(other.address) < other.size.into()
            || other.address.wrapping_sub(self.address) < self.size.into()
    }
}

/// Every output counts as depending on every input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    pub reads: Places,
    /// What it replaces whole,
    pub writes: Places,
    /// and what it may leave in part as it was.
    pub merges: Places,
    /// What the addresses of `load` and `store` come from.
    pub addressing: Places,
    pub load: Span,
    pub store: Span,
    /// Whether its inputs decide which instruction is next.
    pub steers: bool,
}
