//! The order of epoll's events. An event that a fault keeps from the program has to come again.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ffi::c_int;

use libc::{EPOLL_CTL_MOD, EPOLLET, EPOLLEXCLUSIVE, EPOLLONESHOT, epoll_event};
use unthread_engine::model::ChoiceKind;

use crate::cx::Cx;
use crate::io::table::Id;
use crate::io::waiting::{self, Change};
use crate::io::{closing, kernel};
use crate::sched::faults;
use crate::sys::call::Call;

/// What the program has asked of its epoll sets, by the set and the member's descriptor. Only a run with faults keeps this.
pub type Interests = BTreeMap<(Id, c_int), Interest>;

#[derive(Clone, Copy)]
pub struct Interest {
    epoll: Id,
    fd: c_int,
    member: Id,
    event: epoll_event,
}

impl Interest {
    fn has(&self, flags: c_int) -> bool {
        self.event.events & flags as u32 != 0
    }

    /// The kernel refuses to change an exclusive interest.
    fn can_rearm(&self, cx: &Cx) -> bool {
        !self.has(EPOLLEXCLUSIVE) && cx.descriptors.known(self.fd).is_some_and(|it| it.id == self.member)
    }

    /// Has the kernel look at the member afresh, and queue an event if the member is ready.
    fn rearm(&self, cx: &mut Cx) {
        let Some(&set) = cx.descriptors.get(self.epoll).and_then(|epoll| epoll.descriptors.first()) else { return };
        let args = [set as usize, EPOLL_CTL_MOD as usize, self.fd as usize, &raw const self.event as usize, 0, 0];
        kernel::call(cx, libc::SYS_epoll_ctl, args);
        waiting::changed(cx, Change::Channel(self.epoll));
    }
}

/// `epoll_ctl` has succeeded.
pub fn note_control(cx: &mut Cx, call: &Call) {
    let ids = [0, 2].map(|index| cx.descriptors.known(call.int(index)).map(|description| description.id));
    let ([Some(epoll), Some(member)], fd) = (ids, call.int(2)) else { return };
    if call.int(1) == libc::EPOLL_CTL_DEL {
        cx.interests.remove(&(epoll, fd));
    } else {
        cx.interests.insert((epoll, fd), Interest { epoll, fd, member, event: call.pointer(3).read() });
    }
}

/// The interests whose set and member are still open.
fn live(cx: &Cx) -> impl Iterator<Item = &Interest> {
    cx.interests.values().filter(|it| [it.epoll, it.member].iter().all(|&id| cx.descriptors.get(id).is_some()))
}

/// The interests that need a new edge after a short transfer on `member`, since epoll(7) lets a program take that for
/// the end of the data or the room. A program rearms a one-shot interest itself. None if an edge would be lost.
pub fn edge_triggered(cx: &Cx, member: Id) -> Option<Vec<Interest>> {
    let concerned = live(cx).filter(|it| it.member == member && it.has(EPOLLET) && !it.has(EPOLLONESHOT));
    concerned.map(|interest| interest.can_rearm(cx).then_some(*interest)).collect()
}

pub fn give_edges(cx: &mut Cx, interests: &[Interest]) {
    interests.iter().for_each(|interest| interest.rearm(cx));
}

/// Leaves `event` for a later wait, and says whether that was possible.
fn put_back(cx: &mut Cx, epoll: Id, event: epoll_event) -> bool {
    let mut sources = live(cx).filter(|it| it.epoll == epoll && { it.event.u64 } == { event.u64 }).copied();
    let (Some(source), None) = (sources.next(), sources.next()) else { return false };
    drop(sources);
    // A level-triggered event comes again by itself.
    !source.has(EPOLLET | EPOLLONESHOT) || source.can_rearm(cx).then(|| source.rearm(cx)).is_some()
}

/// A wait has found `count` events, which is at least two. Gives how many the program gets.
pub fn rearrange(cx: &mut Cx, call: &Call, count: usize) -> usize {
    // Two events have one other order, and longer lists are also rotated each way.
    let Some(variant) = faults::ask(cx, ChoiceKind::EventOrder, if count == 2 { 3 } else { 5 }) else { return count };
    let slot = |index: usize| call.pointer::<epoll_event>(1).field::<epoll_event>(index * size_of::<epoll_event>());
    let mut events: Vec<epoll_event> = (0..count).map(|index| slot(index).read()).collect();
    match variant {
        0 => events.reverse(),
        1 | 2 => {
            let Some(epoll) = cx.descriptors.known(closing::resumed(cx, call).int(0)).map(|it| it.id) else {
                return count;
            };
            let kept = events.remove(if variant == 1 { 0 } else { count - 1 });
            events.retain(|&event| !put_back(cx, epoll, event));
            events.insert(0, kept);
        }
        3 => events.rotate_left(1),
        _ => events.rotate_right(1),
    }
    events.iter().enumerate().for_each(|(index, &event)| slot(index).write(event));
    let (name, given) = (faults::function_name(call), events.len());
    if given < count {
        faults::record(cx, ChoiceKind::EventOrder, &name, format_args!("returns {given} of {count} events"));
    } else if variant != 1 {
        faults::record(cx, ChoiceKind::EventOrder, &name, format_args!("returns {count} events in another order"));
    }
    given
}
