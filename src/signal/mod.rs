//! Signals. Masks, actions and pending sets are ours; the kernel's mask stays empty.
//!
//! A signal interrupts its target, which runs the handler in place of its next step. So where it
//! lands in the target's code is up to the schedule.

mod arrivals;
pub mod calls;
pub mod deliver;
pub mod io_owner;
mod real;
pub mod timers;

use alloc::vec::Vec;
use core::ffi::c_int;

use unthread_engine::model::{ChoiceKind, OpKind, ThreadId, WaitQueue};

use crate::cx::Cx;
use crate::race;
use crate::sched::{me, step, task, upcalls};
use crate::sys::signal::{Action, Info, bit};

run_state! {
    /// Those that were sent to the process, and that every thread blocks.
    pending_signals: Vec<Info> = Vec::new(),
    timers: Vec<Option<timers::Timer>> = Vec::new(),
    /// The thread that `F_SETOWN_EX` has made the owner of descriptors.
    io_owner: Option<ThreadId> = None,
}

process_state! {
    /// Those that the program or we have set; the others are as the process inherited them.
    actions: Vec<(c_int, Action)> = Vec::new(),
}

pub use self::arrivals::{arrive, has_arrivals, take_arrivals};
pub use self::deliver::{deliver, deliver_arrivals, with_mask};
pub use self::real::{
    after_failed_exec, before_exec, catch_broken_pipes, catch_own_broken_pipes, start, with_job_control_mask,
    without_needless_interruptions,
};

const FIRST_QUEUED: c_int = 32;
/// As the kernel's default limit, roughly.
const QUEUE_LIMIT: usize = 65_536;

pub const UNBLOCKABLE: u64 = bit(libc::SIGKILL) | bit(libc::SIGSTOP);
const IGNORED_BY_DEFAULT: u64 = bit(libc::SIGCHLD) | bit(libc::SIGURG) | bit(libc::SIGWINCH) | bit(libc::SIGCONT);

impl Action {
    fn has(&self, flag: c_int) -> bool {
        self.flags & u64::from(flag as u32) != 0
    }

    pub fn has_handler(&self) -> bool {
        self.handler > libc::SIG_IGN
    }

    fn ignores(&self, number: c_int) -> bool {
        self.handler == libc::SIG_IGN || (self.handler == libc::SIG_DFL && IGNORED_BY_DEFAULT & bit(number) != 0)
    }
}

pub fn action(cx: &Cx, number: c_int) -> Action {
    let known = cx.actions.iter().find(|&&(known, _)| known == number);
    known.map_or_else(|| real::inherited(number), |&(_, action)| action)
}

pub fn has_handlers(cx: &Cx) -> bool {
    cx.actions.iter().any(|(_, action)| action.has_handler())
}

fn set_action(cx: &mut Cx, number: c_int, action: Action) {
    cx.actions.retain(|&(known, _)| known != number);
    cx.actions.push((number, action));
    if action.ignores(number) {
        cx.pending_signals.retain(|info| info.number != number);
        task::living(cx).into_iter().for_each(|id| cx.tasks[id].signals.pending.retain(|info| info.number != number));
    }
    real::follow(cx, number, action);
}

/// Sets the running thread's mask. The caller then delivers what that unblocks.
pub fn set_mask(cx: &mut Cx, mask: u64) {
    cx.tasks[me()].signals.mask = mask & !UNBLOCKABLE;
    real::catch_blocked(cx, mask & !UNBLOCKABLE);
}

#[inline]
pub fn is_pending_for_process(cx: &Cx) -> bool {
    !cx.pending_signals.is_empty()
}

/// The signals that are pending for the running thread.
pub fn pending(cx: &Cx) -> u64 {
    pending_for(cx, me())
}

pub fn pending_for(cx: &Cx, id: ThreadId) -> u64 {
    cx.tasks[id].signals.pending.iter().chain(cx.pending_signals.iter()).fold(0, |set, info| set | bit(info.number))
}

/// Takes the lowest of the running thread's pending signals that is in `set`.
pub fn take(cx: &mut Cx, set: u64) -> Option<Info> {
    let number = Some(pending(cx) & set).filter(|&matching| matching != 0)?.trailing_zeros() as c_int + 1;
    let mut info = [&mut cx.tasks[me()].signals.pending, &mut cx.pending_signals]
        .into_iter()
        .find_map(|queue| queue.iter().position(|info| info.number == number).map(|position| queue.remove(position)))?;
    timers::taken(cx, &mut info);
    race::acquire(cx, number as u64);
    Some(info)
}

/// Where a thread waits in `sigwait` for this signal.
fn wait_queue_for(cx: &Cx, id: ThreadId, number: c_int) -> Option<WaitQueue> {
    let (set, wait_queue) = cx.tasks[id].signals.awaited?;
    (set & bit(number) != 0 && cx.model.threads[id].op.kind == OpKind::SignalWait).then_some(wait_queue)
}

pub fn blocks(cx: &Cx, id: ThreadId, number: c_int) -> bool {
    cx.tasks[id].signals.mask & bit(number) != 0
}

/// Makes a signal pending for a thread, or with None for the process.
fn enqueue(cx: &mut Cx, target: Option<ThreadId>, info: Info) -> Result<(), c_int> {
    let queue = target.map_or(&mut *cx.pending_signals, |id| &mut cx.tasks[id].signals.pending);
    if queue.len() >= QUEUE_LIMIT {
        return Err(libc::EAGAIN);
    }
    // Each POSIX timer has a place of its own in the queue, whatever its signal.
    let always_queues = info.number >= FIRST_QUEUED || info.code == libc::SI_TIMER;
    if always_queues || queue.iter().all(|pending| pending.number != info.number) {
        queue.push(info);
    }
    (upcalls::get().signal_pending)(cx);
    Ok(())
}

/// Sends a signal to a thread. If that is the running one, the caller then delivers it.
pub fn send_to_thread(cx: &mut Cx, id: ThreadId, info: Info) -> Result<(), c_int> {
    let awaiting = wait_queue_for(cx, id, info.number);
    let acts = awaiting.is_none() && !blocks(cx, id, info.number);
    let action = action(cx, info.number);
    if acts && !action.has_handler() {
        if !action.ignores(info.number) {
            deliver::by_default(cx, &info);
        }
        return Ok(());
    }
    enqueue(cx, Some(id), info)?;
    if let Some(wait_queue) = awaiting {
        cx.model.threads.enqueue_current();
        cx.model.threads.set_open(wait_queue, true);
        cx.model.note_wake(id);
    } else if acts {
        cx.model.interrupt(id);
    }
    Ok(())
}

/// Sends a signal to the process. One from outside comes at no particular step, so no choice is spent on it.
pub fn send_to_process(cx: &mut Cx, info: Info, from_outside: bool) -> Result<(), c_int> {
    let living = task::living(cx);
    let unwoken = |&id: &ThreadId| {
        wait_queue_for(cx, id, info.number).is_some_and(|wait_queue| !cx.model.threads.is_open(wait_queue))
    };
    let mut willing: Vec<ThreadId> = living.iter().copied().filter(unwoken).collect();
    if willing.is_empty() {
        willing.extend(living.iter().copied().filter(|&id| !blocks(cx, id, info.number)));
    }
    let open = !from_outside && action(cx, info.number).has_handler();
    let rank = if open { step::choose(cx, ChoiceKind::SignalTarget, willing.len() as u32) } else { 0 };
    match willing.get(rank as usize) {
        Some(&id) => send_to_thread(cx, id, info),
        None => enqueue(cx, None, info),
    }
}

/// The signals whose handlers could run now and end a wait, by interrupting it or by what they may safely call.
pub fn able_to_end_a_wait(cx: &mut Cx) -> u64 {
    use OpKind::{FutexResume, IoWait, SemWait};
    let living = task::living(cx);
    if !living.iter().any(|&id| matches!(cx.model.threads[id].op.kind, SemWait | IoWait | FutexResume)) {
        return 0;
    }
    let handled = cx.actions.iter().filter(|(_, action)| action.has_handler()).map(|&(number, _)| number);
    let is_fault = |number| number == libc::SIGPIPE || deliver::CRASHES.iter().any(|&(crash, _)| crash == number);
    let is_heard = |&number: &c_int| !is_fault(number) && living.iter().any(|&id| !blocks(cx, id, number));
    handled.filter(is_heard).fold(0, |set, number| set | bit(number))
}

/// What was sent to a thread alone ends with it.
#[inline]
pub fn thread_finished(cx: &mut Cx, id: ThreadId) {
    cx.tasks[id].signals.pending.clear();
}

/// A run starts with nothing pending and no timers.
pub fn begin_run(cx: &mut Cx) {
    arrivals::forget_arrivals();
    forget_run(cx);
}

/// So does the child of a `fork`, whose model goes on. Its parent may have sent it a signal already.
pub fn after_fork(cx: &mut Cx) {
    cx.tasks[me()].signals.pending.clear();
    timers::delete_all(cx);
    forget_run(cx);
}

/// The signals that a thread would handle now, or waits for in `sigwait`.
pub fn wanted_by(cx: &Cx, id: ThreadId) -> u64 {
    let state = &cx.tasks[id].signals;
    let handled = cx.actions.iter().filter(|(_, action)| action.has_handler());
    handled.fold(0, |set, &(number, _)| set | bit(number)) & !state.mask | state.awaited.map_or(0, |(set, _)| set)
}
