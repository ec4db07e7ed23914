//! Signals from outside, which the real handler queues until the next step.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;

use super::{send_to_process, send_to_thread};
use crate::cx::Cx;
use crate::sched::{hooks, me};
use crate::snapshot;
use crate::sys::process_cell::ProcessCell;
use crate::sys::signal::Info;

/// More signals than this between two steps are lost.
const CAPACITY: usize = 128;

static ARRIVALS: [ProcessCell<Info>; CAPACITY] = [const { ProcessCell::new(Info::new(0, 0)) }; CAPACITY];

static ARRIVED: AtomicUsize = AtomicUsize::new(0);

static TAKEN: AtomicUsize = AtomicUsize::new(0);

pub fn arrive(info: Info) {
    if snapshot::is_between_runs() {
        crate::sys::signal::die_of(info.number);
    }
    let reserve = |arrived| (arrived - TAKEN.load(SeqCst) < CAPACITY).then_some(arrived + 1);
    if let Ok(index) = ARRIVED.fetch_update(SeqCst, SeqCst, reserve) {
        ARRIVALS[index % CAPACITY].set(info);
    }
    hooks::set(hooks::SIGNAL, true);
}

#[inline]
pub fn has_arrivals() -> bool {
    hooks::is_set(hooks::SIGNAL)
}

/// Makes the signals that have come from outside pending.
pub fn take_arrivals(cx: &mut Cx) {
    hooks::set(hooks::SIGNAL, false);
    while TAKEN.load(SeqCst) < ARRIVED.load(SeqCst) {
        let info = ARRIVALS[TAKEN.load(SeqCst) % CAPACITY].get();
        TAKEN.fetch_add(1, SeqCst);
        // The kernel sends these to the thread whose write failed.
        let caused_by_a_call = matches!(info.number, libc::SIGPIPE | libc::SIGXFSZ) && !cx.model.threads[me()].finished;
        let _ = if caused_by_a_call { send_to_thread(cx, me(), info) } else { send_to_process(cx, info, true) };
    }
}

pub(super) fn forget_arrivals() {
    TAKEN.store(ARRIVED.load(SeqCst), SeqCst);
}
