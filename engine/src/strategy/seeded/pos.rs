//! Partial order sampling (Yuan, Yang and Gu, CAV 2018).
//!
//! Each pending operation has a random priority, and draws again when one that conflicts with it runs.
//! Departure: among many candidates only a few, picked at random, draw again, so a step's cost stays flat.

use super::policy::{Context, band};
use super::walk::any_candidate;
use crate::model::{Board, Op, Space, ThreadId};

/// With up to this many candidates the algorithm is exact.
const EXACT: usize = 8;

#[inline]
pub fn rank(board: &mut Board, id: ThreadId, context: &mut Context) {
    let band = if context.temper.hurries(board[id].op.kind) { band::HURRIED } else { band::NORMAL };
    board.set_priority(id, band::within(band, context.dice.word()));
}

#[inline]
pub fn redraw_rivals(board: &mut Board, picked: ThreadId, context: &mut Context) {
    let op = board[picked].op;
    if board.candidate_count() == 1 || op.kind.space() == Space::Local {
        return;
    }
    let is_rival = |board: &Board, id: ThreadId| {
        (id != picked) & conflict(&op, &board[id].op) & (board[id].priority() >= band::NORMAL)
    };
    if board.candidate_count() as usize > EXACT {
        let id = any_candidate(board, &mut context.dice);
        if is_rival(board, id) {
            rank(board, id, context);
        }
        return;
    }
    let (mut rivals, mut count) = ([picked; EXACT], 0);
    board.candidates().for_each(|id| {
        rivals[count % EXACT] = id;
        count += usize::from(is_rival(board, id));
    });
    for &id in &rivals[..count] {
        rank(board, id, context);
    }
}

/// It has no branch, since none could be predicted.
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
