//! Threads that keep giving way. If they only wait, the clock jumps to the next deadline, as it does when all are blocked.
//!
//! Threads may also work between their yields, and then no timer must fire for that. So the jump needs a stretch in
//! which each thread spins, only in states that it has had before, and which leaves memory as it was.

use alloc::boxed::Box;
use alloc::vec::Vec;

use unthread_engine::model::{NEVER, OpKind, ThreadId};
use unthread_engine::{Map, mix};

use crate::cx::Cx;
use crate::io;
use crate::processes::{self, relatives, turns};
use crate::sched::{me, program_state, task};

/// Spins are counted at most once in so many nanoseconds.
const INTERVAL: u64 = 50_000;
/// Comparing is slow, so it begins only after so many, and each comparison that fails waits for more.
const FIRST_PATIENCE: u32 = 32;
const PATIENCE_GROWTH: u32 = 3;
/// A comparison fails when a thread has had so many states, or has taken so many steps without a spin,
const MOST_STATES: usize = 32;
const LONGEST_ROUND: u64 = 64;
/// or when memory has been hashed so often in vain.
const MOST_MEMORY_HASHES: u32 = 6;

pub struct Yielding {
    spins: u32,
    patience: u32,
    /// [`turns::progress_of_others`] at the first of those spins.
    progress: u64,
    comparison: Option<Box<Comparison>>,
}

impl Yielding {
    pub const NEW: Yielding = Yielding { spins: 0, patience: FIRST_PATIENCE, progress: 0, comparison: None };
}

#[derive(Default)]
struct Comparison {
    threads: Map<ThreadId, Spinner>,
    /// The hash of memory when all threads had repeated a state, unless one has been in a new state since.
    memory: Option<u64>,
    memory_hashes: u32,
}

#[derive(Default)]
struct Spinner {
    /// Hashes of the states that it has been in.
    states: Vec<u64>,
    /// How often in a row it has been in one of those again.
    repeats: u32,
    /// Its count of steps when it was last seen.
    steps: u64,
}

impl Comparison {
    /// Takes in the running thread's state. Once that is known, says whether the threads only wait.
    fn advance(&mut self, cx: &mut Cx) -> Option<bool> {
        let (living, threads) = (task::living(cx), &cx.model.threads);
        let state = mix(program_state::lasting_locals(), threads[me()].op.site);
        let own = self.threads.entry(me()).or_default();
        (own.repeats, own.steps) = (own.repeats + 1, threads[me()].steps);
        if !own.states.contains(&state) {
            own.repeats = 0;
            own.states.push(state);
            self.memory = None;
        }
        // A thread that has been preempted is not runnable for a while.
        let is_active = |&id: &ThreadId| threads.is_runnable(id) || threads[id].op.kind == OpKind::Yield;
        let active: Vec<ThreadId> = living.into_iter().filter(is_active).collect();
        let mut have_all_repeated = true;
        for &id in &active {
            let spinner = self.threads.entry(id).or_insert(Spinner { steps: threads[id].steps, ..Spinner::default() });
            if spinner.states.len() > MOST_STATES || threads[id].steps - spinner.steps > LONGEST_ROUND {
                return Some(false);
            }
            // Only between two repeats is there sure to be a whole round.
            have_all_repeated &= spinner.repeats >= 2;
        }
        if !have_all_repeated {
            return None;
        }
        let memory = program_state::memory(cx, &active);
        self.memory_hashes += 1;
        self.threads.values_mut().for_each(|spinner| spinner.repeats = 0);
        match self.memory.replace(memory) {
            Some(before) => Some(before == memory),
            None => (self.memory_hashes == MOST_MEMORY_HASHES).then_some(false),
        }
    }
}

pub fn is_comparing(cx: &Cx) -> bool {
    cx.yielding.comparison.is_some()
}

/// Called before a pick, when the running thread has spun and the model calls for a check.
#[cold]
pub fn check(cx: &mut Cx) {
    let progress = turns::progress_of_others(cx);
    if progress != cx.yielding.progress {
        *cx.yielding = Yielding { progress, patience: cx.yielding.patience, ..Yielding::NEW };
    }
    let has_use = cx.model.next_deadline() != NEVER || processes::is_contended();
    cx.yielding.comparison.take_if(|_| !has_use);
    cx.yielding.spins = cx.yielding.spins.saturating_add(has_use.into());
    if has_use && cx.yielding.spins >= cx.yielding.patience && !cx.model.threads[me()].finished {
        let mut comparison = cx.yielding.comparison.take().unwrap_or_default();
        match comparison.advance(cx) {
            None => cx.yielding.comparison = Some(comparison),
            Some(false) => {
                (cx.yielding.spins, cx.yielding.patience) = (0, cx.yielding.patience.saturating_mul(PATIENCE_GROWTH))
            }
            Some(true) => {
                *cx.yielding = Yielding { progress, ..Yielding::NEW };
                skip_time(cx);
            }
        }
    }
    let pause = if is_comparing(cx) { 0 } else { INTERVAL };
    cx.model.end_spin_check(pause);
}

fn skip_time(cx: &mut Cx) {
    if !io::waits_in_real_time(cx)
        && !relatives::has_uncontrolled(cx)
        && let Some(deadline) = turns::note_spinning(cx).filter(|&deadline| deadline != NEVER)
    {
        cx.model.skip_to(deadline);
    }
}
