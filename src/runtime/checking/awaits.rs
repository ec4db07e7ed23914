//! Threads that wait for a predicate. Each has a wait queue, which follows the predicate between steps.

use alloc::vec::Vec;

use unthread_engine::model::{NEVER, Op, ThreadId, WaitQueue};

use super::Predicate;
use crate::runtime::{me, model, step};
use crate::sys::global::Global;

#[derive(Clone, Copy)]
struct Await {
    thread: ThreadId,
    wait_queue: WaitQueue,
    ready: Predicate,
}

static AWAITS: Global<Vec<Await>> = Global::new(Vec::new());

pub fn reset() {
    AWAITS.get().clear();
}

#[inline]
pub fn wait(op: Op, ready: Predicate) {
    let wait_queue = model().threads.new_wait_queue(false);
    AWAITS.get().push(Await { thread: me(), wait_queue, ready });
    step::wait(op, wait_queue, NEVER);
    if let Some(index) = AWAITS.get().iter().position(|waiting| waiting.wait_queue == wait_queue) {
        AWAITS.get().swap_remove(index);
    }
    model().threads.free_wait_queue(wait_queue);
}

#[inline]
pub fn update_wait_queues() {
    for index in 0..AWAITS.get().len() {
        let Await { thread, wait_queue, ready } = AWAITS.get()[index];
        // The child of a `fork` has lost its other threads.
        if !model().threads[thread].finished {
            let open = ready.holds();
            model().threads.set_open(wait_queue, open);
        }
    }
}

/// Drops the waits that the running thread was unwound from.
pub fn abandon() {
    AWAITS.get().retain(|waiting| waiting.thread != me());
}
