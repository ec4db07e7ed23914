//! Puts the layers together: start-up, the life of threads and processes, the dispatch of system calls, and the worker.

pub mod aio;
pub mod clock;
pub mod entropy;
pub mod exit;
pub mod faults;
pub mod finalisers;
pub mod fuzzers;
pub mod handler;
pub mod pick;
pub mod process;
pub mod start;
pub mod syscall;
pub mod thread;
mod thread_calls;
mod thread_settings;
pub mod worker;

use alloc::vec::Vec;

use unthread_engine::model::WaitQueue;

use crate::monitor::{debugger, states};
use crate::processes::lifetime;
use crate::sched::upcalls::Upcalls;
use crate::sync::robust;
use crate::{io, signal};

run_state! {
    /// Asynchronous I/O. The first request for each descriptor is being carried out.
    requests: Vec<aio::Request> = Vec::new(),
    /// Where the main thread of `unthread_run` waits for the others, once it has called `pthread_exit`.
    last_gone: WaitQueue = WaitQueue::CLOSED,
    /// Whether the process has taken a step for the end of a wait, which the thread has yet to take.
    has_just_woken: bool = false,
    /// The site and the object of the latest step that other processes could see, and how often it was a repeated read.
    last_visible: ((u64, u64), u64) = ((0, 0), 0),
    /// Whether the only thread has announced a wait that comes to the same whenever it begins.
    waits_for_one_child: bool = false,
}

static UPCALLS: Upcalls = Upcalls {
    begin_choosing: start::begin_choosing,
    before_pick: pick::prepare_pick,
    after_pick: pick::after_pick,
    guided_step: states::guided_step,
    guided_choice: states::guided_choice,
    guided_write: states::guided_write,
    deliver_signals: signal::deliver,
    ask_with_handler: faults::ask_with_handler,
    signal_pending: io::signal_pending,
    continued: fuzzers::continued,
    got_turn: io::kernel::follow_private_copies,
    outside_may_act: pick::outside_may_act,
    stopping: fuzzers::before_stop,
    dying: robust::abandon_all,
    failed: debugger::failed,
    leaving: lifetime::leave,
};
