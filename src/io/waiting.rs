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

use super::table::{self, Description, Id, Kind, WaitScope};
use super::{closing, file_locks, futexes, outside, probe, signals};
use crate::cx::Cx;
use crate::processes::{self, relatives, turns};
use crate::sched::step::{self, Interruptions, Woken};
use crate::sched::{cancel, config, me, op};
use crate::sys::call::Call;
use crate::sys::{dispatch, syscall};

/// What can make a condition come true.
#[derive(Clone)]
pub enum WakeSource {
    /// Something that the kernel does not announce, so we poll.
    None,
    /// The same, on an object that only processes of the run can reach.
    Relatives,
    Child,
    /// Whoever can make this descriptor ready.
    Descriptor(c_int),
    FileLock(file_locks::Request),
    /// A wake on any of these. The wait's result is the index of that one.
    Futexes(SmallVec<[Futex; 1]>),
}

#[derive(Clone, Copy)]
pub struct Futex {
    pub address: usize,
    pub expected: u32,
    /// Whether other processes see the word.
    pub is_shared: bool,
    /// The file and the offset of such a word, as a hash.
    pub key: u64,
    /// Whether it is the word of a mutex.
    pub is_mutex: bool,
}

impl WakeSource {
    fn scope(&self, cx: &Cx) -> WaitScope {
        match self {
            WakeSource::Descriptor(fd) => cx.descriptors.known(*fd).map_or(WaitScope::Inside, |it| it.scope(cx)),
            WakeSource::FileLock(request) => request.scope(cx),
            WakeSource::Futexes(all) => all.iter().map(|it| futexes::scope(cx, it)).max().unwrap_or_default(),
            WakeSource::Child if processes::has_others(cx) => relatives::scope(cx),
            WakeSource::Relatives => relatives::scope(cx),
            WakeSource::None => relatives::scope_of_named(cx),
            WakeSource::Child => WaitScope::Outside,
        }
    }
}

/// A call that no descriptor tells about. It is tried again on the waiter's behalf until it has a result.
pub struct Condition {
    /// What the thread waits for, in words.
    pub purpose: &'static str,
    pub wake_source: WakeSource,
    pub attempt: Box<Attempt>,
}

/// It must not switch threads.
pub type Attempt = dyn FnMut(&mut Cx) -> Option<isize>;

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

pub struct Waiters {
    /// An entry is stale if a signal handler has jumped out of the wait; then no thread is in its wait queue.
    by_thread: BTreeMap<ThreadId, Waiter>,
    by_topic: BTreeSet<(Topic, ThreadId)>,
}

impl Waiters {
    pub const NEW: Waiters = Waiters { by_thread: BTreeMap::new(), by_topic: BTreeSet::new() };
}

/// How a wait may end, besides by what it is for.
#[derive(Clone, Copy, Debug)]
pub struct WaitOptions {
    pub deadline: u64,
    /// The error when the deadline passes.
    pub timeout: c_int,
    /// Whether the wait goes on after a handler that has `SA_RESTART`.
    pub restarts: bool,
    pub cancellable: bool,
}

impl WaitOptions {
    pub const ENDLESS: WaitOptions = WaitOptions::until(NEVER);

    /// As with a socket's timeout, a wait that has a deadline is never restarted.
    pub const fn until(deadline: u64) -> WaitOptions {
        WaitOptions { deadline, timeout: EAGAIN, restarts: deadline == NEVER, cancellable: true }
    }

    pub const fn unrestarted(self) -> WaitOptions {
        WaitOptions { restarts: false, ..self }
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
    pub fn is_blocked(&self, cx: &Cx) -> bool {
        !cx.model.threads.is_open(self.wait_queue)
    }

    pub fn scope(&self, cx: &Cx) -> WaitScope {
        match &self.awaited {
            Awaited::Descriptors(watched) => scope_of(cx, watched),
            Awaited::Condition(condition) => condition.wake_source.scope(cx),
            Awaited::Done(_) => WaitScope::Inside,
        }
    }

    /// The process of the run that holds the lock which the thread waits for.
    pub fn lock_holder(&self, cx: &Cx) -> Option<c_int> {
        match &self.awaited {
            Awaited::Condition(Condition { wake_source: WakeSource::FileLock(request), .. }) => request.holder(cx),
            Awaited::Condition(Condition { wake_source: WakeSource::Futexes(all), .. }) => {
                futexes::holder(cx, all.first()?)
            }
            _ => None,
        }
    }
}

impl Awaited {
    fn topics(&self, cx: &Cx) -> SmallVec<[Topic; 2]> {
        let topic_of = |watch: &pollfd| match cx.descriptors.known(watch.fd) {
            Some(Description { kind: Kind::Epoll(_), .. } | Description { kind: Kind::Socket(_), peer: None, .. })
            | None => Topic::Descriptors,
            Some(description) => Topic::Channel(description.channel()),
        };
        match self {
            Awaited::Descriptors(watched) => watched.iter().filter(|watch| watch.fd >= 0).map(topic_of).collect(),
            Awaited::Condition(Condition { wake_source: WakeSource::Futexes(futexes), .. }) => {
                futexes.iter().map(|futex| Topic::Futex(futex.address)).collect()
            }
            Awaited::Condition(_) | Awaited::Done(_) => smallvec![Topic::Conditions],
        }
    }

    fn has_happened(&mut self, cx: &mut Cx) -> bool {
        match self {
            Awaited::Descriptors(watched) => loop {
                match syscall::poll(watched, 0) {
                    Err(EINTR) => {}
                    result => break result != Ok(0),
                }
            },
            Awaited::Condition(condition) => {
                (condition.attempt)(cx).map(|result| *self = Awaited::Done(result)).is_some()
            }
            Awaited::Done(_) => true,
        }
    }
}

#[inline]
pub fn is_empty(cx: &Cx) -> bool {
    cx.waiters.by_thread.is_empty()
}

/// Whether some wait could end through an event that we do not see. Waits that are ready for the moment count too.
pub fn any_need_polling(cx: &Cx) -> bool {
    cx.waiters.by_thread.values().any(|waiter| waiter.scope(cx) != WaitScope::Inside || !dispatch::is_trapping())
}

pub fn count(cx: &Cx) -> usize {
    cx.waiters.by_thread.len()
}

/// Registers `waiter` for the running thread, and gives the entry that it replaces.
fn exchange(cx: &mut Cx, waiter: Option<Waiter>) -> Option<Waiter> {
    let old = cx.waiters.by_thread.remove(&me());
    for &topic in old.iter().flat_map(|old| &old.topics) {
        cx.waiters.by_topic.remove(&(topic, me()));
    }
    if let Some(waiter) = waiter {
        cx.waiters.by_topic.extend(waiter.topics.iter().map(|&topic| (topic, me())));
        cx.waiters.by_thread.insert(me(), waiter);
    }
    old
}

/// Who can make any of these descriptors ready. One that is not in the table counts as closed.
pub fn scope_of(cx: &Cx, watched: &[pollfd]) -> WaitScope {
    let open = watched.iter().filter_map(|watch| cx.descriptors.known(watch.fd));
    open.map(|description| description.scope(cx)).max().unwrap_or(WaitScope::Inside)
}

/// Like [`scope_of`], after adding to the table the descriptors that are new to us.
pub fn learn_scope(cx: &mut Cx, watched: &[pollfd]) -> WaitScope {
    watched.iter().filter(|watch| watch.fd >= 0).for_each(|watch| _ = table::find(cx, watch.fd));
    scope_of(cx, watched)
}

type ThreadList = SmallVec<[ThreadId; 8]>;

fn is_live(cx: &Cx, thread: ThreadId) -> bool {
    cx.waiters.by_thread.get(&thread).is_some_and(|waiter| cx.model.threads.is_awaited(waiter.wait_queue))
}

fn everyone(cx: &Cx) -> ThreadList {
    cx.waiters.by_thread.keys().copied().filter(|&thread| is_live(cx, thread)).collect()
}

fn listed_under(cx: &Cx, topic: Topic) -> impl Iterator<Item = ThreadId> {
    let listed = cx.waiters.by_topic.range((topic, ThreadId::MAIN)..=(topic, ThreadId(u32::MAX)));
    listed.map(|&(_, thread)| thread).filter(|&thread| is_live(cx, thread))
}

/// The other threads that wait for `fd`, whether or not it is ready by now.
pub fn others_watching(cx: &Cx, fd: c_int) -> ThreadList {
    let Some(description) = cx.descriptors.known(fd).filter(|_| !is_empty(cx)) else { return ThreadList::new() };
    let watches = |thread: &ThreadId| matches!(&cx.waiters.by_thread[thread].awaited, Awaited::Descriptors(all) if all.iter().any(|it| it.fd == fd));
    let listed = listed_under(cx, Topic::Channel(description.channel())).chain(listed_under(cx, Topic::Descriptors));
    let mut threads: ThreadList = listed.filter(|&thread| thread != me()).filter(watches).collect();
    threads.sort_unstable();
    threads.dedup();
    threads
}

/// Has a waiting thread watch `copy`, which is the same description, in place of `fd`.
pub fn watch_instead(cx: &mut Cx, thread: ThreadId, fd: c_int, copy: c_int) {
    if let Some(Awaited::Descriptors(watched)) = cx.waiters.by_thread.get_mut(&thread).map(|it| &mut it.awaited) {
        watched.iter_mut().filter(|watch| watch.fd == fd).for_each(|watch| watch.fd = copy);
    }
}

pub fn blocked(cx: &Cx) -> impl Iterator<Item = &Waiter> {
    let is_blocked = |waiter: &&Waiter| cx.model.threads.is_awaited(waiter.wait_queue) && waiter.is_blocked(cx);
    cx.waiters.by_thread.values().filter(is_blocked)
}

/// Asks the kernel whether `thread` could go on. None if that thread is not waiting.
fn has_happened(cx: &mut Cx, thread: ThreadId) -> Option<bool> {
    let mut awaited = core::mem::replace(&mut cx.waiters.by_thread.get_mut(&thread)?.awaited, Awaited::Done(0));
    signals::show_to(cx, thread);
    let happened = awaited.has_happened(cx);
    cx.waiters.by_thread.get_mut(&thread)?.awaited = awaited;
    Some(happened)
}

/// Opens or closes a thread's wait queue as the kernel's state demands. Says whether that has let the thread go on.
fn update(cx: &mut Cx, thread: ThreadId) -> bool {
    let Some(ready) = has_happened(cx, thread) else { return false };
    let waiter = &cx.waiters.by_thread[&thread];
    let was_blocked = waiter.is_blocked(cx);
    cx.model.threads.set_open(waiter.wait_queue, ready);
    was_blocked && ready
}

/// Looks at every wait, between steps. Says whether that let a thread go on.
pub fn recheck_all(cx: &mut Cx) -> bool {
    recheck_where(cx, |_, _| true)
}

pub fn recheck_where(cx: &mut Cx, wanted: impl Fn(&Cx, &Waiter) -> bool) -> bool {
    let mut threads = everyone(cx);
    threads.retain(|thread| wanted(cx, &cx.waiters.by_thread[thread]));
    threads.into_iter().fold(false, |any, thread| update(cx, thread) | any)
}

/// The running thread has changed something.
#[inline]
pub fn changed(cx: &mut Cx, change: Change) {
    let concerned: ThreadList = match change {
        _ if is_empty(cx) => return,
        Change::Channel(id) => [Topic::Channel(id), Topic::Descriptors, Topic::Conditions]
            .into_iter()
            .flat_map(|topic| listed_under(cx, topic))
            .collect(),
        Change::Conditions => listed_under(cx, Topic::Conditions).collect(),
        Change::Anything => everyone(cx),
    };
    for thread in concerned {
        if update(cx, thread) {
            cx.model.note_wake(thread);
        }
    }
}

/// Ends up to `limit` waits on a futex, and says how many.
#[inline]
pub fn wake_futex(cx: &mut Cx, address: usize, limit: usize) -> usize {
    if is_empty(cx) {
        return 0;
    }
    let woken: ThreadList = listed_under(cx, Topic::Futex(address)).take(limit).collect();
    for &thread in &woken {
        let waiters = &mut *cx.waiters;
        if let Some(waiter) = waiters.by_thread.get_mut(&thread) {
            let index = waiter.topics.iter().position(|&topic| topic == Topic::Futex(address)).unwrap_or(0);
            waiter.topics.iter().for_each(|&topic| _ = waiters.by_topic.remove(&(topic, thread)));
            waiter.awaited = Awaited::Done(index as isize);
            cx.model.threads.set_open(waiter.wait_queue, true);
        }
        cx.model.note_wake(thread);
    }
    woken.len()
}

/// Waits until `fd` is ready. The caller then tries its call again.
pub fn for_descriptor(cx: &mut Cx, call: &Call, fd: c_int, events: c_short, options: WaitOptions) -> Result<(), c_int> {
    for_descriptors(cx, call, SmallVec::from_slice(&[probe::watch(fd, events)]), options)
}

pub fn for_descriptors(
    cx: &mut Cx,
    call: &Call,
    watched: SmallVec<[pollfd; 2]>,
    options: WaitOptions,
) -> Result<(), c_int> {
    let first = watched.first().map_or(0, |watch| watch.fd.max(0));
    let scope = learn_scope(cx, &watched);
    wait(cx, call, first, scope, Awaited::Descriptors(watched), options).map(drop)
}

/// Gives the result of the first attempt that has one.
pub fn for_condition(cx: &mut Cx, call: &Call, mut condition: Condition, options: WaitOptions) -> isize {
    (condition.attempt)(cx).unwrap_or_else(|| {
        wait(cx, call, 0, condition.wake_source.scope(cx), Awaited::Condition(condition), options)
            .unwrap_or_else(syscall::failure)
    })
}

/// Whether a thread that is about to wait for another process first holds up the other threads, until the other
/// processes have got as far as they can. The seeds and files of release 0.1 depend on that.
fn lets_children_go_first(cx: &Cx) -> bool {
    processes::is_contended()
        && cx.model.threads.alive() > 1
        && relatives::has_had_children()
        && config::job().is_none_or(|job| job.plan.switching(None).is_of_first_release())
}

fn wait(
    cx: &mut Cx,
    call: &Call,
    fd: c_int,
    scope: WaitScope,
    mut awaited: Awaited,
    options: WaitOptions,
) -> Result<isize, c_int> {
    if options.deadline > cx.model.now() && super::faults::interrupts(cx, call, options.restarts) {
        return Err(EINTR);
    }
    let result_of = |awaited: &Awaited| if let Awaited::Done(result) = *awaited { Some(result) } else { None };
    if scope == WaitScope::Outside {
        outside::note_input();
    }
    let is_for_futex = matches!(awaited, Awaited::Condition(Condition { wake_source: WakeSource::Futexes(_), .. }));
    let is_for_child = matches!(awaited, Awaited::Condition(Condition { wake_source: WakeSource::Child, .. }));
    let op = op(if is_for_child { OpKind::WaitChild } else { OpKind::IoWait }, fd as u64).with(call.number as u64);
    if scope != WaitScope::Inside && !is_for_futex && lets_children_go_first(cx) {
        turns::defer(cx, op);
        super::order_of_processes::recheck(cx);
        if awaited.has_happened(cx) {
            return Ok(result_of(&awaited).unwrap_or(0));
        }
    }
    let by = Interruptions { cancellation: options.cancellable, handlers: true };
    let wait_queue = cx.model.threads.new_wait_queue(false);
    // A signal handler may wait too, on top of the wait that it interrupted.
    let waiter = Waiter { wait_queue, topics: awaited.topics(cx), awaited };
    let outer = exchange(cx, Some(waiter));
    let woken = loop {
        outside::enable_polling(scope);
        match step::wait_interruptibly(cx, op, wait_queue, options.deadline, by) {
            // The wait was not checked while the handler ran.
            Woken::Handled { restart: true } if options.restarts => {
                if has_happened(cx, me()).unwrap_or(true) {
                    break Woken::Ready;
                }
            }
            woken => break woken,
        }
    };
    // Another process may have spent its wake on this wait just as that ended otherwise.
    if is_for_futex && woken != Woken::Cancelled {
        has_happened(cx, me());
    }
    let result = exchange(cx, outer).and_then(|waiter| result_of(&waiter.awaited));
    cx.model.threads.free_wait_queue(wait_queue);
    match (result, woken) {
        (Some(result), _) => Ok(result),
        (None, Woken::Ready) => Ok(0),
        (None, Woken::TimedOut) => {
            cx.model.mark_no_progress();
            Err(options.timeout)
        }
        (None, Woken::Handled { .. }) => Err(EINTR),
        (None, Woken::Cancelled) => {
            closing::release(cx);
            cancel::act(cx)
        }
    }
}

/// In the child of a `fork`, which has none of the other threads.
pub fn forget_others(cx: &mut Cx) {
    cx.waiters.by_thread.retain(|&thread, _| thread == me());
    cx.waiters.by_topic.retain(|&(_, thread)| thread == me());
}

/// What a thread that is in `Io`, `IoWait` or `WaitChild` waits for, as an annotation's text.
pub fn describe_wait(cx: &Cx, thread: ThreadId) -> String {
    const LISTED: usize = 4;
    let waiter = cx.waiters.by_thread.get(&thread).filter(|_| cx.model.threads[thread].op.kind != OpKind::Io);
    let watched = match waiter.map(|waiter| &waiter.awaited) {
        Some(Awaited::Descriptors(watched)) => watched,
        Some(Awaited::Condition(Condition { wake_source: WakeSource::FileLock(request), .. }))
            if request.scope(cx) == WaitScope::Inside =>
        {
            return "waits for a lock on a file, which this process holds".into();
        }
        Some(Awaited::Condition(condition)) => {
            let holder = waiter.and_then(|waiter| processes::name_of(cx, waiter.lock_holder(cx)?));
            let holder = holder.map(|holder| format!(", held by {holder}")).unwrap_or_default();
            return format!("waits {}{holder}", condition.purpose);
        }
        Some(Awaited::Done(_)) | None => return "is at a system call".into(),
    };
    let describe = |watch: &pollfd| {
        let verb = if watch.events & libc::POLLOUT == 0 { "input from" } else { "room in" };
        let noun = cx.descriptors.known(watch.fd)?.noun();
        Some(match closing::closed_as(cx, watch.fd) {
            Some(fd) => format!("{verb} {noun} (descriptor {fd}, whose closing does not end the wait)"),
            None => format!("{verb} {noun} (descriptor {})", watch.fd),
        })
    };
    let mut wishes: Vec<String> = watched.iter().filter_map(describe).collect();
    if wishes.len() > LISTED {
        wishes[LISTED] = format!("{} more", wishes.len() - LISTED);
        wishes.truncate(LISTED + 1);
    }
    match scope_of(cx, watched) {
        _ if wishes.is_empty() => "waits for no descriptor at all".into(),
        WaitScope::Inside => format!("waits for {}, which only this process can provide", wishes.join(" or ")),
        WaitScope::Run => {
            format!("waits for {}, which only the processes listed here can provide", wishes.join(" or "))
        }
        _ => format!("waits for {}", wishes.join(" or ")),
    }
}
