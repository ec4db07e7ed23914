//! Finds room in a function's original bytes for a jump to the copy at each entry.
//!
//! Calls stay where they are. So does code that has nothing to probe before the next call or return. An entry with
//! less than five bytes gets a two-byte jump to five free bytes nearby. Where that fails, the copy imitates the next
//! call, which frees its bytes. As a last resort the original instruction runs without its probe, and the
//! instructions after it become entries.
//!
//! The result does not depend on which probes a run uses, so a run is the same in every process.

use alloc::vec;
use alloc::vec::Vec;

use crate::function::Function;
use crate::instruction::Flow;

pub const LONG_JUMP: usize = 5;
pub const SHORT_JUMP: usize = 2;

/// A jump from the original instruction `entry` to its copy.
#[derive(Clone, Copy, Debug)]
pub struct Redirect {
    pub entry: usize,
    /// Where in the function's bytes the long jump is. If that is not at the entry, a short jump leads to it.
    pub offset: usize,
}

pub struct Plan {
    pub redirects: Vec<Redirect>,
    /// For each instruction: whether its original bytes are left to run.
    pub stays: Vec<bool>,
    /// Whether an instruction with a probe may run in the original.
    pub misses_probes: bool,
}

struct Planner<'function, 'code> {
    function: &'function Function<'code>,
    /// For each instruction: whether control can reach its original bytes,
    is_reached: Vec<bool>,
    /// whether those bytes then run,
    stays: Vec<bool>,
    /// and whether that is final.
    is_pinned: Vec<bool>,
}

pub fn plan(function: &Function<'_>) -> Plan {
    let instructions = &function.instructions;
    let is_reached = instructions.iter().map(|instruction| instruction.is_entry || instruction.flow == Flow::Call);
    let none = vec![false; instructions.len()];
    let mut planner = Planner { function, is_reached: is_reached.collect(), stays: none.clone(), is_pinned: none };
    planner.keep_inert_code();
    function.orphans.iter().cloned().flatten().for_each(|index| planner.keep(index));
    let mut misses_probes = false;
    loop {
        match planner.place() {
            Ok(redirects) => return Plan { redirects, stays: planner.stays, misses_probes },
            Err(crowded) => {
                for entry in crowded {
                    if !planner.free_next_call(entry) {
                        misses_probes |= instructions[entry].has_probe();
                        planner.keep(entry);
                    }
                }
            }
        }
    }
}

impl Planner<'_, '_> {
    /// Marks the instructions from which control leaves the function with no probe and no branch on the way.
    fn keep_inert_code(&mut self) {
        let mut is_inert = false;
        for (index, instruction) in self.function.instructions.iter().enumerate().rev() {
            let leaves = match instruction.flow {
                Flow::Next => is_inert,
                Flow::Call | Flow::Leave | Flow::Indirect => true,
                Flow::Jump => instruction.inner_target.is_none(),
                Flow::Branch(_) | Flow::ShortBranch => false,
            };
            is_inert = leaves && !instruction.has_probe();
            self.stays[index] = is_inert || instruction.flow == Flow::Call;
        }
    }

    /// Says whether a call was in the way of `entry`, and could be left to the copy.
    fn free_next_call(&mut self, entry: usize) -> bool {
        let instructions = &self.function.instructions;
        let room_end = instructions[entry].address + LONG_JUMP as u64;
        let in_the_way = (entry + 1..instructions.len()).take_while(|&index| instructions[index].address < room_end);
        let call = in_the_way
            .take_while(|&index| !instructions[index].is_entry)
            .find(|&index| instructions[index].is_plain_call() && self.stays[index] && !self.is_pinned[index]);
        call.inspect(|&call| (self.is_reached[call], self.stays[call]) = (false, false)).is_some()
    }

    fn keep(&mut self, index: usize) {
        (self.is_reached[index], self.stays[index], self.is_pinned[index]) = (true, true, true);
    }

    /// An error lists the entries that have no room.
    fn place(&mut self) -> Result<Vec<Redirect>, Vec<usize>> {
        let Function { start, bytes, instructions, .. } = self.function;
        let offset_of = |index: usize| (instructions[index].address - start) as usize;
        let (mut is_taken, mut entries) = (vec![false; bytes.len()], Vec::new());
        for (instruction, _) in instructions.iter().zip(&self.is_pinned).filter(|(_, is_pinned)| **is_pinned) {
            instruction.inner_target.inspect(|&target| self.is_reached[target as usize] = true);
        }
        let mut falls_in = false;
        for (index, instruction) in instructions.iter().enumerate() {
            self.is_reached[index] |= falls_in;
            let runs = self.is_reached[index] && self.stays[index];
            if runs {
                is_taken[offset_of(index)..][..instruction.length.into()].fill(true);
            } else if self.is_reached[index] {
                is_taken[offset_of(index)] = true;
                entries.push(index);
            }
            falls_in = runs && instruction.flow.falls_through();
        }
        let mut take = |offset: usize, length: usize| {
            let free = is_taken.get_mut(offset..offset + length).filter(|room| !room.contains(&true));
            free.map(|room| room.fill(true)).is_some()
        };
        let (mut redirects, mut short, mut crowded) = (Vec::new(), Vec::new(), Vec::new());
        for entry in entries {
            if take(offset_of(entry) + 1, LONG_JUMP - 1) {
                redirects.push(Redirect { entry, offset: offset_of(entry) });
            } else if take(offset_of(entry) + 1, SHORT_JUMP - 1) {
                short.push(entry);
            } else {
                crowded.push(entry);
            }
        }
        for entry in short {
            let from = offset_of(entry) + SHORT_JUMP;
            let mut reach = from.saturating_add_signed(i8::MIN.into())..=from + i8::MAX as usize;
            match reach.find(|&offset| take(offset, LONG_JUMP)) {
                Some(offset) => redirects.push(Redirect { entry, offset }),
                None => crowded.push(entry),
            }
        }
        if crowded.is_empty() { Ok(redirects) } else { Err(crowded) }
    }
}
