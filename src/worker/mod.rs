//! Running many schedules in one process.
//!
//! A worker runs the program up to its first choice, or its first system call that leaves a trace
//! in the kernel. There it moves to a stack and a heap of its own and serves the driver. Each run
//! goes on from that point, in this process, and is undone afterwards. A run that is about to do
//! something that cannot be undone is dropped before it does, and made again in a fork.

mod calls;
mod fork;
mod output;
mod pages;
pub mod resume;
mod serve;
mod undo;

use alloc::boxed::Box;
use core::ffi::{c_int, c_long};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::report::Report;
use unthread_engine::server::protocol::WORKER_VARIABLE;

use self::calls::Verdict;
use self::output::Output;
use self::pages::{Fault, Pages};
use self::undo::Undo;
use crate::runtime::{channel, end, kernel};
use crate::sys::address_space::{SIGNAL_STACK, WORKER_HEAP};
use crate::sys::global::Global;
use crate::sys::heap::{self, Heap};
use crate::sys::{arch, environment, syscall};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// The program is on its way to the point that all runs start from.
    Prefix,
    BetweenRuns,
    InProcess,
    /// This process is a fork, made for one run.
    Forked,
}

/// It lives in its own heap, so no restore touches it.
struct Worker {
    heap: Heap,
    phase: Phase,
    /// The worker's own state is being changed, so a run must not be ended from a signal handler.
    busy: bool,
    socket: c_int,
    may_snapshot: bool,
    /// The real time that a run may take, in nanoseconds.
    timeout: u64,
    /// The run that the watchdog last saw, and when it first did.
    watched: (u64, u64),
    /// The program's context at the point that all runs start from, and the thread that was running.
    start: (usize, usize),
    /// The worker's context during a run.
    home: usize,
    /// How the run in this process ended; None if it has to be made in a fork.
    ending: Option<Ending>,
    output: Output,
    pages: Pages,
    undo: Undo,
    pause: resume::Pause,
}

static WORKER: Global<*mut Worker> = Global::new(core::ptr::null_mut());

#[inline]
fn worker() -> Option<&'static mut Worker> {
    // SAFETY: null, or the worker that `start` has leaked.
    unsafe { WORKER.get().as_mut() }
}

#[inline]
fn in_phase(phase: Phase) -> Option<&'static mut Worker> {
    worker().filter(|worker| worker.phase == phase)
}

impl Worker {
    /// Changes the worker's state from within a run.
    #[inline]
    fn on_own_heap<R>(&mut self, change: impl FnOnce(&mut Worker) -> R) -> R {
        // SAFETY: the worker's values are allocated and freed only while its heap is in use.
        unsafe {
            (&raw mut self.busy).write_volatile(true);
            heap::use_heap(&raw mut self.heap);
            let result = change(self);
            heap::use_heap(core::ptr::null_mut());
            (&raw mut self.busy).write_volatile(false);
            result
        }
    }

    /// Leaves the run in this process for good.
    #[inline]
    fn go_home(&mut self, ending: Option<Ending>) -> ! {
        self.ending = ending;
        let mut abandoned = 0;
        // SAFETY: the worker is suspended in `run_in_process`, and the first thread's descriptor outlives every run.
        unsafe {
            (&raw mut self.phase).write_volatile(Phase::BetweenRuns);
            if arch::thread_pointer() != self.start.1 {
                arch::set_thread_pointer(self.start.1);
            }
            arch::switch(&raw mut abandoned, self.home);
        }
        unreachable!("an ended run was resumed")
    }
}

fn parse_request(text: &str) -> Option<(c_int, bool, u64)> {
    let mut fields = text.split(',');
    Some((
        fields.next()?.parse().ok()?,
        fields.next()? != "fork",
        fields.next()?.parse::<u64>().ok()?.saturating_mul(1_000_000),
    ))
}

/// Makes this process a worker, if the driver asks for that.
pub fn start() {
    let Some(request) = environment::text(WORKER_VARIABLE).filter(|_| channel::is_root()) else { return };
    let Some((socket, may_snapshot, timeout)) = parse_request(&request) else {
        end::stop_at_start(Stop::Failure, Report::new(alloc::format!("{WORKER_VARIABLE} is for the commands to set")));
    };
    environment::hide(WORKER_VARIABLE);
    if environment::raw("UNTHREAD_BOUND").is_some() {
        ["UNTHREAD_BOUND", "LD_BIND_NOW"].into_iter().for_each(environment::hide);
    }
    let mut heap = Heap::new();
    heap.place(WORKER_HEAP.start).unwrap_or_else(|| end::out_of_memory());
    // SAFETY: the heap is in use for this one allocation, and then moves into it.
    let place = unsafe {
        heap::use_heap(&raw mut heap);
        let place = Box::leak(Box::<Worker>::new_uninit());
        heap::use_heap(core::ptr::null_mut());
        place
    };
    *WORKER.get() = place.write(Worker {
        heap,
        phase: Phase::Prefix,
        busy: false,
        socket,
        may_snapshot,
        timeout,
        watched: (0, 0),
        start: (0, 0),
        home: 0,
        ending: None,
        output: Output::default(),
        pages: Pages::default(),
        undo: Undo::default(),
        pause: resume::Pause::default(),
    });
}

/// What follows may differ from run to run. In a worker this returns once for each run.
#[inline]
pub fn before_first_choice() {
    // A crash is handled on the signal stack, which no snapshot holds; the driver then does without a worker.
    if let Some(worker) = in_phase(Phase::Prefix)
        && !(SIGNAL_STACK..SIGNAL_STACK + (1 << 30)).contains(&arch::stack_pointer())
    {
        serve::begin(worker);
    }
}

/// Where system calls are not trapped, nothing after the start of `main` is known to be harmless.
pub fn before_main() {
    if !kernel::is_trapping() {
        before_first_choice();
    }
}

/// A fork has another id, so the program may learn it only once its run has begun.
#[inline]
pub fn before_process_id() {
    before_first_choice();
}

/// The child of the program's own `fork` is no worker.
pub fn after_fork() {
    if let Some(worker) = worker() {
        worker.phase = Phase::Forked;
    }
}

/// Does not return if the run is in the worker's own process.
#[inline]
pub fn run_ended(ending: Ending) {
    if let Some(worker) = in_phase(Phase::InProcess) {
        worker.go_home(Some(ending));
    }
}

/// Called before each system call of the program; a result means that the call is done with.
#[inline]
pub fn admit(number: c_long, args: &[usize; 6]) -> Option<isize> {
    worker().filter(|worker| matches!(worker.phase, Phase::Prefix | Phase::InProcess))?.admit(number, args)
}

impl Worker {
    fn admit(&mut self, number: c_long, args: &[usize; 6]) -> Option<isize> {
        match (calls::judge(self, number, args), self.phase) {
            (Verdict::Answered(result), _) => return Some(result),
            (Verdict::Harmless, Phase::Prefix) => {}
            (_, Phase::Prefix) => {
                before_first_choice();
                return admit(number, args);
            }
            (Verdict::Lasting, _) => self.go_home(None),
            (Verdict::Harmless | Verdict::Undoable, _) => calls::prepare_buffers(self, number, args),
        }
        None
    }
}

/// Called after each call that was admitted.
#[inline]
pub fn completed(number: c_long, args: &[usize; 6], result: isize) {
    if let Some(worker) = in_phase(Phase::InProcess) {
        // The fault may be of our making.
        if result == syscall::failure(libc::EFAULT) {
            worker.go_home(None);
        }
        if let Ok(result) = syscall::check(result) {
            worker.on_own_heap(|worker| worker.undo.note(number, args, result));
        }
    }
}

/// Takes output for descriptor 1 or 2, and says whether it did.
#[inline]
pub fn capture(fd: c_int, bytes: &[u8]) -> bool {
    let capturing =
        worker().filter(|worker| matches!(worker.phase, Phase::Prefix | Phase::InProcess) && matches!(fd, 1 | 2));
    capturing.map(|worker| worker.on_own_heap(|worker| worker.output.append(fd as usize - 1, bytes))).is_some()
}

/// Makes `range` a stack of zeros with a guard, which stays mapped for later runs. False outside a worker.
#[inline]
pub fn provide_stack(range: Range<usize>, guard: usize) -> bool {
    let Some(worker) = worker().filter(|worker| worker.pages.is_tracking()) else { return false };
    if worker.pages.has_stack(&range, guard) {
        return true;
    }
    let tracked = worker.phase == Phase::InProcess;
    let added = worker.on_own_heap(|worker| worker.pages.add_stack(range, guard, tracked));
    if tracked && !added {
        worker.go_home(None);
    }
    added
}

/// Whether `address` is in memory that a restore puts back.
pub fn is_tracked(address: usize) -> bool {
    worker().is_some_and(|worker| worker.pages.tracks(address))
}

/// Called for each write that faults. Says whether it was a first write to a page, which may now go ahead.
pub fn absorb_fault(address: usize) -> bool {
    let Some(worker) = worker().filter(|worker| matches!(worker.phase, Phase::InProcess | Phase::BetweenRuns)) else {
        return false;
    };
    let was_busy = core::mem::replace(&mut worker.busy, true);
    let fault = worker.pages.written(address);
    worker.busy = was_busy;
    if fault == Fault::Beyond && worker.phase == Phase::InProcess {
        worker.go_home(None);
    }
    fault == Fault::Absorbed
}

/// Called at each of the watchdog's ticks: ends a run in this process that has had its time.
pub fn check_timeout() {
    let (Some(worker), Some(header)) = (in_phase(Phase::InProcess), channel::header()) else { return };
    let (run, now) = (header.runs_started.load(Relaxed), syscall::real_time());
    if worker.watched.0 != run {
        worker.watched = (run, now);
    } else if now - worker.watched.1 >= worker.timeout && !worker.busy {
        worker.go_home(Some(Ending::TimedOut));
    }
}

#[inline]
pub fn is_in_process() -> bool {
    in_phase(Phase::InProcess).is_some()
}

/// Whether this is a run from the snapshot, and its mappings are still those.
#[inline]
pub fn has_mapped_nothing() -> bool {
    in_phase(Phase::InProcess).is_some_and(|worker| !worker.undo.has_mappings())
}

#[inline]
pub fn is_between_runs() -> bool {
    in_phase(Phase::BetweenRuns).is_some()
}
