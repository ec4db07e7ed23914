//! The mechanism for running many schedules in one process.
//!
//! A worker runs the program up to its first choice and takes a snapshot there. Each run goes on from that point,
//! in this process, and is undone afterwards. A run that is about to do something that cannot be undone is
//! abandoned before it does, and made again in a fork. If the program's set-up does such a thing, the snapshot
//! comes just before it. `runtime::worker` is the server that starts the runs.

mod calls;
mod fixed_list;
mod frozen;
mod journal;
mod output;
mod pages;
mod prefix;
pub mod program_break;
mod set_aside;
mod undo;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::{Cell, UnsafeCell};
use core::ffi::{c_int, c_long};
use core::ops::Range;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

use unthread_engine::format::ending::Ending;

use self::calls::Verdict;
pub use self::journal::descriptors_made;
use self::output::Output;
use self::pages::Fault;
pub use self::pages::Pages;
use self::undo::Undo;
use crate::cx::Cx;
use crate::sys::address_space::{SIGNAL_STACK, WORKER_HEAP};
use crate::sys::heap::{self, Heap};
use crate::sys::process_cell::ProcessCell;
use crate::sys::{arch, dispatch, syscall};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The program is on its way to the point that all runs start from.
    Prefix,
    BetweenRuns,
    InProcess,
    /// This process is a fork, made for one run.
    Forked,
}

/// What the driver asks of a worker.
#[derive(Clone, Copy)]
pub struct Options {
    pub socket: c_int,
    pub may_snapshot: bool,
    /// Whether the set-up may do things before the snapshot that rule out forked runs.
    pub is_late: bool,
    /// The real time that a run may take, in nanoseconds.
    pub timeout: u64,
}

/// What the worker calls in the layer that serves the driver.
#[derive(Clone, Copy)]
pub struct Server {
    /// Leaves the program where it is and serves the driver. Returns at the start of each run.
    pub begin: fn(&mut Cx, &'static Worker),
    /// Says where the run is, as it is about to make the system call that needs a fork.
    pub explain_fork: fn(&mut Cx, c_long) -> Vec<u8>,
}

/// What a run tells the search of states as it pauses.
#[derive(Clone, Copy, Default)]
pub struct Pause {
    /// Whether the run in this process may pause.
    pub allowed: bool,
    /// False if the run has ended instead.
    pub paused: bool,
    /// The bottom and top of that thread's stack; equal if the program supplied it.
    pub stack: (usize, usize),
    /// Whether the thread may have frames below its stack pointer.
    pub is_off_stack: bool,
    pub events: usize,
    pub threads: u32,
}

/// It lives in its own heap, so no restore touches it. Signal handlers use it, so it is only ever shared.
pub struct Worker {
    pub options: Options,
    server: Server,
    pub phase: Cell<Phase>,
    /// The worker's own state is being changed, so a run must not be ended from a signal handler.
    busy: Cell<bool>,
    /// The run that the watchdog last saw, and when it first did.
    watched: Cell<(u64, u64)>,
    /// The program's context at the snapshot, and the thread pointer there.
    pub start_context: Cell<usize>,
    pub start_thread: Cell<usize>,
    /// The server's context during a run.
    pub server_context: Cell<usize>,
    /// How the run in this process ended; None if it has to be made in a fork.
    pub ending: Cell<Option<Ending>>,
    pub pause: Cell<Pause>,
    pub pages: Pages,
    pub heap: UnsafeCell<Heap>,
    output: UnsafeCell<Output>,
    undo: UnsafeCell<Undo>,
}

static WORKER: ProcessCell<Option<&'static Worker>> = ProcessCell::new(None);

/// In a command that a worker's prefix runs: what ends that worker, for one that stops before the command.
pub static RESTART_WORKER: ProcessCell<Option<fn()>> = ProcessCell::new(None);

lend!(output: Output = *worker().expect("only a worker captures output").output.get());
lend!(undo: Undo = *worker().expect("only a worker undoes calls").undo.get());

#[inline]
pub fn worker() -> Option<&'static Worker> {
    WORKER.get()
}

#[inline]
pub fn in_phase(phase: Phase) -> Option<&'static Worker> {
    worker().filter(|worker| worker.phase.get() == phase)
}

/// The worker, while the program runs in the worker's own process.
#[inline]
fn running_here() -> Option<&'static Worker> {
    worker().filter(|worker| matches!(worker.phase.get(), Phase::Prefix | Phase::InProcess))
}

impl Worker {
    /// Changes the worker's state from within a run.
    #[inline]
    fn on_own_heap<R>(&self, change: impl FnOnce() -> R) -> R {
        self.busy.set(true);
        compiler_fence(SeqCst);
        // SAFETY: the worker's values are allocated and freed only while its heap is in use.
        let result = unsafe {
            heap::use_heap(self.heap.get());
            let result = change();
            heap::use_heap(core::ptr::null_mut());
            result
        };
        compiler_fence(SeqCst);
        self.busy.set(false);
        result
    }

    /// Switches from the run in this process to the server, for good.
    #[inline]
    fn abandon_run(&self, ending: Option<Ending>) -> ! {
        self.ending.set(ending);
        self.phase.set(Phase::BetweenRuns);
        compiler_fence(SeqCst);
        let mut abandoned = 0;
        // SAFETY: the server is suspended in `run_in_process`, and the first thread's descriptor outlives every run.
        unsafe {
            if arch::thread_pointer() != self.start_thread.get() {
                arch::set_thread_pointer(self.start_thread.get());
            }
            arch::switch(&raw mut abandoned, self.server_context.get());
        }
        unreachable!("an ended run was resumed")
    }
}

/// Makes this process a worker, which calls `server` from the snapshot on. None if there is no memory for that.
pub fn arm(options: Options, server: Server) -> Option<()> {
    let mut heap = Heap::new();
    heap.place(WORKER_HEAP.start)?;
    // SAFETY: the heap is in use for the worker's own allocations, and then moves into the worker.
    let (place, pages) = unsafe {
        heap::use_heap(&raw mut heap);
        let made = (Box::leak(Box::<Worker>::new_uninit()), Pages::new());
        heap::use_heap(core::ptr::null_mut());
        made
    };
    WORKER.set(Some(place.write(Worker {
        options,
        server,
        phase: Cell::new(Phase::Prefix),
        busy: Cell::default(),
        watched: Cell::default(),
        start_context: Cell::default(),
        start_thread: Cell::default(),
        server_context: Cell::default(),
        ending: Cell::default(),
        pause: Cell::default(),
        pages,
        heap: heap.into(),
        output: UnsafeCell::default(),
        undo: UnsafeCell::default(),
    })));
    Some(())
}

/// What follows may differ from run to run. In a worker this returns once for each run.
#[inline]
pub fn before_first_choice(cx: &mut Cx) {
    before_leaving_set_up();
    before_end(cx);
}

/// This process is about to do what a command that a worker's prefix runs may not.
#[inline]
pub fn before_leaving_set_up() {
    RESTART_WORKER.get().into_iter().for_each(|restart| restart());
}

/// Like [`before_first_choice`], for the end of the process.
#[inline]
pub fn before_end(cx: &mut Cx) {
    // A crash is handled on the signal stack, which no snapshot holds; the driver then does without a worker.
    if let Some(worker) = in_phase(Phase::Prefix)
        && !(SIGNAL_STACK..SIGNAL_STACK + (1 << 30)).contains(&arch::stack_pointer())
    {
        (worker.server.begin)(cx, worker);
    }
}

/// The program is about to learn its process id, which a forked run would not have.
pub fn before_process_id(cx: &mut Cx) {
    match in_phase(Phase::Prefix) {
        Some(worker) if worker.options.is_late => cx.undo.prefix.knows_its_process = true,
        _ => before_first_choice(cx),
    }
}

/// Where system calls are not trapped, nothing after the start of `main` is known to be harmless.
pub fn before_main(cx: &mut Cx) {
    if !dispatch::is_trapping() {
        before_first_choice(cx);
    }
}

/// The child of the program's own `fork` is no worker.
pub fn after_fork() {
    if let Some(worker) = worker() {
        worker.phase.set(Phase::Forked);
    }
}

/// Does not return if the run is in the worker's own process.
#[inline]
pub fn run_ended(ending: Ending) {
    if let Some(worker) = in_phase(Phase::InProcess) {
        worker.abandon_run(Some(ending));
    }
}

/// Called before each system call of the program; a result means that the call is done with.
#[inline]
pub fn admit(cx: &mut Cx, number: c_long, args: &[usize; 6]) -> Option<isize> {
    admit_as(cx, running_here()?, number, args, false)
}

/// Like [`admit`], for a call whose effect on files and names stays within the run, and is undone by the caller's layer.
#[inline]
pub fn admit_private(cx: &mut Cx, number: c_long, args: &[usize; 6]) -> Option<isize> {
    admit_as(cx, running_here()?, number, args, true)
}

fn admit_as(cx: &mut Cx, worker: &Worker, number: c_long, args: &[usize; 6], is_private: bool) -> Option<isize> {
    match (calls::judge(cx, worker, number, args, is_private), worker.phase.get()) {
        (Verdict::Answered(result), _) => return Some(result),
        (Verdict::Harmless, Phase::Prefix) => {}
        (Verdict::Undoable, Phase::Prefix)
            if worker.options.is_late && calls::can_precede_snapshot(cx, number, args) => {}
        (_, Phase::Prefix) => {
            before_first_choice(cx);
            return admit_as(cx, running_here()?, number, args, is_private);
        }
        (Verdict::Harmless | Verdict::Undoable, _) if cx.undo.prefix.admit(number, args) => {
            calls::prepare_buffers(worker, number, args)
        }
        _ => {
            if cx.output.fork_reason.is_none() {
                let reason = (worker.server.explain_fork)(cx, number);
                worker.on_own_heap(|| cx.output.fork_reason = Some(reason.clone()));
            }
            worker.abandon_run(None)
        }
    }
    None
}

/// Called after each call that was admitted.
#[inline]
pub fn completed(cx: &mut Cx, number: c_long, args: &[usize; 6], result: isize) {
    let Some(worker) = running_here() else { return };
    match (syscall::check(result), worker.phase.get()) {
        (Ok(result), Phase::Prefix) => worker.on_own_heap(|| cx.undo.prefix.note(number, args, result)),
        (Ok(result), _) => worker.on_own_heap(|| cx.undo.note(number, args, result)),
        (Err(libc::EFAULT), Phase::InProcess) if calls::may_meet_protected_page(number, args) => {
            worker.abandon_run(None)
        }
        (Err(_), _) => {}
    }
}

/// Whether the worker takes what is written to this descriptor.
#[inline]
pub fn captures(fd: c_int) -> bool {
    running_here().is_some() && matches!(fd, 1 | 2)
}

/// Takes output for descriptor 1 or 2, and says whether it did.
#[inline]
pub fn capture(cx: &mut Cx, fd: c_int, bytes: &[u8]) -> bool {
    let capturing = worker().filter(|_| captures(fd));
    capturing.map(|worker| worker.on_own_heap(|| cx.output.append(fd as usize - 1, bytes))).is_some()
}

/// Makes `range` a stack of zeros with a guard, which stays mapped for later runs. False outside a worker.
#[inline]
pub fn provide_stack(range: Range<usize>, guard: usize) -> bool {
    let Some(worker) = worker().filter(|worker| worker.pages.is_tracking()) else { return false };
    if worker.pages.has_stack(&range, guard) {
        return true;
    }
    let tracked = worker.phase.get() == Phase::InProcess;
    let added = worker.on_own_heap(|| worker.pages.add_stack(range, guard, tracked));
    if tracked && !added {
        worker.abandon_run(None);
    }
    added
}

/// Does work whose results outlast a run. What it allocates it has to free.
pub fn outside_run<R>(work: impl FnOnce() -> R) -> R {
    match in_phase(Phase::InProcess) {
        Some(worker) => worker.on_own_heap(work),
        None => work(),
    }
}

/// Whether `address` is in memory whose writes the worker has to see.
pub fn is_tracked(address: usize) -> bool {
    worker().is_some_and(|worker| worker.pages.tracks(address) || worker.pages.may_be_frozen(address))
}

/// Called for each write that faults. Says whether it was a first write to a page, which may now go ahead.
pub fn absorb_fault(address: usize) -> bool {
    let is_tracking = |worker: &&Worker| matches!(worker.phase.get(), Phase::InProcess | Phase::BetweenRuns);
    let Some(worker) = worker().filter(is_tracking) else { return false };
    let was_busy = worker.busy.replace(true);
    compiler_fence(SeqCst);
    let fault = worker.pages.written(address);
    compiler_fence(SeqCst);
    worker.busy.set(was_busy);
    if fault == Fault::Beyond && worker.phase.get() == Phase::InProcess {
        worker.abandon_run(None);
    }
    fault == Fault::Absorbed
}

/// Called at each of the watchdog's ticks, with the number of the run: ends a run that has had its time.
pub fn check_timeout(run: u64) {
    let Some(worker) = in_phase(Phase::InProcess) else { return };
    let ((watched, since), now) = (worker.watched.get(), syscall::real_time());
    if watched != run {
        worker.watched.set((run, now));
    } else if now - since >= worker.options.timeout && !worker.busy.get() {
        worker.abandon_run(Some(Ending::TimedOut));
    }
}

#[inline]
pub fn is_in_process() -> bool {
    in_phase(Phase::InProcess).is_some()
}

/// Whether this is a run from the snapshot, and its mappings are still those.
#[inline]
pub fn has_mapped_nothing(cx: &Cx) -> bool {
    is_in_process() && !cx.undo.has_mappings()
}

#[inline]
pub fn is_between_runs() -> bool {
    in_phase(Phase::BetweenRuns).is_some()
}
