//! Taking control: at the first call into the library, which may come before any constructor.

use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::c_int;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::Report;
use unthread_engine::job::Record;
use unthread_engine::model::event::Log;
use unthread_engine::model::{Model, ThreadId};
use unthread_engine::strategy::Strategy;

use super::config::{self, Source};
use super::task;
use super::{MODEL, channel, checking, debugger, end, entropy, fuzzers, hooks, kernel, me, memory, pinned};
use super::{model, process, signal, stack, step, thread, watchdog};
use crate::sys::address_space::{self, READ_WRITE, STDOUT_BUFFER};
use crate::sys::glibc::{self, Descriptor};
use crate::sys::global::Global;
use crate::sys::{PAGE, arch, syscall};
use crate::worker;

const NOT_STARTED: u8 = 0;
const STARTING: u8 = 1;
const STARTED: u8 = 2;
/// Another copy of the library is in control, or the program takes it only within `unthread_run`.
const DORMANT: u8 = 3;

/// Atomic because in a dormant library any kernel thread reads it.
static STAGE: AtomicU8 = AtomicU8::new(NOT_STARTED);
/// The thread pointer of the kernel thread that was taken.
static FIRST_THREAD: Global<usize> = Global::new(0);
#[unsafe(link_section = ".data.unthread_hot")]
static STANDING_ASIDE: Global<bool> = Global::new(false);
#[unsafe(link_section = ".data.unthread_hot")]
static MAIN: Global<usize> = Global::new(0);
static ARGUMENTS: Global<[usize; 3]> = Global::new([0; 3]);

/// Starts the library unless that is done. Says whether the caller is now under control.
pub fn ensure_started() -> bool {
    match STAGE.load(Relaxed) {
        NOT_STARTED => {
            STAGE.store(STARTING, Relaxed);
            let dormant = crate::abi::is_second_copy() || fuzzers::controls_only_within_run();
            if !dormant {
                prepare();
                take_control();
            }
            STAGE.store(if dormant { DORMANT } else { STARTED }, Relaxed);
            !dormant
        }
        // The loader clears the main thread's TLS once, which may be after our first call.
        STARTED if arch::thread_pointer() == *FIRST_THREAD.get() && !*STANDING_ASIDE.get() => {
            arch::set_controlled(true);
            true
        }
        _ => false,
    }
}

/// Sends the running thread's calls to glibc, or takes them back. Gives the setting before.
#[inline]
pub fn stand_aside(aside: bool) -> bool {
    *STANDING_ASIDE.get() = aside;
    let before = !arch::is_controlled();
    arch::set_controlled(!aside);
    before
}

/// Reads the configuration and makes a model, without touching the process.
pub fn prepare() {
    let errno = crate::sys::real::errno();
    arch::detect_features();
    channel::attach();
    config::read();
    if let Err(misfit) = glibc::inspect() {
        let report =
            format!("unsupported: glibc {:?} does not fit: {misfit:?} is missing or different", glibc::version());
        end::stop_at_start(Stop::Unsupported, Report::new(report));
    }
    stack::find_main();
    super::backtrace::prepare();
    hooks::set(hooks::VERBOSE, config::get().verbose);
    new_model();
    crate::sys::real::set_errno(errno);
}

/// Starts over with the running thread as the main and only one.
pub fn new_model() {
    MODEL.get().write(Model::new(config::settings()));
    step::set_step_limit(config::settings().max_steps);
    task::clear();
    task::add(Descriptor::running());
    memory::new_model();
    checking::reset();
}

/// Forgets a run that is over, for a fuzzer that makes the next one in the same process.
pub fn renew_model() {
    signal::after_fork();
    // SAFETY: there is a model, and `new_model` writes another before anything looks.
    unsafe { MODEL.get().assume_init_drop() };
    new_model();
    watchdog::forget_spinners(false);
    super::time::reset();
    super::verbose::reset();
    pinned::reset();
}

fn take_control() {
    // AFL++ may write the file only once its fork server is up.
    if let Source::File(path) = config::get().source
        && !fuzzers::is_under_afl()
        && let Err(error) = entropy::check_file(path)
    {
        end::stop_at_start(Stop::Io, config::unreadable("UNTHREAD_FILE", path, error));
    }
    *FIRST_THREAD.get() = arch::thread_pointer();
    crate::abi::register_last_exit_handler();
    fuzzers::start();
    debugger::start();
    signal::start();
    if !debugger::forbids_signals() {
        kernel::start_trapping();
        watchdog::start();
    }
    memory::start();
    worker::start();
    process::start();
    arch::set_controlled(true);
}

/// Begins the strategy. Everything up to here is the same in every run, so a worker takes its snapshot now at the latest.
#[cold]
pub fn begin_choosing() {
    worker::before_first_choice();
    let strategy = match config::get().source {
        Source::Job(job) => checking::strategy(job).unwrap_or_else(|| job.plan.strategy(&config::get().process)),
        Source::File(path) => fuzzers::entropy_strategy(entropy::from_file(path)),
        Source::Stdin => fuzzers::entropy_strategy(entropy::from_stdin()),
    };
    begin_with(strategy);
}

pub fn begin_with(mut strategy: Box<dyn Strategy>) {
    open_log();
    // What came before may depend on the surroundings, such as whether output is a terminal.
    model().threads[me()].steps = 0;
    model().threads.probes = super::probes::PROBES;
    strategy.begin(&mut model().threads);
    step::replace_strategy(Some(strategy));
}

fn open_log() {
    let record = config::record();
    model().threads.log = Log::new(channel::take_log(), record >= Record::Steps);
    if record == Record::Stacks {
        hooks::set(hooks::STACKS, true);
    }
    if !config::get().process.is_empty() {
        channel::note(fact::DESCENDANT_CHOSE);
    }
}

/// In the child of the program's `fork`, which has the process path `process`.
pub fn after_fork(process: Vec<u32>) {
    model().threads.log = Log::default();
    config::get().process = process;
    channel::after_fork();
    worker::after_fork();
    kernel::resume_trapping();
    watchdog::after_fork();
    watchdog::forget_spinners(true);
    pinned::set_leader(me());
    model().drop_other_threads();
    signal::after_fork();
    memory::acquire_everything();
    if let Some(strategy) = step::strategy() {
        open_log();
        strategy.forked(&mut model().threads, &config::get().process);
    }
}

/// Remembers the program's `main`, and gives the function for glibc to call in its place.
pub fn wrap_main(main: usize) -> usize {
    *MAIN.get() = main;
    enter_main as *const () as usize
}

extern "C" fn enter_main(argc: c_int, argv: usize, envp: usize) -> c_int {
    *ARGUMENTS.get() = [argc as usize, argv, envp];
    // How many pages of the stack a run writes should not depend on the size of the environment.
    // SAFETY: the floor is in this stack, and the function does not return.
    unsafe { arch::call_below((arch::stack_pointer() - arch::RED_ZONE) & !(PAGE - 1), run_main) }
}

extern "C" fn run_main() -> ! {
    glibc::buffer_stdout(stdout_buffer);
    worker::before_main();
    arch::forget_entry();
    let status = thread::call_unwindable(*MAIN.get(), *ARGUMENTS.get());
    *MAIN.get() = status.unwrap_or(0);
    let leave = if status.is_some() { return_from_main } else { exit_main_thread };
    // SAFETY: the floor is zero or an address in this stack, and neither function returns.
    unsafe { arch::call_below(*checking::STACK_FLOOR.get(), leave) }
}

extern "C" fn return_from_main() -> ! {
    arch::with_entry(thread::outermost_entry(), || {
        if me() == ThreadId::MAIN {
            checking::routine_returned();
        }
        end::exit(*MAIN.get() as c_int)
    })
}

extern "C" fn exit_main_thread() -> ! {
    thread::finish()
}

/// Sets up now what the first output would set up in each run, with a system call. The buffer is
/// ours, so that the program's heap is laid out the same whether or not output is a terminal.
fn stdout_buffer() -> Option<(core::ops::Range<usize>, c_int)> {
    let start = address_space::map(STDOUT_BUFFER, PAGE, READ_WRITE)?;
    Some((start..start + PAGE, if syscall::is_terminal(1) { libc::_IOLBF } else { libc::_IOFBF }))
}
