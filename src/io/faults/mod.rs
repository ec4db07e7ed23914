//! Injected faults in calls on descriptors.

mod epoll;
mod short;

use core::ffi::c_int;

use unthread_engine::model::ChoiceKind;

pub use self::epoll::Interests;
use super::Handler;
use crate::cx::Cx;
use crate::sched::faults;
use crate::sys::call::Call;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscalls::Family;

/// The signal that has ended a wait of the running call, which may yet return the bytes that it has moved.
static INTERRUPTED_BY: ProcessCell<Option<c_int>> = ProcessCell::new(None);

/// Has `handler` carry out the call, with a fault if the run is to have one here.
#[cold]
#[allow(non_upper_case_globals)]
pub fn around(cx: &mut Cx, call: &Call, handler: Handler) -> isize {
    use libc::{SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_epoll_wait};
    let mut result = short::carry_out(cx, call, handler).unwrap_or_else(|| handler(cx, call));
    match call.number {
        SYS_epoll_ctl if result == 0 => epoll::note_control(cx, call),
        SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 if result > 1 => {
            result = epoll::rearrange(cx, call, result as usize) as isize;
        }
        _ => {}
    }
    match INTERRUPTED_BY.replace(None) {
        Some(signal) if result < 0 => faults::record_interruption(cx, &faults::function_name(call), signal),
        Some(signal) => {
            let outcome = format_args!("returns {result}, as after the handler of signal {signal}");
            faults::record(cx, ChoiceKind::Interrupt, &faults::function_name(call), outcome);
        }
        None => {}
    }
    result
}

/// Whether the wait that `call` is about to begin ends with `EINTR`.
#[inline]
pub fn interrupts(cx: &mut Cx, call: &Call, restarts: bool) -> bool {
    let Some(signal) = faults::interruption(cx, restarts) else { return false };
    if call.describe().family == Family::Io {
        INTERRUPTED_BY.set(Some(signal));
    } else {
        faults::record_interruption(cx, &faults::function_name(call), signal);
    }
    true
}

/// Sees every system call of the program before it is made.
#[inline]
pub fn watch(cx: &mut Cx, call: &Call) {
    if faults::is_on(ChoiceKind::ShortIo) {
        short::note_inspection(cx, call);
    }
}
