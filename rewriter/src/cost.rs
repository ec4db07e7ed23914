//! Estimates how long code takes, so that computing can take virtual time.
//!
//! The instructions are charged where control passes anyway: at the head of a loop, at a call or a `rep`, and at the end of a long
//! function. Each such place is charged for the shortest way to it from the place before.

use alloc::vec;

use crate::instruction::{Flow, Instruction};

/// A common rate for a processor on ordinary code.
const INSTRUCTIONS_PER_NANOSECOND: u32 = 4;
/// The rate at which a fast processor copies or fills memory. A lower one could make a timeout fire that natively would not.
pub const BYTES_PER_NANOSECOND: u32 = 32;
/// What a call counts for, with the end of its callee and the jumps between the originals and their copies.
const CALL_INSTRUCTIONS: u32 = 16;
/// No round is faster than its probe, which has to wait for the count that the previous one stored.
const SHORTEST_TIME: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Jump {
    /// The instructions since the latest charge, the jump included.
    uncharged: u32,
    from: usize,
}

/// Sets [`Instruction::round_time`] and [`Instruction::call_time`].
pub fn estimate(instructions: &mut [Instruction]) {
    let nanoseconds = |count: u32| (count / INSTRUCTIONS_PER_NANOSECOND).clamp(SHORTEST_TIME, u16::MAX.into()) as u16;
    // By instruction: the last jump that leads to it, and the one with the shortest way before it.
    let (mut last_jump, mut shortest) = (vec![0; instructions.len()], vec![None::<Jump>; instructions.len()]);
    for (index, instruction) in instructions.iter().enumerate() {
        instruction.inner_target.inspect(|&target| last_jump[target as usize] = index);
    }
    let (mut by_falling, mut latest_loop) = (None, 0..0);
    for (index, instruction) in instructions.iter_mut().enumerate() {
        // Compilers enter a loop by a jump to the test at its end. That way is taken once, and says nothing of a round.
        let enters_loop = |jump: &Jump| jump.from < latest_loop.start && latest_loop.contains(&index);
        let by_jump = shortest[index].take().filter(|jump| !enters_loop(jump)).map(|jump| jump.uncharged);
        let mut uncharged = match by_jump.into_iter().chain(by_falling).min() {
            None if instruction.is_padding && !instruction.counts_round => continue,
            count => count.unwrap_or(0),
        };
        if instruction.counts_round {
            instruction.round_time = nanoseconds(core::mem::take(&mut uncharged));
            latest_loop = index..last_jump[index] + 1;
        }
        uncharged += 1;
        match instruction.flow {
            _ if instruction.live_flags != 0 => {}
            Flow::Call => instruction.call_time = nanoseconds(core::mem::take(&mut uncharged) + CALL_INSTRUCTIONS),
            Flow::Next if instruction.repeated_size().is_some() => {
                instruction.call_time = nanoseconds(core::mem::take(&mut uncharged))
            }
            Flow::Leave if uncharged > CALL_INSTRUCTIONS => instruction.call_time = nanoseconds(uncharged),
            _ => {}
        }
        if let Some(known) = instruction.inner_target.map(|target| &mut shortest[target as usize]) {
            *known = known.iter().copied().chain([Jump { uncharged, from: index }]).min();
        }
        by_falling = instruction.flow.falls_through().then_some(uncharged);
    }
    // Only backward jumps are left. Nearly every visit to the head of a loop comes by one.
    for (head, jump) in instructions.iter_mut().zip(shortest) {
        jump.inspect(|jump| head.round_time = nanoseconds(jump.uncharged));
    }
}
