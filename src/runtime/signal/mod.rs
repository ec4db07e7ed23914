//! Signals. Masks, actions and pending sets are ours; the kernel's mask stays empty.
//!
//! A signal interrupts its target, which runs the handler in place of its next step. So where it
//! lands in the target's code is up to the schedule.

pub mod calls;
mod catch;
mod deliver;
mod real;
pub mod timers;

use alloc::vec::Vec;
use core::ffi::c_int;

use unthread_engine::format::channel::option;
use unthread_engine::model::{ChoiceKind, NEVER, OpKind, ThreadId, WaitQueue};

pub use self::catch::{has_arrivals, take_arrivals};
pub use self::deliver::{deliver, deliver_arrivals, with_mask};
pub use self::real::{TICK, after_failed_exec, before_exec, catch_broken_pipes, die_of, start};
use super::{channel, io, memory, model, process, step, task, watchdog};
use crate::sys::global::Global;

pub const LAST: c_int = 64;
const FIRST_QUEUED: c_int = 32;
/// As the kernel's default limit, roughly.
const QUEUE_LIMIT: usize = 65_536;

pub const fn bit(number: c_int) -> u64 {
    1 << (number - 1)
}

pub const UNBLOCKABLE: u64 = bit(libc::SIGKILL) | bit(libc::SIGSTOP);
const IGNORED_BY_DEFAULT: u64 = bit(libc::SIGCHLD) | bit(libc::SIGURG) | bit(libc::SIGWINCH) | bit(libc::SIGCONT);
/// What a person or a service manager sends.
const FROM_PEOPLE: u64 = bit(libc::SIGINT) | bit(libc::SIGTERM) | bit(libc::SIGHUP) | bit(libc::SIGQUIT);

/// The kernel's `siginfo_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Info {
    pub number: c_int,
    pub errno: c_int,
    pub code: c_int,
    padding: c_int,
    /// A process id and a user id, a timer and its overruns, or the low and high half of an address.
    pub origin: [c_int; 2],
    pub value: usize,
    pub rest: [u64; 12],
}

impl Info {
    pub const fn new(number: c_int, code: c_int) -> Info {
        Info { number, errno: 0, code, padding: 0, origin: [0; 2], value: 0, rest: [0; 12] }
    }

    pub const fn with_value(self, value: usize) -> Info {
        Info { value, ..self }
    }

    fn address(&self) -> usize {
        self.origin[0] as u32 as usize | (self.origin[1] as u32 as usize) << 32
    }
}

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Action {
    pub handler: usize,
    pub flags: u64,
    pub restorer: usize,
    pub mask: u64,
}

impl Action {
    fn has(&self, flag: c_int) -> bool {
        self.flags & u64::from(flag as u32) != 0
    }

    fn has_handler(&self) -> bool {
        self.handler > libc::SIG_IGN
    }

    fn ignores(&self, number: c_int) -> bool {
        self.handler == libc::SIG_IGN || (self.handler == libc::SIG_DFL && IGNORED_BY_DEFAULT & bit(number) != 0)
    }
}

#[derive(Default)]
pub struct ThreadState {
    pub mask: u64,
    pending: Vec<Info>,
    /// The start and size of the alternate stack.
    alternate: (usize, usize),
    /// What its latest `sigwait` was for, and where it waits.
    awaited: Option<(u64, WaitQueue)>,
}

struct Signals {
    /// Those that the program or we have set; the others are as the process inherited them.
    actions: Vec<(c_int, Action)>,
    pending: Vec<Info>,
}

static SIGNALS: Global<Signals> = Global::new(Signals { actions: Vec::new(), pending: Vec::new() });

fn action(number: c_int) -> Action {
    let known = SIGNALS.get().actions.iter().find(|&&(known, _)| known == number);
    known.map_or_else(|| real::inherited(number), |&(_, action)| action)
}

pub fn has_handlers() -> bool {
    SIGNALS.get().actions.iter().any(|(_, action)| action.has_handler())
}

fn set_action(number: c_int, action: Action) {
    let signals = SIGNALS.get();
    signals.actions.retain(|&(known, _)| known != number);
    signals.actions.push((number, action));
    if action.ignores(number) {
        signals.pending.retain(|info| info.number != number);
        task::living().into_iter().for_each(|id| task::of(id).signals.pending.retain(|info| info.number != number));
    }
    real::follow(number, action);
}

/// Sets the running thread's mask. The caller then delivers what that unblocks.
pub fn set_mask(mask: u64) {
    task::running().signals.mask = mask & !UNBLOCKABLE;
    real::catch_blocked(mask & !UNBLOCKABLE);
}

#[inline]
pub fn is_pending_for_process() -> bool {
    !SIGNALS.get().pending.is_empty()
}

/// The signals that are pending for the running thread.
pub fn pending() -> u64 {
    task::running().signals.pending.iter().chain(&SIGNALS.get().pending).fold(0, |set, info| set | bit(info.number))
}

/// Takes the lowest of the running thread's pending signals that is in `set`.
pub fn take(set: u64) -> Option<Info> {
    let number = Some(pending() & set).filter(|&matching| matching != 0)?.trailing_zeros() as c_int + 1;
    let mut info = [&mut task::running().signals.pending, &mut SIGNALS.get().pending]
        .into_iter()
        .find_map(|queue| queue.iter().position(|info| info.number == number).map(|position| queue.remove(position)))?;
    timers::taken(&mut info);
    memory::acquire(number as u64);
    Some(info)
}

/// Where a thread waits in `sigwait` for this signal.
fn wait_queue_for(id: ThreadId, number: c_int) -> Option<WaitQueue> {
    let (set, wait_queue) = task::of(id).signals.awaited?;
    (set & bit(number) != 0 && model().threads[id].op.kind == OpKind::SignalWait).then_some(wait_queue)
}

fn blocks(id: ThreadId, number: c_int) -> bool {
    task::of(id).signals.mask & bit(number) != 0
}

fn enqueue(queue: &mut Vec<Info>, info: Info) -> Result<(), c_int> {
    if queue.len() >= QUEUE_LIMIT {
        return Err(libc::EAGAIN);
    }
    if info.number >= FIRST_QUEUED || queue.iter().all(|pending| pending.number != info.number) {
        queue.push(info);
    }
    io::signal_pending();
    Ok(())
}

/// Sends a signal to a thread. If that is the running one, the caller then delivers it.
pub fn send_to_thread(id: ThreadId, info: Info) -> Result<(), c_int> {
    let awaiting = wait_queue_for(id, info.number);
    let acts = awaiting.is_none() && !blocks(id, info.number);
    let action = action(info.number);
    if acts && !action.has_handler() {
        if !action.ignores(info.number) {
            deliver::by_default(&info);
        }
        return Ok(());
    }
    enqueue(&mut task::of(id).signals.pending, info)?;
    if let Some(wait_queue) = awaiting {
        model().threads.enqueue_current();
        model().threads.set_open(wait_queue, true);
        model().note_wake(id);
    } else if acts {
        model().interrupt(id);
    }
    Ok(())
}

/// Sends a signal to the process. One from outside comes at no particular step, so no choice is spent on it.
pub fn send_to_process(info: Info, from_outside: bool) -> Result<(), c_int> {
    let living = || task::living().into_iter();
    let unwoken =
        |&id: &ThreadId| wait_queue_for(id, info.number).is_some_and(|wait_queue| !model().threads.is_open(wait_queue));
    let mut willing: Vec<ThreadId> = living().filter(unwoken).collect();
    if willing.is_empty() {
        willing.extend(living().filter(|&id| !blocks(id, info.number)));
    }
    let open = !from_outside && action(info.number).has_handler();
    let rank = if open { step::choose(ChoiceKind::SignalTarget, willing.len() as u32) } else { 0 };
    match willing.get(rank as usize) {
        Some(&id) => send_to_thread(id, info),
        None => enqueue(&mut SIGNALS.get().pending, info),
    }
}

/// Whether a thread waits for a signal that something outside the process may well send.
pub fn expected_from_outside(deadline: u64) -> bool {
    // In a search nobody is there to interrupt the first process.
    let people = deadline == NEVER && !(channel::is_root() && channel::has_option(option::UNATTENDED));
    if !process::has_relatives() && !people {
        return false;
    }
    task::living().into_iter().any(|id| {
        let thread = &model().threads[id];
        let sleeps_for_ever = thread.op.kind == OpKind::Sleep && thread.deadline == NEVER;
        if !(thread.op.kind == OpKind::SignalWait || sleeps_for_ever || watchdog::may_be_signalled(id)) {
            return false;
        }
        let state = &task::of(id).signals;
        let handled = SIGNALS.get().actions.iter().filter(|(_, action)| action.has_handler());
        let wanted = handled.fold(0, |set, &(number, _)| set | bit(number)) & !state.mask
            | state.awaited.map_or(0, |(set, _)| set);
        process::has_relatives() || wanted & FROM_PEOPLE != 0
    })
}

/// The signals whose handlers could run now and end a wait, by interrupting it or by what they may safely call.
pub fn able_to_end_a_wait() -> u64 {
    use OpKind::{FutexResume, IoWait, SemWait};
    let living = task::living();
    if !living.iter().any(|&id| matches!(model().threads[id].op.kind, SemWait | IoWait | FutexResume)) {
        return 0;
    }
    let handled = SIGNALS.get().actions.iter().filter(|(_, action)| action.has_handler()).map(|&(number, _)| number);
    let is_fault = |number| number == libc::SIGPIPE || deliver::CRASHES.iter().any(|&(crash, _)| crash == number);
    let is_heard = |&number: &c_int| !is_fault(number) && living.iter().any(|&id| !blocks(id, number));
    handled.filter(is_heard).fold(0, |set, number| set | bit(number))
}

/// What was sent to a thread alone ends with it.
#[inline]
pub fn thread_finished(id: ThreadId) {
    task::of(id).signals.pending.clear();
}

/// The child of a `fork` starts with nothing pending and no timers.
pub fn after_fork() {
    SIGNALS.get().pending.clear();
    task::running().signals.pending.clear();
    catch::forget_arrivals();
    timers::delete_all();
}
