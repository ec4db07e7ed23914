//! Where every probe arrives.

use unthread_engine::model::SwitchLevel;
use unthread_rewriter::probe::Kind;

use super::accesses::{self, Access, Countdown};
use crate::cx::Cx;
use crate::sys::arch::{self, ProbeFrame};

pub extern "C" fn on_probe(frame: &ProbeFrame) {
    let (probe, at) = frame.probe();
    let (kind, instruction) = (probe.kind(), probe.instruction(at));
    // A countdown has to be set before anything can switch threads or unwind.
    let countdown = matches!(kind, Kind::Read | Kind::Write | Kind::Modify).then(|| {
        // SAFETY: a plain access has a countdown of its own, in its file's mapping.
        unsafe { Countdown::reset(probe.countdown(at)) }
    });
    if kind == Kind::Loop {
        arch::with_probe_words(|words| words.rounds_left.set(i32::MAX));
    }
    if !arch::is_controlled() {
        return;
    }
    // SAFETY: probes are only in the program's code, and the thread is under control.
    let cx = &mut unsafe { Cx::enter() };
    if kind != Kind::Loop {
        let (address, size) = probe.access(at, &frame.registers);
        on_access(cx, frame, Access { kind, address, size, instruction }, countdown);
    }
}

/// A locked instruction has no countdown.
#[inline(always)]
pub fn on_access(cx: &mut Cx, frame: &ProbeFrame, access: Access, countdown: Option<Countdown>) {
    if cx.switching.level > SwitchLevel::Calls {
        frame.enter(access.instruction, || accesses::on_access(cx, access, countdown));
    }
}
