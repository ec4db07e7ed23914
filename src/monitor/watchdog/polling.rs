//! A loop that keeps asking the kernel the same thing, such as whether a file exists, gives way.

use unthread_engine::mix;

use super::spinners;
use crate::cx::Cx;
use crate::processes;
use crate::sched::{step, time};
use crate::sys::call::Call;
use crate::sys::syscalls::Family;

/// How many different calls such a loop may have,
const REMEMBERED: usize = 8;
/// and after how many repeats with no other step between them it counts as one.
const REPEATS: u32 = 1_000;
/// What each of those calls costs, in nanoseconds.
const CALL_TIME: u64 = 1_000;

pub struct Recent {
    calls: [u64; REMEMBERED],
    next: usize,
    repeats: u32,
    /// The running thread's count of steps at the last call.
    steps: u64,
}

impl Recent {
    pub const NEW: Recent = Recent { calls: [0; REMEMBERED], next: 0, repeats: 0, steps: 0 };
}

/// `takes_time` says whether computing takes virtual time in this run.
pub fn after_unmodelled_call(cx: &mut Cx, call: &Call, result: isize, takes_time: bool) {
    // An allocator repeats itself too, and without syscall user dispatch we would not see that.
    if call.describe().family == Family::Memory || cx.model.threads.alive() < 2 && !processes::is_contended() {
        return;
    }
    let recent = &mut *cx.polling;
    let hash = [call.args[0], result as usize].iter().fold(call.number as u64, |hash, &word| mix(hash, word as u64));
    let same_step = core::mem::replace(&mut recent.steps, cx.model.threads.steps) == cx.model.threads.steps;
    if !recent.calls.contains(&hash) {
        recent.calls[recent.next % REMEMBERED] = hash;
        (recent.next, recent.repeats) = (recent.next + 1, 0);
    }
    recent.repeats = if same_step { recent.repeats + 1 } else { 0 };
    if recent.repeats < REPEATS {
        return;
    }
    if takes_time {
        time::spend(cx, u64::from(REPEATS) * CALL_TIME);
        cx.model.suggest_spin_check();
        spinners::stand_back(cx);
    } else {
        step::give_way(cx);
    }
}
