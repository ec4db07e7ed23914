//! The one real handler: trapped system calls, faults, the watchdog's ticks, and signals from outside.

use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::calls::SI_TKILL;
use super::deliver::{self, CRASHES};
use super::real::{self, TICK};
use super::{Info, action, blocks, send_to_process, send_to_thread};
use crate::runtime::syscall::{self, Call, Origin};
use crate::runtime::{end, hooks, me, model, watchdog};
use crate::sys::arch::{self, RED_ZONE, SignalContext};
use crate::sys::global::Global;
use crate::sys::user::User;
use crate::worker;

const SYS_USER_DISPATCH: c_int = 2;

/// More signals than this between two steps are lost.
const CAPACITY: usize = 128;

static ARRIVALS: Global<[Info; CAPACITY]> = Global::new([Info::new(0, 0); CAPACITY]);
static ARRIVED: AtomicUsize = AtomicUsize::new(0);
static TAKEN: AtomicUsize = AtomicUsize::new(0);

/// Runs on our own signal stack, and may have interrupted anything, the runtime included.
pub(super) extern "C" fn catch(number: c_int, info_address: usize, context: SignalContext) {
    let info = User::<Info>::at(info_address).read();
    let move_to = |top: usize, handler| {
        // SAFETY: each caller below gives the free part of a stack, and this frame owns nothing.
        unsafe { context.continue_below(top, number, info_address, handler) }
    };
    let is_crash = CRASHES.iter().any(|&(crash, _)| crash == number);
    match number {
        libc::SIGSYS if info.code == SYS_USER_DISPATCH => move_to(context.stack() - RED_ZONE, trapped),
        libc::SIGSEGV if info.code > 0 && context.is_write_fault() && worker::absorb_fault(info.address()) => {}
        TICK => watchdog::tick(context).into_iter().for_each(|handler| move_to(context.stack() - RED_ZONE, handler)),
        libc::SIGTRAP if watchdog::is_stepping() => {
            watchdog::stepped(context).into_iter().for_each(|handler| move_to(context.stack() - RED_ZONE, handler));
        }
        _ if is_crash && (end::has_ended() || !arch::is_controlled() || worker::is_between_runs()) => {
            end::die(number, || None)
        }
        _ if is_crash && info.code > 0 => {
            watchdog::stop_stepping(context);
            let action = action(number);
            if !action.has_handler() || blocks(me(), number) {
                return arch::with_entry(context.entry_at(), || deliver::by_default(&info));
            }
            move_to(deliver::alternate_top(action, context.stack()).unwrap_or(context.stack() - RED_ZONE), faulted);
        }
        // Without syscall user dispatch, this is how glibc's own `raise` gets here.
        _ if info.code == SI_TKILL && info.origin[0] == crate::sys::syscall::process_id() && arch::is_controlled() => {
            move_to(context.stack() - RED_ZONE, raised)
        }
        _ => arrive(info),
    }
}

extern "C" fn trapped(_: c_int, _: usize, context: SignalContext) {
    watchdog::stop_stepping(context);
    let (number, args) = context.system_call();
    if number == libc::SYS_rt_sigreturn {
        return context.jump_to(arch::unthread_signal_return as *const () as usize);
    }
    if worker::is_between_runs() {
        // SAFETY: glibc has made this call for the worker itself.
        return context.set_result(unsafe { arch::syscall(number, args) });
    }
    let call = Call { number, args, origin: Origin::Trapped(context.address()) };
    context.set_result(arch::with_entry(context.entry_after(), || syscall::dispatch(&call)));
}

extern "C" fn faulted(number: c_int, info: usize, context: SignalContext) {
    let mut info = User::<Info>::at(info).read();
    arch::with_entry(context.entry_at(), || {
        deliver::run(&mut info, action(number), context);
        deliver::deliver();
    });
}

extern "C" fn raised(_: c_int, info: usize, context: SignalContext) {
    arch::with_entry(context.entry_after(), || {
        let _ = send_to_thread(me(), User::at(info).read());
        deliver::deliver();
    });
}

fn arrive(info: Info) {
    if worker::is_between_runs() {
        real::die_of(info.number);
    }
    let reserve = |arrived| (arrived - TAKEN.load(SeqCst) < CAPACITY).then_some(arrived + 1);
    if let Ok(index) = ARRIVED.fetch_update(SeqCst, SeqCst, reserve) {
        ARRIVALS.get()[index % CAPACITY] = info;
    }
    hooks::set(hooks::SIGNAL, true);
}

#[inline]
pub fn has_arrivals() -> bool {
    hooks::is_set(hooks::SIGNAL)
}

/// Makes the signals that have come from outside pending.
pub fn take_arrivals() {
    hooks::set(hooks::SIGNAL, false);
    while TAKEN.load(SeqCst) < ARRIVED.load(SeqCst) {
        let info = ARRIVALS.get()[TAKEN.load(SeqCst) % CAPACITY];
        TAKEN.fetch_add(1, SeqCst);
        // The kernel sends these to the thread whose write failed.
        let caused_by_a_call = matches!(info.number, libc::SIGPIPE | libc::SIGXFSZ) && !model().threads[me()].finished;
        let _ = if caused_by_a_call { send_to_thread(me(), info) } else { send_to_process(info, true) };
    }
}

pub(super) fn forget_arrivals() {
    TAKEN.store(ARRIVED.load(SeqCst), SeqCst);
}
