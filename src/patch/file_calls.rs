//! System calls on files as scheduling points, so that a race through the file system is found, as between `access` and
//! `mkdir`. Only the finer levels have these points: glibc makes most such calls by itself, and how many depends on its version.

use unthread_engine::format::channel::fact;
use unthread_engine::model::event::text;
use unthread_engine::model::{OpKind, SwitchLevel};

use crate::cx::Cx;
use crate::sched::{channel, entry, me, op, step};
use crate::sys::call::{Call, Origin};
use crate::sys::syscalls::{Arg, Effect, Family};
use crate::sys::{arch, modules};
use crate::{io, processes};

/// Whether another thread can tell when the call is made, although it is no step at the level of calls.
fn needs_point(cx: &Cx, call: &Call) -> bool {
    let row = call.describe();
    if !matches!(row.family, Family::Io | Family::Kernel) || !call.is_trapped() && row.is_scheduling_point() {
        return false;
    }
    let is_on_file = match row.args[0] {
        _ if row.path(&call.args).is_some() || call.number == libc::SYS_umask => true,
        // stdio seeks as it closes its streams at exit, which not every runner does.
        _ if call.number == libc::SYS_lseek && call.origin != Origin::Trapped(0) => false,
        Arg::Fd => !io::is_standard_stream(cx, call.int(0)),
        _ => matches!(row.effect, Effect::NewDescriptor | Effect::NewPair(_)),
    };
    // The loader's calls depend on the search path, and its lock keeps other threads from what they do.
    is_on_file && !modules::is_loader(entry().return_address)
}

/// Returns when the call may be made. The caller has seen that there are other threads.
pub fn point(cx: &mut Cx, call: &Call) {
    if !needs_point(cx, call) {
        return;
    }
    channel::note(fact::ATOMICS_DIFFER);
    if cx.switching.level == SwitchLevel::Calls {
        return;
    }
    cx.switching.has_stepped = true;
    step::point(cx, op(OpKind::Io, io::descriptor_of(call) as u64).with(call.number as u64));
    processes::log::name_call(cx, call);
    if cx.model.threads.log.is_on() {
        cx.model.threads.log.push_text(text::CALL, me(), call.in_words().as_bytes());
    }
}

/// Where computing takes time, so do the calls that are otherwise free, or a loop of them would hold up the clock.
#[inline]
pub fn charge(cx: &Cx, call: &Call) {
    /// In nanoseconds.
    const CALL_TIME: i32 = 1_000;
    // The allocator's own calls differ between runners.
    let is_programs_mapping = || call.origin == Origin::Trapped(0) && call.describe().family == Family::Memory;
    if cx.switching.compute_time && call.is_trapped() && (is_programs_mapping() || needs_point(cx, call)) {
        arch::with_probe_words(|words| words.call_time_left.update(|left| left.saturating_sub(CALL_TIME)));
    }
}
