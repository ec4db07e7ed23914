//! The effects of the x86-64 instructions that waiting loops are made of. Any other is unknown.
//!
//! The decoder crates build their tables on the heap at first use, which a signal handler must not do.

use super::effect::{CARRY, Effect, FLAGS, Machine, Places, STACK_POINTER, Span, TIME, VECTORS};

pub const LONGEST_INSTRUCTION: usize = 15;

const RAX: u8 = 0;
const RCX: u8 = 1;
const RDX: u8 = 2;
const RBX: u8 = 3;
const RBP: u8 = 5;
const ALL_FLAGS: Places = CARRY | FLAGS;

const REX_B: u8 = 1;
const REX_X: u8 = 2;
const REX_R: u8 = 4;
const REX_W: u8 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operand {
    /// Its number and its size.
    Register(u8, u8),
    Memory(Span),
    Vector,
    Constant,
}

struct Decoder<'a> {
    code: &'a [u8],
    at: usize,
    machine: &'a Machine,
    rex: u8,
    /// The last of 0x66, 0xf2 and 0xf3, which pick among vector instructions.
    selector: u8,
    narrow: bool,
    segment_base: u64,
    effect: Effect,
}

pub fn decode(code: &[u8], machine: &Machine) -> Option<Effect> {
    let mut decoder = Decoder {
        code,
        at: 0,
        machine,
        rex: 0,
        selector: 0,
        narrow: false,
        segment_base: 0,
        effect: Effect::default(),
    };
    match decoder.opcode()? {
        0x0f => decoder.byte().and_then(|opcode| decoder.two_byte(opcode))?,
        opcode => decoder.one_byte(opcode)?,
    }
    Some(decoder.effect)
}

/// The flags that a condition code looks at.
fn condition(opcode: u8) -> Places {
    match opcode >> 1 & 7 {
        1 => CARRY,
        3 => ALL_FLAGS,
        _ => FLAGS,
    }
}

/// Reading the bytes.
impl Decoder<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.at += 1;
        self.code.get(self.at - 1).copied()
    }

    fn opcode(&mut self) -> Option<u8> {
        loop {
            match self.byte()? {
                0x66 => (self.narrow, self.selector) = (true, self.selector.max(0x66)),
                repeat @ (0xf2 | 0xf3) => self.selector = repeat,
                0x64 => self.segment_base = self.machine.thread_pointer,
                0x2e | 0x3e | 0xf0 => {}
                rex @ 0x40..=0x4f => {
                    self.rex = rex;
                    return self.byte();
                }
                opcode => return Some(opcode),
            }
        }
    }

    fn word_size(&self) -> u8 {
        match (self.rex & REX_W != 0, self.narrow) {
            (true, _) => 8,
            (_, true) => 2,
            _ => 4,
        }
    }

    /// For the opcodes whose lowest bit picks between a byte and a word.
    fn size(&self, opcode: u8) -> u8 {
        if opcode & 1 == 0 { 1 } else { self.word_size() }
    }

    /// The field of the next byte that extends some opcodes.
    fn extension(&self) -> Option<u8> {
        Some(self.code.get(self.at)? >> 3 & 7)
    }

    fn number(&self, field: u8, rex_bit: u8) -> u8 {
        field & 7 | if self.rex & rex_bit == 0 { 0 } else { 8 }
    }

    fn register(&self, number: u8, size: u8) -> Operand {
        let is_high_byte = size == 1 && self.rex == 0;
        Operand::Register(if is_high_byte { number & 3 } else { number }, size)
    }

    fn address_part(&mut self, number: u8) -> u64 {
        self.effect.addressing |= 1 << number;
        self.machine.registers[usize::from(number)]
    }

    /// The register and the register or memory that come next, before a constant of `constant` bytes.
    fn operands(&mut self, size: u8, constant: u8) -> Option<(Operand, Operand)> {
        let fields = self.byte()?;
        let (mode, mut base) = (fields >> 6, fields & 7);
        let register = self.register(self.number(fields >> 3, REX_R), size);
        if mode == 3 {
            return Some((register, self.register(self.number(base, REX_B), size)));
        }
        let is_relative = mode == 0 && base == 5;
        let mut address = self.segment_base;
        if base == 4 {
            let scaled = self.byte()?;
            let index = self.number(scaled >> 3, REX_X);
            if usize::from(index) != STACK_POINTER {
                address = address.wrapping_add(self.address_part(index) << (scaled >> 6));
            }
            base = scaled & 7;
        }
        let has_base = mode != 0 || base != 5;
        if has_base {
            address = address.wrapping_add(self.address_part(self.number(base, REX_B)));
        }
        let displacement = match mode {
            1 => i64::from(self.byte()? as i8),
            0 if has_base => 0,
            _ => i32::from_le_bytes([self.byte()?, self.byte()?, self.byte()?, self.byte()?]).into(),
        };
        if is_relative {
            address = address.wrapping_add(self.machine.instruction).wrapping_add(self.at as u64 + u64::from(constant));
        }
        Some((register, Operand::Memory(Span { address: address.wrapping_add_signed(displacement), size })))
    }

    /// Like [`Self::operands`], where the register is a word and the other has its own size.
    fn word_and(&mut self, size: u8) -> Option<(Operand, Operand)> {
        let word = Operand::Register(self.number(self.extension()?, REX_R), self.word_size());
        Some((word, self.operands(size, 0)?.1))
    }

    fn stack_slot(&mut self, offset: i64) -> Operand {
        Operand::Memory(Span { address: self.address_part(STACK_POINTER as u8).wrapping_add_signed(offset), size: 8 })
    }
}

/// Building the effect.
impl Decoder<'_> {
    fn read(&mut self, operand: Operand) -> &mut Self {
        match operand {
            Operand::Register(number, _) => self.effect.reads |= 1 << number,
            Operand::Memory(span) => self.effect.load = span,
            Operand::Vector => self.effect.reads |= VECTORS,
            Operand::Constant => {}
        }
        self
    }

    fn write(&mut self, operand: Operand) -> &mut Self {
        match operand {
            Operand::Register(number, 4..) => self.effect.writes |= 1 << number,
            Operand::Register(number, _) => self.effect.merges |= 1 << number,
            Operand::Memory(span) => self.effect.store = span,
            Operand::Vector => self.effect.merges |= VECTORS,
            Operand::Constant => {}
        }
        self
    }

    fn update(&mut self, operand: Operand) -> &mut Self {
        self.read(operand).write(operand)
    }

    fn uses(&mut self, places: Places) -> &mut Self {
        self.effect.reads |= places;
        self
    }

    fn sets(&mut self, places: Places) -> &mut Self {
        self.effect.writes |= places;
        self
    }

    fn may_set(&mut self, places: Places) -> &mut Self {
        self.effect.merges |= places;
        self
    }

    fn steers(&mut self) -> &mut Self {
        self.effect.steers = true;
        self
    }

    fn push(&mut self) -> &mut Self {
        let slot = self.stack_slot(-8);
        self.write(slot)
    }

    fn pop(&mut self) -> &mut Self {
        let slot = self.stack_slot(0);
        self.read(slot)
    }

    /// `kind` counts add, or, adc, sbb, and, sub, xor and cmp.
    fn arithmetic(&mut self, kind: u8, target: Operand, source: Operand) -> &mut Self {
        match kind {
            5 | 6 if target == source && matches!(target, Operand::Register(_, 2..)) => self.write(target),
            7 => self.read(target).read(source),
            2 | 3 => self.update(target).read(source).uses(CARRY),
            _ => self.update(target).read(source),
        }
        .sets(ALL_FLAGS)
    }

    fn one_byte(&mut self, opcode: u8) -> Option<()> {
        let (size, word) = (self.size(opcode), self.word_size());
        let accumulator = Operand::Register(RAX, size);
        let embedded = self.number(opcode, REX_B);
        match opcode {
            0x00..=0x3f if opcode & 7 < 4 => {
                let (register, other) = self.operands(size, 0)?;
                let (target, source) = if opcode & 2 == 0 { (other, register) } else { (register, other) };
                self.arithmetic(opcode >> 3, target, source)
            }
            0x00..=0x3f if opcode & 7 < 6 => self.arithmetic(opcode >> 3, accumulator, Operand::Constant),
            0x80 | 0x81 | 0x83 => {
                let kind = self.extension()?;
                let (_, target) = self.operands(size, if opcode == 0x81 { size.min(4) } else { 1 })?;
                self.arithmetic(kind, target, Operand::Constant)
            }
            0x50..=0x57 if !self.narrow => self.uses(1 << embedded).push(),
            0x58..=0x5f if !self.narrow => self.pop().sets(1 << embedded),
            0x68 | 0x6a if !self.narrow => self.push(),
            0x63 => self.word_and(4).map(|(target, source)| self.read(source).write(target))?,
            0x69 | 0x6b => {
                let (target, source) = self.operands(word, if opcode == 0x69 { word.min(4) } else { 1 })?;
                self.read(source).write(target).sets(ALL_FLAGS)
            }
            0x70..=0x7f => self.uses(condition(opcode)).steers(),
            0x84 | 0x85 => self.operands(size, 0).map(|(one, other)| self.read(one).read(other).sets(ALL_FLAGS))?,
            0x86 | 0x87 => self.operands(size, 0).map(|(one, other)| self.update(one).update(other))?,
            0x88 | 0x89 => self.operands(size, 0).map(|(source, target)| self.read(source).write(target))?,
            0x8a | 0x8b => self.operands(size, 0).map(|(target, source)| self.read(source).write(target))?,
            0x8d => self.operands(word, 0).map(|(target, _)| self.write(target))?,
            0x90 if embedded == RAX => self,
            0x98 => self.update(Operand::Register(RAX, word)),
            0x99 => self.uses(1 << RAX).write(Operand::Register(RDX, word)),
            0xa8 | 0xa9 => self.read(accumulator).sets(ALL_FLAGS),
            0xb0..=0xb7 => self.write(self.register(embedded, 1)),
            0xb8..=0xbf => self.write(self.register(embedded, word)),
            0xc0 | 0xc1 | 0xd0..=0xd3 => {
                let through_carry = if matches!(self.extension()?, 2 | 3) { CARRY } else { 0 };
                let count = if opcode >= 0xd2 { 1 << RCX } else { 0 };
                let (_, target) = self.operands(size, (opcode < 0xd0).into())?;
                self.update(target).uses(through_carry | count).may_set(ALL_FLAGS)
            }
            0xc3 => self.pop().steers(),
            0xc6 | 0xc7 if self.extension()? == 0 => {
                self.operands(size, size.min(4)).map(|(_, target)| self.write(target))?
            }
            0xc9 => {
                let frame = Span { address: self.address_part(RBP), size: 8 };
                self.read(Operand::Memory(frame)).sets(1 << RBP).steers()
            }
            0xe8 => self.push(),
            0xe9 | 0xeb => self,
            0xf6 | 0xf7 | 0xfe | 0xff => self.extended(opcode)?,
            _ => return None,
        };
        Some(())
    }

    fn extended(&mut self, opcode: u8) -> Option<&mut Self> {
        let kind = (opcode & !1, self.extension()?);
        let size = if matches!(kind, (0xfe, 2..)) { 8 } else { self.size(opcode) };
        let (_, operand) = self.operands(size, if kind == (0xf6, 0) { size.min(4) } else { 0 })?;
        let (low, high) = (Operand::Register(RAX, size), Operand::Register(if size == 1 { RAX } else { RDX }, size));
        Some(match kind {
            (0xf6, 0) => self.read(operand).sets(ALL_FLAGS),
            (0xf6, 2) => self.update(operand),
            (0xf6, 3) => self.update(operand).sets(ALL_FLAGS),
            (0xf6, 4 | 5) => self.read(operand).update(low).write(high).sets(ALL_FLAGS),
            (0xf6, 6 | 7) => self.read(operand).update(low).update(high).sets(ALL_FLAGS),
            (0xfe, 0 | 1) => self.update(operand).sets(FLAGS),
            (0xfe, 2) => self.read(operand).push().steers(),
            (0xfe, 4) => self.read(operand).steers(),
            (0xfe, 6) if !self.narrow => self.read(operand).push(),
            _ => return None,
        })
    }

    fn two_byte(&mut self, opcode: u8) -> Option<()> {
        let (size, word) = (self.size(opcode), self.word_size());
        match opcode {
            // Prefetches, long no-operations and `endbr64`.
            0x0d | 0x18 | 0x1e | 0x1f => self,
            // Fences.
            0xae if self.selector == 0 && *self.code.get(self.at)? >= 0xe8 => self,
            0x31 => self.uses(TIME).sets(1 << RAX | 1 << RDX),
            0x40..=0x4f => self
                .operands(word, 0)
                .map(|(target, source)| self.update(target).read(source).uses(condition(opcode)))?,
            0x80..=0x8f => self.uses(condition(opcode)).steers(),
            0x90..=0x9f => self.operands(1, 0).map(|(_, target)| self.uses(condition(opcode)).write(target))?,
            0xba => {
                let only_tests = self.extension()? == 4;
                let (_, bits) = self.operands(word, 1)?;
                self.read(bits).write(if only_tests { Operand::Constant } else { bits }).sets(CARRY).may_set(FLAGS)
            }
            0xaf | 0xb8 | 0xbc | 0xbd => {
                self.operands(word, 0).map(|(target, source)| self.update(target).read(source).sets(ALL_FLAGS))?
            }
            0xb0 | 0xb1 => {
                let (source, target) = self.operands(size, 0)?;
                self.update(target).read(source).uses(1 << RAX).may_set(1 << RAX).sets(ALL_FLAGS)
            }
            0xb6 | 0xb7 | 0xbe | 0xbf => {
                self.word_and(1 + (opcode & 1)).map(|(target, source)| self.read(source).write(target))?
            }
            0xc0 | 0xc1 => self.operands(size, 0).map(|(one, other)| self.update(one).update(other).sets(ALL_FLAGS))?,
            0xc7 if self.extension()? == 1 => {
                let (_, pair) = self.operands(2 * word, 0)?;
                let expected = 1 << RAX | 1 << RDX;
                self.update(pair).uses(expected | 1 << RBX | 1 << RCX).may_set(expected | FLAGS)
            }
            _ => self.vector(opcode)?,
        };
        Some(())
    }

    /// The scalar arithmetic and the moves of SSE.
    fn vector(&mut self, opcode: u8) -> Option<&mut Self> {
        let integer = if self.rex & REX_W == 0 { 4 } else { 8 };
        let size = match (opcode, self.selector) {
            (0x2a, 0xf2 | 0xf3) | (0x6e | 0x7e, 0x66) => integer,
            (0x6f | 0x7f, 0x66 | 0xf3) | (0xd4 | 0xef | 0xfe, 0x66) | (0x28 | 0x29 | 0x54..=0x57, _) => 16,
            (0x7e, 0xf3) | (0x2e | 0x2f | 0xd6, 0x66) | (0x10 | 0x11 | 0x2c | 0x51 | 0x58..=0x5f, 0xf2) => 8,
            (0x2e | 0x2f, 0) | (0x10 | 0x11 | 0x2c | 0x51 | 0x58..=0x5a | 0x5c..=0x5f, 0xf3) => 4,
            (0x10 | 0x11, _) => 16,
            _ => return None,
        };
        let general = Operand::Register(self.number(self.extension()?, REX_R), integer);
        let other = match self.operands(size, 0)?.1 {
            Operand::Register(..) if !matches!((opcode, self.selector), (0x2a | 0x6e, _) | (0x7e, 0x66)) => {
                Operand::Vector
            }
            other => other,
        };
        Some(match (opcode, self.selector) {
            (0x11 | 0x29 | 0x7f | 0xd6, _) | (0x7e, 0x66) => self.read(Operand::Vector).write(other),
            (0x2e | 0x2f, _) => self.read(Operand::Vector).read(other).sets(ALL_FLAGS),
            (0x2c, _) => self.read(other).write(general),
            _ => self.read(other).write(Operand::Vector),
        })
    }
}
