//! A process that computes without a step, while another could run.
//!
//! The code of a process with one thread has no probes, so only the real timer can preempt it. Where that happens
//! differs from run to run, so the timer waits long unless the code looks like a busy wait.

use core::ffi::c_int;

use super::{MILLISECOND, watch};
use crate::cx::Cx;
use crate::io;
use crate::processes::turns;
use crate::signal;
use crate::sys::arch::{self, SignalContext};

/// A process is preempted after so long within so many bytes of code, or after so long anywhere.
const SMALL_LOOP: usize = 256;
const SMALL_LOOP_LIMIT: u64 = 100 * MILLISECOND;
const LIMIT: u64 = 2_000 * MILLISECOND;

/// What the ticks have seen since the process last took a step. Zeros are a valid value.
#[derive(Clone, Copy, Default)]
pub struct Busy {
    time: u64,
    anchor: usize,
    small_loop_time: u64,
}

impl Busy {
    pub fn after(self, instruction: usize, elapsed: u64) -> Busy {
        let time = self.time + elapsed;
        if instruction.abs_diff(self.anchor) > SMALL_LOOP {
            return Busy { time, anchor: instruction, small_loop_time: 0 };
        }
        Busy { time, small_loop_time: self.small_loop_time + elapsed, ..self }
    }

    pub fn is_overdue(self) -> bool {
        self.small_loop_time >= SMALL_LOOP_LIMIT || self.time >= LIMIT
    }
}

/// Runs on the thread's own stack.
pub extern "C" fn preempt(_: c_int, _: usize, context: SignalContext) {
    let Some((watch, _)) = watch() else { return };
    // SAFETY: the tick has interrupted the program, not the library.
    let cx = &mut unsafe { Cx::enter() };
    arch::with_entry(context.entry_at(), || {
        turns::preempt(cx, watch.busy.take().time);
        io::order_of_processes::recheck(cx);
        signal::deliver_arrivals(cx);
    });
}
