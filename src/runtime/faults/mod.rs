//! Injected faults in calls that fail before they do anything: for lack of memory, descriptors, threads or processes.

mod handlers;

use core::ffi::{c_int, c_void};
use core::ops::Range;

use unthread_engine::model::ChoiceKind;

pub use self::handlers::ask_with_handler;
use crate::cx::Cx;
use crate::sched::faults::{self, ENABLED, HAS_BEGUN};
use crate::sched::{backtrace, config, entry};
use crate::snapshot;
use crate::sys::call::Call;
use crate::sys::modules;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscall::failure;
use crate::sys::syscalls::Effect;

/// Whether `malloc` and its kin have to ask [`fails_allocation`].
#[unsafe(link_section = ".data.unthread_hot")]
pub static FAILS_ALLOCATIONS: ProcessCell<bool> = ProcessCell::new(false);

/// The start and the end of some code.
type Extent = ProcessCell<(usize, usize)>;

/// The function that registers a destructor of a thread-local variable gets no faults, since it can only abort.
static THREAD_ATEXIT: Extent = Extent::new((0, 0));
static LIBC: Extent = Extent::new((0, 0));

fn is_in(extent: &Extent, address: usize) -> bool {
    let (start, end) = extent.get();
    (start..end).contains(&address)
}

pub fn start() {
    let enabled = config::settings().faults;
    if !enabled.any() {
        return;
    }
    // SAFETY: the name is terminated.
    let thread_atexit = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__cxa_thread_atexit_impl".as_ptr()) };
    let extents = [
        (&THREAD_ATEXIT, function_at(thread_atexit)),
        (&LIBC, modules::containing(crate::sys::glibc::version().as_ptr() as usize)),
    ];
    extents.into_iter().for_each(|(cell, range)| cell.set(range.map_or((0, 0), |range| (range.start, range.end))));
    ENABLED.set(enabled);
    FAILS_ALLOCATIONS.set(enabled.has(ChoiceKind::Allocation));
}

/// The program's `main`, or the body of `unthread_run`, is about to be called.
#[inline]
pub fn begin() {
    if faults::any() {
        HAS_BEGUN.set(true);
    }
}

fn function_at(start: *const c_void) -> Option<Range<usize>> {
    const RTLD_DL_SYMENT: c_int = 1;
    let (mut info, mut symbol) = (core::mem::MaybeUninit::uninit(), core::ptr::null_mut());
    // SAFETY: glibc fills in both, and the symbol stays null or is one of a loaded file.
    let symbol = unsafe {
        libc::dladdr1(start, info.as_mut_ptr(), &mut symbol, RTLD_DL_SYMENT);
        symbol.cast::<libc::Elf64_Sym>().as_ref()?
    };
    Some(start as usize..start as usize + symbol.st_size as usize)
}

/// Whether the running call fails. If so, the report says that `call` had this `outcome`.
fn fails(cx: &mut Cx, kind: ChoiceKind, call: &str, outcome: &str) -> bool {
    let caller = entry().return_address;
    // The loader also works for us, and mostly ends the process at an error.
    let is_exempt = modules::is_loader(caller) || is_in(&THREAD_ATEXIT, caller) || snapshot::is_between_runs();
    !is_exempt && faults::ask(cx, kind, 1).map(|_| faults::record(cx, kind, call, outcome)).is_some()
}

#[inline]
pub fn fails_allocation(cx: &mut Cx, function: &str, outcome: &str) -> bool {
    FAILS_ALLOCATIONS.get() && fails(cx, ChoiceKind::Allocation, function, outcome)
}

#[inline]
pub fn fails_thread(cx: &mut Cx, is_c11: bool) -> bool {
    let (function, outcome) = if is_c11 { ("thrd_create", "fails") } else { ("pthread_create", "returns EAGAIN") };
    faults::is_on(ChoiceKind::Resource) && fails(cx, ChoiceKind::Resource, function, outcome)
}

/// The result of a system call that is not to be made.
#[inline]
pub fn refusal(cx: &mut Cx, call: &Call) -> Option<isize> {
    if faults::any() { ask_refusal(cx, call) } else { None }
}

#[cold]
#[allow(non_upper_case_globals)]
fn ask_refusal(cx: &mut Cx, call: &Call) -> Option<isize> {
    use ChoiceKind::{Allocation, Resource};
    use libc::*;
    let (kind, error, outcome) = match call.number {
        SYS_fork | SYS_vfork | SYS_clone => (Resource, EAGAIN, "fails with EAGAIN"),
        SYS_mmap | SYS_mremap if faults::is_on(Allocation) && !is_for_libc(call) => {
            (Allocation, ENOMEM, "fails with ENOMEM")
        }
        _ if makes_descriptor(call) => (Resource, EMFILE, "fails with EMFILE"),
        _ => return None,
    };
    (faults::is_on(kind) && fails(cx, kind, &faults::function_name(call), outcome)).then_some(failure(error))
}

#[allow(non_upper_case_globals)]
fn makes_descriptor(call: &Call) -> bool {
    use libc::*;
    match call.number {
        // The program names the descriptor, so no free one is needed.
        SYS_dup2 | SYS_dup3 => false,
        SYS_signalfd | SYS_signalfd4 => call.int(0) == -1,
        SYS_inotify_init | SYS_inotify_init1 | SYS_pidfd_open | SYS_pidfd_getfd | SYS_mq_open => true,
        _ => matches!(
            call.describe().effect,
            Effect::NewDescriptor | Effect::NewPair(_) | Effect::Opens | Effect::Duplicates
        ),
    }
}

/// Whether libc has called its own `mmap`. When `malloc` does so depends on the runner, and `malloc` fails by itself.
fn is_for_libc(call: &Call) -> bool {
    let is_glibc = |&address: &u64| is_in(&LIBC, address as usize) || modules::is_loader(address as usize);
    call.is_trapped()
        && (modules::is_loader(entry().return_address) || backtrace::above(&entry(), 2).iter().all(is_glibc))
}
