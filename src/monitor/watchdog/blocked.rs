//! A system call that we do not model, and in which the only kernel thread waits.

use alloc::format;
use core::ffi::{c_int, c_long};

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Report, Role};

use super::{MILLISECOND, Watch, watch};
use crate::cx::Cx;
use crate::io::kernel::{PATIENCE, patience};
use crate::sched::tick::{self, Hold, Ticker};
use crate::sched::{end, explain, me};
use crate::sys::arch::{self, Handler, SignalContext};
use crate::sys::dispatch;
use crate::sys::syscalls::name;

/// While the thread waits in the kernel, the ticks slow down to this.
pub const LONGEST_PERIOD: u64 = 250 * MILLISECOND;

#[derive(Clone, Copy)]
pub struct Blocked {
    number: c_long,
}

#[derive(Clone, Copy)]
pub enum Interrupted {
    /// A wait of the library's own.
    Ours,
    /// A call that the program has made itself, as there is no syscall user dispatch.
    Untrapped(c_long),
}

/// The call that a tick has interrupted, if any.
pub fn interrupted_call(context: SignalContext) -> Option<Interrupted> {
    if arch::untrapped_code().contains(&context.instruction()) {
        (context.restarted_call().is_some() || context.has_ended_a_call()).then_some(Interrupted::Ours)
    } else if dispatch::is_trapping() {
        None
    } else {
        context.restarted_call().map(Interrupted::Untrapped)
    }
}

/// Counts a wait of `elapsed`, which is zero if there has been a step since the last tick.
pub(super) fn observe(watch: &Watch, ticker: &Ticker, call: Interrupted, elapsed: u64) -> Option<Handler> {
    let Interrupted::Untrapped(number) = call else {
        ticker.in_kernel.set(0);
        return None;
    };
    let before = watch.blocked.replace(Blocked { number });
    ticker.in_kernel.update(|waited| if elapsed > 0 && number == before.number { waited + elapsed } else { 0 });
    (ticker.in_kernel.get() >= PATIENCE).then_some(judge)
}

extern "C" fn judge(_: c_int, _: usize, context: SignalContext) {
    let Some((watch, ticker)) = watch() else { return };
    // SAFETY: the thread is in a system call that the program has made itself.
    let cx = &mut unsafe { Cx::enter() };
    if patience(cx).is_some_and(|patience| ticker.in_kernel.get() >= patience) {
        arch::with_entry(context.entry_at(), || report(cx, watch.blocked.get().number, true));
    }
}

/// Runs on the thread's own stack, once a call that we make for the program has overrun its limit.
pub extern "C" fn overran(_: c_int, _: usize, _: SignalContext) {
    if let Hold::Call(number) = tick::hold() {
        // SAFETY: the report never returns, so the interrupted code does not use the state again.
        report(&mut unsafe { Cx::enter() }, number, false);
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
