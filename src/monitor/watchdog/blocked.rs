//! A system call that we do not model, and in which the only kernel thread waits.

use alloc::format;
use alloc::string::String;
use core::ffi::{c_int, c_long};

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Report, Role};
use unthread_engine::model::NEVER;

use super::{MILLISECOND, Watch, holds_others_up, watch};
use crate::cx::Cx;
use crate::io;
use crate::sched::tick::{self, Ticker};
use crate::sched::{end, explain, me};
use crate::sys::arch::{self, Handler, SignalContext};
use crate::sys::dispatch;

/// While the thread waits in the kernel, the ticks slow down to this.
pub const LONGEST_PERIOD: u64 = 250 * MILLISECOND;
/// A call may keep a thread that could run waiting for this long,
const PATIENCE: u64 = 2_000 * MILLISECOND;
/// and a sleeper for the rest of its sleep, up to this.
const LONGEST_PATIENCE: u64 = 10_000 * MILLISECOND;

#[derive(Clone, Copy)]
pub struct Blocked {
    number: c_long,
    /// Whether the program has made the call itself.
    untrapped: bool,
}

#[derive(Clone, Copy)]
pub enum Interrupted {
    /// A wait of the library's own.
    Ours,
    Relayed(c_long),
    Untrapped(c_long),
}

/// The call that a tick has interrupted, if any.
pub fn interrupted_call(context: SignalContext) -> Option<Interrupted> {
    let is_ours = arch::untrapped_code().contains(&context.instruction());
    if !is_ours && dispatch::is_trapping() {
        return None;
    }
    let restarted = context.restarted_call();
    if !is_ours {
        return restarted.map(Interrupted::Untrapped);
    }
    (restarted.is_some() || context.has_ended_a_call())
        .then(|| tick::RELAYED_CALL.get().map_or(Interrupted::Ours, Interrupted::Relayed))
}

/// Counts a wait of `elapsed`, which is zero if there has been a step since the last tick.
pub(super) fn observe(watch: &Watch, ticker: &Ticker, call: Interrupted, elapsed: u64) -> Option<Handler> {
    let (Interrupted::Relayed(number) | Interrupted::Untrapped(number)) = call else {
        ticker.in_kernel.set(0);
        return None;
    };
    let before = watch.blocked.replace(Blocked { number, untrapped: matches!(call, Interrupted::Untrapped(_)) });
    ticker.in_kernel.update(|waited| if elapsed > 0 && number == before.number { waited + elapsed } else { 0 });
    (ticker.in_kernel.get() >= PATIENCE).then_some(judge)
}

/// How long the running thread may stay in the kernel before the run is no longer what the program would do.
fn patience(cx: &mut Cx) -> u64 {
    let sleep = cx.model.next_deadline().saturating_sub(cx.model.now());
    if cx.model.threads.runnable_count() > 0 || io::awaits_outside(cx) {
        PATIENCE
    } else if holds_others_up(cx) {
        sleep.min(LONGEST_PATIENCE)
    } else if cx.model.has_alarms() {
        sleep
    } else {
        NEVER
    }
}

extern "C" fn judge(_: c_int, _: usize, context: SignalContext) {
    let Some((watch, ticker)) = watch() else { return };
    let (Blocked { number, untrapped }, waited) = (watch.blocked.get(), ticker.in_kernel.get());
    // SAFETY: the thread is in a system call of the program's, and `kernel::call` holds no part of the state across one.
    let cx = &mut unsafe { Cx::enter() };

    match patience(cx) {
        // Further ticks would start the call's own timeout afresh.
        NEVER if !untrapped => tick::pause(),
        patience if waited < patience => {}
        _ if untrapped => arch::with_entry(context.entry_at(), || report(cx, number, true)),
        _ => report(cx, number, false),
    }
}

fn report(cx: &mut Cx, number: c_long, untrapped: bool) -> ! {
    let mut report = Report::new(format!("unsupported: a wait in {}, which Unthread does not schedule", name(number)));
    let text = "waits in the kernel, and no other thread can run meanwhile";
    report.annotations.push(explain::annotation(cx, Role::Culprit, me(), text.into(), None));
    report.help.push(if untrapped {
        "the call passes no symbol, so scheduling it takes syscall user dispatch: Linux 5.11, and no sandbox that forbids it"
    } else {
        "make the call without blocking, in a loop with unthread_yield()"
    }.into());
    end::stop(cx, Stop::Unsupported, report)
}

fn name(number: c_long) -> String {
    macro_rules! names {
        ($($name:ident)*) => { [$((libc::$name, stringify!($name))),*] };
    }
    let waits = names!(
        SYS_read SYS_write SYS_open SYS_openat SYS_futex SYS_ioctl SYS_fcntl SYS_flock SYS_wait4 SYS_msgrcv SYS_msgsnd
        SYS_semop SYS_semtimedop SYS_mq_timedreceive SYS_mq_timedsend SYS_io_getevents SYS_io_uring_enter SYS_splice
        SYS_tee SYS_vmsplice SYS_sendfile SYS_recvmmsg SYS_sendmmsg SYS_syslog
    );
    let known = waits.iter().find(|&&(known, _)| known == number);
    known.map_or_else(|| format!("system call {number}"), |(_, name)| name.trim_start_matches("SYS_").into())
}
