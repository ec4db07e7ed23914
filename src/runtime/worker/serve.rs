//! Serving the driver's requests, on the worker's own stack.

use alloc::vec::Vec;
use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::channel::{Header, fact, option};
use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::report::Report;
use unthread_engine::job::{Job, Plan, Run, Runner};
use unthread_engine::server::protocol::{Hello, MAX_MESSAGE, encode};
use unthread_engine::server::session::Session;

use super::fork;
use unthread_engine::format::channel::prebuilt_order;

use crate::cx::Cx;
use crate::isolation::{self, Baseline};
use crate::patch;
use crate::processes::{self, relatives};
use crate::sched::config::{self, Source};
use crate::sched::{channel, end, stack, tick};
use crate::signal;
use crate::snapshot::{self, Phase, Worker, program_break};
use crate::sys::address_space::{self, READ_WRITE, RUN_HEAP, STDOUT_BUFFER, WORKER_STACK};
use crate::sys::glibc::{self, Descriptor};
use crate::sys::{PAGE, arch, dispatch, heap, syscall};

const STACK_SIZE: usize = 64 << 20;
/// After runs in a row have needed a fork, up to 2 to this power are forked without another try.
const MAX_BACKOFF: u32 = 10;

pub struct Server {
    pub(super) cx: Cx,
    pub(super) worker: &'static Worker,
    pub(super) header: &'static Header,
    /// The first slot of the channel.
    pub(super) slot: usize,
    /// Where the programs that a forked run executes find the job.
    job_area: *mut [u8],
    /// glibc's `clock_gettime`, which needs no system call for a coarse clock.
    clock: extern "C" fn(libc::clockid_t, &mut libc::timespec) -> c_int,
    pub(super) snapshots: bool,
    /// Where the blocks that runs allocate begin.
    pub(super) heap_start: usize,
    pub(super) images: super::resume::Images,
    /// The private files at the snapshot; None without isolation.
    files: Option<Baseline>,
    failed_tries: u32,
    skips_prebuilt_order: bool,
    forks_before_next_try: u32,
}

/// Leaves the program where it is and serves. Returns at the start of each run.
#[cold]
pub fn begin(cx: &mut Cx, worker: &'static Worker) {
    signal::catch_broken_pipes(cx);
    patch::before_snapshot(cx);
    glibc::clock_function();
    crate::runtime::exit::glibcs_exit();
    // SAFETY: zero only asks. glibc remembers the answer, so no run asks while the heap is larger for another's sake.
    unsafe { libc::sbrk(0) };
    arch::detect_vectors();
    let stack = address_space::map(WORKER_STACK, STACK_SIZE, READ_WRITE).unwrap_or_else(|| end::out_of_memory());
    worker.start_thread.set(arch::thread_pointer());
    // SAFETY: the stack is new, and the program's context is kept for the runs to resume.
    unsafe { arch::switch(worker.start_context.as_ptr(), arch::new_context(stack + STACK_SIZE, serve)) };
}

extern "C" fn serve() -> ! {
    // SAFETY: the program is suspended at the snapshot, where it holds no part of the state.
    let mut key = unsafe { Cx::enter() };
    let cx = &mut key;
    let worker = snapshot::worker().expect("only a worker serves");
    let (Some(header), Some(slot), Some(job_area)) = (channel::header(), channel::map_slot(0), channel::job_area())
    else {
        end::out_of_memory()
    };
    worker.phase.set(Phase::BetweenRuns);
    let run_heap = heap::seal_run_heap();
    let heap_start = run_heap.end.next_multiple_of(PAGE);
    // SAFETY: from here on the run's heap is used only within runs.
    unsafe { heap::use_heap(worker.heap.get()) };
    cx.output.end_prefix();
    header.options.fetch_and(!option::IN_PREFIX, Relaxed);
    if processes::is_member() || relatives::has_uncontrolled(cx) || !cx.undo.prefix.end(worker.options.socket + 1) {
        ask_for_early_snapshot(header);
    }
    program_break::reserve();
    cx.undo.begin();
    let files = isolation::baseline().transpose().unwrap_or_else(|error| give_up(cx, error));
    let hello = Hello { no_snapshot: take_snapshot(cx, worker, run_heap).err().map(Into::into) };
    let snapshots = hello.no_snapshot.is_none();
    if !snapshots && !cx.undo.prefix.allows_forks() {
        ask_for_early_snapshot(header);
    }
    // SAFETY: glibc's function has this type.
    let clock = unsafe { core::mem::transmute::<usize, extern "C" fn(_, &mut _) -> _>(glibc::clock_function()) };
    let socket = worker.options.socket;
    let mut server = Server {
        cx: key,
        worker,
        header,
        slot,
        job_area,
        clock,
        snapshots,
        heap_start,
        images: Default::default(),
        files,
        failed_tries: 0,
        skips_prebuilt_order: crate::race::prebuilt::may_matter(),
        forks_before_next_try: 0,
    };
    let mut session = Session::default();
    let mut reply = encode(&hello);
    // An idle worker has nothing to watch.
    tick::pause();
    while let Some(request) = exchange(socket, &reply) {
        if snapshots {
            tick::resume();
        }
        reply = session.serve(&request, &mut server);
        tick::pause();
    }
    syscall::exit(0)
}

/// Ends the worker. The driver starts another, whose snapshot comes before the set-up opens anything.
fn ask_for_early_snapshot(header: &Header) -> ! {
    header.flags.store(fact::NEEDS_EARLY_SNAPSHOT, Relaxed);
    syscall::exit(0)
}

/// The driver goes on with a slower runner, and in the end with a new private folder for each run.
#[cold]
fn give_up(cx: &mut Cx, error: c_int) -> ! {
    end::say(cx, &format_args!("cannot put the private files back: {}", syscall::describe(error)));
    syscall::exit(Stop::Io.status(config::STATUS_OFFSET.get()))
}

/// An error says why runs have to be forks.
fn take_snapshot(cx: &Cx, worker: &'static Worker, run_heap: Range<usize>) -> Result<(), &'static str> {
    if !worker.options.may_snapshot {
        return Err("the fork runner was asked for");
    }
    if !dispatch::is_trapping() {
        return Err("syscall user dispatch is not available");
    }
    if !RUN_HEAP.contains(&run_heap.start) || !address_space::ALL.contains(&(core::ptr::from_ref(worker) as usize)) {
        return Err("the addresses that Unthread uses are taken");
    }
    let mut own = alloc::vec![run_heap];
    own.extend_from_slice(stack::made_early(cx));
    // An empty buffer has nothing to put back.
    if glibc::streams().any(|stream| stream.holds_output_in(STDOUT_BUFFER)) {
        own.push(STDOUT_BUFFER..STDOUT_BUFFER + PAGE);
    }
    let main = Descriptor(worker.start_thread.get());
    let pinned = if main.unregister_rseq() { 0..0 } else { main.written_by_kernel() };
    worker.pages.track(&own, pinned).ok_or("the program's memory cannot be write-protected")
}

/// Sends a reply and takes the next request. None means that the driver has gone.
fn exchange(socket: c_int, reply: &[u8]) -> Option<Vec<u8>> {
    let receive = |length: usize| {
        let mut bytes = alloc::vec![0; length];
        let mut done = 0;
        while done < length {
            done += syscall::read(socket, &mut bytes[done..]).ok().filter(|&got| got > 0)?;
        }
        Some(bytes)
    };
    syscall::write_all(socket, &[&(reply.len() as u32).to_le_bytes(), reply].concat()).ok()?;
    let length = u32::from_le_bytes(receive(4)?.try_into().ok()?) as usize;
    receive(Some(length).filter(|&length| length <= MAX_MESSAGE)?)
}

impl Server {
    #[inline]
    pub(super) fn has_changed_files(&self) -> bool {
        self.files.as_ref().is_some_and(Baseline::has_changed)
    }

    /// After each run, once its descriptors are closed.
    #[inline(always)]
    pub(super) fn restore_files(&mut self) {
        if let Some(Err(error)) = self.files.as_mut().filter(|files| files.has_changed()).map(Baseline::restore) {
            give_up(&mut self.cx, error);
        }
    }

    #[inline]
    fn begin_run(&mut self, job: &Job) {
        self.header.begin_run();
        self.cx.output.begin_run();
        // SAFETY: the job outlives the run, after which the run's memory forgets it.
        config::set_source(Source::Job(unsafe { &*core::ptr::from_ref(job) }));
    }

    /// None means that the run has to be made in a fork.
    #[inline]
    fn run_in_process(&mut self, job: &Job) -> Option<Ending> {
        self.begin_run(job);
        let worker = self.worker;
        // SAFETY: the program's memory is as the snapshot left it.
        unsafe {
            heap::use_heap(core::ptr::null_mut());
            worker.phase.set(Phase::InProcess);
            arch::switch(worker.server_context.as_ptr(), worker.start_context.get());
            heap::use_heap(worker.heap.get());
        }
        self.clean_up();
        worker.ending.get()
    }

    /// Undoes the run that has ended, in this process or in a fork.
    #[inline]
    pub(super) fn clean_up(&mut self) {
        // Memory that the run has unmapped has to be back before it is restored.
        self.cx.undo.apply();
        self.restore_files();
        self.worker.pages.restore();
        if self.cx.undo.has_failed {
            ask_for_early_snapshot(self.header);
        }
    }

    fn run_in_fork(&mut self, job: &Job) -> Ending {
        if !self.cx.undo.prefix.allows_forks() {
            ask_for_early_snapshot(self.header);
        }
        self.begin_run(job);
        // SAFETY: the area stays mapped, and other processes read it only during a run.
        let area = unsafe { &mut *self.job_area };
        let length = postcard::to_slice(job, area).map_or_else(|_| end::out_of_memory(), |written| written.len());
        self.header.job_length.store(length as u32, Relaxed);
        self.header.flags.store(fact::FORKED, Relaxed);
        patch::forked::catch_up();
        let ending = fork::run(&mut self.cx, self.worker, self.header);
        self.cx.undo.input_moved = true;
        self.cx.undo.prefix.assume_all_used();
        self.clean_up();
        ending
    }

    #[inline]
    fn try_in_process(&mut self, job: &Job) -> Option<Ending> {
        if !self.snapshots || self.forks_before_next_try > 0 {
            self.forks_before_next_try = self.forks_before_next_try.saturating_sub(1);
            return None;
        }
        let ending = self.run_in_process(job);
        self.failed_tries = if ending.is_some() { 0 } else { self.failed_tries + 1 };
        // A run that needs a fork now and then must not slow the others down.
        self.forks_before_next_try = (1 << (self.failed_tries / 2).min(MAX_BACKOFF)) - 1;
        ending
    }

    #[inline]
    fn make_run(&mut self, job: &Job) -> Ending {
        self.try_in_process(job).unwrap_or_else(|| self.run_in_fork(job))
    }

    /// Probes in uninstrumented code are slow, and few instrumented programs depend on the order that they show.
    /// None means that the run has to be made with them, as all later ones are.
    #[inline]
    fn try_without_prebuilt_order(&mut self, job: &Job) -> Option<Ending> {
        if !self.skips_prebuilt_order {
            return None;
        }
        self.header.prebuilt_order.store(prebuilt_order::SKIPPED, Relaxed);
        let ending = self.make_run(job);
        let order = self.header.prebuilt_order.swap(prebuilt_order::FOLLOWED, Relaxed);
        self.skips_prebuilt_order = order == prebuilt_order::SKIPPED;
        self.skips_prebuilt_order.then_some(ending)
    }
}

impl Runner for Server {
    fn run(&mut self, job: &Job) -> Run<'_> {
        self.leave_images();
        let header = self.header;
        header.has_seed.store(matches!(job.plan, Plan::Seed(_)).into(), Relaxed);
        if let Plan::Seed(seed) = job.plan {
            header.seed.iter().zip(seed.words()).for_each(|(to, word)| to.store(word, Relaxed));
        }
        let ending = self.try_without_prebuilt_order(job).unwrap_or_else(|| self.make_run(job));
        // SAFETY: the slot stays mapped, and no run is writing it.
        let log = unsafe { channel::log_at(self.slot) };
        let [stdout, stderr] = self.cx.output.streams();
        let events = &log[..(header.log_length.load(Relaxed) as usize).min(log.len())];
        Run { facts: header.facts(ending), events, stdout, stderr }
    }

    fn stepper(&mut self) -> Option<&mut dyn unthread_engine::job::Stepper> {
        Some(self)
    }

    fn fork_reason(&self) -> Option<Report> {
        postcard::from_bytes(self.cx.output.fork_reason.as_deref()?).ok()
    }

    fn microseconds(&self) -> u64 {
        let mut time = syscall::timespec(0);
        (self.clock)(libc::CLOCK_MONOTONIC_COARSE, &mut time);
        time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1_000
    }
}
