//! In an instrumented program, the probes of the uninstrumented functions tell the race detector what they order.

use unthread_engine::format::channel::fact;
use unthread_rewriter::function::{Callee, Function};
use unthread_rewriter::module::Module;
use unthread_rewriter::patcher::Probes;
use unthread_rewriter::probe::Kind;

use super::accesses::{Access, Countdown};
use super::loops;
use crate::cx::Cx;
use crate::race::prebuilt;
use crate::sched::channel;
use crate::sys::arch;

/// The probes of a function in an instrumented program, where an uninstrumented function gets `most`.
pub fn probes_for(function: &Function<'_>, module: &Module<'_>, most: Probes) -> Probes {
    let is_hook = |callee| match callee {
        Callee::Imported(slot) => prebuilt::is_hook(slot),
        Callee::Direct(address) => arch::linked_code().contains(&(address as usize)),
    };
    if function.callees(module).any(is_hook) {
        // The instrumentation misses only what inline assembly does.
        if function.has_lock() { Probes::Light } else { Probes::None }
    } else if prebuilt::is_unsynchronised(function.range().start) {
        Probes::Light
    } else {
        most
    }
}

#[inline]
pub fn on_access(cx: &mut Cx, access: Access, countdown: Option<Countdown>) {
    if access.is_opaque() {
        return;
    }
    // This tells a search that runs which switch at atomics would differ from this one.
    if access.kind == Kind::Locked && cx.model.threads.alive() > 1 {
        channel::note(fact::ATOMICS_DIFFER);
    }
    let directions = [access.kind != Kind::Write, access.kind != Kind::Read];
    // To a trace that compares memory, the countdown of a muted probe would look like progress.
    let countdown = countdown.filter(|_| !loops::is_tracing(cx));
    prebuilt::access(cx, access.address, directions, countdown.map(Countdown::word));
}
