//! A thread that loops in code without probes. Nothing can preempt it at a place that a replay would find again.
//!
//! The ticks sample its registers. That proves nothing, so the run is never called a failure, only unsupported.

use alloc::format;

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Report, Role};

use super::{MILLISECOND, holds_others_up, spinners, watch};
use crate::cx::Cx;
use crate::io;
use crate::processes::{self, relatives};
use crate::sched::{end, explain, me};
use crate::sys::arch::SignalContext;
use crate::sys::modules;

const REMEDY: &str =
    "call unthread_yield() or sched_yield() in the loop; if a compiler built it, keep its unwind tables";

const SAMPLES: usize = 64;
/// A thread spins once every sample for this long has repeated an earlier one.
const REPEATING_LIMIT: u64 = 2_000 * MILLISECOND;
/// A spin that counts its rounds never repeats. It shows by staying within so many bytes of code for so long.
const SMALL_LOOP: usize = 256;
const SMALL_LOOP_LIMIT: u64 = 5_000 * MILLISECOND;
/// Any other loop is mentioned once it has kept other threads from running for this long.
const MENTION_AFTER: u64 = 20_000 * MILLISECOND;

/// The samples since the thread last took a step, met a probe or made a system call. Zeros are a valid value.
pub struct Samples {
    hashes: [u64; SAMPLES],
    count: usize,
    repeats: u32,
    /// An instruction in the latest small stretch of code.
    anchor: usize,
    /// For how long there have been samples, they have repeated, and they have been near the anchor.
    time: u64,
    repeating_time: u64,
    small_loop_time: u64,
    is_mentioned: bool,
}

impl Samples {
    pub fn clear(&mut self) {
        (self.count, self.repeats, self.is_mentioned) = (0, 0, false);
        (self.time, self.repeating_time, self.small_loop_time) = (0, 0, 0);
    }

    /// Takes a sample, `elapsed` after the one before. Says whether the thread may be spinning.
    pub fn add(&mut self, context: SignalContext, elapsed: u64) -> bool {
        let hash = context.hash_of_registers();
        let is_repeat = self.hashes[..self.count.min(SAMPLES)].contains(&hash);
        self.hashes[self.count % SAMPLES] = hash;
        self.count += 1;
        self.repeats += u32::from(is_repeat);
        self.time += elapsed;
        self.repeating_time = if is_repeat { self.repeating_time + elapsed } else { 0 };
        self.small_loop_time += elapsed;
        if context.instruction().abs_diff(self.anchor) > SMALL_LOOP {
            (self.anchor, self.small_loop_time) = (context.instruction(), 0);
        }
        // A single repeat may be of a thread that the kernel did not run between two ticks.
        is_repeat && self.repeats > 1
            || self.small_loop_time >= SMALL_LOOP_LIMIT
            || self.time >= MENTION_AFTER && !self.is_mentioned
    }
}

/// Whether the running thread's registers have repeated, as in a spin that does not count.
pub fn is_repeating() -> bool {
    watch().is_some_and(|(watch, _)| watch.samples.borrow().repeating_time > 0)
}

/// Ends the run if the running thread, which a tick has interrupted at `instruction`, keeps it from going on.
pub fn judge(cx: &mut Cx, instruction: usize) {
    let Some((watch, _)) = watch() else { return };
    let (is_repeating, is_small, is_long) = {
        let mut samples = watch.samples.borrow_mut();
        let is_long = samples.time >= MENTION_AFTER && !core::mem::replace(&mut samples.is_mentioned, true);
        (samples.repeating_time >= REPEATING_LIMIT, samples.small_loop_time >= SMALL_LOOP_LIMIT, is_long)
    };
    // The watchdog lets the other processes run all the same.
    let is_in_the_way = holds_others_up(cx) || io::awaits_outside(cx) && !processes::is_contended();
    // A signal or another process can end the loop without our help.
    let may_end = !cx.model.has_alarms()
        && (processes::is_contended() || spinners::expects_signals(cx) || relatives::has_uncontrolled(cx));
    if is_repeating && (is_in_the_way || !may_end) || is_small && is_in_the_way {
        let mut report = Report::new("unsupported: a thread spins in code that Unthread cannot patch");
        let text = format!("loops at {}, and no other thread can run meanwhile", modules::describe(instruction));
        report.annotations.push(explain::annotation(cx, Role::Culprit, me(), text, None));
        report.help.push(REMEDY.into());
        end::stop(cx, Stop::Unsupported, report);
    }
    if is_long && is_in_the_way {
        let (thread, place) = (explain::thread_name(cx, me()), modules::describe(instruction));
        end::say(cx, &format!("{thread} has long been at {place} without letting others run. If it waits, {REMEDY}"));
    }
}
