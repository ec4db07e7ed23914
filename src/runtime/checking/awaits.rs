//! Threads that wait for a predicate. Each has a gate, which follows the predicate between steps.

use alloc::vec::Vec;

use unthread_engine::model::{Gate, NEVER, Op, ThreadId};

use super::Predicate;
use crate::runtime::{me, step, world};
use crate::sys::global::Global;

#[derive(Clone, Copy)]
struct Await {
    thread: ThreadId,
    gate: Gate,
    ready: Predicate,
}

static AWAITS: Global<Vec<Await>> = Global::new(Vec::new());

pub fn reset() {
    AWAITS.get().clear();
}

#[inline]
pub fn wait(op: Op, ready: Predicate) {
    let gate = world().board.new_gate(false);
    AWAITS.get().push(Await { thread: me(), gate, ready });
    step::wait(op, gate, NEVER);
    if let Some(index) = AWAITS.get().iter().position(|waiting| waiting.gate == gate) {
        AWAITS.get().swap_remove(index);
    }
    world().board.free_gate(gate);
}

#[inline]
pub fn update_gates() {
    for index in 0..AWAITS.get().len() {
        let Await { thread, gate, ready } = AWAITS.get()[index];
        // The child of a `fork` has lost its other threads.
        if !world().board[thread].finished {
            let open = ready.holds();
            world().board.set_open(gate, open);
        }
    }
}

/// Drops the waits that the running thread was unwound from.
pub fn abandon() {
    AWAITS.get().retain(|waiting| waiting.thread != me());
}
