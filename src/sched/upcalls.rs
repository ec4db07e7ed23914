//! The only calls from a layer to those above it. `runtime` fills in the table at start-up.
//!
//! Each is behind a test that an ordinary step fails, so the indirect call costs such a step nothing.

use core::ffi::c_int;

use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::report::Report;
use unthread_engine::model::{ChoiceKind, Resumed};

use crate::cx::Cx;
use crate::sys::process_cell::ProcessCell;

type AskWithHandler = fn(&mut Cx, ChoiceKind, u32, bool) -> Option<(u32, c_int)>;

pub struct Upcalls {
    /// Makes the run's strategy, at its first choice.
    pub begin_choosing: fn(&mut Cx),
    /// A hook is set, no thread can run, or the run may be stuck.
    pub before_pick: fn(&mut Cx),
    /// A hook is set. Runs on the picked thread, before its operation happens.
    pub after_pick: fn(&mut Cx, Resumed) -> Resumed,
    /// Picks and switches in place of the strategy, while `hooks::GUIDED` is set.
    pub guided_step: fn(&mut Cx) -> Resumed,
    /// Answers a choice in place of the strategy, while `hooks::GUIDED` is set.
    pub guided_choice: fn(&mut Cx, ChoiceKind, u32) -> u32,
    /// See [`super::step::note_write`].
    pub guided_write: fn(&mut Cx, usize, usize),
    /// A wait was interrupted: runs signal handlers. If any ran, says whether the call is to restart.
    pub deliver_signals: fn(&mut Cx) -> Option<bool>,
    /// Asks for a fault that needs a signal handler: see `runtime::faults::ask_with_handler`.
    pub ask_with_handler: AskWithHandler,
    /// A signal has become pending, which a signalfd may show.
    pub signal_pending: fn(&mut Cx),
    /// The process was stopped by a signal, and has been continued.
    pub continued: fn(&mut Cx),
    /// Other processes have run, and may have changed files that this one uses.
    pub got_turn: fn(&mut Cx),
    /// Whether something outside the process may yet change what the threads see.
    pub outside_may_act: fn(&mut Cx) -> bool,
    /// The run is being stopped. Gives the report back, or does not return if the process is to go on.
    pub stopping: fn(&mut Cx, Stop, Report) -> Report,
    /// The process is about to die of a signal.
    pub dying: fn(&mut Cx),
    /// The run has failed and been reported, and the process has yet to end.
    pub failed: fn(&mut Cx),
    /// The last thing before the process ends by a stop or a signal. The number is the signature of a crash.
    pub leaving: fn(&mut Cx, Ending, u64),
}

static TABLE: ProcessCell<Option<&Upcalls>> = ProcessCell::new(None);

pub fn install(table: &'static Upcalls) {
    TABLE.set(Some(table));
}

#[inline]
pub fn get() -> &'static Upcalls {
    TABLE.get().expect("start-up installs the upcalls")
}
