//! Memory accesses of instrumented code: scheduling points, races, freed blocks and weak memory.
//!
//! This file has the hooks through which the rest of the library reports synchronisation. An object's key is usually
//! its address. In a program with no instrumented code there is no [`State`], and each hook costs one test.

pub mod access;
pub mod atomic;
pub mod buffers;
pub mod calls;
pub mod heap;
pub mod libc_locks;
pub mod prebuilt;

mod interceptors;
mod report;
mod spin;
mod suppress;
pub mod unordered;

use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::channel::fact;
use unthread_engine::memory::cell::MAX_THREADS;
use unthread_engine::memory::heap::Heap;
use unthread_engine::memory::history::History;
use unthread_engine::memory::shadow::Shadow;
use unthread_engine::memory::stack_depot::{StackDepot, StackId};
use unthread_engine::model::settings::{MemoryModel, Settings};
use unthread_engine::model::{Acquired, ThreadId};
use unthread_engine::{Map, Set, mix};

use self::calls::ShadowStack;
pub use self::interceptors::imports::{Import, Imports};
pub use self::interceptors::thunk_for;
use crate::cx::Cx;
use crate::sched::{channel, config, end, entry, mappings, me, task};
use crate::sys::process_cell::ProcessCell;
use crate::sys::user::Callback;
use crate::sys::{arch, modules};

/// Keys that are no addresses. Signals have their numbers, and `io::order` has those with the top bit.
const SHARED_OBJECTS: u64 = 1 << 60;
const DEAD_OWNERS: u64 = 1 << 61;
const TIMERS: u64 = DEAD_OWNERS + 1;

run_state! {
    race: Detector = Detector(None),
}

process_state! {
    suppressions: suppress::Suppressed = suppress::Suppressed::NEW,
}

/// Empty in a program with no instrumented code.
pub struct Detector(Option<State>);

impl Detector {
    /// The state, for a thread that is under control.
    #[inline(always)]
    fn state(&mut self) -> Option<&mut State> {
        self.0.as_mut()
    }

    /// The state, for any thread, if what that thread does now is to be checked.
    #[inline(always)]
    fn observing(&mut self) -> Option<&mut State> {
        if arch::is_controlled() {
            self.0.as_mut().filter(|state| !state.unobserved && !end::has_ended())
        } else {
            None
        }
    }
}

/// Whether any loaded code is instrumented. The allocator's exports read it, on any kernel thread.
pub static INSTRUMENTED: AtomicBool = AtomicBool::new(false);

static MODULES_SEEN: ProcessCell<usize> = ProcessCell::new(0);

#[derive(Default)]
pub struct State {
    shadow: Shadow,
    history: History,
    stacks: StackDepot,
    threads: Vec<Thread>,
    heap: Heap,
    /// The allocator's `free`, for the blocks in quarantine.
    free: Callback,
    atomics: atomic::Atomics,
    holders: libc_locks::Holders,
    probes: prebuilt::Probes,
    races: bool,
    weak: bool,
    /// Whether a race can go unreported, so that plain accesses have to be scheduling points.
    preempts_plain: bool,
    sharing: access::Sharing,
    /// The stacks of the accesses that have raced unreported.
    racy_stacks: Set<StackId>,
    /// Memory on which the program has declared races harmless.
    benign: Vec<Range<u64>>,
    /// How often each thread has made a plain access with each stack, while plain accesses are scheduling points.
    visits: Map<(ThreadId, StackId), u32>,
    /// Whether the library is running a function of the program, such as a predicate, outside any step.
    unobserved: bool,
}

#[derive(Default)]
struct Thread {
    calls: ShadowStack,
    /// The bounds of the thread's stack.
    stack: Range<u64>,
    /// The stack pointer when the thread last created another, which may have pointers into the frames above.
    escaped_from: u64,
    /// Whether it has written outside its stack since its last read that could be part of a spin.
    wrote: bool,
    /// The nesting depth of the annotations that hide the thread's accesses.
    ignoring: u32,
    counter: access::AccessCounter,
    watch: spin::Watch,
    failed_spuriously: bool,
}

impl Thread {
    fn new(stack: Range<usize>) -> Thread {
        Thread { stack: stack.start as u64..stack.end as u64, escaped_from: u64::MAX, ..Thread::default() }
    }
}

impl State {
    /// Knows the threads that the model has, and nothing of their past.
    fn of_threads(cx: &Cx) -> State {
        let mut state = State::default();
        state.threads.reserve(4);
        for id in cx.model.threads.ids() {
            state.threads.push(Thread::new(task::stack_bounds(cx, id)));
            state.history.admit(id);
        }
        state
    }

    #[inline(always)]
    fn running(&mut self) -> &mut Thread {
        &mut self.threads[me().index()]
    }

    fn apply_settings(&mut self, any_suppressed: bool) {
        self.races = config::settings().races;
        self.weak = config::settings().memory_model == MemoryModel::C11;
        self.preempts_plain = !self.races || any_suppressed;
    }
}

/// Whether the order between threads can change the course or the verdict of a run.
#[inline]
fn needs_order(settings: &Settings) -> bool {
    settings.races || settings.memory_model == MemoryModel::C11
}

#[inline]
pub fn is_instrumented() -> bool {
    INSTRUMENTED.load(Relaxed)
}

fn survey_modules(cx: &mut Cx) {
    let mut count = 0;
    modules::each(|_, _| count += 1);
    if MODULES_SEEN.replace(count) != count {
        let modules = modules::list();
        prebuilt::survey(cx);
        suppress::resolve(cx, &modules);
        interceptors::install(cx, &modules, |file| file.is_instrumented());
    }
}

/// Instrumented code has been loaded, or was before the library took control.
pub fn attach(cx: &mut Cx) {
    if !is_instrumented() {
        return;
    }
    survey_modules(cx);
    let any_suppressed = suppress::any(cx);
    if let Some(state) = cx.race.state() {
        return state.apply_settings(any_suppressed);
    }
    channel::note(fact::INSTRUMENTED);
    let mut state = State::of_threads(cx);
    state.apply_settings(any_suppressed);
    cx.race.0 = Some(state);
    arch::set_countdown(0);
}

/// Starts over, with the threads that the model has.
pub fn begin_run(cx: &mut Cx) {
    prebuilt::unmute(cx);
    if let Some(old) = cx.race.0.take() {
        heap::release_all(cx, &old);
    }
    forget_run(cx);
    attach(cx);
}

/// Runs code of the program, such as a predicate, with no scheduling points and no checks.
#[inline]
pub fn unobserved<R>(cx: &mut Cx, body: impl FnOnce(&mut Cx) -> R) -> R {
    let swap = |cx: &mut Cx, unobserved| {
        cx.race.state().is_some_and(|state| core::mem::replace(&mut state.unobserved, unobserved))
    };
    let (outer, countdown) = (swap(cx, true), arch::countdown());
    arch::set_countdown(0);
    let result = arch::without_probes(|| body(cx));
    arch::set_countdown(countdown);
    swap(cx, outer);
    result
}

/// Opens or closes a stretch in which the running thread's plain accesses are not checked for races.
pub fn ignore_accesses(cx: &mut Cx, begin: bool) {
    if let Some(state) = cx.race.observing() {
        let thread = state.running();
        thread.ignoring = if begin { thread.ignoring + 1 } else { thread.ignoring.saturating_sub(1) };
        arch::set_countdown(0);
    }
}

/// The program says that races on `range` are harmless.
pub fn tolerate_races(cx: &mut Cx, range: Range<u64>) {
    if let Some(state) = cx.race.observing() {
        state.benign.push(range);
    }
}

/// For annotations, which any thread may reach.
pub fn annotate(cx: &mut Cx, hook: impl FnOnce(&mut Cx)) {
    if cx.race.observing().is_some() {
        hook(cx);
    }
}

/// Every earlier release of `key` happens before what the running thread does next.
#[inline(always)]
pub fn acquire(cx: &mut Cx, key: u64) {
    if let Some(state) = cx.race.state() {
        state.history.acquire(me(), key);
    }
}

/// All that the running thread has done happens before every later acquire of `key`.
#[inline(always)]
pub fn release(cx: &mut Cx, key: u64) {
    if let Some(state) = cx.race.state() {
        state.history.release(me(), key);
    }
}

/// All that any thread has done happens before what the running thread does next.
#[inline(always)]
pub fn acquire_everything(cx: &mut Cx) {
    if let Some(state) = cx.race.state() {
        state.history.acquire_everything(me());
    }
}

/// `membarrier`: all that any thread has done happens before what any thread does next. It is no step, so
/// it must not hide the accesses around it from a search of schedules.
pub fn fence_everywhere(cx: &mut Cx) {
    if let Some(state) = cx.race.state().filter(|_| is_instrumented()) {
        state.history.fence_everywhere();
    }
}

/// All that the running thread has done happens before what the suspended `threads` do next.
#[inline(always)]
pub fn hand_to(detector: &mut Detector, threads: impl Iterator<Item = ThreadId>) {
    if let Some(state) = detector.state() {
        threads.for_each(|thread| state.history.order(me(), thread));
    }
}

/// A synchronisation object has been initialised.
#[inline(always)]
pub fn object_made(cx: &mut Cx, key: u64) {
    if let Some(state) = cx.race.state() {
        state.history.forget(key);
        access::object(cx, key);
    }
}

/// The running step is about to use a synchronisation object.
#[inline(always)]
pub fn object_used(cx: &mut Cx, key: u64) {
    if cx.race.state().is_some() {
        access::object(cx, key);
    }
}

/// The running thread has made `child`, whose stack and TLS may have been another's.
#[inline(always)]
pub fn spawned(cx: &mut Cx, child: ThreadId, stack: Range<usize>) {
    #[inline(never)]
    fn add(cx: &mut Cx, child: ThreadId) {
        if child.0 >= MAX_THREADS {
            end::unsupported(cx, "more than two million threads in one run of an instrumented program");
        }
        // A worker clears the facts for each run, and its snapshot comes after `begin_run`.
        channel::note(if is_instrumented() { fact::INSTRUMENTED } else { 0 });
        let thread = Thread::new(task::stack_bounds(cx, child));
        let Some(state) = cx.race.state() else { return };
        state.running().escaped_from = entry().stack as u64;
        state.threads.push(thread);
        state.history.order(me(), child);
    }
    if cx.race.state().is_some() {
        add(cx, child);
        remapped(cx, stack);
    }
}

/// The running thread has locked the mutex at `key`, perhaps after its owner ended without unlocking it.
#[inline(always)]
pub fn locked(cx: &mut Cx, key: u64, acquired: Acquired) {
    if let Some(state) = cx.race.state() {
        state.history.acquire(me(), key);
        if acquired == Acquired::OwnerDied {
            state.history.acquire(me(), DEAD_OWNERS);
        }
    }
}

/// The key of an object that processes share, which is the same at every address that the object is mapped at.
pub fn shared_key(cx: &Cx, address: usize) -> u64 {
    let offset_in_file = cx.race.0.as_ref().and_then(|_| mappings::offset_in_file(cx, address));
    offset_in_file.map_or(address as u64, |(file, offset)| SHARED_OBJECTS | mix(file, offset) >> 4)
}

/// The key that arming the timer with this index releases.
pub fn timer_key(index: usize) -> u64 {
    TIMERS + index as u64
}

/// The running thread has taken its last step.
#[inline(always)]
pub fn finished(cx: &mut Cx) {
    if let Some(state) = cx.race.state() {
        state.running().calls = ShadowStack::default();
        state.holders.forget(me());
        if cx.model.threads[me()].locks_held > 0 {
            state.history.release(me(), DEAD_OWNERS);
        }
    }
}

#[inline(always)]
pub fn joined(cx: &mut Cx, thread: ThreadId) {
    if let Some(state) = cx.race.state() {
        state.history.order(thread, me());
    }
}

/// The program has mapped or unmapped `range`.
#[inline(always)]
pub fn remapped(cx: &mut Cx, range: Range<usize>) {
    if let Some(state) = cx.race.state() {
        state.shadow.forget(range.start as u64, range.len() as u64);
    }
}
