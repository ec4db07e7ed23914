//! Puts events that are listed out of order into an order that their clocks permit.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::{Error, Result, anyhow};

use super::trace::Trace;

/// The rank of an event whose clock entry is zero, negative or absurdly large.
pub(super) const NO_RANK: u32 = u32::MAX;

pub(super) fn deliver(trace: &mut Trace) -> Result<()> {
    let mut taken = vec![0; trace.processes()];
    let listed_in_order = trace.participants.iter().all(|participant| {
        taken[participant.process as usize] += 1;
        participant.rank == taken[participant.process as usize] - 1
    });
    if !listed_in_order {
        trace.order = merge(trace, &sorted_queues(trace)?)?;
    }
    Ok(())
}

fn undeliverable(trace: &Trace, number: u32, reason: String) -> Error {
    let event = trace.event(number);
    anyhow!("event {} ({:?}) is undeliverable: {reason}", event.index, event.name())
}

/// For each process, its events as pairs of rank and number, with no rank missing or repeated.
fn sorted_queues(trace: &Trace) -> Result<Vec<Vec<(u32, u32)>>> {
    let mut queues: Vec<_> = trace.lengths.iter().map(|&length| Vec::with_capacity(length as usize)).collect();
    for &number in &trace.order {
        for participant in trace.participants_of(number) {
            if participant.rank == NO_RANK {
                let process = participant.process + 1;
                let reason = format!("its clock must count the events of P{process} up to this one, from 1");
                return Err(undeliverable(trace, number, reason));
            }
            queues[participant.process as usize].push((participant.rank, number));
        }
    }
    for (process, queue) in (1..).zip(&mut queues) {
        queue.sort_unstable();
        let Some(at) = (0..queue.len()).find(|&at| queue[at].0 as usize != at) else {
            continue;
        };
        let (rank, number) = queue[at];
        let conflict = if (rank as usize) < at {
            format!("so is event {}", trace.event(queue[at - 1].1).index)
        } else {
            format!("no event's clock has {} there", at + 1)
        };
        let reason = format!("it is number {} of P{process}, but {conflict}", rank + 1);
        return Err(undeliverable(trace, number, reason));
    }
    Ok(queues)
}

/// Takes, again and again, the first listed event that is next for all its participants.
fn merge(trace: &Trace, queues: &[Vec<(u32, u32)>]) -> Result<Vec<u32>> {
    let mut taken = vec![0; queues.len()];
    let next_of =
        |taken: &[u32], process: usize| queues[process].get(taken[process] as usize).map(|&(_, number)| number);
    let awaited = |taken: &[u32], number| {
        let mut participants = trace.participants_of(number).iter();
        participants.find(|p| p.rank != taken[p.process as usize]).map(|p| p.process as usize)
    };
    let mut candidates: BinaryHeap<_> =
        (0..queues.len()).filter_map(|process| next_of(&taken, process)).map(Reverse).collect();
    let mut order = Vec::with_capacity(trace.len());
    while let Some(Reverse(number)) = candidates.pop() {
        // A shared event comes up once for each participant that reaches it.
        if awaited(&taken, number).is_none() {
            order.push(number);
            for process in trace.event(number).processes() {
                taken[process] += 1;
                candidates.extend(next_of(&taken, process).map(Reverse));
            }
        }
    }
    let Some(stuck) = (0..queues.len()).filter_map(|process| next_of(&taken, process)).min() else {
        return Ok(order);
    };
    let blocker = awaited(&taken, stuck).and_then(|process| next_of(&taken, process)).unwrap_or(stuck);
    let reason = format!("it waits for event {}, and the clocks form a cycle", trace.event(blocker).index);
    Err(undeliverable(trace, stuck, reason))
}
