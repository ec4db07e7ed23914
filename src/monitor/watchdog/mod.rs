//! Noticing a thread that takes no more steps. A real timer ticks; no schedule depends on when.

mod blocked;
pub(super) mod polling;
pub(super) mod spinners;
mod tracing;

use alloc::format;
use core::cell::{Cell, RefCell};
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::model::NEVER;

use self::tracing::Tracer;
use crate::cx::Cx;
use crate::sched::tick::{self, Ticker};
use crate::sched::{self, channel, end, explain, hooks, me};
use crate::sys::address_space::{self, READ_WRITE, SIGNAL_STACK, TRACER};
use crate::sys::arch::{self, Handler, SignalContext};
use crate::sys::process_cell::ProcessCell;
use crate::{race, signal, snapshot};

pub use self::blocked::overran;
pub use self::polling::after_unmodelled_call;
pub use self::spinners::{between_steps, forget_spinners, is_spinning, may_be_signalled};

pub const REMEDY: &str =
    "build with `unthread cc`, or call unthread_yield() in the loop, so that other threads can run";

const MILLISECOND: u64 = 1_000_000;
/// After a spin, more are likely. The period then starts here and grows back.
const EAGER_PERIOD: u64 = MILLISECOND / 25;
/// A loop that we cannot judge is mentioned once it has kept other threads from running for this long.
const SUSPICIOUS: u64 = 20_000 * MILLISECOND;

/// Whether the running thread keeps another from running, now or after a sleep.
fn holds_others_up(cx: &Cx) -> bool {
    let threads = &cx.model.threads;
    threads.ids().any(|id| id != me() && (threads.is_candidate(id) || threads[id].deadline != NEVER))
}

/// Whether the interrupted code is the program's. With instrumentation, the library also runs without an entry.
fn is_in_program() -> bool {
    arch::entry().is_null() && !race::is_instrumented()
}

/// What the signal handlers remember. It is outside every snapshot, as the timer is. Zeros are a valid value.
struct Watch {
    /// The run and its count of steps at the last tick.
    progress: Cell<(u64, u64)>,
    mentioned: Cell<bool>,
    blocked: Cell<blocked::Blocked>,
    tracer: RefCell<Tracer>,
}

static WATCH: ProcessCell<Option<&Watch>> = ProcessCell::new(None);

#[inline]
fn watch() -> Option<(&'static Watch, &'static Ticker)> {
    WATCH.get().zip(tick::ticker())
}

pub fn start() {
    let address = address_space::map(TRACER, size_of::<Watch>(), READ_WRITE).unwrap_or(0);
    // SAFETY: null, or a mapping of zeros that stays for good.
    WATCH.set(unsafe { (address as *const Watch).as_ref() });
    tick::start();
}

fn run_number() -> u64 {
    channel::header().map_or(0, |header| header.runs_started.load(Relaxed))
}

fn progress() -> (u64, u64) {
    (run_number(), sched::steps_taken())
}

/// Runs on the signal stack. What it gives is to run on the thread's own.
pub fn tick(context: SignalContext) -> Option<Handler> {
    let (watch, ticker) = watch().filter(|(_, ticker)| !ticker.paused.get())?;
    let elapsed = ticker.period.get();
    ticker.period.set(tick::PERIOD.min(elapsed + elapsed / 8));
    let in_a_handler = (SIGNAL_STACK..SIGNAL_STACK + (1 << 30)).contains(&context.stack());
    let handler = if in_a_handler { None } else { watch.look(ticker, context, elapsed) };
    if !is_stepping() {
        ticker.arm();
        if !in_a_handler {
            snapshot::check_timeout(run_number());
        }
    }
    handler
}

/// A tracer that is borrowed is in the handler that this one has interrupted, which arms the timer itself.
pub fn is_stepping() -> bool {
    WATCH.get().is_some_and(|watch| watch.tracer.try_borrow().map_or(true, |tracer| tracer.is_tracing()))
}

/// After each instruction that is traced.
pub fn stepped(context: SignalContext) -> Option<Handler> {
    let (watch, ticker) = watch()?;
    if snapshot::is_between_runs() || watch.progress.get() != progress() {
        stop_stepping(context);
        return None;
    }
    let handler = watch.tracer.borrow_mut().stepped(context);
    if handler.is_some() {
        ticker.period.set(EAGER_PERIOD);
    }
    if !is_stepping() {
        ticker.arm();
    }
    handler
}

pub fn stop_stepping(context: SignalContext) {
    if let Some((watch, ticker)) = watch().filter(|_| is_stepping()) {
        watch.tracer.borrow_mut().stop(context);
        ticker.arm();
    }
}

impl Watch {
    fn look(&self, ticker: &Ticker, context: SignalContext, elapsed: u64) -> Option<Handler> {
        if snapshot::is_between_runs() || end::has_ended() || !arch::is_controlled() {
            ticker.quiet.set(0);
            return None;
        }
        let now = progress();
        let quiet = if self.progress.replace(now) == now { ticker.quiet.get() + elapsed } else { 0 };
        ticker.quiet.set(quiet);
        self.mentioned.update(|mentioned| mentioned && quiet > 0);
        if let Some(call) = blocked::interrupted_call(context) {
            ticker.period.set((2 * elapsed).min(blocked::LONGEST_PERIOD));
            return blocked::observe(self, ticker, call, quiet.min(elapsed));
        }
        ticker.in_kernel.set(0);
        if quiet > 0 && signal::has_arrivals() && is_in_program() {
            return Some(deliver_arrivals);
        }
        // A debugger would take the traps of a trace for its own.
        let may_trace = !hooks::is_set(hooks::DEBUGGER);
        let patience = if may_trace { SUSPICIOUS } else { SUSPICIOUS / 10 };
        if quiet >= patience && is_in_program() && !self.mentioned.replace(true) {
            return Some(mention);
        }
        if may_trace {
            self.tracer.borrow_mut().consider(context, quiet);
        }
        None
    }
}

/// A signal from outside does not wait for the end of a long computation.
extern "C" fn deliver_arrivals(_: c_int, _: usize, context: SignalContext) {
    // SAFETY: the tick has interrupted the program, not the library.
    let cx = &mut unsafe { Cx::enter() };
    arch::with_entry(context.entry_at(), || signal::deliver_arrivals(cx));
}

extern "C" fn mention(_: c_int, _: usize, context: SignalContext) {
    // SAFETY: the tick has interrupted the program, not the library.
    let cx = &mut unsafe { Cx::enter() };
    if holds_others_up(cx) {
        let (thread, place) = (explain::thread_name(cx, me()), crate::sys::modules::describe(context.instruction()));
        let advice = format!("If it waits for them, {REMEDY}");
        end::say(cx, &format!("{thread} has long been at {place} without letting others run. {advice}"));
    }
}
