//! Taking control of the process, and beginning a run.

use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::c_int;

use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::Report;
use unthread_engine::job::Record;
use unthread_engine::model::ThreadId;
use unthread_engine::model::event::Log;
use unthread_engine::strategy::Strategy;

use super::{entropy, exit, fuzzers, handler, process, thread, worker};
use crate::cx::Cx;
use crate::monitor::{self, debugger, probes, states, watchdog};
use crate::processes::relatives;
use crate::sched::config::{self, Source};
use crate::sched::{
    self, backtrace, channel, end, explain, hooks, me, step, tick, time, unwind, upcalls, virtual_inputs,
};
use crate::sys::address_space::{self, READ_WRITE, STDOUT_BUFFER};
use crate::sys::process_cell::ProcessCell;
use crate::sys::user::Callback;
use crate::sys::{PAGE, arch, dispatch, glibc, main_stack, modules, syscall};
use crate::{io, isolation, patch, race, signal, snapshot};

#[unsafe(link_section = ".data.unthread_hot")]
static MAIN_STATUS: ProcessCell<usize> = ProcessCell::new(0);
static MAIN: ProcessCell<Callback> = ProcessCell::new(Callback::NULL);
static ARGUMENTS: ProcessCell<[usize; 3]> = ProcessCell::new([0; 3]);

/// Reads the configuration and makes a model, without touching the process.
pub fn prepare(cx: &mut Cx) {
    let errno = crate::sys::real::errno();
    upcalls::install(&super::UPCALLS);
    arch::detect_features();
    channel::attach();
    config::read();
    if let Err(mismatch) = glibc::inspect() {
        let report =
            format!("unsupported: glibc {:?} does not fit: {mismatch:?} is missing or different", glibc::version());
        end::stop_at_start(Stop::Unsupported, Report::new(report));
    }
    main_stack::find();
    modules::find_loader();
    backtrace::prepare();
    super::faults::start();

    // Every run writes the model, so a snapshot has to restore each of its pages.
    crate::sys::heap::begin_run_heap_page();
    begin_run(cx);
    crate::sys::real::set_errno(errno);
}

/// Starts over with the running thread as the main and only one. Every layer forgets the run before.
pub fn begin_run(cx: &mut Cx) {
    super::forget_run(cx);
    patch::begin_run(cx);
    monitor::forget_run(cx);
    io::forget_run(cx);
    signal::begin_run(cx);
    sched::begin_run(cx);
    race::begin_run(cx);
}

/// Takes the process, after [`prepare`].
pub fn take_control(cx: &mut Cx) {
    // AFL++ may write the file only once its fork server is up.
    if let Source::File(path) = config::source()
        && !fuzzers::is_under_afl()
        && let Err(error) = entropy::check_file(path)
    {
        end::stop_at_start(Stop::Io, config::unreadable("UNTHREAD_FILE", path, error));
    }

    fuzzers::start();
    debugger::start(cx);
    signal::start(cx, handler::catch);
    if !debugger::forbids_signals(cx) {
        dispatch::start_trapping();
        watchdog::start();
    }
    race::attach(cx);
    let private_folder = isolation::start(cx, !debugger::forbids_signals(cx));
    worker::start();
    process::start(cx, private_folder);
    arch::set_controlled(true);
}

/// Begins the strategy. Everything up to here is the same in every run, so a worker takes its snapshot now at the latest.
#[inline(never)]
pub fn begin_choosing(cx: &mut Cx) {
    snapshot::before_first_choice(cx);
    let strategy = match config::source() {
        Source::Job(job) => {
            states::begin_job(cx, job);
            job.plan.strategy(config::process(), relatives::VARIATION.get())
        }
        Source::File(path) => fuzzers::entropy_strategy(entropy::from_file(path)),
        Source::Stdin => fuzzers::entropy_strategy(entropy::from_stdin()),
    };
    patch::begin_choosing(cx);
    begin_with(cx, strategy);
}

pub fn begin_with(cx: &mut Cx, mut strategy: Box<dyn Strategy>) {
    open_log(cx);
    // What came before may depend on the surroundings, such as whether output is a terminal.
    cx.model.threads[me()].steps = 0;
    cx.model.threads.probes = probes::PROBES;
    if !cx.switching.compute_time {
        cx.model.double_spins();
    }
    strategy.begin(&mut cx.model.threads);
    step::replace_strategy(cx, Some(strategy));
}

fn open_log(cx: &mut Cx) {
    let record = config::record();
    // SAFETY: the new log replaces the only other one.
    cx.model.threads.log = unsafe { channel::take_log(record >= Record::Steps) };
    patch::log_switching(cx);
    if record == Record::Stacks {
        hooks::set(hooks::STACKS, true);
    }
    if !config::process().is_empty() {
        channel::note(fact::DESCENDANT_CHOSE);
    }
    // A process that is killed writes no report.
    if record >= Record::Report {
        explain::log_modules(&mut cx.model.threads.log, me(), &modules::list(), 0);
    }
}

/// The first thing in the child of the program's `fork`, which is neither the run's first process nor a worker.
pub fn leave_parents_role() {
    channel::after_fork();
    snapshot::after_fork();
    worker::note_prefix();
}

/// In the child of the program's `fork`, which has the process path `process`.
pub fn after_fork(cx: &mut Cx, process: Vec<u32>) {
    cx.model.threads.log = Log::default();
    config::PROCESS_PATH.set(process.leak());

    dispatch::resume_trapping();
    tick::after_fork();
    watchdog::forget_spinners(cx);
    states::after_fork(cx);
    virtual_inputs::set_leader(cx, me());
    cx.model.drop_other_threads();
    cx.lock_cycle.clear();
    time::after_fork(cx);
    signal::after_fork(cx);
    race::acquire_everything(cx);
    if step::has_begun(cx) {
        open_log(cx);
        let (strategy, threads) = step::strategy_or_begin(cx);
        strategy.forked(threads, config::process());
    }
}

/// Remembers the program's `main`, and gives the function for glibc to call in its place.
pub fn wrap_main(main: Callback) -> usize {
    MAIN.set(main);
    patch::code::MAIN.set(main.address());
    enter_main as *const () as usize
}

extern "C" fn enter_main(argc: c_int, argv: usize, envp: usize) -> c_int {
    ARGUMENTS.set([argc as usize, argv, envp]);
    // How many pages of the stack a run writes should not depend on the size of the environment.
    // SAFETY: the floor is in this stack, and the function does not return.
    unsafe { arch::call_below((arch::stack_pointer() - arch::RED_ZONE) & !(PAGE - 1), run_main) }
}

extern "C" fn run_main() -> ! {
    // SAFETY: the first frame of its stack; no frame of the library is below it.
    let cx = &mut unsafe { Cx::enter() };
    glibc::buffer_stdout(stdout_buffer);
    super::faults::begin();
    snapshot::before_main(cx);
    arch::forget_entry();
    let status = unwind::call_unwindable(cx, MAIN.get(), ARGUMENTS.get());
    MAIN_STATUS.set(status.unwrap_or(0));
    let leave = if status.is_some() { return_from_main } else { exit_main_thread };
    // SAFETY: the floor is zero or an address in this stack, and neither function returns.
    unsafe { arch::call_below(cx.checking.stack_floor, leave) }
}

extern "C" fn return_from_main() -> ! {
    // SAFETY: the first frame of its stack; no frame of the library is below it.
    let cx = &mut unsafe { Cx::enter() };
    arch::with_entry(unwind::outermost_entry(), || {
        if me() == ThreadId::MAIN {
            states::routine_returned(cx);
        }
        exit::exit(cx, MAIN_STATUS.get() as c_int)
    })
}

extern "C" fn exit_main_thread() -> ! {
    // SAFETY: the first frame of its stack; no frame of the library is below it.
    let cx = &mut unsafe { Cx::enter() };
    thread::finish(cx)
}

/// Sets up now what the first output would set up in each run, with a system call. The buffer is
/// ours, so that the program's heap is laid out the same whether or not output is a terminal.
fn stdout_buffer() -> Option<(core::ops::Range<usize>, c_int)> {
    let start = address_space::map(STDOUT_BUFFER, PAGE, READ_WRITE)?;
    Some((start..start + PAGE, if syscall::is_terminal(1) { libc::_IOLBF } else { libc::_IOFBF }))
}
