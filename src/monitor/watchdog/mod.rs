//! Threads that take no more steps. A real timer finds those that no probe can; no schedule depends on when it ticks.

mod blocked;
mod busy_process;
pub(super) mod polling;
pub mod spinners;
pub mod unprobed;
pub mod yielding;

use core::cell::{Cell, RefCell};
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::model::NEVER;

use crate::cx::Cx;
use crate::processes::{self, turns};
use crate::sched::tick::{self, Ticker};
use crate::sched::{self, channel, end, hooks, me, program_state};
use crate::sys::address_space::{self, READ_WRITE, SIGNAL_STACK, WATCHDOG_SAMPLES};
use crate::sys::arch::{self, Handler, SignalContext};
use crate::sys::modules;
use crate::sys::process_cell::ProcessCell;
use crate::{race, signal, snapshot};

pub use self::blocked::overran;
pub use self::polling::after_unmodelled_call;
pub use self::spinners::{between_steps, forget_spinners, is_spinning, may_be_signalled};

const MILLISECOND: u64 = 1_000_000;

/// Whether the running thread keeps another from running, now or after a sleep.
pub fn holds_others_up(cx: &Cx) -> bool {
    let threads = &cx.model.threads;
    threads.ids().any(|id| id != me() && (threads.is_candidate(id) || threads[id].deadline != NEVER))
}

/// Whether the interrupted code is the program's. Around a probe, the library also runs without an entry.
fn is_in_program(context: SignalContext) -> bool {
    arch::entry().is_null() && !modules::is_own_code(context.instruction())
}

/// What the signal handlers remember. It is outside every snapshot, as the timer is. Zeros are a valid value.
struct Watch {
    /// The run and its count of steps at the last tick.
    progress: Cell<(u64, u64)>,
    /// The running thread's countdown of rounds, and the count of system calls, at the last tick.
    activity: Cell<(i32, u64)>,
    blocked: Cell<blocked::Blocked>,
    busy: Cell<busy_process::Busy>,
    /// The count of the process's steps among the processes, at the last tick.
    process_steps: Cell<u64>,
    samples: RefCell<unprobed::Samples>,
}

static WATCH: ProcessCell<Option<&Watch>> = ProcessCell::new(None);

#[inline]
fn watch() -> Option<(&'static Watch, &'static Ticker)> {
    WATCH.get().zip(tick::ticker())
}

pub fn start() {
    let address = address_space::map(WATCHDOG_SAMPLES, size_of::<Watch>(), READ_WRITE).unwrap_or(0);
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

/// What a tick has found, to be dealt with on the thread's own stack.
pub enum Finding {
    Handle(Handler),
    /// A signal from outside does not wait for the end of a long computation.
    SignalArrived,
    /// The thread may be spinning in code without probes.
    Stalled,
}

/// Runs on the signal stack.
pub fn tick(context: SignalContext) -> Option<Finding> {
    let (watch, ticker) = watch().filter(|(_, ticker)| !ticker.paused.get())?;
    let elapsed = ticker.period.replace(tick::PERIOD);
    turns::tick();
    let in_a_handler = (SIGNAL_STACK..SIGNAL_STACK + (1 << 30)).contains(&context.stack());
    let finding = if in_a_handler { None } else { watch.look(ticker, context, elapsed) };
    ticker.arm();
    if !in_a_handler {
        snapshot::check_timeout(run_number());
    }
    finding
}

impl Watch {
    fn look(&self, ticker: &Ticker, context: SignalContext, elapsed: u64) -> Option<Finding> {
        if snapshot::is_between_runs() || end::has_ended() || !arch::is_controlled() {
            ticker.quiet.set(0);
            return None;
        }
        let now = progress();
        let quiet = if self.progress.replace(now) == now { ticker.quiet.get() + elapsed } else { 0 };
        ticker.quiet.set(quiet);
        if let Some(call) = blocked::interrupted_call(context) {
            ticker.period.set((2 * elapsed).min(blocked::LONGEST_PERIOD));
            return blocked::observe(self, ticker, call, quiet.min(elapsed)).map(Finding::Handle);
        }
        ticker.in_kernel.set(0);

        let has_stepped = self.process_steps.replace(turns::own_steps()) != turns::own_steps();
        if quiet == 0 || has_stepped || !processes::is_contended() {
            self.busy.take();
        } else if is_in_program(context) {
            self.busy.update(|busy| busy.after(context.instruction(), elapsed.min(tick::PERIOD)));
            if self.busy.get().is_overdue() {
                return Some(Finding::Handle(busy_process::preempt));
            }
        }
        // For an instrumented access, the library calls libc without an entry.
        if quiet > 0 && signal::has_arrivals() && is_in_program(context) && !race::is_instrumented() {
            return Some(Finding::SignalArrived);
        }
        // The thread may have been interrupted while it judged the samples.
        let mut samples = self.samples.try_borrow_mut().ok()?;
        let time_left = arch::with_probe_words(|words| words.round_time_left.get() ^ words.call_time_left.get() << 16);
        let activity = (time_left, program_state::system_calls());
        // A debugger may keep a thread at one place for any time.
        if self.activity.replace(activity) != activity || quiet == 0 || hooks::is_set(hooks::DEBUGGER) {
            samples.clear();
            return None;
        }
        (is_in_program(context) && samples.add(context, elapsed)).then_some(Finding::Stalled)
    }
}
