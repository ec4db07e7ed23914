//! Signals from outside, which the real handler queues until the next step.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;

use super::{QUEUE_LIMIT, io_owner, send_to_process, send_to_thread};
use crate::cx::Cx;
use crate::sched::{hooks, me};
use crate::snapshot;
use crate::sys::address_space::{self, ARRIVALS, READ_WRITE};
use crate::sys::process_cell::ProcessCell;
use crate::sys::signal::Info;

/// Another process may send many signals before this one has its turn. The kernel fills the pages as they are used.
type Queue = [ProcessCell<Info>; QUEUE_LIMIT];

static QUEUE: ProcessCell<Option<&Queue>> = ProcessCell::new(None);

static ARRIVED: AtomicUsize = AtomicUsize::new(0);

static TAKEN: AtomicUsize = AtomicUsize::new(0);

pub(super) fn start() {
    // SAFETY: a mapping of zeros, which are valid signals, that stays for good.
    QUEUE.set(
        address_space::map(ARRIVALS, size_of::<Queue>(), READ_WRITE)
            .map(|address| unsafe { &*(address as *const Queue) }),
    );
}

pub fn arrive(info: Info) {
    if snapshot::is_between_runs() {
        crate::sys::signal::die_of(info.number);
    }
    let reserve = |arrived| (arrived - TAKEN.load(SeqCst) < QUEUE_LIMIT).then_some(arrived + 1);
    if let Some(queue) = QUEUE.get()
        && let Ok(index) = ARRIVED.fetch_update(SeqCst, SeqCst, reserve)
    {
        queue[index % QUEUE_LIMIT].set(info);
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
    while let Some(queue) = QUEUE.get().filter(|_| TAKEN.load(SeqCst) < ARRIVED.load(SeqCst)) {
        let info = queue[TAKEN.load(SeqCst) % QUEUE_LIMIT].get();
        TAKEN.fetch_add(1, SeqCst);
        // The kernel sends these to the thread whose write failed.
        let caused_by_a_call = matches!(info.number, libc::SIGPIPE | libc::SIGXFSZ) && !cx.model.threads[me()].finished;
        let thread = if caused_by_a_call { Some(me()) } else { io_owner::for_signal(cx, &info) };
        let _ = match thread {
            Some(thread) => send_to_thread(cx, thread, info),
            None => send_to_process(cx, info, true),
        };
    }
}

pub(super) fn forget_arrivals() {
    TAKEN.store(ARRIVED.load(SeqCst), SeqCst);
}
