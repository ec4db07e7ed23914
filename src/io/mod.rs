//! Descriptors, and waiting for the outside.
//!
//! Data stays in the kernel, and every call is made there in a form that cannot block. A thread whose
//! call would block waits at a wait queue, and whoever then changes the descriptor asks the kernel again.

mod attempts;
mod eventfd_proxy;
pub mod kernel;
mod loopback;
mod multiplex;
mod order;
mod outside;
mod probe;

mod signals;
mod sockets;
mod table;
mod timer;
mod transfer;
pub mod tree;
mod waiting;

use alloc::vec::Vec;
use core::ffi::c_int;

use unthread_engine::model::OpKind;

use self::kernel::to_kernel;
use self::sockets::Socket;
use self::table::{Id, Kind, WaitScope};
use self::waiting::Change;
use crate::cx::Cx;
use crate::sched::{op, step};
use crate::sys::call::{Call, status};

run_state! {
    waiters: waiting::Waiters = waiting::Waiters::NEW,
    outside: outside::Outside = outside::Outside::NEW,
    allowances: tree::Allowances = tree::Allowances::NEW,
}

process_state! {
    descriptors: table::Table = table::Table::NEW,
}

pub use self::attempts::{shared_futex, wake_shared};
pub use self::outside::{awaits_outside, between_steps, idle, note_polling};
pub use self::signals::signal_pending;
pub use self::timer::ring;
pub use self::waiting::{Condition, WaitOptions, WakeSource, describe_wait, for_condition};

/// What a call is to the scheduler when it comes through a symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Other threads cannot tell.
    Private,
    Point,
    CancellationPoint,
}

type Handler = fn(&mut Cx, &Call) -> isize;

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
        libc::SYS_recvmmsg => {
            (CancellationPoint, |cx, call| transfer::each_message(cx, call, SYS_recvmsg, transfer::read))
        }
        libc::SYS_sendmmsg => {
            (CancellationPoint, |cx, call| transfer::each_message(cx, call, SYS_sendmsg, transfer::write))
        }
        libc::SYS_sendfile => (Point, |cx, call| transfer::relay(cx, call, [call.int(1), call.int(0)], 3, false)),
        libc::SYS_splice => (CancellationPoint, |cx, call| {
            transfer::relay(cx, call, [call.int(0), call.int(2)], 4, call.args[5] as u32 & SPLICE_F_NONBLOCK != 0)
        }),
        libc::SYS_tee => (CancellationPoint, |cx, call| {
            transfer::relay(cx, call, [call.int(0), call.int(1)], 2, call.args[3] as u32 & SPLICE_F_NONBLOCK != 0)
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
        libc::SYS_open => (CancellationPoint, |cx, call| {
            let [path, flags, mode, ..] = call.args;
            attempts::open(
                cx,
                &Call { number: SYS_openat, args: [AT_FDCWD as usize, path, flags, mode, 0, 0], ..*call },
            )
        }),
        libc::SYS_close => (CancellationPoint, |cx, call| closing(cx, call, &[call.int(0)])),
        libc::SYS_close_range if call.args[2] as u32 & CLOSE_RANGE_CLOEXEC == 0 => (Point, |cx, call| {
            let descriptors = table::descriptors_within(cx, call.args[0] as u32, call.args[1] as u32);
            closing(cx, call, &descriptors)
        }),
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
        libc::SYS_timerfd_settime => (Point, |cx, call| status(timer::set(cx, call))),
        libc::SYS_timerfd_gettime => (Point, |cx, call| status(timer::get(cx, call))),
        libc::SYS_signalfd | libc::SYS_signalfd4 => (Point, signals::create),

        libc::SYS_flock => (Point, attempts::lock_file),
        libc::SYS_msgsnd | libc::SYS_msgrcv => (CancellationPoint, attempts::system_v_message),
        libc::SYS_semop | libc::SYS_semtimedop => (Point, attempts::system_v_semaphore),
        libc::SYS_mq_timedsend | libc::SYS_mq_timedreceive => (CancellationPoint, attempts::posix_message),
        _ => return None,
    })
}

/// Carries out a call on descriptors; None leaves it to others.
pub fn handle(cx: &mut Cx, call: &Call) -> Option<isize> {
    let (role, handler) = classify(call)?;
    if !call.is_trapped() && role != Role::Private {
        let op = op(OpKind::Io, descriptor_of(call) as u64).with(call.number as u64);
        if role == Role::Point { step::point(cx, op) } else { step::cancellation_point(cx, op) }
    }
    // What the step before this call woke has had its turn.
    let woke_before = cx.model.woke_another().then_some(cx.model.threads.steps);
    let result = handler(cx, call);
    if woke_before != Some(cx.model.threads.steps) {
        step::after_release(cx);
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

fn duplicate(cx: &mut Cx, call: &Call) -> isize {
    order::publish(cx);
    let result = to_kernel(cx, call);
    if result >= 0 {
        let replaced = cx.descriptors.known(result as c_int).is_some();
        order::publish_to(cx, result as c_int);
        table::duplicate(cx, call.int(0), result as c_int);
        if replaced {
            waiting::changed(cx, Change::Anything);
        }
    }
    result
}

/// For a call that closes `descriptors`.
fn closing(cx: &mut Cx, call: &Call, descriptors: &[c_int]) -> isize {
    let result = to_kernel(cx, call);
    if result == crate::sys::syscall::failure(libc::EINVAL) {
        return result;
    }
    for &fd in descriptors {
        let Some(description) = cx.descriptors.known(fd) else { continue };
        let (change, peer) = (change_to(description), description.peer);
        order::publish_to(cx, fd);
        table::forget(cx, fd);
        peer.into_iter().for_each(|it| loopback::deliver(cx, it));
        waiting::changed(cx, change);
    }
    // It may have held a lock.
    if !waiting::is_empty(cx) {
        order::publish(cx);
        waiting::changed(cx, Change::Conditions);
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
        Kind::File => Change::Conditions,
        _ if description.standard => Change::Conditions,
        Kind::Socket(_) | Kind::Pipe | Kind::Other if description.peer.is_none() || description.exposed => {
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
fn found_nothing(cx: &mut Cx, call: &Call, reach: WaitScope) {
    if !call.is_trapped() {
        cx.model.mark_no_progress();
    }
    if reach == WaitScope::Outside {
        note_polling(cx);
    }
}

fn reach_may_have_grown(cx: &Cx) {
    if !waiting::is_empty(cx) {
        outside::keep_looking(WaitScope::Outside);
    }
}

fn expose(cx: &mut Cx, id: Id) {
    table::expose(cx, id);
    reach_may_have_grown(cx);
}

/// The descriptions that a program started by exec would hold, for [`passed_on`] in the parent.
pub fn surviving_exec(cx: &mut Cx) -> Vec<u32> {
    let survives =
        |description: &&table::Description| description.descriptors.iter().any(|&fd| probe::survives_exec(fd));
    cx.descriptors.all().filter(survives).map(|description| description.id.0).collect()
}

/// A child holds these descriptions, or with None all of them.
pub fn passed_on(cx: &mut Cx, held: Option<&[u32]>) {
    sockets::note_disclosure(cx);
    match held {
        Some(held) => held.iter().for_each(|&id| table::expose(cx, Id(id))),
        None => cx.descriptors.all_mut().for_each(|description| description.exposed = true),
    }
    reach_may_have_grown(cx);
}

/// In the child of a `fork`.
pub fn after_fork(cx: &mut Cx) {
    waiting::forget_others(cx);

    passed_on(cx, None);
}
