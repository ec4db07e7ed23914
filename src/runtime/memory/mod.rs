//! Memory accesses of instrumented code: scheduling points, races, freed blocks and weak memory.
//!
//! This file has what the rest of the runtime tells the memory model. Objects are named by address.
//! In a program with no instrumented code there is no [`State`], and each of these costs one test.

pub mod access;
pub mod atomic;
pub mod buffers;
pub mod calls;
pub mod guard;
pub mod heap;
pub mod libraries;
pub mod local;
mod report;
mod spin;
mod suppress;
pub mod word;

use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use unthread_engine::format::channel::fact;
use unthread_engine::memory::cell::MAX_THREADS;
use unthread_engine::memory::heap::Heap;
use unthread_engine::memory::history::History;
use unthread_engine::memory::shadow::Shadow;
use unthread_engine::memory::stack_depot::{StackDepot, StackId};
use unthread_engine::model::ThreadId;
use unthread_engine::model::settings::MemoryModel;
use unthread_engine::{Map, Set};

use self::calls::Calls;
use super::{channel, config, end, entry, me, model, start, task};
use crate::sys::global::Global;
use crate::sys::{arch, modules};

/// Whether any loaded code is instrumented. The allocator's exports read it, on any kernel thread.
pub static INSTRUMENTED: AtomicBool = AtomicBool::new(false);

static STATE: Global<Option<State>> = Global::new(None);
static MODULES_SEEN: Global<usize> = Global::new(0);
static HAS_THREAD_POOL: Global<bool> = Global::new(false);

#[derive(Default)]
struct State {
    shadow: Shadow,
    history: History,
    stacks: StackDepot,
    threads: Vec<Thread>,
    heap: Heap,
    /// The function that takes back the blocks that `heap` holds.
    free: usize,
    atomics: atomic::Atomics,
    races: bool,
    weak: bool,
    /// Whether a race can go unreported, so that plain accesses have to be scheduling points.
    preempts_plain: bool,
    /// The places of such races.
    racy: Set<StackId>,
    /// Memory on which the program has declared races harmless.
    benign: Vec<Range<u64>>,
    /// How often each thread has made a plain access at each place, while they are scheduling points.
    visits: Map<(ThreadId, StackId), u32>,
    /// Whether the program's code is being run by us, between steps.
    unobserved: bool,
}

#[derive(Default)]
struct Thread {
    calls: Calls,
    /// The memory that its frames are in.
    stack: Range<u64>,
    /// Frames from here up were there when it last made a thread, which may have been told of them.
    shown_from: u64,
    /// Whether it has written outside its stack since its last read that could be part of a spin.
    wrote: bool,
    /// How many of the annotations that hide its accesses are open.
    ignoring: u32,
    pace: access::Pace,
    watch: spin::Watch,
    failed_spuriously: bool,
}

impl Thread {
    fn new(id: ThreadId) -> Thread {
        let stack = task::stack_bounds(id);
        Thread { stack: stack.start as u64..stack.end as u64, shown_from: u64::MAX, ..Thread::default() }
    }
}

impl State {
    #[inline(always)]
    fn running(&mut self) -> &mut Thread {
        &mut self.threads[me().index()]
    }

    fn apply_settings(&mut self) {
        let (settings, pooled) = (config::settings(), *HAS_THREAD_POOL.get());
        self.races = settings.races && !pooled;
        self.weak = settings.memory_model == MemoryModel::C11 && !pooled;
        self.preempts_plain = !self.races || suppress::any();
    }
}

/// The state, for a thread that is under control. Take it again after every scheduling point.
#[inline(always)]
fn state() -> Option<&'static mut State> {
    STATE.get().as_mut()
}

/// The state, for any thread, if what it does now is to be checked.
#[inline(always)]
fn observing() -> Option<&'static mut State> {
    if arch::is_controlled() { state().filter(|state| !state.unobserved && !end::has_ended()) } else { None }
}

/// The library has taken control, perhaps after instrumented code has been loaded.
pub fn start() {
    if state().is_none() {
        new_model();
    }
}

pub fn is_instrumented() -> bool {
    INSTRUMENTED.load(Relaxed)
}

/// An instrumented file has been loaded; each of its object files says so.
pub fn instrumented() {
    INSTRUMENTED.store(true, Relaxed);
    if !arch::is_controlled() && !start::ensure_started() {
        return;
    }
    match state() {
        Some(state) => {
            survey_modules();
            state.apply_settings();
        }
        None => new_model(),
    }
}

fn survey_modules() {
    let mut count = 0;
    modules::each(|_, _| count += 1);
    if core::mem::replace(MODULES_SEEN.get(), count) != count {
        let modules = modules::list();
        *HAS_THREAD_POOL.get() = libraries::survey(&modules);
        suppress::resolve(&modules);
    }
}

/// Starts over, with the threads that the model has.
pub fn new_model() {
    if !INSTRUMENTED.load(Relaxed) {
        return;
    }
    channel::note(fact::INSTRUMENTED);
    survey_modules();
    if let Some(old) = STATE.get().take() {
        heap::release_all(&old);
    }
    let state = STATE.get().insert(State::default());
    state.apply_settings();
    state.threads.reserve(4);
    for id in model().threads.ids() {
        state.threads.push(Thread::new(id));
        state.history.admit(id);
    }
    local::set_countdown(0);
}

/// Runs code of the program, such as a predicate, with no scheduling points and no checks.
#[inline]
pub fn unobserved<R>(body: impl FnOnce() -> R) -> R {
    let swap = |unobserved| state().is_some_and(|state| core::mem::replace(&mut state.unobserved, unobserved));
    let (outer, countdown) = (swap(true), local::countdown());
    local::set_countdown(0);
    let result = body();
    local::set_countdown(countdown);
    swap(outer);
    result
}

/// Opens or closes a stretch in which the running thread's plain accesses are not checked for races.
pub fn ignore_accesses(begin: bool) {
    if let Some(state) = observing() {
        let thread = state.running();
        thread.ignoring = if begin { thread.ignoring + 1 } else { thread.ignoring.saturating_sub(1) };
        local::set_countdown(0);
    }
}

/// The program says that races on `range` are harmless.
pub fn tolerate_races(range: Range<u64>) {
    if let Some(state) = observing() {
        state.benign.push(range);
    }
}

/// For annotations, which any thread may reach.
pub fn annotate(hook: impl FnOnce()) {
    if observing().is_some() {
        hook();
    }
}

/// The running thread learns all that was released under `key`.
#[inline(always)]
pub fn acquire(key: u64) {
    if let Some(state) = state() {
        state.history.acquire(me(), key);
    }
}

/// The running thread publishes its past under `key`, adding to what is there.
#[inline(always)]
pub fn release(key: u64) {
    if let Some(state) = state() {
        state.history.release(me(), key);
    }
}

/// A futex wait has been woken, or found the word changed.
#[inline(always)]
pub fn acquire_futex(key: u64) {
    acquire(key);
}

#[inline(always)]
pub fn release_futex(key: u64) {
    release(key);
}

/// The running thread learns all that any thread has done.
#[inline(always)]
pub fn acquire_everything() {
    if let Some(state) = state() {
        state.history.acquire_everything(me());
    }
}

/// `membarrier`: every thread learns all that any has done.
pub fn fence_everywhere() {
    if let Some(state) = state() {
        state.history.fence_everywhere();
    }
}

/// The suspended `thread` learns the running thread's past.
#[inline(always)]
pub fn hand_to(thread: ThreadId) {
    if let Some(state) = state() {
        state.history.order(me(), thread);
    }
}

/// A synchronisation object has been initialised.
#[inline(always)]
pub fn object_made(key: u64) {
    if let Some(state) = state() {
        state.history.forget(key);
        access::object(key);
    }
}

/// The running step is about to use a synchronisation object.
#[inline(always)]
pub fn object_used(key: u64) {
    if state().is_some() {
        access::object(key);
    }
}

/// The running thread has made `child`, whose stack and TLS may have been another's.
#[inline(always)]
pub fn spawned(child: ThreadId, stack: Range<usize>) {
    #[inline(never)]
    fn add(state: &mut State, child: ThreadId) {
        if child.0 >= MAX_THREADS {
            end::unsupported("more than two million threads in one run of an instrumented program");
        }
        // A worker clears the facts for each run, and its snapshot comes after `new_model`.
        channel::note(fact::INSTRUMENTED);
        state.running().shown_from = entry().stack as u64;
        state.threads.push(Thread::new(child));
        state.history.order(me(), child);
    }
    if let Some(state) = state() {
        add(state, child);
        remapped(stack);
    }
}

/// The running thread has taken its last step.
#[inline(always)]
pub fn finished() {
    if let Some(state) = state() {
        state.running().calls = Calls::default();
    }
}

#[inline(always)]
pub fn joined(thread: ThreadId) {
    if let Some(state) = state() {
        state.history.order(thread, me());
    }
}

/// The running thread has outlived all others, and runs the exit handlers.
#[inline(always)]
pub fn last_thread_exits() {
    acquire_everything();
}

/// The program has mapped or unmapped `range`.
#[inline(always)]
pub fn remapped(range: Range<usize>) {
    if let Some(state) = state() {
        state.shadow.forget(range.start as u64, range.len() as u64);
    }
}
