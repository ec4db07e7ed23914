//! Making connections, and finding out whether both ends of one are in this process.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use core::ffi::{c_int, c_long, c_short};
use core::sync::atomic::Ordering::Relaxed;

use libc::{EAGAIN, POLLIN, POLLOUT, SOL_SOCKET, msghdr};
use smallvec::SmallVec;
use unthread_engine::format::channel::{Header, fact};
use unthread_engine::mix;
use unthread_engine::model::NEVER;

use super::kernel::{self, to_kernel};
use super::table::{self, Description, Id, Kind, WaitScope};
use super::waiting::{self, Change, Condition, WaitOptions, WakeSource};
use super::{loopback, order, outside, probe, transfer};
use crate::cx::Cx;
use crate::isolation;
use crate::processes::{self, relatives};
use crate::sched::{channel, time};
use crate::sys::call::Call;
use crate::sys::syscall::{failure, process_id};
use crate::sys::user::{self, User};

/// An address on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Name {
    Port(u16),
    Path(SmallVec<[u8; 32]>),
}

#[derive(Default)]
pub struct Socket {
    pub is_stream: bool,
    pub is_tcp: bool,
    is_unix: bool,
    name: Option<Name>,
    /// For a name that the kernel chose: the number of external writes at that time.
    /// Until the next one, no other process can know the name.
    unpublished_since: Option<u64>,
    /// Whether it has exchanged data or connections with a socket of this process, and with any other socket.
    has_internal_peer: bool,
    has_external_peer: bool,
    /// Who can end its waits, if it has exchanged data with a socket of another process of the run.
    pub related_peer: Option<WaitScope>,
    /// Our own connections to this listener that are not yet accepted, with their names.
    pending_connections: VecDeque<(Id, Option<Name>)>,
}

pub fn note_external_write(cx: &mut Cx) {
    cx.descriptors.external_writes += 1;
    super::scope_may_have_widened(cx);
}

impl Socket {
    pub fn inspect(fd: c_int) -> Box<Socket> {
        let [[family], [kind]] = [libc::SO_DOMAIN, libc::SO_TYPE].map(|name| probe::option(fd, SOL_SOCKET, name));
        Socket::new(family, kind)
    }

    pub fn new(family: c_int, kind: c_int) -> Box<Socket> {
        let is_stream = kind & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) == libc::SOCK_STREAM;
        let is_tcp = is_stream && matches!(family, libc::AF_INET | libc::AF_INET6);
        Box::new(Socket { is_stream, is_tcp, is_unix: family == libc::AF_UNIX, ..Socket::default() })
    }

    /// For a socket that is not one end of a connection within this process.
    pub fn scope(&self, cx: &Cx) -> WaitScope {
        match self {
            Socket { has_external_peer: true, .. } => WaitScope::Outside,
            Socket { unpublished_since: Some(then), .. } if *then == cx.descriptors.external_writes => {
                WaitScope::Inside
            }
            Socket { related_peer: Some(scope), .. } => *scope,
            Socket { name: Some(name), .. } if is_private() || relatives::is_socket_name_used(cx, name.hash()) => {
                scope_of_names(cx)
            }
            Socket { has_internal_peer: true, .. } => WaitScope::Open,
            _ => WaitScope::Outside,
        }
    }
}

impl Name {
    fn hash(&self) -> u64 {
        match self {
            Name::Port(port) => (*port).into(),
            Name::Path(path) => path.iter().map(|&byte| byte.into()).fold(0, mix),
        }
    }
}

/// Whether the names of sockets are known only to the processes of the run, of which there have been several.
fn is_private() -> bool {
    let has_talked = |header: &Header| header.flags.load(Relaxed) & fact::TALKED_OUTSIDE != 0;
    processes::is_member() && isolation::is_on() && channel::header().is_some_and(|header| !has_talked(header))
}

/// Who can end a wait on a socket whose name another process of the run uses.
fn scope_of_names(cx: &Cx) -> WaitScope {
    relatives::scope(cx).max(if is_private() { WaitScope::Run } else { WaitScope::Open })
}

/// Tells the other processes of the run which names this one's sockets have.
pub fn publish_names(cx: &mut Cx) {
    let names: SmallVec<[u64; 4]> =
        cx.descriptors.all_mut().filter_map(|it| as_socket(it)?.name.as_ref().map(Name::hash)).collect();
    names.into_iter().for_each(|name| relatives::note_socket_name(cx, name));
}

fn socket(cx: &mut Cx, fd: c_int) -> Option<&mut Socket> {
    as_socket(cx.descriptors.known_mut(fd)?)
}

fn as_socket(description: &mut Description) -> Option<&mut Socket> {
    if let Kind::Socket(socket) = &mut description.kind { Some(socket) } else { None }
}

/// Notes the name that the socket `fd` has now, unless it had one.
fn learn_name(cx: &mut Cx, fd: c_int, chosen_by_kernel: bool) {
    let external_writes = cx.descriptors.external_writes;
    if let Some(socket) = socket(cx, fd).filter(|socket| socket.name.is_none()) {
        socket.name = ask_name(libc::SYS_getsockname, fd);
        socket.unpublished_since = Some(external_writes).filter(|_| chosen_by_kernel && socket.name.is_some());
        if let Some(name) = socket.name.as_ref().map(Name::hash) {
            relatives::note_socket_name(cx, name);
        }
    }
}

/// Reads a `sockaddr`. None if it is on another machine, or has no name.
fn parse_name(bytes: &[u8]) -> Option<Name> {
    let is_local = |host: &[u8]| host[0] == 127 || host == [0; 4];
    let (family, rest) = bytes.split_first_chunk()?;
    let port =
        || rest.first_chunk().map(|port| Name::Port(u16::from_be_bytes(*port))).filter(|port| *port != Name::Port(0));
    match c_int::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => port().filter(|_| bytes.get(4..8).is_some_and(is_local)),
        libc::AF_INET6 => {
            let host = core::net::Ipv6Addr::from(*bytes.get(8..)?.first_chunk::<16>()?);
            let mapped = host.to_ipv4_mapped().is_some_and(|host| is_local(&host.octets()));
            port().filter(|_| mapped || host.is_loopback() || host.is_unspecified())
        }
        libc::AF_UNIX if *rest.first()? == 0 => Some(Name::Path(rest.into())),
        libc::AF_UNIX => rest.split(|&byte| byte == 0).next().map(|path| Name::Path(path.into())),
        _ => None,
    }
}

fn name_at(address: usize, length: usize) -> Option<Name> {
    let length = (length as libc::socklen_t as usize).min(size_of::<libc::sockaddr_storage>());
    // SAFETY: the program has passed it to the system call.
    let name = user::is_readable(address, length).then(|| unsafe { User::at(address) }.bytes(length));
    parse_name(name?)
}

/// By `getsockname` or `getpeername`.
fn ask_name(number: c_long, fd: c_int) -> Option<Name> {
    let mut bytes = [0u8; size_of::<libc::sockaddr_storage>()];
    let mut length = bytes.len() as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes.
    unsafe { raw_syscall!(number, fd, bytes.as_mut_ptr(), &raw mut length) };
    let real = bytes.get(..length as usize)?;
    parse_name(isolation::shown_address(real).as_deref().unwrap_or(real))
}

/// The wait for `events` on `fd`, by its `SO_RCVTIMEO` or `SO_SNDTIMEO` if it is a socket.
pub fn wait_options(cx: &mut Cx, fd: c_int, events: c_short) -> WaitOptions {
    let name = if events == POLLIN { libc::SO_RCVTIMEO } else { libc::SO_SNDTIMEO };
    let [seconds, _, microseconds, _] = socket(cx, fd).map_or([0; 4], |_| probe::option(fd, SOL_SOCKET, name));
    let limit = libc::timespec { tv_sec: seconds.into(), tv_nsec: i64::from(microseconds) * 1_000 };
    WaitOptions::until(time::after(cx, limit).filter(|_| seconds != 0 || microseconds != 0).unwrap_or(NEVER))
}

pub fn bind(cx: &mut Cx, call: &Call) -> isize {
    let result = to_kernel(cx, call);
    if result == 0 {
        learn_name(cx, call.int(0), name_at(call.args[1], call.args[2]).is_none());
    }
    result
}

pub fn listen(cx: &mut Cx, call: &Call) -> isize {
    let mut call = *call;
    // TCP drops what a full queue has no room for, and tries again after a second of real time.
    if socket(cx, call.int(0)).is_some_and(|socket| socket.is_tcp) {
        call.args[1] = c_int::MAX as usize;
    }
    order::publish(cx);
    let result = to_kernel(cx, &call);
    if result == 0 {
        learn_name(cx, call.int(0), true);
    }
    result
}

/// Notes that `fd` addresses the socket called `name`. Gives that one if no other process holds it.
fn note_destination(cx: &mut Cx, fd: c_int, name: Option<Name>) -> Option<Id> {
    let is_stream = socket(cx, fd)?.is_stream;
    let target = cx.descriptors.all_mut().find_map(|description| match &mut description.kind {
        Kind::Socket(socket)
            if !description.is_shared && socket.is_stream == is_stream && name.is_some() && socket.name == name =>
        {
            socket.has_internal_peer = true;
            Some(description.id)
        }
        _ => None,
    });
    let is_related = target.is_none() && name.is_some_and(|name| relatives::use_socket_name(cx, name.hash()));
    let related_peer = is_related.then(|| scope_of_names(cx));
    let this = socket(cx, fd)?;
    match related_peer {
        Some(_) => this.related_peer = related_peer,
        None if target.is_some() => this.has_internal_peer = true,
        None => this.has_external_peer = true,
    }
    target
}

pub fn connect(cx: &mut Cx, call: &Call) -> isize {
    let fd = call.int(0);
    let Some(this) = table::find(cx, fd).and_then(|_| socket(cx, fd)) else { return to_kernel(cx, call) };
    let (is_tcp, blocks, options) = (this.is_tcp, probe::is_blocking(fd), wait_options(cx, fd, POLLOUT));
    order::publish(cx);
    let call = *call;
    let start = move |cx: &mut Cx| {
        let result = transfer::without_blocking(cx, fd, |cx| {
            let result = kernel::call(cx, call.number, call.args);
            let is_under_way = result == failure(libc::EINPROGRESS);
            if result == 0 || is_under_way {
                note_connection(cx, &call);
            }
            // A handshake within this process is over by now, and the kernel only has to be asked for its result.
            let is_over = is_under_way && blocks && socket(cx, fd).is_some_and(|it| it.has_internal_peer);
            if is_over { kernel::call(cx, call.number, call.args) } else { result }
        });
        // A Unix listener's queue is full.
        Some(result).filter(|_| result != failure(EAGAIN) || !blocks || is_tcp)
    };
    let condition = Condition {
        purpose: "for a listener to take a connection",
        wake_source: WakeSource::None,
        attempt: Box::new(start),
    };
    let mut result = waiting::for_condition(cx, &call, condition, options);
    waiting::changed(cx, Change::Anything);
    while blocks && (result == failure(libc::EINPROGRESS) || result == failure(libc::EALREADY)) {
        let options = WaitOptions { timeout: libc::EINPROGRESS, ..options };
        result = match if probe::is_ready(fd, POLLOUT) {
            Ok(())
        } else {
            waiting::for_descriptor(cx, &call, fd, POLLOUT, options)
        } {
            Ok(()) => transfer::without_blocking(cx, fd, |cx| kernel::call(cx, call.number, call.args)),
            Err(error) => return failure(error),
        };
    }
    order::observe(cx);
    result
}

fn note_connection(cx: &mut Cx, call: &Call) {
    let fd = call.int(0);
    let Some(description) = cx.descriptors.known(fd).filter(|description| description.peer.is_none()) else { return };
    let id = description.id;
    let name = name_at(call.args[1], call.args[2]);
    let is_local = name.is_some();
    let Some(this) = socket(cx, fd) else { return };
    let (is_tcp, is_connected) = (this.is_tcp, this.is_stream || this.is_unix);
    if is_tcp && this.has_internal_peer {
        return;
    }
    let target = note_destination(cx, fd, name);
    if is_tcp && is_local {
        loopback::finish_connecting(fd, target.is_some() || socket(cx, fd).is_some_and(|it| it.related_peer.is_some()));
    }
    let Some(target) = target else { return };
    if is_connected && let Some(target) = cx.descriptors.get_mut(target).and_then(as_socket) {
        target.pending_connections.push_back((id, ask_name(libc::SYS_getsockname, fd)));
    }
    // Only the listener knows of a connection, so no other process can use it before it is accepted.
    learn_name(cx, fd, true);
    if let Some(this) = socket(cx, fd) {
        this.name.take_if(|_| this.is_stream);
    }
}

pub fn accept(cx: &mut Cx, call: &Call) -> isize {
    let listener = call.int(0);
    let is_listening = || probe::option(listener, SOL_SOCKET, libc::SO_ACCEPTCONN) == [1];
    let mut patience = None;
    while !probe::is_ready(listener, POLLIN) && is_listening() {
        if !probe::is_blocking(listener) {
            let scope = table::scope_of(cx, listener);
            super::found_nothing(cx, call, scope);
            return failure(EAGAIN);
        }
        table::find(cx, listener);
        let options = *patience.get_or_insert_with(|| wait_options(cx, listener, POLLIN));
        if let Err(error) = waiting::for_descriptor(cx, call, listener, POLLIN, options) {
            return failure(error);
        }
        if super::closing::resumed(cx, call).int(0) != listener {
            return accept(cx, &super::closing::resumed(cx, call));
        }
    }
    // Another process that holds the listener may take the connection first.
    let is_shared = cx.descriptors.known(listener).is_none_or(|description| description.is_shared);
    let result = if is_shared { kernel::to_kernel_unscheduled(cx, call) } else { to_kernel(cx, call) };
    if result >= 0 {
        note_acceptance(cx, listener, result as c_int);
        order::observe(cx);
        waiting::changed(cx, Change::Anything);
    }
    result
}

fn note_acceptance(cx: &mut Cx, listener: c_int, fd: c_int) {
    let like = |&mut Socket { is_stream, is_tcp, is_unix, .. }: &mut Socket| {
        Box::new(Socket { is_stream, is_tcp, is_unix, ..Socket::default() })
    };
    let kind = Kind::Socket(socket(cx, listener).map_or_else(|| Socket::inspect(fd), like));
    let accepted = table::add(cx, fd, kind).id;
    let name = socket(cx, listener).and_then(|listener| listener.name.as_ref().map(Name::hash));
    let related_peer = name.filter(|&name| relatives::is_socket_name_used(cx, name)).map(|_| scope_of_names(cx));
    let Some(listener) = socket(cx, listener) else { return };
    let position = if listener.is_unix {
        let [caller, _, _] = probe::option(fd, SOL_SOCKET, libc::SO_PEERCRED);
        (caller == process_id()).then_some(0)
    } else {
        let name = ask_name(libc::SYS_getpeername, fd);
        listener.pending_connections.iter().position(|(_, caller)| *caller == name)
    };
    let Some((caller, _)) = position.and_then(|position| listener.pending_connections.remove(position)) else {
        listener.has_external_peer |= related_peer.is_none();
        socket(cx, fd).into_iter().for_each(|accepted| accepted.related_peer = related_peer);
        super::scope_may_have_widened(cx);
        return related_peer.map_or_else(outside::note_input, |_| loopback::disable_pacing(fd));
    };
    let is_tcp = listener.is_tcp;
    table::link(cx, caller, accepted);
    match cx.descriptors.get(caller).map(|caller| (caller.is_shared, caller.is_foreign)) {
        Some((false, _)) => {}
        Some((true, false)) => table::mark_shared(cx, accepted),
        Some((true, true)) | None => table::mark_foreign(cx, accepted),
    }
    if is_tcp {
        loopback::disable_pacing(fd);
        loopback::deliver(cx, accepted);
    }
}

/// Notes where a datagram goes, and which descriptors go with a message.
pub fn before_send(cx: &mut Cx, call: &Call) {
    let (address, length) = match call.number {
        libc::SYS_sendto => (call.args[4], call.args[5]),
        libc::SYS_sendmsg => {
            let message = call.pointer::<msghdr>(1).read();
            rights(&message).for_each(|fd| super::origins::before_passing(cx, call.int(0), fd));
            (message.msg_name as usize, message.msg_namelen as usize)
        }
        _ => return,
    };
    if address != 0 {
        note_destination(cx, call.int(0), name_at(address, length));
    }
}

/// A datagram socket gets a name when it first sends.
pub fn after_send(cx: &mut Cx, fd: c_int) {
    if socket(cx, fd).is_some_and(|socket| !socket.is_stream && !socket.is_unix) {
        learn_name(cx, fd, true);
    }
}

pub fn after_receive(cx: &mut Cx, call: &Call, result: isize) {
    if call.number == libc::SYS_recvmsg && result >= 0 {
        rights(&call.pointer(1).read()).for_each(|fd| super::origins::received(cx, call.int(0), fd));
    }
}

/// The descriptors in a message's control data.
fn rights(message: &msghdr) -> impl Iterator<Item = c_int> + use<> {
    const HEADER: usize = size_of::<libc::cmsghdr>();
    let is_readable = user::is_readable(message.msg_control as usize, message.msg_controllen);
    let length = if is_readable { message.msg_controllen } else { 0 };
    // SAFETY: the program has passed it to the system call.
    let mut rest: &[u8] = unsafe { User::at(message.msg_control as usize) }.bytes(length);
    let records = core::iter::from_fn(move || {
        // SAFETY: the slice holds a whole header.
        let header = unsafe { User::<libc::cmsghdr>::at(rest.get(..HEADER)?.as_ptr() as usize) }.read();
        let data = rest.get(HEADER..header.cmsg_len)?;
        rest = rest.get(header.cmsg_len.next_multiple_of(size_of::<usize>())..).unwrap_or_default();
        Some(if (header.cmsg_level, header.cmsg_type) == (SOL_SOCKET, libc::SCM_RIGHTS) { data } else { &[] })
    });
    records.flat_map(|data| data.as_chunks().0).map(|&bytes| c_int::from_ne_bytes(bytes))
}
