//! A system call that we do not model, and in which the only kernel thread waits.

use alloc::format;
use alloc::string::String;
use core::ffi::{c_int, c_long};

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Report, Role};
use unthread_engine::model::NEVER;

use super::{MILLISECOND, holds_others_up, watch};
use crate::runtime::{end, explain, io, kernel, me, model};
use crate::sys::arch::{self, Handler, SignalContext};
use crate::sys::global::Global;

/// While the thread waits in the kernel, the ticks slow down to this.
pub const LONGEST_PERIOD: u64 = 250 * MILLISECOND;
/// A call may keep a thread that could run waiting for this long,
const PATIENCE: u64 = 2_000 * MILLISECOND;
/// and a sleeper for the rest of its sleep, up to this.
const LONGEST_PATIENCE: u64 = 10_000 * MILLISECOND;

/// The call that the library is making for the program.
#[unsafe(link_section = ".data.unthread_hot")]
static CALL: Global<Option<c_long>> = Global::new(None);

pub struct Blocked {
    number: c_long,
    /// Whether the program has made the call itself.
    untrapped: bool,
    waited: u64,
}

#[derive(Clone, Copy)]
pub enum Call {
    /// A wait of the library's own.
    Ours,
    Relayed(c_long),
    Untrapped(c_long),
}

/// Makes the program's call `number` with `call`.
#[inline]
pub fn while_in_kernel(number: c_long, call: impl FnOnce() -> isize) -> isize {
    *CALL.get() = Some(number);
    let result = call();
    *CALL.get() = None;
    if let Some(watch) = watch().filter(|watch| watch.blocked.waited > 0) {
        watch.blocked.clear();
        super::resume();
    }
    result
}

/// The call that a tick has interrupted, if any.
pub fn interrupted_call(context: SignalContext) -> Option<Call> {
    let is_ours = arch::untrapped_code().contains(&context.instruction());
    if !is_ours && kernel::is_trapping() {
        return None;
    }
    let restarted = context.restarted_call();
    if !is_ours {
        return restarted.map(Call::Untrapped);
    }
    (restarted.is_some() || context.has_ended_a_call()).then(|| CALL.get().map_or(Call::Ours, Call::Relayed))
}

impl Blocked {
    pub fn clear(&mut self) {
        self.waited = 0;
    }

    /// Counts a wait of `elapsed`, which is zero if there has been a step since the last tick.
    pub fn observe(&mut self, call: Call, elapsed: u64) -> Option<Handler> {
        let (Call::Relayed(number) | Call::Untrapped(number)) = call else {
            self.clear();
            return None;
        };
        self.waited = if elapsed > 0 && number == self.number { self.waited + elapsed } else { 0 };
        (self.number, self.untrapped) = (number, matches!(call, Call::Untrapped(_)));
        (self.waited >= PATIENCE).then_some(judge)
    }
}

/// How long the running thread may stay in the kernel before the run is no longer what the program would do.
fn patience() -> u64 {
    let sleep = model().next_deadline().saturating_sub(model().now());
    if model().threads.runnable_count() > 0 || io::awaits_outside() {
        PATIENCE
    } else if holds_others_up() {
        sleep.min(LONGEST_PATIENCE)
    } else if model().has_alarms() {
        sleep
    } else {
        NEVER
    }
}

extern "C" fn judge(_: c_int, _: usize, context: SignalContext) {
    let Some(&mut Blocked { number, untrapped, waited }) = watch().map(|watch| &mut watch.blocked) else { return };
    match patience() {
        // Further ticks would start the call's own timeout afresh.
        NEVER if !untrapped => super::pause(),
        patience if waited < patience => {}
        _ if untrapped => arch::with_entry(context.entry_at(), || report(number, true)),
        _ => report(number, false),
    }
}

fn report(number: c_long, untrapped: bool) -> ! {
    let mut report = Report::new(format!("unsupported: a wait in {}, which Unthread does not schedule", name(number)));
    let text = "waits in the kernel, and no other thread can run meanwhile";
    report.annotations.push(explain::annotation(Role::Culprit, me(), text.into(), None));
    report.help.push(if untrapped {
        "the call passes no symbol, so scheduling it takes syscall user dispatch: Linux 5.11, and no sandbox that forbids it"
    } else {
        "make the call without blocking, in a loop with unthread_yield()"
    }.into());
    end::stop(Stop::Unsupported, report)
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
