//! Descriptors, and waiting for the outside.
//!
//! Data stays in the kernel, and every call is made there in a form that cannot block. A thread whose
//! call would block waits at a wait queue, and whoever then changes the descriptor asks the kernel again.

mod attempts;
mod batches;
mod closing;
pub mod contents;
pub mod emulated;
pub mod faults;
mod file_locks;
mod futexes;
pub mod inheritance;
pub mod kernel;
mod loopback;
mod multiplex;
mod order;
pub mod order_of_processes;
mod origins;
mod outside;
mod probe;
pub mod procfs;
mod proxy;
mod signals;
mod sockets;
mod table;
mod timer;
mod transfer;

mod waiting;

use alloc::vec::Vec;
use core::ffi::c_int;

use unthread_engine::model::{OpKind, ThreadId};

use self::kernel::to_kernel;
use self::sockets::Socket;
use self::table::{Kind, WaitScope};
use self::waiting::Change;
use crate::cx::Cx;
use crate::processes;
use crate::sched::{cancel, op, step};
use crate::snapshot;
use crate::sys::call::{Call, status};
use crate::sys::syscall::failure;
use crate::sys::syscalls::{Arg, Effect};

run_state! {
    waiters: waiting::Waiters = waiting::Waiters::NEW,
    kept: Vec<closing::Kept> = Vec::new(),
    /// The count of steps at the latest trapped call, and how many such calls there have been since that step.
    stepless_calls: (u64, u32) = (0, 0),
    outside: outside::Outside = outside::Outside::NEW,
    /// The threads that are locking a mutex which processes share, each with that mutex.
    locking: Vec<(ThreadId, usize)> = Vec::new(),
    search: Option<order_of_processes::Search> = None,
    /// How often this process has asked for an id that another process can change.
    relative_queries: u32 = 0,
}

process_state! {
    descriptors: table::Table = table::Table::NEW,
    interests: faults::Interests = faults::Interests::new(),
}

pub use self::futexes::{shared_futex, wait_on_several, wait_on_shared_word, wake_shared, while_locking};
pub use self::order::{observe_call, publish_call};
pub use self::origins::opened_process;
pub use self::outside::{awaits_outside, between_steps, idle, note_polling, waits_in_real_time, watch_for_all};
pub use self::signals::signal_pending;
pub use self::timer::expire;
pub use self::waiting::{Condition, WaitOptions, WakeSource, describe_wait, for_condition, wake_futex};

type Handler = fn(&mut Cx, &Call) -> isize;

#[allow(non_upper_case_globals)]
fn handler_for(call: &Call) -> Option<Handler> {
    use libc::*;
    let at_current_offset = call.args[3] == usize::MAX;
    Some(match call.number {
        SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg => transfer::read,
        SYS_write | SYS_writev | SYS_sendto | SYS_sendmsg => transfer::write,
        SYS_preadv2 if at_current_offset => transfer::read,
        SYS_pwritev2 if at_current_offset => transfer::write,
        SYS_recvmmsg | SYS_sendmmsg => batches::each_message,
        SYS_sendfile => |cx, call| batches::relay(cx, call, [call.int(1), call.int(0)], 3, false),
        SYS_copy_file_range => |cx, call| kernel::to_kernel_with(cx, call, kernel::Ticks::HeldBack),
        SYS_splice => |cx, call| {
            batches::relay(cx, call, [call.int(0), call.int(2)], 4, call.args[5] as u32 & SPLICE_F_NONBLOCK != 0)
        },
        SYS_tee => |cx, call| {
            batches::relay(cx, call, [call.int(0), call.int(1)], 2, call.args[3] as u32 & SPLICE_F_NONBLOCK != 0)
        },
        SYS_vmsplice => batches::splice_memory,
        SYS_pread64 | SYS_preadv | SYS_preadv2 => transfer::read_at,
        SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_fsync | SYS_fdatasync => on_file,

        SYS_poll | SYS_ppoll => multiplex::poll,
        SYS_select | SYS_pselect6 => multiplex::select,
        SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 => multiplex::epoll_wait,
        SYS_epoll_ctl => multiplex::epoll_control,

        SYS_bind => sockets::bind,
        SYS_listen => sockets::listen,
        SYS_connect => sockets::connect,
        SYS_accept | SYS_accept4 => sockets::accept,
        SYS_shutdown => shut_down,
        SYS_setsockopt => |cx, call| {
            cx.descriptors.has_low_water_marks = true;
            to_kernel(cx, call)
        },

        SYS_openat => attempts::open,
        SYS_open => |cx, call| {
            let [path, flags, mode, ..] = call.args;
            attempts::open(
                cx,
                &Call { number: SYS_openat, args: [AT_FDCWD as usize, path, flags, mode, 0, 0], ..*call },
            )
        },
        SYS_close => |cx, call| closing::close(cx, call, &[call.int(0)]),
        SYS_close_range => |cx, call| {
            let descriptors = table::descriptors_within(cx, call.args[0] as u32, call.args[1] as u32);
            closing::close(cx, call, &descriptors)
        },

        SYS_timerfd_create => timer::create,
        SYS_timerfd_settime => |cx, call| status(timer::set(cx, call)),
        SYS_timerfd_gettime => |cx, call| status(timer::get(cx, call)),
        SYS_signalfd | SYS_signalfd4 => signals::create,

        SYS_msgsnd | SYS_msgrcv => attempts::system_v_message,
        SYS_semop | SYS_semtimedop => attempts::system_v_semaphore,
        SYS_mq_timedsend | SYS_mq_timedreceive => attempts::posix_message,
        _ => match call.describe().effect {
            Effect::Duplicates => closing::duplicate,
            Effect::NewDescriptor | Effect::NewPair(_) => create,
            _ if matches!(call.number, SYS_flock | SYS_fcntl) => file_locks::lock,
            _ => return None,
        },
    })
}

/// Carries out a call on descriptors; None leaves it to others.
pub fn handle(cx: &mut Cx, call: &Call) -> Option<isize> {
    let (row, handler) = (call.describe(), handler_for(call)?);
    if !call.is_trapped() && row.is_scheduling_point() {
        let op = op(OpKind::Io, descriptor_of(call) as u64).with(call.number as u64);
        if row.is_cancellation_point() {
            step::cancellation_point(cx, op)
        } else {
            step::point(cx, op)
        }
        if processes::is_contended() {
            processes::log::name_call(cx, call);
        }
    } else if call.is_trapped() {
        before_trapped_call(cx, call);
    }
    if snapshot::RESTART_WORKER.get().is_some() && uses_standard_stream(cx, call) {
        snapshot::before_leaving_set_up();
    }
    // What the step before this call woke has had its turn.
    let woke_before = cx.model.woke_another().then_some(cx.model.threads.steps);
    let result = if has_too_many_vectors(call) {
        failure(libc::EINVAL)
    } else if crate::sched::faults::any() {
        faults::around(cx, call, handler)
    } else {
        handler(cx, call)
    };
    closing::release(cx);
    if woke_before != Some(cx.model.threads.steps) {
        step::after_release(cx);
    }
    Some(result)
}

/// A trapped call takes no step, but stdio still acts on a cancellation there, and a loop of such calls must not starve others.
fn before_trapped_call(cx: &mut Cx, call: &Call) {
    /// Far more than a thread makes between two steps unless it loops until another thread acts.
    const CALLS_PER_YIELD: u32 = 100_000;
    let steps = cx.model.threads.steps;
    let (since, count) = *cx.stepless_calls;
    *cx.stepless_calls = (steps, if since == steps { count.wrapping_add(1) } else { 1 });
    if cx.stepless_calls.1 >= CALLS_PER_YIELD && cx.model.threads.alive() > 1 {
        step::give_way(cx);
    }
    order_of_processes::before_call(cx, call);
    if cancel::is_due(cx) && call.describe().is_cancellation_point() && cancel::is_in_cancellable_trap(cx, call) {
        cancel::act(cx);
    }
}

/// A worker has to see what passes through those in each run.
fn uses_standard_stream(cx: &mut Cx, call: &Call) -> bool {
    let moves_data = call.describe().args[0] == Arg::Fd && call.describe().can_block();
    moves_data && table::find(cx, call.int(0)).is_some_and(|id| cx.descriptors[id].standard)
}

/// stdio's calls on a standard stream must be no steps. They depend on whether it is a terminal, and a replay's may be.
pub fn is_standard_stream(cx: &Cx, fd: c_int) -> bool {
    cx.descriptors.known(fd).map_or((0..=2).contains(&fd), |it| it.standard)
}

fn has_too_many_vectors(call: &Call) -> bool {
    matches!(call.describe().args[1], Arg::Vectors(_)) && call.args[2] > libc::UIO_MAXIOV as usize
}

/// The descriptor that a call is about, for the trace; addresses would differ between builds.
pub fn descriptor_of(call: &Call) -> c_int {
    match call.number {
        libc::SYS_poll | libc::SYS_ppoll if call.args[0] != 0 && call.args[1] != 0 => {
            call.pointer::<c_int>(0).read().max(0)
        }
        libc::SYS_openat => 0,
        _ if call.describe().args[0] == Arg::Fd || call.number == libc::SYS_close_range => call.int(0).max(0),
        _ => 0,
    }
}

fn on_file(cx: &mut Cx, call: &Call) -> isize {
    order::publish(cx);
    let result = to_kernel(cx, call);
    order::observe(cx);
    result
}

fn create(cx: &mut Cx, call: &Call) -> isize {
    let result = to_kernel(cx, call);
    let socket = || Kind::Socket(Socket::new(call.int(0), call.int(1)));
    match call.number {
        _ if result < 0 => {}
        libc::SYS_pipe | libc::SYS_pipe2 => table::add_pair(cx, call.pointer(0).read(), || Kind::Pipe),
        libc::SYS_socketpair => table::add_pair(cx, call.pointer(3).read(), socket),
        libc::SYS_socket => drop(table::add(cx, result as c_int, socket())),
        libc::SYS_eventfd | libc::SYS_eventfd2 => drop(table::add(cx, result as c_int, Kind::Counter)),
        _ => drop(table::add(cx, result as c_int, Kind::Epoll(Default::default()))),
    }
    result
}

fn shut_down(cx: &mut Cx, call: &Call) -> isize {
    order::publish_to(cx, call.int(0));
    let result = to_kernel(cx, call);
    moved_data(cx, call.int(0));
    result
}

/// Whose waits it concerns when something is done to `description`.
fn change_to(description: &table::Description) -> Change {
    match description.kind {
        Kind::File | Kind::MemoryDevice | Kind::Random | Kind::Proc(_) => Change::Conditions,
        _ if description.standard => Change::Conditions,
        Kind::Socket(_) | Kind::Pipe | Kind::Terminal | Kind::Other
            if description.peer.is_none() || description.is_shared =>
        {
            Change::Anything
        }
        _ => Change::Channel(description.channel()),
    }
}

fn moved_data(cx: &mut Cx, fd: c_int) {
    sockets::after_send(cx, fd);
    if let Some(description) = cx.descriptors.known(fd) {
        let change = change_to(description);
        loopback::deliver(cx, description.id);
        waiting::changed(cx, change);
    }
}

/// The call did not wait, and there was nothing for it.
fn found_nothing(cx: &mut Cx, call: &Call, scope: WaitScope) {
    if !call.is_trapped() {
        cx.model.mark_no_progress();
    }
    if scope == WaitScope::Outside {
        note_polling(cx);
    }
}

/// Like [`found_nothing`], for a call that has asked about these descriptors.
///
/// Runtimes check at start-up that the standard streams are open, or whether they have input. That is not polling.
fn found_nothing_in(cx: &mut Cx, call: &Call, watched: &[libc::pollfd]) {
    waiting::learn_scope(cx, watched);
    let is_standard = |watch: &libc::pollfd| cx.descriptors.known(watch.fd).is_some_and(|it| it.standard);
    let (mut standard, others): (Vec<_>, Vec<_>) = watched.iter().copied().partition(is_standard);
    standard.retain(|watch| watch.events != 0);
    let mut scope = waiting::scope_of(cx, &others);
    if !standard.is_empty() && core::mem::replace(&mut cx.outside.has_probed_standard_streams, true) {
        scope = scope.max(waiting::scope_of(cx, &standard));
    }
    found_nothing(cx, call, scope);
}

fn scope_may_have_widened(cx: &Cx) {
    if !waiting::is_empty(cx) {
        outside::enable_polling(WaitScope::Outside);
    }
}

/// This process is about to have a child, which may address its sockets and wake its threads.
pub fn before_fork(cx: &mut Cx) {
    sockets::publish_names(cx);
    futexes::register_waits(cx);
}

/// In the child of a `fork`.
pub fn after_fork(cx: &mut Cx) {
    waiting::forget_others(cx);
    closing::after_fork(cx);
    cx.locking.clear();
    inheritance::passed_on(cx, None);
}
