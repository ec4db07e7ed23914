//! Noticing a thread that takes no more steps. A real timer ticks; no schedule depends on when.

mod blocked;
mod polling;
mod spinners;
mod tracing;

use alloc::format;
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::model::NEVER;

pub use self::blocked::while_in_kernel;
pub use self::polling::after_unmodelled_call;
pub use self::spinners::{between_steps, forget_spinners, is_spinning, may_be_signalled};
use self::tracing::Tracer;
use super::{channel, end, explain, hooks, me, memory, model, signal};
use crate::sys::address_space::{self, READ_WRITE, SIGNAL_STACK, WATCHDOG};
use crate::sys::arch::{self, Handler, SignalContext};
use crate::sys::global::Global;
use crate::sys::syscall::{check, timespec};
use crate::worker;

pub const REMEDY: &str =
    "build with `unthread cc`, or call unthread_yield() in the loop, so that other threads can run";

const MILLISECOND: u64 = 1_000_000;
const PERIOD: u64 = 4 * MILLISECOND;
/// After a spin, more are likely. The period then starts here and grows back.
const EAGER_PERIOD: u64 = MILLISECOND / 25;
/// A loop that we cannot judge is mentioned once it has kept other threads from running for this long.
const SUSPICIOUS: u64 = 20_000 * MILLISECOND;

/// It is outside every snapshot, as the timer is. Zeros are a valid value.
struct Watch {
    timer: c_int,
    paused: bool,
    period: u64,
    /// The run and its count of steps at the last tick, and for how long they have been so.
    progress: (u64, u64),
    quiet: u64,
    mentioned: bool,
    blocked: blocked::Blocked,
    tracer: Tracer,
}

static WATCH: Global<*mut Watch> = Global::new(core::ptr::null_mut());

#[inline]
fn watch() -> Option<&'static mut Watch> {
    // SAFETY: null, or the mapping that `start` has made for good.
    unsafe { WATCH.get().as_mut() }
}

pub fn start() {
    *WATCH.get() = address_space::map(WATCHDOG, size_of::<Watch>(), READ_WRITE).unwrap_or(0) as *mut Watch;
    after_fork();
}

/// A new process has no timer.
pub fn after_fork() {
    let Some(watch) = watch() else { return };
    // The kernel's `sigevent`: a value, the signal, and zero for `SIGEV_SIGNAL`.
    let mut event = [0; 16];
    event[2] = signal::TICK;
    // SAFETY: the kernel reads 64 bytes, and writes the timer's id.
    let made =
        unsafe { raw_syscall!(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, event.as_ptr(), &raw mut watch.timer) };
    if check(made).is_err() {
        watch.timer = -1;
    }
    resume();
}

pub fn pause() {
    if let Some(watch) = watch() {
        watch.paused = true;
        watch.tick_in(0);
    }
}

pub fn resume() {
    if let Some(watch) = watch() {
        (watch.paused, watch.quiet, watch.period) = (false, 0, PERIOD);
        watch.tick_in(PERIOD);
    }
}

fn progress() -> (u64, u64) {
    (channel::header().map_or(0, |header| header.runs_started.load(Relaxed)), model().threads.steps)
}

/// Whether the running thread keeps another from running, now or after a sleep.
fn holds_others_up() -> bool {
    let threads = &model().threads;
    threads.ids().any(|id| id != me() && (threads.is_candidate(id) || threads[id].deadline != NEVER))
}

/// Whether the interrupted code is the program's. With instrumentation, the library also runs without an entry.
fn is_in_program() -> bool {
    arch::entry().is_null() && !memory::is_instrumented()
}

/// Runs on the signal stack. What it gives is to run on the thread's own.
pub fn tick(context: SignalContext) -> Option<Handler> {
    let watch = watch().filter(|watch| !watch.paused)?;
    let elapsed = watch.period;
    watch.period = PERIOD.min(elapsed + elapsed / 8);
    let in_a_handler = (SIGNAL_STACK..SIGNAL_STACK + (1 << 30)).contains(&context.stack());
    let handler = if in_a_handler { None } else { watch.look(context, elapsed) };
    if !watch.tracer.is_tracing() {
        watch.tick_in(watch.period);
        if !in_a_handler {
            worker::check_timeout();
        }
    }
    handler
}

pub fn is_stepping() -> bool {
    watch().is_some_and(|watch| watch.tracer.is_tracing())
}

/// After each instruction that is traced.
pub fn stepped(context: SignalContext) -> Option<Handler> {
    let watch = watch()?;
    if worker::is_between_runs() || watch.progress != progress() {
        stop_stepping(context);
        return None;
    }
    let handler = watch.tracer.stepped(context);
    if handler.is_some() {
        watch.period = EAGER_PERIOD;
    }
    if !watch.tracer.is_tracing() {
        watch.tick_in(watch.period);
    }
    handler
}

pub fn stop_stepping(context: SignalContext) {
    if let Some(watch) = watch().filter(|watch| watch.tracer.is_tracing()) {
        watch.tracer.stop(context);
        watch.tick_in(watch.period);
    }
}

impl Watch {
    /// Zero, and any delay while paused, is never.
    fn tick_in(&self, delay: u64) {
        let setting = [timespec(0), timespec(if self.paused { 0 } else { delay })];
        // SAFETY: the kernel reads an interval and a delay.
        unsafe { raw_syscall!(libc::SYS_timer_settime, self.timer, 0, setting.as_ptr(), 0) };
    }

    fn look(&mut self, context: SignalContext, elapsed: u64) -> Option<Handler> {
        if worker::is_between_runs() || end::has_ended() || !arch::is_controlled() {
            self.quiet = 0;
            return None;
        }
        if core::mem::replace(&mut self.progress, progress()) == self.progress {
            self.quiet += elapsed;
        } else {
            (self.quiet, self.mentioned) = (0, false);
        }
        if let Some(call) = blocked::interrupted_call(context) {
            self.period = (2 * elapsed).min(blocked::LONGEST_PERIOD);
            return self.blocked.observe(call, self.quiet.min(elapsed));
        }
        self.blocked.clear();
        if self.quiet > 0 && signal::has_arrivals() && is_in_program() {
            return Some(deliver_arrivals);
        }
        // A debugger would take the traps of a trace for its own.
        let may_trace = !hooks::is_set(hooks::DEBUGGER);
        let patience = if may_trace { SUSPICIOUS } else { SUSPICIOUS / 10 };
        if self.quiet >= patience && !self.mentioned && is_in_program() && holds_others_up() {
            self.mentioned = true;
            return Some(mention);
        }
        if may_trace {
            self.tracer.consider(context, self.quiet);
        }
        None
    }
}

/// A signal from outside does not wait for the end of a long computation.
extern "C" fn deliver_arrivals(_: c_int, _: usize, context: SignalContext) {
    arch::with_entry(context.entry_at(), signal::deliver_arrivals);
}

extern "C" fn mention(_: c_int, _: usize, context: SignalContext) {
    let (thread, place) = (explain::thread_name(me()), crate::sys::modules::describe(context.instruction()));
    end::say(&format!("{thread} has long been at {place} without letting others run. If it waits for them, {REMEDY}"));
}
