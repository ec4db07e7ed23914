//! Where every probe arrives.

use unthread_engine::model::SwitchLevel;
use unthread_rewriter::probe::Kind;

use super::accesses::{self, Access, Countdown};
use super::{loops, order};
use crate::cx::Cx;
use crate::race;
use crate::sched::{hooks, step};
use crate::sys::arch::{self, ProbeFrame};

pub extern "C" fn on_probe(frame: &mut ProbeFrame) {
    let (probe, at) = frame.probe();
    let (kind, instruction) = (probe.kind(), probe.instruction(at));
    // A countdown has to be set before anything can switch threads or unwind.
    let countdown = matches!(kind, Kind::Read | Kind::Write | Kind::Modify).then(|| {
        // SAFETY: a plain access has a countdown of its own, in its file's mapping.
        unsafe { Countdown::reset(probe.countdown(at)) }
    });
    let mut overrun = 0;
    match kind {
        Kind::Loop => loops::call_after(loops::LONG_PERIOD),
        Kind::Call => {
            overrun = arch::with_probe_words(|words| words.call_time_left.get()).min(0).unsigned_abs();
            loops::count_calls_for(loops::LONG_PERIOD);
        }
        _ => {}
    }
    if !arch::is_controlled() {
        return;
    }
    // SAFETY: probes are only in the program's code, and the thread is under control.
    let cx = &mut unsafe { Cx::enter() };
    if kind == Kind::Call {
        return frame.enter(instruction, || loops::on_calls(cx, overrun.into()));
    }
    let (address, size) = probe.access(at, &frame.registers);
    let access = Access { kind, address, size, instruction };
    // Not every run of an instrumented program has plain probes, so those must not change its schedule.
    if matches!(kind, Kind::Loop | Kind::Locked) || !race::is_instrumented() {
        schedule(cx, frame, access, countdown);
    }
    if kind == Kind::Locked && hooks::is_set(hooks::GUIDED) {
        frame.enter(instruction, || step::note_write(cx, address as usize, size as usize));
    }
    if kind != Kind::Loop && race::is_instrumented() {
        frame.enter(instruction, || order::on_access(cx, access, countdown));
    }
}

#[inline(always)]
fn schedule(cx: &mut Cx, frame: &mut ProbeFrame, access: Access, countdown: Option<Countdown>) {
    // A trace of a loop selects all probes, whatever the level of the run.
    let is_for_level = match access.kind {
        Kind::Loop => false,
        Kind::Locked => cx.switching.level > SwitchLevel::Calls,
        _ => cx.switching.level == SwitchLevel::Accesses,
    };
    if !is_for_level || loops::is_tracing(cx) {
        loops::on_probe(cx, frame, access);
        if !is_for_level || loops::hides_steps(cx) {
            return;
        }
    }
    on_access(cx, frame, access, countdown);
}

/// A locked instruction has no countdown.
#[inline(always)]
pub fn on_access(cx: &mut Cx, frame: &ProbeFrame, access: Access, countdown: Option<Countdown>) {
    if cx.switching.level > SwitchLevel::Calls && !access.is_hardware_input() {
        frame.enter(access.instruction, || accesses::on_access(cx, access, countdown));
    }
}
