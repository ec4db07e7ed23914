//! What each descriptor is, and who can make it ready. The data itself stays in the kernel.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::ffi::c_int;

use smallvec::SmallVec;

use super::sockets::Socket;
use super::timer::{self, Timer};
use crate::runtime::process;
use crate::sys::global::Global;
use crate::sys::syscall;

/// Names an open file description. It is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(pub u32);

/// Who can end a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Only this process: time may be skipped, and the wait can deadlock.
    Inside,
    /// This process does, and others could: time may be skipped, but it is never a deadlock.
    Open,
    /// Others: the wait is for real.
    Outside,
}

pub enum Kind {
    /// Never blocks.
    File,
    Pipe,
    Socket(Box<Socket>),
    /// An eventfd.
    Counter,
    /// With its members.
    Epoll(BTreeSet<Id>),
    Timer(Timer),
    /// A signalfd, with its set.
    Signals(u64),
    /// A terminal, a device, or anything else that `poll` knows about.
    Other,
}

pub struct Description {
    pub id: Id,
    pub kind: Kind,
    pub descriptors: SmallVec<[c_int; 2]>,
    /// The other end, if this process made that too. It may have been closed since.
    pub peer: Option<Id>,
    /// Whether another process may hold either end.
    pub exposed: bool,
    /// One of the three streams that the process was started with.
    pub standard: bool,
}

struct Table {
    by_descriptor: Vec<Option<Id>>,
    descriptions: BTreeMap<Id, Description>,
    epolls: Vec<Id>,
    made: u32,
}

static TABLE: Global<Table> =
    Global::new(Table { by_descriptor: Vec::new(), descriptions: BTreeMap::new(), epolls: Vec::new(), made: 0 });

impl Description {
    /// What both ends go by.
    pub fn channel(&self) -> Id {
        self.peer.map_or(self.id, |peer| peer.min(self.id))
    }

    pub fn reach(&self) -> Reach {
        self.reach_within(MAX_EPOLL_NESTING)
    }

    fn reach_within(&self, depth: u32) -> Reach {
        match &self.kind {
            Kind::File | Kind::Timer(_) => Reach::Inside,
            Kind::Signals(_) if process::has_relatives() => Reach::Outside,
            Kind::Signals(_) => Reach::Open,
            _ if self.exposed => Reach::Outside,
            Kind::Socket(socket) if self.peer.is_none() => socket.reach(),
            Kind::Epoll(members) if depth > 0 => {
                let members = members.iter().filter_map(|&id| get(id));
                members.map(|member| member.reach_within(depth - 1)).max().unwrap_or(Reach::Inside)
            }
            _ => Reach::Inside,
        }
    }

    pub fn noun(&self) -> &'static str {
        match self.kind {
            Kind::File => "a file",
            Kind::Pipe => "a pipe",
            Kind::Socket(_) => "a socket",
            Kind::Counter => "an eventfd",
            Kind::Epoll(_) => "an epoll set",
            Kind::Timer(_) => "a timerfd",
            Kind::Signals(_) => "a signalfd",
            Kind::Other => "a device",
        }
    }
}

/// The kernel's own limit.
const MAX_EPOLL_NESTING: u32 = 5;

pub fn get(id: Id) -> Option<&'static mut Description> {
    TABLE.get().descriptions.get_mut(&id)
}

pub fn all() -> impl Iterator<Item = &'static mut Description> {
    TABLE.get().descriptions.values_mut()
}

/// What `fd` is, if we have met it before.
#[inline]
pub fn known(fd: c_int) -> Option<&'static mut Description> {
    get((*TABLE.get().by_descriptor.get(fd as usize)?)?)
}

/// What `fd` is; None if it is not open. One that we did not see being made came from outside.
pub fn find(fd: c_int) -> Option<&'static mut Description> {
    known(fd).or_else(|| {
        let kind = match syscall::file_type(fd)? {
            libc::S_IFREG | libc::S_IFDIR | libc::S_IFBLK => Kind::File,
            libc::S_IFIFO => Kind::Pipe,
            libc::S_IFSOCK => Kind::Socket(Socket::inspect(fd)),
            _ => Kind::Other,
        };
        let description = add(fd, kind);
        description.exposed = true;
        description.standard = fd <= 2;
        Some(description)
    })
}

/// Records a description that this process has just made.
pub fn add(fd: c_int, kind: Kind) -> &'static mut Description {
    let id = Id(TABLE.get().made);
    TABLE.get().made += 1;
    if matches!(kind, Kind::Epoll(_)) {
        TABLE.get().epolls.push(id);
    }
    point(fd, id);
    let descriptors = SmallVec::from_slice(&[fd]);
    let description = Description { id, kind, descriptors, peer: None, exposed: false, standard: false };
    TABLE.get().descriptions.entry(id).or_insert(description)
}

pub fn add_pair([first, second]: [c_int; 2], kind: impl Fn() -> Kind) {
    let first = add(first, kind()).id;
    link(first, add(second, kind()).id);
}

pub fn link(first: Id, second: Id) {
    for (this, other) in [(first, second), (second, first)] {
        if let Some(description) = get(this) {
            description.peer = Some(other);
        }
    }
}

fn point(fd: c_int, id: Id) {
    forget(fd);
    let slots = &mut TABLE.get().by_descriptor;
    slots.resize(slots.len().max(fd as usize + 1), None);
    slots[fd as usize] = Some(id);
}

pub fn duplicate(original: c_int, copy: c_int) {
    match find(original).map(|description| description.id) {
        _ if original == copy => {}
        Some(id) => {
            point(copy, id);
            get(id).into_iter().for_each(|description| description.descriptors.push(copy));
        }
        None => forget(copy),
    }
}

pub fn forget(fd: c_int) {
    let Some(description) = TABLE.get().by_descriptor.get_mut(fd as usize).and_then(Option::take).and_then(get) else {
        return;
    };
    description.descriptors.retain(|&mut other| other != fd);
    if !description.descriptors.is_empty() {
        return;
    }
    let id = description.id;
    if matches!(description.kind, Kind::Timer(_)) {
        timer::disarm(id);
    }
    TABLE.get().descriptions.remove(&id);
    TABLE.get().epolls.retain(|&epoll| epoll != id);
    for epoll in TABLE.get().epolls.clone() {
        set_membership(epoll, id, false);
    }
}

/// The known descriptors from `first` to `last`.
pub fn descriptors_within(first: u32, last: u32) -> Vec<c_int> {
    let slots = TABLE.get().by_descriptor.iter().zip(0..);
    slots.filter(|(id, fd)| id.is_some() && (first..=last).contains(fd)).map(|(_, fd)| fd as c_int).collect()
}

pub fn set_membership(epoll: Id, member: Id, is_member: bool) {
    if let Some(Kind::Epoll(members)) = get(epoll).map(|epoll| &mut epoll.kind) {
        let _ = if is_member { members.insert(member) } else { members.remove(&member) };
    }
}

/// Another process may now hold this description.
pub fn expose(id: Id) {
    let peer = get(id).and_then(|description| description.peer);
    for end in [Some(id), peer].into_iter().flatten().filter_map(get) {
        end.exposed = true;
    }
}
