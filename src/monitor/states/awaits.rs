//! Threads that wait for a predicate. Each has a wait queue, which follows the predicate between steps.

use unthread_engine::model::{NEVER, Op, ThreadId, WaitQueue};

use super::Predicate;
use crate::cx::Cx;
use crate::sched::{me, step};

#[derive(Clone, Copy)]
pub struct Await {
    thread: ThreadId,
    wait_queue: WaitQueue,
    ready: Predicate,
}

#[inline]
pub fn wait(cx: &mut Cx, op: Op, ready: Predicate) {
    let wait_queue = cx.model.threads.new_wait_queue(false);
    cx.awaits.push(Await { thread: me(), wait_queue, ready });
    step::wait(cx, op, wait_queue, NEVER);
    if let Some(index) = cx.awaits.iter().position(|waiting| waiting.wait_queue == wait_queue) {
        cx.awaits.swap_remove(index);
    }
    cx.model.threads.free_wait_queue(wait_queue);
}

#[inline]
pub fn update_wait_queues(cx: &mut Cx) {
    for index in 0..cx.awaits.len() {
        let Await { thread, wait_queue, ready } = cx.awaits[index];
        // The child of a `fork` has lost its other threads.
        if !cx.model.threads[thread].finished {
            let open = ready.holds(cx);
            cx.model.threads.set_open(wait_queue, open);
        }
    }
}

/// Drops the waits that the running thread was unwound from.
pub fn abandon(cx: &mut Cx) {
    cx.awaits.retain(|waiting| waiting.thread != me());
}
