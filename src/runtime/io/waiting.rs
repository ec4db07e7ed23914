//! Threads that wait in a system call. Each has a wait queue of its own, which is open while the call could return.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::{c_int, c_short};

use libc::{EAGAIN, EINTR, pollfd};
use smallvec::{SmallVec, smallvec};
use unthread_engine::model::{NEVER, OpKind, ThreadId, WaitQueue};

use super::table::{self, Description, Id, Kind, Reach};
use super::{outside, probe};
use crate::runtime::step::{self, Interruptions, Woken};
use crate::runtime::syscall::Call;
use crate::runtime::{cancel, kernel, me, model, op, process};
use crate::sys::global::Global;
use crate::sys::syscall;

/// How the kernel can tell us that a condition may have come true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doorbell {
    /// It cannot, so we look now and then.
    None,
    Child,
    Futex {
        address: usize,
        expected: u32,
    },
}

/// A call that no descriptor tells about. It is tried again on the waiter's behalf until it has a result.
pub struct Condition {
    /// What the thread waits for, in words.
    pub purpose: &'static str,
    pub doorbell: Doorbell,
    pub attempt: Box<dyn FnMut() -> Option<isize>>,
}

pub enum Awaited {
    Descriptors(SmallVec<[pollfd; 2]>),
    Condition(Condition),
    /// The condition has come true, with this result.
    Done(isize),
}

pub struct Waiter {
    wait_queue: WaitQueue,
    pub awaited: Awaited,
    topics: SmallVec<[Topic; 2]>,
}

/// What a waiter is listed under, so that a change costs nothing for the waits that it cannot concern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Channel(Id),
    /// Any descriptor: an epoll set is not listed under its members, nor a socket under a peer that is yet to come.
    Descriptors,
    Conditions,
    Futex(usize),
}

/// An entry is stale if a signal handler has jumped out of the wait; then nobody is at its wait queue.
static WAITERS: Global<BTreeMap<ThreadId, Waiter>> = Global::new(BTreeMap::new());
static BY_TOPIC: Global<BTreeSet<(Topic, ThreadId)>> = Global::new(BTreeSet::new());

/// How a wait may end, besides by what it is for.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub deadline: u64,
    /// The error when the deadline passes.
    pub timeout: c_int,
    /// Whether it goes on after a handler that has `SA_RESTART`.
    pub restarts: bool,
    pub cancellable: bool,
}

impl Terms {
    pub const ENDLESS: Terms = Terms::until(NEVER);

    /// As with a socket's timeout, a wait that has a deadline is never restarted.
    pub const fn until(deadline: u64) -> Terms {
        Terms { deadline, timeout: EAGAIN, restarts: deadline == NEVER, cancellable: true }
    }

    pub const fn unrestarted(self) -> Terms {
        Terms { restarts: false, ..self }
    }
}

/// Whose waits a change can concern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Channel(Id),
    Conditions,
    Anything,
}

impl Waiter {
    pub fn is_blocked(&self) -> bool {
        !model().threads.is_open(self.wait_queue)
    }

    pub fn reach(&self) -> Reach {
        match &self.awaited {
            Awaited::Descriptors(watched) => reach_of(watched),
            Awaited::Condition(_) => Reach::Outside,
            Awaited::Done(_) => Reach::Inside,
        }
    }
}

impl Awaited {
    fn topics(&self) -> SmallVec<[Topic; 2]> {
        let topic_of = |watch: &pollfd| match table::known(watch.fd) {
            Some(Description { kind: Kind::Epoll(_), .. } | Description { kind: Kind::Socket(_), peer: None, .. })
            | None => Topic::Descriptors,
            Some(description) => Topic::Channel(description.channel()),
        };
        match self {
            Awaited::Descriptors(watched) => watched.iter().filter(|watch| watch.fd >= 0).map(topic_of).collect(),
            Awaited::Condition(Condition { doorbell: Doorbell::Futex { address, .. }, .. }) => {
                smallvec![Topic::Futex(*address)]
            }
            Awaited::Condition(_) | Awaited::Done(_) => smallvec![Topic::Conditions],
        }
    }

    fn has_happened(&mut self) -> bool {
        match self {
            Awaited::Descriptors(watched) => loop {
                match syscall::poll(watched, 0) {
                    Err(EINTR) => {}
                    result => break result != Ok(0),
                }
            },
            Awaited::Condition(condition) => {
                (condition.attempt)().map(|result| *self = Awaited::Done(result)).is_some()
            }
            Awaited::Done(_) => true,
        }
    }
}

pub fn reach_of(watched: &[pollfd]) -> Reach {
    let open = watched.iter().filter(|watch| watch.fd >= 0).filter_map(|watch| table::find(watch.fd));
    open.map(|description| description.reach()).max().unwrap_or(Reach::Inside)
}

#[inline]
pub fn is_empty() -> bool {
    WAITERS.get().is_empty()
}

/// Whether some wait could end without our seeing why, counting those that are over for the moment.
pub fn any_beyond_sight() -> bool {
    WAITERS.get().values().any(|waiter| waiter.reach() != Reach::Inside || !kernel::is_trapping())
}

pub fn count() -> usize {
    WAITERS.get().len()
}

/// Makes `waiter` the running thread's, and gives the one before.
fn exchange(waiter: Option<Waiter>) -> Option<Waiter> {
    let old = WAITERS.get().remove(&me());
    for &topic in old.iter().flat_map(|old| &old.topics) {
        BY_TOPIC.get().remove(&(topic, me()));
    }
    if let Some(waiter) = waiter {
        BY_TOPIC.get().extend(waiter.topics.iter().map(|&topic| (topic, me())));
        WAITERS.get().insert(me(), waiter);
    }
    old
}

type Entry = (ThreadId, &'static mut Waiter);

fn is_live((_, waiter): &Entry) -> bool {
    model().threads.is_awaited(waiter.wait_queue)
}

fn everyone() -> impl Iterator<Item = Entry> {
    WAITERS.get().iter_mut().map(|(&thread, waiter)| (thread, waiter)).filter(is_live)
}

fn listed_under(topic: Topic) -> impl Iterator<Item = Entry> {
    let threads = BY_TOPIC.get().range((topic, ThreadId::MAIN)..=(topic, ThreadId(u32::MAX)));
    threads.filter_map(|&(_, thread)| Some((thread, WAITERS.get().get_mut(&thread)?))).filter(is_live)
}

pub fn blocked() -> impl Iterator<Item = &'static mut Waiter> {
    everyone().map(|(_, waiter)| waiter).filter(|waiter| waiter.is_blocked())
}

/// Opens or closes a waiter's wait queue as the kernel's state demands. Says whether that has let it go on.
fn update(waiter: &mut Waiter) -> bool {
    let (was_blocked, ready) = (waiter.is_blocked(), waiter.awaited.has_happened());
    model().threads.set_open(waiter.wait_queue, ready);
    was_blocked && ready
}

/// Looks at every wait, between steps. Says whether that let a thread go on.
pub fn look_again() -> bool {
    everyone().fold(false, |any, (_, waiter)| update(waiter) | any)
}

/// The running thread has changed something.
#[inline]
pub fn changed(change: Change) {
    let look = |(thread, waiter): Entry| {
        if update(waiter) {
            model().note_wake(thread);
        }
    };
    match change {
        _ if is_empty() => {}
        Change::Channel(id) => [Topic::Channel(id), Topic::Descriptors, Topic::Conditions]
            .into_iter()
            .flat_map(listed_under)
            .for_each(look),
        Change::Conditions => listed_under(Topic::Conditions).for_each(look),
        Change::Anything => everyone().for_each(look),
    }
}

/// Ends up to `limit` waits on a futex, and says how many.
pub fn ring(address: usize, limit: usize) -> usize {
    let woken: Vec<Entry> = listed_under(Topic::Futex(address)).take(limit).collect();
    let count = woken.len();
    for (thread, waiter) in woken {
        BY_TOPIC.get().remove(&(Topic::Futex(address), thread));
        waiter.awaited = Awaited::Done(0);
        model().threads.set_open(waiter.wait_queue, true);
        model().note_wake(thread);
    }
    count
}

/// Waits until `fd` is ready. The caller then tries its call again.
pub fn for_descriptor(call: &Call, fd: c_int, events: c_short, terms: Terms) -> Result<(), c_int> {
    for_descriptors(call, SmallVec::from_slice(&[probe::watch(fd, events)]), terms)
}

pub fn for_descriptors(call: &Call, watched: SmallVec<[pollfd; 2]>, terms: Terms) -> Result<(), c_int> {
    let first = watched.first().map_or(0, |watch| watch.fd.max(0));
    let reach = reach_of(&watched);
    wait(call, first, reach, Awaited::Descriptors(watched), terms).map(drop)
}

/// Gives the result of the first attempt that has one.
pub fn for_condition(call: &Call, mut condition: Condition, terms: Terms) -> isize {
    (condition.attempt)().unwrap_or_else(|| {
        wait(call, 0, Reach::Outside, Awaited::Condition(condition), terms).unwrap_or_else(syscall::failure)
    })
}

fn wait(call: &Call, fd: c_int, reach: Reach, mut awaited: Awaited, terms: Terms) -> Result<isize, c_int> {
    let result_of = |awaited: &Awaited| if let Awaited::Done(result) = *awaited { Some(result) } else { None };
    if reach == Reach::Outside {
        outside::note_input();
        // Shared objects are as often waited for on account of our own threads.
        let is_for_futex = matches!(awaited.topics()[..], [Topic::Futex(_)]);
        if !is_for_futex && process::let_children_settle(|| awaited.has_happened()) {
            return Ok(result_of(&awaited).unwrap_or(0));
        }
    }
    let is_for_child = matches!(awaited, Awaited::Condition(Condition { doorbell: Doorbell::Child, .. }));
    let op = op(if is_for_child { OpKind::WaitChild } else { OpKind::IoWait }, fd as u64).with(call.number as u64);
    let by = Interruptions { cancellation: terms.cancellable, handlers: true };
    let wait_queue = model().threads.new_wait_queue(false);
    // A signal handler may wait too, on top of the wait that it interrupted.
    let outer = exchange(Some(Waiter { wait_queue, topics: awaited.topics(), awaited }));
    let woken = loop {
        outside::keep_looking(reach);
        match step::wait_interruptibly(op, wait_queue, terms.deadline, by) {
            // What happened while the handler ran has gone unnoticed.
            Woken::Handled { restart: true } if terms.restarts => {
                if WAITERS.get().get_mut(&me()).is_none_or(|waiter| waiter.awaited.has_happened()) {
                    break Woken::Ready;
                }
            }
            woken => break woken,
        }
    };
    let result = exchange(outer).and_then(|waiter| result_of(&waiter.awaited));
    model().threads.free_wait_queue(wait_queue);
    match (result, woken) {
        (Some(result), _) => Ok(result),
        (None, Woken::Ready) => Ok(0),
        (None, Woken::TimedOut) => {
            model().mark_no_progress();
            Err(terms.timeout)
        }
        (None, Woken::Handled { .. }) => Err(EINTR),
        (None, Woken::Cancelled) => cancel::act(),
    }
}

/// In the child of a `fork`, which has none of the other threads.
pub fn forget_others() {
    WAITERS.get().retain(|&thread, _| thread == me());
    BY_TOPIC.get().retain(|&(_, thread)| thread == me());
}

/// What a thread that is in `Io`, `IoWait` or `WaitChild` waits for, as an annotation's text.
pub fn describe_wait(thread: ThreadId) -> String {
    const LISTED: usize = 4;
    let waiter = WAITERS.get().get(&thread).filter(|_| model().threads[thread].op.kind != OpKind::Io);
    let watched = match waiter.map(|waiter| &waiter.awaited) {
        Some(Awaited::Descriptors(watched)) => watched,
        Some(Awaited::Condition(condition)) => return format!("waits {}", condition.purpose),
        Some(Awaited::Done(_)) | None => return "is at a system call".into(),
    };
    let describe = |watch: &pollfd| {
        let verb = if watch.events & libc::POLLOUT == 0 { "input from" } else { "room in" };
        table::known(watch.fd).map(|description| format!("{verb} {} (descriptor {})", description.noun(), watch.fd))
    };
    let mut wishes: Vec<String> = watched.iter().filter_map(describe).collect();
    if wishes.len() > LISTED {
        wishes[LISTED] = format!("{} more", wishes.len() - LISTED);
        wishes.truncate(LISTED + 1);
    }
    match reach_of(watched) {
        _ if wishes.is_empty() => "waits for no descriptor at all".into(),
        Reach::Inside => format!("waits for {}, which only this process can provide", wishes.join(" or ")),
        Reach::Open | Reach::Outside => format!("waits for {}", wishes.join(" or ")),
    }
}
