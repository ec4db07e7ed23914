//! Descriptors, and waiting for the outside.

use alloc::string::String;

use unthread_engine::model::{AlarmId, ThreadId};

use super::syscall::Call;
use super::{kernel, time, world};
use crate::sys::syscall;

/// Carries out a call on descriptors; None leaves it to others.
pub fn handle(_call: &Call) -> Option<isize> {
    None
}

/// A futex call on memory that other processes see.
pub fn shared_futex(call: &Call) -> isize {
    kernel::call(call.number, call.args)
}

/// Called after each announcement or finish while `hooks::IO` is set.
pub fn between_steps() {}

/// No thread can run before `deadline`. Waits for real if something outside may change that, and says whether it did.
pub fn standstill(deadline: u64, signals_expected: bool) -> bool {
    if signals_expected {
        let start = syscall::real_time();
        let _ = syscall::poll(&mut [], deadline - world().now());
        time::skip_to(deadline.min(world().now() + (syscall::real_time() - start)));
    }
    signals_expected
}

/// An alarm from `time::FIRST_IO_ALARM` on has passed.
pub fn ring(_alarm: AlarmId) {}

/// What a thread that waits in `Io`, `IoWait` or `WaitChild` waits for, as a clue's text.
pub fn describe_wait(_thread: ThreadId) -> String {
    "waits for a descriptor".into()
}

/// A signal has become pending, which a signalfd may want to show.
pub fn signal_pending() {}

/// Whether somebody waits for or polls the outside.
pub fn expects_outside() -> bool {
    false
}
