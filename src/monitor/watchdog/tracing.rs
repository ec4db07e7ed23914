//! Following a thread instruction by instruction, to learn whether it spins.

use alloc::vec::Vec;
use core::ffi::c_int;

use unthread_engine::loops::{Finding, Lap, Machine, Span};
use unthread_engine::mix;

use super::{MILLISECOND, spinners, watch};
use crate::cx::Cx;
use crate::sched::task;
use crate::sys::arch::{self, Handler, SignalContext};
use crate::sys::glibc::Descriptor;
use crate::sys::syscall::peek;

/// How many states of the processor are remembered; meeting one again suggests a loop that gets nowhere.
const SAMPLES: usize = 64;
const KNOWN_LOOPS: usize = 8;
/// A trace that no such sign suggests comes after this long without a step, and again whenever that has doubled.
const FIRST_GUESS: u64 = 250 * MILLISECOND;
/// An instruction takes microseconds to trace. A trace may have this many, or one for each such time without a step.
const FEWEST_INSTRUCTIONS: usize = 1_024;
const QUIET_PER_INSTRUCTION: u64 = MILLISECOND / 4;

pub struct Tracer {
    tracing: bool,
    /// Once the loop is known to be idle: one more than the instructions up to its resting place.
    countdown: usize,
    /// After a trace has shown nothing, the next waits until the thread has been quiet for this long.
    not_before: u64,
    sampled: usize,
    samples: [u64; SAMPLES],
    found: usize,
    /// The first and last instructions of loops that have spun.
    known: [(u64, u64); KNOWN_LOOPS],
    lap: Lap,
}

impl Tracer {
    pub fn is_tracing(&self) -> bool {
        self.tracing
    }

    /// Starts a trace if the thread, which has taken no step for `quiet`, may be spinning.
    pub fn consider(&mut self, context: SignalContext, quiet: u64) {
        if quiet == 0 {
            (self.sampled, self.not_before) = (0, 0);
        }
        let machine = context.machine();
        let sample = machine.registers.iter().fold(machine.instruction, |hash, &register| mix(hash, register));
        let repeats = self.samples[..self.sampled.min(SAMPLES)].contains(&sample);
        self.samples[self.sampled % SAMPLES] = sample;
        self.sampled += 1;
        let is_known = self.known.iter().any(|&(first, last)| (first..=last).contains(&machine.instruction));
        if quiet >= self.not_before && (repeats || is_known || quiet >= FIRST_GUESS) {
            self.not_before = 2 * quiet;
            self.lap.begin(&machine, FEWEST_INSTRUCTIONS.max((quiet / QUIET_PER_INSTRUCTION) as usize));
            self.countdown = 0;
            self.tracing = self.observe(&machine) == Finding::Undecided;
            context.set_stepping(self.tracing);
        }
    }

    /// Gives what the thread is to do, if it spins.
    pub fn stepped(&mut self, context: SignalContext) -> Option<Handler> {
        if self.countdown == 0 {
            match self.observe(&context.machine()) {
                Finding::Undecided => return None,
                Finding::Idle { rest_after } => self.countdown = rest_after + 1,
                finding => {
                    self.stop(context);
                    return (finding == Finding::Busy).then_some(report_busy_loop);
                }
            }
        }
        self.countdown -= 1;
        if self.countdown > 0 {
            return None;
        }
        self.stop(context);
        let extent = self.lap.extent();
        if !self.known.contains(&extent) {
            self.known[self.found % KNOWN_LOOPS] = extent;
            self.found += 1;
        }
        Some(block_spinner)
    }

    pub fn stop(&mut self, context: SignalContext) {
        self.tracing = false;
        context.set_stepping(false);
    }

    fn observe(&mut self, machine: &Machine) -> Finding {
        let private = [task::running_stack(), Descriptor::running().area()];
        let private = private.map(|range| range.start as u64..range.end as u64);
        self.lap.observe(machine, &private, &|address, bytes| peek(address as usize, bytes))
    }
}

/// Runs `act` with the memory that the traced loop reads, but for the frames below it, which ours replace.
fn with_loads(context: SignalContext, act: fn(&mut Cx, Vec<Span>)) {
    let Some((watch, _)) = watch() else { return };
    let replaced = task::running_stack().start..context.stack() - arch::RED_ZONE;
    let loads = watch.tracer.borrow().lap.loads().filter(|span| !replaced.contains(&(span.address as usize))).collect();
    // SAFETY: the traced loop is the program's, as it takes no step.
    let cx = &mut unsafe { Cx::enter() };
    arch::with_entry(context.entry_at(), || act(cx, loads));
}

extern "C" fn block_spinner(_: c_int, _: usize, context: SignalContext) {
    with_loads(context, spinners::block_spinner);
}

extern "C" fn report_busy_loop(_: c_int, _: usize, context: SignalContext) {
    with_loads(context, spinners::report_busy_loop);
}
