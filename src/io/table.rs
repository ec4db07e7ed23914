//! What each descriptor is, and who can make it ready. The data itself stays in the kernel.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::ffi::c_int;

use smallvec::SmallVec;
pub use unthread_engine::model::processes::WaitScope;

use super::sockets::Socket;
use super::timer::{self, Timer};
use super::{probe, procfs};
use crate::cx::Cx;
use crate::processes::{self, relatives};
use crate::sys::syscall;

/// Names an open file description. No id is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(pub u32);

pub enum Kind {
    /// Never blocks.
    File,
    /// `/dev/null` or one of its kin, which never block.
    MemoryDevice,
    /// `/dev/random` or `/dev/urandom`.
    Random,
    /// A file or folder in `/proc` that describes our threads.
    Proc(procfs::Open),
    Pipe,
    Socket(Box<Socket>),
    /// An eventfd.
    Counter,
    /// With its members.
    Epoll(BTreeSet<Id>),
    Timer(Timer),
    /// A signalfd, with its set.
    Signals(u64),
    Terminal,
    /// A device, or anything else that `poll` knows about.
    Other,
}

pub struct Description {
    pub id: Id,
    pub kind: Kind,
    pub descriptors: SmallVec<[c_int; 2]>,
    /// The other end, if this process made that too. It may have been closed since.
    pub peer: Option<Id>,
    /// Whether another process may hold either end.
    pub is_shared: bool,
    /// Whether that process may be outside the run.
    pub is_foreign: bool,
    /// Whether it is a message queue or an inotify instance, which any process can make ready by using a name.
    pub is_named: bool,
    /// One of the three streams that the process was started with.
    pub standard: bool,
    /// Whether a lock on its file has been asked for through it.
    pub may_hold_lock: bool,
    /// Whether the program has peeked at its input, or asked how much there is. Only a run with faults notes this.
    pub is_inspected: bool,
    /// Whether an eventfd has been given a large number, or in a run with faults a pipe more bytes than it takes atomically.
    pub had_large_write: bool,
}

pub struct Table {
    by_descriptor: Vec<Option<Id>>,
    descriptions: BTreeMap<Id, Description>,
    epolls: Vec<Id>,
    pub signalfds: Vec<Id>,
    /// Whether any socket has been given an `SO_RCVLOWAT`.
    pub has_low_water_marks: bool,
    made: u32,
    /// How often the process has written to a file or to another process, or started a child.
    pub external_writes: u64,
}

impl Table {
    pub const NEW: Table = Table {
        by_descriptor: Vec::new(),
        descriptions: BTreeMap::new(),
        epolls: Vec::new(),
        signalfds: Vec::new(),
        has_low_water_marks: false,
        made: 0,
        external_writes: 0,
    };

    pub fn get(&self, id: Id) -> Option<&Description> {
        self.descriptions.get(&id)
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut Description> {
        self.descriptions.get_mut(&id)
    }

    pub fn all(&self) -> impl Iterator<Item = &Description> {
        self.descriptions.values()
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Description> {
        self.descriptions.values_mut()
    }

    /// What `fd` is, if we have met it before.
    #[inline]
    pub fn known(&self, fd: c_int) -> Option<&Description> {
        self.get((*self.by_descriptor.get(fd as usize)?)?)
    }

    #[inline]
    pub fn known_mut(&mut self, fd: c_int) -> Option<&mut Description> {
        self.get_mut((*self.by_descriptor.get(fd as usize)?)?)
    }
}

impl core::ops::Index<Id> for Table {
    type Output = Description;

    fn index(&self, id: Id) -> &Description {
        &self.descriptions[&id]
    }
}

/// Who can end a wait on `fd`.
pub fn scope_of(cx: &mut Cx, fd: c_int) -> WaitScope {
    find(cx, fd).map_or(WaitScope::Inside, |id| cx.descriptors[id].scope(cx))
}

impl Description {
    /// An id that both ends have in common.
    pub fn channel(&self) -> Id {
        self.peer.map_or(self.id, |peer| peer.min(self.id))
    }

    pub fn scope(&self, cx: &Cx) -> WaitScope {
        self.scope_within(cx, MAX_EPOLL_NESTING)
    }

    fn scope_within(&self, cx: &Cx, depth: u32) -> WaitScope {
        let by_holders = || if self.is_shared { relatives::scope(cx) } else { WaitScope::Inside };
        match &self.kind {
            // A message queue looks like a file.
            Kind::File if self.is_named && processes::is_member() => relatives::scope_of_named(cx),
            Kind::Other if self.is_named => relatives::scope_of_named(cx),
            Kind::File | Kind::MemoryDevice | Kind::Random | Kind::Proc(_) | Kind::Timer(_) => WaitScope::Inside,
            Kind::Signals(_) if relatives::has_uncontrolled(cx) => WaitScope::Outside,
            Kind::Signals(_) => WaitScope::Open,
            _ if self.is_foreign => WaitScope::Outside,
            Kind::Socket(socket) if self.peer.is_none() => socket.scope(cx).max(by_holders()),
            Kind::Epoll(members) if depth > 0 => {
                let members = members.iter().filter_map(|&id| cx.descriptors.get(id));
                members.map(|member| member.scope_within(cx, depth - 1)).fold(by_holders(), WaitScope::max)
            }
            _ => by_holders(),
        }
    }

    pub fn noun(&self) -> &'static str {
        match self.kind {
            Kind::File if self.is_named => "a message queue",
            Kind::File | Kind::Proc(_) => "a file",
            Kind::Pipe => "a pipe",
            Kind::Socket(_) => "a socket",
            Kind::Counter => "an eventfd",
            Kind::Epoll(_) => "an epoll set",
            Kind::Timer(_) => "a timerfd",
            Kind::Signals(_) => "a signalfd",
            Kind::Terminal => "a terminal",
            Kind::MemoryDevice | Kind::Random | Kind::Other => "a device",
        }
    }
}

/// The kernel's own limit.
const MAX_EPOLL_NESTING: u32 = 5;

/// What `fd` is; None if it is not open. One that we did not see being made came from outside.
pub fn find(cx: &mut Cx, fd: c_int) -> Option<Id> {
    if let Some(description) = cx.descriptors.known(fd) {
        return Some(description.id);
    }
    const MEMORY_DEVICES: u32 = 1;
    let status = probe::status(fd)?;
    let kind = match status.st_mode & libc::S_IFMT {
        libc::S_IFCHR => match (libc::major(status.st_rdev), libc::minor(status.st_rdev)) {
            (MEMORY_DEVICES, 3 | 5 | 7) => Kind::MemoryDevice,
            (MEMORY_DEVICES, 8 | 9) => Kind::Random,
            _ if syscall::is_terminal(fd) => Kind::Terminal,
            _ => Kind::Other,
        },
        libc::S_IFREG | libc::S_IFDIR | libc::S_IFBLK => Kind::File,
        libc::S_IFIFO => Kind::Pipe,
        libc::S_IFSOCK => Kind::Socket(Socket::inspect(fd)),
        _ => Kind::Other,
    };
    let description = add(cx, fd, kind);
    (description.is_shared, description.is_foreign) = (true, true);
    description.standard = fd <= 2;
    Some(description.id)
}

/// Records a description that this process has just made.
pub fn add(cx: &mut Cx, fd: c_int, kind: Kind) -> &mut Description {
    let id = Id(cx.descriptors.made);
    cx.descriptors.made += 1;
    match kind {
        Kind::Epoll(_) => cx.descriptors.epolls.push(id),
        Kind::Signals(_) => cx.descriptors.signalfds.push(id),
        _ => {}
    }
    point(cx, fd, id);
    let descriptors = SmallVec::from_slice(&[fd]);
    let description = Description {
        id,
        kind,
        descriptors,
        peer: None,
        is_shared: false,
        is_foreign: false,
        is_named: false,
        standard: false,
        may_hold_lock: false,
        is_inspected: false,
        had_large_write: false,
    };
    cx.descriptors.descriptions.entry(id).or_insert(description)
}

pub fn add_pair(cx: &mut Cx, [first, second]: [c_int; 2], kind: impl Fn() -> Kind) {
    let first = add(cx, first, kind()).id;
    let second = add(cx, second, kind()).id;
    link(cx, first, second);
}

pub fn link(cx: &mut Cx, first: Id, second: Id) {
    for (this, other) in [(first, second), (second, first)] {
        if let Some(description) = cx.descriptors.get_mut(this) {
            description.peer = Some(other);
        }
    }
}

fn point(cx: &mut Cx, fd: c_int, id: Id) {
    forget(cx, fd);
    let slots = &mut cx.descriptors.by_descriptor;
    slots.resize(slots.len().max(fd as usize + 1), None);
    slots[fd as usize] = Some(id);
}

pub fn duplicate(cx: &mut Cx, original: c_int, copy: c_int) {
    match find(cx, original) {
        _ if original == copy => {}
        Some(id) => {
            point(cx, copy, id);
            cx.descriptors.get_mut(id).into_iter().for_each(|description| description.descriptors.push(copy));
        }
        None => forget(cx, copy),
    }
}

pub fn forget(cx: &mut Cx, fd: c_int) {
    let id = cx.descriptors.by_descriptor.get_mut(fd as usize).and_then(Option::take);
    let Some(description) = id.and_then(|id| cx.descriptors.get_mut(id)) else { return };
    description.descriptors.retain(|&mut other| other != fd);
    if !description.descriptors.is_empty() {
        return;
    }
    let id = description.id;
    if matches!(description.kind, Kind::Timer(_)) {
        timer::disarm(cx, id);
    }
    cx.descriptors.descriptions.remove(&id);
    cx.descriptors.signalfds.retain(|&signalfd| signalfd != id);
    cx.descriptors.epolls.retain(|&epoll| epoll != id);
    for epoll in cx.descriptors.epolls.clone() {
        set_membership(cx, epoll, id, false);
    }
}

/// The known descriptors from `first` to `last`.
pub fn descriptors_within(cx: &Cx, first: u32, last: u32) -> Vec<c_int> {
    let slots = cx.descriptors.by_descriptor.iter().zip(0..);
    slots.filter(|(id, fd)| id.is_some() && (first..=last).contains(fd)).map(|(_, fd)| fd as c_int).collect()
}

pub fn set_membership(cx: &mut Cx, epoll: Id, member: Id, is_member: bool) {
    if let Some(Kind::Epoll(members)) = cx.descriptors.get_mut(epoll).map(|epoll| &mut epoll.kind) {
        let _ = if is_member { members.insert(member) } else { members.remove(&member) };
    }
}

/// A process outside the run may now hold this description.
pub fn mark_foreign(cx: &mut Cx, id: Id) {
    for id in [Some(id), cx.descriptors.get(id).and_then(|description| description.peer)].into_iter().flatten() {
        cx.descriptors.get_mut(id).into_iter().for_each(|end| (end.is_shared, end.is_foreign) = (true, true));
    }
}

/// Notes that only processes of the run can reach what `fd` is open on, although this process has not made it.
pub fn mark_of_the_run(cx: &mut Cx, fd: c_int) {
    if let Some(description) = find(cx, fd).and_then(|id| cx.descriptors.get_mut(id)) {
        (description.is_foreign, description.standard) = (false, false);
    }
}

/// Another process may now hold this description.
pub fn mark_shared(cx: &mut Cx, id: Id) {
    let peer = cx.descriptors.get(id).and_then(|description| description.peer);
    for id in [Some(id), peer].into_iter().flatten() {
        cx.descriptors.get_mut(id).into_iter().for_each(|end| end.is_shared = true);
    }
}
