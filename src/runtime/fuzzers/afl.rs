//! AFL++'s fork server and persistent mode, for a program that is under control as a whole.

use core::ffi::c_int;

use unthread_engine::model::{Joinability, ThreadId};

use crate::cx::Cx;
use crate::runtime::start;
use crate::sched::{bypass_library, me, step, tick};
use crate::sys::call::Call;
use crate::sys::process_cell::ProcessCell;
use crate::sys::{arch, dispatch, environment};

/// The fork server's first act is to write four bytes here.
const STATUS_PIPE: c_int = 199;

static HAS_SERVER: ProcessCell<bool> = ProcessCell::new(false);

pub fn is_under_afl() -> bool {
    environment::raw("__AFL_SHM_ID").is_some()
}

/// Lets the fork server bypass the library, so that each child is the first process of a run, as it is in a replay.
#[inline]
pub fn handle(call: &Call) -> Option<isize> {
    (call.int(0) == STATUS_PIPE && call.number == libc::SYS_write).then(|| greet(call))?
}

#[cold]
fn greet(call: &Call) -> Option<isize> {
    unsafe extern "C" {
        fn __register_atfork(prepare: usize, parent: usize, child: extern "C" fn(), module: usize) -> c_int;
    }
    if HAS_SERVER.get() || !is_under_afl() {
        return None;
    }
    // SAFETY: the program has asked for exactly this call.
    let written = unsafe { arch::syscall(call.number, call.args) };
    if written > 0 {
        HAS_SERVER.set(true);
        tick::pause();
        dispatch::suspend_trapping();
        bypass_library(true);
        // SAFETY: the handler takes nothing, and the library is never unloaded.
        unsafe { __register_atfork(0, 0, enter_child, 0) };
    }
    Some(written)
}

extern "C" fn enter_child() {
    static IS_CHILD: ProcessCell<bool> = ProcessCell::new(false);
    // The handler is called for the program's own forks too.
    if !IS_CHILD.replace(true) {
        bypass_library(false);
        dispatch::resume_trapping();
        tick::after_fork();
    }
}

/// The process has stopped itself and been continued, which in persistent mode means a new input.
pub fn continued(cx: &mut Cx) {
    if !HAS_SERVER.get() {
        return;
    }
    // Threads that outlive an iteration keep their model, and get only new bytes.
    let threads = &cx.model.threads;
    let is_gone =
        |id| threads[id].finished && matches!(threads[id].joinability, Joinability::Joined | Joinability::Detached);
    let holds_nothing = cx.model.held_mutexes().next().is_none() && cx.model.held_rwlocks().next().is_none();
    if me() == ThreadId::MAIN && threads.ids().skip(1).all(is_gone) && holds_nothing {
        let mask = cx.tasks[me()].signals.mask;
        step::replace_strategy(cx, None);
        start::begin_run(cx);
        cx.tasks[me()].signals.mask = mask;
    } else if step::has_begun(cx) {
        start::begin_choosing(cx);
    }
}
