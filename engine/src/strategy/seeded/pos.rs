//! Partial order sampling (Yuan, Yang and Gu, CAV 2018).
//!
//! Each pending operation has a random priority, and draws again when one that conflicts with it runs.
//! Departure: among many candidates only a few, picked at random, draw again, so a step's cost stays flat.

use super::policy::{Context, band};
use super::walk::any_candidate;
use crate::model::{Op, Space, ThreadId, Threads};

/// With up to this many candidates the algorithm is exact.
const EXACT: usize = 8;

#[inline]
pub fn rank(threads: &mut Threads, id: ThreadId, context: &mut Context) {
    let band = if context.rates.is_eager(threads[id].op.kind) { band::EAGER } else { band::NORMAL };
    threads.set_priority(id, band::within(band, context.rng.word()));
}

#[inline]
pub fn redraw_conflicting(threads: &mut Threads, picked: ThreadId, context: &mut Context) {
    let op = threads[picked].op;
    if threads.candidate_count() == 1 || op.kind.space() == Space::Local {
        return;
    }
    let is_conflicting = |threads: &Threads, id: ThreadId| {
        (id != picked) & conflict(&op, &threads[id].op) & (threads[id].priority() >= band::NORMAL)
    };
    if threads.candidate_count() as usize > EXACT {
        let id = any_candidate(threads, &mut context.rng);
        if is_conflicting(threads, id) {
            rank(threads, id, context);
        }
        return;
    }
    let (mut conflicting, mut count) = ([picked; EXACT], 0);
    for id in (0..threads.candidate_count()).map(|rank| threads.candidate(rank)) {
        conflicting[count % EXACT] = id;
        count += usize::from(is_conflicting(threads, id));
    }
    for &id in &conflicting[..count] {
        rank(threads, id, context);
    }
}

/// Branch-free, because the processor could not predict branches on randomly picked operations.
#[inline(always)]
fn conflict(one: &Op, other: &Op) -> bool {
    let spaces = [one.kind.space(), other.kind.space()];
    let both = |space| (spaces[0] == space) & (spaces[1] == space);
    let [first, second] = spaces.map(|space| (space == Space::Object) | (space == Space::Memory));
    let overlap =
        (other.object.wrapping_sub(one.object) < one.second) | (one.object.wrapping_sub(other.object) < other.second);
    let is_same = (one.object == other.object) & (both(Space::Thread) | first & second);
    (both(Space::Global) | both(Space::Memory) & overlap | is_same) & !(one.kind.only_reads() & other.kind.only_reads())
}
