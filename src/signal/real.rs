//! The kernel's side: which real signals are caught, and what an executed program inherits.

use core::ffi::c_int;

use super::deliver::CRASHES;
use super::{UNBLOCKABLE, action};
use crate::cx::Cx;
use crate::processes::{self, lifetime};
use crate::sched::{me, task, tick};
use crate::snapshot;
use crate::sys::address_space::{self, READ_WRITE, SIGNAL_STACK};
use crate::sys::process_cell::ProcessCell;
use crate::sys::signal::{Action, LAST, TICK, bit, exchange, exchange_mask};
use crate::sys::{arch, dispatch, syscall};

/// glibc sends this to every thread to change their user ids, which for us are one kernel thread's.
pub(super) const SET_IDS: c_int = 33;

const SA_RESTORER: c_int = 0x0400_0000;
const STACK_SIZE: usize = 1 << 20;

/// The signals that the kernel gives to us whatever the program wants.
const OURS: u64 = {
    let (mut set, mut index) = (bit(TICK), 0);
    while index < CRASHES.len() {
        set |= bit(CRASHES[index].0);
        index += 1;
    }
    set
};

/// The signals that the kernel gives to us now.
static CAUGHT: ProcessCell<u64> = ProcessCell::new(0);

/// The address of the one real handler.
static HANDLER: ProcessCell<usize> = ProcessCell::new(0);

fn set_plain(number: c_int, handler: usize, flags: u64) {
    CAUGHT.set(CAUGHT.get() & (!bit(number)));
    exchange(number, Some(Action { handler, flags, ..Action::default() }));
}

/// Has the kernel give us a signal, and remembers what the program had for it.
fn install_ours(cx: &mut Cx, number: c_int, flags: u64) {
    // A tick must not disturb a call, while a signal for the program has to end one.
    let restart = if number == TICK { libc::SA_RESTART } else { 0 };
    let ours = Action {
        handler: HANDLER.get(),
        flags: flags
            | u64::from((libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER | SA_RESTORER | restart) as u32),
        restorer: arch::unthread_signal_return as *const () as usize,
        // Nested handlers would queue the program's signals in reverse.
        mask: if OURS & bit(number) == 0 { !OURS } else { 0 },
    };
    let old = exchange(number, Some(ours));
    let actions = &mut cx.actions;
    if old.handler != libc::SIG_DFL && old.handler != ours.handler && actions.iter().all(|&(known, _)| known != number)
    {
        actions.push((number, old));
    }
    CAUGHT.set(CAUGHT.get() | (bit(number)));
}

fn each_in(set: u64) -> impl Iterator<Item = c_int> {
    (1..=LAST).filter(move |&number| set & bit(number) != 0)
}

/// Takes the signals that are always ours. `handler` gets those, and all that the program handles.
pub fn start(cx: &mut Cx, handler: arch::Handler) {
    HANDLER.set(handler as usize);
    super::arrivals::start();
    if let Some(start) = address_space::map(SIGNAL_STACK, STACK_SIZE, READ_WRITE) {
        let stack = libc::stack_t { ss_sp: start as *mut _, ss_flags: 0, ss_size: STACK_SIZE };
        // SAFETY: the mapping stays for good.
        unsafe { raw_syscall!(libc::SYS_sigaltstack, &raw const stack, 0) };
    }
    each_in(OURS).for_each(|number| install_ours(cx, number, 0));
    let inherited_mask = exchange_mask(!0);
    super::set_mask(cx, inherited_mask);
    exchange_mask(0);
}

/// A run from a snapshot can cause this one signal from the kernel, whatever action it has set.
pub fn catch_broken_pipes(cx: &mut Cx) {
    install_ours(cx, libc::SIGPIPE, 0);
}

/// A process that the kernel kills cannot pass its turn on, and the others take a while to notice.
pub fn catch_own_broken_pipes(cx: &mut Cx) {
    let is_fatal =
        |cx: &Cx| CAUGHT.get() & bit(libc::SIGPIPE) == 0 && action(cx, libc::SIGPIPE).handler == libc::SIG_DFL;
    if processes::is_member() && is_fatal(cx) {
        catch_broken_pipes(cx);
    }
}

/// The action of a signal that the program has not set.
pub(super) fn inherited(number: c_int) -> Action {
    if CAUGHT.get() & bit(number) != 0 { Action::default() } else { exchange(number, None) }
}

/// Makes the kernel's action fit the program's. A run from a snapshot leaves the kernel alone, as nothing outside knows of it.
pub(super) fn follow(cx: &mut Cx, number: c_int, action: Action) {
    if OURS & bit(number) != 0 || number == SET_IDS || snapshot::is_in_process() {
        return;
    }
    let child_flags = action.flags & (libc::SA_NOCLDSTOP | libc::SA_NOCLDWAIT) as u64;
    let blocked = task::living(cx).into_iter().any(|id| super::blocks(cx, id, number));
    if action.has_handler() || (blocked && is_caught_while_blocked(number, action)) {
        install_ours(cx, number, child_flags);
    } else {
        set_plain(number, action.handler, child_flags);
    }
    if number == libc::SIGPIPE {
        catch_own_broken_pipes(cx);
    }
}

/// Linux keeps a blocked signal pending even if it is ignored. But ignoring these three also changes what the kernel does.
/// Without syscall user dispatch, we could not ignore a signal again before each new program that inherits that.
fn is_caught_while_blocked(number: c_int, action: Action) -> bool {
    action.handler != libc::SIG_IGN
        || (dispatch::is_trapping() && !matches!(number, libc::SIGCHLD | libc::SIGTTIN | libc::SIGTTOU))
}

/// Makes a call of the program's safe from the signals that we catch although they would not interrupt it natively:
/// those that are ignored, and those that the only thread blocks. They arrive afterwards.
pub fn without_needless_interruptions(cx: &Cx, call: impl FnOnce() -> isize) -> isize {
    let caught = CAUGHT.get() & !OURS;
    let blocked = if cx.model.threads.alive() == 1 { cx.tasks[me()].signals.mask } else { 0 };
    let ignored = each_in(caught).filter(|&number| action(cx, number).ignores(number));
    let needless = ignored.fold(caught & blocked, |set, number| set | bit(number));
    with_blocked(needless, call)
}

/// The kernel lets a process in the background use its terminal if the calling thread blocks the signals for that.
pub fn with_job_control_mask(cx: &Cx, call: impl FnOnce() -> isize) -> isize {
    let blocked = cx.tasks[me()].signals.mask & (bit(libc::SIGTTIN) | bit(libc::SIGTTOU));
    with_blocked(blocked, call)
}

fn with_blocked(signals: u64, call: impl FnOnce() -> isize) -> isize {
    if signals == 0 {
        return call();
    }
    let before = exchange_mask(signals);
    if before & !signals != 0 {
        exchange_mask(before | signals);
    }
    let result = call();
    exchange_mask(before);
    result
}

/// A signal that some thread blocks must not have its default effect before we have seen it.
#[inline]
pub(super) fn catch_blocked(cx: &mut Cx, mask: u64) {
    let uncaught = mask & !CAUGHT.get() & !UNBLOCKABLE & !bit(SET_IDS);
    if uncaught != 0 && !snapshot::is_in_process() {
        for number in each_in(uncaught) {
            if is_caught_while_blocked(number, action(cx, number)) {
                install_ours(cx, number, 0);
            }
        }
    }
}

/// Gives the kernel the running thread's mask and the ignored signals, which a new program inherits.
pub fn before_exec(cx: &Cx) {
    tick::pause();
    for number in each_in(CAUGHT.get()).filter(|&number| action(cx, number).handler == libc::SIG_IGN) {
        set_plain(number, libc::SIG_IGN, 0);
    }
    exchange_mask(cx.tasks[me()].signals.mask);
    for number in each_in(super::pending(cx) & cx.tasks[me()].signals.mask) {
        syscall::kill(syscall::process_id(), number);
    }
}

pub fn after_failed_exec(cx: &mut Cx) {
    each_in(OURS & !CAUGHT.get()).for_each(|number| install_ours(cx, number, 0));
    exchange_mask(0);
    tick::resume();
}

pub(super) fn stop_process(cx: &mut Cx, number: c_int) {
    snapshot::admit(cx, libc::SYS_kill, &[0; 6]);
    let caught = CAUGHT.get() & bit(number) != 0;
    set_plain(number, libc::SIG_DFL, 0);
    lifetime::while_stopped(cx, || syscall::kill(syscall::process_id(), number));
    if caught {
        install_ours(cx, number, 0);
    }
}
