//! Descriptors, and waiting for the outside.
//!
//! Data stays in the kernel, and every call is made there in a form that cannot block. A thread whose
//! call would block waits at a wait queue, and whoever then changes the descriptor asks the kernel again.

mod attempts;
mod beacon;
mod loopback;
mod multiplex;
mod order;
mod outside;
mod probe;
pub mod requests;
mod signals;
mod sockets;
mod table;
mod timer;
mod transfer;
mod waiting;

use alloc::vec::Vec;
use core::ffi::c_int;

use unthread_engine::model::OpKind;

pub use self::attempts::{shared_futex, wake_shared};
pub use self::outside::{awaits_outside, between_steps, idle, note_polling};
pub use self::signals::signal_pending;
use self::sockets::Socket;
use self::table::{Id, Kind, Reach};
pub use self::timer::ring;
use self::waiting::Change;
pub use self::waiting::{Condition, Doorbell, Terms, describe_wait, for_condition};
use super::syscall::{Call, status, to_kernel};
use super::{model, op, step};

/// What a call is to the scheduler when it comes through a symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Other threads cannot tell.
    Private,
    Point,
    CancellationPoint,
}

type Handler = fn(&Call) -> isize;

fn classify(call: &Call) -> Option<(Role, Handler)> {
    use Role::*;
    use libc::*;
    let at_current_offset = call.args[3] == usize::MAX;
    Some(match call.number {
        libc::SYS_read | libc::SYS_readv | libc::SYS_recvfrom | libc::SYS_recvmsg => {
            (CancellationPoint, transfer::read)
        }
        libc::SYS_write | libc::SYS_writev | libc::SYS_sendto | libc::SYS_sendmsg => {
            (CancellationPoint, transfer::write)
        }
        libc::SYS_preadv2 if at_current_offset => (CancellationPoint, transfer::read),
        libc::SYS_pwritev2 if at_current_offset => (CancellationPoint, transfer::write),
        libc::SYS_recvmmsg => (CancellationPoint, |call| transfer::each_message(call, SYS_recvmsg, transfer::read)),
        libc::SYS_sendmmsg => (CancellationPoint, |call| transfer::each_message(call, SYS_sendmsg, transfer::write)),
        libc::SYS_sendfile => (Point, |call| transfer::relay(call, [call.int(1), call.int(0)], 3, false)),
        libc::SYS_splice => (CancellationPoint, |call| {
            transfer::relay(call, [call.int(0), call.int(2)], 4, call.args[5] as u32 & SPLICE_F_NONBLOCK != 0)
        }),
        libc::SYS_tee => (CancellationPoint, |call| {
            transfer::relay(call, [call.int(0), call.int(1)], 2, call.args[3] as u32 & SPLICE_F_NONBLOCK != 0)
        }),
        libc::SYS_pread64
        | libc::SYS_preadv
        | libc::SYS_preadv2
        | libc::SYS_pwrite64
        | libc::SYS_pwritev
        | libc::SYS_pwritev2
        | libc::SYS_fsync
        | libc::SYS_fdatasync => (CancellationPoint, on_file),

        libc::SYS_poll | libc::SYS_ppoll => (CancellationPoint, multiplex::poll),
        libc::SYS_select | libc::SYS_pselect6 => (CancellationPoint, multiplex::select),
        libc::SYS_epoll_wait | libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => {
            (CancellationPoint, multiplex::epoll_wait)
        }
        libc::SYS_epoll_ctl => (Point, multiplex::epoll_control),

        libc::SYS_bind => (Point, sockets::bind),
        libc::SYS_listen => (Point, sockets::listen),
        libc::SYS_connect => (CancellationPoint, sockets::connect),
        libc::SYS_accept | libc::SYS_accept4 => (CancellationPoint, sockets::accept),
        libc::SYS_shutdown => (Point, shut_down),

        libc::SYS_openat => (CancellationPoint, attempts::open),
        libc::SYS_open => (CancellationPoint, |call| {
            let [path, flags, mode, ..] = call.args;
            attempts::open(&Call { number: SYS_openat, args: [AT_FDCWD as usize, path, flags, mode, 0, 0], ..*call })
        }),
        libc::SYS_close => (CancellationPoint, |call| closing(call, &[call.int(0)])),
        libc::SYS_close_range if call.args[2] as u32 & CLOSE_RANGE_CLOEXEC == 0 => {
            (Point, |call| closing(call, &table::descriptors_within(call.args[0] as u32, call.args[1] as u32)))
        }
        libc::SYS_dup2 | libc::SYS_dup3 => (Point, duplicate),
        libc::SYS_dup => (Private, duplicate),
        libc::SYS_fcntl => match call.int(1) {
            F_DUPFD | F_DUPFD_CLOEXEC => (Private, duplicate),
            F_SETLKW | F_OFD_SETLKW => (CancellationPoint, attempts::lock_file),
            F_SETLK | F_OFD_SETLK => (Point, attempts::lock_file),
            _ => return None,
        },
        libc::SYS_pipe
        | libc::SYS_pipe2
        | libc::SYS_socket
        | libc::SYS_socketpair
        | libc::SYS_eventfd
        | libc::SYS_eventfd2
        | libc::SYS_epoll_create
        | libc::SYS_epoll_create1 => (Private, create),

        libc::SYS_timerfd_create => (Private, timer::create),
        libc::SYS_timerfd_settime => (Point, |call| status(timer::set(call))),
        libc::SYS_timerfd_gettime => (Point, |call| status(timer::get(call))),
        libc::SYS_signalfd | libc::SYS_signalfd4 => (Point, signals::create),

        libc::SYS_flock => (Point, attempts::lock_file),
        libc::SYS_msgsnd | libc::SYS_msgrcv => (CancellationPoint, attempts::system_v_message),
        libc::SYS_semop | libc::SYS_semtimedop => (Point, attempts::system_v_semaphore),
        libc::SYS_mq_timedsend | libc::SYS_mq_timedreceive => (CancellationPoint, attempts::posix_message),
        _ => return None,
    })
}

/// Carries out a call on descriptors; None leaves it to others.
pub fn handle(call: &Call) -> Option<isize> {
    let (role, handler) = classify(call)?;
    if !call.is_trapped() && role != Role::Private {
        let op = op(OpKind::Io, descriptor_of(call) as u64).with(call.number as u64);
        if role == Role::Point { step::point(op) } else { step::cancellation_point(op) }
    }
    // What the step before this call woke has had its turn.
    let woke_before = model().woke_another().then_some(model().threads.steps);
    let result = handler(call);
    if woke_before != Some(model().threads.steps) {
        step::after_release();
    }
    Some(result)
}

/// The descriptor that a call is about, for the trace; addresses would differ between builds.
fn descriptor_of(call: &Call) -> c_int {
    match call.number {
        libc::SYS_poll | libc::SYS_ppoll if call.args[0] != 0 && call.args[1] != 0 => {
            call.pointer::<c_int>(0).read().max(0)
        }
        libc::SYS_poll
        | libc::SYS_ppoll
        | libc::SYS_select
        | libc::SYS_pselect6
        | libc::SYS_open
        | libc::SYS_openat
        | libc::SYS_msgsnd
        | libc::SYS_msgrcv
        | libc::SYS_semop
        | libc::SYS_semtimedop => 0,
        _ => call.int(0).max(0),
    }
}

fn on_file(call: &Call) -> isize {
    order::publish();
    let result = to_kernel(call);
    order::observe();
    result
}

fn create(call: &Call) -> isize {
    let result = to_kernel(call);
    let socket = || Kind::Socket(Socket::new(call.int(0), call.int(1)));
    match call.number {
        _ if result < 0 => {}
        libc::SYS_pipe | libc::SYS_pipe2 => table::add_pair(call.pointer(0).read(), || Kind::Pipe),
        libc::SYS_socketpair => table::add_pair(call.pointer(3).read(), socket),
        libc::SYS_socket => drop(table::add(result as c_int, socket())),
        libc::SYS_eventfd | libc::SYS_eventfd2 => drop(table::add(result as c_int, Kind::Counter)),
        _ => drop(table::add(result as c_int, Kind::Epoll(Default::default()))),
    }
    result
}

fn duplicate(call: &Call) -> isize {
    order::publish();
    let result = to_kernel(call);
    if result >= 0 {
        let replaced = table::known(result as c_int).map(|replaced| order::publish_to(replaced)).is_some();
        table::duplicate(call.int(0), result as c_int);
        if replaced {
            waiting::changed(Change::Anything);
        }
    }
    result
}

/// For a call that closes `descriptors`.
fn closing(call: &Call, descriptors: &[c_int]) -> isize {
    let result = to_kernel(call);
    if result == crate::sys::syscall::failure(libc::EINVAL) {
        return result;
    }
    for &fd in descriptors {
        let Some(description) = table::known(fd) else { continue };
        order::publish_to(description);
        let (change, peer) = (change_to(description), description.peer);
        table::forget(fd);
        peer.into_iter().for_each(loopback::deliver);
        waiting::changed(change);
    }
    // It may have held a lock.
    if !waiting::is_empty() {
        order::publish();
        waiting::changed(Change::Conditions);
    }
    result
}

fn shut_down(call: &Call) -> isize {
    table::known(call.int(0)).into_iter().for_each(|description| order::publish_to(description));
    let result = to_kernel(call);
    moved_data(call.int(0));
    result
}

/// Whose waits it concerns when something is done to `description`.
fn change_to(description: &table::Description) -> Change {
    match description.kind {
        Kind::File => Change::Conditions,
        _ if description.standard => Change::Conditions,
        Kind::Socket(_) | Kind::Pipe | Kind::Other if description.peer.is_none() || description.exposed => {
            Change::Anything
        }
        _ => Change::Channel(description.channel()),
    }
}

fn moved_data(fd: c_int) {
    sockets::after_send(fd);
    if let Some(description) = table::known(fd) {
        let change = change_to(description);
        loopback::deliver(description.id);
        waiting::changed(change);
    }
}

/// The call did not wait, and there was nothing for it.
fn found_nothing(call: &Call, reach: Reach) {
    if !call.is_trapped() {
        model().mark_no_progress();
    }
    if reach == Reach::Outside {
        note_polling();
    }
}

fn reach_may_have_grown() {
    if !waiting::is_empty() {
        outside::keep_looking(Reach::Outside);
    }
}

fn expose(id: Id) {
    table::expose(id);
    reach_may_have_grown();
}

/// The descriptions that a program started by exec would hold, for [`passed_on`] in the parent.
pub fn surviving_exec() -> Vec<u32> {
    let survives =
        |description: &&mut table::Description| description.descriptors.iter().any(|&fd| probe::survives_exec(fd));
    table::all().filter(survives).map(|description| description.id.0).collect()
}

/// A child holds these descriptions, or with None all of them.
pub fn passed_on(held: Option<&[u32]>) {
    sockets::note_disclosure();
    match held {
        Some(held) => held.iter().for_each(|&id| table::expose(Id(id))),
        None => table::all().for_each(|description| description.exposed = true),
    }
    reach_may_have_grown();
}

/// In the child of a `fork`.
pub fn after_fork() {
    waiting::forget_others();
    requests::forget_all();
    passed_on(None);
}
