//! Where every probe arrives.

use unthread_engine::format::channel::fact;
use unthread_engine::model::SwitchLevel;
use unthread_rewriter::probe::{Kind, UNKNOWN_ADDRESS};

use super::accesses::{self, Access, Countdown};
use super::{loops, order};
use crate::cx::Cx;
use crate::race;
use crate::sched::{channel, hooks, step};
use crate::sys::arch::{self, ProbeFrame};
use crate::sys::glibc::Descriptor;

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
    let (mut address, size) = probe.access(at, &frame.registers);
    if probe.is_thread_local() {
        // Hardly any such variable is shared, so only a search that can tell which are looks at its plain accesses.
        if let Some(countdown) = countdown.filter(|_| cx.switching.sites.is_none() && !race::is_instrumented()) {
            // To a trace that compares memory, a running countdown would look like progress.
            if !loops::is_tracing(cx) {
                cx.visits.get_or_insert_default().mute(countdown);
            }
            return;
        }
        address = address.wrapping_add(Descriptor::running().0 as u64);
    }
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
    if access.is_opaque() {
        if access.address == UNKNOWN_ADDRESS && cx.switching.finds_sharing && super::has_rivals(cx) {
            channel::note(fact::UNPROBED_CODE);
        } else if let Some(countdown) = countdown.filter(|_| cx.switching.sites.is_none() && !loops::is_tracing(cx)) {
            cx.visits.get_or_insert_default().mute(countdown);
        }
    } else if cx.switching.level > SwitchLevel::Calls {
        frame.enter(access.instruction, || accesses::on_access(cx, access, countdown));
    }
}
