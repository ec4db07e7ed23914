//! What the probes at loops and calls do: charge time for computing, preempt a busy thread, and find a spin.
//!
//! Each round of a loop and each call takes the estimated time of its instructions off a count of the thread's. The
//! thread calls [`on_probe`] or [`on_calls`] when that runs out. The counts are the same in every replay, and so is all
//! that is decided here. All times in this file are such estimates, in nanoseconds.

mod trace;

use alloc::boxed::Box;
use alloc::vec::Vec;

use unthread_engine::format::channel::fact;
use unthread_engine::model::{NEVER, OpKind, Space, SwitchLevel};
use unthread_engine::strategy::dpor::DEPTH_LIMIT;
use unthread_engine::{Map, Set};
use unthread_rewriter::probe::Kind;

use self::trace::{Progress, Trace};
use super::accesses::{Access, Visits};
use super::{code, library_calls};
use crate::cx::Cx;
use crate::monitor::watchdog::{self, spinners};
use crate::sched::{channel, hooks, me, op, program_state, step, time};
use crate::sys::arch::{self, ProbeFrame};
use crate::{race, signal};

/// The time from one call of the hook to the next: short just after a step, when a spin is likely to begin, and then
/// long. Both have many divisors, so that the hook tends to meet a spin with inner loops at the same place.
const SHORT_PERIOD: u64 = 840;
pub const LONG_PERIOD: u64 = 18 * SHORT_PERIOD;

/// The time without a step after which a thread is preempted, if computing takes time in the run;
const TIME_SLICE: u64 = 8 * LONG_PERIOD;
/// in the search of schedules, where each preemption is one more step to order;
const EXHAUSTIVE_TIME_SLICE: u64 = 16_000_000;
/// and otherwise, for the first time in a row. Seeds and files from before there was preemption keep their runs up to this bound.
const LONGEST_TIME_SLICE: u64 = 500_000_000;

/// A strategy may let a preempted thread go on, so that a short computation can end before any other step. But a slice
/// costs as much as many steps, so after this many slices in a row the thread has to stand back.
const OPTIONAL_PREEMPTIONS: u64 = 32;

/// A spin in instrumented code takes a step of its own within this time.
const INSTRUMENTED_TIME: u64 = 65_536;
/// An exhaustive search parks a thread that waits long before this time.
const SUSPECT_TIME: u64 = 65_536;
/// How many bytes of the stack a sample covers, and how many samples a thread keeps.
const SAMPLE_DEPTH: usize = 256;
const MOST_SAMPLES: usize = 4_096;
/// After a trace has shown no spin at an instruction, twice as many repeats pass there untraced, up to this many.
const LONGEST_BACKOFF: u32 = 1_024;

pub struct Loops {
    /// Whether computing counts for time and preemption. It does from a point in the run that is the same in every replay.
    is_counting: bool,
    threads: Vec<Thread>,
    sites: Option<Map<u64, Site>>,
    trace: Option<Box<Trace>>,
}

impl Loops {
    pub const NEW: Loops = Loops { is_counting: false, threads: Vec::new(), sites: None, trace: None };
}

#[derive(Default)]
struct Thread {
    /// The thread's steps and the program's system calls at the latest call from the thread.
    steps: u64,
    system_calls: u64,
    /// Its time since its latest step. Steps at probes do not count, or they would keep a busy thread running.
    time_in_slice: u64,
    /// Its preemptions since that step.
    slices: u64,
    /// The step at which the thread was last switched to, and its time since then.
    turn: u64,
    time_in_turn: u64,
    /// Its time in loops since it last called the library or the kernel, and hashes of its state during that.
    undisturbed_time: u64,
    samples: Set<u64>,
}

/// What traces have shown of the loop at one instruction.
#[derive(Clone, Copy, Default)]
struct Site {
    backoff: u32,
    repeats_to_skip: u32,
    /// Comparing all memory is slow. Once a loop has passed, only a verdict on the run needs that again.
    has_spun: bool,
}

/// Starts the counts afresh, with the thread that is the only one so far.
#[inline]
pub fn begin_counting(cx: &mut Cx) {
    *cx.loops = Loops { is_counting: true, ..Loops::NEW };
    library_calls::time_copies(cx.switching.compute_time && !race::is_instrumented());
    begin_thread(cx);
}

#[inline]
pub fn is_counting(cx: &Cx) -> bool {
    cx.loops.is_counting
}

#[inline]
pub fn begin_thread(cx: &Cx) {
    call_after(SHORT_PERIOD);
    count_calls_for(call_period(cx));
}

#[inline]
pub fn call_after(time: u64) {
    arch::with_probe_words(|words| words.round_time_left.set(time as i32 - 1));
}

#[inline]
pub fn count_calls_for(time: u64) {
    arch::with_probe_words(|words| words.call_time_left.set(time as i32 - 1));
}

/// The hook leaves bytes on the stack that make a thread's states seem to differ. So where computing takes no time, as
/// in an exhaustive search, calls come to the hook only often enough to preempt a thread.
#[inline]
fn call_period(cx: &Cx) -> u64 {
    if cx.switching.compute_time { LONG_PERIOD } else { EXHAUSTIVE_TIME_SLICE / 4 }
}

/// Whether every probe is to call [`on_probe`].
#[inline(always)]
pub fn is_tracing(cx: &Cx) -> bool {
    cx.loops.trace.is_some()
}

/// Whether accesses are no steps for now, since a step would end the trace.
#[inline(always)]
pub fn hides_steps(cx: &Cx) -> bool {
    cx.loops.trace.as_ref().is_some_and(|trace| trace.hides_steps)
}

/// Whether a loop may be traced, during which its accesses are no steps. An exhaustive search needs every step, so it
/// allows that only in a run that is past its limit of depth and looks like a livelock.
fn may_hide_steps(cx: &Cx, undisturbed_time: u64) -> bool {
    cx.switching.sites.is_none() || undisturbed_time > SUSPECT_TIME && cx.model.threads.steps > DEPTH_LIMIT as u64
}

/// Called at the head of a loop, where `access` is of kind [`Kind::Loop`], and at each probe of a trace.
#[inline(never)]
pub fn on_probe(cx: &mut Cx, frame: &mut ProbeFrame, access: Access) {
    let was_in_full_copy = matches!(access.kind, Kind::Read | Kind::Write | Kind::Modify)
        || arch::with_probe_words(|words| words.probes_plain.get() != 0);
    frame.enter(access.instruction, || match cx.loops.trace.take() {
        Some(trace) => follow(cx, trace, access),
        None if access.kind == Kind::Loop => count_rounds(cx, access.instruction),
        None => {}
    });
    if is_tracing(cx) {
        call_after(1);
    }
    let level = if is_tracing(cx) { SwitchLevel::Accesses } else { cx.switching.level };
    super::select_probes(level);
    if was_in_full_copy != arch::with_probe_words(|words| words.probes_plain.get() != 0)
        && let Some(copy) = code::copy_of(access.instruction)
    {
        frame.resume_at(copy);
    }
}

fn running(cx: &mut Cx) -> &mut Thread {
    let threads = &mut cx.loops.threads;
    threads.resize_with(threads.len().max(me().index() + 1), Thread::default);
    &mut threads[me().index()]
}

fn site(cx: &mut Cx, instruction: u64) -> &mut Site {
    cx.loops.sites.get_or_insert_default().entry(instruction).or_default()
}

/// The running thread's calls have used up a period, and `overrun` more.
#[inline(never)]
pub fn on_calls(cx: &mut Cx, overrun: u64) {
    let mut period = call_period(cx);
    // Which functions of an instrumented program have probes depends on the settings, and a trace needs time to stand still.
    if !race::is_instrumented() && !is_tracing(cx) {
        catch_up(cx);
        if is_slice_over(cx) {
            end_time_slice(cx);
            // The next slice ends at another place, since the thread may hold a spin lock at this one.
            period += running(cx).slices % SHORT_PERIOD;
        }
        // Only a large copy or a system call overruns the period by much.
        charge(cx, period + if cx.switching.compute_time { overrun } else { 0 });
    }
    count_calls_for(period);
}

fn count_rounds(cx: &mut Cx, instruction: u64) {
    catch_up(cx);
    let undisturbed_time = running(cx).undisturbed_time;
    let mut period = if undisturbed_time < 4 * SHORT_PERIOD { SHORT_PERIOD } else { LONG_PERIOD };
    if is_slice_over(cx) {
        end_time_slice(cx);
        // As in `on_calls`.
        period += running(cx).slices % SHORT_PERIOD;
    } else if undisturbed_time > if race::is_instrumented() { INSTRUMENTED_TIME } else { 0 }
        && repeats(cx)
        && is_worth_tracing(site(cx, instruction))
    {
        let compares_memory = !site(cx, instruction).has_spun;
        let hides_steps = may_hide_steps(cx, undisturbed_time);
        return begin_trace(cx, Trace::new(cx, instruction, undisturbed_time / 16, compares_memory, hides_steps));
    }
    running(cx).undisturbed_time += period;
    call_after(period);
    charge(cx, period);
}

/// Takes note of the steps and system calls since the running thread was last here.
fn catch_up(cx: &mut Cx) {
    let (steps, latest) = (cx.model.threads[me()].steps, cx.model.threads[me()].op.kind);
    let thread = running(cx);
    let has_stepped = core::mem::replace(&mut thread.steps, steps) != steps;
    // A spin at a probed access takes steps, and is a spin all the same.
    let has_called = has_stepped && (latest.space() != Space::Memory || race::is_instrumented());
    let calls = program_state::system_calls();
    if core::mem::replace(&mut thread.system_calls, calls) != calls || has_called {
        thread.undisturbed_time = 0;
        thread.samples.clear();
    }
    if has_called {
        (thread.time_in_slice, thread.slices) = (0, 0);
    }
}

fn is_slice_over(cx: &mut Cx) -> bool {
    cx.loops.is_counting && running(cx).time_in_slice >= time_slice(cx)
}

fn charge(cx: &mut Cx, period: u64) {
    running(cx).time_in_slice += period;
    if cx.switching.compute_time {
        time::spend(cx, period);
        if cx.model.next_deadline() != NEVER {
            channel::note(fact::COUNTED_ROUNDS);
        }
        end_long_turn(cx, period);
    }
}

/// A thread that computes between its steps has no time slices, and could starve the others for a whole phase.
fn end_long_turn(cx: &mut Cx, period: u64) {
    let turn = cx.model.threads.steps - cx.model.threads.steps_in_a_row();
    let thread = running(cx);
    let earlier = if core::mem::replace(&mut thread.turn, turn) == turn { thread.time_in_turn } else { 0 };
    thread.time_in_turn = earlier + period;
    let is_long = thread.time_in_turn > OPTIONAL_PREEMPTIONS * TIME_SLICE;
    if is_long && !cx.switching.marks_steps && cx.model.threads.runnable_count() > 0 {
        running(cx).time_in_turn = 0;
        channel::note(fact::COUNTED_ROUNDS);
        spinners::stand_back(cx);
    }
}

fn time_slice(cx: &mut Cx) -> u64 {
    // The manual makes the code between a program's own steps atomic.
    let preempts_early = cx.switching.compute_time && !cx.switching.marks_steps;
    if cx.switching.sites.is_some() && !preempts_early {
        EXHAUSTIVE_TIME_SLICE
    } else if preempts_early || running(cx).slices > 0 {
        TIME_SLICE
    } else {
        LONGEST_TIME_SLICE
    }
}

/// Preempts the running thread, if anything else could happen.
fn end_time_slice(cx: &mut Cx) {
    let computed = core::mem::take(&mut running(cx).time_in_slice);
    signal::timers::resume_idle(cx);
    let may_wake_another =
        hooks::is_set(hooks::IO | hooks::SPINNERS | hooks::CHECKING | hooks::SIGNAL | hooks::PROCESSES);
    if may_wake_another || cx.model.has_alarms() || watchdog::holds_others_up(cx) {
        if !cx.switching.compute_time {
            // Otherwise a thread that works until a sleeper stops it would never end.
            time::spend(cx, computed);
        }
        channel::note(fact::COUNTED_ROUNDS);
        let is_overdue = running(cx).slices > OPTIONAL_PREEMPTIONS && time_slice(cx) == TIME_SLICE;
        running(cx).slices += 1;
        if is_overdue {
            spinners::stand_back(cx);
        } else {
            step::point(cx, op(OpKind::Yield, 0));
        }
        running(cx).steps = cx.model.threads[me()].steps;
    }
}

/// Whether the running thread seems to be in a state that it has been in before.
fn repeats(cx: &mut Cx) -> bool {
    let samples = &mut running(cx).samples;
    if samples.len() == MOST_SAMPLES {
        samples.clear();
    }
    !samples.insert(program_state::locals(SAMPLE_DEPTH))
}

fn is_worth_tracing(site: &mut Site) -> bool {
    let skipped = site.repeats_to_skip;
    site.repeats_to_skip = skipped.saturating_sub(1);
    skipped == 0
}

fn begin_trace(cx: &mut Cx, trace: Trace) {
    if cx.switching.level > SwitchLevel::Calls {
        // The trace hides some accesses from the strategy.
        channel::note(fact::COUNTED_ROUNDS);
    }
    cx.visits.iter_mut().for_each(Visits::wind_back);
    race::prebuilt::unmute(cx);
    cx.loops.trace = Some(Box::new(trace));
}

fn follow(cx: &mut Cx, mut trace: Box<Trace>, access: Access) {
    let progress = trace.observe(cx, access);
    if progress == Progress::Undecided {
        cx.loops.trace = Some(trace);
        return;
    }
    call_after(SHORT_PERIOD);
    let site = site(cx, trace.site);
    if progress == Progress::NoSpin {
        site.has_spun &= !trace.compares_memory;
        site.repeats_to_skip = site.backoff;
        site.backoff = (2 * site.backoff).clamp(1, LONGEST_BACKOFF);
        return;
    }
    *site = Site { has_spun: true, ..Site::default() };
    channel::note(fact::COUNTED_ROUNDS);
    // A signal handler may run while the thread waits.
    super::select_probes(cx.switching.level);
    let loads = trace.loads();
    if loads.is_empty() && race::is_instrumented() {
        // Instrumented functions have no probes that could show what the loop reads.
        return step::give_way(cx);
    }
    let spin = spinners::Spin {
        loads,
        is_proved: trace.compares_memory,
        is_recheck: trace.rechecked_place == Some(access.instruction),
        rechecks_often: cx.switching.compute_time,
    };
    if let Some(recheck) = spinners::block(cx, spin) {
        begin_trace(cx, trace.again(cx, access.instruction, recheck == spinners::Recheck::Prove));
    }
}
