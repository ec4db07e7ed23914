//! The system calls about signals.

use core::ffi::c_int;

use libc::{EAGAIN, EINTR, EINVAL, ESRCH};
use unthread_engine::model::{NEVER, OpKind, ThreadId, WaitQueue};

use super::real::SET_IDS;
use super::{UNBLOCKABLE, deliver, timers};
use crate::cx::Cx;
use crate::processes::turns::{self, Step};
use crate::sched::step::{self, Interruptions, Woken};
use crate::sched::{cancel, entry, me, op, time, virtual_inputs};
use crate::sys::call::{Call, status};
use crate::sys::signal::{Action, Info, LAST, bit};
use crate::sys::syscall::{failure, process_id};
use crate::{processes, race};

const SI_USER: c_int = 0;
pub const SI_TKILL: c_int = -6;
const SS_AUTODISARM: c_int = 1 << 31;
const MINIMUM_STACK: usize = 2048;
/// What a signal costs in virtual time: about what it takes to wake a real thread and run its handler.
const COST: u64 = 20_000;

/// Carries out a call about signals; None leaves it to others.
pub fn handle(cx: &mut Cx, call: &Call) -> Option<isize> {
    let to_us = || call.int(0) == process_id();
    // Any thread's id stands for the process here.
    let to_process = || to_us() || virtual_inputs::is_virtual(cx, call.int(0));
    let thread =
        |index| virtual_inputs::thread_with_tid(cx, call.int(index)).filter(|_| call.int(index) > 0).ok_or(ESRCH);
    let queued = |number, index| Info { number: call.int(number), ..call.pointer(index).read() };
    Some(match call.number {
        libc::SYS_rt_sigaction => status(change_action(cx, call)),
        libc::SYS_rt_sigprocmask => status(change_mask(cx, call)),
        libc::SYS_rt_sigpending => {
            announce(cx, call, OpKind::SignalSetup, 0);
            call.pointer(0).write(super::pending(cx) & cx.tasks[me()].signals.mask);
            0
        }
        libc::SYS_sigaltstack => status(change_stack(cx, call)),
        libc::SYS_pause => suspend(cx, call, None),
        libc::SYS_rt_sigsuspend => suspend(cx, call, Some(call.pointer(0).read())),
        libc::SYS_rt_sigtimedwait => await_signal(cx, call).map_or_else(failure, |number| number as isize),
        libc::SYS_kill if to_process() => status(send(cx, call, None, from_us(call.int(1), SI_USER))),
        libc::SYS_rt_sigqueueinfo if to_process() => status(send(cx, call, None, queued(1, 2))),
        libc::SYS_tgkill if to_us() && call.int(1) <= 0 => failure(EINVAL),
        libc::SYS_tgkill if to_us() && call.int(2) == SET_IDS => failure(ESRCH),
        libc::SYS_tgkill if to_us() => {
            status(thread(1).and_then(|id| send(cx, call, Some(id), from_us(call.int(2), SI_TKILL))))
        }
        libc::SYS_rt_tgsigqueueinfo if to_us() => {
            status(thread(1).and_then(|id| send(cx, call, Some(id), queued(2, 3))))
        }
        libc::SYS_tkill => status(send(cx, call, Some(thread(0).ok()?), from_us(call.int(1), SI_TKILL))),
        _ => return timers::handle(cx, call),
    })
}

fn announce(cx: &mut Cx, call: &Call, kind: OpKind, number: c_int) {
    if !call.is_trapped() {
        step::point(cx, op(kind, 0).with(number as u64));
    }
}

/// Another thread, or another process, may send a signal just before its handling changes.
fn before_setup(cx: &mut Cx, call: &Call, number: c_int) {
    if step::needs_point(cx) {
        announce(cx, call, OpKind::SignalSetup, number);
    } else if processes::is_contended() && !call.is_trapped() {
        turns::point(cx, Step::new(op(OpKind::SignalSetup, 0).with(number as u64), 0));
        deliver::deliver_arrivals(cx);
    }
}

/// A signal that this process sends.
pub fn from_us(number: c_int, code: c_int) -> Info {
    // SAFETY: no pointers.
    let user = unsafe { raw_syscall!(libc::SYS_getuid) } as c_int;
    Info { origin: [process_id(), user], ..Info::new(number, code) }
}

/// Sends a signal to a thread, or with None to the process.
pub fn send(cx: &mut Cx, call: &Call, target: Option<ThreadId>, info: Info) -> Result<(), c_int> {
    if !(0..=LAST).contains(&info.number) {
        return Err(EINVAL);
    }
    // Nobody else can tell when a thread signals itself, unless that stops the process.
    if target != Some(me()) {
        announce(cx, call, OpKind::Kill, info.number);
    } else if processes::is_contended() && info.number != 0 && deliver::STOPS & bit(info.number) != 0 {
        turns::point(cx, Step::new(op(OpKind::Kill, 0).with(info.number as u64), 0));
        deliver::deliver_arrivals(cx);
    }
    time::spend(cx, if call.is_trapped() { 0 } else { COST });
    if info.number == 0 || target.is_some_and(|id| cx.model.threads[id].finished) {
        return Ok(());
    }
    race::release(cx, info.number as u64);
    match target {
        Some(id) => super::send_to_thread(cx, id, info)?,
        None => super::send_to_process(cx, info, false)?,
    }
    deliver(cx);
    if target != Some(me()) {
        step::after_release(cx);
    }
    Ok(())
}

fn change_action(cx: &mut Cx, call: &Call) -> Result<(), c_int> {
    let (number, new) = (call.int(0), call.pointer::<Action>(1).read_if_given());
    if !(1..=LAST).contains(&number) || call.args[3] != 8 || (new.is_some() && UNBLOCKABLE & bit(number) != 0) {
        return Err(EINVAL);
    }
    if new.is_some() {
        before_setup(cx, call, number);
    }
    call.pointer(2).write_if_given(super::action(cx, number));
    if let Some(new) = new {
        race::release(cx, number as u64);
        super::set_action(cx, number, Action { mask: new.mask & !UNBLOCKABLE, ..new });
    }
    Ok(())
}

fn change_mask(cx: &mut Cx, call: &Call) -> Result<(), c_int> {
    let given = call.pointer::<u64>(1).read_if_given();
    // A signal may land just before it is blocked, but only if the program handles any.
    if given.is_some() && (super::has_handlers(cx) || cx.model.threads.alive() == 1) {
        before_setup(cx, call, 0);
    }
    let old = cx.tasks[me()].signals.mask;
    let new = match (given, call.int(0)) {
        _ if call.args[3] != 8 => return Err(EINVAL),
        (None, _) => old,
        (Some(set), libc::SIG_BLOCK) => old | set,
        (Some(set), libc::SIG_UNBLOCK) => old & !set,
        (Some(set), libc::SIG_SETMASK) => set,
        _ => return Err(EINVAL),
    };
    call.pointer(2).write_if_given(old);
    super::set_mask(cx, new);
    super::take_arrivals(cx);
    deliver(cx);
    Ok(())
}

fn change_stack(cx: &mut Cx, call: &Call) -> Result<(), c_int> {
    let (start, size) = cx.tasks[me()].signals.alternate;
    let disarms = cx.tasks[me()].signals.disarms;
    let on_it = !disarms && (start..start + size).contains(&entry().stack);
    if let Some(new) = call.pointer::<libc::stack_t>(0).read_if_given() {
        cx.tasks[me()].signals.alternate = match new.ss_flags & !SS_AUTODISARM {
            _ if on_it => return Err(libc::EPERM),
            libc::SS_DISABLE => (0, 0),
            0 | libc::SS_ONSTACK if new.ss_size < MINIMUM_STACK => return Err(libc::ENOMEM),
            0 | libc::SS_ONSTACK => (new.ss_sp as usize, new.ss_size),
            _ => return Err(EINVAL),
        };
        cx.tasks[me()].signals.disarms = new.ss_flags & SS_AUTODISARM != 0;
    }
    let state = if size == 0 { libc::SS_DISABLE } else { c_int::from(on_it) * libc::SS_ONSTACK };
    let ss_flags = state | if disarms { SS_AUTODISARM } else { 0 };
    call.pointer(1).write_if_given(libc::stack_t { ss_sp: start as *mut _, ss_flags, ss_size: size });
    Ok(())
}

/// The point before the wait lets a handler run too early, which is the classic bug with `pause`.
fn suspend(cx: &mut Cx, call: &Call, mask: Option<u64>) -> isize {
    if !call.is_trapped() {
        step::cancellation_point(cx, op(OpKind::SignalSetup, 0));
    }
    let wait = |cx: &mut Cx| {
        step::wait_interruptibly(cx, op(OpKind::SignalWait, 0), WaitQueue::CLOSED, NEVER, Interruptions::ALL)
    };
    if super::with_mask(cx, mask.unwrap_or(cx.tasks[me()].signals.mask), wait) == Some(Woken::Cancelled) {
        cancel::act(cx);
    }
    failure(EINTR)
}

fn await_signal(cx: &mut Cx, call: &Call) -> Result<c_int, c_int> {
    let set = call.pointer::<u64>(0).read() & !UNBLOCKABLE;
    let deadline = call.pointer(2).read_if_given().map_or(Some(NEVER), |it| time::after(cx, it)).ok_or(EINVAL)?;
    let polls = deadline <= cx.model.now();
    if !call.is_trapped() {
        step::cancellation_point(cx, op(OpKind::SignalSetup, 0));
    }
    super::real::catch_blocked(cx, set);
    loop {
        super::take_arrivals(cx);
        if let Some(info) = super::take(cx, set) {
            call.pointer(1).write_if_given(info);
            return Ok(info.number);
        }
        if polls || deadline <= cx.model.now() {
            cx.model.mark_no_progress();
            return Err(EAGAIN);
        }
        // An awaited signal would be returned, and not handled.
        let mask = cx.tasks[me()].signals.mask;
        cx.tasks[me()].signals.mask |= set;
        let is_interrupted = crate::sched::faults::interrupts(cx, "sigtimedwait", false);
        cx.tasks[me()].signals.mask = mask;
        if is_interrupted {
            return Err(EINTR);
        }
        let wait_queue = cx.model.threads.new_wait_queue(false);
        cx.tasks[me()].signals.awaited = Some((set, wait_queue));
        let woken = step::wait_interruptibly(cx, op(OpKind::SignalWait, 0), wait_queue, deadline, Interruptions::ALL);
        cx.tasks[me()].signals.awaited = None;
        cx.model.threads.free_wait_queue(wait_queue);
        match woken {
            Woken::Ready | Woken::TimedOut => {}
            Woken::Handled { .. } => return Err(EINTR),
            Woken::Cancelled => cancel::act(cx),
        }
    }
}
