//! Proving, from one lap of machine instructions, that a loop will not end by itself.
//!
//! Whatever differs between the start of a lap and its end varies, and so does all that is computed
//! from it. If no branch and no store's address varies, every later lap takes the same path.
//!
//! This runs in a signal handler, so it never allocates, and zeros are a valid [`Lap`].

mod effect;
#[cfg(test)]
mod tests;
mod x86_64;

use core::ops::Range;

use self::effect::{Effect, Places, TIME};
pub use self::effect::{Machine, Span};

/// The most instructions in a lap.
pub const LONGEST: usize = 1 << 16;
/// The most distinct pieces of memory that a lap may write.
const CELLS: usize = 64;
/// The first few returns to the start are all examined, and later ones if less has changed than ever.
const EAGER_RETURNS: u32 = 4;

/// Copies memory that may not be mapped, and says how many bytes were.
pub type Peek<'a> = &'a dyn Fn(u64, &mut [u8]) -> usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// Run the instruction, and come back.
    Undecided,
    /// It may end, or we cannot tell.
    Unproven,
    /// A lap changes nothing. After this many more instructions the thread is at a place to rest,
    /// which is the same wherever in the loop we began.
    Idle { rest_after: usize },
    /// It goes on until memory changes, and meanwhile computes something that depends on how long that takes.
    Busy,
}

#[derive(Clone, Copy)]
struct Step {
    effect: Effect,
    instruction: u64,
    stack: u64,
    registers: u64,
    /// What its store replaces, and which of the cells that is.
    replaced: u128,
    cell: u8,
}

#[derive(Clone, Copy)]
struct Cell {
    span: Span,
    first: u128,
}

/// Registers, and a bit for each cell.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Varying {
    places: Places,
    cells: u64,
}

pub struct Lap {
    start: Machine,
    limit: usize,
    length: usize,
    returns: u32,
    fewest_changes: u32,
    cell_count: usize,
    cells: [Cell; CELLS],
    steps: [Step; LONGEST],
}

fn value_of(span: Span, peek: Peek<'_>) -> Option<u128> {
    let mut bytes = [0; 16];
    (peek(span.address, &mut bytes[..span.size.into()]) == span.size.into()).then(|| u128::from_le_bytes(bytes))
}

impl Lap {
    /// Begins where `machine` is, and gives up after `limit` instructions.
    pub fn begin(&mut self, machine: &Machine, limit: usize) {
        (self.start, self.limit) = (*machine, limit.min(LONGEST));
        (self.length, self.returns, self.fewest_changes, self.cell_count) = (0, 0, u32::MAX, 0);
    }

    /// Takes the state before each instruction. No other thread looks at the memory in `private`.
    pub fn observe(&mut self, machine: &Machine, private: &[Range<u64>], peek: Peek<'_>) -> Finding {
        let is_back = (machine.instruction, machine.stack()) == (self.start.instruction, self.start.stack());
        let proof = if is_back && self.length > 0 { self.examine(machine, private, peek) } else { None };
        proof.or_else(|| self.record(machine, peek).map(|()| Finding::Undecided)).unwrap_or(Finding::Unproven)
    }

    /// The memory that the lap reads, with repeats.
    pub fn loads(&self) -> impl Iterator<Item = Span> {
        self.steps().iter().map(|step| step.effect.load).filter(|span| !span.is_empty())
    }

    /// The lowest and the highest of the instructions in the lap's outermost frame.
    pub fn extent(&self) -> (u64, u64) {
        let outermost = self.steps().iter().map(|step| step.stack).max();
        let own = self.steps().iter().filter(|step| Some(step.stack) == outermost);
        own.fold((u64::MAX, 0), |(low, high), step| (low.min(step.instruction), high.max(step.instruction)))
    }

    fn steps(&self) -> &[Step] {
        &self.steps[..self.length]
    }

    fn record(&mut self, machine: &Machine, peek: Peek<'_>) -> Option<()> {
        (self.length < self.limit).then_some(())?;
        let mut code = [0; x86_64::LONGEST_INSTRUCTION];
        let available = peek(machine.instruction, &mut code);
        let effect = x86_64::decode(&code[..available], machine)?;
        let (mut replaced, mut cell) = (0, 0);
        if !effect.store.is_empty() {
            replaced = value_of(effect.store, peek)?;
            let known = self.cells[..self.cell_count].iter().position(|cell| cell.span == effect.store);
            cell = known.unwrap_or(self.cell_count);
            if known.is_none() {
                *self.cells.get_mut(cell)? = Cell { span: effect.store, first: replaced };
                self.cell_count += 1;
            }
        }
        let (instruction, stack) = (machine.instruction, machine.stack());
        let registers = machine.registers.iter().fold(0, |hash, &register| crate::mix(hash, register));
        self.steps[self.length] = Step { effect, instruction, stack, registers, replaced, cell: cell as u8 };
        self.length += 1;
        Some(())
    }

    fn examine(&mut self, machine: &Machine, private: &[Range<u64>], peek: Peek<'_>) -> Option<Finding> {
        let cells = self.cells[..self.cell_count].iter().enumerate();
        let differing = cells.filter(|(_, cell)| value_of(cell.span, peek) != Some(cell.first));
        let changed = Varying {
            places: machine.differences(&self.start),
            cells: differing.fold(0, |cells, (index, _)| cells | 1 << index),
        };
        let changes = changed.places.count_ones() + changed.cells.count_ones();
        self.returns += 1;
        if changes >= self.fewest_changes && self.returns > EAGER_RETURNS {
            return None;
        }
        self.fewest_changes = self.fewest_changes.min(changes);
        let mut varying = changed;
        let after = loop {
            let after = self.spread(varying)?;
            let all = Varying { places: varying.places | after.places, cells: varying.cells | after.cells };
            if core::mem::replace(&mut varying, all) == all {
                break after;
            }
        };
        Some(match (after == Varying::default(), changes) {
            (false, _) => Finding::Busy,
            (true, 0) => self.resting_place(private).map_or(Finding::Busy, |rest_after| Finding::Idle { rest_after }),
            // The loop has only just begun, and what it has overwritten is no part of it.
            (true, _) => Finding::Unproven,
        })
    }

    fn cells_touching(&self, span: Span) -> u64 {
        let cells = self.cells[..self.cell_count].iter().enumerate();
        cells.filter(|(_, cell)| cell.span.overlaps(span)).fold(0, |cells, (index, _)| cells | 1 << index)
    }

    /// What varies after a lap, given what does before it. None if the path may vary.
    fn spread(&self, mut varying: Varying) -> Option<Varying> {
        for Step { effect, cell, .. } in self.steps() {
            let wanders = varying.places & effect.addressing != 0;
            let varies = wanders
                || (varying.places | TIME) & effect.reads != 0
                || (!effect.load.is_empty() && varying.cells & self.cells_touching(effect.load) != 0);
            let stores = !effect.store.is_empty();
            if (varies && effect.steers) || (wanders && stores) {
                return None;
            }
            let cell = u64::from(stores) << cell;
            varying = match varies {
                true => Varying { places: varying.places | effect.writes | effect.merges, cells: varying.cells | cell },
                false => Varying { places: varying.places & !effect.writes, cells: varying.cells & !cell },
            };
        }
        Some(varying)
    }

    /// The cells that other threads can see, and that have more than one value during a lap.
    fn flickering_cells(&self, private: &[Range<u64>]) -> u64 {
        let flickers = |step: &&Step| {
            let Cell { span, first } = self.cells[usize::from(step.cell)];
            step.replaced != first && !private.iter().any(|range| range.contains(&span.address))
        };
        let stores = self.steps().iter().filter(|step| !step.effect.store.is_empty());
        stores.filter(flickers).fold(0, |cells, step| cells | 1 << step.cell)
    }

    /// Each step at which all those cells are zero. They may be locks, which must not be held while the thread rests.
    fn quiet_steps(&self, flickering: u64) -> impl Iterator<Item = (usize, &Step)> {
        let cells = self.cells[..self.cell_count].iter().enumerate();
        let mut nonzero = cells.fold(0, |cells, (index, cell)| cells | u64::from(cell.first != 0) << index);
        self.steps().iter().enumerate().rev().filter(move |(_, step)| {
            if !step.effect.store.is_empty() {
                nonzero = nonzero & !(1 << step.cell) | u64::from(step.replaced != 0) << step.cell;
            }
            nonzero & flickering == 0
        })
    }

    /// The rarest instruction of the outermost frame, which is the program's own and outside any inner loop.
    fn resting_place(&self, private: &[Range<u64>]) -> Option<usize> {
        let flickering = self.flickering_cells(private);
        let outermost = self.quiet_steps(flickering).map(|(_, step)| step.stack).max()?;
        let candidates = || self.quiet_steps(flickering).filter(|(_, step)| step.stack == outermost);
        let next_after =
            |previous: &u64| candidates().map(|(_, step)| step.instruction).filter(|at| at > previous).min();
        let visits = |instruction: u64| candidates().filter(move |(_, step)| step.instruction == instruction);
        let rarest = core::iter::successors(next_after(&0), next_after).min_by_key(|&at| visits(at).count())?;
        visits(rarest).min_by_key(|(_, step)| step.registers).map(|(index, _)| index)
    }
}
